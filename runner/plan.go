package runner

import (
	"cmp"
	"context"
	"runtime"
	"slices"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/pipeline/catalog"
	"github.com/gpurun/gpurun/internal/pipeline/plan"
	"github.com/gpurun/gpurun/internal/pipeline/reporter"
	"github.com/gpurun/gpurun/internal/pipeline/setup"
	"github.com/gpurun/gpurun/internal/pipeline/target"
	"github.com/gpurun/gpurun/internal/store/history"
	"github.com/gpurun/gpurun/report"
)

// A PlannedRun is a plan together with its inputs. Creating one runs no test code.
type PlannedRun struct {
	Plan *plan.Plan
	// Header is the initial report, with no results.
	Header *report.Report
	// GoFlags are the go test flags of GOFLAGS, followed by those of the command line.
	GoFlags gocmd.Args
	// CoverProfiles are the files that the merged coverage will be written to.
	CoverProfiles []string
	// IsResultsOnly may be set by a caller whose sink needs no test start or output events.
	IsResultsOnly bool
	// SetupTasks is set by PlanWithoutSetup to the steps that a run would need.
	SetupTasks []*setup.Task

	catalog   *catalog.Catalog
	slotCount int
	// inputHasher has the digests of the project and the environment from before any test ran. It is nil for a run that
	// is not recorded in the history.
	inputHasher *inputHasher
	// deferredFailures are the open failures that --failed omits from this plan because of conflicting options.
	deferredFailures []history.Failure
	failedSteps      []setup.Result
	// earlyUnits is set only in a provisional plan. They can run while the steps are running.
	earlyUnits []*plan.Unit
	// completedUnits ran under the provisional plan that this one replaces.
	completedUnits []*plan.Unit
}

// Plan selects the targets, runs their setup steps, lists their packages and applies the rules.
func (s *Session) Plan(ctx context.Context) (*PlannedRun, error) {
	if err := s.runSetup(ctx); err != nil {
		return nil, err
	}
	return s.createPlan(ctx, nil)
}

// PlanWithoutSetup is like Plan, but runs no step. Its result must not be run.
func (s *Session) PlanWithoutSetup(ctx context.Context) (*PlannedRun, error) {
	if err := s.selectTargetsOnce(ctx); err != nil {
		return nil, err
	}
	tasks := s.listTasks(ctx)
	if s.bundle == nil {
		if err := setup.CheckInputs(s.Config.Dir, tasks); err != nil {
			return nil, err
		}
	}
	planned, err := s.createPlan(ctx, nil)
	if err != nil {
		return nil, err
	}
	planned.SetupTasks = tasks
	return planned, nil
}

// runSetup selects the targets and runs their steps, unless that has been done.
func (s *Session) runSetup(ctx context.Context) error {
	if err := s.beginSetup(ctx); err != nil {
		return err
	}
	return s.finishSetup(ctx)
}

// beginSetup selects the targets and starts their steps, unless that has been done.
func (s *Session) beginSetup(ctx context.Context) error {
	if err := s.selectTargetsOnce(ctx); err != nil || s.setup != nil {
		return err
	}
	return s.startSetup(ctx, s.listTasks(ctx))
}

func (s *Session) selectTargetsOnce(ctx context.Context) error {
	if s.selection != nil {
		return nil
	}
	targetOptions, startListing := s.makeTargetOptions(ctx)
	startListing()
	host, targets, err := target.SelectTargets(ctx, targetOptions)
	if err == nil && !s.options.Plan.BuildOnly {
		targets, err = target.ResolveTools(targets, s.options.Plan.Sanitize)
	}
	if err == nil {
		s.selection = &TargetSelection{Host: host, Targets: targets}
	}
	return err
}

