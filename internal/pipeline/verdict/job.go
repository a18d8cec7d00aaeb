package verdict

import (
	"slices"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/report"
)

// A Job computes the verdicts of a set of tests in one package, using as many processes as necessary.
type Job struct {
	spec          Spec
	records       []*record
	recordsByName map[string]*record

	// nextAssignment and nextBatch are set by Next. process is the running process, or nil.
	nextAssignment assignment
	nextBatch      Batch
	process        *process
	events         []Event
	// textBuffer backs the Text of the latest events. It is append-only.
	textBuffer []byte

	incidents []*incident
	// needsEmptyRun is true if the job has no tests, and init and TestMain have not run yet.
	needsEmptyRun bool
	// lostCoverageTests are the tests whose coverage data was lost in a crash.
	lostCoverageTests []*record
	verification      verification
	// contention and bisection each defer the classification of a process until other processes have run.
	contention *contention
	bisection  *faultBisection
	// windowTests have passed or skipped in windows since the latest fault. They are rerun in the next window.
	window      rerunWindow
	windowTests []*record
	// needsExclusiveAccess is true if later processes must not share a device.
	needsExclusiveAccess bool
	// packageFailed is true once a PackageFailed event has been emitted.
	packageFailed bool
	aborted       bool
}

// A purpose is the reason for running a process.
type purpose int

const (
	// purposeClassify produces results for pending tests.
	purposeClassify purpose = iota
	// purposeCoverage reruns finished tests to recover their coverage data.
	purposeCoverage
	// purposeVerify reruns the job without its tolerated failures.
	purposeVerify
	// purposeBisect reruns a subset of the tests to check whether a device fault recurs.
	purposeBisect
)

// An assignment is the set of tests that one process runs.
type assignment struct {
	purpose purpose
	// primaryTests get a result from the process. repeatedTests already have a result, and are only rerun.
	primaryTests, repeatedTests []*record
	// subtestFilter selects subtests to skip, in addition to those that the records skip.
	subtestFilter gocmd.SubtestFilter
}

// New returns a job in which every test of spec is pending.
func New(spec Spec) *Job {
	j := &Job{spec: spec, recordsByName: make(map[string]*record, len(spec.Tests)), needsEmptyRun: len(spec.Tests) == 0}
	for _, test := range spec.Tests {
		r := &record{Test: test, isPending: true, results: []Result{{Test: test.Name}}, parentIndexes: []int32{0}}
		r.maxPatternBytes = spec.MaxNameBytes
		j.records = append(j.records, r)
		j.recordsByName[test.Name] = r
	}
	return j
}

// DrainEvents returns the events emitted since the previous call. The slice is valid until the next method call on j.
func (j *Job) DrainEvents() []Event {
	events := j.events
	j.events = j.events[:0]
	return events
}

const maxTextBufferBytes = 64 << 10

func (j *Job) emitEvent(event Event) {
	if len(j.textBuffer)+len(event.Text) > cap(j.textBuffer) {
		// Earlier events still reference the old buffer, so its contents are not copied.
		j.textBuffer = make([]byte, 0, max(len(event.Text), min(2*cap(j.textBuffer), maxTextBufferBytes)))
	}
	if len(event.Text) > 0 {
		offset := len(j.textBuffer)
		j.textBuffer = append(j.textBuffer, event.Text...)
		event.Text = slices.Clip(j.textBuffer[offset:])
	}
	j.events = append(j.events, event)
}

// Next returns the batch for the next process. It returns false once every test is finalized.
func (j *Job) Next() (Batch, bool) {
	pendingTests := lists.Filter(j.records, func(r *record) bool { return r.isPending })
	switch {
	case j.aborted:
		return Batch{}, false
	case j.contention != nil:
		j.nextAssignment = j.contention.process.assignment
	case j.bisection != nil:
		j.nextAssignment = j.bisection.assignTrial()
	case len(j.lostCoverageTests) > 0:
		j.nextAssignment = assignment{purpose: purposeCoverage, repeatedTests: j.lostCoverageTests}
	case j.needsEmptyRun:
		j.nextAssignment = assignment{}
	case len(pendingTests) > 0 && pendingTests[0].IsBenchmarkOrFuzz && j.hasUnexpectedFailure():
		// As under go test, benchmarks and fuzzing do not run after a test has failed.
		j.Abort(NewReason(TestFailedFirst))
		return Batch{}, false
	case len(pendingTests) > 0:
		j.nextAssignment = j.assignPendingTests(pendingTests)
	default:
		j.resolveIncidents()
		tests, isNeeded := j.selectVerificationTests()
		if !isNeeded {
			return Batch{}, false
		}
		j.nextAssignment = assignment{purpose: purposeVerify, repeatedTests: tests}
	}
	j.nextBatch = j.buildBatch(j.nextAssignment)
	return j.nextBatch, true
}

