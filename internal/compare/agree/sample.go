package agree

import (
	"slices"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/report"
)

// A sample holds the attempts of the last retry of one test on one target and host, provided that none failed. Values
// from earlier retries and from ignored attempts are invalid.
type sample struct {
	result    *report.Result
	hostIndex int
	attempts  []*report.Attempt
	// passed is true if the test completed and so recorded all its values, and false if it was skipped.
	passed bool
}

// collectSamples returns at most one sample per host. Only a merged result can have several.
func collectSamples(result *report.Result) []sample {
	var samples []sample
	for i := range result.Attempts {
		attempt := &result.Attempts[i]
		if attempt.Ignored {
			continue
		}
		index := slices.IndexFunc(samples, func(s sample) bool { return s.hostIndex == attempt.HostIndex })
		if index < 0 {
			index = len(samples)
			samples = append(samples, sample{result: result, hostIndex: attempt.HostIndex})
		}
		s := &samples[index]
		if len(s.attempts) > 0 && attempt.RetryIndex > s.lastAttempt().RetryIndex {
			*s = sample{result: result, hostIndex: attempt.HostIndex}
		}
		s.attempts = append(s.attempts, attempt)
		s.passed = s.passed || attempt.Outcome == report.Pass
	}
	return lists.Filter(samples, func(s sample) bool {
		return !slices.ContainsFunc(s.attempts, func(a *report.Attempt) bool { return a.Outcome.IsFailure() })
	})
}

func (s sample) lastAttempt() *report.Attempt { return s.attempts[len(s.attempts)-1] }

func (s sample) listValueSets() []*report.ValueSet {
	var valueSets []*report.ValueSet
	for _, attempt := range s.attempts {
		valueSets = append(valueSets, attempt.Values...)
	}
	return valueSets
}

// groupSetsByName returns the value sets of each name, with one element per run of the test.
func (s sample) groupSetsByName() map[string][]*report.ValueSet {
	setsByName := map[string][]*report.ValueSet{}
	for _, v := range s.listValueSets() {
		setsByName[v.Name] = append(setsByName[v.Name], v)
	}
	return setsByName
}

// DropUnusableValues removes the value sets of result that can never be compared, so that reports do not store them.
func DropUnusableValues(result *report.Result) {
	var usableAttempts []*report.Attempt
	for _, s := range collectSamples(result) {
		usableAttempts = append(usableAttempts, s.attempts...)
	}
	for i := range result.Attempts {
		if attempt := &result.Attempts[i]; !slices.Contains(usableAttempts, attempt) {
			attempt.Values = nil
		}
	}
}
