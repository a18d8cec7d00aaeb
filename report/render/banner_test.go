package render

import (
	"strings"
	"testing"

	"github.com/fatih/color"

	"github.com/gpurun/gpurun/internal/device/backend"
	"github.com/gpurun/gpurun/report"
)

func setColorEnabled(t *testing.T, enabled bool) {
	t.Setenv("NO_COLOR", "")
	previousNoColor := color.NoColor
	color.NoColor = !enabled
	t.Cleanup(func() { color.NoColor = previousNoColor })
}

func renderBanner(r *report.Report) string {
	var text strings.Builder
	New(r).WriteBanner(&text)
	return text.String()
}

func newDroppedOpenCLTarget() report.Target {
	return report.Target{
		Name: "opencl", Backend: "opencl", IsAutomatic: true, IsUsed: true, IsDropped: true, Reason: "no CL/cl.h",
	}
}

func TestBannerListsHiddenBackends(t *testing.T) {
	setColorEnabled(t, false)
	r := newReport()
	assertEqual(t, "explicit", renderBanner(r), "● cpu  devices hidden\n\n")
	r.Targets[0].IsAutomatic = true
	assertEqual(t, "automatic", renderBanner(r), "● cpu  no device hidden\n\n")
	r.Targets[0].HiddenBackends = []string{"cuda", "opencl"}
	assertEqual(t, "some backends", renderBanner(r), "● cpu  devices hidden (cuda, opencl)\n\n")
	r.Targets[0].HiddenBackends = backend.ListMaskable()
	assertEqual(t, "every backend", renderBanner(r), "● cpu  devices hidden\n\n")
	r.Hosts[0].Capabilities = map[string]string{"os": "darwin"}
	assertEqual(t, "on macOS", renderBanner(r), "● cpu  devices hidden, except Metal's\n\n")
}

func TestBannerFormatsEachTargetState(t *testing.T) {
	setColorEnabled(t, false)
	devices := []report.Device{{ID: "0", Name: "L4"}, {ID: "1", Name: "L4"}, {ID: "2", Name: "L4"}}
	host := report.Host{Name: "host", Devices: devices}
	r := &report.Report{
		Hosts: []report.Host{host, host}, // Two shards ran on the same host.
		Targets: []report.Target{
			newDroppedOpenCLTarget(),
			{Name: "cuda", Backend: "cuda", IsSelected: true, Tags: []string{"cuda"}, Devices: []string{"0", "1"}},
			{Name: "rocm", Backend: "rocm", IsSelected: true, IsMissing: true, Reason: "no driver", Fix: "install it"},
			{Name: "vulkan", Backend: "vulkan", IsUsed: true, Reason: "no device"},
			{Name: "metal", Backend: "metal"},
		},
	}
	assertEqual(t, "banner", renderBanner(r), `● cuda    2 × L4  -tags cuda
✖ rocm    unavailable: no driver
          fix: install it
○ opencl  unavailable: no CL/cl.h
○ vulkan  no device
○ metal: not used by this project

`)
}

func TestDroppedTargetIsPrintedOnceInYellow(t *testing.T) {
	setColorEnabled(t, true)
	r := newReport(&report.Result{Target: "cpu", Test: "TestA", Outcome: report.Pass})
	r.Targets = append(r.Targets, newDroppedOpenCLTarget())
	r.Finalize()
	var console strings.Builder
	New(r).WriteBanner(&console)
	New(r).WriteSummary(&console, 80)
	text := console.String()
	if strings.Count(text, "opencl") != 1 || !strings.Contains(text, "\x1b[33m○ opencl  unavailable: no CL/cl.h") {
		t.Errorf("got %q", text)
	}
	assertEqual(t, "verdict", r.Verdict(), report.Passed)
}

func TestMissingDroppedTargetFailsRun(t *testing.T) {
	setColorEnabled(t, false)
	target := newDroppedOpenCLTarget()
	target.IsSelected = true
	target.IsMissing = true
	r := &report.Report{Targets: []report.Target{target}}
	assertEqual(t, "banner", renderBanner(r), "✖ opencl  unavailable: no CL/cl.h\n\n")
	assertEqual(t, "verdict", r.Verdict(), report.TargetMissing)
}

func assertEqual[T comparable](t *testing.T, description string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", description, got, want)
	}
}

// newReport returns a report with one host and the active target cpu.
func newReport(results ...*report.Result) *report.Report {
	cpuTarget := report.Target{Name: "cpu", Backend: "cpu", IsSelected: true, IsAvailable: true}
	return &report.Report{Hosts: []report.Host{{Name: "host"}}, Targets: []report.Target{cpuTarget}, Results: results}
}
