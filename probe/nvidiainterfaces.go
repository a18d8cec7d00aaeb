package probe

// This file selects the interface through which NVIDIA GPUs are queried. NVML reports the most data, but Jetson before
// JetPack 6 lacks it, and under WSL2 or with a toolkit's stub on the search path the loader may find an NVML that
// reports no driver.

import (
	"context"
	"fmt"
	"path/filepath"
	"runtime"

	"github.com/gpurun/gpurun/internal/base/fsutil"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/device/nvidia"
)

// driverDirs are the driver library directories of WSL2, GKE and NixOS. Usually only the first is on the loader's
// search path.
var driverDirs = []string{"/usr/lib/wsl/lib", "/usr/local/nvidia/lib64", "/run/opengl-driver/lib"}

// driverToolDirs are the directories of nvidia-smi on the same hosts, where it may not be on PATH.
var driverToolDirs = []string{"/usr/lib/wsl/lib", "/usr/local/nvidia/bin"}

const nvmlFileName = "libnvidia-ml.so.1"

func getLibcudaFileName() string {
	if runtime.GOOS == "windows" {
		return "nvcuda.dll"
	}
	return "libcuda.so.1"
}

func (p *Prober) resolvePaths(dirs []string) []string {
	return lists.Map(dirs, func(dir string) string { return p.resolvePath(dir) })
}

// listLibraryCandidates returns the bare name library, which the loader resolves, followed by its path in each of dirs
// that contains it.
func (p *Prober) listLibraryCandidates(library string, dirs []string) []string {
	paths := lists.Map(p.resolvePaths(dirs), func(dir string) string { return filepath.Join(dir, library) })
	return append([]string{library}, lists.Filter(paths, fsutil.Exists)...)
}

// listDriverInterfaces returns the candidate interfaces in query order.
func (p *Prober) listDriverInterfaces() []nvidia.DriverInterface {
	var interfaces []nvidia.DriverInterface
	for _, path := range p.listLibraryCandidates(nvmlFileName, driverDirs) {
		interfaces = append(interfaces, nvidia.DriverInterface{Kind: nvidia.NVML, Path: path})
	}
	toolDirs := append(filepath.SplitList(p.getenv("PATH")), p.resolvePaths(driverToolDirs)...)
	if path := fsutil.FindExecutable(toolDirs, "nvidia-smi"); path != "" {
		interfaces = append(interfaces, nvidia.DriverInterface{Kind: nvidia.SMI, Path: path})
	}
	for _, path := range p.listLibraryCandidates(getLibcudaFileName(), driverDirs) {
		interfaces = append(interfaces, nvidia.DriverInterface{Kind: nvidia.Libcuda, Path: path})
	}
	return interfaces
}

// queryNVIDIADriver returns the result of the first interface that connects to the driver. If none does, it returns the
// failure with the highest rankFailure.
func (p *Prober) queryNVIDIADriver(ctx context.Context) (nvidia.Driver, error) {
	var h *helperProcess
	defer func() { h.stop() }()
	var bestFailure nvidia.Driver
	for i, driverInterface := range p.listDriverInterfaces() {
		// A process can load only one NVML library.
		if driverInterface.Kind == nvidia.NVML {
			h.stop()
			var err error
			if h, err = startHelper(p.Env); err != nil {
				return bestFailure, fmt.Errorf("cannot be queried: %w", err)
			}
		}
		resp, err := h.call(ctx, p.timeout(), request{Kind: requestNVIDIA, DriverInterface: driverInterface})
		if err != nil {
			return bestFailure, err
		}
		driver := resp.NVIDIADriver
		if driver.Code == 0 {
			return driver, nil
		}
		if i == 0 || rankFailure(driver) > rankFailure(bestFailure) {
			bestFailure = driver
		}
	}
	return bestFailure, nil
}

// rankFailure returns a higher value for a failure that is more specific about its cause.
func rankFailure(driver nvidia.Driver) int {
	switch {
	case driver.Library.IsStub:
		return 1
	case driver.Code == nvidia.NoLibrary, driver.Interface.Kind == nvidia.Libcuda:
		// libcuda returns many different errors on a host that has no GPU.
		return 0
	case driver.Code == nvidia.NotLoaded:
		return 1
	}
	return 2
}

// findDriverDir returns the directory that must be added to the loader's search path for tests to load the driver, or
// "".
func (p *Prober) findDriverDir(driverInterface nvidia.DriverInterface) string {
	if driverInterface.Kind == nvidia.SMI {
		return getLibraryDir(fsutil.FindFile(p.resolvePaths(driverDirs), getLibcudaFileName()))
	}
	return getLibraryDir(driverInterface.Path)
}

// getLibraryDir returns the directory of library, or "" if library is a bare name that the loader resolved.
func getLibraryDir(library string) string {
	if !filepath.IsAbs(library) {
		return ""
	}
	return filepath.Dir(library)
}
