package khronos

import (
	"encoding/binary"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/toolversion"
	"github.com/gpurun/gpurun/internal/device/backend"
	"github.com/gpurun/gpurun/internal/device/dynlib"
	"github.com/gpurun/gpurun/probe/internal/pci"
)

// From CL/cl.h and CL/cl_ext.h.
const (
	clDeviceNotFound   = -1
	clPlatformNotFound = -1001
	clDeviceTypeCPU    = 1 << 1
	clDeviceTypeAll    = 0xFFFFFFFF
	clDeviceType       = 0x1000
	clDeviceVendorID   = 0x1001
	clGlobalMemorySize = 0x101F
	clDeviceAvailable  = 0x1027
	clDeviceName       = 0x102B
	clDeviceVendor     = 0x102C
	clDeviceVersion    = 0x102F
	clDeviceExtensions = 0x1030
	clDoubleFPConfig   = 0x1032
	clUnifiedMemory    = 0x1035
	clDevicePCIBusInfo = 0x410F

	// Vendor extensions, which only that vendor's driver supports.
	clNVIDIABus          = 0x4008
	clNVIDIASlot         = 0x4009
	clNVIDIADomain       = 0x400A
	clAMDTopology        = 0x4037
	clAMDTopologyTypePCI = 1
)

// OpenCL holds the functions of the OpenCL loader.
type OpenCL struct {
	// LoaderName is the name or path by which the loader was loaded.
	LoaderName string

	getPlatformIDs func(capacity uint32, platforms *uintptr, count *uint32) int32
	getDeviceIDs   func(platform uintptr, deviceType uint64, capacity uint32, devices *uintptr, count *uint32) int32
	getDeviceInfo  func(device uintptr, key uint32, capacity uintptr, value *byte, size *uintptr) int32
}

func getOpenCLLoaderName() string {
	switch runtime.GOOS {
	case "darwin":
		return "/System/Library/Frameworks/OpenCL.framework/OpenCL"
	case "windows":
		return "OpenCL.dll"
	}
	return "libOpenCL.so.1"
}

// LoadOpenCL loads the system's OpenCL loader. It returns ErrNoLoader if that fails.
func LoadOpenCL() (*OpenCL, error) {
	library := dynlib.Load(getOpenCLLoaderName())
	if library.Err != nil {
		return nil, ErrNoLoader
	}
	cl := &OpenCL{LoaderName: library.Name}
	dynlib.Bind(library, &cl.getPlatformIDs, "clGetPlatformIDs")
	dynlib.Bind(library, &cl.getDeviceIDs, "clGetDeviceIDs")
	dynlib.Bind(library, &cl.getDeviceInfo, "clGetDeviceInfo")
	return cl, library.Err
}

// An OpenCLPlatform is the cl_platform_id of one driver.
type OpenCLPlatform uintptr

// ListPlatforms returns the installed platforms, or ErrNoDriver if there are none.
func (cl *OpenCL) ListPlatforms() ([]OpenCLPlatform, error) {
	var handles [64]uintptr
	var platformCount uint32
	code := cl.getPlatformIDs(uint32(len(handles)), &handles[0], &platformCount)
	switch {
	case code == clPlatformNotFound || code == 0 && platformCount == 0:
		return nil, ErrNoDriver
	case code != 0:
		return nil, fmt.Errorf("clGetPlatformIDs fails with error %d", code)
	}
	return lists.Map(handles[:min(int(platformCount), len(handles))], func(handle uintptr) OpenCLPlatform {
		return OpenCLPlatform(handle)
	}), nil
}

// ListDevices returns the devices of platform, or a nonzero OpenCL error code. Having no device is not an error.
func (cl *OpenCL) ListDevices(platform OpenCLPlatform) (devices []OpenCLDevice, code int32) {
	var handles [256]uintptr
	var deviceCount uint32
	code = cl.getDeviceIDs(uintptr(platform), clDeviceTypeAll, uint32(len(handles)), &handles[0], &deviceCount)
	if code == clDeviceNotFound {
		return nil, 0
	}
	if code != 0 {
		return nil, code
	}
	for _, handle := range handles[:min(int(deviceCount), len(handles))] {
		devices = append(devices, OpenCLDevice{loader: cl, handle: handle})
	}
	return devices, 0
}

// An OpenCLDevice is a cl_device_id. A query that fails returns the zero value.
type OpenCLDevice struct {
	loader *OpenCL
	handle uintptr
}

