package verdict

// This file handles a process that failed or skipped a test while other processes used its device. The process is rerun
// with exclusive access, which measures the memory that each test needs. A result of the first process is then
// discarded only if the rerun repeated it, or on evidence of an out-of-memory condition. Any other result is retained.

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/base/bytesize"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/device/monitor"
	"github.com/gpurun/gpurun/internal/gotool/testoutput"
	"github.com/gpurun/gpurun/report"
)

// A contention defers the classification of a process until its exclusive rerun has exited.
type contention struct {
	process         *process
	unfinishedRoots []*testoutput.Test

	// rerun is nil if the job was aborted before the rerun. rerunTests has the runs of each test in it, by name.
	rerun                *process
	rerunUnfinishedRoots []*testoutput.Test
	rerunTests           map[string][]*testoutput.Test

	// rerunErrorLines has the out-of-memory lines of the rerun, as listOutOfMemoryLines returns them.
	rerunErrorLines []string

	// crashedTests are the innermost tests that were running when the process exited, or the test that panicked.
	crashedTests []*testoutput.Test
	// hasOutOfMemoryError caches followsOutOfMemoryError. The key nil is for the output outside any test.
	hasOutOfMemoryError map[*testoutput.Test]bool
	// hasDiscardedResult is true once a result has been discarded on evidence.
	hasDiscardedResult bool
}

// needsExclusiveRerun reports whether other processes on the device may have caused a failure or a skip.
func (p *process) needsExclusiveRerun(unfinishedRoots []*testoutput.Test) bool {
	switch {
	case !p.placement.SharesDevice || !p.exit.HadConcurrentProcesses:
		return false
	case p.exit.Fault != "" && !p.canBisect():
		// The driver does not report which process caused the fault.
		return true
	case !p.hasAbnormalExit(unfinishedRoots) &&
		!slices.ContainsFunc(p.listUnclassified(unfinishedRoots), hasNonPassingTest):
		return false
	}
	hasError := func(root *testoutput.Test) bool {
		return findFirstNonPassing(root, testoutput.HasOutOfMemoryError) != nil
	}
	return p.exit.MemoryContended || slices.ContainsFunc(p.listUnclassified(unfinishedRoots), hasError) ||
		testoutput.HasOutOfMemoryError(p.transcript.Output.String()+p.transcript.CrashDump.String())
}

func hasNonPassingTest(root *testoutput.Test) bool { return !hasFullyPassed(root) }

// hasAbnormalExit reports whether the exit of the process is not explained by the results of its finished tests.
func (p *process) hasAbnormalExit(unfinishedRoots []*testoutput.Test) bool {
	hasFailed := func(root *testoutput.Test) bool { return root.Status == testoutput.Failed }
	switch {
	case len(unfinishedRoots) > 0 || p.transcript.Trailer == testoutput.NoTrailer:
		return true
	case slices.ContainsFunc(p.listUnclassified(nil), hasFailed):
		return p.exit.Code != 0 && p.exit.Code != 1
	}
	_, hasSanitizerErrors := p.findSanitizerSummary()
	neverStarted := func(r *record) bool { return !p.hasStarted(r) }
	return p.exit.Code != 0 || hasSanitizerErrors || slices.ContainsFunc(p.primaryTests, neverStarted)
}

func (p *process) listCrashedTests() []*testoutput.Test {
	if panickedTest := p.findPanickedTest(); panickedTest != nil {
		return []*testoutput.Test{panickedTest}
	}
	return slices.SortedFunc(slices.Values(p.transcript.RunningLeaves()), testoutput.CompareNames)
}

