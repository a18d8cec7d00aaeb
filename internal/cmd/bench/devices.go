//go:build linux

package main

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
)

// lockScript is the best manual equivalent with go test -exec: it acquires the group lock if the package is in the
// group, and then the lock of any free device.
const lockScript = `#!/bin/sh
if [ -e group ]; then exec 8> "$LOCKS/group"; flock 8; fi
while :; do
	for device in $DEVICES; do
		exec 9> "$LOCKS/device$device"
		if flock -n 9; then CUDA_VISIBLE_DEVICES=$device exec "$@"; fi
	done
	sleep 0.01
done
`

// sleepTestSource reads CUDA_VISIBLE_DEVICES, as the code of a GPU project does, but never uses the value.
const sleepTestSource = `%s
package %s

import (
	"os"
	"testing"
	"time"
)

var _ = os.Getenv("CUDA_VISIBLE_DEVICES")
`

// A sleepModule is a module whose tests sleep, to simulate waiting for a device.
type sleepModule struct {
	shell         shell
	totalSeconds  float64
	serialSeconds float64 // the longest duration that cannot be parallelized across devices
}

// newSleepModule writes 24 packages of varying duration, three of which form a group, that sleep for about seconds in
// total. If dominantSeconds is nonzero, an additional package sleeps for that duration and has a split directive.
func newSleepModule(name string, seconds, dominantSeconds float64) sleepModule {
	const (
		packageCount      = 24
		meanTestCount     = 5
		dominantTestCount = 40
	)
	random := rand.New(rand.NewPCG(5, 0))
	var module sleepModule
	files := map[string]string{"lock.sh": lockScript, "packed.toml": "[[rule]]\nmemory = \"4GiB\"\n"}
	// The other tools give each package exclusive access to a device, so gpurun must do the same.
	files["gpurun.toml"] = "[[rule]]\ndevices = 1\n"
	addPackage := func(pkg, directive string, testCount int, meanSeconds float64) (packageSeconds float64) {
		source := fmt.Sprintf(sleepTestSource, directive, pkg)
		for i := range testCount {
			milliseconds := int(1000 * meanSeconds * (0.2 + 1.6*random.Float64()))
			source += fmt.Sprintf("\nfunc Test%d(*testing.T) { time.Sleep(%d * time.Millisecond) }\n", i, milliseconds)
			packageSeconds += float64(milliseconds) / 1000
		}
		files[pkg+"/p_test.go"] = source
		module.totalSeconds += packageSeconds
		return packageSeconds
	}
	meanSeconds := seconds / packageCount / meanTestCount
	groupSeconds := 0.0
	for i := range packageCount {
		pkg := fmt.Sprint("p", i)
		testCount := 1 + random.IntN(2*meanTestCount-1)
		if i%8 == 0 {
			files[pkg+"/group"] = ""
			groupSeconds += addPackage(pkg, "//gpurun:group driver", testCount, meanSeconds)
		} else {
			packageSeconds := addPackage(pkg, "", testCount, meanSeconds)
			module.serialSeconds = max(module.serialSeconds, packageSeconds)
		}
	}
	if dominantSeconds > 0 {
		addPackage("wide", "//gpurun:split", dominantTestCount, dominantSeconds/dominantTestCount)
	}
	module.serialSeconds = max(module.serialSeconds, groupSeconds)
	module.shell = newModule(name, files)
	return module
}

// benchmarkDevices measures each tool's utilization of simulated GPUs.
func benchmarkDevices() {
	unevenModule := newSleepModule("uneven", 12, 0)
	skewedModule := newSleepModule("dominated", 4, 8)
	printHeader("Suite, on simulated GPUs", "gpurun", "Lower bound", "go test -p 1", "go test -p N -exec lock.sh")
	unevenModule.compareTools("Uneven, 4 GPUs", 4, "")
	unevenModule.compareTools("Uneven, 1 GPU, each test declares a quarter of it", 1, "--config=packed.toml")
	skewedModule.compareTools("One dominant package that may be split, 4 GPUs", 4, "")
}

// compareTools prints one row, with each tool's time on gpuCount GPUs.
func (m sleepModule) compareTools(title string, gpuCount int, flags string) {
	// Every row has capacity for four concurrent jobs: on four GPUs, or on four quarters of one GPU.
	const concurrentJobCount = 4
	var descriptions, indexes []string
	for i := range gpuCount {
		descriptions = append(descriptions, fakeGPU)
		indexes = append(indexes, strconv.Itoa(i))
	}
	m.shell.env = []string{
		"FAKE_GPUS=" + strings.Join(descriptions, ","),
		"LOCKS=" + joinTempPath("state"),
		"DEVICES=" + strings.Join(indexes, " "),
	}
	times := m.shell.measureMedianSeconds(min(3, *roundsFlag), "",
		"gpurun --targets=cuda "+flags,
		"go test -count=1 -p 1 ./...",
		fmt.Sprintf(`go test -count=1 -p %d -exec "$PWD/lock.sh" ./...`, gpuCount+2))
	gpurunSeconds := times[0]
	lowerBoundSeconds := max(m.totalSeconds/concurrentJobCount, m.serialSeconds)
	boundCell := formatSeconds(lowerBoundSeconds) +
		" (gpurun takes " + formatRatio(gpurunSeconds, lowerBoundSeconds) + ")"
	printRow(title, formatSeconds(gpurunSeconds), boundCell,
		formatComparison(times[1], gpurunSeconds), formatComparison(times[2], gpurunSeconds))
}
