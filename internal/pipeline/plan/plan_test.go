package plan

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/config/expr"
	"github.com/gpurun/gpurun/internal/device/backend"
	"github.com/gpurun/gpurun/internal/gotool/cgodeps"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/pipeline/catalog"
	"github.com/gpurun/gpurun/internal/pipeline/target"
)

func listPackage(p catalog.Package) []catalog.Package { return []catalog.Package{p} }

func TestNewCreatesUnitsAndJobs(t *testing.T) {
	independentPackage := newPackage("a", "A")
	independentPackage.IsTargetIndependent = true
	parallelGroupPackage := newPackage("a", "A: group g", "B: group g", "C: group g")
	parallelGroupPackage.Tests[1].MayCallParallel = true

	cases := []struct {
		name    string
		fixture fixture
		want    []string
	}{
		{
			"package without rules has one job per target",
			fixture{devices: newGPUs(8, 8), packages: listPackage(newPackage("a", "A", "B"))},
			[]string{"cuda a: [A,B]", "cpu a: [A,B]"},
		},
		{
			"target-independent package shares one run",
			fixture{devices: newGPUs(8), packages: listPackage(independentPackage)},
			[]string{"cuda a: as cpu", "cpu a: [A]"},
		},
		{
			"target variable prevents a shared run",
			fixture{
				devices: newGPUs(8), packages: listPackage(independentPackage),
				configText: "[target.cuda]\nenv = { X = '1' }",
			},
			[]string{"cuda a: [A]", "cpu a: [A]"},
		},
		{
			"device rule prevents a shared run",
			fixture{
				devices: newGPUs(8), packages: listPackage(independentPackage),
				configText: "[[rule]]\nmemory = '1GiB'",
			},
			[]string{"cuda a: [A]", "cpu a: [A]"},
		},
		{
			"unmet requirements skip tests",
			fixture{
				devices:  newGPUs(8),
				packages: listPackage(newPackage("a", "A: requires gpu", "B: devices 2", "C: memory 9GiB")),
			},
			[]string{"cuda a: [A] -B -C", "cpu a: [C] -A -B"},
		},
		{
			"package-level rule skips the build",
			fixture{packages: listPackage(newPackage("a", "A")), configText: "[[rule]]\nrequires = 'gpu'"},
			[]string{"cpu a: unbuilt -A"},
		},
		{
			"test-level rule does not skip the build",
			fixture{packages: listPackage(newPackage("a", "A: requires gpu"))},
			[]string{"cpu a: -A"},
		},
		{
			"TestMain runs even if -run selects nothing",
			fixture{packages: listPackage(newPackage("a", "A")), goFlags: "-run=None"},
			[]string{"cpu a: []"},
		},
		{
			"parallel group member has a dedicated process",
			fixture{packages: listPackage(parallelGroupPackage)},
			[]string{"cpu a: [A] [B] [C]"},
		},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) { assertUnits(t, makePlan(t, c.fixture.newInput(t, Options{})), c.want...) })
	}
}

func TestDifferentFlagsShareBinaryButNotRun(t *testing.T) {
	independentPackage := newPackage("a", "A")
	independentPackage.IsTargetIndependent = true
	in := fixture{devices: newGPUs(8), packages: listPackage(independentPackage)}.newInput(t, Options{})
	in.Targets[0].Args, _ = gocmd.ParseArgs([]string{"-short"})
	p := makePlan(t, in)
	assertUnits(t, p, "cuda a: [A]", "cpu a: [A]")
	if len(p.Builds) != 1 {
		t.Errorf("got %d builds, want 1", len(p.Builds))
	}
}

