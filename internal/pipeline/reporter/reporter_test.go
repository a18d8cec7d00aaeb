package reporter

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/proc"
	"github.com/gpurun/gpurun/internal/gotool/coverage"
	"github.com/gpurun/gpurun/internal/gotool/testsource"
	"github.com/gpurun/gpurun/internal/pipeline/build"
	"github.com/gpurun/gpurun/internal/pipeline/catalog"
	"github.com/gpurun/gpurun/internal/pipeline/execute"
	"github.com/gpurun/gpurun/internal/pipeline/plan"
	"github.com/gpurun/gpurun/internal/pipeline/target"
	"github.com/gpurun/gpurun/internal/pipeline/verdict"
	"github.com/gpurun/gpurun/internal/store/history"
	"github.com/gpurun/gpurun/probe"
	"github.com/gpurun/gpurun/report"
)

var (
	cpuTarget  = &target.Target{Name: "cpu", Backend: "cpu", IsSelected: true}
	cudaTarget = &target.Target{Name: "cuda", Backend: "cuda", IsSelected: true}
)

func newUnit(t *target.Target, path string, tests ...string) *plan.Unit {
	u := &plan.Unit{Target: t, Package: &catalog.Package{Path: path, HasTestFiles: true}, InputDigest: "inputs"}
	u.Tests = lists.Map(tests, func(name string) *plan.Test { return &plan.Test{Func: testsource.Func{Name: name}} })
	return u
}

// A reporterFixture is a Reporter whose sink records final results and package results in sinkEvents.
type reporterFixture struct {
	*Reporter
	sinkEvents []string
}

type sinkFunc func(report.Event)

func (f sinkFunc) Handle(event report.Event) { f(event) }

func newReporterFixture(t *testing.T, isStrict bool, units ...*plan.Unit) *reporterFixture {
	t.Helper()
	p := &plan.Plan{Targets: []*target.Target{cudaTarget, cpuTarget}, Units: units}
	r := &reporterFixture{}
	sink := sinkFunc(func(event report.Event) {
		switch event.Kind {
		case report.TestFinalized:
			r.sinkEvents = append(r.sinkEvents, fmt.Sprint(event.Target, " ", event.Test, " ", event.Result.Outcome))
		case report.PackageEnded:
			r.sinkEvents = append(r.sinkEvents, fmt.Sprint(event.Target, " failed=", event.PackageResult.Failed))
		}
	})
	header := NewHeader(HeaderInput{Host: &probe.Host{}, Plan: p, IsStrict: isStrict})
	r.Reporter = New(Options{Plan: p, Header: header, Sink: sink, OverflowLogPath: filepath.Join(t.TempDir(), "log")})
	return r
}

// sendTestResult sends the events of one process that finalizes one test.
func (r *reporterFixture) sendTestResult(u *plan.Unit, test string, attempt verdict.Attempt) {
	attempt.ProcessIndex = len(r.processes)
	r.Handle(execute.ProcessStarted{
		ProcessIndex: attempt.ProcessIndex, Unit: u, DeviceIDs: []string{"GPU-0"}, LogPath: "process.log",
	})
	results := []verdict.Result{{Test: test, Outcome: attempt.Outcome, Attempts: []verdict.Attempt{attempt}}}
	r.Handle(execute.TestEvents{Unit: u, Events: []verdict.Event{{Kind: verdict.Finalized, Results: results}}})
}

func (r *reporterFixture) finishRun() Outcome {
	for _, u := range r.plan.Units {
		if u.Leader == nil {
			r.Handle(execute.UnitEnded{Unit: u, IsIncomplete: u.Package.Path == "incomplete"})
		}
	}
	return r.Finish(time.Now(), false)
}

