// Package gotestjson writes report events in the format of go test -json.
//
// It serves the gpurun command and is not a supported API: it may change in any release.
package gotestjson

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"gotest.tools/gotestsum/testjson"

	"github.com/gpurun/gpurun/internal/base/textfmt"
	"github.com/gpurun/gpurun/internal/gotool/testoutput"
	"github.com/gpurun/gpurun/report"
)

// A Stream writes events in the format of go test -json, with an additional Target field. Each result has exactly one
// run event and one terminal event (pass, fail or skip), regardless of its number of attempts, so that other tools
// compute the same counts as gpurun.
type Stream struct {
	out                *bufio.Writer
	encoder            *json.Encoder
	hasMultipleTargets bool
	// isLive is true if a consumer reads the events during the run.
	isLive bool
	units  map[report.UnitKey]*streamUnit

	writtenBuildMessages map[buildMessageKey]bool
}

type streamUnit struct {
	runningTests   map[string]bool // tests that have a run event and no terminal event
	currentTest    string          // the test named by the last status line
	hasPartialLine bool
	// pendingResults is the queue of results whose terminal events are not yet written.
	pendingResults []pendingResult
	// writtenAttributes holds the status lines of the attr and artifacts events of each running test.
	writtenAttributes map[string]map[string]bool
	failedBuildPath   string
}

type pendingResult struct {
	result      *report.Result
	enqueueTime time.Time
}

// A test can fail after it has ended, because of a leaked goroutine or kernel. Its terminal event is therefore delayed
// until its unit ends, or by at most maxResultDelay in a live stream. A later failure is reported as a subtest named
// with lateFailureSuffix, because a test must not have two terminal events.
const (
	maxResultDelay    = 2 * time.Second
	lateFailureSuffix = "/after_it_ended"
)

// Actions of go test -json that gotestsum has no constant for.
const (
	actionStart     testjson.Action = "start"
	actionAttr      testjson.Action = "attr"
	actionArtifacts testjson.Action = "artifacts"
)

type streamEvent struct {
	Time        time.Time
	Action      testjson.Action
	Package     string
	Test        string   `json:",omitempty"`
	Elapsed     *float64 `json:",omitempty"`
	Output      string   `json:",omitempty"`
	OutputType  string   `json:",omitempty"`
	FailedBuild string   `json:",omitempty"`
	Key         string   `json:",omitempty"`
	Value       string   `json:",omitempty"`
	Path        string   `json:",omitempty"`
	Target      string
	Outcome     report.Outcome `json:",omitempty"`
}

// NewStream returns a stream that writes to out, whose Flush method reports any write error. If targetCount exceeds 1,
// packages are named "path@target", because consumers key their state by package name.
func NewStream(out *bufio.Writer, targetCount int, isLive bool) *Stream {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	return &Stream{
		out: out, encoder: encoder, hasMultipleTargets: targetCount > 1, isLive: isLive,
		units:                map[report.UnitKey]*streamUnit{},
		writtenBuildMessages: map[buildMessageKey]bool{},
	}
}

// MapOutcomeToAction returns the go test action that is closest to outcome.
func MapOutcomeToAction(outcome report.Outcome) testjson.Action {
	switch outcome {
	case report.Pass, report.Flaky:
		return testjson.ActionPass
	case report.Fail:
		return testjson.ActionFail
	}
	return testjson.ActionSkip
}

// Handle implements report.Sink.
func (s *Stream) Handle(event report.Event) {
	key := event.UnitKey()
	if event.Kind == report.PackageStarted {
		s.units[key] = &streamUnit{runningTests: map[string]bool{}, writtenAttributes: map[string]map[string]bool{}}
	}
	if event.Kind == report.BuildOutput {
		s.writeBuildMessage(event.Target, *event.Build)
	}
	if event.Kind == report.ProgressUpdated && s.isLive {
		for key := range s.units {
			s.newUnitWriter(key, "").flushResults(time.Now().Add(-maxResultDelay))
		}
		_ = s.out.Flush()
	}
	if s.units[key] == nil {
		return
	}
	w := s.newUnitWriter(key, event.Test)
	switch event.Kind {
	case report.PackageStarted:
		w.writeEvent(actionStart)
	case report.TestStarted:
		w.startTest()
	case report.TestPaused:
		w.writeStatusLine("=== PAUSE " + event.Test)
		w.writeEvent(testjson.ActionPause)
	case report.TestResumed:
		w.writeEvent(testjson.ActionCont)
		w.writeStatusLine("=== CONT  " + event.Test)
	case report.StatusLine:
		if bytes.HasPrefix(event.Text, []byte("=== A")) {
			w.writeAttribute(strings.TrimSuffix(string(event.Text), "\n"))
		}
	case report.Output:
		w.writeTestOutput(event.Text, event.OutputType)
	case report.TestFinalized:
		w.enqueueResult(event)
	case report.PackageEnded:
		w.flushResults(time.Now())
		w.writePackageResult(event.PackageResult)
		delete(s.units, key)
	}
}