func TestExactMaskRequiresRule(t *testing.T) {
	pkg := newPackage("a", "A", "B: devices 1", "C: memory 12GiB", "D: requires devices>=2", "E: devices 0")
	p := makePlan(t, fixture{devices: newGPUs(8, 16), packages: listPackage(pkg)}.newInput(t, Options{}))
	got := lists.Map(p.Units[0].Jobs, func(job *Job) string {
		process := job.Process
		leasableCount := len(process.ListLeasableDevices())
		return fmt.Sprint(job.Tests[0].Name(), " ", process.DeviceCount, " of ", leasableCount,
			" ", process.HasExactMask)
	})
	want := []string{"A 1 of 1 false", "B 1 of 1 true", "C 1 of 1 true", "D 2 of 2 true", "E 0 of 0 false"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if hiddenBackends := p.Units[1].Jobs[0].HiddenBackends; !slices.Equal(hiddenBackends, backend.ListMaskable()) {
		t.Errorf("cpu hides %v", hiddenBackends)
	}
	if hiddenBackends := p.Units[0].Jobs[4].HiddenBackends; !slices.Contains(hiddenBackends, "cuda") {
		t.Errorf("devices 0 hides only %v", hiddenBackends)
	}
}

func TestLeaseUsesDefaultModelWithoutDeviceConstraint(t *testing.T) {
	devices := newGPUs(8, 16, 8)
	for i := range devices {
		devices[i].Capabilities = expr.Capabilities{"cuda.cc": "8.0"}
	}
	for directive, want := range map[string]string{
		"retries 1":             "GPU-0 GPU-2",
		"requires cuda":         "GPU-0 GPU-2",
		"devices 2":             "GPU-0 GPU-2",
		"devices 3":             "GPU-0 GPU-1 GPU-2",
		"memory 1GiB":           "GPU-0 GPU-1 GPU-2",
		"requires cuda.cc>=8.0": "GPU-0 GPU-1 GPU-2",
	} {
		f := fixture{devices: devices, packages: listPackage(newPackage("a", "A: "+directive))}
		p := makePlan(t, f.newInput(t, Options{}))
		process := p.Units[0].Jobs[0].Process
		got := strings.Join(target.ListDeviceIDs(process.ListLeasableDevices()), " ")
		if got != want || len(process.EligibleDevices) != 3 {
			t.Errorf("%s: got leasable %s of %d devices, want %s",
				directive, got, len(process.EligibleDevices), want)
		}
	}
}

func TestMissingHeaderDisablesAutomaticTarget(t *testing.T) {
	addMissingHeader := func(p *catalog.Package) {
		p.MissingDependencies = []cgodeps.MissingDependency{{Name: "blas.h"}}
	}
	f := fixture{devices: newGPUs(8), packages: listPackage(newPackage("a", "A")), mutateOnCUDA: addMissingHeader}
	in := f.newInput(t, Options{})
	p := makePlan(t, in)
	assertUnits(t, p, "cpu a: [A]")
	cuda := p.Targets[0]
	if !cuda.IsMissing() || cuda.Unavailability.Kind != target.DependencyMissing || !in.Targets[0].IsActive() {
		t.Errorf("cuda.Unavailability = %v in the plan, %v in the input",
			cuda.Unavailability, in.Targets[0].Unavailability)
	}
	if hiddenBackends := p.Units[0].Jobs[0].HiddenBackends; len(hiddenBackends) > 0 {
		t.Errorf("cpu hides %v, want no hidden backends", hiddenBackends)
	}

	t.Run("explicit target stays active", func(t *testing.T) {
		explicitFixture := f
		explicitFixture.hasExplicitTargets = true
		assertUnits(t, makePlan(t, explicitFixture.newInput(t, Options{})), "cuda a: [A]", "cpu a: [A]")
	})
	t.Run("target stays active if the header is also missing on cpu", func(t *testing.T) {
		addMissingHeader(&f.packages[0])
		assertUnits(t, makePlan(t, f.newInput(t, Options{})), "cuda a: [A]", "cpu a: [A]")
	})
}

func TestSkippedPackageHasCoverageBaseline(t *testing.T) {
	f := fixture{
		packages: []catalog.Package{newPackage("a", "A"), newPackage("b", "A: requires gpu")}, goFlags: "-cover",
	}
	got := lists.Map(makePlan(t, f.newInput(t, Options{})).Builds, func(b *Build) string {
		return fmt.Sprint(b.Package.Path, " ", b.IsCoverageBaseline)
	})
	if want := []string{"a false", "b false", "b true"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func newRandomFixture(rng *rand.Rand) fixture {
	directives := []string{
		"group a", "group b", "isolate", "split", "devices 2", "memory 12GiB", "retries 1", "threads 2",
	}
	var f fixture
	f.devices = newGPUs([]int64{8, 16, 32, 16}[:1+rng.IntN(4)]...)
	for i := range 3 {
		var tests []string
		for j := range 12 {
			selectedDirectives := lists.Filter(directives, func(string) bool { return rng.IntN(5) == 0 })
			tests = append(tests, fmt.Sprint("Test", j, ": ", strings.Join(selectedDirectives, "; ")))
		}
		p := newPackage(fmt.Sprint("p", i), tests...)
		for j := range p.Tests {
			p.Tests[j].MayCallParallel = rng.IntN(8) == 0
		}
		f.packages = append(f.packages, p)
	}
	return f
}

func TestJobsPartitionTestsAndPreserveGroupOrder(t *testing.T) {
	for seed := range uint64(200) {
		f := newRandomFixture(rand.New(rand.NewPCG(seed, 0)))
		p := makePlan(t, f.newInput(t, Options{Split: seed%2 == 0}))
		jobCounts := map[*Test]int{}
		chainedTests := map[string][]*Test{}
		for _, job := range p.ListJobs() {
			for _, test := range job.Tests {
				jobCounts[test]++
				if test.Process.formatKey() != job.Process.formatKey() || test.Process.Isolate && len(job.Tests) > 1 {
					t.Fatalf("seed %d: %s is in a job with incompatible process settings", seed, test.Name())
				}
			}
			for chainedJob := job; job.Previous == nil && chainedJob != nil; chainedJob = chainedJob.Next {
				chainedTests[job.Process.Group] = append(chainedTests[job.Process.Group], chainedJob.Tests...)
			}
		}
		members := map[string][]*Test{}
		for _, u := range p.Units {
			for _, test := range u.Tests {
				if (jobCounts[test] == 1) != (test.Skip == nil) {
					t.Fatalf("seed %d: %s is planned %d times", seed, test.Name(), jobCounts[test])
				}
				if test.Skip == nil {
					members[test.Process.Group] = append(members[test.Process.Group], test)
				}
			}
		}
		if !slices.Equal(chainedTests["a"], members["a"]) || !slices.Equal(chainedTests["b"], members["b"]) {
			t.Fatalf("seed %d: a group is out of order", seed)
		}
	}
}
