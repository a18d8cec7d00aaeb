//go:build cgo

package nvidia

// go-nvml leaves NVML's symbols undefined and relies on lazy binding. A toolchain that defaults to immediate binding,
// as on Nix and Wolfi, therefore links an executable that cannot start. This file defines each symbol as a function
// that forwards the call to the library that go-nvml has loaded. A function that an older driver lacks returns an error
// code instead of terminating the process.

/*
#cgo LDFLAGS: -ldl
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>

typedef intptr_t Word;
enum { FUNCTION_NOT_FOUND = 13 };

// Every function that gpurun calls takes at most six arguments, all of them integers or pointers.
static Word forward(const char *name, Word a, Word b, Word c, Word d, Word e, Word f) {
	Word (*function)(Word, Word, Word, Word, Word, Word) = dlsym(RTLD_DEFAULT, name);
	return function ? function(a, b, c, d, e, f) : FUNCTION_NOT_FOUND;
}

// Hidden visibility prevents dlsym from resolving these functions instead of the driver's.
#define F(name) __attribute__((visibility("hidden"))) \
Word nvml##name(Word a, Word b, Word c, Word d, Word e, Word f) { \
	return forward("nvml" #name, a, b, c, d, e, f); \
}
#include "functions.h"
*/
import "C"
