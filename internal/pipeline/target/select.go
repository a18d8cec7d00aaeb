package target

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/environ"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/device/backend"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/pipeline/project"
	"github.com/gpurun/gpurun/probe"
)

// A Source provides the tests: it is a checkout or a bundle.
type Source interface {
	// ListCandidates returns the targets that the source supports, and the selection to use if the user requests none.
	ListCandidates() (allTargets []config.Target, defaultSelection config.Selection)
	// FindBackendUsage returns the evidence for each backend that the code uses.
	FindBackendUsage(ctx context.Context) project.BackendUsage
	// ReadGoSettings returns the go command's settings in env. A nil env means the caller's environment.
	ReadGoSettings(ctx context.Context, env environ.Variables) (gocmd.Settings, error)
	// LookupModuleVersion returns the version of the module path in the main module's requirements.
	LookupModuleVersion(ctx context.Context, path string) (version string, isPresent bool)
	// ListConstraintTags returns the tags that occur in the source's build constraints.
	ListConstraintTags() []string
	// LookupPrebuilt returns the build configuration of the target name, or nil if it is not compiled yet.
	LookupPrebuilt(name string) (*Prebuilt, error)
}

// A Prober detects the host's backends and devices. *probe.Prober implements it.
type Prober interface {
	Probe(ctx context.Context, backends []string) *probe.Host
	AddBackends(ctx context.Context, host *probe.Host, backends []string)
	ProbeDeviceSelection(ctx context.Context, host *probe.Host, devices []probe.Device)
	NewResolver(host *probe.Host) probe.Resolver
}

// Prebuilt is the configuration with which a target in a bundle was compiled.
type Prebuilt struct {
	Tags, DeviceTags []string
	Args             gocmd.Args
}

// Options are the inputs of target selection.
type Options struct {
	Source Source
	Config *config.Config
	// NewProber returns a prober that runs in env. A nil env means the caller's environment.
	NewProber func(env environ.Variables) Prober
	// Env is the caller's environment.
	Env environ.Variables
	// Args is the command line's go test flags.
	Args gocmd.Args
	// Names are the targets that the user requested.
	Names config.Selection

	// BuildOnly means that no test will run, so targets need no device. Their capability tags then come from
	// DeviceHost, if it is set.
	BuildOnly  bool
	DeviceHost *probe.Host

	Sanitize string
	Seed     uint64
	// EmptyDir is an empty directory, which is used to hide the OpenCL drivers.
	EmptyDir string
}

// Selection returns Names combined with the default selection of Source.
func (o Options) Selection() config.Selection {
	_, defaultSelection := o.Source.ListCandidates()
	return o.Names.Override(defaultSelection)
}

// SelectTargets probes the host and determines which targets run. The result includes the unselected candidates.
func SelectTargets(ctx context.Context, o Options) (*probe.Host, []*Target, error) {
	selectTargets := selectByName
	if o.Selection().IsAutomatic() {
		selectTargets = selectAutomatically
	}
	host, targets, err := selectTargets(ctx, o)
	if err == nil && !slices.ContainsFunc(targets, func(t *Target) bool { return t.IsSelected }) {
		err = fmt.Errorf("nothing to test: %s selects no target", strings.Join(o.Selection(), ","))
	}
	return host, targets, err
}

func selectAutomatically(ctx context.Context, o Options) (*probe.Host, []*Target, error) {
	usageChannel := make(chan project.BackendUsage, 1)
	go func() { usageChannel <- collectBackendUsage(ctx, o) }()
	isDedicated := func(name string) bool { return backend.Lookup(name).IsDedicated }
	dedicatedBackends := lists.Filter(backend.ListNames(), isDedicated)
	r, err := newResolver(ctx, o, nil, dedicatedBackends)
	if err != nil {
		return nil, nil, err
	}
	// Loading the other backends' drivers is slow, so it is done only for backends with usage evidence.
	usage := <-usageChannel
	r.prober.AddBackends(ctx, r.host, slices.DeleteFunc(slices.Collect(maps.Keys(usage)), o.Selection().IsExcluded))

	specs, _ := o.Source.ListCandidates()
	targets, err := r.resolveTargets(ctx, specs)
	for _, t := range targets {
		t.Evidence = usage[t.Backend]
		r.markAutomaticTarget(t)
		if t.SelectionReason == UnusedByProject {
			t.Unavailability = &Unavailability{Kind: NotProbed}
		}
	}
	// Device targets come first, so that devices, the scarce resource, start work earliest.
	return r.host, lists.MoveMatchesToFront(targets, func(t *Target) bool { return t.Name != backend.CPU }), err
}

func selectByName(ctx context.Context, o Options) (*probe.Host, []*Target, error) {
	var specs []config.Target
	var backends []string
	for _, name := range o.Selection().ListNames() {
		spec, err := o.Config.LookupTarget(name)
		if err != nil {
			return nil, nil, err
		}
		specs = append(specs, spec)
		if !spec.IsSimulator {
			backends = append(backends, spec.Backend)
		}
	}
	r, err := newResolver(ctx, o, nil, backends)
	if err != nil {
		return nil, nil, err
	}
	targets, err := r.resolveTargets(ctx, specs)
	if err == nil {
		r.markRequestedTargets(targets)
	}
	return r.host, targets, err
}

