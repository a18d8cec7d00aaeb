//go:build linux

package main

import "os"

const valuesSource = `package values

import (
	"flag"
	"testing"

	"github.com/gpurun/gpurun/gputest"
)

var agree = flag.Bool("agree", true, "")

func TestLarge(t *testing.T) {
	values := gputest.Floats[float32](gputest.Rand(t), 100_000_000)
	// Half of the values differ slightly, so that no chunk can be skipped as identical.
	if gputest.Target() == "cuda" {
		for i := 0; i < len(values); i += 2 {
			values[i] *= 1.000001
		}
	}
	if *agree {
		gputest.Agree(t, "values", values, gputest.Tolerance{Rel: 1e-3})
	}
}
`

// benchmarkValues measures the comparison of 100 million values, within one run and across two reports.
func benchmarkValues() {
	module := newModule("values", map[string]string{"values_test.go": valuesSource})
	module.env = []string{"GPURUN_SOURCE=" + must(os.Getwd())}
	module.run("go mod edit -go=1.27.0 -require=github.com/gpurun/gpurun@v0.0.0 " +
		"-replace=github.com/gpurun/gpurun=$GPURUN_SOURCE")
	printHeader("100 million float32 values", "Time, and the largest process")
	for _, line := range []string{
		"gpurun --targets=cuda,cpu . -agree=false",
		"gpurun --targets=cuda,cpu .",
		"gpurun --targets=cpu --seed=1 --report=cpu.json",
		"gpurun --targets=cuda --seed=1 --report=cuda.json",
		"gpurun merge cpu.json cuda.json",
		"cat cpu.json cuda.json",
	} {
		printRow("`"+line+"`", module.measureTableCell(line))
	}
}
