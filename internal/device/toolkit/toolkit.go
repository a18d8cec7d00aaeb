// Package toolkit finds the headers and link libraries of each backend.
package toolkit

import (
	"cmp"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/gpurun/gpurun/internal/base/fsutil"
	"github.com/gpurun/gpurun/internal/base/toolversion"
	"github.com/gpurun/gpurun/internal/config/expr"
	"github.com/gpurun/gpurun/internal/device/backend"
	"github.com/gpurun/gpurun/internal/device/sharedlib"
)

// A Toolkit is an installation of a backend's headers and link libraries.
type Toolkit struct {
	Backend     string   `json:"backend"`
	Layout      string   `json:"layout"`
	Root        string   `json:"root"`
	Version     string   `json:"version"`
	Evidence    string   `json:"evidence"`
	Header      string   `json:"header"`       // "" if there is none
	LinkLibrary string   `json:"link_library"` // "" if there is none
	IncludeDirs []string `json:"include_dirs,omitempty"`
	LibraryDirs []string `json:"library_dirs,omitempty"`
	StubDirs    []string `json:"stub_dirs,omitempty"` // for linking, never for loading
	ToolDirs    []string `json:"tool_dirs,omitempty"`
	Warnings    []string `json:"warnings,omitempty"`
}

// A Finder searches one host for toolkits.
type Finder struct {
	// Root is the directory that contains /usr and /opt, or "" for the real root.
	Root   string
	Getenv func(name string) string
}

func (f Finder) resolvePath(name string) string { return filepath.Join(f.Root, name) }

// A layout is a directory structure of a toolkit. Its glob patterns are relative to the toolkit's root.
type layout struct {
	name            string
	markerPattern   string // matches in a root that has this layout
	includePatterns []string
	libraryPatterns []string
	toolPatterns    []string
}

// CondaLayout is the Layout of a toolkit installed by conda.
const CondaLayout = "conda"

const (
	systemLayout = "system"
	wheelLayout  = "wheel"
)

// listLayouts returns the layouts in matching order. The last one matches any directory.
func listLayouts() []layout {
	targetDir := "targets/x86_64-linux"
	if runtime.GOARCH == "arm64" {
		targetDir = "targets/[sa]*-linux" // sbsa or aarch64
	}
	systemLibraryDir := "lib/" + sharedlib.MultiarchTuple()
	newWheelLayout := func(markerPattern string) layout {
		return layout{
			name:            wheelLayout,
			markerPattern:   markerPattern,
			includePatterns: []string{"*/include"},
			libraryPatterns: []string{"*/lib"},
			toolPatterns:    []string{"*/bin"},
		}
	}
	return []layout{
		{
			name:            CondaLayout,
			markerPattern:   "conda-meta",
			includePatterns: []string{targetDir + "/include", "include"},
			libraryPatterns: []string{targetDir + "/lib", "lib"},
			toolPatterns:    []string{"bin"},
		},
		{
			name:            systemLayout,
			markerPattern:   systemLibraryDir,
			includePatterns: []string{"include"},
			libraryPatterns: []string{systemLibraryDir},
		},
		newWheelLayout("cu[0-9][0-9]"),
		newWheelLayout("cuda_runtime"),
		{
			name:            "installer",
			markerPattern:   ".",
			includePatterns: []string{"include", targetDir + "/include"},
			libraryPatterns: []string{"lib64", "lib/x64", "lib", targetDir + "/lib"},
			toolPatterns:    []string{"bin"},
		},
	}
}

// A rootCandidate is a directory that may be a toolkit's root.
type rootCandidate struct {
	root     string
	evidence string // the source of the candidate
	variable string // the environment variable that set root, or ""
}

// FindAll returns the toolkit of each backend for which one is installed.
func (f Finder) FindAll() []Toolkit {
	toolkits := []Toolkit{}
	for _, row := range backend.ListAll() {
		if row.Toolkit == nil {
			continue
		}
		if toolkit, found := f.findToolkit(row); found {
			toolkits = append(toolkits, toolkit)
		}
	}
	return toolkits
}

