// Package khronos binds the device queries of the OpenCL and Vulkan loaders. Use it only in a helper process, because
// a driver can hang or crash the calling process.
package khronos

import "errors"

// The errors for a missing component. Any other error means that an installed component failed.
var (
	ErrNoLoader = errors.New("no loader")
	ErrNoDriver = errors.New("no driver")
	ErrNoDevice = errors.New("no device")
)
