package runner

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/base/environ"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/textfmt"
	"github.com/gpurun/gpurun/internal/gotool/testlog"
	"github.com/gpurun/gpurun/internal/pipeline/plan"
	"github.com/gpurun/gpurun/internal/pipeline/reporter"
	"github.com/gpurun/gpurun/internal/store/history"
)

// This file keeps the history valid throughout a run, since the process can be killed at any time.

// PlanRun is like Plan, for a caller that calls Run next. It records the run as pending first.
func (s *Session) PlanRun(ctx context.Context) (*PlannedRun, error) {
	// Run reports the error if the history cannot be written.
	_ = s.recordPendingFailures(nil, []history.Failure{{}})
	var planned *PlannedRun
	err := s.beginSetup(ctx)
	if err == nil {
		if planned = s.planDuringSetup(ctx); planned == nil {
			planned, err = s.Plan(ctx)
		}
	}
	if err != nil && ctx.Err() == nil {
		// A rejected command does not count as a run.
		_ = s.recordPendingFailures(nil, nil)
	}
	return planned, err
}

// isFailedRerun reports whether the run only repeats open failures, regardless of further filters.
func (s *Session) isFailedRerun() bool {
	return s.options.Plan.FailedOnly && len(s.loadHistory().Runs) > 0
}

// recordPendingFailures records pendingFailures, which count as failed until the run finishes.
func (s *Session) recordPendingFailures(planned *PlannedRun, pendingFailures []history.Failure) error {
	// Load the history first, so that the loaded copy does not include this run.
	if s.loadHistory(); s.options.SkipsHistory || s.isFailedRerun() {
		return nil
	}
	run := s.describeRun(planned)
	run.Failures = pendingFailures
	return s.store.BeginRun(run)
}

func (s *Session) recordOutcome(planned *PlannedRun, outcome reporter.Outcome) error {
	options := s.options
	if options.SkipsHistory {
		return nil
	}
	result := history.Result{Run: s.describeRun(planned), Measurements: outcome.CollectMeasurements()}
	result.Run.Failures = outcome.ListFailures(planned.Plan)
	result.Run.OrderDependentDigests = outcome.MapOrderDependentDigests(planned.Plan)
	if options.LastRuns != nil {
		options.LastRuns.add(s.describeInputs(planned, outcome, outcome.ListCompletedUnits(), time.Now()))
	}
	// After an edit, the source that passed may differ from the source that was planned.
	if !s.setup.hasUnplannedOutputs && (s.checkout == nil || !s.checkout.Project.Files.HasEdits()) {
		// The inputs were hashed after completedUnits had run, so they too may differ from what passed.
		passedUnits := slices.DeleteFunc(outcome.ListPassedUnits(), func(u *plan.Unit) bool {
			return slices.Contains(planned.completedUnits, u)
		})
		result.Passes = s.describeInputs(planned, outcome, passedUnits, s.startTime)
	}
	if len(s.loadHistory().Runs) > 0 {
		s.resolveFailures(planned, outcome, &result)
	}
	outcome.PartitionFailuresBySeed(&result)
	return s.store.FinishRun(result)
}

// describeInputs returns the inputs of units, by unit key. No test of theirs started before startTime.
func (s *Session) describeInputs(
	planned *PlannedRun, outcome reporter.Outcome, units []*plan.Unit, startTime time.Time,
) map[string]history.Pass {
	env := environ.Parse(s.options.Env)
	passes := map[string]history.Pass{}
	for _, u := range units {
		unitOutcome, dirs := outcome.Units[u], s.listInputDirs(u.Package)
		passes[u.Key()] = history.Pass{
			InputDigest: u.InputDigest, BinaryChecksum: uint32(unitOutcome.Checksum),
			Reads:          testlog.TakeSnapshot(unitOutcome.Reads, dirs, env, startTime),
			UnloggedInputs: planned.inputHasher.waitForDigests(dirs),
		}
	}
	return passes
}

// resolveFailures sets result.ResolvedFailures and result.AddedFailures. It adds a note or an error to outcome.Report
// for failures that remain open although their tests passed or were deferred.
func (s *Session) resolveFailures(planned *PlannedRun, outcome reporter.Outcome, result *history.Result) {
	options := s.options
	selectsWholePackages := len(options.Plan.OnlyLabels) == 0 && options.Plan.Shard.Count == 0 &&
		!options.Plan.ChangedOnly
	resolver := outcome.NewResolver(planned.Plan, reporter.Scope{
		Run: result.Run, IsFailedRerun: s.isFailedRerun(),
		SelectsPackage: func(importPath string) bool {
			return selectsWholePackages && planned.catalog.MatchesPatterns(importPath)
		},
		IsPackageRemoved: func(importPath string) bool {
			return s.checkout != nil && isPathRemoved(s.Project().ResolveImportPath(importPath))
		},
	})
	result.ResolvedFailures, result.AddedFailures = map[string][]history.Failure{}, map[string][]history.Failure{}
	unverifiedCount := 0
	for _, earlierRun := range s.loadHistory().Runs {
		resolvedFailures := resolver.ListResolved(earlierRun)
		for _, failure := range resolver.ListPassedInIsolation(earlierRun, resolvedFailures) {
			packageFailure := history.Failure{Target: failure.Target, Package: failure.Package}
			result.AddedFailures[earlierRun.ID] = lists.AppendUnique(
				result.AddedFailures[earlierRun.ID], packageFailure)
			outcome.Report.Notes = lists.AppendUnique(outcome.Report.Notes,
				"a test of "+failure.Package+" passes alone with its code unchanged, "+
					"so an earlier test may cause its failure; --failed will run the package")
		}
		isOnRemovedTarget := func(f history.Failure) bool {
			return f.Target != "" && !s.hasTarget(f.Target) && earlierRun.ConfigPath == result.Run.ConfigPath
		}
		result.ResolvedFailures[earlierRun.ID] = append(resolvedFailures,
			lists.Filter(earlierRun.Failures, isOnRemovedTarget)...)
		if s.isFailedRerun() && !options.HasExplicitSeed {
			unverifiedCount += resolver.CountPassesWithOtherSeed(earlierRun)
		}
	}
	if s.isFailedRerun() {
		unverifiedCount += len(lists.Filter(planned.deferredFailures, func(f history.Failure) bool {
			return f == f.TopLevel() && (f.Package == "" || planned.catalog.MatchesPatterns(f.Package))
		}))
	}
	if unverifiedCount > 0 {
		outcome.Report.Errors = append(outcome.Report.Errors, fmt.Sprintf(
			"%s of an earlier run had another seed or conflicting options; run --failed again to repeat that run",
			textfmt.FormatCount(unverifiedCount, "failure")))
	}
}

// countOpenFailures returns the number of failures that --failed would run, or 0 if s is nil.
func (s *Session) countOpenFailures() int {
	if s == nil {
		return 0
	}
	return s.store.CountFailures()
}
