package verdict

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/gotool/testoutput"
	"github.com/gpurun/gpurun/report"
)

// HandleExit classifies the tests of the process that has exited. Afterward each test is either finalized, or pending
// with the options for its next run.
func (j *Job) HandleExit(exit Exit) Summary {
	p := j.process
	j.process = nil
	p.lastInputTime = exit.Time
	p.exit = exit
	p.reparsePlainOutput()
	p.transcript.Close(exit.Code)
	unfinishedRoots := lists.Filter(p.transcript.ListUnfinishedTests(), func(test *testoutput.Test) bool {
		return test.Parent == nil
	})

	summary := Summary{TestSeconds: p.testSeconds}
	if c := j.contention; c != nil {
		j.contention = nil
		summary.InsufficientBytes = c.resolve(p, unfinishedRoots)
	}
	switch {
	case exit.Interrupted && p.purpose != purposeBisect:
		p.classifyExternalTermination(unfinishedRoots, NewReason(Interrupted))
	case exit.HardwareFailure != "" && p.purpose != purposeBisect:
		p.classifyExternalTermination(unfinishedRoots, &Reason{Kind: HardwareFailed, Detail: exit.HardwareFailure})
		p.failed = true
		p.updateVerification()
	case exit.Interrupted, exit.HardwareFailure != "":
		// The bisection trial is inconclusive.
	case p.needsExclusiveRerun(unfinishedRoots):
		j.needsExclusiveAccess = true
		j.contention = &contention{process: p, unfinishedRoots: unfinishedRoots}
		return p.summarizeDeferred(Summary{NeedsExclusiveRerun: true})
	case p.purpose == purposeBisect:
		p.classifyTrial(unfinishedRoots)
		return summary
	case p.purpose == purposeCoverage:
		j.lostCoverageTests = nil
		p.reportFailedRepeats()
	case p.purpose == purposeVerify:
		p.classifyVerification(unfinishedRoots)
		p.reportFailedRepeats()
	default:
		j.needsEmptyRun = false
		if j.bisection = p.startBisection(unfinishedRoots); j.bisection != nil {
			j.needsExclusiveAccess = true
			summary.LostCoverage = p.hasLostCoverage(unfinishedRoots)
			return p.summarizeDeferred(summary)
		}
		p.classifyResults(unfinishedRoots)
	}

	summary.Failed = p.failed
	summary.NeedsLog = p.needsLog
	if summary.Failed {
		summary.Output = p.transcript.Output.String()
	}
	summary.LostCoverage = p.hasLostCoverage(unfinishedRoots)
	return summary
}

// summarizeDeferred completes the summary of a process that is classified later, so that its full output is logged.
func (p *process) summarizeDeferred(summary Summary) Summary {
	summary.NeedsLog = true
	if summary.Failed = p.exit.Code != 0; summary.Failed {
		summary.Output = p.transcript.Output.String()
	}
	return summary
}

// listUnclassified returns the top-level tests that have ended and have no verdict yet, followed by unfinishedRoots.
func (p *process) listUnclassified(unfinishedRoots []*testoutput.Test) []*testoutput.Test {
	return slices.Concat(p.deferredRoots, p.failedRepeats, unfinishedRoots)
}

func (p *process) hasLostCoverage(unfinishedRoots []*testoutput.Test) bool {
	ranToCompletion := p.transcript.Trailer != testoutput.NoTrailer && len(unfinishedRoots) == 0
	return p.job.spec.CollectsCoverage && p.hasStartedTest && !p.exit.WroteCoverage && !ranToCompletion
}

// classifyResults assigns an outcome to each test after the process exits without interruption.
func (p *process) classifyResults(unfinishedRoots []*testoutput.Test) {
	j := p.job
	p.classifyExit(unfinishedRoots)
	p.reportUnattributedFault()
	p.updateWindow()
	p.updateVerification()
	p.reportFailedRepeats()
	// The members of a group must not be rerun out of order, so their coverage is not recovered.
	if p.hasLostCoverage(unfinishedRoots) && !j.spec.IsGrouped {
		endedTests := lists.Filter(j.records, func(r *record) bool { return p.hasEnded[r] && !r.IsBenchmarkOrFuzz })
		j.lostCoverageTests = j.truncateToArgumentLimit(endedTests)
	}
}

func (p *process) reportFailedRepeats() {
	j := p.job
	for _, test := range p.failedRepeats {
		if !p.packageFailed && j.recordsByName[test.Name] != nil && j.recordsByName[test.Name].outcome == report.Pass {
			j.emitEvent(Event{Kind: Note, Reason: &Reason{Kind: RepeatFailed, Test: test.Name}})
		}
	}
}

