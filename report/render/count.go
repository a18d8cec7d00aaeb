package render

// This file counts results, excluding duplicates. Every format uses these counts.

import (
	"slices"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/report"
)

// findPropagatedResults returns the set of parent tests whose outcome (fail, xfail, flaky or notrun) is only propagated
// from a subtest.
func findPropagatedResults(results []*report.Result) map[*report.Result]bool {
	type parentFailureKey struct {
		parent  report.ResultKey
		outcome report.Outcome
	}
	nonPassingResults := lists.Filter(results, func(result *report.Result) bool {
		return result.Outcome != report.Pass && result.Outcome != report.Skip
	})
	// reasons holds the attempt reasons of each parent's subtests. A crash also assigns its reason to the ancestors.
	reasons := map[parentFailureKey]map[string]bool{}
	for _, result := range nonPassingResults {
		for _, parent := range result.ListAncestorKeys() {
			key := parentFailureKey{parent: parent, outcome: result.Outcome}
			if reasons[key] == nil {
				reasons[key] = map[string]bool{"": true}
			}
			for _, attempt := range result.Attempts {
				reasons[key][attempt.Reason] = true
			}
		}
	}
	isPropagated := map[*report.Result]bool{}
	for _, result := range nonPassingResults {
		subtestReasons := reasons[parentFailureKey{parent: result.Key(), outcome: result.Outcome}]
		isDirectFailure := func(attempt report.Attempt) bool {
			isFailure := attempt.Outcome == report.Fail && !attempt.Ignored
			return isFailure && (hasDirectErrors(attempt) || !subtestReasons[attempt.Reason])
		}
		if subtestReasons != nil && !slices.ContainsFunc(result.Attempts, isDirectFailure) {
			isPropagated[result] = true
		}
	}
	return isPropagated
}

// findAncestors returns the candidates that enclose subtest, innermost first.
func findAncestors(candidates map[report.ResultKey]*report.Result, subtest *report.Result) []*report.Result {
	if len(candidates) == 0 {
		return nil
	}
	var ancestors []*report.Result
	for _, key := range subtest.ListAncestorKeys() {
		if ancestor := candidates[key]; ancestor != nil {
			ancestors = append(ancestors, ancestor)
		}
	}
	return ancestors
}

// selectCountedResults returns r.Results without propagated results, and with one result per shared run of a test.
func (r *View) selectCountedResults() []*report.Result {
	type sharedRun struct {
		report.TestKey
		outcome      report.Outcome
		processIndex int
	}
	results := make([]*report.Result, 0, len(r.Results))
	indexesByRun := map[sharedRun]int{}
	for _, result := range r.Results {
		if r.isPropagated[result] {
			continue
		}
		if result.IsShared {
			run := sharedRun{TestKey: result.TestKey(), outcome: result.Outcome}
			run.processIndex = result.DecidingAttempt().ProcessIndex
			if index, found := indexesByRun[run]; found {
				if r.FailsRun(result) && !r.FailsRun(results[index]) {
					results[index] = result
				}
				continue
			}
			indexesByRun[run] = len(results)
		}
		results = append(results, result)
	}
	return results
}

// allowedFailure is the outcome under which a failure is counted on a target that has AllowFailure set.
const allowedFailure report.Outcome = "allowed"

func (r *View) classifyResult(result *report.Result) report.Outcome {
	if r.IsAllowedFailure(result) {
		return allowedFailure
	}
	return result.Outcome
}

func (r *View) countOutcomes() map[report.Outcome]int {
	totals := map[report.Outcome]int{}
	for _, result := range r.countedResults {
		totals[r.classifyResult(result)]++
	}
	return totals
}

// A targetStats counts the results of one target's unshared runs, or of all shared runs. The counts of all targetStats
// sum to those of countOutcomes.
type targetStats struct {
	name   string
	counts map[report.Outcome]int
	// seconds is the time during which at least one of its processes was running.
	seconds float64
	// sharingTargets is set only for the shared runs.
	sharingTargets []string
}

// computeTargetStats returns one element per target in the order of ListActiveTargets, followed by one for the shared
// runs if there are any.
func (r *View) computeTargetStats() []*targetStats {
	sharedStats := &targetStats{name: "shared", counts: map[report.Outcome]int{}}
	var allStats []*targetStats
	statsByName := map[string]*targetStats{}
	for _, name := range r.ListActiveTargets() {
		statsByName[name] = &targetStats{name: name, counts: map[report.Outcome]int{}}
		allStats = append(allStats, statsByName[name])
	}
	sharedUnits := map[report.UnitKey]bool{}
	for _, result := range r.Results {
		if result.IsShared {
			sharedUnits[report.UnitKey{Target: result.Target, Package: result.Package}] = true
			sharedStats.sharingTargets = lists.AppendUnique(sharedStats.sharingTargets, result.Target)
		}
	}
	findStats := func(target string, isShared bool) *targetStats {
		if isShared {
			return sharedStats
		}
		return statsByName[target]
	}
	for _, result := range r.countedResults {
		if stats := findStats(result.Target, result.IsShared); stats != nil {
			stats.counts[r.classifyResult(result)]++
		}
	}
	if len(sharedStats.sharingTargets) > 0 {
		allStats = append(allStats, sharedStats)
	}
	for _, stats := range allStats {
		stats.seconds = computeBusySeconds(lists.Filter(r.Processes, func(p report.Process) bool {
			return findStats(p.Target, sharedUnits[report.UnitKey{Target: p.Target, Package: p.Package}]) == stats
		}))
	}
	return allStats
}

// selectOutcomeColumns returns the outcomes to tabulate: pass, fail and skip, and any other that occurs in allStats.
func selectOutcomeColumns(allStats []*targetStats) []report.Outcome {
	outcomes := []report.Outcome{report.Pass, report.Fail, report.Skip}
	for _, outcome := range []report.Outcome{report.Flaky, report.XFail, report.NotRun, allowedFailure} {
		if slices.ContainsFunc(allStats, func(stats *targetStats) bool { return stats.counts[outcome] > 0 }) {
			outcomes = append(outcomes, outcome)
		}
	}
	return outcomes
}
