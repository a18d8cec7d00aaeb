package runner

// This file runs the setup steps before the packages are listed.

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/gpurun/gpurun/internal/base/digest"
	"github.com/gpurun/gpurun/internal/base/environ"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/gotool/cgodeps"
	"github.com/gpurun/gpurun/internal/pipeline/catalog"
	"github.com/gpurun/gpurun/internal/pipeline/plan"
	"github.com/gpurun/gpurun/internal/pipeline/project"
	"github.com/gpurun/gpurun/internal/pipeline/setup"
	"github.com/gpurun/gpurun/internal/pipeline/target"
	"github.com/gpurun/gpurun/report"
)

// setupLockVariable has the config directory of an enclosing run. A gpurun that one of its steps or tests starts does
// not wait for the locks of that directory, which would deadlock.
const setupLockVariable = "GPURUN_SETUP_LOCK"

// A SetupError is a failed step or teardown, for a command that writes no report.
type SetupError struct{ setup.Result }

func (e SetupError) Error() string {
	return strings.TrimSpace(fmt.Sprintf("%s failed: %s\n%s", e.Task, e.Failure.Reason, e.Failure.Output))
}

// joinSetupErrors returns a SetupError for each failure in results, or nil.
func joinSetupErrors(results []setup.Result) (err error) {
	for _, result := range listFailedResults(results) {
		err = errors.Join(err, SetupError{result})
	}
	return err
}

func listFailedResults(results []setup.Result) []setup.Result {
	return lists.Filter(results, func(result setup.Result) bool { return result.Failure != nil })
}

// A setupRun is the state of one run's setup steps. A nil setupRun has a single phase.
type setupRun struct {
	runner *setup.Runner
	tasks  []*setup.Task

	// done is closed when the tasks have been prepared. Until then, results, err and runner are in use.
	done    chan struct{}
	cancel  context.CancelFunc
	results []setup.Result
	err     error

	// phases partitions the active targets; see setup.GroupIntoPhases. currentPhase is the index of the phase whose
	// outputs are in the checkout, or -1.
	phases       [][]string
	currentPhase int
	// hasUnplannedOutputs is true if a phase ran with other inputs or outputs than the plan was made for.
	hasUnplannedOutputs bool
}

// A noticeRouter sends the progress of setup steps to the sink of the current run, or else to printNotice. It is also
// that sink, so that the steps and the reporter never call it concurrently.
type noticeRouter struct {
	mutex       sync.Mutex
	printNotice func(string)
	sink        report.Sink
}

func (r *noticeRouter) setSink(sink report.Sink) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.sink = sink
}

func (r *noticeRouter) sendNotice(text string) {
	r.Handle(report.Event{Kind: report.Notice, Text: []byte(text)})
}

// Handle implements report.Sink.
func (r *noticeRouter) Handle(event report.Event) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.sink != nil {
		r.sink.Handle(event)
	} else if r.printNotice != nil {
		r.printNotice(string(event.Text))
	}
}

// markEnclosingRun sets setupLockVariable for the processes of a project that has steps.
func (s *Session) markEnclosingRun() {
	if len(s.Config.Steps) > 0 && s.bundle == nil {
		s.isNestedRun = environ.Parse(s.options.Env)[setupLockVariable] == s.Config.Dir
		s.options.Env = append(slices.Clip(s.options.Env), setupLockVariable+"="+s.Config.Dir)
	}
}

// listTasks returns the tasks that the command line needs, by target and then in the config's order.
func (s *Session) listTasks(ctx context.Context) (tasks []*setup.Task) {
	if len(s.Config.Steps) == 0 {
		return nil
	}
	for _, t := range target.FilterActive(s.selection.Targets) {
		for _, step := range s.source.ListNeededSteps(ctx, t) {
			task := setup.NewTask(step, t, s.selection.Targets, s.Config.Dir)
			if s.bundle != nil {
				task.BundledOutputs = s.bundle.LookupSetupOutputs(t.Name, step.Name)
			}
			tasks = append(tasks, task)
		}
	}
	return tasks
}

