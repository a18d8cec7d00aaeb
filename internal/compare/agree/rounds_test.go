package agree

import (
	"strings"
	"testing"

	"github.com/gpurun/gpurun/internal/compare/values"
	"github.com/gpurun/gpurun/report"
)

// A roundSpec describes one round of a test. valueCount is the length of its values, and is 0 if the test failed.
type roundSpec struct {
	seed       uint64
	valueCount int64
}

func newStressReport(targetName string, rounds []roundSpec) report.NamedReport {
	var aggregate *report.Report
	for _, spec := range rounds {
		attempt := report.Attempt{Outcome: report.Fail}
		if spec.valueCount > 0 {
			attempt.Outcome = report.Pass
			attempt.Values = []*report.ValueSet{{Set: values.Set{Name: "v", Count: spec.valueCount}}}
		}
		attempts := []report.Attempt{attempt}
		round := &report.Report{
			ReferenceTarget: "cpu", Hosts: []report.Host{{Seed: spec.seed}},
			Targets: []report.Target{{Name: targetName, IsSelected: true, IsAvailable: true}},
			Results: []*report.Result{{
				Target: targetName, Package: "m", Test: "TestA", Outcome: attempt.Outcome, Attempts: attempts,
				FailureRate: report.ComputeFailureRate(attempts, 1),
			}},
		}
		if aggregate == nil {
			aggregate = round
		} else {
			aggregate.AddRound(round, "m")
		}
	}
	return report.NamedReport{Name: targetName, Report: aggregate}
}

func TestCompareResultsPairsRounds(t *testing.T) {
	for _, c := range []struct {
		name                 string
		cpu, cuda            []roundSpec
		allowsFailure        bool
		expectedFailureCount int
		expectedError        string
	}{
		{
			name: "same seeds", expectedFailureCount: 2,
			cpu: []roundSpec{{1, 1}, {2, 2}, {3, 3}}, cuda: []roundSpec{{1, 1}, {2, 9}, {3, 9}},
		},
		{name: "explicit seed", cpu: []roundSpec{{1, 1}, {1, 2}}, cuda: []roundSpec{{1, 1}, {1, 2}}},
		{
			name: "explicit seed and one reference round", expectedFailureCount: 1,
			cpu: []roundSpec{{1, 1}}, cuda: []roundSpec{{1, 1}, {1, 2}},
		},
		{name: "seed of a later round", cpu: []roundSpec{{1, 1}, {2, 2}}, cuda: []roundSpec{{2, 2}}},
		{name: "failed reference round", cpu: []roundSpec{{1, 1}, {2, 0}}, cuda: []roundSpec{{1, 1}, {2, 2}}},
		{
			name: "mismatch and failed round", expectedFailureCount: 2,
			cpu: []roundSpec{{1, 1}, {2, 2}}, cuda: []roundSpec{{1, 0}, {2, 9}},
		},
		{
			name: "different seeds", expectedError: "cuda ran with seed 2, and cpu with seed 1",
			cpu: []roundSpec{{1, 1}}, cuda: []roundSpec{{2, 1}},
		},
		{name: "allowed failure", cpu: []roundSpec{{1, 1}}, cuda: []roundSpec{{2, 1}}, allowsFailure: true},
		{
			name: "fewer reference rounds", expectedError: "use the same --stress=N",
			cpu: []roundSpec{{1, 1}}, cuda: []roundSpec{{1, 1}, {2, 2}},
		},
	} {
		cudaReport := newStressReport("cuda", c.cuda)
		cudaReport.Targets[0].AllowFailure = c.allowsFailure
		r := report.Merge([]report.NamedReport{newStressReport("cpu", c.cpu), cudaReport})
		_, err := CompareResults(r, r.Results)
		if (err != nil) != (c.expectedError != "") ||
			err != nil && (!IsSeedError(err.Error()) || !strings.Contains(err.Error(), c.expectedError)) {
			t.Errorf("%s: error = %v, expected %q", c.name, err, c.expectedError)
		}
		if actual := r.Results[1].FailureRate.FailureCount; actual != c.expectedFailureCount {
			t.Errorf("%s: FailureCount = %d, expected %d", c.name, actual, c.expectedFailureCount)
		}
	}
}