// markRequestedTargets sets IsOptional, IsSelected and SelectionReason on targets that the selection requests.
func (r *resolver) markRequestedTargets(targets []*Target) {
	selection := r.options.Selection()
	isAnyAvailable := slices.ContainsFunc(targets, func(t *Target) bool { return t.Unavailability == nil })
	for _, t := range targets {
		t.IsOptional = !selection.IsRequired(t.Name)
		// An optional target stays selected if its driver is broken or no target is available, so that the run fails.
		isDriverBroken := t.NeedsDevice() && t.resolver.host.LookupBackend(t.Backend).State == probe.Broken
		t.IsSelected = !t.IsOptional || t.Unavailability == nil || isDriverBroken || !isAnyAvailable
		switch {
		case !t.IsSelected:
			t.SelectionReason = NotAvailable
		case t.IsOptional && t.NeedsDevice():
			t.SelectionReason = DeviceDetected
		}
	}
}

// DescribeTargets probes every backend and resolves every target. IsSelected is set on those that a run would select.
func DescribeTargets(ctx context.Context, o Options) (*probe.Host, []*Target, error) {
	r, err := newResolver(ctx, o, nil, backend.ListNames())
	if err != nil {
		return nil, nil, err
	}
	targets, err := r.resolveTargets(ctx, o.Config.Targets)
	if selection := o.Selection(); !selection.IsAutomatic() && err == nil {
		r.markRequestedTargets(lists.Filter(targets, func(t *Target) bool { return selection.IsAllowed(t.Name) }))
		for _, t := range targets {
			if selection.IsExcluded(t.Name) {
				t.SelectionReason = ExcludedByName
			} else if !selection.IsAllowed(t.Name) {
				t.SelectionReason = NotRequested
			}
		}
		return r.host, targets, nil
	}
	// Scanning the project takes longer than the probe, and on most hosts it does not affect the selection.
	var usage project.BackendUsage
	if slices.ContainsFunc(r.host.Backends, selectionDependsOnUsage) {
		usage = collectBackendUsage(ctx, o)
	}
	for _, t := range targets {
		t.Evidence = usage[t.Backend]
		r.markAutomaticTarget(t)
		if t.SelectionReason == UnusedByProject && t.Unavailability != nil {
			t.SelectionReason = NotAvailable
		}
	}
	return r.host, targets, err
}

func selectionDependsOnUsage(b probe.Backend) bool {
	needsUsageEvidence := b.Name != backend.CPU && !backend.Lookup(b.Name).IsDedicated
	return b.State == probe.Broken || b.State == probe.Ready && needsUsageEvidence
}

// collectBackendUsage merges the evidence from o.Source with the backend references in o.Config.
func collectBackendUsage(ctx context.Context, o Options) project.BackendUsage {
	usage := project.BackendUsage{}
	usage.Merge(o.Source.FindBackendUsage(ctx))
	addReference := func(name, location string) {
		// A capability name such as cuda.cc starts with its backend's name.
		name, _, _ = strings.Cut(name, ".")
		if spec, err := o.Config.LookupTarget(name); err == nil && !spec.IsSimulator {
			evidence := project.Evidence{Kind: project.ConfigReference, Identifier: name, Location: location}
			usage.Add(spec.Backend, evidence)
		}
	}
	for _, spec := range o.Config.Targets {
		if spec.Source != "" {
			addReference(spec.Name, spec.Source)
		}
	}
	for _, rule := range o.Config.Rules {
		for _, name := range slices.Concat(rule.OnTargets, rule.Targets, rule.Requirement.ListNames()) {
			addReference(name, rule.Source)
		}
	}
	for _, step := range o.Config.Steps {
		for _, name := range step.OnTargets {
			addReference(name, step.Source)
		}
	}
	delete(usage, backend.CPU)
	return usage
}

// markAutomaticTarget sets SelectionReason and IsSelected on a target that the user did not request.
func (r *resolver) markAutomaticTarget(t *Target) {
	t.SelectionReason = r.computeSelectionReason(t)
	t.IsSelected = t.SelectionReason == AlwaysSelected || t.SelectionReason == DeviceDetected ||
		t.SelectionReason == UsedByProject
}

func (r *resolver) computeSelectionReason(t *Target) SelectionReason {
	definition := backend.Lookup(t.Backend)
	switch {
	case r.options.Selection().IsExcluded(t.Name):
		return ExcludedByName
	case t.Name != t.Backend:
		return NotRequested
	case t.Backend == backend.CPU:
		return AlwaysSelected
	case !t.Evidence.Exists() && (!definition.IsDedicated || r.options.BuildOnly):
		return UnusedByProject
	case r.options.BuildOnly && definition.RequiredOS != "" && definition.RequiredOS != t.GoSettings["GOOS"]:
		return UnusedByProject
	case t.Unavailability == nil && definition.IsDedicated && !r.options.BuildOnly:
		return DeviceDetected
	case t.Unavailability == nil:
		return UsedByProject
	case t.Evidence.IsDeclared() && t.resolver.host.LookupBackend(t.Backend).State == probe.Broken:
		// A broken driver, unlike an absent GPU, makes the run incomplete. That requires declared evidence.
		return UsedByProject
	}
	return NotAvailable
}
