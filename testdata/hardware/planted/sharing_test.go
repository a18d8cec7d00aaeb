// Each test runs in its own process, like a package with no rule.
//
//gpurun:targets cuda
//gpurun:isolate
//gpurun:split
package planted

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"example.com/saxpy/cuda"
)

// waitAtBarrier creates a context, and waits until three processes have one.
func waitAtBarrier(t *testing.T) {
	checkKernel(t)
	barrierDir := os.Getenv("BARRIER_DIR")
	if err := os.WriteFile(filepath.Join(barrierDir, fmt.Sprint(os.Getpid())), nil, 0o666); err != nil {
		t.Fatal(err)
	}
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if entries, _ := os.ReadDir(barrierDir); len(entries) >= 3 {
			return
		}
	}
	t.Fatal("timed out waiting for three concurrent processes on the device")
}

//gpurun:label small
func TestSmallProcess1(t *testing.T) { waitAtBarrier(t) }

//gpurun:label small
func TestSmallProcess2(t *testing.T) { waitAtBarrier(t) }

//gpurun:label small
func TestSmallProcess3(t *testing.T) { waitAtBarrier(t) }

// allocateLargeBuffer allocates 60% of the device memory. Its failure message matches no vendor error, so only
// measured memory use can justify an exclusive rerun.
func allocateLargeBuffer(t *testing.T) {
	totalBytes, err := cuda.TotalMemory()
	if err != nil {
		t.Fatal(err)
	}
	const bytesPerElement = 4
	if _, err := cuda.Alloc(totalBytes / 10 * 6 / bytesPerElement); err != nil {
		t.Fatal("allocation failed")
	}
	time.Sleep(time.Second)
}

//gpurun:label large
func TestLargeAllocation1(t *testing.T) { allocateLargeBuffer(t) }

//gpurun:label large
func TestLargeAllocation2(t *testing.T) { allocateLargeBuffer(t) }

//gpurun:label large
func TestLargeAllocation3(t *testing.T) { allocateLargeBuffer(t) }

//gpurun:label brief
func TestUsesDeviceBriefly(t *testing.T) {
	checkKernel(t)
	time.Sleep(50 * time.Millisecond)
}

//gpurun:label fallback
func TestDoesNotOpenDevice(*testing.T) { time.Sleep(time.Second) }

//gpurun:label query
func TestOnlyQueriesDeviceCount(t *testing.T) {
	if _, err := cuda.DeviceCount(); err != nil {
		t.Fatal(err)
	}
	time.Sleep(time.Second)
}
