package verdict

import (
	"cmp"
	"slices"

	"github.com/gpurun/gpurun/internal/base/textfmt"
	"github.com/gpurun/gpurun/internal/gotool/testoutput"
	"github.com/gpurun/gpurun/report"
)

// classifyRun classifies one finished run of a top-level test.
func (p *process) classifyRun(root *testoutput.Test) {
	r := p.job.recordsByName[root.Name]
	failed := root.Status == testoutput.Failed
	p.testFailed = p.testFailed || failed
	p.failed = p.failed || failed
	if r == nil {
		if failed {
			p.failPackage(&Reason{Kind: UnselectedTestFailed, Test: root.Name}, root.Output.String())
		}
		return
	}
	if !r.isPending && !failed || slices.Contains(p.attributedRoots, root) {
		p.hasEnded[r] = true
		return
	}
	if p.job.spec.IsGrouped && root.Overlapped && len(p.testSet) > 1 && !p.packageFailed {
		p.failPackage(&Reason{Kind: GroupOverlapped, Test: root.Name}, "")
	}
	ignoreReason := p.findIgnoreReason(r, root)
	if ignoreReason == nil || !r.isPending {
		p.recordValidRun(r, root)
		return
	}
	if p.overlapIncident != nil && p.corruptionReason != nil && r.incident == nil {
		r.incident = p.overlapIncident
	}
	if p.faultingTest != nil && p.faultingTest.Root == root {
		p.recordAfterFault(r, root)
		return
	}
	p.recordAttempts(r, root, func(*testoutput.Test) outcomeOverride {
		return outcomeOverride{ignored: true, reason: ignoreReason}
	})
}

// findIgnoreReason returns the reason to ignore the run root, or nil if the run is valid.
func (p *process) findIgnoreReason(r *record, root *testoutput.Test) *Reason {
	failed := root.Status == testoutput.Failed
	switch {
	case p.exit.HardwareFailure != "" && !hasFullyPassed(root):
		return &Reason{Kind: HardwareFailed, Detail: p.exit.HardwareFailure}
	case p.stopReason != nil && (p.corruptionReason != nil || !failed):
		return p.stopReason
	case p.corruptionReason != nil && !hasFullyPassed(root):
		return p.corruptionReason
	case !failed:
		return nil
	case root.Overlapped && r.incident == nil &&
		cmp.Or(findFirstFailed(root, testoutput.HasRaceError), p.findCorruptingTest(root)) != nil:
		return p.isolateOverlappingTest(r, root)
	}
	return nil
}

// findCorruptingTest returns the failed test under root that corrupted the device context, or nil. A process without a
// device has no context.
func (p *process) findCorruptingTest(root *testoutput.Test) *testoutput.Test {
	if !p.placement.HasDevice {
		return nil
	}
	if p.unreportedFaultingTest != nil && p.unreportedFaultingTest.Root == root {
		return p.unreportedFaultingTest
	}
	return findFirstFailed(root, p.hasStickyError)
}

// isolateOverlappingTest handles a data race or a sticky error, which fails every test that is running at the time.
func (p *process) isolateOverlappingTest(r *record, root *testoutput.Test) *Reason {
	if p.overlapIncident == nil {
		p.overlapIncident = &incident{processIndex: p.placement.ProcessIndex}
	}
	r.incident = p.overlapIncident
	r.needsOwnProcess = true
	p.madeProgress = true
	if p.findCorruptingTest(root) != nil {
		p.corruptionReason = NewReason(AfterStickyError)
		p.faultAttributed = true
	}
	return NewReason(OverlappedOtherTests)
}

