// Package reporter is the only consumer of an execution's events. It formats their reasons, forwards them to the
// console and the other sinks during the run, and assembles the report.
package reporter

import (
	"fmt"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/gotool/coverage"
	"github.com/gpurun/gpurun/internal/pipeline/execute"
	"github.com/gpurun/gpurun/internal/pipeline/plan"
	"github.com/gpurun/gpurun/report"
)

// Options configures a Reporter.
type Options struct {
	Plan *plan.Plan
	// Header is the result of NewHeader. The Reporter does not modify it.
	Header *report.Report
	Sink   report.Sink
	// OverflowLogPath is the file that receives failure output in excess of the report's budget.
	OverflowLogPath string
	// IsStressRound is true if the run is one of several rounds. A test then has a failure rate even if it runs once
	// per round.
	IsStressRound bool
	// Seed is the seed of gputest's random data in this round.
	Seed uint64
}

// A Reporter processes the events of one run. It is not safe for concurrent use.
type Reporter struct {
	plan   *plan.Plan
	header *report.Report
	sink   report.Sink
	report *report.Report
	// units maps all units that share a run to the same record.
	units map[*plan.Unit]*unitRecord
	// processes is indexed by ProcessIndex.
	processes     []execute.ProcessStarted
	budget        outputBudget
	progress      progressTracker
	faults        faultLog
	isStressRound bool
	// valueFiles is the set of data files that gputest.Agree wrote.
	valueFiles map[string]bool
	// setupFailures has a result for each failed setup step.
	setupFailures []*report.Result

	coverage coverage.Profile
	// isCoverageIncomplete is true if the coverage of some process or package is missing from the total.
	isCoverageIncomplete bool
}

// New returns a Reporter for one run of o.Plan.
func New(o Options) *Reporter {
	reportCopy := *o.Header
	reportCopy.Notes = slices.Clone(reportCopy.Notes)
	reportCopy.Targets = slices.Clone(reportCopy.Targets)
	reportCopy.Hosts = slices.Clone(reportCopy.Hosts)
	reportCopy.Hosts[0].Devices = slices.Clone(reportCopy.Hosts[0].Devices)
	reportCopy.Hosts[0].Seed = o.Seed
	r := &Reporter{
		plan: o.Plan, header: o.Header, sink: o.Sink, report: &reportCopy, isStressRound: o.IsStressRound,
		units: map[*plan.Unit]*unitRecord{}, budget: outputBudget{overflowLog: execute.NewSpool(o.OverflowLogPath)},
		progress: newProgressTracker(o.Plan, o.Header), valueFiles: map[string]bool{},
	}
	r.addUnitRecords()
	return r
}

func (r *Reporter) addUnitRecords() {
	for _, u := range r.plan.Units {
		if u.Leader == nil && r.units[u] == nil {
			record := newUnitRecord(u)
			for _, member := range append([]*plan.Unit{u}, u.Followers...) {
				r.units[member] = record
			}
		}
	}
}

// Handle processes the next event of the run.
func (r *Reporter) Handle(event execute.Event) {
	switch event := event.(type) {
	case execute.TestEvents:
		record := r.units[event.Unit]
		for i := range event.Events {
			r.handleTestEvent(record, &event.Events[i])
		}
	case execute.BuildEnded:
		r.handleBuildEnded(event.Result)
	case execute.ProcessStarted:
		r.handleProcessStarted(event)
	case execute.ProcessEnded:
		r.handleProcessEnded(event)
	case execute.UnitEnded:
		r.handleUnitEnded(r.units[event.Unit], event.IsIncomplete)
	case execute.Progress:
		r.sink.Handle(report.Event{Kind: report.ProgressUpdated, Progress: r.progress.describeProgress(event)})
	case execute.DeviceRetired:
		r.handleDeviceRetired(event)
	case execute.InternalError:
		r.addError(event.Err.Error())
	case execute.BuildWarning:
		r.handleBuildWarning(event)
	case execute.MonitorFailed:
		r.addNote("monitoring of device memory and health stopped early: " + event.Err.Error())
	case execute.WaitingForLease:
		r.sendNotice(event.String())
	case execute.UnlistedMemoryIgnored:
		r.addNote(fmt.Sprintf("%s %s; it ran anyway, because the missing memory belongs to no process that the "+
			"driver lists (--device-wait sets how long to wait first)", event.Unit.Package.Path, event.Shortage))
	case execute.WaitingForMemory:
		r.sendNotice(fmt.Sprintf("%s %s; waiting up to %s", event.Unit.Package.Path, event.Shortage, event.Timeout))
	}
}

// sendNotice sends text to the sink immediately, without adding it to the report.
func (r *Reporter) sendNotice(text string) {
	r.sink.Handle(report.Event{Kind: report.Notice, Text: []byte(text)})
}

