package probe

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/gpurun/gpurun/internal/device/backend"
	"github.com/gpurun/gpurun/internal/device/backend/vendorname"
	"github.com/gpurun/gpurun/probe/internal/khronos"
)

func (p *Prober) probeOpenCL(ctx context.Context) backendResult {
	return p.probeLoader(ctx, request{Kind: requestOpenCL}, "OpenCL", "clinfo")
}

func queryOpenCL() backendResult {
	const driverFix = "install your GPU's OpenCL driver, or PoCL (pocl-opencl-icd) to run kernels on the CPU"
	loader, err := khronos.LoadOpenCL()
	switch {
	case errors.Is(err, khronos.ErrNoLoader):
		return newAbsentResult("no OpenCL loader", "install the loader (ocl-icd-libopencl1); then "+driverFix)
	case err != nil:
		return newBrokenResult(err.Error(), "reinstall the OpenCL loader")
	}
	platforms, err := loader.ListPlatforms()
	switch {
	case errors.Is(err, khronos.ErrNoDriver):
		return newAbsentResult("no OpenCL driver", driverFix)
	case err != nil:
		return newBrokenResult(err.Error(), "run clinfo")
	}
	result := backendResult{Evidence: loader.LoaderName}
	for platformIndex, platform := range platforms {
		handles, code := loader.ListDevices(platform)
		if code != 0 {
			warning := fmt.Sprintf("OpenCL platform %d fails with error %d", platformIndex, code)
			result.Warnings = append(result.Warnings, warning)
		}
		for i, handle := range handles {
			id := fmt.Sprintf("opencl:%d:%d", platformIndex, i)
			if handle.IsAvailable() {
				result.Devices = append(result.Devices, newOpenCLDevice(handle, id))
			} else {
				result.Warnings = append(result.Warnings, id+" is unusable: CL_DEVICE_AVAILABLE is false")
			}
		}
	}
	switch {
	case len(result.Devices) > 0:
		return result
	case len(result.Warnings) > 0:
		return newBrokenResult(strings.Join(result.Warnings, "; "), "run clinfo")
	}
	return newAbsentResult("the OpenCL drivers have no device", driverFix)
}

func newOpenCLDevice(handle khronos.OpenCLDevice, id string) Device {
	device := Device{ID: id, Name: handle.Name(), MemoryBytes: handle.MemoryBytes(), IsSoftware: handle.IsCPU()}
	if !device.IsSoftware {
		device.IsIntegrated = handle.HasUnifiedMemory()
		device.PCI, device.MaskBackend = handle.QueryPCIAddress()
	}
	device.DriverFile = findSoftwareDriverFile(device)
	device.Capabilities = newDeviceCapabilities(backend.OpenCL, device.MemoryBytes, map[string]bool{
		"fp16": handle.HasFloat16(),
		"fp64": handle.HasFloat64(),
	})
	device.Capabilities.AddExtensions(handle.ListExtensions())
	if vendor := identifyOpenCLVendor(handle); vendor != "" {
		device.Capabilities["vendor"] = vendor
	}
	device.Capabilities["opencl.version"] = handle.Version()
	return device
}

// identifyOpenCLVendor checks for PoCL first, because its devices report the processor's vendor, not always correctly.
func identifyOpenCLVendor(handle khronos.OpenCLDevice) string {
	if handle.IsPoCL() {
		return vendorname.PoCL
	}
	return vendorname.Identify(handle.VendorID(), handle.VendorName())
}
