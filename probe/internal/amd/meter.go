package amd

import (
	"fmt"
	"path/filepath"
	"strconv"

	"github.com/gpurun/gpurun/internal/base/fsutil"
	"github.com/gpurun/gpurun/internal/device/nvidia"
	"github.com/gpurun/gpurun/probe/internal/pci"
)

// A Meter reads the memory counters that the amdgpu driver exposes in sysfs for one GPU.
type Meter struct {
	deviceDir  string
	totalBytes int64
	// processDir has a subdirectory for each process that uses ROCm, in which processFile holds that process's memory
	// usage on this GPU. Both are "" if the GPU's KFDNode is unknown.
	processDir, processFile string
}

// NewMeter returns the Meter for gpu in the sysfs under root, or nil if the driver has no counters that describe it.
func NewMeter(root string, gpu GPU) *Meter {
	var dirs []string
	if gpu.Node.renderMinor != 0 {
		dirs = append(dirs, filepath.Join(root, fmt.Sprint("/sys/class/drm/renderD", gpu.Node.renderMinor), "device"))
	}
	if gpu.PCI != "" {
		dirs = append(dirs, pci.Bus{Root: root}.GetDeviceDir(gpu.PCI))
	}
	for _, dir := range dirs {
		totalBytes, found := readByteCount(filepath.Join(dir, "mem_info_vram_total"))
		// The sizes differ for a GPU partition, and for an integrated GPU, which uses host memory. The counter then
		// does not measure the memory that is available to a test.
		if !found || max(totalBytes-gpu.MemoryBytes, gpu.MemoryBytes-totalBytes) > totalBytes/10 {
			continue
		}
		meter := &Meter{deviceDir: dir, totalBytes: totalBytes}
		if gpu.Node.gpuID != "" {
			meter.processDir = filepath.Join(root, "/sys/class/kfd/kfd/proc")
			meter.processFile = "vram_" + gpu.Node.gpuID
		}
		return meter
	}
	return nil
}

// ReadUsage returns the current usage, in the type that all vendors share.
func (m *Meter) ReadUsage() nvidia.Usage {
	var usage nvidia.Usage
	if usedBytes, found := readByteCount(filepath.Join(m.deviceDir, "mem_info_vram_used")); found {
		usage.TotalBytes = m.totalBytes
		usage.FreeBytes = max(0, m.totalBytes-usedBytes)
	}
	usage.HasProcessList = m.processDir != "" && fsutil.Exists(m.processDir)
	if !usage.HasProcessList {
		return usage
	}
	for _, path := range fsutil.Glob(m.processDir, "*/"+m.processFile) {
		pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
		// A process has this file for every GPU of the host, including those that it does not use.
		if usedBytes, _ := readByteCount(path); usedBytes > 0 {
			usage.Processes = append(usage.Processes, nvidia.ProcessUsage{PID: pid, Bytes: usedBytes})
		}
	}
	return usage
}

func readByteCount(path string) (byteCount int64, found bool) {
	byteCount, err := strconv.ParseInt(fsutil.ReadTrimmedText(path), 10, 64)
	return byteCount, err == nil
}