func (p *process) hasTimeoutPanic() bool {
	return p.exit.Code == 2 && strings.HasPrefix(p.transcript.CrashMessage, testoutput.TimeoutPanicPrefix)
}

// classifyExternalTermination handles an interrupt or a hardware failure, which is attributed to no test.
func (p *process) classifyExternalTermination(unfinishedRoots []*testoutput.Test, reason *Reason) {
	p.classifyDeferred()
	p.recordInterruptedTests(unfinishedRoots, reason)
	p.finishRounds(func(r *record) bool {
		return r.completedRunCount >= r.RunCount && !slices.ContainsFunc(unfinishedRoots, r.matchesTest)
	})
}

func (r *record) matchesTest(test *testoutput.Test) bool { return test.Name == r.Name }

// finishRounds ends the current round of each pending test that has completed a run and satisfies isFinished.
func (p *process) finishRounds(isFinished func(*record) bool) {
	for _, r := range p.primaryTests {
		if r.isPending && p.hasUnfinishedRound[r] && isFinished(r) {
			r.completedRunCount = r.RunCount
			p.job.advanceTest(r)
		}
	}
}

func (p *process) classifyExit(unfinishedRoots []*testoutput.Test) {
	t := p.transcript
	timedOut := p.hasTimeoutPanic()
	panickedTest := p.findPanickedTest()
	if panickedTest != nil {
		p.deferredRoots = slices.DeleteFunc(p.deferredRoots, func(test *testoutput.Test) bool {
			return test == panickedTest.Root
		})
	}
	p.classifyDeferred()

	switch goroutineOwner := p.findLateGoroutineOwner(); {
	case panickedTest != nil && p.corruptionReason != nil:
		// A panic in a corrupted context is ignored, like any other failure in one.
		p.classifyRun(panickedTest.Root)
	case panickedTest != nil:
		p.attributeCrash(p.describeTermination(), resumeOtherSubtests, panickedTest)
	case goroutineOwner != nil:
		p.attributeCrash(p.describeTermination(), endRound, goroutineOwner)
	case p.mayHaveExitedInRepeatedTest():
		p.failed = true
	case p.timedOutTest != nil && p.timedOutTest.IsUnfinished():
		timeout := p.job.recordsByName[p.timedOutTest.Name].Timeout
		p.attributeTimeout(&Reason{Kind: TestTimeoutExceeded, Duration: timeout}, p.listActiveLeaves(p.timedOutTest)...)
	case p.timedOutTest != nil:
		// The test finished between the timeout check and the signal, and no other test caused the timeout.
		p.madeProgress = true
	case timedOut:
		p.classifyTimeout()
	case p.wasStdoutRedirected():
		p.classifyAfterRedirect()
	case len(unfinishedRoots) > 0:
		p.classifyCrash(unfinishedRoots)
	default:
		p.classifyCleanExit()
	}
	p.recordInterruptedTests(unfinishedRoots, NewReason(ProcessExitedEarly))
	// Under -count, a failed test needs no further runs, and -timeout limits the number of runs.
	p.finishRounds(func(r *record) bool {
		return r.completedRunCount >= r.RunCount || timedOut || t.Trailer == testoutput.TrailerPass || r.isFailing()
	})
	if !p.madeProgress {
		p.handleNoProgress()
	}
}

// mayHaveExitedInRepeatedTest reports whether one of p.repeatedTests may have terminated the process.
func (p *process) mayHaveExitedInRepeatedTest() bool {
	t := p.transcript
	isRepeated := func(test *testoutput.Test) bool { return p.isRepeated[test.Name] }
	if slices.ContainsFunc(t.RunningRoots(), isRepeated) {
		return true
	}
	exitedAfterFailure := t.Trailer == testoutput.NoTrailer && len(t.RunningRoots()) == 0
	return exitedAfterFailure && t.LastFailedTest != nil && isRepeated(t.LastFailedTest.Root)
}

// handleNoProgress prevents a process that produced no result from being restarted indefinitely.
func (p *process) handleNoProgress() {
	pendingTests := lists.Filter(p.primaryTests, func(r *record) bool { return r.isPending })
	if len(pendingTests) == 0 {
		return
	}
	retriedTests := lists.Filter(pendingTests, func(r *record) bool { return r.retryIndex > 0 })
	if len(p.repeatedTests) > 0 && len(retriedTests) > 0 && !p.packageFailed {
		// The repeated tests prevented retriedTests from running, which consumes one retry of each.
		for _, r := range retriedTests {
			r.completedRunCount = r.RunCount
			p.job.advanceTest(r)
		}
		return
	}
	if !p.packageFailed {
		p.failPackage(&Reason{Kind: NoProgress, Cause: p.describeTermination()}, "")
	}
	p.job.Abort(NewReason(PackageFailedFirst))
}

