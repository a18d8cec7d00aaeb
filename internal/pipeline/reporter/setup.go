package reporter

// This file reports what happens between the executions of a run that has setup steps.

import (
	"slices"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/pipeline/plan"
	"github.com/gpurun/gpurun/internal/pipeline/setup"
	"github.com/gpurun/gpurun/internal/pipeline/verdict"
	"github.com/gpurun/gpurun/report"
)

// newSetupResult returns a failed test of report.SetupPackage for stepResult, whose Failure must not be nil.
func newSetupResult(stepResult setup.Result) *report.Result {
	failure := stepResult.Failure
	result := &report.Result{
		Target: stepResult.Target, Package: report.SetupPackage, Test: stepResult.Name,
		Outcome: report.Fail, Reason: failure.Reason, Seconds: failure.Duration.Seconds(),
		Attempts: []report.Attempt{{
			Outcome: report.Fail, Reason: failure.Reason, Seconds: failure.Duration.Seconds(),
			ProcessIndex: verdict.NoProcess, Devices: []string{}, Output: failure.Output, LogPath: failure.LogPath,
		}},
	}
	if failure.IsTeardown {
		result.Test += ":teardown"
	}
	return result
}

// AddSetupFailure records a failed step. The sink receives it in Finish, because a teardown can add another result to
// the same package.
func (r *Reporter) AddSetupFailure(stepResult setup.Result) {
	r.setupFailures = append(r.setupFailures, newSetupResult(stepResult))
}

// finalizeSetupFailures adds the failed steps to the report, and sends their events.
func (r *Reporter) finalizeSetupFailures() {
	(&report.Report{Results: r.setupFailures}).Replay(r.sink)
	r.report.Results = append(r.report.Results, r.setupFailures...)
}

// ReplacePlan continues the run with p, which must include the units that have run, and with its header.
func (r *Reporter) ReplacePlan(p *plan.Plan, header *report.Report) {
	isRunNote := func(note string) bool { return !slices.Contains(r.header.Notes, note) }
	r.report.Notes = lists.AppendUnique(slices.Clone(header.Notes), lists.Filter(r.report.Notes, isRunNote)...)
	r.report.Targets, r.report.Packages = slices.Clone(header.Targets), header.Packages
	r.report.ExcludedTests, r.report.ReferenceTarget = header.ExcludedTests, header.ReferenceTarget
	finishedCount := r.progress.finishedCount
	r.plan, r.header, r.progress = p, header, newProgressTracker(p, header)
	r.progress.finishedCount = finishedCount
	r.addUnitRecords()
}