func (s *Stream) newUnitWriter(key report.UnitKey, test string) unitWriter {
	baseEvent := streamEvent{Time: time.Now(), Test: test, Target: key.Target}
	baseEvent.Package = s.qualifyPath(key.Package, key.Target)
	return unitWriter{stream: s, streamUnit: s.units[key], baseEvent: baseEvent}
}

// A unitWriter writes the JSON events for one report.Event. It is passed by value, so a method's changes to baseEvent
// apply only to the events that the method writes.
type unitWriter struct {
	stream *Stream
	*streamUnit
	baseEvent streamEvent
}

func (w unitWriter) writeEvent(action testjson.Action) {
	w.baseEvent.Action = action
	_ = w.stream.encoder.Encode(&w.baseEvent)
}

func (w unitWriter) writeOutputEvent(text string, outputType testoutput.OutputType) {
	w.baseEvent.Output = text
	w.baseEvent.OutputType = outputType.String()
	w.hasPartialLine = !strings.HasSuffix(text, "\n")
	w.writeEvent(testjson.ActionOutput)
}

// endLine writes a newline if the last output did not end with one.
func (w unitWriter) endLine() {
	if w.hasPartialLine {
		w.writeOutputEvent("\n", testoutput.PlainOutput)
	}
}

func (w unitWriter) writeStatusLine(line string) {
	w.endLine()
	w.currentTest = w.baseEvent.Test
	w.writeOutputEvent(line+"\n", testoutput.FrameOutput)
}

func (w unitWriter) startTest() {
	if !w.runningTests[w.baseEvent.Test] {
		w.runningTests[w.baseEvent.Test] = true
		w.writeEvent(testjson.ActionRun)
		w.writeStatusLine("=== RUN   " + w.baseEvent.Test)
	}
}

func (w unitWriter) writeTestOutput(text []byte, outputType testoutput.OutputType) {
	if !w.runningTests[w.baseEvent.Test] {
		w.baseEvent.Test = ""
	} else if w.currentTest != w.baseEvent.Test {
		w.writeStatusLine("=== NAME  " + w.baseEvent.Test)
	}
	for line := range strings.Lines(string(text)) {
		// Some consumers parse the text again, and would treat output that matches statusLinePattern as a test event.
		// Shorten its run of dashes or equals signs to two.
		if strings.Contains(line, "=== ") || strings.Contains(line, "--- ") {
			line = statusLinePattern.ReplaceAllString(line, "$1$2")
		}
		for chunk := range textfmt.SplitChunks(line, textfmt.MaxEventOutputBytes) {
			w.writeOutputEvent(chunk, outputType)
			if outputType == testoutput.ErrorStart {
				outputType = testoutput.ErrorContinuation
			}
		}
	}
}

var statusLinePattern = regexp.MustCompile(`=+(== (?:RUN|PAUSE|CONT|NAME) )|-+(-- (?:PASS|FAIL|SKIP|BENCH): )`)

// enqueueResult adds the result of a TestFinalized event to pendingResults, or replaces the one that it revises.
func (w unitWriter) enqueueResult(event report.Event) {
	result := event.Result
	index := -1
	if event.IsRevision {
		isSameTest := func(entry pendingResult) bool { return entry.result.Test == result.Test }
		index = slices.IndexFunc(w.pendingResults, isSameTest)
		if index < 0 {
			lateResult := *result
			lateResult.Test += lateFailureSuffix
			result = &lateResult
			w.baseEvent.Test = lateResult.Test
			w.startTest()
		}
		// The failure output was printed while another test was running, so repeat it under this test.
		for text, outputType := range result.DecidingAttempt().ClassifyOutput() {
			w.writeTestOutput([]byte(text), outputType)
		}
	}
	if index >= 0 {
		w.pendingResults[index].result = result
	} else {
		w.pendingResults = append(w.pendingResults, pendingResult{result: result, enqueueTime: w.baseEvent.Time})
	}
}