// recordValidRun records a run that counts toward the verdict of r.
func (p *process) recordValidRun(r *record, root *testoutput.Test) {
	var corruptingTest *testoutput.Test
	var reason *Reason
	if root.Status == testoutput.Failed {
		corruptingTest, reason = p.recordFailureEffects(root)
		if r.waitsForIncident() && cmp.Or(corruptingTest, findFirstFailed(root, testoutput.HasRaceError)) != nil {
			r.incident.reproduced = true
		}
	}
	p.countTestMainRetry(r, root)
	r.hasAllSubtestNames = r.hasAllSubtestNames || p.ranAllSubtests(root)
	affectedTests := p.resumeAfterCorruption(r, corruptingTest)
	findings := p.collectSanitizerFindings(root)
	p.recordAttempts(r, root, func(test *testoutput.Test) outcomeOverride {
		switch {
		case affectedTests[test]:
			return outcomeOverride{ignored: true, reason: p.corruptionReason}
		case findings[test] != nil:
			return outcomeOverride{outcome: report.Fail, reason: findings[test]}
		case test == corruptingTest:
			return outcomeOverride{reason: reason}
		}
		return outcomeOverride{}
	})
	if affectedTests != nil && p.stopReason == nil {
		r.shrinkWindow(corruptingTest)
	} else {
		r.growWindow()
	}
	p.ignoreParentFailures(r, root, func(test *testoutput.Test) bool {
		return !affectedTests[test] && (test.Status == testoutput.Failed || findings[test] != nil)
	})
	// Release the subtests, of which there may be 100,000. The record has all the data that is still needed.
	root.Subtests = nil
	if len(findings) > 0 {
		p.failed = true
		p.testFailed = true
	}
	p.madeProgress = true
	p.hasEnded[r] = true
	r.ranOutOfOrder = !p.runsInOrder[r]
	r.completedRunCount++
	switch {
	case !r.isPending:
		// The test already had a result, and has now failed.
		p.job.finalizeTest(r, nil)
	case r.completedRunCount >= r.RunCount && !p.job.spec.HasTestMain:
		delete(p.hasUnfinishedRound, r)
		p.job.advanceTest(r)
	default:
		// TestMain may call m.Run again, so the round does not end until the process exits.
		p.hasUnfinishedRound[r] = true
		if r.completedRunCount >= r.RunCount {
			p.job.markFinished(r)
		}
	}
}

// recordFailureEffects records how the failure of root affects later tests. It returns the test or subtest that
// corrupted the process, if any, and the reason for its failure.
func (p *process) recordFailureEffects(root *testoutput.Test) (corruptingTest *testoutput.Test, reason *Reason) {
	if leakingTest := findFirstFailed(root, testoutput.HasLeakError); leakingTest != nil {
		p.corruptionReason = &Reason{Kind: AfterLeak, Test: leakingTest.Name}
		p.stopReason = p.corruptionReason
		return leakingTest, NewReason(Leaked)
	}
	if faultingTest := p.findCorruptingTest(root); faultingTest != nil {
		p.corruptionReason = &Reason{Kind: AfterStickyError, Test: faultingTest.Name}
		p.faultAttributed = true
		p.job.recordsByName[root.Name].faulted = true
		if p.faultNeedsOtherTests {
			return faultingTest, NewReason(FaultNotReproduced)
		}
		return faultingTest, NewReason(StickyError)
	}
	if p.stopsAtFailure() {
		p.stopReason = &Reason{Kind: StoppedAfterFailure, Test: root.Name}
	}
	return nil, nil
}

// resumeAfterCorruption resumes r without corruptingTest, if other subtests may have been affected. It returns those
// that did not pass, or nil if r is not resumed. corruptingTest may be nil.
func (p *process) resumeAfterCorruption(r *record, corruptingTest *testoutput.Test) map[*testoutput.Test]bool {
	if corruptingTest == nil {
		return nil
	}
	affectedTests := map[*testoutput.Test]bool{}
	for _, test := range corruptingTest.Root.Subtests {
		isUnrelated := !isInSubtree(test, corruptingTest) && !isInSubtree(corruptingTest, test)
		if test.Status != testoutput.Passed && isUnrelated && !test.EndedBefore(corruptingTest) {
			affectedTests[test] = true
		}
	}
	maxSkipCount := maxFaultResumeCount
	if p.stopReason != nil {
		maxSkipCount = maxCrashResumeCount
	}
	if len(affectedTests) == 0 && p.stopReason == nil && !r.hasSubtestsBeyondWindow() ||
		!p.resumeWithoutSubtest(r, corruptingTest, maxSkipCount) {
		return nil
	}
	return affectedTests
}

func isInSubtree(test, ancestor *testoutput.Test) bool {
	for ; test != nil; test = test.Parent {
		if test == ancestor {
			return true
		}
	}
	return false
}

// resumeWithoutSubtest schedules another run of r that skips subtest, and reports whether it could. maxSkipCount limits
// the number of skipped subtests.
func (p *process) resumeWithoutSubtest(r *record, subtest *testoutput.Test, maxSkipCount int) bool {
	canResume := subtest.Parent != nil && r.retryIndex == 0 && !r.IsBenchmarkOrFuzz && !p.job.spec.FailFast
	if !canResume || !r.addSkippedSubtest(subtest.Name, maxSkipCount) {
		return false
	}
	r.needsResume = true
	return true
}

func (p *process) usesSanitizer() bool { return p.job.spec.Sanitizer != "" && p.placement.HasDevice }

// collectSanitizerFindings returns a failure reason for each test whose output has a compute-sanitizer finding, and for
// its ancestors.
func (p *process) collectSanitizerFindings(root *testoutput.Test) map[*testoutput.Test]*Reason {
	if !p.usesSanitizer() {
		return nil
	}
	findings := map[*testoutput.Test]*Reason{}
	for _, test := range flattenTestTree(root) {
		finding := testoutput.ExtractSanitizerFinding(test.Output.String())
		for ; finding != "" && test != nil && findings[test] == nil; test = test.Parent {
			findings[test] = &Reason{Kind: SanitizerFinding, Test: p.job.spec.Sanitizer, Detail: finding}
		}
	}
	return findings
}

