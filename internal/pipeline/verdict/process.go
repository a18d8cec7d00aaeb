package verdict

import (
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/textfmt"
	"github.com/gpurun/gpurun/internal/gotool/testoutput"
)

// A process is the classification state of one execution of the test binary.
type process struct {
	job *Job
	assignment
	testSet   map[*record]bool
	batch     Batch
	placement Placement
	// isBenchmarkOrFuzz is true if the process runs a benchmark or a fuzz test.
	isBenchmarkOrFuzz bool
	// runsInOrder is true for each test whose preceding tests all run in this process.
	runsInOrder map[*record]bool
	// isRepeated has the names of repeatedTests.
	isRepeated map[string]bool

	transcript *testoutput.Transcript
	// rawOutput buffers the output until a test starts.
	rawOutput []byte
	// hasPlainOutput is true if TestMain turned off the marks of package testing.
	hasPlainOutput bool
	// lastInputTime is the time of the latest output or exit.
	lastInputTime time.Time
	exit          Exit
	timeoutState

	// startedTests is in start order. hasEnded is true for each test that has completed a valid run.
	startedTests []*record
	startTimes   map[*record]time.Time
	hasEnded     map[*record]bool
	// initialRunCounts has the completedRunCount of each of primaryTests at process start.
	initialRunCounts []int
	// hasUnfinishedRound is true for each test that has completed a run, but not its round.
	hasUnfinishedRound map[*record]bool
	// deferredRoots are the top-level tests that have ended and are not classified yet. After a failure among them, all
	// later tests are deferred too.
	deferredRoots      []*testoutput.Test
	hasDeferredFailure bool
	// isExclusiveRerun is true if the process repeats a contended one. finishedRoots then has every top-level test that
	// has ended.
	isExclusiveRerun bool
	finishedRoots    []*testoutput.Test
	// failedMainRunIndexes has, for each test whose current round has failed, the index of the m.Run call that failed.
	failedMainRunIndexes map[*record]int32
	// passedBytes and failedBytes are the total output sizes of the tests that have ended.
	passedBytes, failedBytes int

	processOutcome
}

// A processOutcome is the accumulated result of classifying the tests of a process.
type processOutcome struct {
	hasStartedTest bool
	// failed is true after any kind of failure. testFailed is true if package testing counted a failure, which explains
	// exit status 1.
	failed, testFailed bool
	// madeProgress is true if the process advanced any test toward a result.
	madeProgress bool
	needsLog     bool
	// testSeconds is the time that the process spent in tests.
	testSeconds float64
	// attributedRoots are the top-level tests to which a crash or fault was attributed. packageFailed is true if the
	// process had a failure outside any test.
	attributedRoots []*testoutput.Test
	packageFailed   bool
	failedRepeats   []*testoutput.Test

	// corruptionReason, if non-nil, is why later failures and skips are ignored.
	corruptionReason *Reason
	// stopReason, if non-nil, is why later tests were stopped early with no indication in their output.
	stopReason *Reason
	// overlapIncident is a data race or a sticky error among tests that ran concurrently.
	overlapIncident *incident

	// unreportedFaultingTest failed without printing a sticky error, and its kernel is known to have faulted.
	unreportedFaultingTest *testoutput.Test
	// faultingTest did not fail, and its kernel is known to have faulted.
	faultingTest *testoutput.Test
	// faultNeedsOtherTests is true if no trial consistently reproduced the sticky error that a test printed.
	faultNeedsOtherTests bool
	// unconditionalSkips are the tests that skip with the text of a sticky error even in isolation.
	unconditionalSkips []string
	// faultAttributed is true once a fault has been attributed to a test. faultReproduced is true if the fault recurred
	// in a bisection trial.
	faultAttributed, faultReproduced bool
}

