package target

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/gpurun/gpurun/internal/base/environ"
	"github.com/gpurun/gpurun/internal/base/fsutil"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/config/expr"
	"github.com/gpurun/gpurun/internal/device/backend"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/probe"
)

// NewUnprobed returns the target name, resolved without probing. Its tags are nearly always the final ones, so go list
// can run with them concurrently with the probe.
func NewUnprobed(ctx context.Context, o Options, name string) (*Target, error) {
	spec, err := o.Config.LookupTarget(name)
	if err != nil {
		return nil, err
	}
	t := (&resolver{options: o, host: &probe.Host{}}).newUnprobedTarget(spec)
	return t, t.configureGo(ctx, gocmd.Args{})
}

func (r *resolver) resolveTargets(ctx context.Context, specs []config.Target) ([]*Target, error) {
	var targets []*Target
	for _, spec := range specs {
		targetResolver, err := r.selectVariant(ctx, spec)
		if err != nil {
			return nil, err
		}
		t, err := targetResolver.resolveTarget(ctx, spec)
		if err != nil {
			return nil, err
		}
		targets = append(targets, t)
	}
	return targets, ctx.Err()
}

func (r *resolver) resolveTarget(ctx context.Context, spec config.Target) (*Target, error) {
	prebuiltConfig, err := r.options.Source.LookupPrebuilt(spec.Name)
	if err != nil {
		return nil, err
	}
	deviceHost := r.host
	if r.options.DeviceHost != nil {
		deviceHost = r.options.DeviceHost
	}
	t := &Target{Name: spec.Name, Backend: spec.Backend, Spec: spec, resolver: r}
	t.Warnings = slices.Concat(r.host.LookupBackend(t.Backend).Warnings, r.host.LookupToolkit(t.Backend).Warnings)
	t.Capabilities = r.collectTargetCapabilities(spec, deviceHost)
	lookupModule := func(path string) (string, bool) { return r.options.Source.LookupModuleVersion(ctx, path) }
	requirement := slices.Concat(spec.Requirement, CollectReferences(r.options.Config, spec.Env))
	for _, step := range r.options.Config.Steps {
		requirement = append(requirement, CollectReferences(r.options.Config, step.ListArguments())...)
	}
	t.DynamicCapabilities = t.ResolveDynamicCapabilities(ctx, requirement, lookupModule)
	t.Devices, t.Unavailability = t.findDevices(deviceHost)
	if r.options.BuildOnly {
		t.Unavailability = nil
	} else {
		r.prober.ProbeDeviceSelection(ctx, r.host, t.Devices)
	}

	if prebuiltConfig != nil {
		err = t.configureGo(ctx, prebuiltConfig.Args)
		t.applyPrebuiltTags(prebuiltConfig)
	} else {
		err = t.configureGo(ctx, gocmd.Args{})
		t.addCapabilityTags(r.options.Source.ListConstraintTags)
	}
	return t, err
}

func (r *resolver) collectTargetCapabilities(spec config.Target, host *probe.Host) expr.Capabilities {
	capabilities := host.CollectCapabilities()
	capabilities[spec.Backend] = ""
	capabilities["target"] = spec.Name
	maps.Copy(capabilities, host.LookupBackend(spec.Backend).Capabilities)
	if spec.IsSimulator {
		maps.Copy(capabilities, makeSimulatorCapabilities(spec.Backend))
	}
	sanitizer := r.options.Sanitize
	if sanitizer == poisonSanitizer || sanitizer != "" && spec.Backend == backend.CUDA && !spec.IsSimulator {
		capabilities["sanitizer"] = sanitizer
	}
	return capabilities
}

// makeSimulatorCapabilities returns capabilities that satisfy every comparison on the devices of backendName.
func makeSimulatorCapabilities(backendName string) expr.Capabilities {
	capabilities := expr.Capabilities{
		"simulator": "", "devices": expr.AnyValue, "tensorcore": "", "fp16": "", "bf16": "", "fp8": "", "fp64": "",
	}
	excludedNames := []string{backendName + ".toolkit", "cuda.conda", "cuda.mig"}
	for _, name := range expr.ListBuiltInNames() {
		if strings.HasPrefix(name, backendName+".") && !slices.Contains(excludedNames, name) {
			capabilities[name] = expr.AnyValue
		}
	}
	return capabilities
}

// findDevices returns the host's devices that meet the target's requirement.
func (t *Target) findDevices(host *probe.Host) ([]probe.Device, *Unavailability) {
	probedBackend := host.LookupBackend(t.Backend)
	var match DeviceMatch
	switch {
	case !t.NeedsDevice():
		match.UnmetClauses = t.FindUnmetClauses(t.Spec.Requirement, nil, nil)
	case probedBackend.State != probe.Ready:
		return nil, &Unavailability{Kind: BackendNotReady, ProbeReason: probedBackend.Reason, Fix: probedBackend.Fix}
	default:
		// A vendor's OpenCL driver lists no GPUs when that vendor's native backend is hidden.
		isVisible := func(d probe.Device) bool { return !slices.Contains(t.Spec.HiddenBackends, d.MaskBackend) }
		devices := lists.Filter(host.ListDevices(t.Backend), isVisible)
		if len(devices) == 0 {
			const reason = "the target's hide key hides all its devices"
			return nil, &Unavailability{Kind: BackendNotReady, ProbeReason: reason}
		}
		match = t.MatchDevices(t.Spec.Requirement, nil, devices, config.AllDevices)
	}
	if len(match.UnmetClauses) > 0 {
		return nil, &Unavailability{Kind: RequirementUnmet, UnmetClauses: match.UnmetClauses}
	}
	return filterHighestRank(match.EligibleDevices), nil
}

