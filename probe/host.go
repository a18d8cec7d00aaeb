package probe

import (
	"slices"

	"github.com/gpurun/gpurun/internal/config/expr"
	"github.com/gpurun/gpurun/internal/device/nvidia"
	"github.com/gpurun/gpurun/internal/device/toolkit"
	"github.com/gpurun/gpurun/probe/internal/amd"
)

// A Host is the result of a probe. Its JSON encoding is the output of "gpurun probe --format json", without the schema
// and targets keys.
type Host struct {
	Name         string       `json:"host"`
	OS           string       `json:"os"`
	Arch         string       `json:"arch"`
	CPUCount     int          `json:"cpus"`
	CPUName      string       `json:"cpu_name,omitempty"`
	Backends     []Backend    `json:"backends"`
	Devices      []Device     `json:"devices"`
	Toolkits     []Toolkit    `json:"toolkits"`
	Capabilities []Capability `json:"capabilities"`

	// Caller describes one process's environment rather than the host, so it is not serialized.
	Caller CallerEnvironment `json:"-"`

	vulkanSelections map[selectionKey]*vulkanSelection
}

// State distinguishes a backend that is not installed from one that is installed but unusable.
type State string

// The states of a backend.
const (
	Ready  State = "ready"
	Absent State = "absent"
	Broken State = "broken"
)

// A Backend is the probe result for one kind of hardware or device API. Unless State is Ready, Reason gives the cause
// and Fix may give a remedy.
type Backend struct {
	Name         string            `json:"name"`
	State        State             `json:"state"`
	Reason       string            `json:"reason,omitempty"`
	Fix          string            `json:"fix,omitempty"`
	Evidence     string            `json:"evidence,omitempty"`
	Warnings     []string          `json:"warnings,omitempty"` // for example, one unusable device among usable ones
	Capabilities expr.Capabilities `json:"capabilities,omitempty"`
	// DriverDir is the directory of the backend's library, if it is not on the dynamic loader's search path.
	DriverDir string `json:"driver_dir,omitempty"`

	// MatchesCallerOrder reports that the caller's environment is guaranteed to expose the backend's devices in the
	// order of Host.Devices, with no additional unusable device.
	MatchesCallerOrder bool `json:"-"`
}

// A Device is a GPU, MIG instance, TPU chip or software device that a process can use.
type Device struct {
	ID           string            `json:"id"`
	Backend      string            `json:"backend"`
	Name         string            `json:"name"`
	MemoryBytes  int64             `json:"memory_bytes"` // 0 if unknown or shared with the host
	IsSoftware   bool              `json:"software"`
	IsIntegrated bool              `json:"integrated,omitempty"` // integrated into the processor
	PCI          string            `json:"pci,omitempty"`
	ModelID      string            `json:"model_id,omitempty"` // vendor and device IDs, such as 10de:2204
	MaskBackend  string            `json:"obeys,omitempty"`    // the backend whose mask its driver applies
	ComputeMode  string            `json:"compute_mode,omitempty"`
	MIGParent    string            `json:"mig_parent,omitempty"`
	MIGSlice     string            `json:"mig_slice,omitempty"`   // the GPU instance, whose memory devices may share
	MaskEntry    string            `json:"mask_entry,omitempty"`  // its identifier in the vendor's mask
	DriverFile   string            `json:"driver_file,omitempty"` // the library of a software device
	Capabilities expr.Capabilities `json:"capabilities,omitempty"`

	kfdNode         amd.KFDNode
	driverInterface nvidia.DriverInterface

	// CallerEntry is the entry of the caller's mask that selects only this device, or "". If several masks apply, it
	// comes from the first. Without a mask it is the device's index, if that is unambiguous.
	CallerEntry string `json:"-"`
	// needsPCIOrder reports that CallerEntry identifies the device only under CUDA_DEVICE_ORDER=PCI_BUS_ID.
	needsPCIOrder bool
}

