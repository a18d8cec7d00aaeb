// Package gputest gives a test access to the target and the capabilities that gpurun detected, and provides helpers for
// GPU tests. It depends only on the standard library, and tests that use it still work under plain go test.
package gputest

import (
	"os"
	"strings"

	"github.com/gpurun/gpurun/internal/testenv"
)

// Target returns the name of the target that this process runs on, or "" under plain go test.
func Target() string { return os.Getenv(testenv.TargetVariable) }

// Devices returns the IDs of the devices visible to the process, the default device first. The result is empty on cpu,
// and under plain go test.
func Devices() []string {
	return strings.FieldsFunc(os.Getenv(testenv.DevicesVariable), func(r rune) bool { return r == ',' })
}
