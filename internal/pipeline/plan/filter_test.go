package plan

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gpurun/gpurun/internal/pipeline/catalog"
	"github.com/gpurun/gpurun/internal/store/history"
	"github.com/gpurun/gpurun/report"
)

func newTwoPackageFixture() fixture {
	packages := []catalog.Package{newPackage("a", "A", "B: label slow"), newPackage("b", "A")}
	return fixture{devices: newGPUs(8), packages: packages}
}

func TestOnlyLabelsBuildsUnselectedPackages(t *testing.T) {
	p := makePlan(t, newTwoPackageFixture().newInput(t, Options{OnlyLabels: []string{"slow"}}))
	assertUnits(t, p, "cuda a: [B]", "cuda b: compiles", "cpu a: [B]", "cpu b: compiles")
}

func TestFailedOnlySelectsFailures(t *testing.T) {
	cases := []struct {
		name    string
		failure history.Failure
		want    []string
	}{
		{
			"test failure selects the test on its target",
			history.Failure{Target: "cuda", Package: "a", Test: "B"},
			[]string{"cuda a: [B]", "cuda b: compiles"},
		},
		{
			"subtest failure selects its top-level test",
			history.Failure{Target: "cuda", Package: "a", Test: "B/x"},
			[]string{"cuda a: [B]", "cuda b: compiles"},
		},
		{
			"package failure selects all its tests",
			history.Failure{Target: "cpu", Package: "a"},
			[]string{"cpu a: [A,B]", "cpu b: compiles"},
		},
		{
			"target failure selects all its packages",
			history.Failure{Target: "cuda"},
			[]string{"cuda a: [A,B]", "cuda b: [A]"},
		},
		{
			"--strict failure selects the test on every target",
			history.Failure{Package: "b", Test: "A"},
			[]string{"cuda a: compiles", "cuda b: [A]", "cpu a: compiles", "cpu b: [A]"},
		},
		{
			"run killed before planning selects all tests",
			history.Failure{},
			[]string{"cuda a: [A,B]", "cuda b: [A]", "cpu a: [A,B]", "cpu b: [A]"},
		},
		{
			"deleted package is reported as missing",
			history.Failure{Target: "cpu", Package: "deleted", Test: "A"},
			[]string{"cpu a: compiles", "cpu b: compiles", "cpu deleted: unbuilt ?A"},
		},
		{
			"package outside the patterns is ignored",
			history.Failure{Target: "cpu", Package: "other", Test: "A"},
			[]string{"cpu a: compiles", "cpu b: compiles"},
		},
		{
			"deleted test is reported as missing",
			history.Failure{Target: "cpu", Package: "b", Test: "Deleted"},
			[]string{"cpu a: compiles", "cpu b: compiles ?Deleted"},
		},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			in := newTwoPackageFixture().newInput(t, Options{FailedOnly: true})
			in.Failures = []history.Failure{c.failure}
			assertUnits(t, makePlan(t, in), c.want...)
		})
	}
}

func TestChangedOnlySelectsChangedUnits(t *testing.T) {
	passedDigests := map[string]string{}
	for _, u := range makePlan(t, newTwoPackageFixture().newInput(t, Options{})).Units {
		passedDigests[u.Key()] = u.InputDigest
	}
	allUnits := []string{"cuda a: [A,B]", "cuda b: [A]", "cpu a: [A,B]", "cpu b: [A]"}
	packageBUnits := []string{"cuda b: [A]", "cpu b: [A]"}
	const cpuVariable = "[target.cpu]\nenv = { X = '1' }"
	cases := []struct {
		name   string
		mutate func(*fixture, *Options)
		want   []string
	}{
		{"nothing", func(*fixture, *Options) {}, []string{}},
		{"-v", func(f *fixture, _ *Options) { f.goFlags = "-v" }, []string{}},
		{"a file", func(f *fixture, _ *Options) { f.packages[1].ContentDigest = "new" }, packageBUnits},
		{"testdata", func(f *fixture, _ *Options) { f.packages[1].TestdataDigest = "new" }, packageBUnits},
		{"the devices", func(f *fixture, _ *Options) { f.devices = newGPUs(8, 8) }, allUnits[:2]},
		{"a variable", func(f *fixture, _ *Options) { f.configText = cpuVariable }, allUnits[2:]},
		{"a rule", func(f *fixture, _ *Options) { f.configText = "[[rule]]\nxfail = true" }, allUnits},
		{"-race", func(f *fixture, _ *Options) { f.goFlags = "-race" }, allUnits},
		{"--strict", func(_ *fixture, o *Options) { o.IsStrict = true }, allUnits},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			f := newTwoPackageFixture()
			var options Options
			c.mutate(&f, &options)
			in := f.newInput(t, options)
			in.UnchangedUnits = map[string]bool{}
			for _, u := range makePlan(t, in).Units {
				in.UnchangedUnits[u.Key()] = u.InputDigest == passedDigests[u.Key()]
			}
			in.ChangedOnly = true
			assertUnits(t, makePlan(t, in), c.want...)
		})
	}
}

