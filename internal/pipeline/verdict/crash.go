package verdict

import (
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/gotool/testoutput"
	"github.com/gpurun/gpurun/report"
)

// findPanickedTest returns the test whose panic terminated the process, or nil. Package testing fails that test and its
// parents before it exits, so they are in p.deferredRoots and are not unfinished.
func (p *process) findPanickedTest() *testoutput.Test {
	t := p.transcript
	test := t.LastFailedTest
	wasKilled := p.timedOutTest != nil || p.exceededProcessTimeout
	if test == nil || p.hasTimeoutPanic() || wasKilled || t.Trailer != testoutput.NoTrailer || p.exit.Code == 0 {
		return nil
	}
	if !strings.HasPrefix(t.CrashMessage, "panic: ") || !slices.Contains(p.deferredRoots, test.Root) {
		return nil
	}
	isExample := strings.HasPrefix(test.Name, "Example") && len(t.RunningRoots()) == 0
	if p.job.recordsByName[test.Root.Name] == nil || !isExample && !testoutput.HasRethrowFrame(t.CrashDump.String()) {
		return nil
	}
	return test
}

// findLateGoroutineOwner returns the finished test whose testing.T a goroutine used after completion, or nil. The panic
// message names that test, so the crash is not attributed to the running test.
//
// It also returns a benchmark that panicked. Package testing proceeds to the next benchmark as soon as the panic
// begins, so that one may start before the process exits.
func (p *process) findLateGoroutineOwner() *testoutput.Test {
	t := p.transcript
	name := testoutput.ExtractCompletedTestName(t.CrashMessage)
	if p.isBenchmarkOrFuzz && name == "" && strings.HasPrefix(t.CrashMessage, "panic: ") {
		name = testoutput.ExtractPanickedBenchmark(t.CrashDump.String())
	}
	r := p.job.recordsByName[name]
	if r == nil || p.exit.Code != 2 || !p.hasEnded[r] {
		return nil
	}
	owner := &testoutput.Test{Name: r.Name, Status: testoutput.Failed}
	owner.Root = owner
	return owner
}

// listActiveLeaves returns the innermost running tests under root, preferring those that are not waiting for subtests.
// If there are none, it returns root.
func (p *process) listActiveLeaves(root *testoutput.Test) []*testoutput.Test {
	leaves := lists.Filter(p.transcript.RunningLeaves(), func(test *testoutput.Test) bool { return test.Root == root })
	activeLeaves := lists.Filter(leaves, func(test *testoutput.Test) bool { return !test.IsWaitingForSubtests() })
	switch {
	case len(activeLeaves) > 0:
		return activeLeaves
	case len(leaves) > 0:
		return leaves
	}
	return []*testoutput.Test{root}
}

// A recoveryAction determines whether the siblings of a crashed subtest run in a new process.
type recoveryAction int

const (
	endRound recoveryAction = iota
	resumeOtherSubtests
)

// attributeCrash fails faultingTests, which terminated the process, and their ancestors. They must have the same Root.
func (p *process) attributeCrash(reason *Reason, action recoveryAction, faultingTests ...*testoutput.Test) {
	root := faultingTests[0].Root
	r := p.job.recordsByName[root.Name]
	p.failed = true
	p.madeProgress = true
	p.attributedRoots = append(p.attributedRoots, root)
	if r == nil {
		p.failPackage(&Reason{Kind: UnselectedTestFailed, Test: root.Name, Cause: reason}, root.Output.String())
		return
	}
	delete(p.hasUnfinishedRound, r)
	p.faultAttributed = p.faultAttributed ||
		p.hasStickyError(faultingTests[0].Output.String()+p.transcript.CrashDump.String())
	p.recordAttempts(r, root, func(test *testoutput.Test) outcomeOverride {
		switch {
		case slices.ContainsFunc(faultingTests, func(leaf *testoutput.Test) bool { return isInSubtree(leaf, test) }):
			return outcomeOverride{
				outcome: report.Fail, reason: reason, includesCrashOutput: slices.Contains(faultingTests, test),
			}
		case test.IsUnfinished():
			return outcomeOverride{ignored: true, reason: NewReason(ProcessExitedEarly)}
		}
		return outcomeOverride{}
	})
	if r.incident != nil {
		r.incident.reproduced = true
	}
	if r.crashedNames == nil {
		r.crashedNames = map[string]bool{}
	}
	for _, faultingTest := range faultingTests {
		for test := faultingTest; test != nil; test = test.Parent {
			r.crashedNames[test.Name] = true
		}
		if action == resumeOtherSubtests {
			p.resumeWithoutSubtest(r, faultingTest, maxCrashResumeCount)
		}
	}
	p.savePrecedingTests(r)
	r.crashed = true
	r.isPending = true
	r.completedRunCount = r.RunCount
	p.job.advanceTest(r)
}

// maxSubtestTimeoutCount limits how many times one test is resumed after a subtest timed out.
const maxSubtestTimeoutCount = 3

// attributeTimeout is attributeCrash for the tests that were running when a timeout expired. Their siblings are rerun
// only if one of faultingTests ran for at least a quarter of reason.Duration. Otherwise the top-level test as a whole
// is too slow, and would time out again.
func (p *process) attributeTimeout(reason *Reason, faultingTests ...*testoutput.Test) {
	r := p.job.recordsByName[faultingTests[0].Root.Name]
	isHung := func(test *testoutput.Test) bool { return p.lastInputTime.Sub(test.StartTime) >= reason.Duration/4 }
	if r == nil || r.subtestTimeoutCount >= maxSubtestTimeoutCount || !slices.ContainsFunc(faultingTests, isHung) {
		p.attributeCrash(reason, endRound, faultingTests...)
		return
	}
	r.subtestTimeoutCount++
	p.attributeCrash(reason, resumeOtherSubtests, faultingTests...)
}