func (j *Job) hasUnexpectedFailure() bool {
	return slices.ContainsFunc(j.records, func(r *record) bool {
		return !r.IsBenchmarkOrFuzz && !r.XFail && r.isFailing()
	})
}

// assignPendingTests selects a prefix of pendingTests, which preserves their order. A retried test runs after its
// precedingTests, because an order-dependent failure is not flaky.
func (j *Job) assignPendingTests(pendingTests []*record) assignment {
	firstTest := pendingTests[0]
	testCount := 1
	for testCount < len(pendingTests) && !firstTest.needsOwnProcess && !pendingTests[testCount].needsOwnProcess {
		testCount++
	}
	needsRepeat := map[*record]bool{}
	if j.window.size > 0 && !firstTest.needsOwnProcess {
		testCount = min(testCount, j.window.size)
		for _, r := range j.windowTests {
			needsRepeat[r] = true
		}
	}
	primaryTests := j.truncateToArgumentLimit(pendingTests[:testCount])

	for _, r := range primaryTests {
		if r.retryIndex > 0 && !r.needsOwnProcess {
			for _, precedingTest := range r.precedingTests {
				needsRepeat[precedingTest] = true
			}
		}
	}
	repeatedTests := lists.Filter(j.records, func(r *record) bool { return needsRepeat[r] && r.canBeRepeated() })
	repeatedTests = j.truncateToArgumentLimit(slices.Concat(primaryTests, repeatedTests))[len(primaryTests):]
	return assignment{primaryTests: primaryTests, repeatedTests: repeatedTests}
}

// canBeRepeated reports whether the test has a result, and is not expected to crash or corrupt the process.
func (r *record) canBeRepeated() bool {
	return !r.isPending && !r.IsBenchmarkOrFuzz && (!r.crashed && !r.faulted || !r.isFailing())
}

// truncateToArgumentLimit returns the longest non-empty prefix of records whose -run and -skip patterns are each within
// Spec.MaxNameBytes.
func (j *Job) truncateToArgumentLimit(records []*record) []*record {
	needsNames := !j.spec.AllSelected || len(records) < len(j.records)
	nameBytes, skipBytes, namedCount := 0, 0, 0
	for i, r := range records {
		nameBytes += len(r.Name) + 1
		skipBytes += r.knownFailureBytes
		if nameBytes <= j.spec.MaxNameBytes || i == 0 {
			namedCount = i + 1
		}
		if i > 0 && (skipBytes > j.spec.MaxNameBytes || needsNames && namedCount <= i) {
			return records[:min(i, namedCount)]
		}
	}
	return records
}

// buildTestSet returns the union of primaryTests and repeatedTests.
func (a assignment) buildTestSet() map[*record]bool {
	testSet := make(map[*record]bool, len(a.primaryTests)+len(a.repeatedTests))
	for _, r := range slices.Concat(a.primaryTests, a.repeatedTests) {
		testSet[r] = true
	}
	return testSet
}

func (j *Job) buildBatch(a assignment) Batch {
	testSet := a.buildTestSet()
	batch := Batch{
		AllSelected: j.spec.AllSelected && len(testSet) == len(j.records), NeedsExclusiveAccess: j.needsExclusiveAccess,
	}
	batch.SubtestFilter.Add(a.subtestFilter)
	for _, r := range j.records {
		if testSet[r] {
			batch.Tests = append(batch.Tests, r.Name)
		}
	}
	for _, r := range a.primaryTests {
		batch.SubtestFilter.Add(r.buildFilter())
		batch.RunCount = max(batch.RunCount, r.RunCount-r.completedRunCount)
	}
	if a.purpose == purposeVerify {
		for _, r := range a.repeatedTests {
			batch.SubtestFilter.Add(r.buildFilterWithKnownFailures(nil))
		}
	}
	batch.DisablesParallelism = len(a.primaryTests) == 1 && a.primaryTests[0].disablesParallelism
	batch.IgnoresFailFast = len(a.primaryTests) == 1 && a.primaryTests[0].ignoresFailFast
	batch.ForcesFailFast = j.spec.RetryBlocksGroup && len(a.primaryTests) > 1
	return batch
}