// findSanitizerSummary returns the sanitizer's summary line, and reports whether the process had any finding.
func (p *process) findSanitizerSummary() (summary string, found bool) {
	if !p.usesSanitizer() {
		return "", false
	}
	output := p.transcript.Output.String()
	summary = cmp.Or(testoutput.ExtractSanitizerSummary(output), testoutput.ExtractSanitizerFinding(output))
	return summary, summary != "" || p.exit.SanitizerFailed
}

func flattenTestTree(root *testoutput.Test) []*testoutput.Test {
	return append([]*testoutput.Test{root}, root.Subtests...)
}

// An outcomeOverride modifies the attempt that is recorded for one test.
type outcomeOverride struct {
	// outcome, if set, replaces the status that the test printed.
	outcome report.Outcome
	reason  *Reason
	ignored bool
	// includesCrashOutput appends the crash dump of the process to the test's output.
	includesCrashOutput bool
}

var outcomeByStatus = map[testoutput.Status]report.Outcome{
	testoutput.Passed: report.Pass, testoutput.Failed: report.Fail, testoutput.Skipped: report.Skip,
	testoutput.Running: report.NotRun, testoutput.Paused: report.NotRun,
}

// recordAttempts adds an attempt for root and for each of its subtests.
func (p *process) recordAttempts(r *record, root *testoutput.Test, getOverride func(*testoutput.Test) outcomeOverride) {
	r.results = slices.Grow(r.results, max(0, len(root.Subtests)+1-len(r.results)))
	for _, test := range flattenTestTree(root) {
		r.registerSubtest(test)
		override := getOverride(test)
		attempt := Attempt{
			Outcome: cmp.Or(override.outcome, outcomeByStatus[test.Status]), Reason: override.reason,
			Ignored: override.ignored, ProcessIndex: p.placement.ProcessIndex, Seconds: test.Elapsed.Seconds(),
			Output: test.Output.String(), Truncated: test.Output.IsTruncated(),
		}
		if test.IsUnfinished() {
			attempt.Seconds = p.lastInputTime.Sub(test.StartTime).Seconds()
		}
		if override.includesCrashOutput {
			attempt.Output += p.transcript.CrashDump.String()
			attempt.Truncated = attempt.Truncated || p.transcript.CrashDump.IsTruncated()
		}
		if attempt.Outcome == report.Skip && attempt.Reason == nil {
			attempt.Reason = newVerbatimReason(testoutput.ExtractSkipMessage(attempt.Output))
		}
		if attempt.Outcome == report.Fail {
			p.addErrors(&attempt, test)
		}
		attempt.ArtifactDir = test.ArtifactDir
		attempt.Attributes = testoutput.WithMeasurements(test.Attributes, attempt.Output)
		p.needsLog = p.needsLog || attempt.Truncated && attempt.Outcome.IsFailure()
		r.addAttempt(test.Name, attempt)
	}
}

// maxErrorOutputBytes limits the length of Attempt.ErrorOutput.
const maxErrorOutputBytes = 4 << 10

// addErrors sets ErrorOutput or HasOnlyLogs of a failed attempt, from the error marks of package testing.
func (p *process) addErrors(attempt *Attempt, test *testoutput.Test) {
	if test.Errors != nil {
		attempt.ErrorOutput = textfmt.TruncateMiddle(test.Errors.String(), maxErrorOutputBytes)
		return
	}
	hasMarks := p.job.spec.MarksErrors && !p.hasPlainOutput || p.transcript.HasErrorMarks
	attempt.HasOnlyLogs = hasMarks && testoutput.HasLogMessage(attempt.Output)
}

// buildPackageAttempt returns the attempt for a failure of the entire process. It consumes the output outside any test.
func (p *process) buildPackageAttempt(reason *Reason, output string) Attempt {
	t := p.transcript
	attempt := Attempt{
		Reason: reason, ProcessIndex: p.placement.ProcessIndex,
		Seconds:   p.lastInputTime.Sub(p.placement.StartTime).Seconds(),
		Output:    t.Output.String() + output + t.CrashDump.String(),
		Truncated: t.Output.IsTruncated() || t.CrashDump.IsTruncated(),
	}
	t.Output = textfmt.ExcerptBuffer{}
	p.failed = true
	p.packageFailed = true
	p.needsLog = p.needsLog || attempt.Truncated
	return attempt
}

func (p *process) failPackage(reason *Reason, output string) {
	p.job.failPackage(p.buildPackageAttempt(reason, output))
}
