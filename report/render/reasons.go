package render

// This file lists the tests and value sets that were not checked, with their reasons.

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/report"
)

// A reasonEntry is a test or value set and the reason why it is listed. target is "" if it is not relevant.
type reasonEntry struct{ label, reason, target string }

func extractReasons(results []*report.Result) []reasonEntry {
	return lists.Map(results, func(result *report.Result) reasonEntry {
		if result.IsShared {
			return reasonEntry{reason: result.Reason, target: "shared"}
		}
		return reasonEntry{reason: result.Reason, target: result.Target}
	})
}

func (r *View) filterByOutcome(outcome report.Outcome) []*report.Result {
	return lists.Filter(r.countedResults, func(result *report.Result) bool { return result.Outcome == outcome })
}

// listSkipsOfExecutedTests returns the counted skips, except those of unexecutedTests, which have a separate section.
func (r *View) listSkipsOfExecutedTests() []*report.Result {
	unexecutedKeys := map[report.TestKey]bool{}
	for _, test := range r.unexecutedTests {
		unexecutedKeys[test.TestKey()] = true
	}
	isUnexecuted := func(result *report.Result) bool { return unexecutedKeys[result.TestKey()] }
	return slices.DeleteFunc(r.filterByOutcome(report.Skip), isUnexecuted)
}

// listKnownFailureEntries returns the expected failures whose rule gives a reason, which follows the first colon of
// Result.Reason.
func (r *View) listKnownFailureEntries() []reasonEntry {
	var entries []reasonEntry
	for _, result := range r.filterByOutcome(report.XFail) {
		if _, ruleReason, found := strings.Cut(result.Reason, ": "); found {
			label := r.formatTestLabel(result.Package, result.Test+" on "+result.Target)
			entries = append(entries, reasonEntry{label: label, reason: ruleReason, target: result.Target})
		}
	}
	return entries
}

func (r *View) listUncomparedEntries() []reasonEntry {
	return lists.Map(r.uncomparedSets, func(entry report.UncomparedSet) reasonEntry {
		label := r.formatTestLabel(entry.Package, entry.Test+" "+entry.Name+" on "+entry.Target)
		return reasonEntry{label: label, reason: entry.Reason}
	})
}

// findUnexecutedTests returns r.ListUnexecutedTests without the aborted tests, which are already counted as NotRun. If
// r.IsStrict is set it includes them.
func findUnexecutedTests(r *report.Report) []report.ExcludedTest {
	isAborted := map[report.TestKey]bool{}
	for _, result := range r.Results {
		if result.Outcome == report.NotRun && !r.IsStrict {
			isAborted[result.TestKey()] = true
		}
	}
	return slices.DeleteFunc(r.ListUnexecutedTests(), func(test report.ExcludedTest) bool {
		return isAborted[test.TestKey()]
	})
}

func (r *View) listUnexecutedEntries() []reasonEntry {
	return lists.Map(r.unexecutedTests, func(test report.ExcludedTest) reasonEntry {
		return reasonEntry{label: r.formatTestLabel(test.Package, test.Test), reason: test.Reason}
	})
}

type reasonCount struct {
	reason  string
	count   int
	targets []string
}

// countReasons groups entries by reason, most frequent first.
func countReasons(entries []reasonEntry) []*reasonCount {
	var counts []*reasonCount
	countsByReason := map[string]*reasonCount{}
	for _, entry := range entries {
		reason := cmp.Or(entry.reason, "no reason given")
		if countsByReason[reason] == nil {
			countsByReason[reason] = &reasonCount{reason: reason}
			counts = append(counts, countsByReason[reason])
		}
		countsByReason[reason].count++
		if entry.target != "" {
			countsByReason[reason].targets = lists.AppendUnique(countsByReason[reason].targets, entry.target)
		}
	}
	slices.SortStableFunc(counts, func(a, b *reasonCount) int { return b.count - a.count })
	return counts
}
