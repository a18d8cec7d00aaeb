package nvidia

import (
	"fmt"
	"os"

	"github.com/gpurun/gpurun/internal/device/backend"
	"github.com/gpurun/gpurun/internal/device/dynlib"
	"github.com/gpurun/gpurun/internal/device/toolkit"
)

// From cuda.h.
const (
	cudaErrorStubLibrary   = 34
	cudaErrorNoDevice      = 100
	cudaErrorInvalidDevice = 101

	attributeIntegrated  = 18
	attributeComputeMode = 20
	attributePCIBus      = 33
	attributePCIDevice   = 34
	attributePCIDomain   = 50
	attributeMajor       = 75
	attributeMinor       = 76

	computeModeProhibited = 2
	computeModeExclusive  = 3
)

// A libcuda holds functions of the CUDA driver API. None of them creates a context.
type libcuda struct {
	library        *dynlib.Library
	initialize     func(flags uint32) int32
	getDeviceCount func(count *int32) int32
	getDevice      func(device *int32, ordinal int32) int32
	getUUID        func(uuid *[16]byte, device int32) int32
}

func loadLibcuda(path string) *libcuda {
	c := &libcuda{library: dynlib.Load(path)}
	dynlib.Bind(c.library, &c.initialize, "cuInit")
	dynlib.Bind(c.library, &c.getDeviceCount, "cuDeviceGetCount")
	dynlib.Bind(c.library, &c.getDevice, "cuDeviceGet")
	// Only the _v2 function distinguishes a MIG instance from its parent GPU.
	symbol := "cuDeviceGetUuid_v2"
	if !c.library.HasSymbol(symbol) {
		symbol = "cuDeviceGetUuid"
	}
	dynlib.Bind(c.library, &c.getUUID, symbol)
	return c
}

// listDevices returns the handles of the devices that are visible to this process, or a nonzero CUDA error code.
func (c *libcuda) listDevices() (handles []int32, code int32) {
	var deviceCount int32
	if code = c.initialize(0); code == 0 {
		code = c.getDeviceCount(&deviceCount)
	}
	for ordinal := int32(0); ordinal < deviceCount && code == 0; ordinal++ {
		var handle int32
		code = c.getDevice(&handle, ordinal)
		handles = append(handles, handle)
	}
	return handles, code
}

// readBareUUID returns the device's UUID without a GPU- or MIG- prefix.
func (c *libcuda) readBareUUID(handle int32) string {
	var id [16]byte
	c.getUUID(&id, handle)
	return fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
}

// VisibleDevices is the result of CUDA applying the caller's mask.
type VisibleDevices struct {
	// IsValid is false if the query failed.
	IsValid bool
	// UUIDs are in CUDA's order and have no GPU- or MIG- prefix.
	UUIDs []string
}

// QueryVisibleDevices loads the libcuda at path and returns the devices that are visible to this process.
func QueryVisibleDevices(path string) VisibleDevices {
	c := loadLibcuda(path)
	if c.library.Err != nil {
		return VisibleDevices{}
	}
	handles, code := c.listDevices()
	if code != 0 {
		return VisibleDevices{IsValid: code == cudaErrorNoDevice || code == cudaErrorInvalidDevice}
	}
	devices := VisibleDevices{IsValid: true}
	for _, handle := range handles {
		devices.UUIDs = append(devices.UUIDs, c.readBareUUID(handle))
	}
	return devices
}

func queryLibcuda(path string) Driver {
	// Like the other interfaces, libcuda must report every GPU, regardless of the mask.
	_ = os.Unsetenv(backend.CUDAVisibleDevices)
	var (
		getVersion     func(getVersion *int32) int32
		getName        func(getName *byte, capacity int32, device int32) int32
		getTotalMemory func(memoryBytes *uintptr, device int32) int32
		getAttribute   func(value *int32, key int32, device int32) int32
	)
	c := loadLibcuda(path)
	dynlib.Bind(c.library, &getVersion, "cuDriverGetVersion")
	dynlib.Bind(c.library, &getName, "cuDeviceGetName")
	dynlib.Bind(c.library, &getTotalMemory, "cuDeviceTotalMem_v2")
	dynlib.Bind(c.library, &getAttribute, "cuDeviceGetAttribute")
	if c.library.Err != nil {
		return Driver{Code: NoLibrary, Message: c.library.Err.Error()}
	}
	handles, code := c.listDevices()
	if code != 0 {
		return Driver{
			Code: NotLoaded, Message: fmt.Sprint("libcuda fails with error ", code),
			Library: describeLibrary(path, code == cudaErrorStubLibrary),
		}
	}
	var encodedVersion int32
	getVersion(&encodedVersion)
	driver := Driver{CUDAVersion: toolkit.FormatCUDAVersion(int(encodedVersion))}
	for _, handle := range handles {
		readAttribute := func(key int32) uint32 {
			var value int32
			getAttribute(&value, key, handle)
			return uint32(value)
		}
		var nameBuffer [256]byte
		getName(&nameBuffer[0], int32(len(nameBuffer)), handle)
		gpu := GPU{
			UUID: "GPU-" + c.readBareUUID(handle), Name: dynlib.DecodeCString(nameBuffer[:]), ComputeMode: SharedMode,
		}
		gpu.ComputeCapability = fmt.Sprintf("%d.%d", readAttribute(attributeMajor), readAttribute(attributeMinor))
		switch readAttribute(attributeComputeMode) {
		case computeModeProhibited:
			gpu.ComputeMode = ProhibitedMode
		case computeModeExclusive:
			gpu.ComputeMode = ExclusiveMode
		}
		// An integrated GPU shares host memory and has no PCI address.
		if readAttribute(attributeIntegrated) == 0 {
			var memoryBytes uintptr
			getTotalMemory(&memoryBytes, handle)
			gpu.MemoryBytes = int64(memoryBytes)
			gpu.PCI = formatPCIAddress(
				readAttribute(attributePCIDomain), readAttribute(attributePCIBus), readAttribute(attributePCIDevice))
		}
		driver.GPUs = append(driver.GPUs, gpu)
	}
	return driver
}
