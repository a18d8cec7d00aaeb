package plan

import (
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/base/digest"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/suggest"
	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/config/expr"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/pipeline/catalog"
	"github.com/gpurun/gpurun/internal/pipeline/target"
	"github.com/gpurun/gpurun/report"
)

// applyFilters applies --only, --failed and --shard, and then sets each unit's InputDigest and Measurements. The tests
// that are filtered out have no result.
func (p *Plan) applyFilters(in Input, evaluator *ruleEvaluator) {
	p.reportUnknownLabels(slices.Concat(in.IncludeLabels, in.OnlyLabels))
	if len(in.OnlyLabels) > 0 {
		p.filterByLabels(in, evaluator)
	}
	if in.FailedOnly {
		p.filterByFailures(in)
	}
	if in.Shard.Count > 0 {
		p.filterByShard(in, evaluator)
	}
	if in.BuildOnly {
		return
	}
	settingsDigests := map[*target.Target]string{}
	for _, t := range p.Targets {
		settingsDigests[t] = hashTargetSettings(t, p.Targets, in.Options)
	}
	for _, u := range p.Units {
		u.InputDigest = u.hashInputs(settingsDigests[u.Target])
		u.Measurements = in.Measurements[u.Key()]
	}
}

// filterTests removes the tests for which isSelected returns false, and returns their count. isSelected may also
// receive u.defaults, an unnamed test that represents the package.
func (u *Unit) filterTests(isSelected func(*Test) bool) (removedCount int) {
	selectedTests := lists.Filter(u.Tests, isSelected)
	removedCount = len(u.Tests) - len(selectedTests)
	u.IsBuildOnly = u.IsBuildOnly || len(selectedTests) == 0 && (removedCount > 0 || !isSelected(u.defaults))
	u.IsPartial = u.IsPartial || removedCount > 0
	u.Tests = selectedTests
	return removedCount
}

// reportUnknownLabels adds a note for each of requestedLabels that no test has. That is not an error, since a label may
// have no tests on this platform.
func (p *Plan) reportUnknownLabels(requestedLabels []string) {
	if len(requestedLabels) == 0 {
		return
	}
	var labels []string
	for _, u := range p.Units {
		for _, test := range u.Tests {
			labels = append(labels, test.Labels...)
		}
	}
	labels = lists.SortUnique(labels)
	for _, label := range lists.RemoveDuplicates(requestedLabels) {
		if !slices.Contains(labels, label) {
			suggestion := suggest.FindNearestName(label, labels)
			p.Notes = append(p.Notes, Note{Kind: UnknownLabel, Subject: label, Suggestion: suggestion})
		}
	}
}

func (p *Plan) filterByLabels(in Input, evaluator *ruleEvaluator) {
	hasRequestedLabel := func(test *Test) bool {
		return slices.ContainsFunc(test.Labels, func(label string) bool {
			return slices.Contains(in.OnlyLabels, label)
		})
	}
	for _, u := range p.Units {
		u.filterTests(hasRequestedLabel)
	}
	// A labeled test that no target builds stays in ExcludedTests, so that it is not omitted silently.
	labeledTests := map[testKey]bool{}
	for _, source := range in.Catalog.Sources {
		if !slices.ContainsFunc(p.ExcludedTests, func(e report.ExcludedTest) bool { return e.Package == source.Path }) {
			continue
		}
		for _, spec := range in.Config.Targets {
			rules := evaluator.listMatchingRules(spec, source.Path, source.Dir)
			for _, function := range source.Tests {
				if hasRequestedLabel(evaluator.applyRules(spec, rules, function, allRules)) {
					labeledTests[testKey{source.Path, function.Name}] = true
				}
			}
		}
	}
	p.ExcludedTests = lists.Filter(p.ExcludedTests, func(e report.ExcludedTest) bool {
		return labeledTests[testKey{e.Package, e.Test}]
	})
}

