package console

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/fatih/color"

	"github.com/gpurun/gpurun/report"
)

// renderEvents returns the uncolored output of a Console for a run on targets.
func renderEvents(t *testing.T, format string, targets []string, events ...report.Event) string {
	t.Helper()
	previousNoColor := color.NoColor
	color.NoColor = true
	t.Cleanup(func() { color.NoColor = previousNoColor })
	r := &report.Report{}
	for _, name := range targets {
		r.Targets = append(r.Targets, report.Target{Name: name, IsSelected: true, IsAvailable: true})
	}
	var output bytes.Buffer
	screen := NewScreen(&output, nil)
	c := New(screen, format, r)
	for _, event := range events {
		c.Handle(event)
	}
	if err := c.Close(); err != nil {
		t.Fatal(err)
	}
	if err := screen.Flush(); err != nil {
		t.Fatal(err)
	}
	return output.String()
}

// newUnitEvents returns the events of a unit whose only test, TestA, prints output and ends with outcome.
func newUnitEvents(target, pkg string, outcome report.Outcome, output string) []report.Event {
	result := &report.Result{
		Test: "TestA", Outcome: outcome, Attempts: []report.Attempt{{Outcome: outcome, Output: output}},
	}
	events := []report.Event{
		{Kind: report.PackageStarted},
		{Kind: report.StatusLine, Test: "TestA", Text: []byte("=== RUN   TestA\n")},
		{Kind: report.Output, Test: "TestA", Text: []byte(output)},
		{Kind: report.TestFinalized, Test: "TestA", Result: result},
		{Kind: report.PackageEnded, PackageResult: &report.PackageResult{Failed: outcome.IsFailure(), Seconds: 1}},
	}
	for i := range events {
		events[i].Target, events[i].Package = target, pkg
	}
	return events
}

func assertOutput(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("output:\n got %.500q\nwant %.500q", got, want)
	}
}

func TestPkgnameKeepsSeparateStatusPerTarget(t *testing.T) {
	events := append(newUnitEvents("cuda", "p", report.Fail, ""), newUnitEvents("cpu", "p", report.Pass, "")...)
	assertOutput(t, renderEvents(t, "pkgname", []string{"cuda", "cpu"}, events...),
		"cuda ✖  p (1s)\ncpu  ✓  p (1s)\n")
}

func TestTestnamePrintsOutputOfFailuresOnly(t *testing.T) {
	events := newUnitEvents("cpu", "p", report.Pass, "log\n")
	events = append(events, newUnitEvents("cpu", "q", report.Fail, "bad\n")...)
	got := renderEvents(t, "testname", []string{"cpu"}, events...)
	if strings.Contains(got, "log") || !strings.Contains(got, "bad\nFAIL q.TestA") {
		t.Errorf("got %q, want the output of q.TestA only", got)
	}
}

func TestBriefLimitsFailedLinesAndCountsPackages(t *testing.T) {
	events := append(newUnitEvents("cpu", "pass", report.Pass, ""), newUnitEvents("cpu", "skip", report.Skip, "")...)
	var want strings.Builder
	for i := range maxFailedLines + 2 {
		events = append(events, newUnitEvents("cpu", fmt.Sprint("p", i), report.Fail, "")...)
		if i < maxFailedLines {
			fmt.Fprintf(&want, "✖  p%d (1s)\n", i)
		}
	}
	fmt.Fprintf(&want, "Packages: 1 passed, %d failed, 1 ran no test\n", maxFailedLines+2)
	assertOutput(t, renderEvents(t, BriefFormat, []string{"cpu"}, events...), want.String())
}

func TestVerboseDoesNotInterleaveUnits(t *testing.T) {
	spilledOutput := strings.Repeat("second\n", maxBufferBytes/2)
	cudaEvents := newUnitEvents("cuda", "p", report.Pass, "first\n")
	cpuEvents := newUnitEvents("cpu", "p", report.Fail, spilledOutput)
	var events []report.Event
	for i := range cudaEvents {
		events = append(events, cudaEvents[i], cpuEvents[i])
	}
	assertOutput(t, renderEvents(t, "standard-verbose", []string{"cuda", "cpu"}, events...),
		"target: cuda\n=== RUN   TestA\nfirst\nok  \tp\t1.000s\n"+
			"target: cpu\n=== RUN   TestA\n"+spilledOutput+"FAIL\tp\t1.000s\n")
}

func TestBenchmarkLinesFollowTargetHeader(t *testing.T) {
	var events []report.Event
	for _, text := range []string{"BenchmarkA\n", "BenchmarkA 1 2 ns/op\n", "BenchmarkA 1 3 ns/op\n"} {
		events = append(events, report.Event{
			Kind: report.Output, Target: "cuda", Test: "BenchmarkA", Text: []byte(text), IsBenchmarkOrFuzz: true,
		})
	}
	assertOutput(t, renderEvents(t, "pkgname", []string{"cuda", "cpu"}, events...),
		"target: cuda\nBenchmarkA 1 2 ns/op\nBenchmarkA 1 3 ns/op\n")
}

func TestNoneFormatPrintsOnlyNotices(t *testing.T) {
	notice := report.Event{Kind: report.Notice, Text: []byte("waiting for a device\n")}
	events := append(newUnitEvents("cpu", "p", report.Fail, "bad\n"), notice)
	assertOutput(t, renderEvents(t, "none", []string{"cpu"}, events...), "gpurun: waiting for a device\n")
}

func TestScreenErasesFooterBeforeOutput(t *testing.T) {
	var output strings.Builder
	screen := NewScreen(&output, func() (columnCount, rowCount int) { return 80, 24 })
	screen.drawProgress(&report.Progress{
		CompletedCount: 1, TotalCount: 4,
		Resources: []report.ResourceStatus{{Name: "GPU-0", RunningJobs: []string{"p"}}},
	})
	if got := output.String(); !strings.Contains(got, " 1/4 tests") || !strings.Contains(got, "  GPU-0  p") {
		t.Errorf("footer %q lacks the test count or the running job", got)
	}
	output.Reset()
	_, _ = screen.Write([]byte("line\n"))
	_ = screen.Flush()
	assertOutput(t, output.String(), "\x1b[3A\x1b[Jline\n")
}
