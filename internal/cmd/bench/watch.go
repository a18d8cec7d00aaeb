//go:build linux

package main

import (
	"bufio"
	"io"
	"log"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// benchmarkWatch measures the latency from saving a file to the test result, in a copy of the -project directory.
func benchmarkWatch() {
	if *projectDir == "" || *editedFiles == "" {
		log.Panic("-only watch requires -project and -edit")
	}
	projectCopy := shell{dir: joinTempPath("watched"), env: []string{"CGO_ENABLED=0"}}
	shell{}.run("cp -R " + *projectDir + " " + projectCopy.dir)
	const gpurunLine = "gpurun --targets=cpu -short"
	projectCopy.run(gpurunLine)
	printHeader("Edited file", "gpurun --watch", "gotestsum --watch", "gpurun ./...", "gotestsum ./...")
	for file := range strings.SplitSeq(*editedFiles, ",") {
		// A new declaration changes the package's export data, which a comment would not.
		editLine := "echo \"func edited$(date +%s%N)() {}\" >> " + file
		gpurunSeconds := projectCopy.measureWatchSeconds(editLine, gpurunLine+" --watch", "Watching.", "PASS ")
		gotestsumSeconds := projectCopy.measureWatchSeconds(editLine,
			"gotestsum --watch -- -tags=cpu -short", "Watching", "DONE")
		fullRunTimes := projectCopy.measureMedianSeconds(min(3, *roundsFlag), editLine,
			gpurunLine, "gotestsum -- -count=1 -tags=cpu -short ./...")
		printRow(filepath.ToSlash(file), formatSeconds(gpurunSeconds),
			formatComparison(gotestsumSeconds, gpurunSeconds),
			formatComparison(fullRunTimes[0], gpurunSeconds), formatComparison(fullRunTimes[1], gpurunSeconds))
	}
}

// measureWatchSeconds starts the watch command line, waits for readyText, and returns the median time from running
// editLine to an output line that contains endText.
func (s shell) measureWatchSeconds(editLine, line, readyText, endText string) float64 {
	command := s.newCommand("exec " + line + " 2>&1")
	output := must(command.StdoutPipe())
	panicOnError(command.Start())
	scanner := bufio.NewScanner(output)
	waitForLine := func(text string) {
		for scanner.Scan() {
			if strings.Contains(scanner.Text(), text) {
				return
			}
		}
		log.Panicf("%s exited before it printed %q", line, text)
	}
	waitForLine(readyText)
	var times []float64
	for range *roundsFlag + 1 {
		// gotestsum ignores an edit within 250 ms of its last run.
		time.Sleep(time.Second)
		s.run(editLine)
		startTime := time.Now()
		waitForLine(endText)
		times = append(times, time.Since(startTime).Seconds())
	}
	panicOnError(command.Process.Signal(syscall.SIGTERM))
	must(io.Copy(io.Discard, output))
	// Either tool may exit with a nonzero status after SIGTERM.
	_ = command.Wait()
	times = times[1:]
	slices.Sort(times)
	return times[len(times)/2]
}