// formatExitStatus returns the signal name or "exit status N".
func (p *process) formatExitStatus() string {
	if p.exit.Signal != "" {
		return p.exit.Signal
	}
	return fmt.Sprint("exit status ", p.exit.Code)
}

func (p *process) describeTermination() *Reason {
	t := p.transcript
	switch {
	case p.exceededProcessTimeout:
		return &Reason{Kind: TimeoutNotEnforced, Duration: p.job.spec.Timeout}
	case t.CrashMessage != "" && t.CrashDump.Len() > 0 && (p.exit.Code == 2 || p.exit.Aborted):
		message, _, _ := strings.Cut(t.CrashMessage, " [recovered")
		return &Reason{Kind: Crashed, Detail: message}
	case p.exit.Signal != "":
		return &Reason{Kind: Crashed, Detail: p.exit.Signal}
	}
	return &Reason{Kind: Exited, Detail: p.formatExitStatus()}
}

// SanitizerExitCode is the exit status that compute-sanitizer is configured to return for findings. Its default is 0.
const SanitizerExitCode = 86

// classifyCleanExit handles a process that exited with no unfinished test.
func (p *process) classifyCleanExit() {
	t := p.transcript
	spec := p.job.spec
	exitCode := p.exit.Code
	summary, foundErrors := p.findSanitizerSummary()
	succeeded := exitCode == 0 && t.Trailer != testoutput.TrailerFail
	isExplained := succeeded || p.testFailed && (exitCode == 0 || exitCode == 1)
	hasNoStatusLines := !p.hasStartedTest && t.Trailer == testoutput.NoTrailer
	switch {
	case p.usesSanitizer() && hasNoStatusLines && !p.exit.HasRecordedStatus:
		p.failPackage(&Reason{Kind: SanitizerDidNotRun, Detail: p.formatExitStatus()}, "")
	case !p.testFailed && foundErrors:
		p.failPackage(&Reason{Kind: SanitizerOutsideTests, Test: spec.Sanitizer, Detail: summary}, "")
	case !isExplained || p.exceededProcessTimeout:
		p.failPackage(p.describeExit(), "")
	case hasNoStatusLines && !spec.HasTestMain && len(p.primaryTests) > 0:
		p.failPackage(NewReason(ExitedBeforeTests), "")
	case !p.hasStartedTest ||
		t.Trailer == testoutput.TrailerPass && !p.testFailed && (spec.HasTestMain || !p.madeProgress):
		p.skipUnstartedTests()
	}
}

// skipUnstartedTests records a skip for each pending test that package testing did not run.
func (p *process) skipUnstartedTests() {
	reason := NewReason(TestMainSkippedAll)
	if p.transcript.Trailer != testoutput.NoTrailer {
		reason = NewReason(NotRunByBinary)
	}
	output := p.transcript.Output.String()
	for _, r := range p.primaryTests {
		if r.isPending && !p.hasEnded[r] {
			r.addAttempt(r.Name, Attempt{
				Outcome: report.Skip, Reason: reason, ProcessIndex: p.placement.ProcessIndex, Output: output,
			})
			r.completedRunCount = r.RunCount
			r.needsResume = false
			p.madeProgress = true
			p.job.advanceTest(r)
		}
	}
}

// describeExit returns the reason for an exit status that no test result explains.
func (p *process) describeExit() *Reason {
	output := p.transcript.Output.String()
	library := testoutput.ExtractMissingLibrary(output)
	switch {
	case testoutput.HasRaceOutsideTests(output):
		return NewReason(RaceOutsideTests)
	case p.exit.Code == 127 && library != "":
		return &Reason{Kind: MissingSharedLibrary, Detail: library}
	case p.transcript.Trailer != testoutput.NoTrailer && (p.hasStartedTest || p.purpose == purposeVerify):
		return &Reason{Kind: AfterTests, Cause: p.describeTermination()}
	case !p.hasStartedTest:
		return &Reason{Kind: BeforeFirstTest, Cause: p.describeTermination()}
	}
	return &Reason{Kind: BetweenTests, Cause: p.describeTermination()}
}
