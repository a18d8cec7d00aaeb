package probe

import (
	"context"
	"path/filepath"
	"slices"
	"sync"

	"github.com/gpurun/gpurun/internal/base/fsutil"
	"github.com/gpurun/gpurun/internal/base/toolversion"
	"github.com/gpurun/gpurun/internal/device/sharedlib"
	"github.com/gpurun/gpurun/internal/device/toolkit"
)

// searchPaths holds the directories to search for tools and libraries.
type searchPaths struct {
	toolDirs         []string
	loadLibraryIndex func() *sharedlib.Index // reads the directories on the first call
}

// newSearchPaths orders tool directories as PATH, then toolkits, and library directories as toolkits, then system
// directories, then driver directories.
func (p *Prober) newSearchPaths(toolkits []Toolkit) searchPaths {
	toolDirs := filepath.SplitList(p.getenv("PATH"))
	libraryDirs := append(sharedlib.ListSearchDirs(p.Root, p.getenv), p.resolvePaths(driverDirs)...)
	for _, installedToolkit := range slices.Backward(toolkits) {
		toolDirs = append(toolDirs, installedToolkit.ToolDirs...)
		libraryDirs = slices.Concat(installedToolkit.LibraryDirs, libraryDirs)
		if installedToolkit.Layout == toolkit.CondaLayout {
			libraryDirs = append(libraryDirs, filepath.Join(installedToolkit.Root, "lib"))
		}
	}
	// Debian installs LLVM's tools under unversioned names only in these directories.
	llvmDirs := fsutil.Glob(p.resolvePath("/usr/lib"), "llvm-*/bin")
	slices.Reverse(llvmDirs)
	return searchPaths{
		toolDirs:         append(toolDirs, llvmDirs...),
		loadLibraryIndex: sync.OnceValue(func() *sharedlib.Index { return sharedlib.NewIndex(libraryDirs) }),
	}
}

// A Resolver finds arbitrary tools and libraries on one host, for the capabilities tool.NAME and lib.NAME. Create one
// with Prober.NewResolver.
type Resolver struct{ paths searchPaths }

// NewResolver returns a Resolver for host, which must be a result of p.Probe.
func (p *Prober) NewResolver(host *Host) Resolver { return Resolver{p.newSearchPaths(host.Toolkits)} }

// FindToolPath returns the path of the executable name on PATH or in a toolkit, or "".
func (f Resolver) FindToolPath(name string) string {
	return fsutil.FindExecutable(f.paths.toolDirs, name)
}

// FindTool reports whether the executable name exists. It runs the executable to obtain version only if needsVersion is
// true.
func (f Resolver) FindTool(ctx context.Context, name string, needsVersion bool) (version string, found bool) {
	path := f.FindToolPath(name)
	if path != "" && needsVersion {
		version = toolversion.QueryVersion(ctx, path)
	}
	return version, path != ""
}

// FindLibrary reports whether the library with the linker name name exists, and returns the version in its file name.
func (f Resolver) FindLibrary(name string) (version string, found bool) {
	path, version := f.paths.loadLibraryIndex().Find(name)
	return version, path != ""
}