func TestStrictSelectsChangedPackageOnAllTargets(t *testing.T) {
	in := newTwoPackageFixture().newInput(t, Options{IsStrict: true})
	in.UnchangedUnits = map[string]bool{}
	for _, u := range makePlan(t, in).Units[1:] {
		in.UnchangedUnits[u.Key()] = true
	}
	in.ChangedOnly = true
	assertUnits(t, makePlan(t, in), "cuda a: [A,B]", "cpu a: [A,B]")
}

func TestChangedOnlyPreservesBuilderTarget(t *testing.T) {
	in := newTwoPackageFixture().newInput(t, Options{ChangedOnly: true})
	in.UnchangedUnits = map[string]bool{"cpu a": true, "cpu b": true, "cuda b": true}
	p := makePlan(t, in)
	assertUnits(t, p, "cuda a: [A,B]")
	if len(p.Builds) != 1 || p.Builds[0].Target.Name != "cpu" {
		t.Errorf("got %d builds, the first for %s", len(p.Builds), p.Builds[0].Target.Name)
	}
}

func TestShardsPartitionTests(t *testing.T) {
	for seed := range uint64(50) {
		rng := rand.New(rand.NewPCG(seed, 0))
		f := newRandomFixture(rng)
		shardCount := 1 + rng.IntN(5)
		runCounts := map[string]int{}
		shardByGroup := map[string]int{}
		planDigests := map[string]bool{}
		for index := 1; index <= shardCount; index++ {
			p := makePlan(t, f.newInput(t, Options{Shard: report.Shard{Index: index, Count: shardCount}}))
			planDigests[p.Shard.PlanDigest] = true
			for _, u := range p.Units {
				for _, test := range u.Tests {
					runCounts[u.Key()+" "+test.Name()]++
					group := test.Process.Group
					if otherIndex := shardByGroup[group]; group != "" && otherIndex != 0 && otherIndex != index {
						t.Fatalf("seed %d: group %s is on shards %d and %d", seed, group, otherIndex, index)
					}
					shardByGroup[group] = index
				}
			}
		}
		for _, u := range makePlan(t, f.newInput(t, Options{})).Units {
			for _, test := range u.Tests {
				if runCount := runCounts[u.Key()+" "+test.Name()]; runCount != 1 || len(planDigests) != 1 {
					t.Fatalf("seed %d: %s %s is on %d shards, of %d plans",
						seed, u.Key(), test.Name(), runCount, len(planDigests))
				}
			}
		}
	}
}

func TestShardPlanDigestDependsOnRevision(t *testing.T) {
	in := newTwoPackageFixture().newInput(t, Options{Shard: report.Shard{Index: 1, Count: 2}})
	oldDigest := makePlan(t, in).Shard.PlanDigest
	in.Catalog.Revision = "edited"
	if makePlan(t, in).Shard.PlanDigest == oldDigest {
		t.Error("PlanDigest does not depend on Catalog.Revision")
	}
}

func TestAssignBinsBalancesLoad(t *testing.T) {
	for seed := range uint64(200) {
		rng := rand.New(rand.NewPCG(seed, 0))
		binCount := 2 + rng.IntN(7)
		weights := make([]float64, binCount*(3+rng.IntN(10)))
		totalWeight := 0.0
		for i := range weights {
			weights[i] = rng.ExpFloat64()
			totalWeight += weights[i]
		}
		slices.Sort(weights)
		slices.Reverse(weights)
		loads := make([]float64, binCount)
		for i, bin := range assignBins(weights, binCount) {
			loads[bin] += weights[i]
		}
		// Of the largest binCount+1 items, two must share a bin.
		lowerBound := max(totalWeight/float64(binCount), weights[0], weights[binCount-1]+weights[binCount])
		if slices.Max(loads) > 1.1*lowerBound {
			t.Errorf("seed %d: maximum load %.2f exceeds 1.1 times %.2f", seed, slices.Max(loads), lowerBound)
		}
	}
}
