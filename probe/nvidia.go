package probe

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"

	"github.com/gpurun/gpurun/internal/config/expr"
	"github.com/gpurun/gpurun/internal/device/backend"
	"github.com/gpurun/gpurun/internal/device/nvidia"
)

// An indexedGPU is a GPU that this process has permission to access.
type indexedGPU struct {
	nvidia.GPU
	// index is its index among the permitted GPUs.
	index           int
	driverInterface nvidia.DriverInterface
	// callerEntry and needsPCIOrder correspond to the fields of Device.
	callerEntry   string
	needsPCIOrder bool
}

// listPermittedGPUs omits the GPUs that a cgroup denies, because CUDA assigns them no index.
func listPermittedGPUs(driver nvidia.Driver) []indexedGPU {
	var permittedGPUs []indexedGPU
	for _, gpu := range driver.GPUs {
		if !gpu.IsDenied {
			index := len(permittedGPUs)
			permittedGPUs = append(permittedGPUs, indexedGPU{GPU: gpu, index: index, driverInterface: driver.Interface})
		}
	}
	return permittedGPUs
}

// describeUnusableState returns a warning if gpu cannot run any work, otherwise "".
func (gpu indexedGPU) describeUnusableState() string {
	var reason string
	switch {
	case gpu.ErrorMessage != "":
		reason = gpu.ErrorMessage
	case gpu.ComputeMode == nvidia.ProhibitedMode:
		reason = "its compute mode is prohibited (nvidia-smi -c DEFAULT allows work)"
	case gpu.IsMIGEnabled && len(gpu.Instances) == 0:
		reason = "MIG is enabled, but it has no instances"
	default:
		return ""
	}
	return fmt.Sprintf("%s is unusable: %s", cmp.Or(gpu.UUID, gpu.Name), reason)
}

// listDevices returns the GPU itself or, if MIG is enabled, its instances.
func (gpu indexedGPU) listDevices() []Device {
	var devices []Device
	if gpu.IsMIGEnabled {
		for _, instance := range gpu.Instances {
			devices = append(devices, gpu.newDevice(instance, gpu.UUID))
		}
	} else {
		devices = append(devices, gpu.newDevice(gpu.GPU, ""))
	}
	// A mask entry that selects several instances cannot identify one of them.
	if len(devices) == 1 {
		devices[0].CallerEntry = gpu.callerEntry
		devices[0].needsPCIOrder = gpu.needsPCIOrder
	}
	return devices
}

// noTensorCoresPattern matches the Turing GPUs without tensor cores, which are identifiable only by name.
var noTensorCoresPattern = regexp.MustCompile(`GTX 16\d\d|MX[45]50|\bT(400|500|550|600|1000|1200|2000)\b`)

// newDevice returns the Device for partition, which is the whole GPU or one MIG instance.
func (gpu indexedGPU) newDevice(partition nvidia.GPU, migParent string) Device {
	hasMinCapability := func(capability string) bool {
		return expr.CompareVersions(gpu.ComputeCapability, capability) >= 0
	}
	capabilities := newDeviceCapabilities(backend.CUDA, partition.MemoryBytes, map[string]bool{
		"tensorcore": hasMinCapability("7.0") && !noTensorCoresPattern.MatchString(gpu.Name),
		"fp16":       hasMinCapability("5.3"),
		"bf16":       hasMinCapability("8.0"),
		"fp8":        hasMinCapability("8.9"),
		"cuda.mig":   migParent != "",
	})
	capabilities["cuda.cc"] = gpu.ComputeCapability
	maskEntry := partition.UUID
	// libcuda does not report whether a UUID identifies a GPU or a MIG instance, but its indexes are in CUDA's order.
	if !isUUID(maskEntry) || gpu.driverInterface.Kind == nvidia.Libcuda {
		maskEntry = strconv.Itoa(gpu.index)
	}
	return Device{
		ID:              partition.UUID,
		MaskEntry:       maskEntry,
		MIGSlice:        partition.GPUInstance,
		driverInterface: gpu.driverInterface,
		Name:            partition.Name,
		MemoryBytes:     partition.MemoryBytes,
		PCI:             gpu.PCI,
		ComputeMode:     gpu.ComputeMode,
		MIGParent:       migParent,
		Capabilities:    capabilities,
	}
}