// findToolkit returns the toolkit for row from the first candidate that contains one.
func (f Finder) findToolkit(row backend.Backend) (Toolkit, bool) {
	var warnings []string
	for _, candidate := range f.listCandidates(row.Toolkit) {
		toolkit, found := f.inspectCandidate(row, candidate)
		if found {
			toolkit.Warnings = slices.Concat(warnings, f.listRootConflicts(row.Toolkit, candidate))
			if row.Name == backend.CUDA && toolkit.Layout != wheelLayout {
				f.addExternalLibraries(&toolkit, row)
			}
			return toolkit, true
		}
		if candidate.variable != "" {
			warning := fmt.Sprintf("%s is set to a directory with no %s toolkit", candidate.variable, row.Name)
			warnings = append(warnings, warning)
		}
	}
	return Toolkit{}, false
}

// listRootConflicts returns a warning for each of spec.RootVariables that conflicts with selectedRoot.
func (f Finder) listRootConflicts(spec *backend.Toolkit, selectedRoot rootCandidate) []string {
	if selectedRoot.variable == "" {
		return nil
	}
	var warnings []string
	for _, variable := range spec.RootVariables {
		root := f.Getenv(variable)
		if root != "" && fsutil.ResolveSymlinks(root) != fsutil.ResolveSymlinks(selectedRoot.root) {
			warnings = append(warnings, fmt.Sprintf("%s and %s disagree; using %[1]s", selectedRoot.variable, variable))
		}
	}
	return warnings
}

// listCandidates returns the candidate roots, from the most explicit configuration to the least.
func (f Finder) listCandidates(spec *backend.Toolkit) []rootCandidate {
	var candidates []rootCandidate
	addRoots := func(evidence string, roots ...string) {
		for _, root := range roots {
			candidates = append(candidates, rootCandidate{root: root, evidence: evidence})
		}
	}
	for _, variable := range spec.RootVariables {
		if root := f.Getenv(variable); root != "" {
			root, _ = filepath.Abs(root)
			candidates = append(candidates, rootCandidate{root: root, evidence: variable, variable: variable})
		}
	}
	if compiler := fsutil.FindExecutable(filepath.SplitList(f.Getenv("PATH")), spec.Compiler); compiler != "" {
		// conda links bin/nvcc into targets/, so the unresolved path comes first.
		for _, path := range []string{compiler, fsutil.ResolveSymlinks(compiler)} {
			root := filepath.Dir(filepath.Dir(path))
			if filepath.Base(root) == "compilers" {
				// The HPC SDK's compilers directory has only a launcher; the toolkits are in the sibling directory
				// cuda.
				addRoots(spec.Compiler+" on PATH", globNewestFirst(filepath.Dir(root), "cuda/[0-9]*")...)
			}
			addRoots(spec.Compiler+" on PATH", root)
		}
	}
	if prefix := f.Getenv("CONDA_PREFIX"); prefix != "" {
		addRoots("CONDA_PREFIX", prefix)
	}
	for _, pattern := range spec.DefaultRoots {
		addRoots("default location", globNewestFirst(f.resolvePath("/"), pattern)...)
	}
	addRoots("system packages", f.resolvePath("/usr"))
	if spec.PythonRoot != "" {
		for _, prefix := range f.listPythonPrefixes() {
			addRoots("Python packages", fsutil.Glob(prefix, spec.PythonRoot)...)
		}
	}
	return candidates
}

// globNewestFirst returns the paths in dir that match pattern, in descending order of the version in their base names.
func globNewestFirst(dir, pattern string) []string {
	matches := fsutil.Glob(dir, pattern)
	slices.SortStableFunc(matches, func(a, b string) int {
		return expr.CompareVersions(
			toolversion.ExtractVersion(filepath.Base(b)), toolversion.ExtractVersion(filepath.Base(a)))
	})
	return matches
}

