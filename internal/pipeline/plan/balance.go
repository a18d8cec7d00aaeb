package plan

import "slices"

// assignBins returns a bin index for each of weights, which must be in descending order. It assigns each weight to the
// least loaded bin, and then swaps items to reduce the maximum load.
func assignBins(weights []float64, binCount int) (binIndexes []int) {
	binIndexes = make([]int, len(weights))
	loads := make([]float64, binCount)
	for i, weight := range weights {
		binIndexes[i] = slices.Index(loads, slices.Min(loads))
		loads[binIndexes[i]] += weight
	}
	// With many items the greedy pass is already close to optimal, and swapping would be slow.
	const maxSwapItemCount = 200
	if len(weights) > maxSwapItemCount {
		return binIndexes
	}
	for range weights {
		heavyIndex, lightIndex, found := findBestSwap(weights, binIndexes, loads)
		if !found {
			break
		}
		weightDelta := weights[heavyIndex] - weights[lightIndex]
		loads[binIndexes[heavyIndex]] -= weightDelta
		loads[binIndexes[lightIndex]] += weightDelta
		binIndexes[heavyIndex], binIndexes[lightIndex] = binIndexes[lightIndex], binIndexes[heavyIndex]
	}
	return binIndexes
}

// findBestSwap returns the index of an item in the most loaded bin, and of the lighter item to swap it with.
func findBestSwap(weights []float64, binIndexes []int, loads []float64) (heavyIndex, lightIndex int, found bool) {
	heaviestBin := slices.Index(loads, slices.Max(loads))
	bestGain := 1e-9
	for i := range weights {
		if binIndexes[i] != heaviestBin {
			continue
		}
		for j := range weights {
			weightDelta := weights[i] - weights[j]
			gain := min(weightDelta, loads[heaviestBin]-loads[binIndexes[j]]-weightDelta)
			if gain > bestGain {
				bestGain = gain
				heavyIndex = i
				lightIndex = j
				found = true
			}
		}
	}
	return heavyIndex, lightIndex, found
}
