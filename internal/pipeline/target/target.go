// Package target selects the targets of a run, and resolves each one's tags, variables, flags and devices on this host.
// Later stages treat the resulting Targets as immutable.
package target

import (
	"fmt"
	"slices"

	"github.com/gpurun/gpurun/internal/base/digest"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/config/expr"
	"github.com/gpurun/gpurun/internal/device/backend"
	"github.com/gpurun/gpurun/internal/gotool/cgodeps"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/pipeline/project"
	"github.com/gpurun/gpurun/probe"
)

// A Target is a configured target, resolved for this host.
type Target struct {
	Name, Backend string
	// Spec is the target's configuration.
	Spec config.Target

	SelectionReason SelectionReason
	// Evidence indicates that the project uses the backend. It is not collected when targets are requested by name.
	Evidence project.Evidence
	// IsSelected means that the run requires the target. If Unavailability is also set, the run is incomplete.
	IsSelected bool
	// IsOptional means that the target was requested with a question mark.
	IsOptional bool
	// Unavailability is the reason that the target cannot run, or nil.
	Unavailability *Unavailability

	// Tags are all the build tags. DeviceTags is the subset that only some devices satisfy.
	Tags, DeviceTags []string
	// Devices are the devices that satisfy Spec.Requirement.
	Devices []probe.Device
	// Capabilities are the capabilities that do not depend on which devices are visible.
	Capabilities expr.Capabilities
	// GoSettings is the go command's settings in the target's environment.
	GoSettings gocmd.Settings
	// Args are GOFLAGS, then Spec.Flags, then the command line.
	Args gocmd.Args
	// Wrapper is the command that runs each test binary, with the program resolved to its full path.
	Wrapper []string
	// ExecCommand is the value of -exec, or the emulator that go test would use for another platform.
	ExecCommand []string
	// Sanitizer is the compute-sanitizer command for the test processes, or nil.
	Sanitizer *Sanitizer
	// DynamicCapabilities has the dynamic names, such as tool.NAME, that Spec.Requirement and Spec.Env refer to.
	DynamicCapabilities expr.Capabilities
	// Warnings are the probe's warnings about the backend and its toolkit.
	Warnings []string

	resolver *resolver
}

// A Sanitizer is compute-sanitizer with one of its tools.
type Sanitizer struct{ Path, Tool string }

// IsActive reports whether the target is selected and available.
func (t *Target) IsActive() bool { return t.IsSelected && t.Unavailability == nil }

// IsMissing reports whether the target is selected but unavailable.
func (t *Target) IsMissing() bool { return t.IsSelected && t.Unavailability != nil }

// IsAutomatic reports whether gpurun, and not the user, determined the target's selection.
func (t *Target) IsAutomatic() bool { return t.SelectionReason != RequestedByName }

// IsInAutomaticRun reports whether no target of the run was requested by name, not even as optional.
func (t *Target) IsInAutomaticRun() bool { return t.IsAutomatic() && !t.IsOptional }

// NeedsDevice is false for cpu and for a simulator.
func (t *Target) NeedsDevice() bool { return t.Backend != backend.CPU && !t.Spec.IsSimulator }

// WritesTestLog reports whether the target's test binaries can write a test log. A wrapper may run a binary where the
// log directory is inaccessible, and fuzz workers would all write to one log.
func (t *Target) WritesTestLog() bool {
	return len(t.Wrapper)+len(t.ExecCommand) == 0 && t.Sanitizer == nil && !t.Args.IsBenchmarkOrFuzz()
}

// HashPlatform returns a digest of the compilation platform and the device models.
func (t *Target) HashPlatform() string {
	parts := []string{t.GoSettings["GOOS"], t.GoSettings["GOARCH"], t.GoSettings["CGO_ENABLED"]}
	env := t.MakeGoEnv()
	for _, name := range []string{"GOAMD64", "GOARM64", "GOEXPERIMENT"} {
		parts = append(parts, env[name])
	}
	for _, device := range t.Devices {
		parts = append(parts, fmt.Sprint(device.Name, device.MemoryBytes>>30))
	}
	return digest.HashStrings(parts...)
}

// DeviceIDs returns the IDs of t.Devices.
func (t *Target) DeviceIDs() []string { return ListDeviceIDs(t.Devices) }

// ListDeviceIDs returns the ID of each entry of devices.
func ListDeviceIDs(devices []probe.Device) []string {
	return lists.Map(devices, func(d probe.Device) string { return d.ID })
}

// FilterActive returns the targets for which IsActive is true.
func FilterActive(targets []*Target) []*Target { return lists.Filter(targets, (*Target).IsActive) }