// flushResults writes the terminal events of the results that were enqueued at or before cutoffTime.
func (w unitWriter) flushResults(cutoffTime time.Time) {
	for len(w.pendingResults) > 0 && !w.pendingResults[0].enqueueTime.After(cutoffTime) {
		result := w.pendingResults[0].result
		w.pendingResults = w.pendingResults[1:]
		w.baseEvent.Test = result.Test
		w.writeResult(result)
	}
}

func (w unitWriter) writeResult(result *report.Result) {
	if result.Test != "" {
		w.startTest()
	}
	attempt := result.DecidingAttempt()
	if result.Reason != "" && !strings.Contains(attempt.Output, result.Reason) {
		w.endLine()
		w.writeTestOutput([]byte("    gpurun: "+result.Reason+"\n"), testoutput.PlainOutput)
	}
	if result.Test == "" {
		w.failedBuildPath = attempt.FailedBuildPath
		return
	}
	// Stored reports and gputest's measurements have no status lines, so synthesize them.
	if attempt.ArtifactDir != "" {
		w.writeAttribute(artifactsPrefix + result.Test + " " + attempt.ArtifactDir)
	}
	for _, key := range slices.Sorted(maps.Keys(attempt.Attributes)) {
		if value := attempt.Attributes[key]; key != report.ArtifactsAttribute || value != attempt.ArtifactDir {
			w.writeAttribute(attributePrefix + result.Test + " " + key + " " + value)
		}
	}
	delete(w.writtenAttributes, result.Test)
	action := MapOutcomeToAction(result.Outcome)
	w.writeStatusLine(fmt.Sprintf("--- %s: %s (%.2fs)", strings.ToUpper(string(action)), result.Test, result.Seconds))
	w.baseEvent.Elapsed = &result.Seconds
	w.baseEvent.Outcome = result.Outcome
	w.writeEvent(action)
	delete(w.runningTests, result.Test)
}

// Prefixes of the status lines of t.Attr and t.ArtifactDir. The test name follows.
const (
	attributePrefix = "=== ATTR  "
	artifactsPrefix = "=== ARTIFACTS "
)

// writeAttribute writes the attr or artifacts event for line. It ignores other status lines, and duplicates from an
// earlier attempt of the test.
func (w unitWriter) writeAttribute(line string) {
	test := w.baseEvent.Test
	if !w.runningTests[test] || w.writtenAttributes[test][line] {
		return
	}
	eventWriter := w
	if pair, found := strings.CutPrefix(line, attributePrefix+test+" "); found {
		eventWriter.baseEvent.Key, eventWriter.baseEvent.Value, _ = strings.Cut(pair, " ")
		eventWriter.writeEvent(actionAttr)
	} else if eventWriter.baseEvent.Path, found = strings.CutPrefix(line, artifactsPrefix+test+" "); found {
		eventWriter.writeEvent(actionArtifacts)
	} else {
		return
	}
	if w.writtenAttributes[test] == nil {
		w.writtenAttributes[test] = map[string]bool{}
	}
	w.writtenAttributes[test][line] = true
	w.writeStatusLine(line)
}

func (w unitWriter) writePackageResult(result *report.PackageResult) {
	action, line := FormatPackageSummary(result, w.baseEvent.Package)
	if !result.HasNoTestFiles && !result.BuildFailed {
		w.writeStatusLine(strings.ToUpper(string(action)))
	}
	if action == testjson.ActionFail {
		w.writeStatusLine(line)
	} else {
		w.endLine()
		w.writeOutputEvent(line+"\n", testoutput.PlainOutput)
	}
	w.baseEvent.Elapsed = &result.Seconds
	w.baseEvent.FailedBuild = w.stream.qualifyPath(w.failedBuildPath, w.baseEvent.Target)
	w.writeEvent(action)
}

// FormatPackageSummary returns the terminal action and the summary line that go test prints for pkg.
func FormatPackageSummary(result *report.PackageResult, pkg string) (action testjson.Action, line string) {
	switch {
	case result.BuildFailed:
		return testjson.ActionFail, "FAIL\t" + pkg + " [build failed]"
	case result.Failed:
		return testjson.ActionFail, fmt.Sprintf("FAIL\t%s\t%.3fs", pkg, result.Seconds)
	case result.HasNoTestFiles:
		return testjson.ActionSkip, "?   \t" + pkg + "\t[no test files]"
	}
	line = fmt.Sprintf("ok  \t%s\t%.3fs\t%s", pkg, result.Seconds, result.Coverage)
	return testjson.ActionPass, strings.TrimSpace(line)
}
