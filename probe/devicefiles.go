package probe

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/gpurun/gpurun/internal/base/fsutil"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/device/backend"
	"github.com/gpurun/gpurun/probe/internal/pci"
)

// Glob patterns relative to /dev. They exclude nvidiactl, which a program opens even to query only the driver version.
var (
	nvidiaNodePatterns = []string{"nvidia[0-9]*", "nvidia-uvm"}
	jetsonNodePatterns = []string{"nvgpu/*/ctrl", "nvhost-ctrl-gpu"}
	tpuNodePatterns    = []string{"accel[0-9]*", "vfio/[0-9]*"}
)

// wslNode is the device node of every GPU under WSL2.
const wslNode = "dxg"

// ListDeviceFiles returns the files of which a process must open at least one to use device: its nodes in /dev, or the
// library of a software driver. The result is empty if they are unknown.
func (m *Monitor) ListDeviceFiles(device Device) []string {
	p := m.prober
	var patterns []string
	switch vendorID := p.pciBus().ReadVendorID(device.PCI); {
	case device.IsSoftware && device.DriverFile != "":
		return []string{device.DriverFile}
	case device.Backend == backend.CUDA, vendorID == pci.NVIDIAVendorID:
		patterns = slices.Concat([]string{wslNode}, nvidiaNodePatterns, jetsonNodePatterns)
	case device.Backend == backend.ROCm:
		patterns = []string{wslNode, "kfd"}
	case device.Backend == backend.TPU:
		patterns = tpuNodePatterns
	case vendorID != "":
		for _, dir := range fsutil.Glob(p.pciBus().GetDeviceDir(device.PCI), "drm/*") {
			patterns = append(patterns, "dri/"+filepath.Base(dir))
		}
	}
	// The kernel reports an open file by its resolved path.
	return lists.Map(p.globDeviceNodes(patterns), fsutil.ResolveSymlinks)
}

// globDeviceNodes returns the files in /dev that match any of patterns.
func (p *Prober) globDeviceNodes(patterns []string) []string {
	var paths []string
	for _, pattern := range patterns {
		paths = append(paths, fsutil.Glob(p.resolvePath("/dev"), pattern)...)
	}
	return paths
}

// softwareDrivers maps the device names of CPU-based drivers to the paths of their libraries.
var softwareDrivers = []struct{ namePattern, libraryPattern *regexp.Regexp }{
	{regexp.MustCompile(`^(pthread|basic|cpu)-`), regexp.MustCompile(`/\S*/libpocl\.so\S*`)},
	{regexp.MustCompile(`^llvmpipe`), regexp.MustCompile(`/\S*/lib(vulkan_lvp|RusticlOpenCL)\.so\S*`)},
	{regexp.MustCompile(`^SwiftShader`), regexp.MustCompile(`/\S*/libvk_swiftshader\.so\S*`)},
}

// findSoftwareDriverFile returns the path of the library, mapped into this process, that implements a software device,
// or "".
func findSoftwareDriverFile(device Device) string {
	for _, driver := range softwareDrivers {
		if device.IsSoftware && driver.namePattern.MatchString(device.Name) {
			mappings, _ := os.ReadFile("/proc/self/maps")
			return string(driver.libraryPattern.Find(mappings))
		}
	}
	return ""
}
