package plan

import (
	"slices"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/gotool/cgodeps"
	"github.com/gpurun/gpurun/internal/gotool/testsource"
	"github.com/gpurun/gpurun/internal/pipeline/catalog"
	"github.com/gpurun/gpurun/internal/pipeline/target"
	"github.com/gpurun/gpurun/report"
)

func (p *Plan) addUnits(evaluator *ruleEvaluator, t *target.Target, packages []*catalog.Package) {
	selection := ParseSelection(t.Args)
	includesPackage := evaluator.config.CompilePackagePatterns(t.Spec.Packages)
	for _, pkg := range packages {
		if !includesPackage(pkg.Path, pkg.Dir) {
			reason := "not among the packages of target " + t.Name
			excludedPackage := ExcludedPackage{Target: t.Name, Package: pkg.Path, Reason: reason}
			p.ExcludedPackages = append(p.ExcludedPackages, excludedPackage)
			continue
		}
		u := &Unit{Target: t, Package: pkg}
		rules := evaluator.listMatchingRules(t.Spec, pkg.Path, pkg.Dir)
		u.defaults = evaluator.resolveTest(u, rules, testsource.Func{}, packageAndFileRules)
		u.Skip = u.defaults.Skip
		u.NeedsBuild = u.Skip == nil && len(pkg.Tests) == 0
		for _, function := range pkg.Tests {
			test := evaluator.resolveTest(u, rules, function, allRules)
			test.IsBenchmarkOrFuzz = selection.isBenchmarkOrFuzz(function)
			if selection.contains(function) {
				u.Tests = append(u.Tests, test)
			}
			// Only package-level or file-level rules can skip a package's build.
			u.NeedsBuild = u.NeedsBuild || test.Skip == nil ||
				evaluator.resolveTest(u, rules, function, packageAndFileRules).Skip == nil
		}
		if u.isUnlinkable() && len(u.Tests) == 0 {
			// There is no skipped test to report the reason.
			p.Notes = append(p.Notes, Note{Kind: NotCompiled, Subject: pkg.Path + " " + pkg.UnlinkableReason})
		}
		p.Units = append(p.Units, u)
	}
}

// isUnlinkable reports whether the unit is skipped because another backend's library is missing. A package without
// tests is never linked, so it is still compiled if its headers are present.
func (u *Unit) isUnlinkable() bool {
	isHeader := func(dependency cgodeps.MissingDependency) bool { return dependency.Kind == cgodeps.Header }
	isHeaderMissing := slices.ContainsFunc(u.Package.MissingDependencies, isHeader)
	return u.Package.UnlinkableReason != "" && !u.Package.IsBackendLibraryMissing &&
		(u.Package.HasTestFiles || isHeaderMissing)
}

// disableUnbuildableTargets marks an automatically selected target as unavailable if its build needs a C header or
// library that the host does not have. If the dependency is also missing on cpu, the build fails, as under go test.
func (p *Plan) disableUnbuildableTargets() {
	var missingCPUDependencies []cgodeps.MissingDependency
	for _, u := range p.Units {
		if !u.Target.NeedsDevice() {
			missingCPUDependencies = append(missingCPUDependencies, u.Package.MissingDependencies...)
		}
	}
	for _, u := range slices.Clone(p.Units) {
		t := u.Target
		if !u.NeedsBuild || !t.IsAutomatic() || !t.NeedsDevice() || !slices.Contains(p.Targets, t) {
			continue
		}
		dependency, found := lists.Find(u.Package.MissingDependencies, func(dependency cgodeps.MissingDependency) bool {
			return u.Package.IsBackendLibraryMissing || !slices.Contains(missingCPUDependencies, dependency)
		})
		if found {
			p.replaceTarget(t, t.WithMissingDependency(dependency, u.Package.Path))
		}
	}
}

// replaceTarget replaces oldTarget with an unavailable replacement, and removes the units of oldTarget.
func (p *Plan) replaceTarget(oldTarget, replacement *target.Target) {
	p.Targets = slices.Clone(p.Targets)
	p.Targets[slices.Index(p.Targets, oldTarget)] = replacement
	p.Units = slices.DeleteFunc(p.Units, func(u *Unit) bool { return u.Target == oldTarget })
	p.ExcludedPackages = slices.DeleteFunc(p.ExcludedPackages, func(excludedPackage ExcludedPackage) bool {
		return excludedPackage.Target == oldTarget.Name
	})
}

// A testKey identifies a top-level test, independent of the target.
type testKey struct{ pkg, test string }

// recordExcludedTests adds the selected tests that are in no unit to p.ExcludedTests.
func (p *Plan) recordExcludedTests(c *catalog.Catalog) {
	activeTargets := target.FilterActive(p.Targets)
	var candidates []report.ExcludedTest
	for _, t := range activeTargets {
		for _, pkg := range c.Packages[t.Name] {
			candidates = append(candidates, p.listExcludedPackageTests(t, pkg)...)
		}
	}
	for _, t := range activeTargets {
		candidates = append(candidates, c.UnbuiltTests[t.Name]...)
	}
	if len(candidates) == 0 {
		return
	}
	visitedTests := map[testKey]bool{}
	for _, u := range p.Units {
		for _, test := range u.Package.Tests {
			visitedTests[testKey{u.Package.Path, test.Name}] = true
		}
	}
	selections := lists.Map(activeTargets, func(t *target.Target) Selection { return ParseSelection(t.Args) })
	for _, candidate := range candidates {
		key := testKey{candidate.Package, candidate.Test}
		selectsCandidate := func(s Selection) bool { return s.contains(testsource.Func{Name: candidate.Test}) }
		if !visitedTests[key] && slices.ContainsFunc(selections, selectsCandidate) {
			p.ExcludedTests = append(p.ExcludedTests, candidate)
			visitedTests[key] = true
		}
	}
}

func (p *Plan) listExcludedPackageTests(t *target.Target, pkg *catalog.Package) []report.ExcludedTest {
	excludedPackage, found := lists.Find(p.ExcludedPackages, func(e ExcludedPackage) bool {
		return e.Target == t.Name && e.Package == pkg.Path
	})
	if !found {
		return nil
	}
	var tests []report.ExcludedTest
	for _, test := range pkg.Tests {
		if test.Kind != testsource.Benchmark {
			tests = append(tests, report.ExcludedTest{
				Package: pkg.Path, Test: test.Name, Reason: excludedPackage.Reason,
			})
		}
	}
	return tests
}
