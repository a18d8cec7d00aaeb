// Package bisect finds the preceding tests that cause an order-dependent test failure.
package bisect

import "slices"

// A TrialFunc runs precedingTests and then the test under investigation, and reports whether that test fails.
type TrialFunc func(precedingTests []string) (failed bool, err error)

// FindMinimalSubset returns a subsequence of precedingTests that makes the test fail, and from which no single test can
// be removed. The test must be known to fail after all of precedingTests. For a small result and n tests, the number of
// trials is a small multiple of log2(n).
func FindMinimalSubset(precedingTests []string, runTrial TrialFunc) ([]string, error) {
	var requiredTests []string
	// Invariant: the test fails after candidates followed by requiredTests.
	for candidates := precedingTests; ; {
		failed, err := runTrial(requiredTests)
		if err != nil {
			return nil, err
		}
		if failed || len(candidates) == 0 {
			return removeRedundantTests(requiredTests, runTrial)
		}
		prefixLength, err := findShortestFailingPrefix(candidates, requiredTests, runTrial)
		if err != nil {
			return nil, err
		}
		requiredTests = slices.Insert(requiredTests, 0, candidates[prefixLength-1])
		candidates = candidates[:prefixLength-1]
	}
}

// findShortestFailingPrefix returns the length of the shortest prefix of candidates that, followed by requiredTests,
// makes the test fail.
func findShortestFailingPrefix(candidates, requiredTests []string, runTrial TrialFunc) (int, error) {
	passingLength, failingLength := 0, len(candidates)
	for failingLength-passingLength > 1 {
		midpoint := (passingLength + failingLength) / 2
		failed, err := runTrial(slices.Concat(candidates[:midpoint], requiredTests))
		switch {
		case err != nil:
			return 0, err
		case failed:
			failingLength = midpoint
		default:
			passingLength = midpoint
		}
	}
	return failingLength, nil
}

// removeRedundantTests removes each of requiredTests that is not needed for the failure. A test can become redundant if
// it was needed only to cancel the effect of a test that resets the shared state.
func removeRedundantTests(requiredTests []string, runTrial TrialFunc) ([]string, error) {
	if len(requiredTests) < 2 {
		return requiredTests, nil
	}
	for i := range requiredTests {
		subset := slices.Delete(slices.Clone(requiredTests), i, i+1)
		failed, err := runTrial(subset)
		if err != nil {
			return nil, err
		}
		if failed {
			return removeRedundantTests(subset, runTrial)
		}
	}
	return requiredTests, nil
}
