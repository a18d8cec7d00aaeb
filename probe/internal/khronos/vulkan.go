package khronos

import (
	"fmt"
	"maps"
	"slices"
	"unsafe"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/device/dynlib"
	"github.com/gpurun/gpurun/probe/internal/pci"
)

// Vulkan holds the functions of the Vulkan loader.
type Vulkan struct {
	// LoaderName is the name or path by which the loader was loaded.
	LoaderName string

	createInstance      func(info *vkInstanceCreateInfo, allocator uintptr, instance *uintptr) int32
	enumerateDevices    func(instance uintptr, count *uint32, devices *uintptr) int32
	enumerateExtensions func(device, layer uintptr, count *uint32, extensions *vkExtension) int32
	getProperties       func(device uintptr, properties *vkProperties)
	getProperties2      func(device uintptr, properties *vkProperties2)
	getFeatures2        func(device uintptr, features *vkFeatures2)
	getMemoryProperties func(device uintptr, properties *vkMemoryProperties)
}

// LoadVulkan loads the first loadable library in loaderPaths. It returns ErrNoLoader if there is none.
func LoadVulkan(loaderPaths []string) (*Vulkan, error) {
	library := dynlib.Load(loaderPaths...)
	if library.Err != nil {
		return nil, ErrNoLoader
	}
	vk := &Vulkan{LoaderName: library.Name}
	dynlib.Bind(library, &vk.createInstance, "vkCreateInstance")
	dynlib.Bind(library, &vk.enumerateDevices, "vkEnumeratePhysicalDevices")
	dynlib.Bind(library, &vk.getProperties, "vkGetPhysicalDeviceProperties")
	dynlib.Bind(library, &vk.getProperties2, "vkGetPhysicalDeviceProperties2")
	dynlib.Bind(library, &vk.getFeatures2, "vkGetPhysicalDeviceFeatures2")
	dynlib.Bind(library, &vk.getMemoryProperties, "vkGetPhysicalDeviceMemoryProperties")
	dynlib.Bind(library, &vk.enumerateExtensions, "vkEnumerateDeviceExtensionProperties")
	return vk, library.Err
}

// ListDevices returns the physical devices, or ErrNoDriver or ErrNoDevice if there are none.
func (vk *Vulkan) ListDevices() ([]VulkanDevice, error) {
	var handles [256]uintptr
	deviceCount := uint32(len(handles))
	instance, code := vk.openInstance()
	if code == 0 {
		code = vk.enumerateDevices(instance, &deviceCount, &handles[0])
	}
	switch {
	case code == vkIncompatibleDriver:
		return nil, ErrNoDriver
	case code == vkInitializationFailed || code == 0 && deviceCount == 0:
		return nil, ErrNoDevice
	case code != 0 && code != vkIncomplete:
		return nil, fmt.Errorf("Vulkan fails with error %d", code)
	}
	return lists.Map(handles[:deviceCount], vk.newDevice), nil
}

// openInstance enables portability drivers if the loader supports them. Otherwise MoltenVK is not enumerated.
func (vk *Vulkan) openInstance() (instance uintptr, code int32) {
	extension := unsafe.StringData("VK_KHR_portability_enumeration\x00")
	info := vkInstanceCreateInfo{
		structType:     vkTypeInstanceCreateInfo,
		application:    &vkApplicationInfo{apiVersion: vkVersion11},
		flags:          vkEnumeratePortability,
		extensionCount: 1,
		extensions:     &extension,
	}
	code = vk.createInstance(&info, 0, &instance)
	if code == vkExtensionNotPresent {
		info.flags = 0
		info.extensionCount = 0
		code = vk.createInstance(&info, 0, &instance)
	}
	return instance, code
}

// A VulkanDevice is a VkPhysicalDevice.
type VulkanDevice struct {
	loader     *Vulkan
	handle     uintptr
	properties *vkProperties
	extensions map[string]bool
}

func (vk *Vulkan) newDevice(handle uintptr) VulkanDevice {
	device := VulkanDevice{loader: vk, handle: handle, properties: &vkProperties{}, extensions: map[string]bool{}}
	vk.getProperties(handle, device.properties)
	extensions := make([]vkExtension, 1024)
	extensionCount := uint32(len(extensions))
	if vk.enumerateExtensions(handle, 0, &extensionCount, &extensions[0]) >= 0 {
		for _, extension := range extensions[:extensionCount] {
			device.extensions[dynlib.DecodeCString(extension.name[:])] = true
		}
	}
	return device
}

// Name returns the product name.
func (d VulkanDevice) Name() string { return dynlib.DecodeCString(d.properties.name[:]) }

// ModelID returns the vendor and device IDs, such as 10de:2204.
func (d VulkanDevice) ModelID() string {
	return fmt.Sprintf("%x:%x", d.properties.vendorID, d.properties.deviceID)
}

// Version returns the supported API version, such as 1.3.275.
func (d VulkanDevice) Version() string {
	version := d.properties.apiVersion
	return fmt.Sprintf("%d.%d.%d", version>>22&0x7f, version>>12&0x3ff, version&0xfff)
}

// IsCPU reports whether the device is a software implementation.
func (d VulkanDevice) IsCPU() bool { return d.properties.deviceType == vkDeviceTypeCPU }

// IsIntegrated reports whether the device is an integrated GPU.
func (d VulkanDevice) IsIntegrated() bool { return d.properties.deviceType == vkDeviceTypeIntegrated }

// HasExtension reports whether the device supports the extension name.
func (d VulkanDevice) HasExtension(name string) bool { return d.extensions[name] }

// ListExtensions returns the sorted names of the device's extensions.
func (d VulkanDevice) ListExtensions() []string { return slices.Sorted(maps.Keys(d.extensions)) }

// HasFloat64 returns the shaderFloat64 feature.
func (d VulkanDevice) HasFloat64() bool {
	features := &vkFeatures2{structType: vkTypeFeatures2}
	d.loader.getFeatures2(d.handle, features)
	return features.shaderFloat64 != 0
}

// HasFloat16 queries the shaderFloat16 feature, because a driver that supports only 8-bit integers lists the same
// extension.
func (d VulkanDevice) HasFloat16() bool {
	if !d.HasExtension("VK_KHR_shader_float16_int8") {
		return false
	}
	features := &vkFloat16Features{structType: vkTypeFloat16Features}
	d.loader.getFeatures2(d.handle, &vkFeatures2{structType: vkTypeFeatures2, next: features})
	return features.shaderFloat16 != 0
}

// MemoryBytes returns the size of the largest device-local heap.
func (d VulkanDevice) MemoryBytes() int64 {
	var properties vkMemoryProperties
	d.loader.getMemoryProperties(d.handle, &properties)
	var maxBytes int64
	for _, heap := range properties.heaps[:min(int(properties.heapCount), len(properties.heaps))] {
		if heap.flags&vkHeapDeviceLocal != 0 {
			maxBytes = max(maxBytes, int64(heap.size))
		}
	}
	return maxBytes
}

// QueryPCIAddress returns the PCI address, or "" for a CPU device or a driver that does not report it.
func (d VulkanDevice) QueryPCIAddress() string {
	if !d.HasExtension("VK_EXT_pci_bus_info") || d.IsCPU() {
		return ""
	}
	info := &vkPCIBusInfo{structType: vkTypePCIBusInfo}
	d.loader.getProperties2(d.handle, &vkProperties2{structType: vkTypeProperties2, next: info})
	return pci.FormatAddress(info.domain, info.bus, info.device, info.function)
}
