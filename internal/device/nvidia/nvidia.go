// Package nvidia queries the NVIDIA driver for its GPUs and their usage. It supports three interfaces (NVML, nvidia-smi
// and libcuda), because each is missing or incorrect on some hosts. Call them only in a helper process: they can hang
// or crash the calling process.
package nvidia

import "fmt"

// An InterfaceKind is a mechanism for querying the driver.
type InterfaceKind string

// The interface kinds, from most to least detailed.
const (
	NVML    InterfaceKind = "NVML"
	SMI     InterfaceKind = "nvidia-smi"
	Libcuda InterfaceKind = "libcuda"
)

// A DriverInterface is a library or executable through which the driver is queried.
type DriverInterface struct {
	Kind InterfaceKind
	// Path is its file path, or a bare name that the loader resolves.
	Path string
}

// Query returns the driver state that d reports.
func (d DriverInterface) Query() Driver {
	var driver Driver
	switch d.Kind {
	case NVML:
		driver = loadAndQueryNVML(d.Path)
	case SMI:
		driver = querySMI(newSMIRunner(d.Path))
	case Libcuda:
		driver = queryLibcuda(d.Path)
	}
	driver.Interface = d
	return driver
}

// A Sampler returns the Usage of each device in ids, which are UUIDs or PCI addresses.
type Sampler func(ids []string) []Usage

// NewSampler returns nil if d cannot sample usage without creating a context.
func (d DriverInterface) NewSampler() Sampler {
	switch d.Kind {
	case NVML:
		return newNVMLSampler(d.Path)
	case SMI:
		return func(ids []string) []Usage { return sampleSMI(newSMIRunner(d.Path), ids) }
	}
	return nil
}

// NVML's return codes, which nvidia-smi also uses as exit statuses.
const (
	NoPermission    = 4
	NotLoaded       = 9
	NoLibrary       = 12
	BlockedByOS     = 17
	VersionMismatch = 18
	UnknownError    = 999
)

// The compute modes.
const (
	SharedMode     = "default"
	ProhibitedMode = "prohibited"
	ExclusiveMode  = "exclusive-process"
)

// A Driver is the result of querying one DriverInterface, before any mask is applied.
type Driver struct {
	Interface   DriverInterface
	Code        int // 0 if the query succeeded
	Message     string
	Library     Library // set when a library was loaded and Code is not 0
	Version     string
	CUDAVersion string
	// GPUs includes unusable GPUs. libcuda reports them in CUDA's order, and the other interfaces in PCI order.
	GPUs []GPU
}

// A GPU is a physical GPU or a MIG instance.
type GPU struct {
	UUID              string
	Name              string
	PCI               string
	MemoryBytes       int64
	ComputeCapability string
	ComputeMode       string
	ErrorMessage      string // set if the driver cannot access the GPU
	IsDenied          bool   // assigned to another container or job
	IsMIGEnabled      bool
	Instances         []GPU
	// GPUInstance is the ID of the memory partition of a MIG instance, which other instances may share. It may be "".
	GPUInstance string
}

// Usage is one sample of a device's state.
type Usage struct {
	ID                    string
	TotalBytes, FreeBytes int64 // both 0 if the device does not report memory
	// HasProcessList reports that the driver lists the device's processes, so an empty Processes means there are none.
	HasProcessList bool
	Processes      []ProcessUsage
	Xids           []int  // every Xid error since the first sample
	LostReason     string // set if the device is no longer usable
}

// ProcessUsage is the device memory that one process has allocated.
type ProcessUsage struct {
	PID   int
	Bytes int64
}

// formatPCIAddress returns an address in sysfs format. A GPU is always function 0.
func formatPCIAddress(domain, bus, device uint32) string {
	return fmt.Sprintf("%04x:%02x:%02x.0", domain, bus, device)
}
