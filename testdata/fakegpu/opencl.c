// A simulated libOpenCL.so.1, with the three platforms of a desktop: NVIDIA's, with the first two GPUs of nvml.c; AMD's,
// with an integrated GPU; and Intel's, which runs on the CPU. Like older drivers, the first two report a GPU's
// PCI address only through vendor extensions, and without the domain.
#include <stdint.h>
#include <string.h>

enum { NVIDIA, AMD, INTEL, CPU = 2, GPU = 4, INVALID_VALUE = -30 };

typedef struct { intptr_t platform; const char *name; uint64_t type, mib; uint32_t isUnified, bus; } Device;

static const uint32_t vendorIDs[] = {0x10de, 0x1002, 0x8086};

static Device devices[] = {
	{NVIDIA, "NVIDIA GeForce RTX 4070 Ti", GPU, 12281, 0, 0x10},
	{NVIDIA, "NVIDIA GeForce RTX 4070 Ti", GPU, 12281, 0, 0x11},
	{AMD, "gfx1036", GPU, 12284, 1, 0x0c},
	{INTEL, "AMD Ryzen 7 7700 8-Core Processor", CPU, 31904, 1, 0},
};

int clGetPlatformIDs(uint32_t capacity, intptr_t *platforms, uint32_t *count) {
	for (*count = 0; *count <= INTEL; ++*count) platforms[*count] = *count;
	return 0;
}

int clGetDeviceIDs(intptr_t platform, uint64_t deviceTypes, uint32_t capacity, Device **handles, uint32_t *count) {
	*count = 0;
	for (int i = 0; i < 4; i++) if (devices[i].platform == platform) handles[(*count)++] = &devices[i];
	return 0;
}

int clGetDeviceInfo(Device *device, uint32_t key, size_t capacity, void *value, size_t *size) {
	if (key == 0x1000) *(uint64_t *)value = device->type;
	else if (key == 0x1001) *(uint32_t *)value = vendorIDs[device->platform];
	else if (key == 0x101F) *(uint64_t *)value = device->mib << 20;
	else if (key == 0x1027) *(uint32_t *)value = 1;
	else if (key == 0x102B) strcpy(value, device->name);
	else if (key == 0x102F) strcpy(value, "OpenCL 3.0 ");
	else if (key == 0x1030) strcpy(value, device->platform == NVIDIA ? "cl_khr_fp64  cl_nv_pragma_unroll " : "cl_khr_fp16");
	else if (key == 0x1032) *(uint64_t *)value = device->platform == NVIDIA ? 0x3f : 0;
	else if (key == 0x1035) *(uint32_t *)value = device->isUnified;
	else if (key == 0x4008 && device->platform == NVIDIA) *(uint32_t *)value = device->bus;
	else if (key == 0x4009 && device->platform == NVIDIA) *(uint32_t *)value = 0;
	else if (key == 0x4037 && device->platform == AMD) *(uint32_t *)value = 1, ((char *)value)[21] = device->bus;
	else return INVALID_VALUE;
	return 0;
}
