//go:build linux

package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A shell runs and times command lines in dir. In a command line, $0 expands to tempDir.
type shell struct {
	dir string
	env []string
}

func (s shell) newCommand(line string) *exec.Cmd {
	command := exec.Command("sh", "-ec", line, tempDir)
	command.Dir = s.dir
	command.Env = append(os.Environ(), s.env...)
	return command
}

func (s shell) run(line string) string {
	output, err := s.newCommand(line).CombinedOutput()
	if err != nil {
		log.Panicf("%s: %v\n%.4000s", line, err, output)
	}
	return string(output)
}

// measureMedianSeconds returns the median duration of each of lines over roundCount rounds. The lines are interleaved,
// after one warm-up round. setupLine runs, untimed, before each line.
func (s shell) measureMedianSeconds(roundCount int, setupLine string, lines ...string) []float64 {
	times := make([][]float64, len(lines))
	for round := range roundCount + 1 {
		for i, line := range lines {
			s.run(setupLine)
			startTime := time.Now()
			s.run(line)
			if round > 0 {
				times[i] = append(times[i], time.Since(startTime).Seconds())
			}
		}
	}
	medians := make([]float64, len(lines))
	for i := range times {
		slices.Sort(times[i])
		medians[i] = times[i][roundCount/2]
	}
	return medians
}

// measureTableCell runs line twice. It returns a table cell with the second run's duration and the peak memory of its
// largest process.
func (s shell) measureTableCell(line string) string {
	s.run(line + " > /dev/null")
	return formatTimeAndMemory(s.measureTimeAndMemory(line))
}

// measureTimeAndMemory runs line once, and returns its duration and the peak memory of its largest process.
func (s shell) measureTimeAndMemory(line string) (seconds float64, peakMiB int64) {
	command := s.newCommand(line)
	startTime := time.Now()
	panicOnError(command.Run())
	return time.Since(startTime).Seconds(), command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss >> 10
}

// measureSelfCPUSeconds returns the CPU time of line, excluding its child processes.
func (s shell) measureSelfCPUSeconds(line string) float64 {
	command := s.newCommand(line)
	panicOnError(command.Start())
	// WNOWAIT keeps the zombie in /proc, which reports its CPU time separately from that of its children.
	panicOnError(unix.Waitid(unix.P_PID, command.Process.Pid, nil, unix.WEXITED|unix.WNOWAIT, nil))
	stat := must(os.ReadFile(fmt.Sprintf("/proc/%d/stat", command.Process.Pid)))
	panicOnError(command.Wait())
	fields := strings.Fields(string(stat))
	userTicks := must(strconv.Atoi(fields[13]))
	systemTicks := must(strconv.Atoi(fields[14]))
	const ticksPerSecond = 100
	return float64(userTicks+systemTicks) / ticksPerSecond
}
