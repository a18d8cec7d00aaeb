// Package metal binds the device queries of Apple's Metal framework. Use it only in a helper process, because the
// framework can hang or crash the calling process.
package metal

import "github.com/gpurun/gpurun/internal/device/dynlib"

// FrameworkPath is the path of the Metal framework on macOS.
const FrameworkPath = "/System/Library/Frameworks/Metal.framework/Metal"

// gpuFamilies maps each Metal version to its MTLGPUFamily value, in ascending order.
var gpuFamilies = []struct {
	version string
	value   uintptr
}{{"3", 5001}, {"4", 5002}}

// An objcRuntime holds functions of the Objective-C runtime. The send functions are objc_msgSend with different
// signatures.
type objcRuntime struct {
	registerSelector func(name string) uintptr
	sendForWord      func(object, selector, argument uintptr) uintptr
	sendForString    func(object, selector uintptr) string
	sendForBool      func(object, selector, argument uintptr) bool
}

func (r *objcRuntime) callMethod(object uintptr, method string, argument uintptr) uintptr {
	return r.sendForWord(object, r.registerSelector(method), argument)
}

// A Device is an MTLDevice object.
type Device struct {
	objc   *objcRuntime
	handle uintptr
}

// ListDevices loads the framework at frameworkPath and returns its devices, or nil if it cannot be loaded.
func ListDevices(frameworkPath string) []Device {
	var copyAllDevices func() uintptr
	objc := &objcRuntime{}
	library := dynlib.Load(frameworkPath)
	// Unlike MTLCreateSystemDefaultDevice, MTLCopyAllDevices needs no window server.
	dynlib.Bind(library, &copyAllDevices, "MTLCopyAllDevices")
	// The framework links the Objective-C runtime, so those symbols resolve through it.
	dynlib.Bind(library, &objc.registerSelector, "sel_registerName")
	dynlib.Bind(library, &objc.sendForWord, "objc_msgSend")
	dynlib.Bind(library, &objc.sendForString, "objc_msgSend")
	dynlib.Bind(library, &objc.sendForBool, "objc_msgSend")
	if library.Err != nil {
		return nil
	}
	var devices []Device
	deviceArray := copyAllDevices()
	for i := range objc.callMethod(deviceArray, "count", 0) {
		devices = append(devices, Device{objc: objc, handle: objc.callMethod(deviceArray, "objectAtIndex:", i)})
	}
	return devices
}

// Name returns the product name.
func (d Device) Name() string {
	return d.objc.sendForString(d.objc.callMethod(d.handle, "name", 0), d.objc.registerSelector("UTF8String"))
}

// HasUnifiedMemory reports whether the device shares host memory.
func (d Device) HasUnifiedMemory() bool {
	return d.objc.sendForBool(d.handle, d.objc.registerSelector("hasUnifiedMemory"), 0)
}

// MemoryBytes returns the recommended maximum working set size.
func (d Device) MemoryBytes() int64 {
	return int64(d.objc.callMethod(d.handle, "recommendedMaxWorkingSetSize", 0))
}

// Version returns the latest Metal version in gpuFamilies that the device supports, or "".
func (d Device) Version() string {
	version := ""
	for _, family := range gpuFamilies {
		if d.objc.sendForBool(d.handle, d.objc.registerSelector("supportsFamily:"), family.value) {
			version = family.version
		}
	}
	return version
}