// startSetup starts preparing tasks in the background. An error means that the config is invalid, and nothing ran.
func (s *Session) startSetup(ctx context.Context, tasks []*setup.Task) error {
	options := setup.Options{
		Dir: s.Config.Dir, Cache: s.options.Cache, StartTime: s.startTime, OnNotice: s.notices.sendNotice,
	}
	if len(tasks) > 0 && s.bundle != nil {
		options.BundleDir = s.bundle.SetupDir()
		if err := errors.Join(s.bundle.ExtractFiles(ctx), os.MkdirAll(s.Config.Dir, 0o755)); err != nil {
			return fmt.Errorf("unpacking %s: %w", s.options.BundlePath, err)
		}
	} else if !s.isNestedRun {
		options.LockDir = s.options.LockDir
	}
	if err := setup.CheckInputs(s.Config.Dir, tasks); err != nil {
		return err
	}
	run := &setupRun{runner: setup.NewRunner(options), tasks: tasks, done: make(chan struct{})}
	ctx, run.cancel = context.WithCancel(ctx)
	s.setup = run
	go func() {
		defer close(run.done)
		if len(tasks) > 0 {
			run.results, run.err = run.runner.Prepare(ctx, tasks)
		}
	}()
	return nil
}

// finishSetup waits for the steps, and also runs those that only the code they generated needs.
func (s *Session) finishSetup(ctx context.Context) error {
	run := s.setup
	if <-run.done; run.phases != nil {
		return nil
	}
	for run.err == nil && run.runner.HasModifiedFiles {
		if err := s.reloadCheckout(ctx); err != nil {
			return err
		}
		tasks := s.listTasks(ctx)
		if len(tasks) <= len(run.tasks) || len(listFailedResults(run.results)) > 0 {
			break
		}
		for _, task := range run.tasks {
			// The runner identifies a task that has run by its address.
			isSameTask := func(other *setup.Task) bool { return other.Target == task.Target && other.Name == task.Name }
			if index := slices.IndexFunc(tasks, isSameTask); index >= 0 {
				tasks[index] = task
			}
		}
		run.tasks = tasks
		run.results, run.err = run.runner.Prepare(ctx, tasks)
	}
	if run.err != nil {
		return run.err
	}
	targetNames := lists.Map(target.FilterActive(s.selection.Targets), func(t *target.Target) string { return t.Name })
	if run.phases = setup.GroupIntoPhases(targetNames, run.results); len(run.phases) > 1 {
		run.currentPhase = -1
	}
	return nil
}

// reloadCheckout discards all that has been read from the project, since a step may have changed any file.
func (s *Session) reloadCheckout(ctx context.Context) (err error) {
	s.setup.runner.HasModifiedFiles = false
	previous := s.checkout
	if previous == nil {
		return nil
	}
	checkout := &catalog.Checkout{
		Config: s.Config, GoTool: previous.GoTool, Settings: previous.Settings, Args: previous.Args,
		Scanner: cgodeps.NewScanner(s.options.Cache.Dir),
	}
	if checkout.Project, err = project.Find(ctx, checkout.GoTool, checkout.Settings, s.Config); err != nil {
		return err
	}
	checkout.Project.Files.IsTestOutput = previous.Project.Files.IsTestOutput
	s.checkout, s.source, s.isRenewed = checkout, checkout, false
	return nil
}

// enterPhase puts the outputs of the targets in phase index into the checkout. It returns a SetupError if a step has to
// run again and fails.
func (run *setupRun) enterPhase(ctx context.Context, index int) error {
	if run == nil || run.currentPhase == index {
		return nil
	}
	run.currentPhase = -1
	plannedResults := lists.Filter(run.results, func(result setup.Result) bool {
		return slices.Contains(run.phases[index], result.Target) && len(result.OutputFiles) > 0
	})
	tasks := lists.Map(plannedResults, func(result setup.Result) *setup.Task { return result.Task })
	results, err := run.runner.Prepare(ctx, tasks)
	if err = errors.Join(err, joinSetupErrors(results)); err != nil {
		return err
	}
	hasSameDigest := func(a, b setup.Result) bool { return a.Digest == b.Digest }
	run.hasUnplannedOutputs = run.hasUnplannedOutputs || !slices.EqualFunc(results, plannedResults, hasSameDigest)
	run.currentPhase = index
	return nil
}

