package probe

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/gpurun/gpurun/internal/base/fsutil"
	"github.com/gpurun/gpurun/internal/base/toolversion"
	"github.com/gpurun/gpurun/internal/device/backend"
	"github.com/gpurun/gpurun/internal/device/toolkit"
	"github.com/gpurun/gpurun/probe/internal/amd"
)

func (p *Prober) probeROCm(ctx context.Context) backendResult {
	// The stock amdgpu driver creates a KFD node for an integrated GPU even on a host without ROCm, where the user may
	// have no permission to open it.
	installedGPUs, _ := p.listKFDGPUs(checkExists)
	isDiscrete := func(d Device) bool { return !d.IsIntegrated }
	if len(installedGPUs) > 0 && !slices.ContainsFunc(installedGPUs, isDiscrete) && !p.hasROCm() {
		return newAbsentResult("only an integrated AMD GPU, and ROCm is not installed",
			"to test on it, install ROCm, or set ROCM_PATH")
	}
	unmaskedGPUs, result := p.listUnmaskedROCmGPUs(ctx)
	visibleGPUs, maskVariables := p.applyROCmMasks(unmaskedGPUs)
	switch {
	case len(unmaskedGPUs) == 0:
	case len(visibleGPUs) > 0:
		result = backendResult{Evidence: "KFD topology", MatchesCallerOrder: true, Devices: visibleGPUs}
		if !fsutil.Exists(p.resolvePath("/dev/kfd")) {
			result.Evidence = "rocminfo"
		}
	default:
		result = newAbsentResult("the inherited "+strings.Join(maskVariables, " with ")+" hides every GPU",
			"unset it, or name a GPU from rocminfo")
	}
	for _, device := range unmaskedGPUs {
		if !containsDevice(visibleGPUs, device) {
			result.MaskedAddresses = append(result.MaskedAddresses, device.PCI)
		}
	}
	return result
}

// listUnmaskedROCmGPUs returns the GPUs before any mask is applied, and the result to report if there are none. It
// reads the KFD topology, so it needs no ROCm library.
func (p *Prober) listUnmaskedROCmGPUs(ctx context.Context) ([]Device, backendResult) {
	const permissionFix = "add this user to the render and video groups"
	err := checkOpenable(p.resolvePath("/dev/kfd"))
	switch isMissing := errors.Is(err, fs.ErrNotExist); {
	case isMissing && fsutil.Exists(p.resolvePath("/dev", wslNode)):
		return p.listROCmGPUsUnderWSL(ctx)
	case isMissing:
		return nil, newAbsentResult("no /dev/kfd",
			"on a host with an AMD GPU, load the amdgpu driver; in a container, pass /dev/kfd and /dev/dri")
	case err != nil:
		return nil, newBrokenResult(err.Error(), permissionFix)
	}
	gpus, permissionErr := p.listKFDGPUs(checkOpenable)
	if permissionErr != nil {
		return gpus, newBrokenResult(permissionErr.Error(), permissionFix)
	}
	return gpus, newAbsentResult("/dev/kfd has no GPU with a render node", "in a container, pass /dev/dri too")
}

// listROCmGPUsUnderWSL is listUnmaskedROCmGPUs for WSL2, which has no KFD. There ROCm accesses the GPU through
// /dev/dxg, and only the ROCm runtime can enumerate devices.
func (p *Prober) listROCmGPUsUnderWSL(ctx context.Context) ([]Device, backendResult) {
	rocminfoPath := p.newROCmResolver().FindToolPath("rocminfo")
	if rocminfoPath == "" {
		return nil, newAbsentResult("WSL2 with no rocminfo", "with an AMD GPU, install ROCm for WSL, or set ROCM_PATH")
	}
	output, err := toolversion.RunCommand(ctx, "", "env", "-u", backend.ROCRVisibleDevices, rocminfoPath)
	gpus := p.newROCmDevices(amd.ParseROCmInfo(output))
	if err != nil && len(gpus) == 0 {
		return nil, newBrokenResult(fmt.Sprintf("rocminfo fails under WSL2 (%v)", err),
			"run rocminfo; the Windows driver and ROCm for WSL must be of matching versions")
	}
	return gpus, newAbsentResult("rocminfo lists no GPU", "")
}

func (p *Prober) newROCmResolver() Resolver {
	return Resolver{p.newSearchPaths(toolkit.Finder{Root: p.Root, Getenv: p.getenv}.FindAll())}
}

