package verdict

// This file maintains the tree of a test's subtests, and selects the subtests that a later process skips. A subtest's
// name can contain slashes, so a name does not identify its parent: "f16" and "f16/batched" may be siblings.

import (
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/gotool/testoutput"
	"github.com/gpurun/gpurun/internal/testenv"
)

// registerSubtest adds an empty result for test if it has none. Its parent must already be registered.
func (r *record) registerSubtest(test *testoutput.Test) {
	if test.Parent == nil || r.hasResult(test.Name) {
		return
	}
	r.cloneResultsIfPublished()
	if r.indexByName == nil {
		r.indexByName = make(map[string]int, len(test.Root.Subtests))
	}
	r.parentIndexes = append(r.parentIndexes, int32(r.indexByName[test.Parent.Name]))
	r.indexByName[test.Name] = len(r.results)
	r.results = append(r.results, Result{Test: test.Name})
}

// hasResult reports whether a subtest of that name has run.
func (r *record) hasResult(name string) bool {
	_, found := r.indexByName[name]
	return found
}

// listAncestors returns the names of the ancestors of a subtest, innermost first.
func (r *record) listAncestors(name string) []string {
	var names []string
	for index := r.indexByName[name]; index > 0; {
		index = int(r.parentIndexes[index])
		names = append(names, r.results[index].Test)
	}
	return names
}

// listAmbiguousAncestors returns the ancestors of the result at index if its name also extends the name of a subtest
// that is not an ancestor. Otherwise it returns nil.
func (r *record) listAmbiguousAncestors(index int) []string {
	name := r.results[index].Test
	if strings.Count(name, "/") < 2 {
		return nil
	}
	ancestors := r.listAncestors(name)
	isOtherSubtest := func(prefix string) bool { return r.hasResult(prefix) && !slices.Contains(ancestors, prefix) }
	if slices.ContainsFunc(listNamePrefixes(name)[1:], isOtherSubtest) {
		return ancestors
	}
	return nil
}

// Limits on how many subtests of one test may each require a new process. Faults have the higher limit, because a
// rerunWindow shortens their reruns.
const (
	maxCrashResumeCount = 50
	maxFaultResumeCount = 250
)

// addSkippedSubtest makes later processes skip the named subtest, and reports whether it could. maxSkipCount limits the
// number of skipped subtests.
func (r *record) addSkippedSubtest(name string, maxSkipCount int) bool {
	if len(r.skippedSubtests) >= maxSkipCount || slices.Contains(r.skippedSubtests, name) {
		return false
	}
	r.skippedSubtests = append(r.skippedSubtests, name)
	if !r.buildFilter().IsWithinLimit(r.maxPatternBytes) {
		r.skippedSubtests = r.skippedSubtests[:len(r.skippedSubtests)-1]
		return false
	}
	return true
}

// setKnownFailures makes later processes skip the subtests that failed as expected, and reports whether it could. If
// mayUseExpectations is true and the pattern for names is long, it skips all xfail subtests instead.
func (r *record) setKnownFailures(names []string, mayUseExpectations bool) bool {
	// maxShortPatternBytes limits a pattern that is cheap enough to compile for each subtest of a large table.
	const maxShortPatternBytes = 512
	filter := r.buildFilterSkipping(slices.Concat(r.skippedSubtests, names))
	usesExpectations := mayUseExpectations && !filter.IsWithinLimit(maxShortPatternBytes)
	if !usesExpectations && !filter.IsWithinLimit(r.maxPatternBytes) {
		return false
	}
	r.knownFailures, r.knownFailurePatterns = names, nil
	if usesExpectations {
		r.knownFailurePatterns = []string{testenv.FormatXFailSkipPattern(r.Name)}
		for _, pattern := range r.XFailSubtests {
			r.knownFailurePatterns = append(r.knownFailurePatterns, gocmd.FormatTestPattern([]string{r.Name}, pattern))
		}
	}
	r.knownFailureBytes = len(r.buildFilterWithKnownFailures(nil).FormatPattern())
	return true
}

// buildFilter returns the filter for the next process that produces results for the test.
func (r *record) buildFilter() gocmd.SubtestFilter {
	return r.buildFilterWithKnownFailures(slices.Concat(r.skippedSubtests, r.listSubtestsOutsideWindow()))
}

func (r *record) buildFilterWithKnownFailures(skippedNames []string) gocmd.SubtestFilter {
	if r.knownFailurePatterns == nil {
		return r.buildFilterSkipping(slices.Concat(skippedNames, r.knownFailures))
	}
	filter := r.buildFilterSkipping(skippedNames)
	filter.ExtraPatterns = r.knownFailurePatterns
	return filter
}

func (r *record) buildFilterSkipping(skippedNames []string) gocmd.SubtestFilter {
	filter := gocmd.SubtestFilter{SkippedNames: skippedNames}
	if len(skippedNames) == 0 || !r.hasAllSubtestNames {
		return filter
	}
	isSkipped := make(map[string]bool, len(skippedNames))
	for _, name := range skippedNames {
		isSkipped[name] = true
	}
	for _, result := range r.results {
		if !isSkipped[result.Test] {
			filter.RequiredNames = append(filter.RequiredNames, result.Test)
		}
	}
	return filter
}

// ranAllSubtests reports whether the run root started all its subtests.
func (p *process) ranAllSubtests(root *testoutput.Test) bool {
	panickedTest := p.findPanickedTest()
	stoppedAtFailure := root.Status == testoutput.Failed && (p.stopReason != nil || p.stopsAtFailure())
	return !root.IsUnfinished() && !stoppedAtFailure && (panickedTest == nil || panickedTest.Root != root)
}

func (p *process) stopsAtFailure() bool {
	return (p.batch.ForcesFailFast || p.job.spec.FailFast) && !p.batch.IgnoresFailFast
}

// findFirstTest returns the matching subtest of root that started first, or else root if it matches, or else nil.
func findFirstTest(root *testoutput.Test, matches func(*testoutput.Test) bool) *testoutput.Test {
	var firstMatch *testoutput.Test
	// Parallel subtests do not start in the order of this list.
	for _, test := range root.Subtests {
		if (firstMatch == nil || test.StartIndex < firstMatch.StartIndex) && matches(test) {
			firstMatch = test
		}
	}
	if firstMatch == nil && matches(root) {
		return root
	}
	return firstMatch
}

// findFirstNonPassing is findFirstTest for a test that did not pass, and whose output matches.
func findFirstNonPassing(root *testoutput.Test, matches func(output string) bool) *testoutput.Test {
	return findFirstTest(root, func(test *testoutput.Test) bool {
		return test.Status != testoutput.Passed && matches(test.Output.String())
	})
}

// findFirstFailed is findFirstTest for a test that failed, and whose output matches.
func findFirstFailed(root *testoutput.Test, matches func(output string) bool) *testoutput.Test {
	return findFirstTest(root, func(test *testoutput.Test) bool {
		return test.Status == testoutput.Failed && matches(test.Output.String())
	})
}