// queryInfo returns the value of key in a zero-padded buffer, so that a failed query decodes as zero.
func (d OpenCLDevice) queryInfo(key uint32) (value []byte, ok bool) {
	value = make([]byte, 16<<10)
	return value, d.loader.getDeviceInfo(d.handle, key, uintptr(len(value)), &value[0], nil) == 0
}

func (d OpenCLDevice) queryString(key uint32) string {
	value, _ := d.queryInfo(key)
	return dynlib.DecodeCString(value)
}

func (d OpenCLDevice) queryInteger(key uint32) uint64 {
	value, _ := d.queryInfo(key)
	return binary.NativeEndian.Uint64(value)
}

// Name returns CL_DEVICE_NAME.
func (d OpenCLDevice) Name() string { return d.queryString(clDeviceName) }

// Version returns the version number in CL_DEVICE_VERSION.
func (d OpenCLDevice) Version() string {
	return toolversion.ExtractVersion(d.queryString(clDeviceVersion))
}

// MemoryBytes returns CL_DEVICE_GLOBAL_MEM_SIZE.
func (d OpenCLDevice) MemoryBytes() int64 { return int64(d.queryInteger(clGlobalMemorySize)) }

// IsAvailable returns CL_DEVICE_AVAILABLE.
func (d OpenCLDevice) IsAvailable() bool { return d.queryInteger(clDeviceAvailable) != 0 }

// IsCPU reports whether CL_DEVICE_TYPE includes CL_DEVICE_TYPE_CPU.
func (d OpenCLDevice) IsCPU() bool { return d.queryInteger(clDeviceType)&clDeviceTypeCPU != 0 }

// HasUnifiedMemory returns CL_DEVICE_HOST_UNIFIED_MEMORY.
func (d OpenCLDevice) HasUnifiedMemory() bool { return d.queryInteger(clUnifiedMemory) != 0 }

// VendorID returns CL_DEVICE_VENDOR_ID.
func (d OpenCLDevice) VendorID() uint32 {
	value, _ := d.queryInfo(clDeviceVendorID)
	return binary.NativeEndian.Uint32(value)
}

// VendorName returns CL_DEVICE_VENDOR.
func (d OpenCLDevice) VendorName() string { return d.queryString(clDeviceVendor) }

// IsPoCL reports whether the driver-specific part of CL_DEVICE_VERSION names PoCL.
func (d OpenCLDevice) IsPoCL() bool {
	return strings.Contains(strings.ToLower(d.queryString(clDeviceVersion)), "pocl")
}

// ListExtensions returns the names in CL_DEVICE_EXTENSIONS.
func (d OpenCLDevice) ListExtensions() []string {
	return strings.Fields(d.queryString(clDeviceExtensions))
}

// HasFloat16 reports whether the device has the extension cl_khr_fp16.
func (d OpenCLDevice) HasFloat16() bool { return slices.Contains(d.ListExtensions(), "cl_khr_fp16") }

// HasFloat64 reports whether CL_DEVICE_DOUBLE_FP_CONFIG is nonzero, which means that the type double is supported.
func (d OpenCLDevice) HasFloat64() bool { return d.queryInteger(clDoubleFPConfig) != 0 }

// QueryPCIAddress returns a GPU's PCI address, whose domain may be a wildcard, and the backend whose mask its driver
// applies. Either may be "".
func (d OpenCLDevice) QueryPCIAddress() (address, maskBackend string) {
	decodeWord := binary.NativeEndian.Uint32
	if bus, isNVIDIA := d.queryInfo(clNVIDIABus); isNVIDIA {
		slot, _ := d.queryInfo(clNVIDIASlot)
		domain, hasDomain := d.queryInfo(clNVIDIADomain)
		address = pci.FormatAddress(decodeWord(domain), decodeWord(bus), decodeWord(slot)>>3, decodeWord(slot)&7)
		if !hasDomain {
			address = pci.WithWildcardDomain(address)
		}
		maskBackend = backend.CUDA
	}
	if topology, isAMD := d.queryInfo(clAMDTopology); isAMD && decodeWord(topology) == clAMDTopologyTypePCI {
		address = pci.FormatAddress(0, uint32(topology[21]), uint32(topology[22]), uint32(topology[23]))
		address = pci.WithWildcardDomain(address)
		maskBackend = backend.ROCm
	}
	if info, ok := d.queryInfo(clDevicePCIBusInfo); ok {
		address = pci.FormatAddress(decodeWord(info), decodeWord(info[4:]), decodeWord(info[8:]), decodeWord(info[12:]))
	}
	return address, maskBackend
}