// HandleStart records the start of the process for the batch that Next last returned.
func (j *Job) HandleStart(placement Placement) {
	primaryTests := j.nextAssignment.primaryTests
	p := &process{
		job:                  j,
		assignment:           j.nextAssignment,
		testSet:              j.nextAssignment.buildTestSet(),
		batch:                j.nextBatch,
		placement:            placement,
		lastInputTime:        placement.StartTime,
		timeoutState:         newTimeoutState(placement.StartTime, j.TickInterval()),
		isBenchmarkOrFuzz:    slices.ContainsFunc(primaryTests, func(r *record) bool { return r.IsBenchmarkOrFuzz }),
		runsInOrder:          map[*record]bool{},
		isRepeated:           map[string]bool{},
		startTimes:           map[*record]time.Time{},
		initialRunCounts:     lists.Map(primaryTests, func(r *record) int { return r.completedRunCount }),
		hasEnded:             map[*record]bool{},
		hasUnfinishedRound:   map[*record]bool{},
		failedMainRunIndexes: map[*record]int32{},
		// The results of the contended process are classified first.
		isExclusiveRerun:   j.contention != nil,
		hasDeferredFailure: j.contention != nil,
	}
	for _, r := range p.repeatedTests {
		p.isRepeated[r.Name] = true
	}
	for _, r := range j.records {
		if !p.testSet[r] && r.needsVerification() {
			break
		}
		p.runsInOrder[r] = true
	}
	p.transcript = p.newTranscript()
	j.process = p
}

func (p *process) newTranscript() *testoutput.Transcript {
	return testoutput.NewTranscript(p.job.spec.HasTest, p.handleTranscriptEvent, func() time.Time {
		return p.lastInputTime
	})
}

// HandleOutput parses data, the next bytes of the process's output, which were read at now.
func (j *Job) HandleOutput(data []byte, now time.Time) {
	j.process.lastInputTime = now
	_, _ = j.process.transcript.Write(data)
	j.process.bufferRawOutput(data)
}

var eventKinds = map[testoutput.EventKind]EventKind{
	testoutput.EventStart: TestStarted, testoutput.EventPause: TestPaused, testoutput.EventResume: TestResumed,
	testoutput.EventStatusLine: StatusLine, testoutput.EventOutput: Output,
}

func (p *process) handleTranscriptEvent(event testoutput.Event) {
	test := event.Test
	isTopLevel := test != nil && test.Parent == nil
	if event.Kind == testoutput.EventEnd {
		p.limitRetainedOutput(test)
		if isTopLevel {
			p.handleTestEnd(test)
		}
		return
	}
	if event.Kind == testoutput.EventStart && isTopLevel {
		p.handleTestStart(test)
	}

	jobEvent := Event{
		Kind: eventKinds[event.Kind], Text: event.Text, OutputType: event.OutputType,
		IsBenchmarkOrFuzz: p.isBenchmarkOrFuzz,
	}
	var r *record
	if test != nil {
		r = p.job.recordsByName[test.Root.Name]
	}
	switch {
	case p.purpose != purposeClassify || test != nil && p.isRepeated[test.Root.Name]:
		jobEvent.Kind = RepeatedOutput
	case test == nil:
	case r == nil || r.isFinalized() && len(event.Text) == 0:
		// Consumers must not receive a start event for a test that will get no result, or is already finalized.
		jobEvent.Kind = Output
	default:
		jobEvent.Test = test.Name
		jobEvent.IsBenchmarkOrFuzz = r.IsBenchmarkOrFuzz
		r.detectXFailMark(test, event.Text)
	}
	if len(jobEvent.Text) > 0 || jobEvent.Test != "" {
		p.job.emitEvent(jobEvent)
	}
}