// ResourceID identifies the physical hardware of the device. Unlike an index, it is the same under every backend and in
// every container.
func (d Device) ResourceID() string {
	switch {
	case d.MIGSlice != "":
		return d.MIGParent + "/" + d.MIGSlice
	case d.PCI != "" && !d.isMIGInstance():
		return d.PCI
	case isAppleGPU(d.Name) && !d.IsSoftware:
		return d.Name
	}
	return d.ID
}

// IsExclusive reports whether the driver allows only one process on the device.
func (d Device) IsExclusive() bool { return d.ComputeMode == nvidia.ExclusiveMode }

// Rank returns the preference order of the device type: 2 for a discrete GPU, 1 for an integrated GPU and 0 for a
// software device.
func (d Device) Rank() int {
	switch {
	case d.IsSoftware:
		return 0
	case d.IsIntegrated:
		return 1
	}
	return 2
}

// IsSameModel reports whether d and other have the same name, compute capability and memory size. The size that a
// driver reports for GPUs of one model can differ by a few MiB, so sizes within 1% are treated as equal.
func (d Device) IsSameModel(other Device) bool {
	differenceBytes := max(d.MemoryBytes, other.MemoryBytes) - min(d.MemoryBytes, other.MemoryBytes)
	return d.Name == other.Name && d.Capabilities["cuda.cc"] == other.Capabilities["cuda.cc"] &&
		differenceBytes <= d.MemoryBytes/100
}

func (d Device) isMIGInstance() bool { return d.MIGParent != "" }

// A Toolkit is an installation of a backend's headers and link libraries.
type Toolkit = toolkit.Toolkit

// A Capability is a host property, such as a library, tool or CPU feature, that is independent of the target.
type Capability struct {
	Name      string `json:"name"`
	IsPresent bool   `json:"present"`
	Version   string `json:"version,omitempty"`
	Path      string `json:"path,omitempty"`
	Evidence  string `json:"evidence,omitempty"` // how it was detected, or why detection failed
	Fix       string `json:"fix,omitempty"`

	// Backend is the backend whose users are likely to need the capability, or "". IsVerboseOnly reports that only a
	// full listing (gpurun probe --all) shows it.
	Backend       string `json:"-"`
	IsVerboseOnly bool   `json:"-"`
}

// LookupBackend returns the result for the backend name. A backend that was not probed is Absent.
func (h *Host) LookupBackend(name string) Backend {
	if index := slices.IndexFunc(h.Backends, func(b Backend) bool { return b.Name == name }); index >= 0 {
		return h.Backends[index]
	}
	return Backend{Name: name, State: Absent, Reason: "not probed"}
}

// IsProbed reports whether h has a result for the backend name.
func (h *Host) IsProbed(name string) bool {
	return slices.ContainsFunc(h.Backends, func(b Backend) bool { return b.Name == name })
}

// ListDevices returns the usable devices of backend.
func (h *Host) ListDevices(backend string) []Device {
	return slices.DeleteFunc(slices.Clone(h.Devices), func(d Device) bool { return d.Backend != backend })
}

// LookupToolkit returns the toolkit of backend, or the zero Toolkit.
func (h *Host) LookupToolkit(backend string) Toolkit {
	if index := slices.IndexFunc(h.Toolkits, func(t Toolkit) bool { return t.Backend == backend }); index >= 0 {
		return h.Toolkits[index]
	}
	return Toolkit{}
}

// LookupCapability returns the capability name. IsPresent is false if h has no such entry.
func (h *Host) LookupCapability(name string) Capability {
	if index := slices.IndexFunc(h.Capabilities, func(c Capability) bool { return c.Name == name }); index >= 0 {
		return h.Capabilities[index]
	}
	return Capability{Name: name}
}

// CollectCapabilities maps each present capability to its version, and adds the keys "os" and "arch". The result
// applies to every target on the host.
func (h *Host) CollectCapabilities() expr.Capabilities {
	capabilities := expr.Capabilities{"os": h.OS, "arch": h.Arch}
	for _, capability := range h.Capabilities {
		if capability.IsPresent {
			capabilities[capability.Name] = capability.Version
		}
	}
	return capabilities
}