// filterHighestRank returns the devices with the highest Rank, so that software devices are not pooled with hardware,
// nor integrated GPUs with discrete ones. A test could otherwise be scheduled on either kind, whereas under go test it
// uses the higher-ranked one.
func filterHighestRank(devices []probe.Device) []probe.Device {
	highestRank := 0
	for _, device := range devices {
		highestRank = max(highestRank, device.Rank())
	}
	return lists.Filter(devices, func(d probe.Device) bool { return d.Rank() == highestRank })
}

// configureGo sets t.GoSettings, t.Args, and t.Tags without capability tags. bundleArgs are a bundle's build flags.
func (t *Target) configureGo(ctx context.Context, bundleArgs gocmd.Args) error {
	o := t.resolver.options
	var env environ.Variables
	if t.OverridesGoEnv() {
		env = t.MakeGoEnv()
	}
	settings, err := o.Source.ReadGoSettings(ctx, env)
	if err != nil {
		return fmt.Errorf("target %s: %w", t.Name, err)
	}
	t.GoSettings = settings
	if t.Capabilities != nil && settings["GOOS"] != "" {
		t.Capabilities["os"] = settings["GOOS"]
		t.Capabilities["arch"] = settings["GOARCH"]
	}
	inheritedArgs, err := gocmd.ParseGOFLAGS(settings["GOFLAGS"])
	t.Args = inheritedArgs.Append(t.ParseConfigArgs()).Append(bundleArgs).Append(o.Args)
	if t.Args.Get("shuffle") == "on" {
		// All processes use one explicit shuffle seed, so that the rerun command can include it.
		t.Args.Flags = append(t.Args.Flags, gocmd.Flag{Name: "shuffle", Value: strconv.FormatUint(o.Seed>>1, 10)})
	}
	tags := t.Spec.Tags
	if tags == nil {
		// Without its backend's tag, a variant of cuda would silently test the fallback implementation.
		tags = []string{strings.ReplaceAll(t.Name, "-", "_"), t.Backend}
	}
	t.Tags = lists.SortUnique(tags, t.Args.Tags())
	return err
}

// ParseConfigArgs returns the go test flags in t.Spec.Flags.
func (t *Target) ParseConfigArgs() gocmd.Args {
	// config.Parse has already validated the flags.
	args, _ := gocmd.ParseArgs(t.Spec.Flags)
	return args
}

// poisonSanitizer is the value of --sanitize that enables memory poisoning, which needs no external tool.
const poisonSanitizer = "junk"

// ResolveTools returns targets with Wrapper, Sanitizer and ExecCommand resolved in a copy of each active one. It
// returns an error if a program is missing or if sanitizer applies to no target, so that the run fails early.
func ResolveTools(targets []*Target, sanitizer string) ([]*Target, error) {
	resolvedTargets := slices.Clone(targets)
	for i, t := range targets {
		if !t.IsActive() {
			continue
		}
		resolvedTarget := *t
		if err := resolvedTarget.findTools(); err != nil {
			return nil, err
		}
		resolvedTargets[i] = &resolvedTarget
	}
	hasSanitizer := slices.ContainsFunc(resolvedTargets, func(t *Target) bool { return t.Sanitizer != nil })
	if sanitizer != "" && sanitizer != poisonSanitizer && !hasSanitizer &&
		!slices.ContainsFunc(targets, (*Target).IsMissing) {
		return nil, fmt.Errorf("--sanitize %s needs a cuda target, and this run has none", sanitizer)
	}
	return resolvedTargets, nil
}

func (t *Target) findTools() error {
	env := t.MakeBuildEnv(nil)
	if len(t.Spec.Wrapper) > 0 {
		program := t.Spec.Wrapper[0]
		if filepath.Base(program) != program {
			program = fsutil.JoinIfRelative(t.resolver.options.Config.Dir, program)
		}
		path, err := env.LookPath(program)
		if err != nil {
			return fmt.Errorf("%s: the wrapper of target %s: %w", t.Spec.Source, t.Name, err)
		}
		t.Wrapper = append([]string{path}, t.Spec.Wrapper[1:]...)
	}
	if tool := t.Capabilities["sanitizer"]; tool != "" && tool != poisonSanitizer {
		sanitizer := t.resolver.host.LookupCapability("compute-sanitizer")
		if !sanitizer.IsPresent {
			return fmt.Errorf("--sanitize %s: %s; %s", tool, sanitizer.Evidence, sanitizer.Fix)
		}
		t.Sanitizer = &Sanitizer{Path: sanitizer.Path, Tool: tool}
	}
	var err error
	t.ExecCommand, err = t.findExecCommand(env)
	return err
}

// findExecCommand returns the command that go test would run a test binary with, or nil.
func (t *Target) findExecCommand(env environ.Variables) ([]string, error) {
	command, err := gocmd.SplitQuoted(t.Args.Get("exec"))
	if len(command) == 0 && (t.GoSettings["GOOS"] != runtime.GOOS || t.GoSettings["GOARCH"] != runtime.GOARCH) {
		emulatorName := "go_" + t.GoSettings["GOOS"] + "_" + t.GoSettings["GOARCH"] + "_exec"
		if path, err := env.LookPath(emulatorName); err == nil {
			return []string{path}, nil
		}
	}
	if len(command) > 0 && filepath.Base(command[0]) == command[0] {
		if command[0], err = env.LookPath(command[0]); err != nil {
			return nil, fmt.Errorf("-exec on target %s: %w", t.Name, err)
		}
	}
	return command, err
}
