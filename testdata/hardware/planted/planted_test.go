// Package planted misuses the GPU deliberately, for the checks in the parent directory.
//
//gpurun:targets cuda
package planted

import (
	"testing"
	"time"

	"example.com/saxpy/cuda"
)

func allocateBuffer(t *testing.T, length int) cuda.Buffer {
	buffer, err := cuda.Alloc(length)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(buffer.Free)
	return buffer
}

//gpurun:label memory
func TestHolds256MiB(t *testing.T) {
	allocateBuffer(t, 64<<20)
	time.Sleep(2 * time.Second) // Memory is sampled at least once a second.
}

// One element past the end is still inside the driver's allocation, so only the sanitizer detects the read.
//
//gpurun:label overrun
func TestOverruns(t *testing.T) {
	if err := cuda.Launch(9, 1, allocateBuffer(t, 8), allocateBuffer(t, 9)); err != nil {
		t.Fatal(err)
	}
}
