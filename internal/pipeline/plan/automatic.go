package plan

// This file selects the targets on which each package runs in an automatic run. With explicitly requested targets,
// every package runs on every target.

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/pipeline/catalog"
	"github.com/gpurun/gpurun/internal/pipeline/target"
	"github.com/gpurun/gpurun/internal/store/history"
)

// removeRedundantUnits removes the units that would only repeat another unit's code.
func (p *Plan) removeRedundantUnits(in Input) {
	activeTargets := target.FilterActive(p.Targets)
	if in.BuildOnly || len(activeTargets) < 2 || !activeTargets[0].IsInAutomaticRun() {
		return
	}
	unitsByPackage := map[string][]*Unit{}
	for _, u := range p.Units {
		unitsByPackage[u.Package.Path] = append(unitsByPackage[u.Package.Path], u)
	}
	targetCounts := countTargetsByPackage(in.Catalog, activeTargets)
	reasons := map[*Unit]string{}
	runOnceCount := 0
	failedUnits := map[string]bool{}
	for _, failure := range in.Failures {
		failedUnits[history.FormatUnitKey(failure.Target, failure.Package)] = true
	}
	for path, units := range unitsByPackage {
		primaryUnit := slices.MaxFunc(units, compareSuitability)
		otherUnits := lists.Filter(units, func(u *Unit) bool { return u != primaryUnit })
		switch {
		case len(otherUnits) == 0:
		case slices.ContainsFunc(otherUnits, func(u *Unit) bool { return failedUnits[u.Key()] }):
			// --failed reruns a failure on its original target, even if that unit is now redundant.
		case targetCounts[path] < len(activeTargets) || dependsOnTarget(units):
			if u, reason := findLinkedUnitOnCPU(units); u != nil {
				reasons[u] = reason
			}
		case !in.mayShareRun(primaryUnit):
			// If mayShareRun is true, shareRuns instead gives the package one run that needs no device.
			for _, u := range otherUnits {
				reasons[u] = "it does not depend on the target, so it runs once, on " + primaryUnit.Target.Name
			}
			if len(primaryUnit.Tests) > 0 {
				runOnceCount++
			}
		}
	}
	p.Units = slices.DeleteFunc(p.Units, func(u *Unit) bool {
		reason, isRedundant := reasons[u]
		if isRedundant {
			excludedPackage := ExcludedPackage{
				Target: u.Target.Name, Package: u.Package.Path, Reason: reason, RunsOnOtherTarget: true,
			}
			p.ExcludedPackages = append(p.ExcludedPackages, excludedPackage)
		}
		return isRedundant
	})
	if runOnceCount > 0 && !in.ChangedOnly && !in.FailedOnly {
		names := lists.Map(activeTargets, func(t *target.Target) string { return t.Name })
		p.Notes = append(p.Notes, Note{Kind: RunsOnce, PackageCount: runOnceCount, Subject: strings.Join(names, ",")})
	}
}

// countTargetsByPackage returns, for each import path, the number of targets whose tags select any of its files.
func countTargetsByPackage(c *catalog.Catalog, targets []*target.Target) map[string]int {
	counts := map[string]int{}
	for _, t := range targets {
		for _, pkg := range c.Packages[t.Name] {
			counts[pkg.Path]++
		}
	}
	return counts
}

// dependsOnTarget reports whether the code, the config or a rule distinguishes the units of one package.
func dependsOnTarget(units []*Unit) bool {
	firstUnit := units[0]
	settingsDigest := firstUnit.hashSettings()
	return slices.ContainsFunc(units, func(u *Unit) bool {
		return !u.Package.IgnoresTargetName || u.Package.CodeDigest != firstUnit.Package.CodeDigest ||
			u.Target.Spec.AllowFailure != firstUnit.Target.Spec.AllowFailure || u.hasCapabilityInEnv() ||
			slices.ContainsFunc(u.Tests, isRequested) || u != firstUnit && u.hashSettings() != settingsDigest
	})
}

func isRequested(test *Test) bool { return test.isRequested && test.Skip == nil }

// compareSuitability orders the units of a package by how likely the package is to use each target's device. The
// maximum determines which device is leased and monitored.
func compareSuitability(a, b *Unit) int {
	getScore := func(u *Unit) int {
		switch t := u.Target; {
		case !t.NeedsDevice():
			return 0
		case slices.Contains(u.Package.Backends, t.Backend):
			return 4
		case len(t.Spec.HiddenBackends) > 0:
			// The package may use a device that this target hides.
			return 1
		case !t.Devices[0].IsSoftware:
			return 3
		}
		return 2
	}
	return cmp.Or(cmp.Compare(getScore(a), getScore(b)), cmp.Compare(a.Target.Evidence.Kind, b.Target.Evidence.Kind))
}

// findLinkedUnitOnCPU returns the cpu unit of a package that links a backend in every build, and the reason to remove
// it, if cpu has no specific code or settings for the package. Such code is not expected to work with devices hidden.
// If a rule requests some tests on cpu, it filters the unit to those tests and returns nil.
func findLinkedUnitOnCPU(units []*Unit) (*Unit, string) {
	u, found := lists.Find(units, func(u *Unit) bool { return !u.Target.NeedsDevice() })
	if !found || len(u.Package.Backends) == 0 || u.Package.MayCallAgree {
		return nil, ""
	}
	spec := u.Target.Spec
	hasSameCode := func(otherUnit *Unit) bool {
		return otherUnit != u && otherUnit.Package.CodeDigest == u.Package.CodeDigest &&
			!otherUnit.Target.Spec.AllowFailure
	}
	otherUnit, found := lists.Find(units, hasSameCode)
	if !found || len(spec.SpecificVariables)+len(spec.UnsetVariables)+len(spec.Flags)+len(spec.Wrapper) > 0 {
		return nil, ""
	}
	if slices.ContainsFunc(u.Tests, isRequested) {
		u.filterTests(isRequested)
		return nil, ""
	}
	const format = "it links %s's library in every build, so it runs on %s"
	return u, fmt.Sprintf(format, u.Package.Backends[0], otherUnit.Target.Name)
}
