//gpurun:targets cuda
package planted

import (
	"testing"
	"time"

	"example.com/saxpy/cuda"
)

// The check runs one faulting test at a time, between passing tests.

const invalidAddress = 16

func checkKernel(t *testing.T) {
	y := []float32{1}
	if err := cuda.Saxpy(1, []float32{1}, y); err != nil || y[0] != 2 {
		t.Fatalf("got %v, %v", y, err)
	}
}

// checkKernelIgnoringErrors simulates a binding that ignores errors.
func checkKernelIgnoringErrors(t *testing.T) {
	y := []float32{1}
	if _ = cuda.Saxpy(1, []float32{1}, y); y[0] != 2 {
		t.Fatalf("got %v", y)
	}
}

//gpurun:label before
func TestBefore(t *testing.T) { checkKernel(t) }

//gpurun:label fault
func TestFaultWithSynchronization(t *testing.T) {
	if err := cuda.Launch(1, 1, invalidAddress, invalidAddress); err != nil {
		t.Fatal(err)
	}
}

//gpurun:label async
func TestFaultWithoutSynchronization(*testing.T) {
	_ = cuda.Enqueue(1, 1, invalidAddress, invalidAddress)
}

//gpurun:label ignored
func TestFaultWithIgnoredErrors(t *testing.T) {
	_ = cuda.Enqueue(1, 1, invalidAddress, invalidAddress)
	checkKernelIgnoringErrors(t)
}

//gpurun:label unobserved
func TestFaultBeforeExit(*testing.T) {
	_ = cuda.Enqueue(1, 1, invalidAddress, invalidAddress)
	time.Sleep(200 * time.Millisecond) // The kernel must run before the process exits.
}

//gpurun:label after
func TestAfter(t *testing.T) { checkKernel(t) }

//gpurun:label ignored
func TestAfterIgnoringErrors(t *testing.T) { checkKernelIgnoringErrors(t) }
