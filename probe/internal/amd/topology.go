// Package amd reads the description and memory usage of AMD GPUs from sysfs and from the output of rocminfo. It loads
// no ROCm library.
package amd

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/gpurun/gpurun/internal/base/fsutil"
	"github.com/gpurun/gpurun/probe/internal/pci"
)

// A GPU is an AMD GPU or one partition of a GPU. The output of rocminfo provides only GFX and MemoryBytes.
type GPU struct {
	GFX         GFXVersion
	MemoryBytes int64
	PCI         string
	Node        KFDNode
}

// A KFDNode holds the identifiers of a GPU in the KFD topology. The zero value means that they are unknown.
type KFDNode struct {
	renderMinor uint64
	gpuID       string
	// UniqueID is 0 if the GPU has none. The partitions of one GPU may share a value.
	UniqueID uint64
}

// ReadTopology returns the GPUs in the KFD topology under root whose render node passes checkRenderNode, in ROCm's
// order. permissionErr is set if a GPU was omitted for lack of permission.
func ReadTopology(root string, checkRenderNode func(path string) error) (gpus []GPU, permissionErr error) {
	for nodeIndex := 0; ; nodeIndex++ {
		dir := filepath.Join(root, "/sys/class/kfd/kfd/topology/nodes", strconv.Itoa(nodeIndex))
		if !fsutil.Exists(dir) {
			return gpus, permissionErr
		}
		properties := readProperties(filepath.Join(dir, "properties"))
		if isCPU := properties["simd_count"] == 0; isCPU {
			continue
		}
		// ROCm skips a node that it cannot open, which shifts the later indexes.
		err := checkRenderNode(filepath.Join(root, fmt.Sprint("/dev/dri/renderD", properties["drm_render_minor"])))
		if err == nil {
			gpus = append(gpus, readGPU(dir, properties))
		} else if errors.Is(err, fs.ErrPermission) {
			permissionErr = err
		}
	}
}

// readProperties parses a topology file, each line of which is a name and an integer.
func readProperties(path string) map[string]uint64 {
	properties := map[string]uint64{}
	for line := range strings.Lines(fsutil.ReadTrimmedText(path)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		properties[name], _ = strconv.ParseUint(value, 10, 64)
	}
	return properties
}

func readGPU(nodeDir string, properties map[string]uint64) GPU {
	version := properties["gfx_target_version"]
	location := uint32(properties["location_id"])
	return GPU{
		GFX:         GFXVersion{Major: version / 10000, Minor: version / 100 % 100, Stepping: version % 100},
		MemoryBytes: readVRAMBytes(nodeDir),
		PCI:         pci.FormatAddress(uint32(properties["domain"]), location>>8&0xff, location>>3&0x1f, location&7),
		Node: KFDNode{
			renderMinor: properties["drm_render_minor"],
			gpuID:       fsutil.ReadTrimmedText(filepath.Join(nodeDir, "gpu_id")),
			UniqueID:    properties["unique_id"],
		},
	}
}

// readVRAMBytes sums the sizes of the VRAM banks of the topology node in nodeDir.
func readVRAMBytes(nodeDir string) int64 {
	const (
		publicVRAM  = 1
		privateVRAM = 2
	)
	var totalBytes int64
	for _, path := range fsutil.Glob(nodeDir, "mem_banks/*/properties") {
		bank := readProperties(path)
		if bank["heap_type"] == publicVRAM || bank["heap_type"] == privateVRAM {
			totalBytes += int64(bank["size_in_bytes"])
		}
	}
	return totalBytes
}
