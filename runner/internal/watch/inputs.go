package watch

import (
	"maps"
	"path/filepath"
	"slices"

	"github.com/gpurun/gpurun/internal/base/fsutil"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/pipeline/catalog"
	"github.com/gpurun/gpurun/internal/pipeline/plan"
)

// Inputs is the set of files that a plan's packages are built from or tested with.
type Inputs struct {
	files map[string]bool
	// testedDirs has the directories of the packages under test. Their testdata is in these directories or their
	// ancestors.
	testedDirs map[string]bool
}

// CollectInputs returns the inputs of the units of p, including the config file at configPath.
func CollectInputs(p *plan.Plan, configPath string) Inputs {
	in := Inputs{files: map[string]bool{configPath: true}, testedDirs: map[string]bool{}}
	isVisited := map[*gocmd.Package]bool{}
	for _, u := range p.Units {
		if u.Package.BuildSpec != nil {
			in.addPackage(u.Package, u.Target.GoSettings["GOMODCACHE"], isVisited)
		}
	}
	for _, t := range p.Targets {
		for _, name := range []string{"GOWORK", "GOENV"} {
			if filepath.IsAbs(t.GoSettings[name]) {
				in.files[t.GoSettings[name]] = true
			}
		}
	}
	for _, path := range slices.Collect(maps.Keys(in.files)) {
		in.files[fsutil.ResolveSymlinks(path)] = true
	}
	return in
}

func (in Inputs) addPackage(pkg *catalog.Package, moduleCache string, isVisited map[*gocmd.Package]bool) {
	in.testedDirs[pkg.Dir] = true
	nativeInputs := pkg.BuildSpec.NativeInputs
	for _, path := range slices.Concat(nativeInputs.ListHeaders(), nativeInputs.LibraryPaths) {
		if !fsutil.IsWithin(moduleCache, path) {
			in.files[filepath.Clean(path)] = true
		}
	}
	for _, dependency := range pkg.BuildSpec.Dependencies {
		if isVisited[dependency] || dependency.Standard || fsutil.IsWithin(moduleCache, dependency.Dir) {
			continue
		}
		isVisited[dependency] = true
		names := slices.Concat(dependency.ListInputFiles(), dependency.TestEmbedFiles, dependency.XTestEmbedFiles)
		for _, name := range names {
			in.files[filepath.Join(dependency.Dir, name)] = true
		}
		if dependency.Module != nil {
			in.files[dependency.Module.GoMod] = true
		}
	}
}

// ListDirectories returns the sorted parent directories of the build inputs.
func (in Inputs) ListDirectories() []string {
	directories := map[string]bool{}
	for path := range in.files {
		directories[filepath.Dir(path)] = true
	}
	return slices.Sorted(maps.Keys(directories))
}

// IsBuildInput reports whether path is an input of a test binary, or is the config.
func (in Inputs) IsBuildInput(path string) bool { return in.files[path] }

// Contains reports whether an edit to path can affect the packages' tests.
func (in Inputs) Contains(path string) bool {
	if in.files[path] {
		return true
	}
	if !IsTestdata(path) {
		return false
	}
	for dir := filepath.Dir(path); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		containsTestedDir := func(testedDir string) bool { return fsutil.IsWithin(filepath.Dir(dir), testedDir) }
		if filepath.Base(dir) == "testdata" &&
			slices.ContainsFunc(slices.Collect(maps.Keys(in.testedDirs)), containsTestedDir) {
			return true
		}
	}
	return false
}
