package reporter

import (
	"maps"
	"slices"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/pipeline/plan"
	"github.com/gpurun/gpurun/internal/store/history"
	"github.com/gpurun/gpurun/report"
)

// This file derives the history records that --failed and --changed use.

// ListPendingFailures returns one failure for each unit of p that runs tests. The history stores them until the run
// ends.
func ListPendingFailures(p *plan.Plan) []history.Failure {
	var failures []history.Failure
	for _, u := range p.Units {
		if !u.IsBuildOnly {
			failures = append(failures, history.Failure{Target: u.Target.Name, Package: u.Package.Path})
		}
	}
	return failures
}

// listStrictFailures lists the tests that failed the checks of --strict.
func (o Outcome) listStrictFailures() []history.Failure {
	if !o.Report.IsStrict {
		return nil
	}
	tests := lists.Map(o.Report.ListUnexecutedTests(), report.ExcludedTest.TestKey)
	for _, entry := range o.Report.ListStrictUncomparedSets() {
		tests = append(tests, report.TestKey{Package: entry.Package, Test: entry.Test})
	}
	return lists.Map(tests, func(test report.TestKey) history.Failure {
		return history.Failure{Package: test.Package, Test: test.TopLevelKey().Test}
	})
}

// ListFailures lists the failures of the run of p. It omits missing targets, because rerunning tests cannot resolve
// them.
func (o Outcome) ListFailures(p *plan.Plan) []history.Failure {
	failures := o.listStrictFailures()
	if len(o.Report.Errors) > 0 {
		// A run error cannot be attributed to a unit, so every unit counts as failed.
		failures = append(failures, ListPendingFailures(p)...)
	}
	hasFailingResult := map[string]bool{}
	for _, result := range o.Report.Results {
		if !result.Outcome.IsFailure() {
			continue
		}
		if result.Package == report.SetupPackage {
			failures = append(failures, listSetupFailures(p, result.Target)...)
			continue
		}
		hasFailingResult[history.FormatUnitKey(result.Target, result.Package)] = true
		failures = append(failures, o.listResultFailures(result)...)
	}
	for _, u := range p.Units {
		if o.Units[u].IsIncomplete && !hasFailingResult[u.Key()] {
			failures = append(failures, history.Failure{Target: u.Target.Name, Package: u.Package.Path})
		}
	}
	for _, t := range p.Targets {
		if o.Report.FailsForUnusedDevice(t.Name) {
			failures = append(failures, history.Failure{Target: t.Name})
		}
	}
	return lists.RemoveDuplicates(failures)
}

// listResultFailures returns the failures that make --failed reproduce the failed result.
func (o Outcome) listResultFailures(result *report.Result) []history.Failure {
	failure := history.Failure{Target: result.Target, Package: result.Package, Test: result.Test}
	failures := []history.Failure{failure}
	if o.Report.DependsOnOtherTests(result) {
		failures = append(failures, history.Failure{Target: result.Target, Package: result.Package})
	}
	for _, v := range report.AllValueSets(result) {
		// Reproducing a value mismatch requires a rerun on the reference target too.
		if v.ReferenceTarget != "" {
			failure.Target = v.ReferenceTarget
			return append(failures, failure.TopLevel())
		}
	}
	return failures
}

