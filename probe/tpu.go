package probe

import (
	"context"
	"path/filepath"
	"strconv"

	"github.com/gpurun/gpurun/internal/base/fsutil"
	"github.com/gpurun/gpurun/internal/config/expr"
	"github.com/gpurun/gpurun/internal/device/backend"
	"github.com/gpurun/gpurun/probe/internal/pci"
)

// tpuGenerations is keyed by PCI device ID, because Google's vendor ID also covers the network and disk devices of
// Google Cloud.
var tpuGenerations = map[string]string{
	"0x0027": "v3", "0x0056": "v4", "0x005e": "v4", "0x0062": "v5p", "0x0063": "v5e", "0x006f": "v6e", "0x0076": "7x",
}

func (p *Prober) probeTPU(context.Context) backendResult {
	result := backendResult{Evidence: "PCI bus", MatchesCallerOrder: true}
	for _, dir := range p.pciBus().ListDeviceDirs(pci.GoogleVendorID) {
		if generation := tpuGenerations[fsutil.ReadTrimmedText(filepath.Join(dir, "device"))]; generation != "" {
			chipIndex := strconv.Itoa(len(result.Devices))
			result.Devices = append(result.Devices, Device{
				ID:           "tpu:" + chipIndex,
				MaskEntry:    chipIndex,
				Name:         "TPU " + generation,
				PCI:          filepath.Base(dir),
				Capabilities: expr.Capabilities{"tpu.generation": generation, "bf16": ""},
			})
		}
	}
	if len(result.Devices) == 0 {
		return newAbsentResult("no TPU on the PCI bus", "")
	}
	if len(p.globDeviceNodes(tpuNodePatterns)) == 0 {
		return newBrokenResult("a TPU is on the PCI bus, but there is no /dev/accel* or /dev/vfio/N",
			"load its driver; in a container, pass those devices in")
	}
	if mask, isSet := p.lookupEnv(backend.TPUVisibleChips); isSet {
		result.Devices = selectByMask(result.Devices, mask, skipDuplicate)
		if len(result.Devices) == 0 {
			return newAbsentResult("the inherited "+backend.TPUVisibleChips+" hides every chip", "unset it")
		}
	}
	return result
}
