// Package testoutput parses the output of a test binary that runs with -test.v=test2json.
//
// A Transcript tracks the status and the output of each test. It accepts only the status lines that package testing
// could print in the current state, so a test, or a child process that shares its output, cannot add or suppress a
// result.
//
// The Has and Extract functions match known messages in that output: device errors, sanitizer findings, data races,
// panics and gputest's measurements.
package testoutput

import (
	"slices"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/base/textfmt"
)

// EventKind is the type of an Event.
type EventKind int

// The kinds of event.
const (
	EventStart EventKind = iota
	EventPause
	EventResume
	EventEnd
	EventStatusLine // the text of a frame, for verbose output
	EventOutput
)

// An Event is a status change or a chunk of output. Test is nil for output outside any test. Text is valid only during
// the callback.
type Event struct {
	Kind       EventKind
	Test       *Test
	Text       []byte
	OutputType OutputType // set for EventOutput
}

// A Trailer identifies the line, if any, that a test binary printed after its last test.
type Trailer int

// The trailer values.
const (
	NoTrailer   Trailer = iota // none was printed, or a test started after it
	TrailerPass                // the bare "PASS"
	TrailerFail                // the bare "FAIL"
)

// A Transcript is the parsed output of one test process.
type Transcript struct {
	Output       textfmt.ExcerptBuffer // printed while no test was running
	Trailer      Trailer
	CrashMessage string                // the latest line that reported a panic or a fatal signal
	CrashDump    textfmt.ExcerptBuffer // the output from CrashMessage on, which is attributed to no test
	// LastFailedTest is the innermost test of the latest chain of failures. When a test panics, package testing fails
	// that test and its parents before it exits.
	LastFailedTest *Test
	// HasErrorMarks is true once package testing has marked an error message.
	HasErrorMarks bool

	hasTest        func(name string) bool
	handleEvent    func(Event)
	now            func() time.Time
	scanner        scanner
	unmarkedBuffer []byte // reused for each chunk that has marks to remove

	unfinishedTests  map[string]*Test
	runningRoots     []*Test // top-level tests that are running
	runningLeaves    []*Test // running tests with no running subtest
	currentTest      *Test   // the test that the latest frame named
	lastEndedTest    *Test   // set while the latest frame is a result
	currentBenchmark *Test   // the innermost unfinished benchmark
	isInCrashDump    bool    // text is appended to CrashDump
	isMidLine        bool    // the latest text had no trailing newline
	isInLogMessage   bool    // the latest text was from t.Log, t.Error or t.Output
	isAfterFrame     bool    // no text has followed the latest frame
	child            childState

	statusChangeCount int32
	trailerCount      int32
}

// NewTranscript returns an empty transcript. hasTest reports whether the binary declares a top-level test with the
// given name, handleEvent receives each event, and now is the clock.
func NewTranscript(hasTest func(name string) bool, handleEvent func(Event), now func() time.Time) *Transcript {
	t := &Transcript{
		hasTest:         hasTest,
		handleEvent:     handleEvent,
		now:             now,
		unfinishedTests: map[string]*Test{},
		child:           childState{unfinishedCounts: map[string]int{}, results: map[*Test]frame{}},
	}
	t.scanner.emitChunk = t.handleChunk
	return t
}

// Write parses data, the next bytes of the process's output. It never returns an error.
func (t *Transcript) Write(data []byte) (int, error) {
	t.scanner.writeData(data)
	return len(data), nil
}

// Close ends the transcript of a process that exited with exitCode.
func (t *Transcript) Close(exitCode int) {
	t.scanner.flushChunk(nil)
	t.reattributeChildResults(exitCode)
}

// RunningRoots returns the top-level tests whose status is Running.
func (t *Transcript) RunningRoots() []*Test { return t.runningRoots }

// RunningLeaves returns the innermost tests that are running.
func (t *Transcript) RunningLeaves() []*Test { return t.runningLeaves }

// ListUnfinishedTests returns every test without a result, parents before subtests.
func (t *Transcript) ListUnfinishedTests() []*Test {
	tests := make([]*Test, 0, len(t.unfinishedTests))
	for _, test := range t.unfinishedTests {
		for ; test != nil; test = test.shadowedTest {
			tests = append(tests, test)
		}
	}
	slices.SortFunc(tests, CompareNames)
	return tests
}

// CompareNames orders tests by name, which sorts a parent before its subtests.
func CompareNames(a, b *Test) int { return strings.Compare(a.Name, b.Name) }

