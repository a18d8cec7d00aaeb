//go:build linux

package main

import "fmt"

// allocationTestSource allocates memory on the simulated GPU for a fixed duration. If running processes leave too
// little free memory, it fails with a message that is not a vendor's out-of-memory error.
const allocationTestSource = `package p

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"
)

func TestAllocatesMemory(t *testing.T) {
	const requestedMiB, milliseconds = %d, %d
	state := os.Getenv("FAKE_GPU_STATE")
	lock, _ := os.Create(state + "/lock")
	syscall.Flock(int(lock.Fd()), syscall.LOCK_EX)
	freeMiB := 16384
	usageFiles, _ := filepath.Glob(state + "/use.0.*")
	for _, file := range usageFiles {
		text, _ := os.ReadFile(file)
		usedMiB, _ := strconv.Atoi(string(text))
		if pid, _ := strconv.Atoi(filepath.Ext(file)[1:]); syscall.Kill(pid, 0) == nil {
			freeMiB -= usedMiB
		} else {
			os.Remove(file)
		}
	}
	if freeMiB < requestedMiB {
		t.Fatal("allocation failed")
	}
	os.WriteFile(fmt.Sprint(state, "/use.0.", os.Getpid()), fmt.Append(nil, requestedMiB), 0o666)
	lock.Close()
	time.Sleep(milliseconds * time.Millisecond)
}
`

func newAllocationModule(name string, packageCount, mebibytes, milliseconds int) shell {
	files := map[string]string{}
	for i := range packageCount {
		files[fmt.Sprint("p", i, "/p_test.go")] = fmt.Sprintf(allocationTestSource, mebibytes, milliseconds)
	}
	return newModule(name, files)
}

// benchmarkSharing measures packages that have no rule, on one simulated GPU with 16 GiB.
func benchmarkSharing() {
	const (
		gpurunLine   = "gpurun --targets=cuda -p 16"
		parallelLine = "go test -count=1 -p 16 ./..."
		serialLine   = "go test -count=1 -p 1 ./..."
	)
	runs := []struct{ name, setupLine string }{{"rerun", ""}, {"first run", clearBinaryCacheLine}}
	printHeader("Work, on one simulated GPU", "gpurun -p 16", "go test -p 16", "go test -p 1")
	for _, milliseconds := range []int{200, 1000} {
		lowMemoryModule := newAllocationModule(fmt.Sprint("lowmemory", milliseconds), 16, 600, milliseconds)
		for _, run := range runs {
			times := lowMemoryModule.measureMedianSeconds(*roundsFlag, run.setupLine,
				gpurunLine, parallelLine, serialLine)
			title := fmt.Sprintf("16 packages that hold 600 MiB for %d ms, %s", milliseconds, run.name)
			printRow(title, formatSeconds(times[0]),
				formatComparison(times[1], times[0]), formatComparison(times[2], times[0]))
		}
	}
	highMemoryModule := newAllocationModule("highmemory", 8, 9830, 500)
	for _, run := range runs {
		times := highMemoryModule.measureMedianSeconds(min(3, *roundsFlag), run.setupLine, gpurunLine, serialLine)
		printRow("8 packages that hold 60% for 500 ms, "+run.name,
			formatSeconds(times[0]), "fails", formatComparison(times[1], times[0]))
	}
}
