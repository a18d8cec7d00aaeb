package target

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/gpurun/gpurun/internal/base/environ"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/config/expr"
	"github.com/gpurun/gpurun/internal/device/backend"
	"github.com/gpurun/gpurun/internal/gotool/cgodeps"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/pipeline/project"
	"github.com/gpurun/gpurun/probe"
)

// A fakeEnvironment implements Source and Prober with fixed values.
type fakeEnvironment struct {
	configText     string
	targetNames    []string
	usage          project.BackendUsage
	tags           []string
	devices        []probe.Device
	brokenBackends []string

	config *config.Config
}

func (f *fakeEnvironment) ListCandidates() (allTargets []config.Target, defaultSelection config.Selection) {
	return f.config.Targets, f.config.DefaultTargets
}
func (f *fakeEnvironment) FindBackendUsage(context.Context) project.BackendUsage { return f.usage }
func (f *fakeEnvironment) LookupModuleVersion(context.Context, string) (string, bool) {
	return "", false
}
func (f *fakeEnvironment) ListConstraintTags() []string                                      { return f.tags }
func (f *fakeEnvironment) LookupPrebuilt(string) (*Prebuilt, error)                          { return nil, nil }
func (f *fakeEnvironment) AddBackends(context.Context, *probe.Host, []string)                {}
func (f *fakeEnvironment) ProbeDeviceSelection(context.Context, *probe.Host, []probe.Device) {}

func (f *fakeEnvironment) NewResolver(*probe.Host) probe.Resolver { return probe.Resolver{} }

func (f *fakeEnvironment) ReadGoSettings(context.Context, environ.Variables) (gocmd.Settings, error) {
	return gocmd.Settings{"GOOS": "linux", "GOARCH": "amd64"}, nil
}

func (f *fakeEnvironment) Probe(context.Context, []string) *probe.Host {
	host := &probe.Host{Devices: f.devices}
	for _, name := range backend.ListNames() {
		probedBackend := probe.Backend{Name: name, State: probe.Absent, Reason: "no driver"}
		if slices.Contains(f.brokenBackends, name) {
			probedBackend.State = probe.Broken
		} else if name == backend.CPU || len(host.ListDevices(name)) > 0 {
			probedBackend.State = probe.Ready
		}
		host.Backends = append(host.Backends, probedBackend)
	}
	return host
}

