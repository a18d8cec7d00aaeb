package plan

import (
	"slices"
	"testing"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/pipeline/catalog"
	"github.com/gpurun/gpurun/internal/pipeline/target"
	"github.com/gpurun/gpurun/probe"
)

func newIndependentPackage() catalog.Package {
	p := newPackage("a", "A", "B")
	p.IgnoresTargetName = true
	return p
}

func TestAutomaticRunSelectsTargetsPerPackage(t *testing.T) {
	cudaUnits := []string{"cuda a: [A,B]"}
	allUnits := []string{"cuda a: [A,B]", "cpu a: [A,B]"}
	changeCode := func(p *catalog.Package) { p.CodeDigest = "other" }
	readTargetName := func(p *catalog.Package) { p.IgnoresTargetName = false }
	const ruleForA = "[[rule]]\ntests = 'A'\n"
	cases := []struct {
		name    string
		fixture fixture
		// wantIfLinked is for a package that links cuda in every build.
		want, wantIfLinked []string
	}{
		{"no config", fixture{}, cudaUnits, cudaUnits},
		{"named targets", fixture{hasExplicitTargets: true}, allUnits, allUnits},
		{"tags select different files", fixture{mutateOnCUDA: changeCode}, allUnits, allUnits},
		{"package reads the target name", fixture{mutateOnCUDA: readTargetName}, allUnits, cudaUnits},
		{"a variable for every target", fixture{configText: "[env]\nX = '1'"}, cudaUnits, cudaUnits},
		{"a variable with a capability reference", fixture{configText: "[env]\nX = '${target}'"}, allUnits, cudaUnits},
		{"a variable for cuda", fixture{configText: "[target.cuda]\nenv = { X = '1' }"}, allUnits, cudaUnits},
		{"a variable for cpu", fixture{configText: "[target.cpu]\nenv = { X = '1' }"}, allUnits, allUnits},
		{"allow_failure on cuda", fixture{configText: "[target.cuda]\nallow_failure = true"}, allUnits, allUnits},
		{"xfail on every target", fixture{configText: ruleForA + "xfail = true"}, cudaUnits, cudaUnits},
		{"xfail on cuda", fixture{configText: ruleForA + "xfail = ['cuda']"}, allUnits, cudaUnits},
		{"declared memory", fixture{configText: "[[rule]]\nmemory = '1GiB'"}, cudaUnits, cudaUnits},
		{
			"a test is excluded on cuda", fixture{configText: ruleForA + "exclude = ['cuda']"},
			[]string{"cuda a: [B] -A", "cpu a: [A,B]"}, []string{"cuda a: [B] -A"},
		},
		{
			"a test is requested on both", fixture{configText: ruleForA + "targets = ['cuda', 'cpu']"},
			allUnits, []string{"cuda a: [A,B]", "cpu a: [A]"},
		},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			c.fixture.devices = newGPUs(8)
			c.fixture.packages = listPackage(newIndependentPackage())
			assertUnits(t, makePlan(t, c.fixture.newInput(t, Options{})), c.want...)
			c.fixture.packages[0].Backends = []string{"cuda"}
			assertUnits(t, makePlan(t, c.fixture.newInput(t, Options{})), c.wantIfLinked...)
		})
	}
}

func TestRedundantUnitsAreCountedAndListed(t *testing.T) {
	f := fixture{devices: newGPUs(8), packages: []catalog.Package{newIndependentPackage(), newPackage("b", "A")}}
	p := makePlan(t, f.newInput(t, Options{}))
	wantNotes := []string{
		"packages that do not depend on the target (1) run once, with a device; --targets=cuda,cpu runs them on each",
	}
	if got := lists.Map(p.Notes, Note.String); !slices.Equal(got, wantNotes) {
		t.Errorf("got %q, want %q", got, wantNotes)
	}
	want := []ExcludedPackage{{"cpu", "a", "it does not depend on the target, so it runs once, on cuda", true}}
	if !slices.Equal(p.ExcludedPackages, want) || len(p.ExcludedTests) > 0 {
		t.Errorf("ExcludedPackages = %v, ExcludedTests = %v", p.ExcludedPackages, p.ExcludedTests)
	}
}

func TestBuildOnlyIncludesAllPackagesOnEachTarget(t *testing.T) {
	f := fixture{devices: newGPUs(8), packages: listPackage(newIndependentPackage())}
	assertUnits(t, makePlan(t, f.newInput(t, Options{BuildOnly: true})), "cuda a:", "cpu a:")
}

func TestSingleRunPrefersLinkedBackendThenHardware(t *testing.T) {
	for want, backends := range map[string][]string{"cuda a: [A,B]": nil, "opencl a: [A,B]": {"opencl"}} {
		f := fixture{devices: newGPUs(8), packages: listPackage(newIndependentPackage())}
		f.packages[0].Backends = backends
		assertUnits(t, makePlan(t, addOpenCL(f.newInput(t, Options{}))), want)
	}
}

func TestSingleRunPrefersTargetWithoutHiddenBackends(t *testing.T) {
	f := fixture{devices: newGPUs(8), packages: listPackage(newIndependentPackage())}
	f.configText = "[target.cuda]\nhide = ['opencl']"
	assertUnits(t, makePlan(t, addOpenCL(f.newInput(t, Options{}))), "opencl a: [A,B]")
}

func addOpenCL(in Input) Input {
	opencl := &target.Target{
		Name: "opencl", Backend: "opencl", IsSelected: true, SelectionReason: target.UsedByProject,
		Devices: []probe.Device{{ID: "opencl:0:0", IsSoftware: true}},
	}
	in.Targets = append([]*target.Target{opencl}, in.Targets...)
	in.Catalog.Packages["opencl"] = in.Catalog.Packages["cpu"]
	return in
}
