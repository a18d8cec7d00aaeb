// Package dynlib loads and calls vendor libraries without headers or cgo. Use it only in a helper process, because such
// a library can hang or crash the calling process.
package dynlib

import (
	"bytes"
	"fmt"

	"github.com/ebitengine/purego"
)

// A Library is a shared library. It is loaded if Err is nil.
type Library struct {
	// Name is the name or path that was passed to the loader.
	Name string
	// Err is the first error from loading the library or binding a symbol.
	Err    error
	handle uintptr
}

// Load loads the first loadable library in names. If all fail, Err is the error for names[0].
func Load(names ...string) *Library {
	library := &Library{Name: names[0]}
	library.handle, library.Err = openLibrary(names[0])
	if library.Err != nil && len(names) > 1 {
		if fallback := Load(names[1:]...); fallback.Err == nil {
			return fallback
		}
	}
	return library
}

// HasSymbol reports whether the library exports symbol.
func (l *Library) HasSymbol(symbol string) bool {
	_, err := lookupSymbol(l.handle, symbol)
	return l.Err == nil && err == nil
}

// Bind sets *function, a func variable, to call symbol. It sets library.Err on failure, and is a no-op if that is
// already set.
func Bind[F any](library *Library, function *F, symbol string) {
	if library.Err != nil {
		return
	}
	address, err := lookupSymbol(library.handle, symbol)
	if err != nil {
		library.Err = fmt.Errorf("%s has no symbol %s", library.Name, symbol)
		return
	}
	purego.RegisterFunc(function, address)
}

// DecodeCString returns the text before the first NUL in buffer, without surrounding whitespace.
func DecodeCString(buffer []byte) string {
	text, _, _ := bytes.Cut(buffer, []byte{0})
	return string(bytes.TrimSpace(text))
}
