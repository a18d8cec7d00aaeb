package probe

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/gpurun/gpurun/internal/device/backend"
	"github.com/gpurun/gpurun/probe/internal/khronos"
)

func (p *Prober) probeVulkan(ctx context.Context) backendResult {
	req := request{Kind: requestVulkan, LoaderPaths: p.listVulkanLoaders()}
	return p.probeLoader(ctx, req, "Vulkan", "vulkaninfo")
}

// listVulkanLoaders returns the candidate names and paths of the loader. They include directories that macOS does not
// search: Homebrew's two prefixes and the LunarG SDK.
func (p *Prober) listVulkanLoaders() []string {
	name := "libvulkan.so.1"
	switch runtime.GOOS {
	case "darwin":
		name = "libvulkan.1.dylib"
	case "windows":
		name = "vulkan-1.dll"
	}
	paths := p.listLibraryCandidates(name, []string{"/opt/homebrew/lib", "/usr/local/lib"})
	if sdk := p.getenv("VULKAN_SDK"); filepath.IsAbs(sdk) {
		paths = slices.Insert(paths, 1, filepath.Join(sdk, "lib", name))
	}
	return paths
}

func queryVulkan(loaderPaths []string) backendResult {
	const driverFix = "install your GPU's Vulkan driver, or lavapipe (mesa-vulkan-drivers) to run shaders on the CPU"
	loader, err := khronos.LoadVulkan(loaderPaths)
	switch {
	case errors.Is(err, khronos.ErrNoLoader):
		return newAbsentResult("no Vulkan loader", driverFix)
	case err != nil:
		return newBrokenResult(err.Error(), "install a loader for Vulkan 1.1 or later")
	}
	handles, err := loader.ListDevices()
	switch {
	case errors.Is(err, khronos.ErrNoDriver):
		return newAbsentResult("no Vulkan driver", driverFix)
	case errors.Is(err, khronos.ErrNoDevice):
		return newAbsentResult("the Vulkan drivers have no device", driverFix)
	case err != nil:
		return newBrokenResult(err.Error(), "run vulkaninfo")
	}
	result := backendResult{Evidence: loader.LoaderName, DriverDir: getLibraryDir(loader.LoaderName)}
	for i, handle := range handles {
		result.Devices = append(result.Devices, newVulkanDevice(handle, fmt.Sprint("vulkan:", i)))
	}
	return result
}

func newVulkanDevice(handle khronos.VulkanDevice, id string) Device {
	device := Device{
		ID:           id,
		Name:         handle.Name(),
		ModelID:      handle.ModelID(),
		MemoryBytes:  handle.MemoryBytes(),
		PCI:          handle.QueryPCIAddress(),
		IsSoftware:   handle.IsCPU(),
		IsIntegrated: handle.IsIntegrated(),
	}
	device.DriverFile = findSoftwareDriverFile(device)
	device.Capabilities = newDeviceCapabilities(backend.Vulkan, device.MemoryBytes, map[string]bool{
		"tensorcore": handle.HasExtension("VK_KHR_cooperative_matrix") && !device.IsSoftware,
		"bf16":       handle.HasExtension("VK_KHR_shader_bfloat16"),
		"fp8":        handle.HasExtension("VK_EXT_shader_float8"),
		"fp16":       handle.HasFloat16(),
		"fp64":       handle.HasFloat64(),
	})
	device.Capabilities.AddExtensions(handle.ListExtensions())
	device.Capabilities["vulkan.version"] = handle.Version()
	return device
}