// handleChunk processes one chunk from the scanner. Anything but a valid frame of this process is ordinary output.
func (t *Transcript) handleChunk(chunk []byte, isMarked bool) {
	if isMarked && t.handleFrame(chunk) {
		t.isMidLine = false
		t.isInLogMessage = false
		t.isAfterFrame = true
		t.child.trailer = NoTrailer
		return
	}
	var marks errorMarks
	if hasMarks(chunk) {
		startIndex := findErrorStart(chunk)
		if startIndex > 0 {
			t.handleChunk(chunk[:startIndex], false)
			chunk = chunk[startIndex:]
		}
		marks = errorMarks{hasStart: startIndex >= 0, hasEnd: hasErrorEnd(chunk)}
		t.HasErrorMarks = t.HasErrorMarks || marks.hasStart
		t.unmarkedBuffer = appendUnmarked(t.unmarkedBuffer[:0], chunk)
		chunk = t.unmarkedBuffer
	}
	if len(chunk) > 0 {
		t.handleText(chunk, marks)
	}
}

// handleFrame applies a status line, and reports whether it is valid in the current state.
func (t *Transcript) handleFrame(line []byte) bool {
	f, isFrame := parseFrame(line)
	if !isFrame {
		return false
	}
	isFromChild := t.consumeChildFrame(f)
	if isFromChild {
		return false
	}
	test := t.findFrameTest(f)
	switch {
	case f.trailer != NoTrailer:
		t.flushDump()
		t.endBenchmarksOutside("")
		t.Trailer = f.trailer
		t.trailerCount++
		t.setCurrentTest(nil)
		t.handleEvent(Event{Kind: EventStatusLine, Text: line})
	case f.verb == verbName:
		t.flushDump()
		t.setCurrentTest(test)
	case f.verb == verbRun:
		return t.startTest(f.name, line)
	case test == nil && f.isResult() && t.lastEndedTest != nil && t.lastEndedTest.Name == f.name:
		t.correctResult(t.lastEndedTest, statusByVerb[f.verb], line)
	case test == nil || !isValidTransition(f.verb, test):
		return false
	default:
		t.applyFrame(test, f, line)
	}
	return true
}

// findFrameTest returns the unfinished test that f refers to, or nil.
func (t *Transcript) findFrameTest(f frame) *Test {
	test := t.unfinishedTests[f.name]
	if test == nil && t.currentBenchmark != nil {
		// The later lines of a benchmark append the CPU count to its name.
		test = t.unfinishedTests[strings.TrimSuffix(strings.TrimRight(f.name, "0123456789"), "-")]
	}
	if f.verb == verbCont && test != nil && test.Status == Running && test.shadowedTest != nil {
		return test.shadowedTest
	}
	return test
}

// isValidTransition reports whether package testing could print v for the unfinished test.
func isValidTransition(v verb, test *Test) bool {
	switch v {
	case verbPause:
		return test.isLeaf() && !test.isBenchmark()
	case verbCont:
		return test.Status == Paused
	case verbPass:
		return !test.isBenchmark()
	}
	return true
}

// setCurrentTest records that the latest frame named test, and was not a result.
func (t *Transcript) setCurrentTest(test *Test) {
	t.currentTest = test
	t.lastEndedTest = nil
}

// applyFrame applies f to the unfinished test that it refers to.
func (t *Transcript) applyFrame(test *Test, f frame, line []byte) {
	t.flushDump()
	t.handleEvent(Event{Kind: EventStatusLine, Test: test, Text: line})
	followsFailedSubtest := t.followsFailure() && t.lastEndedTest.Parent == test
	t.setCurrentTest(test)
	switch {
	case f.verb == verbPause:
		t.setStatus(test, Paused)
		t.handleEvent(Event{Kind: EventPause, Test: test})
	case f.verb == verbCont:
		t.setStatus(test, Running)
		t.handleEvent(Event{Kind: EventResume, Test: test})
	case f.verb == verbAttr:
		key, value, _ := strings.Cut(f.suffix, " ")
		test.setAttribute(key, value)
	case f.verb == verbArtifacts:
		test.ArtifactDir = f.suffix
	case f.isResult() && test.isBenchmark():
		// The benchmark remains unfinished: its log follows this line, and with -count it runs again.
		if test.benchmarkResult != Failed {
			test.benchmarkResult = statusByVerb[f.verb]
		}
	case f.isResult():
		if f.verb == verbFail && !followsFailedSubtest {
			t.LastFailedTest = test
		}
		t.endTest(test, statusByVerb[f.verb], f.elapsed)
		t.lastEndedTest = test
	}
}