// resolve classifies the first process, and must be called before rerun is classified. Tests whose results the rerun
// replaces remain pending. If a result is discarded on evidence, insufficientBytes is the memory that was available to
// the first process.
func (c *contention) resolve(rerun *process, rerunUnfinishedRoots []*testoutput.Test) (insufficientBytes int64) {
	p := c.process
	c.indexRerun(rerun, rerunUnfinishedRoots)
	c.crashedTests = p.listCrashedTests()
	c.hasOutOfMemoryError = map[*testoutput.Test]bool{nil: c.hasNewOutOfMemoryError(p.transcript.Output.String())}

	exitReason := c.findReasonToDiscardExit()
	retainsExit := exitReason == nil
	isDiscarded := func(root *testoutput.Test) bool {
		hasCrashed := slices.ContainsFunc(c.crashedTests, func(test *testoutput.Test) bool { return test.Root == root })
		if retainsExit && (root.IsUnfinished() || hasCrashed) {
			return false
		}
		return c.discardRun(root, exitReason)
	}
	p.deferredRoots = slices.DeleteFunc(p.deferredRoots, isDiscarded)
	p.failedRepeats = slices.DeleteFunc(p.failedRepeats, isDiscarded)
	unfinishedRoots := slices.DeleteFunc(slices.Clone(c.unfinishedRoots), isDiscarded)
	retainedRoots := slices.Concat(p.deferredRoots, unfinishedRoots)
	c.resetRunCounts(retainedRoots)

	switch {
	case p.purpose == purposeClassify && retainsExit:
		// The rerun has results for the tests that this process did not reach.
		p.madeProgress = true
		p.classifyExit(unfinishedRoots)
	case p.purpose == purposeClassify:
		c.recordDiscardedExit(exitReason)
		p.classifyDeferred()
		p.recordInterruptedTests(unfinishedRoots, exitReason)
		p.finishRounds(func(r *record) bool { return r.completedRunCount >= r.RunCount })
	case p.purpose == purposeVerify && (retainsExit || len(p.failedRepeats) > 0):
		p.classifyVerification(unfinishedRoots)
	}
	if p.purpose == purposeClassify && (retainsExit || len(retainedRoots) > 0) {
		p.reportUnattributedFault()
		p.updateVerification()
		c.reportRetainedResult(retainedRoots)
	}
	if c.hasDiscardedResult {
		for _, timeline := range p.exit.MemoryTimelines {
			availableBytes, _ := timeline.FindShortage(p.getProcessTimeRange(), 0)
			insufficientBytes = max(insufficientBytes, availableBytes)
		}
	}
	return insufficientBytes
}

func (c *contention) indexRerun(rerun *process, unfinishedRoots []*testoutput.Test) {
	if rerun == nil {
		return
	}
	c.rerun, c.rerunUnfinishedRoots, c.rerunTests = rerun, unfinishedRoots, map[string][]*testoutput.Test{}
	for _, root := range slices.Concat(rerun.finishedRoots, unfinishedRoots) {
		for _, test := range flattenTestTree(root) {
			c.rerunTests[test.Name] = append(c.rerunTests[test.Name], test)
			c.rerunErrorLines = lists.AppendUnique(c.rerunErrorLines, listOutOfMemoryLines(test.Output.String())...)
		}
	}
	c.rerunErrorLines = lists.AppendUnique(c.rerunErrorLines, listOutOfMemoryLines(rerun.transcript.Output.String())...)
}

// numberPattern matches the times, sizes and addresses that vary between occurrences of one message.
var numberPattern = regexp.MustCompile(`0x[0-9a-f]+|\d+`)

// listOutOfMemoryLines returns the lines of output that contain a vendor's out-of-memory error, with numbers removed.
func listOutOfMemoryLines(output string) []string {
	if !testoutput.HasOutOfMemoryError(output) {
		return nil
	}
	lines := lists.Filter(strings.Split(output, "\n"), testoutput.HasOutOfMemoryError)
	return lists.Map(lines, func(line string) string { return numberPattern.ReplaceAllString(line, "") })
}

// hasNewOutOfMemoryError reports whether output of the first process has a vendor's error that the rerun lacks. An
// error that also occurs with exclusive access, as in a test of error handling, is not evidence of contention.
func (c *contention) hasNewOutOfMemoryError(output string) bool {
	isNew := func(line string) bool { return !slices.Contains(c.rerunErrorLines, line) }
	return slices.ContainsFunc(listOutOfMemoryLines(output), isNew)
}

