// A simulated libnvidia-ml.so.1, so that tests exercise go-nvml's real code on a host with no GPU.
//
// FAKE_GPUS lists the GPUs, as MIB:CC[:TRAIT]: "16384:9.0,8192:7.5:exclusive". A size of 0 is
// unified memory. The traits are exclusive, prohibited, lost, denied, bare (a UUID with no prefix) and migN (N instances).
// FAKE_NVML_INIT is an error code for nvmlInit, or hang, or crash.
// Files in the directory FAKE_GPU_STATE change the simulated state during a run:
//   use.GPU.PID  contains the MiB that a live process uses
//   lost.GPU     makes calls for the GPU return GPU_IS_LOST
//   xid.GPU      contains an Xid error, which is delivered once, and under MIG optionally a GPU instance id after it
//   faults.GPU   has a byte for each Xid error, which is delivered to every process that registered before it
//   sample.GPU.PID.*  is removed when the gpurun with that PID next queries the GPU's memory
// With FAKE_HOST_PIDS set, PIDs are those of another PID namespace, as in a container.
// With FAKE_MPS set, processes are listed only as MPS clients.
#include <glob.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SUCCESS, NOT_SUPPORTED = 3, NO_PERMISSION, NOT_FOUND = 6, INSUFFICIENT_SIZE, TIMEOUT = 10, GPU_IS_LOST = 15 };
enum { MAX_GPUS = 64, MAX_INSTANCES = 7, MAX_PROCESSES = 64 };

typedef struct {
	int index, instance; // instance is -1 for a whole GPU
	long mib;
	int major, minor;
	char trait[16];
} Gpu;
typedef struct { unsigned pid; uint64_t bytes; unsigned gpuInstance, computeInstance; } Process;

static Gpu gpus[MAX_GPUS], instances[MAX_GPUS][MAX_INSTANCES];
static unsigned gpuCount;

static const char *getVariable(const char *name) { return getenv(name) ? getenv(name) : ""; }
static int hasTrait(const Gpu *gpu, const char *trait) { return strcmp(gpu->trait, trait) == 0; }
static int countInstances(const Gpu *gpu) { return strncmp(gpu->trait, "mig", 3) ? -1 : atoi(gpu->trait + 3); }

static const char *formatStatePath(const char *kind, int index, const char *suffix) {
	static char path[4096];
	snprintf(path, sizeof path, "%s/%s.%d%s", getVariable("FAKE_GPU_STATE"), kind, index, suffix);
	return path;
}

static long readNumber(const char *path) {
	long number = 0;
	FILE *file = fopen(path, "r");
	if (file && fscanf(file, "%ld", &number) != 1) number = 0;
	if (file) fclose(file);
	return number;
}

static int checkHealth(const Gpu *gpu) {
	if (hasTrait(gpu, "denied")) return NO_PERMISSION;
	return hasTrait(gpu, "lost") || access(formatStatePath("lost", gpu->index, ""), F_OK) == 0 ? GPU_IS_LOST : SUCCESS;
}

static unsigned listProcesses(const Gpu *gpu, Process *processes) {
	glob_t files;
	unsigned count = 0;
	if (glob(formatStatePath("use", gpu->index, ".*"), 0, NULL, &files) != 0) return 0;
	for (size_t i = 0; i < files.gl_pathc && count < MAX_PROCESSES; i++) {
		int pid = atoi(strrchr(files.gl_pathv[i], '.') + 1);
		if (kill(pid, 0) != 0) continue;
		if (getenv("FAKE_HOST_PIDS")) pid += 1 << 23;
		processes[count++] = (Process){pid, (uint64_t)readNumber(files.gl_pathv[i]) << 20, ~0u, ~0u};
	}
	globfree(&files);
	return count;
}

static void acknowledgeSample(const Gpu *gpu) {
	glob_t files;
	char suffix[32];
	snprintf(suffix, sizeof suffix, ".%d.*", getppid());
	if (glob(formatStatePath("sample", gpu->index, suffix), 0, NULL, &files) != 0) return;
	for (size_t i = 0; i < files.gl_pathc; i++) unlink(files.gl_pathv[i]);
	globfree(&files);
}