func (f *fakeEnvironment) selectTargets(t *testing.T) []*Target {
	t.Helper()
	var err error
	f.config, err = config.Parse("gpurun.toml", "/project", []byte(f.configText))
	if err != nil {
		t.Fatal(err)
	}
	options := Options{Source: f, Config: f.config, Names: f.targetNames, Env: environ.Variables{"INHERITED": "1"}}
	options.NewProber = func(env environ.Variables) Prober {
		prober := *f
		if env["OCL_ICD_VENDORS"] != "" {
			prober.devices = []probe.Device{softwareDevice}
		}
		return &prober
	}
	_, targets, err := SelectTargets(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	return targets
}

func newGPU(id, computeCapability string) probe.Device {
	return probe.Device{
		ID: id, MaskEntry: id, Backend: backend.CUDA, Capabilities: expr.Capabilities{"cuda.cc": computeCapability},
	}
}

var (
	ampereGPU      = newGPU("GPU-a", "8.0")
	turingGPU      = newGPU("GPU-t", "7.5")
	softwareDevice = probe.Device{ID: "opencl:0:0", Backend: "opencl", IsSoftware: true}

	heuristicEvidence = project.Evidence{Kind: project.KeywordMatch}
	declaredEvidence  = project.Evidence{Kind: project.BackendTag}
)

// formatTargets returns a string such as "cuda(missing) cpu(hides opencl)".
func formatTargets(targets []*Target) string {
	var entries []string
	for _, t := range targets {
		hiddenBackends := t.ListHiddenBackends(targets)
		switch {
		case t.IsMissing():
			entries = append(entries, t.Name+"(missing)")
		case !t.IsSelected:
		case len(hiddenBackends) == len(backend.ListMaskable()):
			entries = append(entries, t.Name+"(hides all)")
		case len(hiddenBackends) > 0:
			entries = append(entries, t.Name+"(hides "+strings.Join(hiddenBackends, ",")+")")
		default:
			entries = append(entries, t.Name)
		}
	}
	return strings.Join(entries, " ")
}

func TestSelectTargets(t *testing.T) {
	allDevices := []probe.Device{ampereGPU, softwareDevice}
	cases := []struct {
		name        string
		environment fakeEnvironment
		want        string
	}{
		{
			"host without devices selects cpu",
			fakeEnvironment{usage: project.BackendUsage{"cuda": declaredEvidence}},
			"cpu",
		},
		{"GPU is selected without usage evidence", fakeEnvironment{devices: allDevices}, "cuda cpu(hides all)"},
		{"unselected backend stays visible", fakeEnvironment{devices: []probe.Device{softwareDevice}}, "cpu"},
		{
			"heuristic evidence selects a target",
			fakeEnvironment{devices: allDevices, usage: project.BackendUsage{"opencl": heuristicEvidence}},
			"cuda opencl cpu(hides all)",
		},
		{
			"device target hides only configured backends",
			fakeEnvironment{
				devices: allDevices, targetNames: []string{"opencl", "cuda"},
				configText: "[target.opencl]\nhide = ['cuda']",
			},
			"opencl(hides cuda) cuda",
		},
		{
			"device masked by a hidden backend is excluded",
			fakeEnvironment{
				devices:     []probe.Device{{ID: "opencl:0:0", Backend: "opencl", MaskBackend: "cuda"}},
				targetNames: []string{"opencl"}, configText: "[target.opencl]\nhide = ['cuda']",
			},
			"opencl(missing)",
		},
		{
			"target-specific driver is probed and visible",
			fakeEnvironment{
				targetNames: []string{"opencl", "cpu"},
				configText: "[target.opencl]\nenv = { OCL_ICD_VENDORS = 'x' }\n" +
					"[target.cpu]\nenv = { VK_DRIVER_FILES = 'x' }",
			},
			"opencl cpu(hides cuda,rocm,opencl,tpu)",
		},
		{
			"global driver is hidden from cpu",
			fakeEnvironment{targetNames: []string{"opencl", "cpu"}, configText: "[env]\nOCL_ICD_VENDORS = 'x'"},
			"opencl cpu(hides all)",
		},
		{
			"broken driver with heuristic evidence is not missing",
			fakeEnvironment{brokenBackends: []string{"cuda"}, usage: project.BackendUsage{"cuda": heuristicEvidence}},
			"cpu",
		},
		{
			"broken driver with a build tag is missing",
			fakeEnvironment{brokenBackends: []string{"cuda"}, usage: project.BackendUsage{"cuda": declaredEvidence}},
			"cuda(missing) cpu",
		},
		{
			"broken driver with a rule is missing",
			fakeEnvironment{brokenBackends: []string{"cuda"}, configText: "[[rule]]\nrequires = 'cuda.cc>=8.0'"},
			"cuda(missing) cpu",
		},
		{
			"explicit cpu target hides all devices",
			fakeEnvironment{devices: allDevices, targetNames: []string{"cpu"}},
			"cpu(hides all)",
		},
		{"explicit target is required", fakeEnvironment{targetNames: []string{"cuda"}}, "cuda(missing)"},
		{
			"custom target is not selected automatically",
			fakeEnvironment{devices: allDevices, configText: "[target.fast]\nbackend = 'cuda'"},
			"cuda cpu(hides all)",
		},
	}
	for _, c := range cases {
		if got := formatTargets(c.environment.selectTargets(t)); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestCapabilityTagRequiresAllDevices(t *testing.T) {
	environment := fakeEnvironment{
		devices: []probe.Device{ampereGPU, turingGPU}, tags: []string{"cuda_sm75", "cuda_sm80", "gpu", "other"},
		targetNames: []string{"cuda", "new"},
		configText:  "[target.new]\nbackend = 'cuda'\nrequires = 'cuda.cc>=8.0'",
	}
	got := lists.Map(environment.selectTargets(t), func(t *Target) string {
		return strings.Join(t.Tags, ",") + " on " + strings.Join(t.DeviceIDs(), ",")
	})
	want := []string{"cuda,cuda_sm75,gpu on GPU-a,GPU-t", "cuda,cuda_sm75,cuda_sm80,gpu,new on GPU-a"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestMissingDependencyMarksOnlyHardwareTargetsMissing(t *testing.T) {
	environment := fakeEnvironment{
		devices: []probe.Device{ampereGPU, softwareDevice},
		usage:   project.BackendUsage{"opencl": heuristicEvidence},
	}
	for _, activeTarget := range FilterActive(environment.selectTargets(t))[:2] {
		unavailableTarget := activeTarget.WithMissingDependency(cgodeps.MissingDependency{Name: "x.h"}, "p")
		wantMissing := activeTarget.Name == "cuda"
		if unavailableTarget.IsActive() || unavailableTarget.IsMissing() != wantMissing || !activeTarget.IsActive() {
			t.Errorf("%s: IsActive = %t, IsMissing = %t",
				activeTarget.Name, unavailableTarget.IsActive(), unavailableTarget.IsMissing())
		}
	}
}

func TestProcessEnvUsesFirstDeviceCapabilities(t *testing.T) {
	environment := fakeEnvironment{
		devices:    []probe.Device{ampereGPU, turingGPU},
		configText: "[target.cuda]\nenv = { ARCH = '${cuda.cc}' }",
	}
	view := probe.View{Devices: []probe.Device{turingGPU, ampereGPU}}
	env := environment.selectTargets(t)[0].MakeProcessEnv(Placement{View: view})
	for name, want := range map[string]string{
		"INHERITED": "1", "ARCH": "7.5", "GPURUN_TARGET": "cuda", "CUDA_VISIBLE_DEVICES": "GPU-t,GPU-a", "TMPDIR": "",
	} {
		if env[name] != want {
			t.Errorf("%s is %q, want %q", name, env[name], want)
		}
	}
}

func TestRequirementsResolveTargetVariables(t *testing.T) {
	environment := fakeEnvironment{
		configText: "[target.cpu]\nenv = { LIBRARY = '${project}/${env.INHERITED}', INHERITED = '${env.INHERITED}:2' }",
	}
	cpu := FilterActive(environment.selectTargets(t))[0]
	requirement, _ := expr.Parse("env.LIBRARY", nil)
	if got := cpu.ResolveDynamicCapabilities(t.Context(), requirement, nil)["env.LIBRARY"]; got != "/project/1" {
		t.Errorf("env.LIBRARY is %q", got)
	}
	if got := cpu.MakeGoEnv()["INHERITED"]; got != "1:2" {
		t.Errorf("INHERITED is %q", got)
	}
}
