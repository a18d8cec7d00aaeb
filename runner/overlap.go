package runner

// This file runs the packages that need no setup step while a slow step is still running. They are taken from a
// provisional plan, which is replaced when the steps have finished and may have generated Go files.

import (
	"context"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/pipeline/catalog"
	"github.com/gpurun/gpurun/internal/pipeline/plan"
	"github.com/gpurun/gpurun/internal/pipeline/reporter"
)

// overlapDelay is how long a run waits for its steps before it makes a provisional plan, which costs a second listing.
const overlapDelay = time.Second

// planDuringSetup returns a provisional plan, or nil if the steps finish soon or no unit can run before they do.
func (s *Session) planDuringSetup(ctx context.Context) *PlannedRun {
	options := s.options
	// These options select or repeat units in a way that needs the final plan.
	if options.Stress != (reporter.Stress{}) || options.Plan.Shard.Count > 0 || options.Plan.ChangedOnly ||
		options.Plan.FailedOnly || s.bundle != nil {
		return nil
	}
	select {
	case <-s.setup.done:
		return nil
	case <-time.After(overlapDelay):
	}
	// An error may be due to a file that has yet to be generated. Otherwise the final plan reports it.
	planned, err := s.createPlan(ctx, nil)
	if err != nil || !slices.Equal(planned.Plan.Targets, s.selection.Targets) {
		return nil
	}
	var outputs []config.Glob
	for _, task := range s.setup.tasks {
		outputs = append(outputs, task.Outputs...)
	}
	planned.earlyUnits = lists.Filter(planned.Plan.Units, func(u *plan.Unit) bool {
		return canRunEarly(u) && !mayReadOutputs(u.Package, s.Config.Dir, outputs)
	})
	if len(planned.earlyUnits) == 0 {
		return nil
	}
	return planned
}

// canRunEarly reports whether u needs no step, and its results do not depend on the order of the units.
func canRunEarly(u *plan.Unit) bool {
	isOrdered := func(job *plan.Job) bool { return job.Process.Group != "" || job.IsBenchmarkOrFuzz }
	return len(u.Package.SetupSteps) == 0 && len(u.Jobs) > 0 && !u.RecordsValues &&
		!slices.ContainsFunc(u.Jobs, isOrdered)
}

// mayReadOutputs reports whether the build of pkg could read a file that matches outputs, which are relative to dir.
func mayReadOutputs(pkg *catalog.Package, dir string, outputs []config.Glob) bool {
	getName := func(path string) string {
		name, _ := filepath.Rel(dir, path)
		return filepath.ToSlash(name)
	}
	nativeInputs := pkg.BuildSpec.NativeInputs
	paths := slices.Concat(nativeInputs.ListHeaders(), nativeInputs.LibraryPaths)
	for _, dependency := range pkg.BuildSpec.Dependencies {
		if dependency.Standard {
			continue
		}
		// The go command reads every Go file in the directory, whatever its build constraints.
		mayWriteGoFile := func(output config.Glob) bool {
			outputDir := config.Glob{Pattern: path.Join(path.Dir(output.Pattern), "*.go")}
			goFile := getName(filepath.Join(dependency.Dir, "new.go"))
			return output.Matches(goFile) || path.Ext(output.Pattern) == ".go" && outputDir.Matches(goFile)
		}
		if dependency.Error != nil || slices.ContainsFunc(outputs, mayWriteGoFile) {
			return true
		}
		names := slices.Concat(dependency.ListInputFiles(), dependency.TestEmbedFiles, dependency.XTestEmbedFiles)
		for _, name := range names {
			paths = append(paths, filepath.Join(dependency.Dir, name))
		}
	}
	return len(pkg.MissingDependencies) > 0 ||
		slices.ContainsFunc(paths, func(path string) bool { return config.MatchesAnyGlob(outputs, getName(path)) })
}

// runEarlyUnits runs planned.earlyUnits until the steps finish, and then replaces planned with the final plan. It runs
// them in small batches, so that the devices do not wait long after the steps. It returns the units that ran.
func (e *planExecutor) runEarlyUnits(ctx context.Context) (completedUnits []*plan.Unit, err error) {
	s, planned := e.session, e.planned
	for batch := range slices.Chunk(planned.earlyUnits, 2*planned.slotCount) {
		if len(completedUnits) > 0 && isClosed(s.setup.done) {
			break
		}
		part := planned.Plan.Subset(func(u *plan.Unit) bool { return slices.Contains(batch, u) }, nil)
		if err := e.execute(ctx, part, nil); err != nil {
			return completedUnits, err
		}
		completedUnits = append(completedUnits, part.Units...)
	}
	if err := s.finishSetup(ctx); err != nil {
		return completedUnits, err
	}
	finalPlanned, err := s.createPlan(ctx, completedUnits)
	if err != nil {
		return completedUnits, err
	}
	finalPlanned.IsResultsOnly = planned.IsResultsOnly
	*planned = *finalPlanned
	e.reporter.ReplacePlan(planned.Plan, planned.Header)
	_ = s.recordPendingFailures(planned, reporter.ListPendingFailures(planned.Plan))
	return completedUnits, nil
}

func isClosed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}
