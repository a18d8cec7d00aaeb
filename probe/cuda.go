package probe

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/fsutil"
	"github.com/gpurun/gpurun/internal/config/expr"
	"github.com/gpurun/gpurun/internal/device/backend"
	"github.com/gpurun/gpurun/internal/device/nvidia"
	"github.com/gpurun/gpurun/probe/internal/pci"
)

func (p *Prober) probeCUDA(ctx context.Context) backendResult {
	driver, err := p.queryNVIDIADriver(ctx)
	if err != nil {
		return newBrokenResult("the NVIDIA driver "+err.Error(),
			"check nvidia-smi and dmesg; if the driver is only slow to start, raise GPURUN_PROBE_TIMEOUT")
	}
	if driver.Code != 0 {
		return p.diagnoseNVIDIA(driver)
	}
	driverDir := p.findDriverDir(driver.Interface)
	queryVisibleDevices := func() nvidia.VisibleDevices {
		libcuda := nvidia.DriverInterface{Kind: nvidia.Libcuda, Path: filepath.Join(driverDir, getLibcudaFileName())}
		// After an error resp is the zero value, so IsValid is false.
		resp, _ := p.callHelper(ctx, request{Kind: requestCUDAVisible, DriverInterface: libcuda})
		return resp.CUDADevices
	}
	result := p.evaluateCUDADriver(driver, queryVisibleDevices)
	result.DriverDir = driverDir
	return result
}

// evaluateCUDADriver determines which GPUs of a working driver the caller can use.
func (p *Prober) evaluateCUDADriver(
	driver nvidia.Driver, queryVisibleDevices func() nvidia.VisibleDevices,
) backendResult {
	result := backendResult{
		Evidence:     string(driver.Interface.Kind),
		Capabilities: expr.Capabilities{"cuda.driver": driver.Version, "cuda.version": driver.CUDAVersion},
	}
	permittedGPUs := listPermittedGPUs(driver)
	var visibleGPUs []indexedGPU
	isCUDAOrder := driver.Interface.Kind == nvidia.Libcuda || p.usesPCIOrder()
	mask, hasMask := p.lookupEnv(backend.CUDAVisibleDevices)
	if hasMask {
		visibleGPUs, result.Warnings = applyCUDAMask(mask, permittedGPUs, isCUDAOrder, queryVisibleDevices)
	} else {
		visibleGPUs = orderUnmaskedGPUs(permittedGPUs, isCUDAOrder, queryVisibleDevices)
	}
	areAllUsable := true
	for _, gpu := range visibleGPUs {
		if warning := gpu.describeUnusableState(); warning != "" {
			result.Warnings = append(result.Warnings, warning)
			areAllUsable = false
		} else {
			result.Devices = append(result.Devices, gpu.listDevices()...)
		}
	}
	for _, gpu := range permittedGPUs {
		hasSameIndex := func(visibleGPU indexedGPU) bool { return visibleGPU.index == gpu.index }
		if !slices.ContainsFunc(visibleGPUs, hasSameIndex) {
			result.MaskedAddresses = append(result.MaskedAddresses, gpu.PCI)
		}
	}

	// By default CUDA guarantees no device order. Which of several MIG instances it exposes depends on the driver
	// version.
	isOrderFixed := hasMask || isCUDAOrder
	hasMIG := slices.ContainsFunc(result.Devices, Device.isMIGInstance)
	result.MatchesCallerOrder = areAllUsable && (len(result.Devices) == 1 || isOrderFixed && !hasMIG)

	var unavailableResult backendResult
	switch {
	case len(result.Devices) > 0:
		return result
	case len(visibleGPUs) > 0:
		unavailableResult = newBrokenResult(strings.Join(result.Warnings, "; "),
			"see nvidia-smi; a lost GPU needs a reset or a reboot")
	case len(permittedGPUs) > 0:
		unavailableResult = newAbsentResult("the inherited "+backend.CUDAVisibleDevices+" hides every GPU",
			"unset it, or name a GPU from nvidia-smi -L")
	case len(driver.GPUs) > 0:
		unavailableResult = newAbsentResult("this process has no permission for any of the host's GPUs",
			"request a GPU from the scheduler or container runtime")
	default:
		unavailableResult = newAbsentResult("the NVIDIA driver finds no GPU", "")
	}
	unavailableResult.MaskedAddresses = result.MaskedAddresses
	return unavailableResult
}