// advanceTest resumes, retries or finalizes r after the last run of its current round.
func (j *Job) advanceTest(r *record) {
	switch {
	case r.needsResume:
		r.needsResume = false
		r.needsOwnProcess = true
		r.completedRunCount = r.RunCount - 1
	case r.retryIndex < r.MaxRetryCount && !r.XFail && !r.IsBenchmarkOrFuzz && r.isFailing():
		r.retryIndex++
		r.completedRunCount = 0
		r.skippedSubtests, r.completedSubtests, r.window = nil, nil, rerunWindow{}
		// A candidate of an incident remains isolated, so that it cannot fail other tests again.
		r.needsOwnProcess = r.incident != nil
	case r.waitsForIncident():
		r.isPending = false
	default:
		j.finalizeTest(r, nil)
	}
}

// finalizeTest publishes the results of r. abortReason, if non-nil, is why r did not complete all its runs.
func (j *Job) finalizeTest(r *record, abortReason *Reason) {
	results := r.computeResults(abortReason)
	for i := range results {
		if result := &results[i]; j.spec.FailFlaky && result.Outcome == report.Flaky {
			result.setOutcome(report.Fail, &Reason{Kind: FlakyNotAllowed, Cause: result.Reason})
		}
	}
	r.isPending = false
	r.outcome = results[0].Outcome
	if r.outcome == report.XFail {
		r.setKnownFailures(r.listFailedLeaves(), false)
	}
	j.markFinished(r)
	j.emitEvent(Event{Kind: Finalized, Test: r.Name, Results: results})
}

func (j *Job) markFinished(r *record) {
	if !r.finished {
		r.finished = true
		j.emitEvent(Event{Kind: Finished, Test: r.Name})
	}
}

func (j *Job) failPackage(attempt Attempt) {
	attempt.Outcome = report.Fail
	j.packageFailed = true
	j.emitEvent(Event{Kind: PackageFailed, Attempt: &attempt})
}

// Abort ends the job, and finalizes the pending tests with their attempts so far. It reports whether work was pending.
func (j *Job) Abort(reason *Reason) (hadPendingWork bool) {
	if j.bisection != nil {
		j.finishBisection(false)
	}
	hadPendingWork = j.needsEmptyRun || j.contention != nil
	if c := j.contention; c != nil {
		j.contention = nil
		if !slices.ContainsFunc(j.records, func(r *record) bool { return r.isPending }) {
			j.failPackage(Attempt{Reason: &Reason{Kind: VerificationNotRun, Cause: reason}, ProcessIndex: NoProcess})
		}
		c.resolve(nil, nil)
	}
	for _, r := range j.records {
		hadPendingWork = hadPendingWork || r.isPending
		if r.isPending && !r.waitsForIncident() {
			j.finalizeTest(r, reason)
		}
		r.isPending = false
	}
	j.resolveIncidents()
	if _, needsVerification := j.selectVerificationTests(); needsVerification {
		j.failPackage(Attempt{Reason: &Reason{Kind: VerificationNotRun, Cause: reason}, ProcessIndex: NoProcess})
	}
	j.aborted = true
	return hadPendingWork
}

// HandleStartError replaces HandleStart and HandleExit for a process that failed to start.
func (j *Job) HandleStartError(processIndex int, err error) {
	j.failPackage(Attempt{Reason: &Reason{Kind: StartFailed, Detail: err.Error()}, ProcessIndex: processIndex})
	j.Abort(NewReason(StartFailed))
}

// resolveIncidents is called after every candidate has run in isolation. An incident that none of them reproduced fails
// the run.
func (j *Job) resolveIncidents() {
	for _, r := range j.records {
		if r.isFinalized() {
			continue
		}
		if !r.incident.reproduced {
			r.restoreFailures(r.incident.processIndex)
		}
		j.finalizeTest(r, nil)
	}
	hasFailedTest := slices.ContainsFunc(j.records, func(r *record) bool { return r.outcome == report.Fail })
	for _, incident := range j.incidents {
		isAttributed := hasFailedTest && incident.failure.Reason.Is(UnattributedFailureAfterRedirect)
		if !incident.reproduced && !isAttributed {
			j.failPackage(*incident.failure)
		}
	}
	j.incidents = nil
}
