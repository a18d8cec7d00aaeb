//go:build !opencl

package saxpy

import "slices"

// ComputeHalf stores a*x + y in result. These builds have no half-precision kernel, so they round on the host.
func ComputeHalf(a float32, x, y []float32, result []Half) error {
	sums := slices.Clone(y)
	if err := Compute(a, x, sums); err != nil {
		return err
	}
	for i, sum := range sums {
		result[i] = RoundToHalf(sum)
	}
	return nil
}
