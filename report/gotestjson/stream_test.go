package gotestjson

import (
	"bufio"
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gpurun/gpurun/report"
)

// A recorder sends the events of package p on target cuda to a Stream, and decodes its output.
type recorder struct {
	t      *testing.T
	output bytes.Buffer
	stream *Stream
}

func newRecorder(t *testing.T, targetCount int, isLive bool) *recorder {
	r := &recorder{t: t}
	r.stream = NewStream(bufio.NewWriter(&r.output), targetCount, isLive)
	return r
}

func (r *recorder) sendEvents(events ...report.Event) {
	for _, event := range events {
		event.Target, event.Package = "cuda", "p"
		r.stream.Handle(event)
	}
}

func (r *recorder) decodeEvents() []streamEvent {
	r.t.Helper()
	_ = r.stream.out.Flush()
	var events []streamEvent
	for line := range bytes.Lines(r.output.Bytes()) {
		var event streamEvent
		if err := json.Unmarshal(line, &event); err != nil {
			r.t.Fatal(err)
		}
		events = append(events, event)
	}
	return events
}

// assertActions compares "action test" of each event, except the output events, with want.
func (r *recorder) assertActions(want ...string) {
	r.t.Helper()
	var got []string
	for _, event := range r.decodeEvents() {
		if event.Action != "output" {
			got = append(got, strings.TrimSpace(string(event.Action)+" "+event.Test))
		}
	}
	if !slices.Equal(got, want) {
		r.t.Errorf("actions:\n got %q\nwant %q", got, want)
	}
}

var (
	packageStartEvent = report.Event{Kind: report.PackageStarted}
	testStartEvent    = report.Event{Kind: report.TestStarted, Test: "TestA"}
)

func newResultEvent(outcome report.Outcome, isRevision bool) report.Event {
	result := &report.Result{Test: "TestA", Outcome: outcome}
	return report.Event{Kind: report.TestFinalized, Test: "TestA", Result: result, IsRevision: isRevision}
}

func newPackageEndEvent(failed bool) report.Event {
	return report.Event{Kind: report.PackageEnded, PackageResult: &report.PackageResult{Failed: failed}}
}

func TestRetriedTestHasOneRunAndOneTerminalEvent(t *testing.T) {
	r := newRecorder(t, 1, false)
	attributeEvent := report.Event{Kind: report.StatusLine, Test: "TestA", Text: []byte("=== ATTR  TestA key value\n")}
	r.sendEvents(packageStartEvent, testStartEvent, attributeEvent, testStartEvent, attributeEvent,
		newResultEvent(report.Flaky, false), newPackageEndEvent(false))
	r.assertActions("start", "run TestA", "attr TestA", "pass TestA", "pass")
	if !strings.Contains(r.output.String(), `"Outcome":"flaky"`) {
		t.Errorf("no event has the outcome flaky:\n%s", &r.output)
	}
}

func TestRevisionReplacesPendingResult(t *testing.T) {
	r := newRecorder(t, 1, false)
	r.sendEvents(packageStartEvent, testStartEvent, newResultEvent(report.Pass, false),
		newResultEvent(report.Fail, true), newPackageEndEvent(true))
	r.assertActions("start", "run TestA", "fail TestA", "fail")
}

func TestLiveStreamReportsLateFailureAsSubtest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRecorder(t, 1, true)
		progressEvent := report.Event{Kind: report.ProgressUpdated}
		r.sendEvents(packageStartEvent, testStartEvent, newResultEvent(report.Pass, false), progressEvent)
		r.assertActions("start", "run TestA")
		time.Sleep(maxResultDelay)
		r.sendEvents(progressEvent, newResultEvent(report.Fail, true), newPackageEndEvent(true))
		r.assertActions("start", "run TestA", "pass TestA",
			"run TestA/after_it_ended", "fail TestA/after_it_ended", "fail")
	})
}

func TestPackageNameIncludesTargetOnlyWithMultipleTargets(t *testing.T) {
	for targetCount, want := range map[int]string{1: "p", 2: "p@cuda"} {
		r := newRecorder(t, targetCount, false)
		r.sendEvents(packageStartEvent)
		if got := r.decodeEvents()[0]; got.Package != want || got.Target != "cuda" {
			t.Errorf("targetCount %d: got %+v, want package %q and target cuda", targetCount, got, want)
		}
	}
}

func TestOutputCannotImitateStatusLine(t *testing.T) {
	r := newRecorder(t, 1, false)
	outputEvent := report.Event{Kind: report.Output, Test: "TestA", Text: []byte("--- FAIL: TestB (0s)\n=== RUN   B")}
	r.sendEvents(packageStartEvent, testStartEvent, outputEvent,
		newResultEvent(report.Pass, false), newPackageEndEvent(false))
	var got strings.Builder
	for _, event := range r.decodeEvents() {
		got.WriteString(event.Output)
	}
	const want = "=== RUN   TestA\n-- FAIL: TestB (0s)\n== RUN   B\n--- PASS: TestA (0.00s)\nPASS\nok  \tp\t0.000s\n"
	if got.String() != want {
		t.Errorf("output:\n got %q\nwant %q", &got, want)
	}
}

func TestBuildMessageIsWrittenOnce(t *testing.T) {
	r := newRecorder(t, 1, false)
	message := &report.BuildMessage{ImportPath: "q", Text: "# q\nq.go:1: undefined: x\n", Failed: true}
	event := report.Event{Kind: report.BuildOutput, Build: message}
	r.sendEvents(event, event)
	r.assertActions("build-output", "build-output", "build-fail")
}
