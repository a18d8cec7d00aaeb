package reporter

// This file determines which failures of earlier runs the current run removes from the list that --failed uses.

import (
	"slices"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/gotool/testsource"
	"github.com/gpurun/gpurun/internal/pipeline/plan"
	"github.com/gpurun/gpurun/internal/store/history"
	"github.com/gpurun/gpurun/report"
)

// A Scope describes the selection and the options of the current run.
type Scope struct {
	// Run holds the options and the failures of the current run.
	Run history.Run
	// IsFailedRerun is true if the run was started with --failed.
	IsFailedRerun bool
	// SelectsPackage reports whether the run selects all tests of importPath, or would if the package still existed.
	SelectsPackage func(importPath string) bool
	// IsPackageRemoved reports whether the directory of importPath no longer exists.
	IsPackageRemoved func(importPath string) bool
}

// A Resolver compares a finished run with the failures that were unresolved when it started.
type Resolver struct {
	scope  Scope
	report *report.Report
	units  map[string]*plan.Unit
	// isComplete has three keys for each unit that ran all its tests: the unit, its target, and the zero Failure.
	isComplete map[history.Failure]bool
	// runsOnOtherTarget has the keys of the units that an automatic run assigned to another target.
	runsOnOtherTarget map[string]bool
	// outcomes also has an entry with an empty Target for each test that ran on any target.
	outcomes    map[history.Failure]report.Outcome
	failedAgain map[history.Failure]bool
}

// NewResolver indexes the outcome of the run of p.
func (o Outcome) NewResolver(p *plan.Plan, scope Scope) *Resolver {
	r := &Resolver{
		scope: scope, report: o.Report, units: map[string]*plan.Unit{}, isComplete: map[history.Failure]bool{},
		runsOnOtherTarget: map[string]bool{}, outcomes: map[history.Failure]report.Outcome{},
		failedAgain: map[history.Failure]bool{},
	}
	for _, u := range p.Units {
		r.units[u.Key()] = u
		if !u.IsBuildOnly && !u.IsPartial && !o.Units[u].IsIncomplete && u.FailedStep == "" {
			r.isComplete[history.Failure{Target: u.Target.Name, Package: u.Package.Path}] = true
			r.isComplete[history.Failure{Target: u.Target.Name}] = true
			r.isComplete[history.Failure{}] = true
		}
	}
	for _, exclusion := range p.ExcludedPackages {
		r.runsOnOtherTarget[history.FormatUnitKey(exclusion.Target, exclusion.Package)] = exclusion.RunsOnOtherTarget
	}
	for _, result := range o.Report.Results {
		r.outcomes[history.Failure{Target: result.Target, Package: result.Package, Test: result.Test}] = result.Outcome
		if result.Outcome.WasExecuted() {
			r.outcomes[history.Failure{Package: result.Package, Test: result.Test}] = report.Pass
		}
	}
	for _, failure := range scope.Run.Failures {
		r.failedAgain[failure] = true
	}
	return r
}

// ListResolved returns the failures of earlierRun that passed, that no longer exist, or that the current run records
// again.
func (r *Resolver) ListResolved(earlierRun history.Run) (resolvedFailures []history.Failure) {
	isUncompared := r.findUncomparedFailures(earlierRun.Failures)
	selectsAll := r.scope.Run.SelectsSuperset(earlierRun)
	// A longer timeout that is passed with --failed is an intended fix for a test that timed out.
	hasComparableTimeout := r.scope.IsFailedRerun || !r.scope.Run.HasLongerTimeout(earlierRun)
	checkConditions := r.newConditionCheck(earlierRun)
	for _, failure := range earlierRun.Failures {
		var isResolved bool
		switch canReproduce, hasSameSeed := checkConditions(failure); {
		case failure == history.Failure{} && !r.scope.IsFailedRerun:
			// The zero Failure marks a run that was killed before planning, so it identifies no test.
			isResolved = true
		case failure.Package != "" && r.scope.IsPackageRemoved(failure.Package):
			isResolved = true
		case !canReproduce || !hasComparableTimeout || isUncompared[failure.TopLevel()]:
		case !r.scope.Run.HasSamePlatform(failure, earlierRun):
		case r.failedAgain[failure]:
			isResolved = hasSameSeed || !r.report.Interrupted
		default:
			isResolved = hasSameSeed && r.hasPassed(failure, selectsAll) || selectsAll && r.isRemoved(failure)
		}
		if isResolved {
			resolvedFailures = append(resolvedFailures, failure)
		}
	}
	return resolvedFailures
}

// CountPassesWithOtherSeed counts the failed top-level tests of earlierRun that passed in the current run with a
// different seed.
func (r *Resolver) CountPassesWithOtherSeed(earlierRun history.Run) (passCount int) {
	checkConditions := r.newConditionCheck(earlierRun)
	for _, failure := range earlierRun.Failures {
		_, hasSameSeed := checkConditions(failure)
		if !hasSameSeed && failure == failure.TopLevel() && r.hasPassed(failure, true) {
			passCount++
		}
	}
	return passCount
}

