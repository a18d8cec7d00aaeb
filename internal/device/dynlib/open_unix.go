//go:build unix

package dynlib

import "github.com/ebitengine/purego"

func openLibrary(name string) (uintptr, error) {
	return purego.Dlopen(name, purego.RTLD_LAZY|purego.RTLD_LOCAL)
}

func lookupSymbol(library uintptr, name string) (uintptr, error) { return purego.Dlsym(library, name) }
