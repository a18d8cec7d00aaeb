package report

import (
	"cmp"
	"slices"
	"strings"
)

// ListUnexecutedTests returns the selected tests that no target executed.
func (r *Report) ListUnexecutedTests() []ExcludedTest {
	// Most tests are executed, so collect only the results of tests that have a Skip or NotRun result.
	var candidates []TestKey
	resultsByTest := map[TestKey][]*Result{}
	for _, result := range r.Results {
		key := result.TestKey()
		if _, found := resultsByTest[key]; !found && result.Test != "" && !result.Outcome.WasExecuted() {
			candidates = append(candidates, key)
			resultsByTest[key] = nil
		}
	}
	for _, key := range candidates {
		resultsByTest[key.TopLevelKey()] = nil
	}
	for _, result := range r.Results {
		if testResults, isTracked := resultsByTest[result.TestKey()]; isTracked {
			resultsByTest[result.TestKey()] = append(testResults, result)
		}
	}

	slices.SortStableFunc(candidates, func(a, b TestKey) int { return strings.Compare(a.Package, b.Package) })
	isExecutedOrOptIn := func(result *Result) bool { return result.Outcome.WasExecuted() || result.IsOptIn }
	var unexecutedTests []ExcludedTest
	for _, key := range candidates {
		testResults := resultsByTest[key]
		if !slices.ContainsFunc(testResults, isExecutedOrOptIn) &&
			!ranWithoutExclusionRule(testResults, resultsByTest[key.TopLevelKey()]) {
			unexecutedTests = append(unexecutedTests,
				ExcludedTest{Package: key.Package, Test: key.Test, Reason: selectSkipReason(testResults)})
		}
	}
	return append(unexecutedTests, r.listExcludedWithoutResult()...)
}

// ranWithoutExclusionRule reports whether subtestResults contains an IsExcludedByRule placeholder, and the top-level
// test was executed on a target without that rule. In that case every matching subtest has a separate result.
func ranWithoutExclusionRule(subtestResults, topLevelResults []*Result) bool {
	if !slices.ContainsFunc(subtestResults, func(result *Result) bool { return result.IsExcludedByRule }) {
		return false
	}
	return slices.ContainsFunc(topLevelResults, func(topLevelResult *Result) bool {
		hasSameTarget := func(result *Result) bool { return result.Target == topLevelResult.Target }
		return topLevelResult.Outcome.WasExecuted() && !slices.ContainsFunc(subtestResults, hasSameTarget)
	})
}

// selectSkipReason prefers the reason of a device target, because cpu's is usually just that it has no device.
func selectSkipReason(results []*Result) string {
	for _, result := range results {
		if result.Target != "cpu" {
			return cmp.Or(result.Reason, "skipped")
		}
	}
	return cmp.Or(results[0].Reason, "skipped")
}

// listExcludedWithoutResult returns the distinct r.ExcludedTests that have no result.
func (r *Report) listExcludedWithoutResult() []ExcludedTest {
	if len(r.ExcludedTests) == 0 {
		return nil
	}
	seenTests := map[TestKey]bool{}
	for _, result := range r.Results {
		if result.IsTopLevel() {
			seenTests[result.TestKey()] = true
		}
	}
	var excludedTests []ExcludedTest
	for _, test := range r.ExcludedTests {
		if !seenTests[test.TestKey()] {
			seenTests[test.TestKey()] = true
			excludedTests = append(excludedTests, test)
		}
	}
	return excludedTests
}
