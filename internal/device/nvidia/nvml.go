//go:build linux && cgo

package nvidia

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpurun/gpurun/internal/device/dynlib"
	"github.com/gpurun/gpurun/internal/device/toolkit"
)

// An nvmlLibrary is the subset of NVML that this package calls. Tests substitute a fake.
type nvmlLibrary interface {
	Init() nvml.Return
	SystemGetDriverVersion() (string, nvml.Return)
	SystemGetCudaDriverVersion() (int, nvml.Return)
	DeviceGetCount() (int, nvml.Return)
	DeviceGetHandleByIndex(index int) (nvml.Device, nvml.Return)
	DeviceGetHandleByPciBusId(address string) (nvml.Device, nvml.Return)
	EventSetCreate() (nvml.EventSet, nvml.Return)
}

func loadAndQueryNVML(path string) Driver {
	// The library is loaded here first, because go-nvml discards the loader's error message.
	if err := dynlib.Load(path).Err; err != nil {
		return Driver{Code: NoLibrary, Message: fmt.Sprintf("NVML cannot be loaded (%v)", err)}
	}
	driver := queryNVML(nvml.New(nvml.WithLibraryPath(path)))
	if driver.Code != 0 {
		driver.Library = describeLibrary(path, strings.Contains(nvml.Return(driver.Code).Error(), "stub library"))
	}
	return driver
}

func newNVMLSampler(path string) Sampler {
	return newNVMLWatcher(nvml.New(nvml.WithLibraryPath(path))).sampleDevices
}

// describeNVMLError uses only the first line of NVML's message, because the toolkit's stub library returns a multi-line
// warning.
func describeNVMLError(code nvml.Return) string {
	text, _, _ := strings.Cut(strings.TrimSpace(code.Error()), "\n")
	return fmt.Sprintf("%s (NVML error %d)", text, int(code))
}

func isLost(code nvml.Return) bool {
	return code == nvml.ERROR_GPU_IS_LOST || code == nvml.ERROR_RESET_REQUIRED
}

func queryNVML(library nvmlLibrary) Driver {
	var driver Driver
	code := library.Init()
	gpuCount := 0
	if code == nvml.SUCCESS {
		gpuCount, code = library.DeviceGetCount()
	}
	if code != nvml.SUCCESS {
		driver.Code = int(code)
		driver.Message = describeNVMLError(code)
		return driver
	}
	driver.Version, _ = library.SystemGetDriverVersion()
	if version, code := library.SystemGetCudaDriverVersion(); code == nvml.SUCCESS {
		driver.CUDAVersion = toolkit.FormatCUDAVersion(version)
	}
	for index := range gpuCount {
		driver.GPUs = append(driver.GPUs, queryGPU(library, index))
	}
	return driver
}

// queryGPU describes the GPU at index. NVML also counts inaccessible GPUs, so an error here affects only this GPU.
func queryGPU(library nvmlLibrary, index int) GPU {
	gpu := GPU{Name: fmt.Sprint("GPU ", index)}
	device, code := library.DeviceGetHandleByIndex(index)
	if code == nvml.SUCCESS {
		code = readDeviceIdentity(device, &gpu)
	}
	if code != nvml.SUCCESS {
		gpu.ErrorMessage = describeNVMLError(code)
		gpu.IsDenied = code == nvml.ERROR_NO_PERMISSION || code == nvml.ERROR_OPERATING_SYSTEM
		return gpu
	}
	if major, minor, code := device.GetCudaComputeCapability(); code == nvml.SUCCESS {
		gpu.ComputeCapability = fmt.Sprintf("%d.%d", major, minor)
	}
	if pci, code := device.GetPciInfo(); code == nvml.SUCCESS {
		gpu.PCI = formatPCIAddress(pci.Domain, pci.Bus, pci.Device)
	}
	gpu.ComputeMode = queryComputeMode(device)
	gpu.IsMIGEnabled = isMIGEnabled(device)
	gpu.Instances = queryInstances(device)
	return gpu
}

// readDeviceIdentity sets the UUID, Name and MemoryBytes of gpu from device, a GPU or a MIG instance.
func readDeviceIdentity(device nvml.Device, gpu *GPU) nvml.Return {
	uuid, code := device.GetUUID()
	if code != nvml.SUCCESS {
		return code
	}
	gpu.UUID = uuid
	if name, code := device.GetName(); code == nvml.SUCCESS {
		gpu.Name = name
	}
	memory, code := device.GetMemoryInfo()
	if isLost(code) {
		return code
	}
	// Integrated GPUs and MIG parents do not report their memory size, but are usable.
	if code == nvml.SUCCESS {
		gpu.MemoryBytes = int64(memory.Total)
	}
	return nvml.SUCCESS
}

func queryComputeMode(device nvml.Device) string {
	mode, _ := device.GetComputeMode()
	switch mode {
	case nvml.COMPUTEMODE_PROHIBITED:
		return ProhibitedMode
	case nvml.COMPUTEMODE_EXCLUSIVE_PROCESS, nvml.COMPUTEMODE_EXCLUSIVE_THREAD:
		return ExclusiveMode
	}
	return SharedMode
}

func isMIGEnabled(gpu nvml.Device) bool {
	mode, _, code := gpu.GetMigMode()
	return code == nvml.SUCCESS && mode == nvml.DEVICE_MIG_ENABLE
}

// listInstanceHandles returns the MIG instances of gpu, or none if MIG is disabled.
func listInstanceHandles(gpu nvml.Device) []nvml.Device {
	if !isMIGEnabled(gpu) {
		return nil
	}
	var handles []nvml.Device
	slotCount, _ := gpu.GetMaxMigDeviceCount()
	for slot := range slotCount {
		// An empty slot may precede an occupied one.
		if handle, code := gpu.GetMigDeviceHandleByIndex(slot); code == nvml.SUCCESS {
			handles = append(handles, handle)
		}
	}
	return handles
}

func queryInstances(gpu nvml.Device) []GPU {
	var instances []GPU
	for _, handle := range listInstanceHandles(gpu) {
		var instance GPU
		if id, code := handle.GetGpuInstanceId(); code == nvml.SUCCESS {
			instance.GPUInstance = strconv.Itoa(id)
		}
		if readDeviceIdentity(handle, &instance) == nvml.SUCCESS {
			instances = append(instances, instance)
		}
	}
	return instances
}
