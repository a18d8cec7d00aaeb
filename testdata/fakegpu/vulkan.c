// A simulated libvulkan.so.1. FAKE_VULKAN lists its devices, as VENDOR:MODEL:TYPE:NAME with ";" between them. The types
// are Vulkan's: 1 is integrated, 2 discrete and 4 software. Unless FAKE_VULKAN_OLD is set, it implements
// VK_LOADER_DEVICE_SELECT, which moves a model to the front, and VK_LOADER_DEVICE_ID_FILTER, which removes the others.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct { uint32_t api, driver, vendor, model, type; char name[256]; } Device;

static Device devices[16];
static uint32_t deviceCount;

static const char *getVariable(const char *name) { return getenv(name) && !getenv("FAKE_VULKAN_OLD") ? getenv(name) : ""; }

int vkCreateInstance(void *info, void *allocator, void **instance) {
	unsigned vendor = 0, model = 0, filterModel;
	sscanf(getVariable("VK_LOADER_DEVICE_SELECT"), "%x:%x", &vendor, &model);
	int hasFilter = sscanf(getVariable("VK_LOADER_DEVICE_ID_FILTER"), "%x", &filterModel) == 1;
	for (char *item = strtok(strdup(getenv("FAKE_VULKAN")), ";"); item; item = strtok(NULL, ";")) {
		Device device = {.api = 1 << 22 | 3 << 12};
		sscanf(item, "%x:%x:%u:%255[^;]", &device.vendor, &device.model, &device.type, device.name);
		if (hasFilter && device.model != filterModel) continue;
		int index = device.vendor == vendor && device.model == model ? 0 : deviceCount;
		memmove(devices + index + 1, devices + index, (deviceCount++ - index) * sizeof device);
		devices[index] = device;
	}
	*instance = devices;
	return 0;
}

int vkEnumeratePhysicalDevices(void *instance, uint32_t *count, Device **handles) {
	for (*count = 0; *count < deviceCount; ++*count) handles[*count] = &devices[*count];
	return 0;
}

void vkGetPhysicalDeviceProperties(Device *device, Device *properties) { *properties = *device; }
void vkGetPhysicalDeviceProperties2(void) {}
void vkGetPhysicalDeviceFeatures2(void) {}
void vkGetPhysicalDeviceMemoryProperties(void) {}
int vkEnumerateDeviceExtensionProperties(Device *device, char *layer, uint32_t *count) { return *count = 0; }
