//go:build linux

package main

const loadSource = `package load

import (
	"flag"
	"os"
	"strings"
	"testing"
)

var subtests = flag.Int("subtests", 0, "")

func TestPrints(t *testing.T) {
	block := strings.Repeat(strings.Repeat("x", 99)+"\n", 1000)
	for range 2000 {
		os.Stdout.WriteString(block)
	}
}

func TestSubtests(t *testing.T) {
	for range *subtests {
		t.Run("case", func(*testing.T) {})
	}
}
`

// benchmarkLoad measures runs with a very large output and with a very large number of results.
func benchmarkLoad() {
	module := newModule("load", map[string]string{"load_test.go": loadSource})
	printHeader("Load, with JUnit output", "gpurun", "gotestsum", "Ratio")
	compareTools := func(title, flags string) {
		gpurunLine := "gpurun --targets=cpu --junitfile=$0/junit.xml . " + flags + " > /dev/null"
		gotestsumLine := "gotestsum --junitfile=$0/junit.xml -- -count=1 . " + flags + " > /dev/null"
		times := module.measureMedianSeconds(*roundsFlag, "", gpurunLine, gotestsumLine)
		_, gpurunMiB := module.measureTimeAndMemory(gpurunLine)
		_, gotestsumMiB := module.measureTimeAndMemory(gotestsumLine)
		printRow(title, formatTimeAndMemory(times[0], gpurunMiB), formatTimeAndMemory(times[1], gotestsumMiB),
			formatRatio(times[1], times[0]))
	}
	compareTools("One test prints 200 MB", "-run=Prints")
	compareTools("10,000 subtests", "-run=Subtests -subtests=10000")
	compareTools("100,000 subtests", "-run=Subtests -subtests=100000")
}