// PartitionFailuresBySeed sets record.Run.Seed to the seed of the earliest --stress round in which a test that uses
// the seed failed. It moves the failures that need another round's seed from record.Run to record.FailuresBySeed.
func (o Outcome) PartitionFailuresBySeed(record *history.Result) {
	roundSeeds := o.Report.Hosts[0].RoundSeeds
	if len(roundSeeds) == 0 {
		return
	}
	packages := o.Report.IndexPackages()
	failuresBySeed := map[uint64][]history.Failure{}
	hasSeed := map[history.Failure]bool{}
	for _, result := range report.ListDirectFailures(o.Report.Results) {
		if packages[result.Package].UsesSeed {
			failures := o.listResultFailures(result)
			failures = append(failures, failures[0].TopLevel())
			seed := o.Report.GetFailureSeed(result)
			failuresBySeed[seed] = append(failuresBySeed[seed], failures...)
			for _, failure := range failures {
				hasSeed[failure] = true
			}
		}
	}
	firstSeed, found := lists.Find(roundSeeds, func(seed uint64) bool { return failuresBySeed[seed] != nil })
	if !found {
		return
	}
	failuresBySeed[firstSeed] = append(failuresBySeed[firstSeed],
		lists.Filter(record.Run.Failures, func(failure history.Failure) bool { return !hasSeed[failure] })...)
	for seed, failures := range failuresBySeed {
		failuresBySeed[seed] = lists.RemoveDuplicates(failures)
	}
	record.Run.Seed, record.Run.Failures = firstSeed, failuresBySeed[firstSeed]
	delete(failuresBySeed, firstSeed)
	record.FailuresBySeed = failuresBySeed
}

// listSetupFailures returns the failures that make --failed repeat a failed step or teardown of targetName.
func listSetupFailures(p *plan.Plan, targetName string) (failures []history.Failure) {
	for _, u := range p.Units {
		if u.Target.Name == targetName && len(u.Package.SetupSteps) > 0 {
			failures = append(failures, history.Failure{Target: targetName, Package: u.Package.Path})
		}
	}
	if len(failures) == 0 {
		// The packages that need the step are unknown, as in a run that was killed before planning.
		return []history.Failure{{}}
	}
	return failures
}

// MapOrderDependentDigests returns the value of history.Run.OrderDependentDigests for the run of p.
func (o Outcome) MapOrderDependentDigests(p *plan.Plan) map[string]string {
	units := map[string]*plan.Unit{}
	for _, u := range p.Units {
		units[u.Key()] = u
	}
	digests := map[string]string{}
	for _, result := range o.Report.Results {
		if result.Outcome != report.Fail || !result.IsTopLevel() || result.Package == report.SetupPackage {
			continue
		}
		failure := history.Failure{Target: result.Target, Package: result.Package, Test: result.Test}
		u := units[history.FormatUnitKey(result.Target, result.Package)]
		if len(u.Tests) > 0 && u.Tests[0].Name() != result.Test {
			digests[failure.Key()] = u.Package.ContentDigest
		}
	}
	return digests
}

// ListCompletedUnits returns the units that ran to completion, whether or not they passed.
func (o Outcome) ListCompletedUnits() []*plan.Unit {
	return lists.Filter(slices.Collect(maps.Keys(o.Units)), func(u *plan.Unit) bool { return !o.Units[u].IsIncomplete })
}

// ListPassedUnits returns the units that --changed may skip while their inputs are unchanged.
func (o Outcome) ListPassedUnits() []*plan.Unit {
	if len(o.Report.Errors) > 0 || o.Report.Interrupted {
		return nil
	}
	needsRerun := map[string]bool{}
	for _, failure := range o.listStrictFailures() {
		needsRerun[failure.Package] = true
	}
	// Otherwise two targets could pass in separate runs and never be compared.
	for _, entry := range o.Report.ListUncomparedSets() {
		needsRerun[entry.Package] = true
	}
	return lists.Filter(o.ListCompletedUnits(), func(u *plan.Unit) bool {
		return !o.Units[u].Failed && !needsRerun[u.Package.Path] && !o.Report.FailsForUnusedDevice(u.Target.Name)
	})
}

// CollectMeasurements returns the measurements of each unit that ran, by unit key.
func (o Outcome) CollectMeasurements() map[string]history.Measurements {
	measurements := map[string]history.Measurements{}
	for u, outcome := range o.Units {
		if len(outcome.Measurements.TestSeconds) > 0 || outcome.Measurements.StartupSeconds > 0 {
			measurements[u.Key()] = outcome.Measurements
		}
	}
	return measurements
}
