package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/base/environ"
	"github.com/gpurun/gpurun/internal/pipeline/build"
	"github.com/gpurun/gpurun/internal/pipeline/execute"
	"github.com/gpurun/gpurun/internal/pipeline/plan"
	"github.com/gpurun/gpurun/internal/pipeline/reporter"
	"github.com/gpurun/gpurun/internal/pipeline/setup"
	"github.com/gpurun/gpurun/internal/pipeline/target"
	"github.com/gpurun/gpurun/report"
)

// Run builds and runs planned, and sends its events to sink. An error means that nothing ran. Canceling ctx interrupts
// the run.
func (s *Session) Run(ctx context.Context, planned *PlannedRun, sink report.Sink) (*report.Report, error) {
	options := s.options
	beginErr := s.recordPendingFailures(planned, reporter.ListPendingFailures(planned.Plan))
	workspace, err := s.openWorkspace(planned)
	if err != nil {
		return nil, err
	}
	defer s.closeWorkspace(ctx, workspace)
	if len(s.setup.tasks) > 0 {
		s.notices.setSink(sink)
		defer s.notices.setSink(nil)
		sink = &s.notices
	}
	runPlan := s.runOnce
	if options.Stress != (reporter.Stress{}) {
		runPlan = s.runRounds
	}
	outcome, err := runPlan(ctx, planned, workspace, sink)
	if err != nil {
		return nil, err
	}
	workspace.hasNewCacheFiles = outcome.WroteLogs

	finalReport := outcome.Report
	finalReport.Errors = append(finalReport.Errors,
		outcome.WriteProfiles(planned.Plan, planned.CoverProfiles, options.WorkDir)...)
	finishErr := s.recordOutcome(planned, outcome)
	if err := cmp.Or(beginErr, finishErr); err != nil {
		finalReport.Notes = append(finalReport.Notes,
			"this run is not recorded for --failed and --changed: "+err.Error())
	}
	finalReport.Finalize()
	return finalReport, nil
}

// A planExecutor runs one round of a plan, as a sequence of executions that report to one reporter. There is more than
// one execution only if the plan has setup steps.
type planExecutor struct {
	session     *Session
	planned     *PlannedRun
	workspace   *workspace
	directories execute.Directories
	reporter    *reporter.Reporter
	// seed seeds gputest's random data in this round.
	seed uint64
	// previous is the latest execution, or nil.
	previous *execute.Execution
}

func (s *Session) newPlanExecutor(planned *PlannedRun, workspace *workspace, sink report.Sink) *planExecutor {
	options := s.options
	directories := execute.Directories{
		WorkDir: options.WorkDir, RunDir: workspace.dir, LogDir: options.Cache.LogDir(),
		TempDir: workspace.isolationTempDir, ValuesDir: workspace.valuesDir,
	}
	seed := options.computeRoundSeed(workspace.roundCount)
	// Logs outlive the run, so each round needs a unique log prefix.
	workspace.roundCount++
	directories.LogPrefix = fmt.Sprint(filepath.Base(workspace.dir), "-", workspace.roundCount)
	return &planExecutor{
		session: s, planned: planned, workspace: workspace, directories: directories, seed: seed,
		reporter: reporter.New(reporter.Options{
			Plan: planned.Plan, Header: planned.Header, Sink: sink, IsStressRound: options.Stress != reporter.Stress{},
			OverflowLogPath: filepath.Join(directories.LogDir, directories.LogPrefix+".log"), Seed: seed,
		}),
	}
}

// execute runs part, a subset of the plan. If stopReason is not nil, its tests are reported as not run.
func (e *planExecutor) execute(ctx context.Context, part *plan.Plan, stopReason error) error {
	s, options := e.session, e.session.options
	// The buffer lets tests continue while the reporter is briefly busy. It is small because events contain test
	// output.
	events := make(chan execute.Event, 32)
	e.workspace.onBuildWarning = func(warning execute.BuildWarning) { events <- warning }
	execution, err := execute.New(part, execute.Options{
		Supplier: e.workspace.supplier, Supervisor: e.workspace.supervisor, Monitor: options.Prober.NewMonitor(),
		Directories: e.directories, Leases: s.makeLeaseOptions(*s.selection, e.planned.slotCount),
		SlowThreshold: options.SlowThreshold, DeviceWaitTimeout: options.DeviceWaitTimeout,
		HasLiveProgress: options.IsLive, StreamsOutput: !e.planned.IsResultsOnly,
		Previous: e.previous, StopReason: stopReason, Seed: e.seed,
	}, events)
	if err != nil {
		return err
	}
	go func() {
		defer close(events)
		execution.Run(ctx)
	}()
	for event := range events {
		e.reporter.Handle(event)
	}
	e.previous = execution
	return nil
}