int nvmlInit_v2(void) {
	const char *failure = getVariable("FAKE_NVML_INIT");
	while (strcmp(failure, "hang") == 0) pause();
	if (strcmp(failure, "crash") == 0) raise(SIGKILL);
	char *list = strdup(getVariable("FAKE_GPUS"));
	gpuCount = 0;
	for (char *item = strtok(list, ","); item && gpuCount < MAX_GPUS; item = strtok(NULL, ",")) {
		Gpu *gpu = &gpus[gpuCount];
		*gpu = (Gpu){.index = gpuCount++, .instance = -1};
		sscanf(item, "%ld:%d.%d:%15s", &gpu->mib, &gpu->major, &gpu->minor, gpu->trait);
		for (int i = 0; i < countInstances(gpu) && i < MAX_INSTANCES; i++)
			instances[gpu->index][i] = (Gpu){.index = gpu->index, .instance = i, .mib = gpu->mib / countInstances(gpu)};
	}
	free(list);
	return atoi(failure);
}

int nvmlShutdown(void) { return SUCCESS; }
const char *nvmlErrorString(int code) { return code == GPU_IS_LOST ? "GPU is lost" : "Simulated error"; }
int nvmlSystemGetDriverVersion(char *text, unsigned capacity) { snprintf(text, capacity, "580.65.06"); return SUCCESS; }
int nvmlSystemGetCudaDriverVersion(int *version) { *version = 13000; return SUCCESS; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = gpuCount; return SUCCESS; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, Gpu **gpu) { *gpu = &gpus[index]; return checkHealth(*gpu); }

int nvmlDeviceGetUUID(Gpu *gpu, char *text, unsigned capacity) {
	if (hasTrait(gpu, "bare")) snprintf(text, capacity, "54d0%04x-0000-0000-0000-000000000000", gpu->index);
	else if (gpu->instance < 0) snprintf(text, capacity, "GPU-%08x-0000-0000-0000-000000000000", gpu->index);
	else snprintf(text, capacity, "MIG-%04x%04x-0000-0000-0000-000000000001", gpu->index, gpu->instance);
	return SUCCESS;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, Gpu **gpu) {
	unsigned index, instance;
	// nvml.h: this fails "if any GPU has fallen off the bus".
	for (unsigned i = 0; i < gpuCount; i++)
		if (checkHealth(&gpus[i]) == GPU_IS_LOST) return GPU_IS_LOST;
	if (sscanf(uuid, "GPU-%8x", &index) == 1) *gpu = &gpus[index];
	else if (sscanf(uuid, "MIG-%4x%4x", &index, &instance) == 2) *gpu = &instances[index][instance];
	else return NOT_FOUND;
	return checkHealth(*gpu);
}

int nvmlDeviceGetName(Gpu *gpu, char *text, unsigned capacity) {
	snprintf(text, capacity, gpu->instance < 0 ? "Simulated GPU" : "Simulated GPU MIG");
	return SUCCESS;
}

int nvmlDeviceGetCudaComputeCapability(Gpu *gpu, int *major, int *minor) {
	*major = gpu->major, *minor = gpu->minor;
	return SUCCESS;
}

int nvmlDeviceGetComputeMode(Gpu *gpu, int *mode) {
	*mode = hasTrait(gpu, "exclusive") ? 3 : hasTrait(gpu, "prohibited") ? 2 : 0;
	return SUCCESS;
}

int nvmlDeviceGetPciInfo_v3(Gpu *gpu, struct { char legacyId[16]; unsigned domain, bus, device; } *pci) {
	pci->domain = 0, pci->bus = 0x10 + gpu->index, pci->device = 0;
	return SUCCESS;
}

int nvmlDeviceGetMigMode(Gpu *gpu, unsigned *current, unsigned *pending) {
	*current = *pending = 1;
	return countInstances(gpu) < 0 ? NOT_SUPPORTED : SUCCESS;
}

