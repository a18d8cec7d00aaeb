package toolkit

// This file finds CUDA libraries that are installed outside the toolkit's root.

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/fsutil"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/toolversion"
	"github.com/gpurun/gpurun/internal/device/backend"
	"github.com/gpurun/gpurun/internal/device/sharedlib"
)

// addExternalLibraries appends the directories of those libraries to toolkit.IncludeDirs and toolkit.LibraryDirs.
func (f Finder) addExternalLibraries(toolkit *Toolkit, row backend.Backend) {
	addRoot := func(root string) {
		toolkit.IncludeDirs = append(toolkit.IncludeDirs, globDistinctPaths(root, []string{"include"})...)
		toolkit.LibraryDirs = append(toolkit.LibraryDirs, globDistinctPaths(root, []string{"lib64", "lib"})...)
	}
	for _, root := range listHPCSDKLibraryRoots(toolkit.Root) {
		addRoot(root)
	}
	var wheelDirs []string
	for _, prefix := range f.listPythonPrefixes() {
		wheelDirs = append(wheelDirs, fsutil.Glob(prefix, row.Toolkit.PythonRoot+"/*/lib")...)
	}
	if len(wheelDirs) == 0 {
		return
	}
	// A wheel is added only if it provides a library that the host lacks, so that it does not shadow a system library.
	installedIndex := sharedlib.NewIndex(slices.Concat(toolkit.LibraryDirs, sharedlib.ListSearchDirs(f.Root, f.Getenv)))
	var addedLibraries []string
	for _, dir := range wheelDirs {
		wheelIndex := sharedlib.NewIndex([]string{dir})
		isNew := func(library string) bool {
			return wheelIndex.Has(library) && !installedIndex.Has(library) && !slices.Contains(addedLibraries, library)
		}
		majorVersion := findWheelCUDAVersion(filepath.Dir(dir))
		isCompatible := majorVersion == "" || toolkit.Version == "" ||
			strings.HasPrefix(toolkit.Version, majorVersion+".")
		if newLibraries := lists.Filter(row.Libraries, isNew); len(newLibraries) > 0 && isCompatible {
			addedLibraries = append(addedLibraries, newLibraries...)
			addRoot(filepath.Dir(dir))
		}
	}
}

// listHPCSDKLibraryRoots returns the library roots for a root such as 25.5/cuda/12.9 in the NVIDIA HPC SDK:
// 25.5/math_libs/12.9 for cuBLAS and the other math libraries, and 25.5/comm_libs/12.9/nccl for NCCL.
func listHPCSDKLibraryRoots(root string) []string {
	// The cuda directory has symlinks into the default version, so root may also be that directory.
	root = filepath.Dir(fsutil.ResolveSymlinks(filepath.Join(root, "bin")))
	sdkRoot := filepath.Dir(filepath.Dir(root))
	version := filepath.Base(root)
	if filepath.Base(filepath.Dir(root)) != "cuda" {
		return nil
	}
	return []string{filepath.Join(sdkRoot, "math_libs", version), filepath.Join(sdkRoot, "comm_libs", version, "nccl")}
}

// findWheelCUDAVersion returns the CUDA major version that the wheel in dir, such as nvidia/cudnn, was built for, or
// "".
func findWheelCUDAVersion(dir string) string {
	component := filepath.Base(dir)
	names := fsutil.Glob(filepath.Dir(filepath.Dir(dir)), "nvidia_"+component+"_cu*.dist-info")
	for _, name := range append(names, dir) {
		if majorVersion := toolversion.MatchVersion(`(?:^|_)cu(\d\d)\b`, filepath.Base(name)); majorVersion != "" {
			return majorVersion
		}
	}
	return ""
}
