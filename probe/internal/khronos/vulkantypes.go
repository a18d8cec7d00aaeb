package khronos

// The constants and structs in this file mirror vulkan_core.h. A blank field is padding for a member that is not used.
const (
	vkIncomplete           = 5
	vkInitializationFailed = -3
	vkIncompatibleDriver   = -9
	vkExtensionNotPresent  = -7
	vkDeviceTypeIntegrated = 1
	vkDeviceTypeCPU        = 4
	vkHeapDeviceLocal      = 1
	vkEnumeratePortability = 1
	vkVersion11            = 1<<22 | 1<<12

	vkTypeInstanceCreateInfo = 1
	vkTypeFeatures2          = 1000059000
	vkTypeFloat16Features    = 1000082000
	vkTypeProperties2        = 1000059001
	vkTypePCIBusInfo         = 1000212000
)

type vkApplicationInfo struct {
	_          uint32
	_, _       uintptr
	_          uint32
	_          uintptr
	_          uint32
	apiVersion uint32
}

type vkInstanceCreateInfo struct {
	structType     uint32
	_              uintptr
	flags          uint32
	application    *vkApplicationInfo
	_              uint32
	_              uintptr
	extensionCount uint32
	extensions     **byte
}

type vkProperties struct {
	apiVersion, _, vendorID, deviceID, deviceType uint32
	name                                          [256]byte
	_                                             [128]uint64 // space for the limits, which are not read
}

type vkProperties2 struct {
	structType uint32
	next       *vkPCIBusInfo
	_          vkProperties
}

type vkPCIBusInfo struct {
	structType                    uint32
	_                             uintptr
	domain, bus, device, function uint32
}

type vkFeatures2 struct {
	structType    uint32
	next          *vkFloat16Features
	_             [39]uint32
	shaderFloat64 uint32
	_             [15]uint32
}

type vkFloat16Features struct {
	structType       uint32
	_                uintptr
	shaderFloat16, _ uint32
}

type vkMemoryProperties struct {
	_         uint32
	_         [32][2]uint32
	heapCount uint32
	heaps     [16]struct {
		size  uint64
		flags uint32
	}
}

type vkExtension struct {
	name [256]byte
	_    uint32
}