// diagnoseNVIDIA distinguishes a host without a GPU (Absent) from one whose GPU is inaccessible (Broken).
func (p *Prober) diagnoseNVIDIA(driver nvidia.Driver) backendResult {
	switch driver.Code {
	case nvidia.NoLibrary, nvidia.NotLoaded:
		return p.diagnoseMissingNVIDIADriver(driver)
	case nvidia.VersionMismatch:
		return newBrokenResult("NVIDIA driver/library version mismatch",
			"reboot, or reload the nvidia kernel module, to finish the driver upgrade")
	case nvidia.NoPermission, nvidia.BlockedByOS:
		return newBrokenResult("the NVIDIA driver denies access: "+driver.Message,
			"give this user or container access to /dev/nvidia*")
	}
	return newBrokenResult("the NVIDIA driver fails: "+driver.Message, "check nvidia-smi and dmesg")
}

// diagnoseMissingNVIDIADriver handles a host on which no interface can connect to the driver. Any NVIDIA device node is
// evidence of a GPU, so a host that has one is Broken.
func (p *Prober) diagnoseMissingNVIDIADriver(driver nvidia.Driver) backendResult {
	deviceNodes := p.globDeviceNodes(append([]string{"nvidiactl"}, nvidiaNodePatterns...))
	isJetson := len(p.globDeviceNodes(jetsonNodePatterns)) > 0
	switch library := driver.Library; {
	case library.IsStub && (len(deviceNodes) > 0 || isJetson):
		return newBrokenResult("the host has an NVIDIA GPU, but the loader finds the stub library "+library.Path+
			" instead of the driver's",
			"remove the stub's directory from LD_LIBRARY_PATH and /etc/ld.so.conf.d, or delete its .so.1 link; "+
				"stubs belong in LIBRARY_PATH")
	case len(deviceNodes) > 0:
		return diagnoseUnreachableDriver("/dev/"+filepath.Base(deviceNodes[0]), driver)
	case isJetson:
		return newBrokenResult("this is a Jetson, but libcuda cannot reach its GPU",
			"add this user to the video group; start a container with --runtime nvidia")
	case fsutil.Exists(p.resolvePath("/proc/driver/nvidia/version")):
		return newAbsentResult("the host's NVIDIA GPUs are not passed into this container",
			"start the container with --gpus all")
	case p.hasNVIDIAHardware():
		return newBrokenResult("an NVIDIA GPU is on the PCI bus, but its driver is not loaded",
			"install the NVIDIA driver, or run modprobe nvidia")
	case driver.Code == nvidia.NotLoaded && !library.IsStub:
		return newAbsentResult("no NVIDIA GPU (the driver's library is installed; its kernel module is not loaded)", "")
	}
	return newAbsentResult("no NVIDIA driver",
		"on a host with an NVIDIA GPU, install its driver; in a container, use --gpus all")
}

func diagnoseUnreachableDriver(deviceNode string, driver nvidia.Driver) backendResult {
	if driver.Code == nvidia.NoLibrary {
		return newBrokenResult(deviceNode+" exists, but "+driver.Message,
			"install the driver's utilities; in a container, add utility to NVIDIA_DRIVER_CAPABILITIES")
	}
	return newBrokenResult(deviceNode+" exists, but "+cmp.Or(driver.Library.Path, driver.Interface.Path)+
		" cannot reach the driver: "+driver.Message,
		"check that this file belongs to the installed driver, and that the kernel module is loaded (modprobe nvidia)")
}

// hasNVIDIAHardware reports whether an NVIDIA GPU is on the PCI bus. A GPU bound to vfio-pci is assigned to a virtual
// machine and is ignored.
func (p *Prober) hasNVIDIAHardware() bool {
	const displayClass = "0x03"
	return slices.ContainsFunc(p.pciBus().ListDeviceDirs(pci.NVIDIAVendorID), func(dir string) bool {
		isGPU := strings.HasPrefix(fsutil.ReadTrimmedText(filepath.Join(dir, "class")), displayClass)
		driver, _ := filepath.EvalSymlinks(filepath.Join(dir, "driver"))
		return isGPU && filepath.Base(driver) != "vfio-pci"
	})
}
