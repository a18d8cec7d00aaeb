// Package saxpy computes y = a*x + y, on the hardware that its build tags choose.
package saxpy

// ComputeReference is the CPU implementation, which the others are checked against.
func ComputeReference(a float32, x, y []float32) {
	for i := range x {
		y[i] += a * x[i]
	}
}
