// Package device tracks the process's single context.
package device

import (
	"errors"
	"os"
	"strings"
)

var isOpen bool

// ListVisibleDevices returns the entries of CUDA_VISIBLE_DEVICES, the default GPU first. If the variable is unset it
// returns none, although every GPU is visible.
func ListVisibleDevices() []string {
	return strings.FieldsFunc(os.Getenv("CUDA_VISIBLE_DEVICES"), func(r rune) bool { return r == ',' })
}

// Open creates the context.
func Open() error {
	if isOpen {
		return errors.New("a context is already open")
	}
	isOpen = true
	return nil
}

// Close destroys the context, and reports whether it was open.
func Close() bool {
	wasOpen := isOpen
	isOpen = false
	return wasOpen
}
