package plan

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/config/expr"
	"github.com/gpurun/gpurun/internal/device/backend"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/gotool/testsource"
	"github.com/gpurun/gpurun/internal/pipeline/catalog"
	"github.com/gpurun/gpurun/internal/pipeline/target"
	"github.com/gpurun/gpurun/probe"
)

// This file builds a plan's Input from in-memory values.

// parseTestFunc parses text such as "TestA: group g; retries 1", in which each part after the colon is a directive.
func parseTestFunc(text string) testsource.Func {
	name, directives, _ := strings.Cut(text, ": ")
	function := testsource.Func{Name: name}
	for directive := range strings.SplitSeq(directives, "; ") {
		key, value, _ := strings.Cut(directive, " ")
		if key != "" {
			parsedDirective := testsource.Directive{Source: directive, Key: key, Value: value}
			function.Directives = append(function.Directives, parsedDirective)
		}
	}
	return function
}

// newPackage returns a package that has the same code on every target, and that may read its environment.
func newPackage(path string, tests ...string) catalog.Package {
	return catalog.Package{
		Path: path, Dir: "/project/" + path, HasTestFiles: true, Tests: lists.Map(tests, parseTestFunc),
		CodeDigest: path, BinaryKey: path, ContentDigest: path,
	}
}

func newGPUs(sizesGiB ...int64) []probe.Device {
	var devices []probe.Device
	for i, sizeGiB := range sizesGiB {
		id := fmt.Sprint("GPU-", i)
		devices = append(devices, probe.Device{ID: id, Backend: backend.CUDA, MemoryBytes: sizeGiB << 30})
	}
	return devices
}

// A fixture is a project on a host. It has the targets cuda and cpu, or only cpu if there are no devices.
type fixture struct {
	configText string
	goFlags    string
	devices    []probe.Device
	packages   []catalog.Package
	// mutateOnCUDA modifies the cuda target's copy of each package.
	mutateOnCUDA func(*catalog.Package)
	// hasExplicitTargets means that the targets are requested by name.
	hasExplicitTargets bool
}

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (f fixture) newInput(t testing.TB, options Options) Input {
	t.Helper()
	cfg, err := config.Parse("gpurun.toml", "/project", []byte(f.configText))
	requireNoError(t, err)
	options.Args, err = gocmd.ParseArgs(strings.Fields(f.goFlags))
	requireNoError(t, err)
	options.SlotCount = 2
	c := &catalog.Catalog{Packages: map[string][]*catalog.Package{}, Directives: catalog.Directives{}}
	c.MatchesPatterns = func(path string) bool { return path == "deleted" }
	in := Input{Config: cfg, Catalog: c, Options: options}
	for _, p := range f.packages {
		c.Sources = append(c.Sources, catalog.Source{Path: p.Path, Dir: p.Dir, Tests: p.Tests})
		requireNoError(t, c.Directives.Add(cfg, nil, p.Tests))
	}
	reasons := map[string]target.SelectionReason{
		backend.CUDA: target.DeviceDetected, backend.CPU: target.AlwaysSelected,
	}
	for _, name := range []string{backend.CUDA, backend.CPU} {
		spec, _ := cfg.LookupTarget(name)
		selectedTarget := &target.Target{Name: name, Backend: name, Spec: spec, IsSelected: true, Args: options.Args}
		selectedTarget.Capabilities = expr.Capabilities{name: "", "target": name}
		if !f.hasExplicitTargets {
			selectedTarget.SelectionReason = reasons[name]
		}
		if name == backend.CUDA && len(f.devices) == 0 {
			continue
		} else if name == backend.CUDA {
			selectedTarget.Devices = f.devices
		}
		in.Targets = append(in.Targets, selectedTarget)
		for _, p := range f.packages {
			if name == backend.CUDA && f.mutateOnCUDA != nil {
				f.mutateOnCUDA(&p)
			}
			c.Packages[name] = append(c.Packages[name], &p)
		}
	}
	return in
}

func makePlan(t testing.TB, in Input) *Plan {
	t.Helper()
	p, err := New(in)
	requireNoError(t, err)
	return p
}

// formatUnits returns one entry for each unit, such as "cuda a: [A,B] [C] -D" for two jobs and a skipped test.
func formatUnits(p *Plan) []string {
	return lists.Map(p.Units, func(u *Unit) string {
		fields := []string{u.Key() + ":"}
		switch {
		case u.Leader != nil:
			fields = append(fields, "as "+u.Leader.Target.Name)
		case !u.NeedsBuild:
			fields = append(fields, "unbuilt")
		case u.IsBuildOnly:
			fields = append(fields, "compiles")
		}
		for _, job := range u.Jobs {
			fields = append(fields, "["+strings.Join(lists.Map(job.Tests, (*Test).Name), ",")+"]")
		}
		for _, test := range u.Tests {
			if test.Skip != nil {
				fields = append(fields, "-"+test.Name())
			}
		}
		for _, name := range u.MissingTests {
			fields = append(fields, "?"+name)
		}
		return strings.Join(fields, " ")
	})
}

func assertUnits(t *testing.T, p *Plan, want ...string) {
	t.Helper()
	if got := formatUnits(p); !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}