// createPlan lists the packages and applies the rules. It uses the results of the steps only after finishSetup.
// completedUnits have run under a provisional plan.
func (s *Session) createPlan(ctx context.Context, completedUnits []*plan.Unit) (*PlannedRun, error) {
	options := s.options
	host, targets := s.selection.Host, s.selection.Targets
	activeTargets := target.FilterActive(targets)
	input := plan.Input{Config: s.Config, Targets: targets, CompletedUnits: completedUnits, Options: options.Plan}
	readCatalog := s.source.ReadCatalog
	var failedSteps []setup.Result
	if s.setup != nil && s.setup.phases != nil {
		input.Setup, failedSteps = s.setup.mapStatuses(), listFailedResults(s.setup.results)
		readCatalog = s.readCatalogInPhases
	}
	packageCatalog, err := readCatalog(ctx, catalog.Request{
		Targets: activeTargets, BuildOnly: options.Plan.BuildOnly,
		ComparesTargets: len(activeTargets) > 1 && !options.Plan.NoShare,
		NeedsRevision:   options.Plan.Shard.Count > 0 || options.Plan.ForBundle,
	})
	if err != nil && len(failedSteps) > 0 && ctx.Err() == nil {
		// The failed step is the likely cause, so it is reported first, in a run that has no packages.
		s.notices.sendNotice("cannot list the packages after a setup step failed: " + err.Error())
		packageCatalog, err = &catalog.Catalog{MatchesPatterns: func(string) bool { return false }}, nil
	}
	if err != nil {
		return nil, err
	}

	for _, t := range activeTargets {
		for _, pkg := range packageCatalog.Packages[t.Name] {
			t.ProbeLinkedDriver(ctx, pkg.Backends)
		}
	}

	settings, _ := s.source.ReadGoSettings(ctx, nil)
	inheritedFlags, _ := gocmd.ParseGOFLAGS(settings["GOFLAGS"])
	planned := &PlannedRun{catalog: packageCatalog, GoFlags: inheritedFlags.Append(options.Plan.Args)}
	planned.failedSteps, planned.completedUnits = failedSteps, completedUnits
	planned.slotCount = computeSlotCount(options.MaxJobs, activeTargets)
	if !options.Plan.BuildOnly && !options.SkipsHistory {
		outputPaths := slices.Concat(options.OutputPaths, listCoverProfiles(targets, options.WorkDir))
		planned.inputHasher = s.startHashingInputs(packageCatalog, outputPaths)
	}
	if err := s.makePlan(ctx, planned, input); err != nil {
		return nil, err
	}
	planned.CoverProfiles = listCoverProfiles(planned.Plan.Targets, options.WorkDir)
	planned.Header = reporter.NewHeader(reporter.HeaderInput{
		Version: options.Version, StartTime: s.startTime, Host: host, Plan: planned.Plan,
		Sources: packageCatalog.Sources, IsStrict: options.Plan.IsStrict,
		Invocation: reporter.Invocation{
			ConfigPath: options.ConfigPath, BundlePath: options.BundlePath, HasProfile: options.HasProfile,
			InheritedFlags: inheritedFlags, Options: options.Plan,
		},
	})
	return planned, ctx.Err()
}

// makePlan sets planned.Plan. Under --changed it plans twice, since findUnchangedUnits needs the complete list of
// units.
func (s *Session) makePlan(ctx context.Context, planned *PlannedRun, input plan.Input) (err error) {
	options := s.options
	input.Catalog, input.SlotCount = planned.catalog, planned.slotCount
	input.Measurements = s.loadHistory().Measurements
	if options.Plan.FailedOnly {
		input.Failures, planned.deferredFailures = s.listFailuresToRepeat()
	}
	input.ChangedOnly = false
	planned.Plan, err = plan.New(input)
	if err != nil || !options.Plan.ChangedOnly || planned.inputHasher == nil {
		return err
	}
	input.ChangedOnly = true
	if input.UnchangedUnits, err = s.findUnchangedUnits(ctx, planned); err == nil {
		planned.Plan, err = plan.New(input)
	}
	return err
}

// computeSlotCount returns the maximum number of concurrent processes, not counting those that wait on a device.
func computeSlotCount(maxJobs int, activeTargets []*target.Target) int {
	var args gocmd.Args
	if len(activeTargets) > 0 {
		args = activeTargets[0].Args
	}
	return cmp.Or(maxJobs, args.GetInt("p", runtime.GOMAXPROCS(0)))
}

func listCoverProfiles(targets []*target.Target, workDir string) []string {
	var paths []string
	for _, t := range target.FilterActive(targets) {
		if name := t.Args.Get("coverprofile"); name != "" {
			paths = append(paths, t.Args.ResolveOutputPath(workDir, name))
		}
	}
	return lists.SortUnique(paths)
}
