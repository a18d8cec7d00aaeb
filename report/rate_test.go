package report

import (
	"testing"

	"github.com/gpurun/gpurun/internal/base/lists"
)

// aggregateRounds returns the report of a test with one result per round. The seed of a round is 100 plus its index.
func aggregateRounds(results []*Result, retainedPackages ...string) (aggregate *Report) {
	for roundIndex, result := range results {
		round := newNamedReport("host", result).Report
		round.Hosts[0].Seed = uint64(100 + roundIndex)
		if roundIndex == 0 {
			aggregate = round
		} else {
			aggregate.AddRound(round, retainedPackages...)
		}
	}
	return aggregate
}

func newRoundResults(outcomes ...Outcome) []*Result {
	return lists.Map(outcomes, func(outcome Outcome) *Result { return newResult("cpu", "TestA", outcome) })
}

func TestAddRoundRecordsFailureSeed(t *testing.T) {
	for _, outcome := range []Outcome{Fail, NotRun} {
		for attemptCount, retainedPackages := range map[int][]string{2: nil, 4: {"m/p"}} {
			r := aggregateRounds(newRoundResults(Pass, Pass, outcome, Pass), retainedPackages...)
			assertEqual(t, "seed", r.Hosts[0].Seed, 100)
			assertEqual(t, "round seeds", r.Hosts[0].RoundSeeds, []uint64{100, 101, 102, 103})
			assertEqual(t, "failure seed", r.GetFailureSeed(r.Results[0]), 102)
			assertEqual(t, "attempt count", len(r.Results[0].Attempts), attemptCount)
		}
	}
}

func TestFailureSeedOfUnexpectedPass(t *testing.T) {
	results := newRoundResults(XFail, Fail)
	results[0].ExpectsFailure = true
	results[0].Attempts = []Attempt{{Outcome: Fail, Values: []*ValueSet{{Difference: "differs"}}}}
	results[1].Attempts = []Attempt{{Outcome: Pass}}
	r := aggregateRounds(results)
	assertEqual(t, "failure seed", r.GetFailureSeed(r.Results[0]), 101)
}

func TestAddRoundLimitsOnlyFailures(t *testing.T) {
	var results []*Result
	for range 30 {
		results = append(results, newRoundResults(Pass, Fail)...)
	}
	attempts := aggregateRounds(results, "m/p").Results[0].Attempts
	assertEqual(t, "attempt count", len(attempts), 30+maxRetainedFailures)
}

func TestAddRoundRetainsEveryComparison(t *testing.T) {
	var results []*Result
	for range 30 {
		roundResults := newRoundResults(Pass, Fail)
		roundResults[0].Attempts[0].Values = []*ValueSet{{}}
		roundResults[1].Attempts[0].Values = []*ValueSet{{Difference: "differs"}}
		roundResults[1].Attempts[0].Output = "differs"
		results = append(results, roundResults...)
	}
	r := aggregateRounds(results)
	attempts := r.Results[0].Attempts
	assertEqual(t, "attempt count", len(attempts), 60)
	hasOutput := func(a Attempt) bool { return a.Output != "" }
	assertEqual(t, "output count", len(lists.Filter(attempts, hasOutput)), maxRetainedFailures)
	assertEqual(t, "failure seed", r.GetFailureSeed(r.Results[0]), 101)
}