// IsAutomaticCPUOnly reports whether a run is automatic and has no device target. Such a run replaces plain go test,
// which could use any device that gpurun did not select, so it is the only case in which cpu does not hide devices.
func IsAutomaticCPUOnly(targets []*Target) bool {
	activeTargets := FilterActive(targets)
	return len(activeTargets) == 1 && activeTargets[0].SelectionReason == AlwaysSelected
}

// ListExclusions returns the --targets entries that keep an automatic CPU-only run CPU-only when it is repeated with
// fewer packages. It returns nil for any other run, whose targets can be requested by name.
func ListExclusions(targets []*Target) []string {
	var exclusions []string
	for _, t := range targets {
		isDependencyMissing := t.Unavailability != nil && t.Unavailability.Kind == DependencyMissing
		if IsAutomaticCPUOnly(targets) && (t.SelectionReason == ExcludedByName || isDependencyMissing) {
			exclusions = append(exclusions, "-"+t.Name)
		}
	}
	return exclusions
}

// ListHiddenBackends returns the backends whose devices must be hidden from the target's processes.
func (t *Target) ListHiddenBackends(targets []*Target) []string {
	if t.NeedsDevice() || IsAutomaticCPUOnly(targets) {
		return t.Spec.HiddenBackends
	}
	// An OpenCL or Vulkan driver that the target itself configures, such as a simulator, stays visible.
	return slices.DeleteFunc(backend.ListMaskable(), func(name string) bool {
		return slices.ContainsFunc(t.Spec.SpecificVariables, backend.Lookup(name).Mask.IsDriverVariable)
	})
}

// WithMissingDependency returns a copy of t that is unavailable because importPath needs dependency, which the host
// does not have. The copy stays selected, making the run incomplete, only if t has a hardware device.
func (t *Target) WithMissingDependency(dependency cgodeps.MissingDependency, importPath string) *Target {
	unavailableTarget := *t
	unavailableTarget.Unavailability = &Unavailability{
		Kind: DependencyMissing, MissingDependency: dependency, Name: importPath, Fix: t.SuggestToolkit(dependency),
	}
	unavailableTarget.IsSelected = slices.ContainsFunc(t.Devices, func(d probe.Device) bool { return !d.IsSoftware })
	return &unavailableTarget
}

// SuggestToolkit returns installation instructions for the toolkit that provides dependency. It returns "" if
// dependency belongs to no toolkit, or if that toolkit is already installed.
func (t *Target) SuggestToolkit(dependency cgodeps.MissingDependency) string {
	backendName, isToolkitFile := backend.FindByToolkitFile(dependency.Name)
	if !isToolkitFile {
		return ""
	}
	return t.resolver.host.LookupCapability(backendName + ".toolkit").Fix
}

// A SelectionReason is the reason that a target was or was not selected.
type SelectionReason int

// Values of SelectionReason.
const (
	RequestedByName SelectionReason = iota
	AlwaysSelected
	DeviceDetected
	UsedByProject
	UnusedByProject
	NotRequested
	NotAvailable
	ExcludedByName
)

// FormatSelectionReason returns the message for t.SelectionReason.
func (t *Target) FormatSelectionReason() string {
	switch t.SelectionReason {
	case RequestedByName:
		return "selected by name"
	case AlwaysSelected:
		return "always selected, unless targets are named"
	case DeviceDetected:
		return "selected because the host has a device of this backend"
	case UsedByProject:
		return "selected because " + t.Evidence.String()
	case UnusedByProject:
		return "not used by this project"
	case ExcludedByName:
		return "excluded by name"
	case NotRequested:
		return "runs only when named, in --targets or the config's targets"
	}
	return ""
}

// An UnavailabilityKind classifies an Unavailability.
type UnavailabilityKind int

// Values of UnavailabilityKind.
const (
	BackendNotReady UnavailabilityKind = iota
	NotProbed
	RequirementUnmet
	BuiltForOtherDevices
	DependencyMissing
)

// An Unavailability is the reason that a target cannot run.
type Unavailability struct {
	Kind UnavailabilityKind
	// ProbeReason is the probe's message for BackendNotReady.
	ProbeReason       string
	UnmetClauses      expr.Expr
	MissingDependency cgodeps.MissingDependency
	// Name is the unsatisfied tag for BuiltForOtherDevices, or the import path for DependencyMissing.
	Name string
	Fix  string
}

func (p Unavailability) String() string {
	switch p.Kind {
	case NotProbed:
		return "not used by this project"
	case RequirementUnmet:
		return p.UnmetClauses.FormatSkipReason()
	case BuiltForOtherDevices:
		return fmt.Sprintf("the bundle was built with the tag %s, which no device on this host satisfies", p.Name)
	case DependencyMissing:
		return fmt.Sprintf("%s needs %s, which is missing on this host", p.Name, p.MissingDependency)
	}
	return p.ProbeReason
}
