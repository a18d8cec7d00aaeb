//go:build opencl

package saxpy

import "example.com/saxpy/opencl"

// Compute runs on the device that gpurun leased to this process.
func Compute(a float32, x, y []float32) error { return opencl.Saxpy(a, x, y) }

// ComputeHalf stores a*x + y in result. The kernel rounds to half precision.
func ComputeHalf(a float32, x, y []float32, result []Half) error {
	return opencl.SaxpyHalf(a, x, y, result)
}