// hasROCm reports whether the ROCm runtime is installed. A program may bundle the runtime, so a ROCm-specific
// environment variable also counts.
func (p *Prober) hasROCm() bool {
	isSet := func(name string) bool { return p.getenv(name) != "" }
	_, isInstalled := p.newROCmResolver().FindLibrary("amdhip64")
	variables := []string{"ROCM_PATH", gfxOverrideVariable, backend.ROCRVisibleDevices, backend.HIPVisibleDevices}
	return isInstalled || fsutil.Exists(p.resolvePath("/opt/rocm")) || slices.ContainsFunc(variables, isSet)
}

// listKFDGPUs returns the GPUs that ROCm enumerates before any mask is applied, in ROCm's order. permissionErr is set
// if a GPU was omitted for lack of permission.
func (p *Prober) listKFDGPUs(checkRenderNode func(path string) error) (devices []Device, permissionErr error) {
	gpus, permissionErr := amd.ReadTopology(p.Root, checkRenderNode)
	return assignUniqueIDs(p.newROCmDevices(gpus)), permissionErr
}

func checkOpenable(path string) error {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	return file.Close()
}

func checkExists(path string) error {
	_, err := os.Stat(path)
	return err
}

// gfxOverrideVariable makes ROCm treat a GPU as another architecture.
const gfxOverrideVariable = "HSA_OVERRIDE_GFX_VERSION"

func (p *Prober) newROCmDevices(gpus []amd.GPU) []Device {
	var devices []Device
	for i, gpu := range gpus {
		gfx := gpu.GFX
		// gfx is unchanged if the variable is unset.
		_, _ = fmt.Sscanf(p.getenv(gfxOverrideVariable), "%d.%d.%d", &gfx.Major, &gfx.Minor, &gfx.Stepping)
		device := Device{
			ID:           fmt.Sprint("rocm:", i),
			Name:         "AMD GPU",
			MaskEntry:    strconv.Itoa(i),
			MemoryBytes:  gpu.MemoryBytes,
			PCI:          gpu.PCI,
			IsIntegrated: gpu.GFX.IsIntegrated(),
			Capabilities: newDeviceCapabilities(backend.ROCm, gpu.MemoryBytes, gfx.ListFeatures()),
			kfdNode:      gpu.Node,
		}
		// Older kernels do not report the architecture.
		if gfx.Major > 0 {
			device.Name = "AMD " + gfx.String()
			device.Capabilities["rocm.gfx"] = gfx.String()
		}
		devices = append(devices, device)
	}
	return devices
}

// assignUniqueIDs replaces the index-based ID of each GPU with its unique_id, unless another GPU has the same value.
// The partitions of one GPU may share a unique_id, and ROCm selects no device for an ambiguous ID.
func assignUniqueIDs(gpus []Device) []Device {
	gpuCounts := map[uint64]int{}
	for _, gpu := range gpus {
		gpuCounts[gpu.kfdNode.UniqueID]++
	}
	for i, gpu := range gpus {
		if id := gpu.kfdNode.UniqueID; id != 0 && gpuCounts[id] == 1 {
			gpus[i].ID = fmt.Sprintf("GPU-%016x", id)
			gpus[i].MaskEntry = gpus[i].ID
		}
	}
	return gpus
}

// applyROCmMasks applies ROCR_VISIBLE_DEVICES and then HIP_VISIBLE_DEVICES, for which HIP substitutes
// CUDA_VISIBLE_DEVICES if it is unset. Each device's CallerEntry is its entry in ROCR_VISIBLE_DEVICES.
func (p *Prober) applyROCmMasks(devices []Device) (visibleDevices []Device, appliedVariables []string) {
	mask, isSet := p.lookupEnv(backend.ROCRVisibleDevices)
	if isSet {
		appliedVariables = append(appliedVariables, backend.ROCRVisibleDevices)
	} else {
		mask = formatIndexRange(len(devices))
	}
	devices = selectByMask(devices, mask, stopAtDuplicate)
	for _, variable := range []string{backend.HIPVisibleDevices, backend.CUDAVisibleDevices} {
		if mask, isSet := p.lookupEnv(variable); isSet {
			return selectByMask(devices, mask, skipDuplicate), append(appliedVariables, variable)
		}
	}
	return devices, appliedVariables
}