// executePhases runs each of parts while the setup outputs of its phase are in the checkout.
func (e *planExecutor) executePhases(ctx context.Context, parts []*plan.Plan) error {
	for index, part := range parts {
		if len(part.Units) == 0 && len(parts) > 1 {
			continue
		}
		stopReason := e.reportSetupError(ctx, e.session.setup.enterPhase(ctx, index))
		if err := e.execute(ctx, part, stopReason); err != nil {
			return err
		}
	}
	return nil
}

// reportSetupError adds err, which may be nil, to the report. It returns the reason to give the tests that it prevents.
func (e *planExecutor) reportSetupError(ctx context.Context, err error) (stopReason error) {
	if err == nil || ctx.Err() != nil {
		return nil //nolint:nilerr // After an interrupt, the execution gives its own reason.
	}
	if stepErr, isStepErr := errors.AsType[SetupError](err); isStepErr {
		e.reporter.AddSetupFailure(stepErr.Result)
		return fmt.Errorf("setup step %s failed", stepErr.Name)
	}
	e.reporter.Handle(execute.InternalError{Err: err})
	return err
}

// finish returns the outcome, which includes the steps that failed before the round and failedTeardowns.
func (e *planExecutor) finish(ctx context.Context, failedTeardowns []setup.Result) reporter.Outcome {
	for _, result := range slices.Concat(e.planned.failedSteps, failedTeardowns) {
		e.reporter.AddSetupFailure(result)
	}
	return e.reporter.Finish(time.Now(), ctx.Err() != nil)
}

func (s *Session) runOnce(
	ctx context.Context, planned *PlannedRun, workspace *workspace, sink report.Sink,
) (outcome reporter.Outcome, err error) {
	e := s.newPlanExecutor(planned, workspace, sink)
	var completedUnits []*plan.Unit
	if len(planned.earlyUnits) > 0 {
		completedUnits, err = e.runEarlyUnits(ctx)
	}
	if err != nil {
		// There is no final plan, so the rest of the provisional one is reported as not run.
		isPending := func(u *plan.Unit) bool { return !slices.Contains(completedUnits, u) }
		err = e.execute(ctx, planned.Plan.Subset(isPending, nil), e.reportSetupError(ctx, err))
	} else {
		err = e.executePhases(ctx, s.setup.splitByPhase(planned.Plan, completedUnits))
	}
	if err != nil {
		return outcome, err
	}
	return e.finish(ctx, s.closeSetup()), nil
}

// runRounds repeats the whole plan for --stress, so that groups keep their order in every round.
func (s *Session) runRounds(
	ctx context.Context, planned *PlannedRun, workspace *workspace, sink report.Sink,
) (reporter.Outcome, error) {
	workspace.supplier = &build.CachingSupplier{Supplier: workspace.supplier}
	aggregator := reporter.NewRoundAggregator(sink, s.options.WritesReport)
	parts := s.setup.splitByPhase(planned.Plan, nil)
	for startTime := time.Now(); ; {
		e := s.newPlanExecutor(planned, workspace, aggregator)
		if err := e.executePhases(ctx, parts); err != nil {
			return reporter.Outcome{}, err
		}
		shouldRepeat := aggregator.Add(e.finish(ctx, nil))
		if !shouldRepeat || !s.options.Stress.ShouldContinue(workspace.roundCount, time.Since(startTime)) {
			return aggregator.Finish(s.closeSetup()), nil
		}
	}
}

func (s *Session) makeLeaseOptions(selection TargetSelection, slotCount int) execute.LeaseOptions {
	options := s.options
	devices := slices.Clone(selection.Host.Devices)
	for _, t := range target.FilterActive(selection.Targets) {
		// With a target's variables, the probe can find devices that are not in Host.Devices.
		devices = append(devices, t.Devices...)
	}
	return execute.LeaseOptions{
		Devices: devices, LockDir: options.LockDir, Env: environ.Parse(options.Env),
		SlotCount: slotCount, LimitsAllProcesses: options.MaxJobs > 0, JobsPerDevice: options.Plan.JobsPerDevice,
	}
}
