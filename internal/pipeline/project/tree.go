package project

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
)

// A Tree lists the contents of the project's module directories, except the directories that the go command skips.
type Tree struct {
	// Packages are the directories that contain Go files.
	Packages []PackageDir
	// NativeFiles are the paths of C, C++, assembly and kernel sources and headers, in any directory.
	NativeFiles []string
	// TestdataDirs are the paths of the directories named testdata.
	TestdataDirs []string
	// NestedModules are the subdirectories of the modules that contain a go.mod.
	NestedModules []string
}

// A PackageDir is a package directory with all its Go files, regardless of build constraints.
type PackageDir struct {
	ImportPath, Dir string
	GoFiles         []string
}

var nativeExtensions = []string{
	".c", ".cc", ".cpp", ".cxx", ".m", ".mm", ".h", ".hh", ".hpp", ".hxx", ".inc", ".s", ".S", ".sx", ".f", ".f90",
	".swig", ".swigcxx", ".cu", ".cuh", ".hip", ".cl", ".metal", ".wgsl", ".glsl", ".comp",
}

// IsNativeSource reports whether name has the extension of a C, C++, assembly or kernel source or header.
func IsNativeSource(name string) bool { return slices.Contains(nativeExtensions, filepath.Ext(name)) }

// Tree returns the project's file tree, which is read on the first call.
func (p *Project) Tree() Tree { return p.getTree() }

// ListMatchingDirs lists the package directories that match patterns. Unlike go list, it includes those whose files are
// all excluded by build constraints.
func (p *Project) ListMatchingDirs(patterns []string) []PackageDir {
	isMatch := p.CompilePackagePatterns(patterns)
	return lists.Filter(p.Tree().Packages, func(f PackageDir) bool { return isMatch(f.ImportPath, f.Dir) })
}

// ListNestedModules lists the directories of the modules that are nested directly in the module at dir.
func ListNestedModules(dir string) []string {
	var tree Tree
	tree.addDirectory(readModule(dir), dir)
	return tree.NestedModules
}

func (p *Project) readTree() Tree {
	var tree Tree
	for _, module := range p.Modules {
		tree.addDirectory(module, module.Dir)
	}
	return tree
}

func (t *Tree) addDirectory(module Module, dir string) {
	entries, _ := os.ReadDir(dir)
	if dir != module.Dir && slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == "go.mod" }) {
		t.NestedModules = append(t.NestedModules, dir)
		return
	}
	packageDir := PackageDir{ImportPath: path.Join(module.Path, gocmd.FormatLocalPattern(module.Dir, dir)), Dir: dir}
	var subdirs []string
	for _, entry := range entries {
		name := entry.Name()
		switch {
		case name == "testdata":
			t.TestdataDirs = append(t.TestdataDirs, filepath.Join(dir, name))
		case entry.IsDir() && name[0] == '_':
			// The go command ignores packages in this directory, but a test can still read its files.
			var skippedTree Tree
			skippedTree.addDirectory(module, filepath.Join(dir, name))
			t.TestdataDirs = append(t.TestdataDirs, skippedTree.TestdataDirs...)
		case isSkippedName(name):
		case entry.IsDir():
			subdirs = append(subdirs, filepath.Join(dir, name))
		case filepath.Ext(name) == ".go":
			packageDir.GoFiles = append(packageDir.GoFiles, name)
		case IsNativeSource(name):
			t.NativeFiles = append(t.NativeFiles, filepath.Join(dir, name))
		}
	}
	if len(packageDir.GoFiles) > 0 {
		t.Packages = append(t.Packages, packageDir)
	}
	for _, subdir := range subdirs {
		if !module.isIgnoredDir(subdir) {
			t.addDirectory(module, subdir)
		}
	}
}

// isSkippedName reports whether the go command skips name, or name is node_modules, which is large and rarely has Go
// packages.
func isSkippedName(name string) bool {
	return name[0] == '.' || name[0] == '_' || name == "vendor" || name == "node_modules"
}

// isIgnoredDir reports whether an ignore directive in go.mod matches dir. A path that starts with ./ is relative to the
// module root, and any other path matches at every depth.
func (m Module) isIgnoredDir(dir string) bool {
	relativePath := path.Join("/", gocmd.FormatLocalPattern(m.Dir, dir)) + "/"
	return slices.ContainsFunc(m.ignoredPaths, func(ignoredPath string) bool {
		pattern := path.Join("/", ignoredPath) + "/"
		if strings.HasPrefix(ignoredPath, "./") {
			return strings.HasPrefix(relativePath, pattern)
		}
		return strings.Contains(relativePath, pattern)
	})
}

// WalkFiles calls visitFile for root and every file and directory below it. It follows symbolic links, as a test would.
// It skips dangling links, link cycles and special files, which have no content to read.
func WalkFiles(root string, visitFile func(path string, info fs.FileInfo)) error {
	return walkPath(root, nil, visitFile)
}

func walkPath(path string, ancestors []fs.FileInfo, visitFile func(string, fs.FileInfo)) error {
	info, err := os.Stat(path)
	exists := err == nil
	if !exists || slices.ContainsFunc(ancestors, func(dir fs.FileInfo) bool { return os.SameFile(dir, info) }) {
		return nil
	}
	if info.Mode().IsRegular() {
		visitFile(path, info)
	}
	if !info.IsDir() {
		return nil
	}
	visitFile(path, info)
	children, err := os.ReadDir(path)
	for _, child := range children {
		if childErr := walkPath(filepath.Join(path, child.Name()), append(ancestors, info), visitFile); err == nil {
			err = childErr
		}
	}
	return err
}
