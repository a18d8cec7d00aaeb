//go:build opencl

// Package opencl runs saxpy through OpenCL. It loads the library at run time,
// so it builds with no headers.
package opencl

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdint.h>
#include <stddef.h>

enum { ALL_DEVICES = 0xFFFFFFFF, READ_WRITE = 1, COPY_HOST_PTR = 1 << 5, MAX_HANDLES = 256 };
typedef void *Handle;
static Handle library, context, queue, saxpyKernel, halfKernel;

static const char *source =
	"kernel void saxpy(float a, global const float *x, global float *y) {"
	"	size_t i = get_global_id(0);"
	"	y[i] += a * x[i];"
	"}"
	// vstore_half is in the core language, so the device does not need cl_khr_fp16.
	"kernel void saxpy_half(float a, global const float *x, global const float *y, global half *result) {"
	"	size_t i = get_global_id(0);"
	"	vstore_half_rte(a * x[i] + y[i], i, result);"
	"}";

#define CALL(result, name, types, ...) ((result (*) types)dlsym(library, name))(__VA_ARGS__)
#define TRY(...) do { int code = CALL(int, __VA_ARGS__); if (code) return code; } while (0)
#define CREATE(handle, ...) do { int code; handle = CALL(Handle, __VA_ARGS__, &code); if (code) return code; } while (0)

static int loadLibrary(void) {
	library = dlopen("libOpenCL.so.1", RTLD_NOW);
	if (!library) library = dlopen("/System/Library/Frameworks/OpenCL.framework/OpenCL", RTLD_NOW);
	return library != NULL;
}

static int buildKernels(int platform, int device) {
	Handle platforms[MAX_HANDLES], devices[MAX_HANDLES], program;
	TRY("clGetPlatformIDs", (uint32_t, Handle *, void *), MAX_HANDLES, platforms, NULL);
	TRY("clGetDeviceIDs", (Handle, uint64_t, uint32_t, Handle *, void *),
		platforms[platform], ALL_DEVICES, MAX_HANDLES, devices, NULL);
	CREATE(context, "clCreateContext", (void *, uint32_t, Handle *, void *, void *, int *),
		NULL, 1, &devices[device], NULL, NULL);
	CREATE(queue, "clCreateCommandQueue", (Handle, Handle, uint64_t, int *), context, devices[device], 0);
	CREATE(program, "clCreateProgramWithSource", (Handle, uint32_t, const char **, void *, int *),
		context, 1, &source, NULL);
	TRY("clBuildProgram", (Handle, uint32_t, Handle *, char *, void *, void *),
		program, 1, &devices[device], "", NULL, NULL);
	CREATE(saxpyKernel, "clCreateKernel", (Handle, char *, int *), program, "saxpy");
	CREATE(halfKernel, "clCreateKernel", (Handle, char *, int *), program, "saxpy_half");
	return 0;
}

// runKernel passes a and a copy of each array to kernel, and reads the last array back.
static int runKernel(Handle kernel, size_t n, float a, int arrayCount, void **arrays, size_t *sizes) {
	Handle buffers[arrayCount];
	int last = arrayCount - 1;
	TRY("clSetKernelArg", (Handle, uint32_t, size_t, void *), kernel, 0, sizeof a, &a);
	for (int i = 0; i < arrayCount; i++) {
		CREATE(buffers[i], "clCreateBuffer", (Handle, uint64_t, size_t, void *, int *),
			context, READ_WRITE | COPY_HOST_PTR, sizes[i], arrays[i]);
		TRY("clSetKernelArg", (Handle, uint32_t, size_t, void *), kernel, i + 1, sizeof(Handle), &buffers[i]);
	}
	TRY("clEnqueueNDRangeKernel", (Handle, Handle, uint32_t, void *, size_t *, void *, uint32_t, void *, void *),
		queue, kernel, 1, NULL, &n, NULL, 0, NULL, NULL);
	TRY("clEnqueueReadBuffer", (Handle, Handle, uint32_t, size_t, size_t, void *, uint32_t, void *, void *),
		queue, buffers[last], 1, 0, sizes[last], arrays[last], 0, NULL, NULL);
	for (int i = 0; i < arrayCount; i++) TRY("clReleaseMemObject", (Handle), buffers[i]);
	return 0;
}

static int saxpy(size_t n, float a, float *x, float *y) {
	return runKernel(saxpyKernel, n, a, 2, (void *[]){x, y}, (size_t[]){n * sizeof *x, n * sizeof *y});
}

static int saxpyHalf(size_t n, float a, float *x, float *y, uint16_t *result) {
	return runKernel(halfKernel, n, a, 3, (void *[]){x, y, result},
		(size_t[]){n * sizeof *x, n * sizeof *y, n * sizeof *result});
}
*/
import "C"

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"unsafe"
)

func convertError(code C.int) error {
	if code == 0 {
		return nil
	}
	return fmt.Errorf("opencl: error %d", code)
}

var initializeContext = sync.OnceValue(func() error {
	if C.loadLibrary() == 0 {
		return errors.New("opencl: the loader cannot be loaded")
	}
	// OpenCL has no mask, so the lease is applied by selecting the first device in GPURUN_DEVICES.
	var platform, device C.int
	_, _ = fmt.Sscanf(os.Getenv("GPURUN_DEVICES"), "opencl:%d:%d", &platform, &device)
	return convertError(C.buildKernels(platform, device))
})

// Saxpy computes y += a*x on the leased device. It is not safe for concurrent use.
func Saxpy(a float32, x, y []float32) error {
	if err := initializeContext(); err != nil {
		return err
	}
	return convertError(C.saxpy(C.size_t(len(x)), C.float(a), (*C.float)(&x[0]), (*C.float)(&y[0])))
}

// SaxpyHalf stores a*x + y in result, in half precision. It is not safe for concurrent use.
func SaxpyHalf[Half ~uint16](a float32, x, y []float32, result []Half) error {
	if err := initializeContext(); err != nil {
		return err
	}
	return convertError(C.saxpyHalf(C.size_t(len(x)), C.float(a), (*C.float)(&x[0]), (*C.float)(&y[0]),
		(*C.uint16_t)(unsafe.Pointer(&result[0]))))
}
