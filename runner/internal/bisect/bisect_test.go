package bisect

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestFindMinimalSubsetIsSufficientAndMinimal(t *testing.T) {
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		tests := make([]string, 1+random.IntN(200))
		for i := range tests {
			tests[i] = fmt.Sprint("Test", i)
		}
		pickTest := func() string { return tests[random.IntN(len(tests))] }
		causeTests := []string{pickTest(), pickTest(), pickTest()}[:random.IntN(4)]
		// For even seeds, resettingTest prevents the failure unless corruptingTest runs after it.
		resettingTest, corruptingTest := pickTest(), pickTest()
		trialCount := 0
		runTrial := func(precedingTests []string) (bool, error) {
			trialCount++
			isAbsent := func(name string) bool { return !slices.Contains(precedingTests, name) }
			isStateReset := seed%2 == 0 &&
				slices.Index(precedingTests, resettingTest) > slices.Index(precedingTests, corruptingTest)
			return !slices.ContainsFunc(causeTests, isAbsent) && !isStateReset, nil
		}
		if failed, _ := runTrial(tests); !failed {
			continue
		}
		subset, _ := FindMinimalSubset(tests, runTrial)
		if trialCount > 60 {
			t.Fatalf("seed %d: got %d trials, want at most 60", seed, trialCount)
		}
		if failed, _ := runTrial(subset); !failed {
			t.Fatalf("seed %d: the test passes after %v", seed, subset)
		}
		for i := range subset {
			if failed, _ := runTrial(slices.Delete(slices.Clone(subset), i, i+1)); failed {
				t.Fatalf("seed %d: %s is redundant in %v", seed, subset[i], subset)
			}
		}
	}
}
