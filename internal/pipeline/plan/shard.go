package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/digest"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/pipeline/catalog"
	"github.com/gpurun/gpurun/internal/pipeline/target"
	"github.com/gpurun/gpurun/report"
)

// A shardItem is work that must stay on one shard: a group, the remaining tests of a package, or one splittable test.
// It spans all targets, so that each shard can determine which of its tests ran on no target.
type shardItem struct {
	name    string
	seconds float64
	// parent is the item that this item was merged into, or nil.
	parent     *shardItem
	shardIndex int
}

func (item *shardItem) findRoot() *shardItem {
	for item.parent != nil {
		item = item.parent
	}
	return item
}

// A partition is the disjoint sets of shardItems of a run.
type partition struct {
	itemsByName map[string]*shardItem
	// itemsByTest has the item of each test, and of each package under the test name "".
	itemsByTest map[testKey]*shardItem
}

func (p partition) getOrAddItem(name string) *shardItem {
	if p.itemsByName[name] == nil {
		p.itemsByName[name] = &shardItem{name: name}
	}
	return p.itemsByName[name].findRoot()
}

// shardIdentity is equal for all shards of one run. Reports store its digest, which includes the type and field names.
type shardIdentity struct {
	revision, config string
	labels, targets  []string
	// flags are the go test flags that determine which code runs.
	flags []string
	// tests is a digest of the selected tests, each with its shard index.
	tests string
}

// filterByShard removes the tests that are not in in.Shard. The partition depends only on the source, the targets and
// --timings, so independent hosts compute the same one.
func (p *Plan) filterByShard(in Input, evaluator *ruleEvaluator) {
	shardPartition := partition{itemsByName: map[string]*shardItem{}, itemsByTest: map[testKey]*shardItem{}}
	// In an automatic run, every host must apply the rules of every target, including those it cannot run.
	specs := lists.Map(in.Targets, func(t *target.Target) config.Target { return t.Spec })
	slices.SortFunc(specs, func(a, b config.Target) int { return strings.Compare(a.Name, b.Name) })
	costs := newCostModel(in.Timings)
	selection := ParseSelection(in.Args)
	for _, source := range in.Catalog.Sources {
		shardPartition.itemsByTest[testKey{pkg: source.Path}] = shardPartition.getOrAddItem(source.Path)
		for _, function := range source.Tests {
			key := testKey{source.Path, function.Name}
			if shardPartition.itemsByTest[key] == nil && selection.contains(function) {
				shardPartition.itemsByTest[key] = shardPartition.getOrAddItem(source.Path + " " + function.Name)
				shardPartition.itemsByTest[key].seconds = costs.estimateSeconds(key)
			}
		}
		for _, spec := range specs {
			shardPartition.mergeUnsplittableTests(evaluator, spec, source)
		}
	}
	shardPartition.assignShards(in.Shard.Count)

	isInShard := func(pkg, test string) bool {
		items := shardPartition.itemsByTest
		item := cmp.Or(items[testKey{pkg, test}], items[testKey{pkg: pkg}], &shardItem{shardIndex: 1})
		return item.findRoot().shardIndex == in.Shard.Index
	}
	p.Units = slices.DeleteFunc(p.Units, func(u *Unit) bool {
		hadTests := len(u.Tests) > 0
		u.filterTests(func(test *Test) bool { return isInShard(u.Package.Path, test.Name()) })
		return len(u.Tests) == 0 && (hadTests || !isInShard(u.Package.Path, ""))
	})
	p.ExcludedTests = lists.Filter(p.ExcludedTests, func(e report.ExcludedTest) bool {
		return isInShard(e.Package, e.Test)
	})
	planDigest := p.hashShardPlan(in, shardPartition)
	p.Shard = &report.Shard{Index: in.Shard.Index, Count: in.Shard.Count, PlanDigest: planDigest}
}