func (r *Reporter) addNote(text string) {
	if !slices.Contains(r.report.Notes, text) {
		r.report.Notes = append(r.report.Notes, text)
	}
}

// maxErrorCount prevents an error such as a full disk from being reported once per process.
const maxErrorCount = 10

func (r *Reporter) addError(text string) {
	if len(r.report.Errors) < maxErrorCount && !slices.Contains(r.report.Errors, text) {
		r.report.Errors = append(r.report.Errors, text)
	}
}

func (r *Reporter) handleProcessStarted(event execute.ProcessStarted) {
	u := event.Unit
	r.processes = append(r.processes, event)
	r.report.Processes = append(r.report.Processes, report.Process{Target: u.Target.Name, Package: u.Package.Path})
	if shuffle := u.Target.Args.Get("shuffle"); shuffle != "off" {
		r.report.Processes[event.ProcessIndex].ShuffleSeed = shuffle
	}
	for _, path := range event.RenamedProfiles {
		r.addNote(fmt.Sprintf("a profile of %s is in %s", u.Target.Name, path))
	}
}

func (r *Reporter) handleProcessEnded(event execute.ProcessEnded) {
	entry := &r.report.Processes[event.ProcessIndex]
	entry.StartTime = event.StartTime
	entry.Seconds = event.Seconds
	entry.ExitStatus = event.Exit.String()
	entry.Failed = event.Summary.Failed
	entry.PeakHostBytes = event.Exit.PeakMemoryBytes
	entry.Devices = event.Usage.Devices
	entry.UsageEvidence = event.Usage.Evidence
	entry.UsesSharedDevice = event.Usage.HadConcurrentProcesses
	entry.WasRerunExclusively = event.Summary.NeedsExclusiveRerun
	entry.InsufficientBytes = event.Summary.InsufficientBytes
	entry.Output, _ = r.budget.limitFailedOutput(event.Summary.Output)

	r.recordDeviceUsage(event)
	r.units[event.Unit].addProcess(event, *entry)
	for _, valueEntry := range event.Values {
		r.valueFiles[valueEntry.File] = true
	}
	if !event.Summary.NeedsExclusiveRerun {
		r.coverage.Add(event.Coverage)
	}
	r.isCoverageIncomplete = r.isCoverageIncomplete || event.Summary.LostCoverage
	r.budget.wroteLog = r.budget.wroteLog || event.Summary.NeedsLog
	if event.Exit.IsUnkillable {
		r.addError(fmt.Sprintf("process %d, of %s on %s, could not be killed and is still running; "+
			"it may be blocked in a driver call", event.PID, entry.Package, entry.Target))
	}
}

// An Outcome holds all results of a run.
type Outcome struct {
	// Report is complete, except that its Finish method has not been called.
	Report   *report.Report
	Coverage *coverage.Profile
	Units    map[*plan.Unit]UnitOutcome
	// WroteLogs is true if the report references log files in the cache.
	WroteLogs  bool
	valueFiles map[string]bool
}

// Finish completes the report. It must be called after the last event.
func (r *Reporter) Finish(now time.Time, interrupted bool) Outcome {
	if err := r.budget.close(); err != nil {
		r.addError("writing a test's log: " + err.Error())
	}
	outcome := Outcome{Report: r.report, Coverage: &r.coverage, WroteLogs: r.budget.wroteLog, valueFiles: r.valueFiles}
	outcome.Units = map[*plan.Unit]UnitOutcome{}
	for _, u := range r.plan.Units {
		r.report.Results = append(r.report.Results, r.units[u].listResults(u)...)
		outcome.Units[u] = r.units[u].buildOutcome()
		unit := report.UnitKey{Target: u.Target.Name, Package: u.Package.Path}
		r.report.Benchmarks = append(r.report.Benchmarks, r.units[u].benchmarkOutput.parseBenchmarks(unit)...)
	}
	// Reference values that no other target recorded can be identified only after all units have ended.
	r.compareValues(r.report.Results)
	if note, isUnmatched := r.plan.CheckSubtestPattern(r.report.Results); isUnmatched {
		r.addNote(note.String())
	}
	r.finalizeSetupFailures()
	r.finalizeCoverage()
	r.reportUnattributedFaults()
	if !interrupted {
		r.finalizeDeviceUse()
	}
	r.report.Interrupted = interrupted
	r.report.Seconds = now.Sub(r.report.StartTime).Seconds()
	r.report.Hosts[0].Seconds = r.report.Seconds
	return outcome
}

func (r *Reporter) finalizeCoverage() {
	for _, t := range r.plan.Targets {
		if !t.IsActive() || !t.Args.IsCoverageEnabled() {
			continue
		}
		if r.coverage.Mode == "" {
			r.coverage.Mode = t.Args.CoverMode()
		}
		r.report.Coverage = report.NewCoverage(&r.coverage, r.isCoverageIncomplete)
		return
	}
}