// findReasonToDiscardExit returns nil if the process exited abnormally and that result is retained.
func (c *contention) findReasonToDiscardExit() *Reason {
	p := c.process
	if !p.hasAbnormalExit(c.unfinishedRoots) || c.hasSameExitInRerun() {
		return NewReason(ReplacedByRerun)
	}
	for _, test := range c.crashedTests {
		if evidence := c.findEvidence(test); evidence != nil {
			c.hasDiscardedResult = true
			return evidence
		}
	}
	if len(c.crashedTests) > 0 {
		return nil
	}
	evidence := c.findShortage(p.getProcessTimeRange(), nil)
	if c.hasOutOfMemoryError[nil] || c.hasNewOutOfMemoryError(p.transcript.CrashDump.String()) {
		evidence = NewReason(OutOfMemoryWhileSharing)
	}
	c.hasDiscardedResult = evidence != nil
	return evidence
}

func (c *contention) hasSameExitInRerun() bool {
	p, rerun := c.process, c.rerun
	hasSameName := func(a, b *testoutput.Test) bool { return a.Name == b.Name }
	return rerun != nil && rerun.hasAbnormalExit(c.rerunUnfinishedRoots) && rerun.hasStartedTest == p.hasStartedTest &&
		rerun.exit.Code == p.exit.Code && rerun.transcript.Trailer == p.transcript.Trailer &&
		slices.EqualFunc(rerun.listCrashedTests(), c.crashedTests, hasSameName)
}

// discardRun records one run of a top-level test as discarded, and reports whether it did. It does so if each failure
// and skip in the run was repeated by the rerun, or has evidence. exitReason applies to the tests that crashed.
func (c *contention) discardRun(root *testoutput.Test, exitReason *Reason) bool {
	p := c.process
	findings := p.collectSanitizerFindings(root)
	// evidence also has the ancestors of a failed test, because the failure propagates to them.
	evidence := map[*testoutput.Test]*Reason{}
	// Subtests follow their parent in the list.
	for _, test := range slices.Backward(flattenTestTree(root)) {
		reason := evidence[test]
		switch {
		case slices.Contains(c.crashedTests, test):
			reason = exitReason
		case reason != nil:
		case test.IsUnfinished() || findings[test] == nil && (test.Status == testoutput.Passed || c.wasRepeated(test)):
			continue
		default:
			if reason = c.findEvidence(test); reason == nil {
				return false
			}
		}
		evidence[test] = reason
		if test.Status != testoutput.Skipped {
			evidence[test.Parent] = reason
		}
	}
	for _, reason := range evidence {
		c.hasDiscardedResult = c.hasDiscardedResult || !reason.Is(ReplacedByRerun)
	}
	if r := p.job.recordsByName[root.Name]; r != nil && r.isPending {
		p.hasEnded[r] = true
		replacedReason := NewReason(ReplacedByRerun)
		p.recordAttempts(r, root, func(test *testoutput.Test) outcomeOverride {
			override := outcomeOverride{ignored: true, reason: cmp.Or(evidence[test], replacedReason)}
			if slices.Contains(c.crashedTests, test) {
				override.outcome, override.includesCrashOutput = report.Fail, true
			}
			return override
		})
	}
	return true
}

// wasRepeated reports whether the test had the same status in the rerun.
func (c *contention) wasRepeated(test *testoutput.Test) bool {
	hasSameStatus := func(otherTest *testoutput.Test) bool { return otherTest.Status == test.Status }
	return slices.ContainsFunc(c.rerunTests[test.Name], hasSameStatus)
}

// findEvidence returns the evidence that test ran out of memory, or nil.
func (c *contention) findEvidence(test *testoutput.Test) *Reason {
	p := c.process
	crashedWithError := slices.Contains(c.crashedTests, test) &&
		c.hasNewOutOfMemoryError(p.transcript.CrashDump.String())
	if crashedWithError || c.followsOutOfMemoryError(test) {
		return NewReason(OutOfMemoryWhileSharing)
	}
	return c.findShortage(p.getTestTimeRange(test), c.rerunTests[test.Name])
}

// followsOutOfMemoryError reports whether the vendor's error is in the output of the test, of an ancestor, or of
// TestMain or init.
func (c *contention) followsOutOfMemoryError(test *testoutput.Test) bool {
	hasError, isCached := c.hasOutOfMemoryError[test]
	if !isCached {
		hasError = c.followsOutOfMemoryError(test.Parent) || c.hasNewOutOfMemoryError(test.Output.String())
		c.hasOutOfMemoryError[test] = hasError
	}
	return hasError
}

