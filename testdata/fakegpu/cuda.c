// A simulated libcuda.so.1 for the GPUs of nvml.c. It runs no PTX: every launch is the example's
// saxpy, done on the CPU. An invalid address sets a sticky error and raises Xid 31, as it does on a real GPU.
// A context uses 300 MiB, and memory that other processes use cannot be allocated.
// Unless CUDA_DEVICE_ORDER is PCI_BUS_ID, it enumerates GPUs in reverse, which simulates CUDA's "fastest first".
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum { SUCCESS, OUT_OF_MEMORY = 2, NO_DEVICE = 100, ILLEGAL_ADDRESS = 700, MAX_GPUS = 64, CONTEXT_MIB = 300 };

typedef struct { size_t size, padding; } Header;

static int visibleIDs[MAX_GPUS], visibleCount, stickyError;
static size_t allocatedBytes;

int cuInit(unsigned flags) {
	const char *gpus = getenv("FAKE_GPUS"), *mask = getenv("CUDA_VISIBLE_DEVICES");
	int gpuCount = gpus && *gpus;
	for (; gpus && *gpus; gpus++) gpuCount += *gpus == ',';
	visibleCount = 0;
	const char *order = getenv("CUDA_DEVICE_ORDER");
	int isPCIOrder = order && strcmp(order, "PCI_BUS_ID") == 0;
	if (!mask) for (int i = 0; i < gpuCount; i++) visibleIDs[visibleCount++] = isPCIOrder ? i : gpuCount - 1 - i;
	char *list = strdup(mask ? mask : "");
	for (char *entry = strtok(list, ","); entry; entry = strtok(NULL, ",")) {
		unsigned index;
		int gpu = sscanf(entry, "GPU-%8x", &index) == 1 ? (int)index
			: isPCIOrder ? atoi(entry) : gpuCount - 1 - atoi(entry);
		if (gpu < 0 || gpu >= gpuCount) break; // An invalid entry ends the mask.
		visibleIDs[visibleCount++] = gpu;
	}
	free(list);
	return visibleCount ? SUCCESS : NO_DEVICE;
}

static const char *formatStatePath(const char *kind, const char *suffix) {
	static char path[4096];
	snprintf(path, sizeof path, "%s/%s.%d%s", getenv("FAKE_GPU_STATE"), kind, visibleIDs[0], suffix);
	return path;
}

// publishUse atomically writes the use.GPU.PID file that nvml.c reads.
static void publishUse(void) {
	char suffix[32], temporaryPath[4096];
	snprintf(suffix, sizeof suffix, ".%d", getpid());
	snprintf(temporaryPath, sizeof temporaryPath, "%s/.new%s", getenv("FAKE_GPU_STATE"), suffix);
	FILE *file = fopen(temporaryPath, "w");
	if (!file) return;
	fprintf(file, "%zu\n", CONTEXT_MIB + (allocatedBytes >> 20));
	fclose(file);
	rename(temporaryPath, formatStatePath("use", suffix));
}

static void raiseXid(int xid) {
	FILE *faults = fopen(formatStatePath("faults", ""), "a");
	if (faults) fputc(xid, faults), fclose(faults);
}

static const char *findDescription(int device) {
	const char *gpu = getenv("FAKE_GPUS");
	for (int i = 0; i < visibleIDs[device]; i++) gpu = strchr(gpu, ',') + 1;
	return gpu;
}

static size_t getTotalMiB(int device) { return atol(findDescription(device)); }

static size_t sumUsedMiB(void) {
	glob_t files;
	size_t usedMiB = 0, mib;
	if (glob(formatStatePath("use", ".*"), 0, NULL, &files) != 0) return 0;
	for (size_t i = 0; i < files.gl_pathc; i++) {
		FILE *file = fopen(files.gl_pathv[i], "r");
		if (!file) continue;
		if (kill(atoi(strrchr(files.gl_pathv[i], '.') + 1), 0) == 0 && fscanf(file, "%zu", &mib) == 1) usedMiB += mib;
		fclose(file);
	}
	globfree(&files);
	return usedMiB;
}