// ListPassedInIsolation returns the resolvedFailures that passed with unchanged code but without the tests that
// preceded them in earlierRun. These failures may be order-dependent.
func (r *Resolver) ListPassedInIsolation(earlierRun history.Run, resolvedFailures []history.Failure) []history.Failure {
	selectsAll := r.scope.Run.SelectsSuperset(earlierRun)
	return lists.Filter(resolvedFailures, func(failure history.Failure) bool {
		u := r.units[history.FormatUnitKey(failure.Target, failure.Package)]
		contentDigest, hadPrecedingTests := earlierRun.OrderDependentDigests[failure.Key()]
		return hadPrecedingTests && u != nil && contentDigest == u.Package.ContentDigest &&
			(u.IsPartial || !selectsAll) && !r.failedAgain[failure]
	})
}

// newConditionCheck returns a function that compares the current run's options with those of a failure of earlierRun.
// It parses the flags once per unit, because a unit can have thousands of failures.
func (r *Resolver) newConditionCheck(earlierRun history.Run) func(history.Failure) (canReproduce, hasSameSeed bool) {
	currentRun, cachedResults := r.scope.Run, map[string][2]bool{}
	roundSeeds := r.report.Hosts[0].RoundSeeds
	if r.report.Interrupted && len(roundSeeds) > 0 {
		// The last round may not have run the failed test.
		roundSeeds = roundSeeds[:len(roundSeeds)-1]
	}
	if slices.Contains(roundSeeds, earlierRun.Seed) {
		currentRun.Seed, currentRun.ShuffleSeed = earlierRun.Seed, currentRun.GetShuffleSeed()
	}
	return func(failure history.Failure) (bool, bool) {
		key := history.FormatUnitKey(failure.Target, failure.Package)
		if _, isCached := cachedResults[key]; !isCached {
			usesSeed := r.units[key] != nil && r.units[key].Package.UsesSeed
			cachedResults[key] = [2]bool{
				currentRun.CanReproduce(failure, earlierRun), currentRun.HasSameSeed(earlierRun, usesSeed),
			}
		}
		return cachedResults[key][0], cachedResults[key][1]
	}
}

func (r *Resolver) hasPassed(failure history.Failure, selectsAll bool) bool {
	if failure.Test == "" {
		return selectsAll && r.isComplete[failure] && !r.failedAgain[failure] &&
			(r.report.IsStrict || !failure.IsDueToStrict())
	}
	outcome, hasResult := r.outcomes[failure]
	if !hasResult {
		// Use the top-level test's outcome: a subtest can be renamed or removed, and its name can be random.
		outcome, hasResult = r.outcomes[failure.TopLevel()]
	}
	return hasResult && outcome.WasExecuted() && !outcome.IsFailure()
}

// isRemoved reports whether the run shows that the failure's package or test no longer exists on its target.
func (r *Resolver) isRemoved(failure history.Failure) bool {
	if failure.Package == "" || !r.scope.SelectsPackage(failure.Package) {
		return false
	}
	if failure.Target == "" {
		// Only --strict records a failure without a target, and a run other than --failed discards it.
		return !r.scope.IsFailedRerun
	}
	key := history.FormatUnitKey(failure.Target, failure.Package)
	u := r.units[key]
	if u == nil {
		return r.report.Target(failure.Target).IsActive() && !r.runsOnOtherTarget[key]
	}
	isFailedTest := func(test testsource.Func) bool { return test.Name == failure.TopLevel().Test }
	return failure.Test != "" && r.isComplete[history.Failure{Target: failure.Target, Package: failure.Package}] &&
		!slices.ContainsFunc(u.Package.Tests, isFailedTest)
}

// findUncomparedFailures returns the earlierFailures that came from a comparison between targets that the current run
// did not repeat. Such a failure is recorded for both its own target and the reference target.
func (r *Resolver) findUncomparedFailures(earlierFailures []history.Failure) map[history.Failure]bool {
	targetsByTest := map[report.TestKey][]string{}
	for _, failure := range earlierFailures {
		test := report.TestKey{Package: failure.Package, Test: failure.Test}
		targetsByTest[test] = append(targetsByTest[test], failure.Target)
	}
	isUncompared := map[history.Failure]bool{}
	for _, entry := range r.report.ListUncomparedSets() {
		test := report.TestKey{Package: entry.Package, Test: entry.Test}.TopLevelKey()
		isMissing := func(target string) bool { return !r.report.Target(target).IsActive() && target != "" }
		targets := targetsByTest[test]
		if slices.Contains(targets, r.report.ReferenceTarget) && slices.ContainsFunc(targets, isMissing) {
			isUncompared[history.Failure{Target: entry.Target, Package: test.Package, Test: test.Test}] = true
		}
	}
	return isUncompared
}