// findShortage compares the memory available to the first process during timeRange with the peak usage of rerunTests in
// the rerun. If rerunTests is empty, it uses the peak of the entire rerun.
func (c *contention) findShortage(timeRange monitor.TimeRange, rerunTests []*testoutput.Test) *Reason {
	if c.rerun == nil {
		return nil
	}
	rerunRange := c.rerun.getProcessTimeRange()
	if len(rerunTests) > 0 {
		rerunRange.Start = c.rerun.getTestTimeRange(rerunTests[0]).Start
		rerunRange.End = c.rerun.getTestTimeRange(rerunTests[len(rerunTests)-1]).End
	}
	// An allocation that the rerun made long after the point of the first failure cannot have caused that failure.
	deadline := rerunRange.Start.Add(2*timeRange.End.Sub(timeRange.Start) + maxRerunDelay)
	if deadline.Before(rerunRange.End) {
		rerunRange.End = deadline
	}
	for i := range min(len(c.process.exit.MemoryTimelines), len(c.rerun.exit.MemoryTimelines)) {
		neededBytes := c.rerun.exit.MemoryTimelines[i].FindPeakBytes(rerunRange)
		if availableBytes, found := c.process.exit.MemoryTimelines[i].FindShortage(timeRange, neededBytes); found {
			detail := fmt.Sprintf("it needs %s of device memory, and other processes had left %s",
				bytesize.Format(neededBytes), bytesize.Format(availableBytes))
			return &Reason{Kind: MemoryShortage, Detail: detail}
		}
	}
	return nil
}

// maxRerunDelay is how much later a rerun may reach the same allocation, beyond running at half the speed.
const maxRerunDelay = time.Second

// maxReadLatency is the maximum delay between the start of a test and the reading of its first line.
const maxReadLatency = 20 * time.Millisecond

func (p *process) getTestTimeRange(test *testoutput.Test) monitor.TimeRange {
	return monitor.TimeRange{Start: test.StartTime.Add(-maxReadLatency), End: cmp.Or(test.EndTime, p.exit.Time)}
}

func (p *process) getProcessTimeRange() monitor.TimeRange {
	return monitor.TimeRange{Start: p.placement.StartTime, End: p.exit.Time}
}

// resetRunCounts lets the rerun provide all the runs of each pending test that is not in retainedRoots.
func (c *contention) resetRunCounts(retainedRoots []*testoutput.Test) {
	p := c.process
	hasRetainedResult := map[string]bool{}
	for _, root := range retainedRoots {
		hasRetainedResult[root.Name] = true
	}
	for i, r := range p.primaryTests {
		if r.isPending && !hasRetainedResult[r.Name] {
			r.completedRunCount = p.initialRunCounts[i]
			delete(p.hasUnfinishedRound, r)
		}
	}
}

// recordDiscardedExit saves the output of a process that ran out of memory outside any test. A package that passes has
// no Result, so the attempt is added to its first pending test.
func (c *contention) recordDiscardedExit(evidence *Reason) {
	p := c.process
	r, found := lists.Find(p.primaryTests, func(r *record) bool { return r.isPending })
	if !found || evidence.Is(ReplacedByRerun) || len(c.crashedTests) > 0 {
		return
	}
	attempt := Attempt{
		Outcome: report.Fail, Ignored: true, ProcessIndex: p.placement.ProcessIndex,
		Reason: &Reason{Kind: OutsideTests, Cause: evidence},
		Output: p.transcript.Output.String() + p.transcript.CrashDump.String(),
	}
	if p.exit.Code == 0 {
		attempt.Outcome = report.Skip
	}
	r.addAttempt(r.Name, attempt)
}

// reportRetainedResult emits a Note for the first test in retainedRoots that passed in the rerun.
func (c *contention) reportRetainedResult(retainedRoots []*testoutput.Test) {
	passedInRerun := func(root *testoutput.Test) bool {
		runs := c.rerunTests[root.Name]
		return len(runs) > 0 && !slices.ContainsFunc(runs, hasNonPassingTest)
	}
	if root, found := lists.Find(retainedRoots, passedInRerun); found {
		c.process.job.emitEvent(Event{Kind: Note, Reason: &Reason{Kind: PassedOnlyInRerun, Test: root.Name}})
	}
}
