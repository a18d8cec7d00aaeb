//go:build cuda || hardware

// Package cuda runs saxpy through the CUDA driver API. It loads the driver at
// run time, so it builds with no toolkit.
package cuda

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>

static void *driver, *context, *kernel;

#define CALL(name, types, ...) ((int (*) types)dlsym(driver, name))(__VA_ARGS__)
#define TRY(...) do { int code = CALL(__VA_ARGS__); if (code) return code; } while (0)
// A goroutine may change threads, and a context is current on only one.
#define ENTER TRY("cuCtxSetCurrent", (void *), context)

static int loadDriver(void) { return (driver = dlopen("libcuda.so.1", RTLD_NOW)) != NULL; }

static int countDevices(int *count) {
	TRY("cuInit", (unsigned), 0);
	return CALL("cuDeviceGetCount", (int *), count);
}

static int loadKernel(const char *ptx) {
	int device;
	void *module;
	TRY("cuDeviceGet", (int *, int), &device, 0);
	TRY("cuDevicePrimaryCtxRetain", (void **, int), &context, device);
	ENTER;
	TRY("cuModuleLoadData", (void **, const char *), &module, ptx);
	return CALL("cuModuleGetFunction", (void **, void *, const char *), &kernel, module, "saxpy");
}

static int allocateBuffer(uint64_t *address, size_t size) {
	ENTER;
	return CALL("cuMemAlloc_v2", (uint64_t *, size_t), address, size);
}

static int freeBuffer(uint64_t address) {
	ENTER;
	return CALL("cuMemFree_v2", (uint64_t), address);
}

static int copyToDevice(uint64_t destination, void *source, size_t size) {
	ENTER;
	return CALL("cuMemcpyHtoD_v2", (uint64_t, void *, size_t), destination, source, size);
}

static int copyToHost(void *destination, uint64_t source, size_t size) {
	ENTER;
	return CALL("cuMemcpyDtoH_v2", (void *, uint64_t, size_t), destination, source, size);
}

static int launchKernel(unsigned n, float a, uint64_t x, uint64_t y) {
	void *arguments[] = {&n, &a, &x, &y};
	ENTER;
	return CALL("cuLaunchKernel",
		(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *, void **, void **),
		kernel, (n + 255) / 256, 1, 1, 256, 1, 1, 0, NULL, arguments, NULL);
}

static int synchronizeContext(void) {
	ENTER;
	return CALL("cuCtxSynchronize", (void));
}

static int getTotalMemory(size_t *bytes) { return CALL("cuDeviceTotalMem_v2", (size_t *, int), bytes, 0); }

static const char *getErrorName(int code) {
	const char *name = "unknown error";
	CALL("cuGetErrorName", (int, const char **), code, &name);
	return name;
}
*/
import "C"

import (
	_ "embed"
	"errors"
	"fmt"
	"sync"
	"unsafe"
)

//go:embed saxpy.ptx
var ptx string

func convertError(code C.int) error {
	if code == 0 {
		return nil
	}
	return fmt.Errorf("cuda: %s", C.GoString(C.getErrorName(code)))
}

// DeviceCount returns the number of GPUs that are visible to this process.
var DeviceCount = sync.OnceValues(func() (int, error) {
	const noDevice = 100
	if C.loadDriver() == 0 {
		return 0, errors.New("cuda: libcuda.so.1 cannot be loaded")
	}
	var count C.int
	if code := C.countDevices(&count); code != noDevice {
		return int(count), convertError(code)
	}
	return 0, nil
})

var initializeContext = sync.OnceValue(func() error {
	if _, err := DeviceCount(); err != nil {
		return err
	}
	text := C.CString(ptx)
	defer C.free(unsafe.Pointer(text))
	return convertError(C.loadKernel(text))
})

// A Buffer is an address in device memory.
type Buffer uint64

// Alloc allocates a buffer of n float32 elements.
func Alloc(n int) (Buffer, error) {
	if err := initializeContext(); err != nil {
		return 0, err
	}
	var address C.uint64_t
	err := convertError(C.allocateBuffer(&address, C.size_t(4*n)))
	return Buffer(address), err
}

// Free releases the buffer.
func (b Buffer) Free() { C.freeBuffer(C.uint64_t(b)) }

// TotalMemory returns the memory size of the first visible GPU, in bytes.
func TotalMemory() (int, error) {
	if err := initializeContext(); err != nil {
		return 0, err
	}
	var bytes C.size_t
	err := convertError(C.getTotalMemory(&bytes))
	return int(bytes), err
}

// Enqueue starts the kernel on n elements, and does not wait for it. It does not check bounds.
func Enqueue(n int, a float32, x, y Buffer) error {
	if err := initializeContext(); err != nil {
		return err
	}
	return convertError(C.launchKernel(C.uint(n), C.float(a), C.uint64_t(x), C.uint64_t(y)))
}

// Launch runs the kernel and waits for it.
func Launch(n int, a float32, x, y Buffer) error {
	if err := Enqueue(n, a, x, y); err != nil {
		return err
	}
	return convertError(C.synchronizeContext())
}

// Saxpy computes y += a*x on the first visible GPU.
func Saxpy(a float32, x, y []float32) error {
	size := C.size_t(4 * len(x))
	var buffers [2]Buffer
	for i, values := range [][]float32{x, y} {
		buffer, err := Alloc(len(x))
		if err != nil {
			return err
		}
		defer buffer.Free()
		buffers[i] = buffer
		if err := convertError(C.copyToDevice(C.uint64_t(buffers[i]), unsafe.Pointer(&values[0]), size)); err != nil {
			return err
		}
	}
	if err := Launch(len(x), a, buffers[0], buffers[1]); err != nil {
		return err
	}
	return convertError(C.copyToHost(unsafe.Pointer(&y[0]), C.uint64_t(buffers[1]), size))
}