// correctResult handles two consecutive results for one test. The test's code printed the first, so the second replaces
// it.
func (t *Transcript) correctResult(test *Test, status Status, line []byte) {
	t.handleEvent(Event{Kind: EventStatusLine, Test: test, Text: line})
	hadPassed := test.Status == Passed
	test.Status = status
	if hadPassed && status != Passed {
		t.handleEvent(Event{Kind: EventEnd, Test: test})
	}
}

// startTest adds a running test, and reports whether name is valid in the current state.
func (t *Transcript) startTest(name string, line []byte) bool {
	t.endBenchmarksOutside(name)
	parent := t.findParent(name)
	if parent == nil && strings.Contains(name, "/") {
		return false
	}
	// A package and its external test package can each have a parallel test with the same name.
	shadowedTest := t.unfinishedTests[name]
	if shadowedTest != nil && (shadowedTest.Parent != nil || shadowedTest.Status != Paused) {
		return false
	}
	t.flushDump()
	// The initial status is a finished one, because the parent's subtest counts do not include the test yet.
	test := &Test{Name: name, Parent: parent, Status: Passed, MainRunIndex: t.trailerCount, shadowedTest: shadowedTest}
	test.Root = test
	if parent != nil {
		test.Root = parent.Root
		test.Root.Subtests = append(test.Root.Subtests, test)
	}
	if test.isBenchmark() {
		t.currentBenchmark = test
		test.benchmarkResult = Passed
	}
	t.unfinishedTests[name] = test
	t.Trailer = NoTrailer
	t.setCurrentTest(test)
	t.setStatus(test, Running)
	t.handleEvent(Event{Kind: EventStart, Test: test})
	t.handleEvent(Event{Kind: EventStatusLine, Test: test, Text: line})
	return true
}

// findParent returns the running test with the longest name that is a prefix of name. Other prefixes are skipped, since
// t.Run("a/b") is not a child of "a".
func (t *Transcript) findParent(name string) *Test {
	for i := strings.LastIndexByte(name, '/'); i >= 0; i = strings.LastIndexByte(name[:i], '/') {
		if parent := t.unfinishedTests[name[:i]]; parent != nil && parent.Status == Running {
			return parent
		}
	}
	return nil
}

// endBenchmarksOutside ends the unfinished benchmarks that are not ancestors of nextName. A benchmark prints no PASS
// line, so nothing else indicates its end.
func (t *Transcript) endBenchmarksOutside(nextName string) {
	for t.currentBenchmark != nil && !strings.HasPrefix(nextName, t.currentBenchmark.Name+"/") {
		benchmark := t.currentBenchmark
		t.currentBenchmark = benchmark.Parent
		if t.currentBenchmark != nil && benchmark.benchmarkResult == Failed {
			t.currentBenchmark.benchmarkResult = Failed
		}
		t.endTest(benchmark, benchmark.benchmarkResult, t.now().Sub(benchmark.StartTime))
	}
}

func (t *Transcript) endTest(test *Test, status Status, elapsed time.Duration) {
	test.Elapsed = elapsed
	t.setStatus(test, status)
	if test.shadowedTest != nil {
		t.unfinishedTests[test.Name] = test.shadowedTest
	} else {
		delete(t.unfinishedTests, test.Name)
	}
	if len(t.runningRoots) == 0 {
		clear(t.child.unfinishedCounts)
	}
	t.handleEvent(Event{Kind: EventEnd, Test: test})
}

// setStatus changes the status of test, and updates runningRoots and runningLeaves.
func (t *Transcript) setStatus(test *Test, status Status) {
	if parent := test.Parent; parent != nil {
		parent.adjustSubtestCount(test.Status, -1)
		parent.adjustSubtestCount(status, +1)
		t.runningLeaves = setMembership(t.runningLeaves, parent, parent.isLeaf())
	} else {
		t.runningRoots = setMembership(t.runningRoots, test, status == Running)
		if status == Running && len(t.runningRoots) > 1 {
			// Every other running test except the first was marked when it was added to runningRoots.
			test.Overlapped = true
			t.runningRoots[0].Overlapped = true
		}
	}
	test.Status = status
	t.statusChangeCount++
	switch {
	case status == Running:
		test.StartTime, test.StartIndex = t.now(), t.statusChangeCount
	case !test.IsUnfinished():
		test.EndTime, test.EndIndex = t.now(), t.statusChangeCount
	}
	t.runningLeaves = setMembership(t.runningLeaves, test, test.isLeaf())
}

// setMembership adds test to tests if isMember is true, and removes it otherwise.
func setMembership(tests []*Test, test *Test, isMember bool) []*Test {
	index := slices.Index(tests, test)
	switch {
	case isMember && index < 0:
		return append(tests, test)
	case !isMember && index >= 0:
		return slices.Delete(tests, index, index+1)
	}
	return tests
}