// trackedSettings is the target and command-line settings that --changed compares.
type trackedSettings struct {
	env                             []config.Variable
	unsetVariables, wrapper         []string
	tags, deviceIDs, hiddenBackends []string
	capabilities                    expr.Capabilities
	goSettings                      gocmd.Settings
	flags                           []string
	includeLabels, onlyLabels       []string
	shard                           report.Shard
	testTimeout                     time.Duration
	sanitizer                       string
	isolate, split, isStrict        bool
	failFlaky                       bool
}

func hashTargetSettings(t *target.Target, targets []*target.Target, o Options) string {
	return digest.HashValue(trackedSettings{
		env: t.Spec.Env, unsetVariables: t.Spec.UnsetVariables, wrapper: t.Wrapper,
		tags: t.Tags, deviceIDs: t.DeviceIDs(), hiddenBackends: t.ListHiddenBackends(targets),
		capabilities: t.Capabilities, goSettings: t.GoSettings,
		flags:         t.Args.WithoutFlags("v", "json", "shuffle", "p").FormatFlags(),
		includeLabels: lists.SortUnique(o.IncludeLabels), onlyLabels: lists.SortUnique(o.OnlyLabels), shard: o.Shard,
		testTimeout: o.TestTimeout, sanitizer: o.Sanitize, isolate: o.Isolate, split: o.Split, isStrict: o.IsStrict,
		failFlaky: o.FailFlaky,
	})
}

// trackedInputs is the unit inputs that --changed compares.
type trackedInputs struct {
	settingsDigest, contentDigest, testdataDigest, testsDigest, setupDigest string
	dynamicCapabilities                                                     expr.Capabilities
	isBuildOnly, isCompared                                                 bool
}

func (u *Unit) hashInputs(settingsDigest string) string {
	return digest.HashValue(trackedInputs{
		settingsDigest: settingsDigest, contentDigest: u.Package.ContentDigest,
		testdataDigest: u.Package.TestdataDigest, dynamicCapabilities: u.Package.DynamicCapabilities,
		testsDigest: digest.HashStrings(lists.Map(u.Tests, (*Test).formatSignature)...), isBuildOnly: u.IsBuildOnly,
		isCompared: u.IsCompared, setupDigest: u.setupDigest,
	})
}

func (p *Plan) filterByChanges(in Input) {
	isChanged := func(u *Unit) bool { return !in.UnchangedUnits[u.Key()] || u.FailedStep != "" }
	changedPackages := map[string]bool{}
	for _, u := range lists.Filter(p.Units, isChanged) {
		changedPackages[u.Package.Path] = true
	}
	p.Units = slices.DeleteFunc(p.Units, func(u *Unit) bool {
		// --strict checks whether a test ran on any target, so it needs results from all targets, as does a value
		// comparison.
		needsAllTargets := in.IsStrict || u.RecordsValues
		isSelected := isChanged(u) || len(u.MissingTests) > 0 || needsAllTargets && changedPackages[u.Package.Path]
		if !isSelected {
			p.recordUnselectedTests(u, len(u.Tests))
		}
		return !isSelected
	})
	if !in.IsStrict {
		// The excluded tests of an unchanged package are omitted from the output too.
		isBuilt := map[string]bool{}
		for _, packages := range in.Catalog.Packages {
			for _, pkg := range packages {
				isBuilt[pkg.Path] = true
			}
		}
		p.ExcludedTests = lists.Filter(p.ExcludedTests, func(e report.ExcludedTest) bool {
			return changedPackages[e.Package] || !isBuilt[e.Package]
		})
	}
}

// recordUnselectedTests records that --failed or --changed removed testCount tests from u.
func (p *Plan) recordUnselectedTests(u *Unit, testCount int) {
	p.UnselectedCount += testCount
	p.FilteredTargets[u.Target.Name] = p.FilteredTargets[u.Target.Name] || testCount > 0
}

// findSource returns the entry of c.Sources for importPath.
func findSource(c *catalog.Catalog, importPath string) (catalog.Source, bool) {
	return lists.Find(c.Sources, func(source catalog.Source) bool { return source.Path == importPath })
}
