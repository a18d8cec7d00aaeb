package runner

import "testing"

func TestDeriveDefaultSeed(t *testing.T) {
	// This is the check value of CRC-32. Every release must derive the same seed.
	const expected = 0xcbf43926
	for _, modulePaths := range [][]string{{"123456789"}, {"123456789/tools", "123456789"}} {
		if actual := deriveDefaultSeed(modulePaths); actual != expected {
			t.Errorf("deriveDefaultSeed(%q) = %#x, expected %#x", modulePaths, actual, expected)
		}
	}
	if actual := deriveDefaultSeed(nil); actual != 0 {
		t.Errorf("deriveDefaultSeed(nil) = %d, expected 0", actual)
	}
}

func TestComputeRoundSeed(t *testing.T) {
	const firstSeed = 1<<40 + 7
	defaultOptions := Options{dataSeed: firstSeed}
	explicitOptions := Options{dataSeed: firstSeed, HasExplicitSeed: true}
	isUsed := map[uint64]bool{}
	for roundIndex := range 10000 {
		seed := defaultOptions.computeRoundSeed(roundIndex)
		if isUsed[seed] || (seed == firstSeed) != (roundIndex == 0) {
			t.Fatalf("round %d has seed %d, expected a distinct seed and %d in round 0", roundIndex, seed, firstSeed)
		}
		isUsed[seed] = true
		if seed := explicitOptions.computeRoundSeed(roundIndex); seed != firstSeed {
			t.Fatalf("round %d has seed %d, expected the explicit seed %d", roundIndex, seed, firstSeed)
		}
	}
}