// recordInterruptedTests records the unfinished roots that did not cause the exit. They remain pending.
func (p *process) recordInterruptedTests(roots []*testoutput.Test, reason *Reason) {
	for _, root := range roots {
		r := p.job.recordsByName[root.Name]
		if r == nil || !r.isPending || slices.Contains(p.attributedRoots, root) {
			continue
		}
		p.recordAttempts(r, root, func(test *testoutput.Test) outcomeOverride {
			// A subtest's failure counts, unless a hardware failure, an earlier test or a data race in a parallel test
			// explains it.
			hasExternalCause := p.exit.HardwareFailure != "" || p.corruptionReason != nil ||
				testoutput.HasRaceError(test.Output.String())
			if test.Status == testoutput.Passed || test.Status == testoutput.Failed && !hasExternalCause ||
				p.precedesFault(test) {
				return outcomeOverride{}
			}
			return outcomeOverride{ignored: true, reason: reason}
		})
	}
}

// classifyCrash handles a process that exited, or whose output stopped, with unfinished tests.
func (p *process) classifyCrash(unfinishedRoots []*testoutput.Test) {
	runningRoots := p.transcript.RunningRoots()
	if len(runningRoots) == 0 && len(p.testSet) == 1 {
		runningRoots = unfinishedRoots[:1]
	}
	reason := p.describeTermination()
	if len(runningRoots) == 0 {
		p.failPackage(&Reason{Kind: BetweenTests, Cause: reason}, "")
		return
	}
	if p.corruptionReason != nil && p.job.recordsByName[runningRoots[0].Name] != nil {
		return
	}
	leaves := p.listActiveLeaves(runningRoots[0])
	if len(runningRoots) > 1 || len(leaves) > 1 && !p.batch.DisablesParallelism {
		p.isolateCandidates(runningRoots, &Reason{Kind: CrashedOnlyInParallel, Cause: reason})
		return
	}
	// A parallel test releases its slot before it prints its result, so only the last one to start was active.
	faultingTest := leaves[len(leaves)-1]
	if reason.Kind == Exited {
		reason.Kind = Crashed
	}
	if p.exceededProcessTimeout {
		p.attributeTimeout(reason, faultingTest)
	} else {
		p.attributeCrash(reason, resumeOtherSubtests, faultingTest)
	}
}

// isolateCandidates schedules each of roots in a separate process. If none of them reproduces the failure, the package
// fails with reason, whose Test field is set to their names.
func (p *process) isolateCandidates(roots []*testoutput.Test, reason *Reason) {
	// Parallel tests resume in any order, and the failure message must be deterministic.
	roots = slices.SortedFunc(slices.Values(roots), testoutput.CompareNames)
	// Any parallel subtest may have caused a crash, so the subtests must run serially too.
	disablesParallelism := reason.Kind == CrashedOnlyInParallel
	newIncident := &incident{processIndex: p.placement.ProcessIndex}
	var names []string
	for _, root := range roots {
		names = append(names, root.Name)
		r := p.job.recordsByName[root.Name]
		if r == nil || !r.isPending {
			continue
		}
		p.madeProgress = p.madeProgress || !r.needsOwnProcess || disablesParallelism && !r.disablesParallelism
		r.needsOwnProcess = true
		r.disablesParallelism = r.disablesParallelism || disablesParallelism
		r.incident = newIncident
		delete(p.hasUnfinishedRound, r)
	}
	reason.Test = strings.Join(names, ", ")
	failure := p.buildPackageAttempt(reason, p.listActiveLeaves(roots[0])[0].Output.String())
	newIncident.failure = &failure
	p.job.incidents = append(p.job.incidents, newIncident)
}

// classifyTimeout handles the expiry of -timeout. It applies to the entire process, so the running test may have used
// only a small part of it.
func (p *process) classifyTimeout() {
	timeout := p.job.spec.Timeout
	isListed := testoutput.ParseTestsAtTimeout(p.transcript.CrashDump.String())
	var candidates []*testoutput.Test
	hasHungTest := false
	for _, root := range slices.Clone(p.transcript.RunningRoots()) {
		leaves := lists.Filter(p.listActiveLeaves(root), func(test *testoutput.Test) bool {
			return isListed[test.Name]
		})
		// A test that has completed one run of -count does not hang.
		hasEnded := p.hasEnded[p.job.recordsByName[root.Name]]
		hadFullTimeout := len(p.testSet) == 1 && !hasEnded
		switch {
		case len(leaves) == 0:
		case p.lastInputTime.Sub(root.StartTime) >= timeout*3/4 || hadFullTimeout:
			p.attributeTimeout(&Reason{Kind: PackageTimeoutExceeded, Duration: timeout}, leaves...)
			hasHungTest = true
		case !hasEnded:
			candidates = append(candidates, root)
		}
	}
	reason := &Reason{Kind: CumulativeTimeoutExceeded, Duration: timeout}
	switch {
	case hasHungTest:
	case len(candidates) == 0:
		p.failPackage(reason, "")
	default:
		p.isolateCandidates(candidates, reason)
	}
}
