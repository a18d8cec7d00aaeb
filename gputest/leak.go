package gputest

import (
	"flag"
	"os"
	"runtime"
	"testing"
	"time"
)

// A resourceUsage is a snapshot of the resources that the process holds.
type resourceUsage struct {
	resourceCount, threadCount, goroutineCount int
	heapBytes                                  uint64
}

func measureResources(countResources func() int) resourceUsage {
	var memStats runtime.MemStats
	runtime.ReadMemStats(&memStats)
	threadCount, _ := runtime.ThreadCreateProfile(nil)
	return resourceUsage{
		resourceCount: countResources(), threadCount: threadCount,
		goroutineCount: runtime.NumGoroutine(), heapBytes: memStats.HeapAlloc,
	}
}

// GuardLeaks fails the test if countResources returns a higher value at the end of the test than at this call.
// resourceName describes what is counted, such as "live buffers". After a leak, gpurun runs the package's remaining
// tests in a new process.
//
// Call it first, so that it runs after the test's other cleanups. Do not call it in a parallel test, because concurrent
// tests would change the count.
func GuardLeaks(t testing.TB, resourceName string, countResources func() int) {
	t.Helper()
	startTime := time.Now()
	initialUsage := measureResources(countResources)
	t.Cleanup(func() {
		t.Helper()
		finalUsage := measureResources(countResources)
		// gpurun copies these key=value pairs into the report.
		t.Logf("gputest: seconds=%.3f count_before=%d count_after=%d threads_before=%d threads_after=%d "+
			"goroutines_before=%d goroutines_after=%d heap_bytes_before=%d heap_bytes_after=%d",
			time.Since(startTime).Seconds(), initialUsage.resourceCount, finalUsage.resourceCount,
			initialUsage.threadCount, finalUsage.threadCount,
			initialUsage.goroutineCount, finalUsage.goroutineCount, initialUsage.heapBytes, finalUsage.heapBytes)
		if finalUsage.resourceCount <= initialUsage.resourceCount {
			return
		}
		t.Errorf("gputest: leak: %s went from %d to %d",
			resourceName, initialUsage.resourceCount, finalUsage.resourceCount)
		if os.Getenv("GPURUN_RUN") != "" && Target() != "" {
			// The process exits normally after this test, and gpurun starts another for the remaining tests.
			_ = flag.Set("test.failfast", "true")
		}
	})
}
