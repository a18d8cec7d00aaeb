package render

import (
	"strings"
	"testing"

	"github.com/gpurun/gpurun/report"
)

// newTwoGPUReport returns a report with one process for each of the targets cuda, cpu and plain, in that order.
func newTwoGPUReport(results ...*report.Result) *report.Report {
	r := &report.Report{
		Hosts: []report.Host{{Devices: []report.Device{
			{ID: "GPU-aaaaaaaa", Backend: "cuda", Name: "L4"}, {ID: "GPU-bbbbbbbb", Backend: "cuda", Name: "H100"},
		}}},
		Targets: []report.Target{
			{Name: "cuda", Backend: "cuda", IsSelected: true, IsAvailable: true},
			{
				Name: "cpu", Backend: "cpu", IsSelected: true, IsAvailable: true,
				HiddenBackends: []string{"cuda", "rocm"},
			},
			{Name: "plain", Backend: "cpu", IsSelected: true, IsAvailable: true},
		},
		Processes: []report.Process{
			{Target: "cuda", UsesSharedDevice: true, Devices: []report.DeviceUsage{{ConcurrentProcessBytes: 2 << 30}}},
			{Target: "cpu"}, {Target: "plain"},
		},
		Results: results,
	}
	r.Finalize()
	return r
}

func renderSummaryAndJUnit(t *testing.T, r *report.Report) map[string]string {
	t.Helper()
	var summary, junit strings.Builder
	view := New(r)
	view.WriteSummary(&summary, 120)
	if err := view.WriteJUnit(&junit); err != nil {
		t.Fatal(err)
	}
	return map[string]string{"summary": summary.String(), "JUnit": junit.String()}
}

func TestFailureOutputIncludesConditions(t *testing.T) {
	const (
		hiddenText = "devices were hidden"
		gpuText    = "ran on GPU-bbbbbbbb (H100)"
		sharedText = "which held up to 2GiB; the rule"
	)
	for name, c := range map[string]struct {
		target       string
		processIndex int
		devices      []string
		want         map[string]bool
	}{
		"shared GPU":     {"cuda", 0, []string{"GPU-bbbbbbbb"}, map[string]bool{gpuText: true, sharedText: true}},
		"hidden devices": {"cpu", 1, nil, map[string]bool{hiddenText: true}},
		"nothing hidden": {"plain", 2, nil, nil},
		"build failure":  {"cpu", -1, nil, nil},
	} {
		attempt := report.Attempt{Outcome: report.Fail, ProcessIndex: c.processIndex, Devices: c.devices}
		result := &report.Result{Target: c.target, Test: "TestA", Outcome: report.Fail}
		result.Attempts = []report.Attempt{attempt}
		for format, text := range renderSummaryAndJUnit(t, newTwoGPUReport(result)) {
			for _, condition := range []string{hiddenText, gpuText, sharedText} {
				if strings.Contains(text, condition) != c.want[condition] {
					t.Errorf("%s: %s contains %q: want %t\n%s", name, format, condition, c.want[condition], text)
				}
			}
		}
	}
}

func TestDiscardedAttemptsAreShown(t *testing.T) {
	newResult := func(name string, firstOutcome, finalOutcome report.Outcome, output string) *report.Result {
		return &report.Result{Target: "cuda", Test: name, Outcome: finalOutcome, Attempts: []report.Attempt{
			{Outcome: firstOutcome, Ignored: true, Reason: "memory ran out", Output: output},
			{Outcome: finalOutcome, ProcessIndex: 1},
		}}
	}
	r := newTwoGPUReport(
		newResult("TestA", report.Fail, report.Pass, ""),
		newResult("TestA/x", report.Fail, report.Pass, "    a_test.go:1: status 2\n"),
		newResult("TestB", report.Skip, report.Pass, "    a_test.go:2: no GPU\n"),
		newResult("TestC", report.Skip, report.Skip, "    a_test.go:3: needs 2 GPUs\n"),
	)
	for format, text := range renderSummaryAndJUnit(t, r) {
		hasMessages := strings.Contains(text, "status 2") && strings.Contains(text, "no GPU")
		if count := strings.Count(text, "discarded because memory ran out"); count != 2 || !hasMessages {
			t.Errorf("%s has %d discarded attempts, want those of TestA/x and TestB:\n%s", format, count, text)
		}
	}
}

func TestSiblingWithLongerNameDoesNotHideFailure(t *testing.T) {
	newSubtestFailure := func(name string, ancestors ...string) *report.Result {
		return &report.Result{
			Target: "cuda", Test: name, Outcome: report.Fail, Ancestors: ancestors,
			Attempts: []report.Attempt{{Outcome: report.Fail}},
		}
	}
	view := New(newTwoGPUReport(
		newSubtestFailure("TestA"), newSubtestFailure("TestA/f16"), newSubtestFailure("TestA/f16/batched", "TestA"),
	))
	if got := view.countOutcomes()[report.Fail]; got != 2 {
		t.Errorf("counted %d failures, want 2", got)
	}
}
