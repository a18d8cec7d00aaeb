package plan

import (
	"slices"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/gotool/testsource"
	"github.com/gpurun/gpurun/internal/pipeline/catalog"
	"github.com/gpurun/gpurun/internal/pipeline/target"
	"github.com/gpurun/gpurun/internal/store/history"
	"github.com/gpurun/gpurun/report"
)

// requireFailedTargets marks an unavailable target as selected, which makes the run incomplete, if and only if failures
// has an entry for it.
func (p *Plan) requireFailedTargets(failures []history.Failure) {
	for _, t := range p.Targets {
		isRequired := slices.ContainsFunc(failures, func(f history.Failure) bool {
			return f.Target == t.Name || f.Target == "" && t.IsSelected
		})
		if t.Unavailability != nil && t.IsSelected != isRequired {
			updatedTarget := *t
			updatedTarget.IsSelected = isRequired
			p.replaceTarget(t, &updatedTarget)
		}
	}
}

// A failureSet is the failures of an earlier run. An entry with an empty field matches any value of that field.
type failureSet map[history.Failure]bool

func (s failureSet) contains(targetName, pkg, test string) bool {
	return s[history.Failure{Target: targetName, Package: pkg, Test: test}] ||
		s[history.Failure{Package: pkg, Test: test}] ||
		s[history.Failure{Target: targetName, Package: pkg}] ||
		s[history.Failure{Package: pkg}] ||
		s[history.Failure{Target: targetName}] ||
		s[history.Failure{}]
}

func (p *Plan) filterByFailures(in Input) {
	failures := lists.RemoveDuplicates(lists.Map(in.Failures, history.Failure.TopLevel))
	if len(failures) == 0 {
		p.Notes = append(p.Notes, Note{Kind: NoEarlierFailures})
	}
	selectedFailures := failureSet{}
	failedTargets := map[string]bool{}
	for _, failure := range failures {
		if in.IsStrict && failure.Package != "" {
			// --strict checks whether a test ran on any target, so it needs results from all targets.
			failure.Target = ""
		}
		selectedFailures[failure] = true
		failedTargets[failure.Target] = true
	}
	for _, u := range p.Units {
		hasFailed := func(test *Test) bool {
			return selectedFailures.contains(u.Target.Name, u.Package.Path, test.Name())
		}
		p.recordUnselectedTests(u, u.filterTests(hasFailed))
	}
	// A target that had no failure is not built.
	if len(failures) > 0 && !failedTargets[""] {
		p.Units = lists.Filter(p.Units, func(u *Unit) bool { return failedTargets[u.Target.Name] })
	}
	p.ExcludedTests = lists.Filter(p.ExcludedTests, func(e report.ExcludedTest) bool {
		return selectedFailures[history.Failure{Package: e.Package, Test: e.Test}]
	})
	for _, failure := range failures {
		p.recordMissingTest(failure, in.Catalog)
	}
}

// recordMissingTest adds the test of failure to MissingTests if its target no longer has it, so that a removed test is
// not reported as fixed.
func (p *Plan) recordMissingTest(failure history.Failure, c *catalog.Catalog) {
	source, isListed := findSource(c, failure.Package)
	isFailedTest := func(test testsource.Func) bool { return test.Name == failure.Test }
	if failure.Test == "" || !isListed && !c.MatchesPatterns(failure.Package) {
		return
	}
	// A test that failed --strict may be excluded from every target's build, so only the source is checked.
	if failure.Target == "" && slices.ContainsFunc(source.Tests, isFailedTest) {
		return
	}
	t, isActive := lists.Find(target.FilterActive(p.Targets), func(t *target.Target) bool {
		return t.Name == failure.Target || failure.Target == ""
	})
	if !isActive {
		return
	}
	u, found := lists.Find(p.Units, func(u *Unit) bool { return u.Target == t && u.Package.Path == failure.Package })
	if !found {
		u = &Unit{Target: t, Package: &catalog.Package{Path: failure.Package, Dir: source.Dir}, defaults: &Test{}}
		u.IsBuildOnly = true
		p.Units = append(p.Units, u)
	}
	if !slices.ContainsFunc(u.Package.Tests, isFailedTest) && !slices.Contains(u.MissingTests, failure.Test) {
		u.MissingTests = append(u.MissingTests, failure.Test)
	}
}