// listPythonPrefixes returns the prefixes under which pip installs packages.
func (f Finder) listPythonPrefixes() []string {
	prefixes := []string{
		f.Getenv("VIRTUAL_ENV"),
		f.Getenv("CONDA_PREFIX"),
		filepath.Join(f.Getenv("HOME"), ".local"),
		f.resolvePath("/usr/local"),
	}
	return slices.DeleteFunc(prefixes, func(prefix string) bool { return !filepath.IsAbs(prefix) })
}

// inspectCandidate returns the toolkit for row at candidate.root, and whether one exists.
func (f Finder) inspectCandidate(row backend.Backend, candidate rootCandidate) (Toolkit, bool) {
	layouts := listLayouts()
	index := slices.IndexFunc(layouts, func(l layout) bool {
		return len(fsutil.Glob(candidate.root, l.markerPattern)) > 0
	})
	if index < 0 {
		return Toolkit{}, false
	}
	toolkit := Toolkit{
		Backend:     row.Name,
		Layout:      layouts[index].name,
		Root:        candidate.root,
		Evidence:    candidate.evidence,
		IncludeDirs: globDistinctPaths(candidate.root, layouts[index].includePatterns),
		LibraryDirs: globDistinctPaths(candidate.root, layouts[index].libraryPatterns),
		ToolDirs:    globDistinctPaths(candidate.root, layouts[index].toolPatterns),
	}
	spec := row.Toolkit
	for _, header := range spec.Headers {
		toolkit.Header = cmp.Or(toolkit.Header, fsutil.FindFile(toolkit.IncludeDirs, header))
	}
	isSystem := fsutil.ResolveSymlinks(candidate.root) == fsutil.ResolveSymlinks(f.resolvePath("/usr"))
	isConda := toolkit.Layout == CondaLayout
	if toolkit.Header == "" && fsutil.FindExecutable(toolkit.ToolDirs, spec.Compiler) == "" {
		// A runtime library without headers or a compiler counts as a toolkit only in a dedicated root.
		if isSystem || isConda {
			return Toolkit{}, false
		}
		if !sharedlib.NewIndex(toolkit.LibraryDirs).Has(spec.Library) {
			return Toolkit{}, false
		}
	}
	if isConda && row.Name == backend.CUDA && len(toolkit.LibraryDirs) > 1 {
		// conda's lib and include directories contain all of its packages, which would shadow the system's. Only the
		// CUDA-specific directories, which are first, are used.
		toolkit.IncludeDirs = toolkit.IncludeDirs[:min(1, len(toolkit.IncludeDirs))]
		toolkit.LibraryDirs = toolkit.LibraryDirs[:1]
	}
	toolkit.LinkLibrary = sharedlib.FindLinkFile(toolkit.LibraryDirs, spec.Library)
	for _, dir := range toolkit.LibraryDirs {
		toolkit.StubDirs = append(toolkit.StubDirs, fsutil.Glob(dir, "stubs")...)
	}
	toolkit.Version = readToolkitVersion(toolkit, spec)
	if isSystem {
		// The compiler searches these directories by default, and passing them explicitly changes its search order.
		toolkit.Layout = systemLayout
		toolkit.IncludeDirs = nil
		toolkit.LibraryDirs = nil
		toolkit.ToolDirs = nil
	}
	return toolkit, true
}

// globDistinctPaths returns the paths under root that match patterns, omitting any that resolves to the same file as an
// earlier one.
func globDistinctPaths(root string, patterns []string) []string {
	var matches []string
	seenPaths := map[string]bool{}
	for _, pattern := range patterns {
		for _, path := range fsutil.Glob(root, pattern) {
			if resolvedPath := fsutil.ResolveSymlinks(path); !seenPaths[resolvedPath] {
				seenPaths[resolvedPath] = true
				matches = append(matches, path)
			}
		}
	}
	return matches
}