// readCatalogInPhases lists each target's packages while its own outputs are in the checkout.
func (s *Session) readCatalogInPhases(ctx context.Context, request catalog.Request) (*catalog.Catalog, error) {
	if len(s.setup.phases) < 2 || s.bundle != nil {
		return s.source.ReadCatalog(ctx, request)
	}
	var laterCatalog *catalog.Catalog
	// The first phase is listed last, so that its outputs are in place when the run starts.
	for index := range slices.Backward(s.setup.phases) {
		if err := errors.Join(s.setup.enterPhase(ctx, index), s.reloadCheckout(ctx)); err != nil {
			return nil, err
		}
		phaseCatalog, err := s.source.ReadCatalog(ctx, request)
		if err != nil {
			return nil, err
		}
		if laterCatalog != nil {
			phaseCatalog.CopyTargets(laterCatalog, slices.Concat(s.setup.phases[index+1:]...))
		}
		laterCatalog = phaseCatalog
	}
	for index, targetNames := range s.setup.phases[1:] {
		for _, name := range targetNames {
			for _, pkg := range laterCatalog.Packages[name] {
				// The binary may embed or link an output, so it is not shared with another phase.
				pkg.BinaryKey = digest.HashStrings(pkg.BinaryKey, fmt.Sprint(index))
				pkg.IgnoresTargetName = pkg.IgnoresTargetName && len(pkg.SetupSteps) == 0
			}
		}
	}
	return laterCatalog, nil
}

// mapStatuses returns the value of plan.Input.Setup.
func (run *setupRun) mapStatuses() map[string]plan.SetupStatus {
	statuses := map[string]plan.SetupStatus{}
	for _, result := range run.results {
		status, found := statuses[result.Target]
		if !found {
			status.Digests = map[string]string{}
		}
		if result.Failure != nil {
			status.FailedStep = result.Name
		} else {
			status.Digests[result.Name] = result.Digest
		}
		statuses[result.Target] = status
	}
	return statuses
}

// splitByPhase returns the part of p for each phase, without completedUnits.
func (run *setupRun) splitByPhase(p *plan.Plan, completedUnits []*plan.Unit) (parts []*plan.Plan) {
	if run == nil || len(run.phases) < 2 && len(completedUnits) == 0 {
		return []*plan.Plan{p}
	}
	isCompleted := map[*plan.Unit]bool{}
	for _, u := range completedUnits {
		isCompleted[u] = true
	}
	for _, targetNames := range run.phases {
		isInPhase := func(t *target.Target) bool { return slices.Contains(targetNames, t.Name) }
		isPending := func(u *plan.Unit) bool { return isInPhase(u.Target) && !isCompleted[u] }
		parts = append(parts, p.Subset(isPending, isInPhase))
	}
	return parts
}

// closeSetup stops any running step, runs the teardowns, and lets other runs replace the outputs. It returns the
// teardowns that failed.
func (s *Session) closeSetup() []setup.Result {
	run := s.setup
	if run == nil {
		return nil
	}
	run.cancel()
	<-run.done
	return run.runner.Close()
}

// closeSetupWithNotice is closeSetup for a caller that has no result in which to report a failed teardown.
func (s *Session) closeSetupWithNotice() {
	if err := joinSetupErrors(s.closeSetup()); err != nil {
		s.notices.sendNotice(err.Error())
	}
}

// prepareTarget runs all the steps of t, for a command whose packages are unknown.
func (s *Session) prepareTarget(ctx context.Context, t *target.Target, targets []*target.Target) error {
	var tasks []*setup.Task
	for _, step := range lists.Filter(s.Config.Steps, func(step config.Step) bool { return step.AppliesTo(t.Spec) }) {
		tasks = append(tasks, setup.NewTask(step, t, targets, s.Config.Dir))
	}
	if err := s.startSetup(ctx, tasks); err != nil {
		return err
	}
	<-s.setup.done
	return errors.Join(s.setup.err, joinSetupErrors(s.setup.results))
}