int cuDeviceTotalMem_v2(size_t *bytes, int device) { *bytes = getTotalMiB(device) << 20; return SUCCESS; }
int cuDriverGetVersion(int *version) { *version = 13000; return SUCCESS; }
int cuDeviceGetName(char *text, int capacity, int device) { snprintf(text, capacity, "Simulated GPU"); return SUCCESS; }

int cuDeviceGetAttribute(int *value, int key, int device) {
	enum { PCI_BUS = 33, MAJOR = 75, MINOR = 76 };
	int major, minor;
	sscanf(findDescription(device), "%*d:%d.%d", &major, &minor);
	*value = key == MAJOR ? major : key == MINOR ? minor : key == PCI_BUS ? 0x10 + visibleIDs[device] : 0;
	return SUCCESS;
}

int cuDeviceGetCount(int *count) { *count = visibleCount; return SUCCESS; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return SUCCESS; }
int cuDeviceGetUuid_v2(char uuid[16], int device) { memset(uuid, 0, 16); uuid[3] = visibleIDs[device]; return SUCCESS; }
int cuDevicePrimaryCtxRetain(void **context, int device) { *context = visibleIDs; publishUse(); return SUCCESS; }
int cuCtxSetCurrent(void *context) { return SUCCESS; }
int cuCtxSynchronize(void) { return stickyError; }
int cuModuleLoadData(void **module, const char *ptx) { *module = visibleIDs; return stickyError; }
int cuModuleGetFunction(void **function, void *module, const char *name) { *function = visibleIDs; return stickyError; }

int cuMemcpyHtoD_v2(void *destination, const void *source, size_t size) {
	if (!stickyError) memcpy(destination, source, size);
	return stickyError;
}

int cuMemcpyDtoH_v2(void *destination, const void *source, size_t size) {
	return cuMemcpyHtoD_v2(destination, source, size);
}

int cuGetErrorName(int code, const char **name) {
	*name = code == ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS"
		: code == OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY" : "CUDA_ERROR_NO_DEVICE";
	return SUCCESS;
}

int cuMemAlloc_v2(void **pointer, size_t size) {
	if (stickyError) return stickyError;
	int lock = open(formatStatePath("lock", ""), O_CREAT | O_RDWR, 0666);
	flock(lock, LOCK_EX);
	Header *header = sumUsedMiB() + (size >> 20) <= getTotalMiB(0) ? calloc(1, sizeof *header + size) : NULL;
	if (header) header->size = size, *pointer = header + 1, allocatedBytes += size, publishUse();
	close(lock);
	return header ? SUCCESS : OUT_OF_MEMORY;
}

int cuMemFree_v2(Header *pointer) {
	allocatedBytes -= pointer[-1].size;
	free(pointer - 1);
	publishUse();
	return stickyError;
}

int cuLaunchKernel(void *function, unsigned gridX, unsigned gridY, unsigned gridZ, unsigned blockX, unsigned blockY,
		unsigned blockZ, unsigned sharedBytes, void *stream, void **arguments, void **extra) {
	unsigned n = *(unsigned *)arguments[0];
	float a = *(float *)arguments[1], *x = *(float **)arguments[2], *y = *(float **)arguments[3];
	if (stickyError) return stickyError;
	if ((uintptr_t)x < 4096 || (uintptr_t)y < 4096) return raiseXid(31), stickyError = ILLEGAL_ADDRESS, SUCCESS;
	size_t length = ((Header *)x)[-1].size / sizeof *x;
	if (n > length && getenv("FAKE_SANITIZER_FINDINGS")) {
		printf("========= Invalid __global__ read of size 4 bytes\n");
		fclose(fopen(getenv("FAKE_SANITIZER_FINDINGS"), "w"));
	}
	for (unsigned i = 0; i < n && i < length; i++) y[i] += a * x[i];
	return SUCCESS;
}
