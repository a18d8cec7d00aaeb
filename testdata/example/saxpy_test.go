// On cuda, these need the driver's own library as well as a GPU.
//
//gpurun:requires !cuda|lib.cuda
package saxpy

import (
	"fmt"
	"slices"
	"testing"

	"github.com/gpurun/gpurun/gputest"
)

func TestKnownValues(t *testing.T) {
	y := []float32{10, 20, 30}
	if err := Compute(2, []float32{1, 2, 3}, y); err != nil {
		t.Fatal(err)
	}
	if want := []float32{12, 24, 36}; !slices.Equal(y, want) {
		t.Errorf("got %v, want %v", y, want)
	}
}

// TestTargetsAgree has no expected values. gpurun compares each device's results with the Go version's on cpu.
func TestTargetsAgree(t *testing.T) {
	for _, n := range []int{1, 1000, 65537} {
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			random := gputest.Rand(t)
			x := gputest.Floats[float32](random, n)
			y := gputest.Floats[float32](random, n)
			if err := Compute(0.75, x, y); err != nil {
				t.Fatal(err)
			}
			// A device may fuse the multiplication and the addition, and round once.
			gputest.Agree(t, "y", y, gputest.Tolerance{Abs: 1e-6})
		})
	}
}

// TestHalfAgrees passes 16-bit values to Agree, which compares the numbers that they encode.
func TestHalfAgrees(t *testing.T) {
	const count = 4096
	random := gputest.Rand(t)
	x := gputest.Floats[float32](random, count)
	y := gputest.Floats[float32](random, count)
	result := make([]Half, count)
	if err := ComputeHalf(0.75, x, y, result); err != nil {
		t.Fatal(err)
	}
	gputest.Agree(t, "result", result, gputest.DefaultTolerance[Half]())
}