int nvmlDeviceGetMaxMigDeviceCount(Gpu *gpu, unsigned *count) { *count = MAX_INSTANCES; return SUCCESS; }

int nvmlDeviceGetMigDeviceHandleByIndex(Gpu *gpu, unsigned slot, Gpu **instance) {
	*instance = &instances[gpu->index][slot];
	return (int)slot < countInstances(gpu) ? SUCCESS : NOT_FOUND;
}

int nvmlDeviceGetGpuInstanceId(Gpu *gpu, unsigned *id) { *id = gpu->instance + 1; return SUCCESS; }

int nvmlDeviceGetMemoryInfo(Gpu *gpu, struct { uint64_t total, free, used; } *memory) {
	Process processes[MAX_PROCESSES];
	if (checkHealth(gpu) != SUCCESS) return checkHealth(gpu);
	acknowledgeSample(gpu);
	if (gpu->mib == 0) return NOT_SUPPORTED;
	memory->total = (uint64_t)gpu->mib << 20, memory->used = 0;
	for (unsigned i = listProcesses(gpu, processes); i-- > 0;) memory->used += processes[i].bytes;
	memory->free = memory->used < memory->total ? memory->total - memory->used : 0;
	return SUCCESS;
}

static int copyProcesses(Gpu *gpu, unsigned *count, Process *output) {
	Process processes[MAX_PROCESSES];
	unsigned capacity = *count;
	*count = listProcesses(gpu, processes);
	if (*count > capacity) return INSUFFICIENT_SIZE;
	memcpy(output, processes, *count * sizeof *output);
	return SUCCESS;
}

int nvmlDeviceGetComputeRunningProcesses_v3(Gpu *gpu, unsigned *count, Process *output) {
	return getenv("FAKE_MPS") ? (*count = 0, SUCCESS) : copyProcesses(gpu, count, output);
}

int nvmlDeviceGetMPSComputeRunningProcesses_v3(Gpu *gpu, unsigned *count, Process *output) {
	return getenv("FAKE_MPS") ? copyProcesses(gpu, count, output) : (*count = 0, SUCCESS);
}

int nvmlDeviceGetGraphicsRunningProcesses_v3(Gpu *gpu, unsigned *count, Process *output) { *count = 0; return SUCCESS; }

int nvmlEventSetCreate(void **set) { *set = gpus; return SUCCESS; }

static long deliveredFaultCounts[MAX_GPUS];

int nvmlDeviceRegisterEvents(Gpu *gpu, uint64_t eventTypes, void *set) {
	struct stat info;
	if (gpu->instance >= 0) return NOT_SUPPORTED;
	if (stat(formatStatePath("faults", gpu->index, ""), &info) == 0) deliveredFaultCounts[gpu->index] = info.st_size;
	return SUCCESS;
}

static int readNextXid(int index, unsigned *gpuInstance) {
	int xid = 0;
	*gpuInstance = ~0u;
	FILE *file = fopen(formatStatePath("xid", index, ""), "r");
	if (file) fscanf(file, "%d %u", &xid, gpuInstance), fclose(file);
	if (xid) return unlink(formatStatePath("xid", index, "")), xid;
	FILE *faults = fopen(formatStatePath("faults", index, ""), "r");
	if (!faults) return 0;
	fseek(faults, deliveredFaultCounts[index], SEEK_SET);
	xid = fgetc(faults);
	fclose(faults);
	return xid == EOF ? 0 : (deliveredFaultCounts[index]++, xid);
}

typedef struct { Gpu *gpu; uint64_t kind, data; unsigned gpuInstance, computeInstance; } Event;

int nvmlEventSetWait_v2(void *set, Event *event, unsigned milliseconds) {
	for (unsigned i = 0; i < gpuCount; i++) {
		if ((event->data = readNextXid(i, &event->gpuInstance)) == 0) continue;
		event->gpu = &gpus[i], event->kind = 8, event->computeInstance = ~0u;
		return SUCCESS;
	}
	return TIMEOUT;
}