// mergeUnsplittableTests merges each test of source that has no Split setting on spec into the item of its group, or
// else of its package.
func (p partition) mergeUnsplittableTests(evaluator *ruleEvaluator, spec config.Target, source catalog.Source) {
	rules := evaluator.listMatchingRules(spec, source.Path, source.Dir)
	for _, function := range source.Tests {
		process := evaluator.applyRules(spec, rules, function, allAndSubtestRules).Process
		testItem := p.itemsByTest[testKey{source.Path, function.Name}]
		if testItem == nil || process.Split {
			continue
		}
		parentItem := p.getOrAddItem(source.Path)
		if process.Group != "" {
			parentItem = p.getOrAddItem("group " + process.Group)
		}
		testItem = testItem.findRoot()
		if testItem != parentItem {
			parentItem.seconds += testItem.seconds
			testItem.parent = parentItem
		}
	}
}

func (p partition) assignShards(shardCount int) {
	isRoot := func(item *shardItem) bool { return item.parent == nil }
	rootItems := lists.Filter(slices.Collect(maps.Values(p.itemsByName)), isRoot)
	slices.SortFunc(rootItems, func(a, b *shardItem) int {
		return cmp.Or(cmp.Compare(b.seconds, a.seconds), strings.Compare(a.name, b.name))
	})
	weights := lists.Map(rootItems, func(item *shardItem) float64 { return item.seconds })
	for i, bin := range assignBins(weights, shardCount) {
		rootItems[i].shardIndex = bin + 1
	}
}

// hashShardPlan returns a digest that distinguishes hosts whose shards do not form one run, even if their partitions
// are equal, because they had different source or selected different targets.
func (p *Plan) hashShardPlan(in Input, shardPartition partition) string {
	var targets, tests []string
	for _, t := range p.Targets {
		if t.IsSelected {
			targets = append(targets, t.Name)
		}
	}
	for key, item := range shardPartition.itemsByTest {
		tests = append(tests, fmt.Sprint(key, item.findRoot().shardIndex))
	}
	return digest.HashValue(shardIdentity{
		revision: in.Catalog.Revision, config: in.Config.Text,
		labels: lists.SortUnique(in.IncludeLabels, in.OnlyLabels), targets: lists.SortUnique(targets),
		flags: lists.SortUnique(in.Args.WithOnlyFlags("tags", "short", "run", "skip").FormatFlags()),
		tests: digest.HashStrings(lists.SortUnique(tests)...),
	})
}

// A costModel has the test durations from an earlier report, summed over all targets.
type costModel struct {
	testSeconds map[testKey]float64
	// overheadSeconds has each package's time outside tests, divided by its test count.
	overheadSeconds map[string]float64
	meanSeconds     float64
}

func newCostModel(timings *report.Report) costModel {
	c := costModel{testSeconds: map[testKey]float64{}, overheadSeconds: map[string]float64{}}
	if timings == nil {
		return c
	}
	for _, process := range timings.Processes {
		c.overheadSeconds[process.Package] += process.Seconds
	}
	countedSharedRuns := map[testKey]bool{}
	for _, result := range timings.Results {
		key := testKey{result.Package, result.Test}
		if !result.IsTopLevel() || result.IsShared && countedSharedRuns[key] {
			continue
		}
		c.testSeconds[key] += result.Seconds
		c.overheadSeconds[result.Package] -= result.Seconds
		countedSharedRuns[key] = countedSharedRuns[key] || result.IsShared
	}
	// Summing integer milliseconds makes the total independent of map iteration order.
	var totalMilliseconds int64
	testCounts := map[string]int{}
	for key, seconds := range c.testSeconds {
		totalMilliseconds += int64(seconds * 1000)
		testCounts[key.pkg]++
	}
	for pkg, testCount := range testCounts {
		c.overheadSeconds[pkg] = max(0, c.overheadSeconds[pkg]) / float64(testCount)
	}
	c.meanSeconds = float64(totalMilliseconds) / 1000 / float64(max(1, len(c.testSeconds)))
	return c
}

// estimateSeconds returns the cost of the test key, or the mean cost if the report does not have that test.
func (c costModel) estimateSeconds(key testKey) float64 {
	if seconds, found := c.testSeconds[key]; found {
		return minTestSeconds + seconds + c.overheadSeconds[key.pkg]
	}
	return minTestSeconds + c.meanSeconds
}
