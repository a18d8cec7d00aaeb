//go:build cuda

package saxpy

import "example.com/saxpy/cuda"

// Compute runs on the device that gpurun leased to this process.
func Compute(a float32, x, y []float32) error { return cuda.Saxpy(a, x, y) }
