package probe

import (
	"fmt"
	"strings"

	"github.com/gpurun/gpurun/internal/config/expr"
	"github.com/gpurun/gpurun/internal/device/backend"
	"github.com/gpurun/gpurun/internal/device/backend/vendorname"
)

// AddDerivedCapabilities adds the capabilities that follow from others, which an older saved probe lacks.
func (h *Host) AddDerivedCapabilities() {
	for i := range h.Devices {
		h.Devices[i].addDerivedCapabilities()
	}
}

// addDerivedCapabilities adds the capabilities that follow from the serialized fields of d.
func (d *Device) addDerivedCapabilities() {
	if d.Capabilities == nil {
		d.Capabilities = expr.Capabilities{}
	}
	setIfNonEmpty := func(name, value string) {
		if value != "" {
			d.Capabilities[name] = value
		}
	}
	setIfNonEmpty("device.name", strings.TrimSpace(d.Name))
	setIfNonEmpty("vendor", d.deriveVendor())
	// cuda.sm is the number in an architecture name such as sm_90.
	setIfNonEmpty("cuda.sm", strings.ReplaceAll(d.Capabilities["cuda.cc"], ".", ""))
	if d.IsIntegrated {
		d.Capabilities["integrated"] = ""
	}
	// Every GPU that CUDA or ROCm supports has double precision. Metal has no such type, and a TPU no such unit.
	if d.Backend == backend.CUDA || d.Backend == backend.ROCm {
		d.Capabilities["fp64"] = ""
	}
}

// deriveVendor returns "" for an OpenCL device, whose vendor only its driver can report.
func (d *Device) deriveVendor() string {
	switch d.Backend {
	case backend.CUDA:
		return vendorname.NVIDIA
	case backend.ROCm:
		return vendorname.AMD
	case backend.TPU:
		return vendorname.Google
	case backend.Metal:
		return vendorname.Identify(0, d.Name)
	case backend.Vulkan:
		var vendorID uint32
		_, _ = fmt.Sscanf(d.ModelID, "%x:", &vendorID)
		return vendorname.Identify(vendorID, "")
	}
	return ""
}
