package verdict

// This file recognizes a device fault in the output of a process, and applies its attribution to the results.

import (
	"slices"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/gotool/testoutput"
	"github.com/gpurun/gpurun/report"
)

func (p *process) hasStickyError(output string) bool {
	return testoutput.HasStickyError(p.job.spec.Backend, output)
}

// maxUnconditionalSkipCount bounds the trials of a process in which many tests skip with the text of a sticky error.
const maxUnconditionalSkipCount = 5

// isUnconditionalSkip reports whether test is a skip that prints a sticky error even in isolation. After
// maxUnconditionalSkipCount such tests, every skip is assumed to be unconditional.
func (p *process) isUnconditionalSkip(test *testoutput.Test) bool {
	return test.Status == testoutput.Skipped &&
		(len(p.unconditionalSkips) >= maxUnconditionalSkipCount || slices.Contains(p.unconditionalSkips, test.Name))
}

// findStickyError returns the first test among roots and their subtests that did not pass and printed a sticky error.
func (p *process) findStickyError(roots []*testoutput.Test, isIgnored func(*testoutput.Test) bool) *testoutput.Test {
	matches := func(test *testoutput.Test) bool {
		return test.Status != testoutput.Passed && !isIgnored(test) && p.hasStickyError(test.Output.String())
	}
	for _, root := range roots {
		if test := findFirstTest(root, matches); test != nil {
			return test
		}
	}
	return nil
}

// hasFaultOutput reports whether a sticky error is in the output of a test that did not pass or, if the process failed,
// in the output outside any test.
func (p *process) hasFaultOutput(unfinishedRoots []*testoutput.Test, isIgnored func(*testoutput.Test) bool) bool {
	t := p.transcript
	hasFailed := p.exit.Code != 0 || !p.hasStartedTest
	return p.findStickyError(p.listUnclassified(unfinishedRoots), isIgnored) != nil ||
		hasFailed && p.hasStickyError(t.Output.String()+t.CrashDump.String())
}

// findFirstFailingTest returns the first test that printed a sticky error or crashed with one, or nil.
func (p *process) findFirstFailingTest(unfinishedRoots []*testoutput.Test) *testoutput.Test {
	if test := p.findStickyError(slices.Concat(p.deferredRoots, unfinishedRoots), p.isUnconditionalSkip); test != nil {
		return test
	}
	if !p.hasStickyError(p.transcript.CrashDump.String()) {
		return nil
	}
	if runningRoots := p.transcript.RunningRoots(); len(runningRoots) > 0 {
		return p.listActiveLeaves(runningRoots[0])[0]
	}
	return p.findPanickedTest()
}

// attributeFault fails faultingCandidate with reason, and discards the failures and skips that followed it.
func (b *faultBisection) attributeFault(faultingCandidate candidate, reason *Reason) {
	p, r := b.process, faultingCandidate.record
	r.faulted = true
	r.MaxRetryCount = 0
	p.faultAttributed = true
	p.failed = true
	p.madeProgress = true

	// test is nil if its top-level test passed and has already been recorded.
	var test *testoutput.Test
	if root, found := lists.Find(slices.Concat(p.deferredRoots, b.unfinishedRoots), r.matchesTest); found {
		test, _ = lists.Find(flattenTestTree(root), func(test *testoutput.Test) bool {
			return test.Name == faultingCandidate.name
		})
	}
	if test != nil && (test.Status == testoutput.Failed || test.IsUnfinished()) {
		// The test is classified as if it had printed the sticky error.
		p.unreportedFaultingTest = test
		return
	}
	p.classifyDeferredBefore(r)
	p.corruptionReason = &Reason{Kind: AfterStickyError, Test: faultingCandidate.name}
	p.faultingTest = test

	isResumed := r.isPending && faultingCandidate.name != r.Name &&
		r.addSkippedSubtest(faultingCandidate.name, maxFaultResumeCount)
	if test != nil && faultingCandidate.name != r.Name {
		// The faulting subtest keeps its index among the results.
		for _, subtest := range test.Root.Subtests {
			r.registerSubtest(subtest)
		}
		r.hasAllSubtestNames = r.hasAllSubtestNames || p.ranAllSubtests(test.Root)
		r.shrinkWindow(test)
	}
	failure := Attempt{Outcome: report.Fail, Reason: reason, ProcessIndex: p.placement.ProcessIndex}
	for _, name := range r.listAncestors(faultingCandidate.name) {
		r.addAttempt(name, Attempt{Outcome: report.Fail, ProcessIndex: failure.ProcessIndex})
	}
	if b.firstFailingTest != nil {
		failure.Output = b.firstFailingTest.Output.String() + p.transcript.CrashDump.String()
		p.addErrors(&failure, b.firstFailingTest)
	}
	r.addAttempt(faultingCandidate.name, failure)
	if isResumed {
		return
	}
	if test != nil && r.isPending {
		p.recordAfterFault(r, test.Root)
		p.attributedRoots = append(p.attributedRoots, test.Root)
	}
	r.completedRunCount = r.RunCount
	p.job.finalizeTest(r, nil)
}

// classifyDeferredBefore classifies the tests in p.deferredRoots that started before the test of r.
func (p *process) classifyDeferredBefore(r *record) {
	isEarlier := map[string]bool{}
	for _, earlierTest := range p.startedTests[:slices.Index(p.startedTests, r)] {
		isEarlier[earlierTest.Name] = true
	}
	deferredRoots := p.deferredRoots
	p.deferredRoots = nil
	for _, root := range deferredRoots {
		if isEarlier[root.Name] {
			p.classifyRun(root)
		} else {
			p.deferredRoots = append(p.deferredRoots, root)
		}
	}
}

// precedesFault reports whether test ended before p.faultingTest started, so that its result is valid.
func (p *process) precedesFault(test *testoutput.Test) bool {
	return p.faultingTest != nil && test.Root == p.faultingTest.Root && test.EndedBefore(p.faultingTest)
}

// recordAfterFault records the run that contains p.faultingTest, and ignores the failures and skips after that test.
func (p *process) recordAfterFault(r *record, root *testoutput.Test) {
	p.recordAttempts(r, root, func(test *testoutput.Test) outcomeOverride {
		isValid := test.Status == testoutput.Passed || p.precedesFault(test) || isInSubtree(test, p.faultingTest)
		if isValid {
			return outcomeOverride{}
		}
		return outcomeOverride{ignored: true, reason: p.corruptionReason}
	})
}

// reportUnattributedFault fails the package for a fault that was attributed to no test, unless another process may have
// caused it.
func (p *process) reportUnattributedFault() {
	switch {
	case p.exit.Fault == "":
		return
	case p.faultAttributed:
	case p.faultReproduced,
		!p.canBisect() && !p.exit.HadConcurrentProcesses && !p.exit.HadExternalProcesses && !p.failed:
		p.failPackage(&Reason{Kind: UnattributedFault, Detail: p.exit.Fault}, "")
	case p.exit.HadConcurrentProcesses || !p.failed:
		// The reporter receives the events of all processes, and fails the run if no job emits FaultAttributed.
		return
	}
	p.job.emitEvent(Event{Kind: FaultAttributed})
}