func (p *process) handleTestStart(test *testoutput.Test) {
	p.hasStartedTest = true
	if r := p.job.recordsByName[test.Name]; r != nil && !p.hasStarted(r) {
		p.startTimes[r] = p.lastInputTime
		p.startedTests = append(p.startedTests, r)
	}
	if test.MainRunIndex > 0 && (p.testFailed || p.hasDeferredFailure) {
		// The exit status determines whether this call of m.Run is a retry.
		p.hasDeferredFailure = true
	} else if !p.placement.HasDevice {
		// The process has not crashed and there is no device that could fail, so the results of the deferred tests are
		// final.
		p.classifyDeferred()
	}
}

func (p *process) hasStarted(r *record) bool {
	_, found := p.startTimes[r]
	return found
}

// handleTestEnd classifies a test immediately if it and all its subtests passed. It defers any other result, because
// later events in the process can change its classification.
func (p *process) handleTestEnd(test *testoutput.Test) {
	delete(p.testDurations, test)
	if test.Overlapped {
		p.testSeconds = p.lastInputTime.Sub(p.placement.StartTime).Seconds()
	} else {
		p.testSeconds += test.Elapsed.Seconds()
	}
	if p.isExclusiveRerun {
		p.finishedRoots = append(p.finishedRoots, test)
	}
	failed := test.Status == testoutput.Failed
	if p.purpose != purposeClassify || p.isRepeated[test.Name] {
		if failed {
			p.testFailed = true
			p.failedRepeats = append(p.failedRepeats, test)
		} else if p.purpose == purposeBisect && !hasFullyPassed(test) {
			// A test may skip when it observes the fault.
			p.deferredRoots = append(p.deferredRoots, test)
		}
		return
	}
	r := p.job.recordsByName[test.Name]
	if r != nil && failed {
		p.savePrecedingTests(r)
	}
	p.hasDeferredFailure = p.hasDeferredFailure || failed
	// The expected failure of an xfail test may be a fault that is reported only after the test has passed.
	mayFailLater := r != nil && r.XFail && p.placement.HasDevice
	if p.hasDeferredFailure || !hasFullyPassed(test) || mayFailLater {
		p.deferredRoots = append(p.deferredRoots, test)
	} else {
		p.classifyRun(test)
	}
}

// savePrecedingTests saves the tests that had started when r failed in its first round.
func (p *process) savePrecedingTests(r *record) {
	if r.retryIndex == 0 && r.MaxRetryCount > 0 && len(p.startedTests) > len(r.precedingTests) {
		r.precedingTests = slices.Clip(p.startedTests)
	}
}

func hasFullyPassed(root *testoutput.Test) bool {
	notPassed := func(test *testoutput.Test) bool { return test.Status != testoutput.Passed }
	return !notPassed(root) && !slices.ContainsFunc(root.Subtests, notPassed)
}

func (p *process) classifyDeferred() {
	for _, test := range p.deferredRoots {
		p.classifyRun(test)
	}
	p.deferredRoots = nil
	p.hasDeferredFailure = false
}

// Limits on retained output: the total for failed tests, the total for all other tests, and the size for each failed
// test after MaxFailedOutputBytes is exceeded. They apply to one process here, and to the entire report in the
// reporter.
const (
	MaxFailedOutputBytes = 16 << 20
	MaxPassedOutputBytes = 4 << 20
	TruncatedOutputBytes = 512
)

// limitRetainedOutput limits the memory that the output of finished tests occupies.
func (p *process) limitRetainedOutput(test *testoutput.Test) {
	if test.Status == testoutput.Passed {
		// Error marks in the output of a passed test come from a child process.
		test.Errors = nil
		p.passedBytes += test.Output.Len()
		if p.passedBytes > MaxPassedOutputBytes {
			test.Output = textfmt.ExcerptBuffer{}
		}
		return
	}
	p.failedBytes += test.Output.Len()
	if p.failedBytes > MaxFailedOutputBytes {
		test.Output.Shrink(TruncatedOutputBytes / 2)
		if test.Errors != nil {
			test.Errors.Shrink(TruncatedOutputBytes / 2)
		}
	}
}