func TestSharedRunIsReportedPerTarget(t *testing.T) {
	leader := newUnit(cpuTarget, "a", "A", "B")
	leader.Tests[1].Skip = &plan.Skip{Kind: plan.LabelDisabled, Names: []string{"slow"}}
	follower := newUnit(cudaTarget, "a", "A", "B")
	follower.Leader = leader
	leader.Followers = []*plan.Unit{follower}
	r := newReporterFixture(t, false, follower, leader)
	r.sendTestResult(leader, "A", verdict.Attempt{Outcome: report.Fail, Truncated: true})
	results := r.finishRun().Report.Results

	wantEvents := []string{
		"cpu A fail", "cuda A fail", "cpu B skip", "cuda B skip", "cpu failed=true", "cuda failed=true",
	}
	if !slices.Equal(r.sinkEvents, wantEvents) {
		t.Errorf("sink events = %q", r.sinkEvents)
	}
	got := lists.Map(results, func(r *report.Result) string {
		return fmt.Sprint(r.Target, " ", r.Test, " ", r.IsShared, " ", r.IsOptIn, " ", r.DecidingAttempt().LogPath)
	})
	want := []string{
		"cuda A true false process.log", "cuda B true true ", "cpu A true false process.log", "cpu B true true ",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestCompileOnlyUnitIsReportedOnlyOnFailure(t *testing.T) {
	validUnit := newUnit(cpuTarget, "valid")
	invalidUnit := newUnit(cudaTarget, "invalid")
	validUnit.IsBuildOnly = true
	invalidUnit.IsBuildOnly = true
	r := newReporterFixture(t, false, validUnit, invalidUnit)
	buildResult := build.Result{
		Build: &plan.Build{Units: []*plan.Unit{invalidUnit}}, Status: build.Failed, ErrorOutput: "bad",
	}
	r.Handle(execute.BuildEnded{Result: buildResult})
	finalReport := r.finishRun().Report
	wantEvents := []string{"cuda  fail", "cuda failed=true"}
	if !slices.Equal(r.sinkEvents, wantEvents) || finalReport.Verdict() != report.Failed {
		t.Errorf("sink events = %q, verdict = %d", r.sinkEvents, finalReport.Verdict())
	}
}

func TestUnkillableProcessFailsRun(t *testing.T) {
	u := newUnit(cudaTarget, "a", "A")
	r := newReporterFixture(t, false, u)
	r.sendTestResult(u, "A", verdict.Attempt{Outcome: report.Pass})
	r.Handle(execute.ProcessEnded{
		Unit: u, PID: 42, Exit: proc.ExitStatus{IsUnkillable: true}, Coverage: &coverage.Profile{},
	})
	outcome := r.finishRun()
	if errors := outcome.Report.Errors; len(errors) != 1 || !strings.Contains(errors[0], "process 42, of a on cuda") {
		t.Errorf("Errors = %q", errors)
	}
	if len(outcome.ListPassedUnits()) > 0 || len(outcome.ListFailures(r.plan)) != 1 {
		t.Errorf("passed %v, and failed %v", outcome.ListPassedUnits(), outcome.ListFailures(r.plan))
	}
}

func TestOutputOverBudgetIsWrittenToOverflowLog(t *testing.T) {
	u := newUnit(cpuTarget, "a", "A", "B")
	r := newReporterFixture(t, false, u)
	r.sendTestResult(u, "A", verdict.Attempt{
		Outcome: report.Fail, Output: strings.Repeat("a", verdict.MaxFailedOutputBytes),
	})
	overflowOutput := strings.Repeat("b", 10_000)
	r.sendTestResult(u, "B", verdict.Attempt{Outcome: report.Fail, Output: overflowOutput})
	attempt := r.finishRun().Report.Results[1].DecidingAttempt()
	logContent, err := os.ReadFile(attempt.LogPath)
	if err != nil || string(logContent) != overflowOutput || len(attempt.Output) > 2*verdict.TruncatedOutputBytes {
		t.Errorf("the report has %d bytes, and the log %d (%v)", len(attempt.Output), len(logContent), err)
	}
}

func TestOutcomeListsPassesAndFailures(t *testing.T) {
	passingUnit := newUnit(cpuTarget, "passing", "A")
	failingUnit := newUnit(cpuTarget, "failing", "A", "B")
	skippedUnit := newUnit(cpuTarget, "skipped", "A")
	r := newReporterFixture(t, true, passingUnit, failingUnit, skippedUnit, newUnit(cpuTarget, "incomplete"))
	r.sendTestResult(passingUnit, "A", verdict.Attempt{Outcome: report.Pass})
	r.sendTestResult(failingUnit, "A", verdict.Attempt{Outcome: report.Pass})
	r.sendTestResult(failingUnit, "B", verdict.Attempt{Outcome: report.Fail})
	r.sendTestResult(skippedUnit, "A", verdict.Attempt{Outcome: report.Skip})
	outcome := r.finishRun()

	if passedUnits := outcome.ListPassedUnits(); !slices.Equal(passedUnits, []*plan.Unit{passingUnit}) {
		t.Errorf("passed: %v", passedUnits)
	}
	want := []history.Failure{
		{Package: "skipped", Test: "A"}, {Target: "cpu", Package: "failing", Test: "B"},
		{Target: "cpu", Package: "incomplete"},
		{Target: "cuda"}, // No process used the target's device.
	}
	if got := outcome.ListFailures(r.plan); !slices.Equal(got, want) {
		t.Errorf("failures: %v, want %v", got, want)
	}
	unrelatedFailures := []history.Failure{
		{Target: "cuda", Package: "passing", Test: "A"},
		{Target: "cpu", Package: "other"},
		{Target: "cpu", Package: "skipped", Test: "A"},
	}
	matchNothing := func(string) bool { return false }
	resolver := outcome.NewResolver(r.plan, Scope{
		IsFailedRerun: true, SelectsPackage: matchNothing, IsPackageRemoved: matchNothing,
	})
	fixedFailures := []history.Failure{{Target: "cpu", Package: "passing", Test: "A"}}
	earlierRun := history.Run{Failures: slices.Concat(fixedFailures, unrelatedFailures)}
	if got := resolver.ListResolved(earlierRun); !slices.Equal(got, fixedFailures) {
		t.Errorf("resolved: %v, want %v", got, fixedFailures)
	}
}
