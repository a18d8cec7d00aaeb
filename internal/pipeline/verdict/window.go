package verdict

// This file makes the cost of repeated faults linear. After a fault, the later tests are rerun in a new process, so n
// faulting tests would need n²/2 executions. Once the reruns exceed a budget, a process runs only a window of the tests
// after the latest fault. A window with no fault is rerun at twice its size, so the last window has all the remaining
// tests, in order. The top-level tests have one window, and the subtests of each test have another.

import (
	"slices"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/gotool/testoutput"
)

// A rerunWindow limits how many tests one process runs after a fault.
type rerunWindow struct {
	// executionCount counts the tests that ran in processes with a fault.
	executionCount int
	// size is 0 while there is no limit.
	size int
}

// shrink records a process that ran executedCount of totalCount tests, of which validCount preceded its fault.
func (w *rerunWindow) shrink(executedCount, validCount, totalCount int) {
	// minExecutionBudget exempts small packages and tables from windowing.
	const minExecutionBudget = 100
	w.executionCount += executedCount
	if w.executionCount > minExecutionBudget+2*totalCount {
		w.size = 2 * (validCount + 1)
	}
}

// updateWindow is called when the tests of a process have been classified.
func (p *process) updateWindow() {
	j := p.job
	switch {
	case p.corruptionReason.Is(AfterStickyError):
		j.window.shrink(len(p.startedTests), len(p.hasEnded), len(j.records))
		j.windowTests = nil
	case j.window.size > 0:
		j.window.size = min(2*j.window.size, len(j.records))
		// The members of a group must not be rerun out of order.
		isRepeatable := func(r *record) bool { return !j.spec.IsGrouped && r.canBeRepeated() && !r.isFailing() }
		j.windowTests = append(j.windowTests, lists.Filter(p.primaryTests, isRepeatable)...)
	}
}

// shrinkWindow records a fault in the subtest faultingTest. The subtests of its run must already be registered.
func (r *record) shrinkWindow(faultingTest *testoutput.Test) {
	if r.completedSubtests == nil {
		r.completedSubtests = map[string]bool{}
	}
	validCount := 0
	for _, test := range faultingTest.Root.Subtests {
		if test.EndedBefore(faultingTest) || isInSubtree(test, faultingTest) {
			r.completedSubtests[test.Name] = true
			validCount++
		}
	}
	r.window.shrink(len(faultingTest.Root.Subtests), validCount, len(r.results))
	if !r.buildFilter().IsWithinLimit(r.maxPatternBytes) {
		r.window.size = 0
	}
}

// growWindow doubles the window and resumes the test, if subtests beyond the window have no result.
func (r *record) growWindow() {
	if r.hasSubtestsBeyondWindow() {
		r.window.size *= 2
		r.needsResume = true
		if !r.buildFilter().IsWithinLimit(r.maxPatternBytes) {
			r.window.size = 0
		}
	}
}

func (r *record) hasSubtestsBeyondWindow() bool {
	return r.window.size > 0 && len(r.results)-1-len(r.completedSubtests) > r.window.size
}

// listSubtestsOutsideWindow returns the subtests that the next process does not need to run.
func (r *record) listSubtestsOutsideWindow() []string {
	if r.window.size == 0 {
		return nil
	}
	var includedNames, excludedNames []string
	for _, result := range r.results[1:] {
		if len(includedNames) < r.window.size && !r.completedSubtests[result.Test] {
			includedNames = append(includedNames, result.Test)
		} else {
			excludedNames = append(excludedNames, result.Test)
		}
	}
	return slices.Clip(removeRequiredPrefixes(includedNames, excludedNames))
}
