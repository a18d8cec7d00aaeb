//go:build !cuda && !opencl

package saxpy

// Compute is the fallback for builds without a device.
func Compute(a float32, x, y []float32) error {
	ComputeReference(a, x, y)
	return nil
}
