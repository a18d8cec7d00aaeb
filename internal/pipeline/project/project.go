// Package project finds the user's modules and scans their source files, regardless of build constraints. It is the
// first stage of a run.
package project

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/mod/modfile"

	"github.com/gpurun/gpurun/internal/base/fsutil"
	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
)

// A Project is the set of the user's modules. Its methods read each file once, and are safe for concurrent use.
type Project struct {
	// WorkDir is gpurun's working directory.
	WorkDir string
	// Root is the directory that contains the config file and every module.
	Root string
	// RepositoryRoot is the root of the git work tree that contains Root, or Root if there is none. Kernel sources are
	// often outside the module directory.
	RepositoryRoot string
	Modules        []Module
	Files          *FileCache

	getTree       func() Tree
	getSourceScan func() SourceScan
}

// A Module is one go.mod of the project.
type Module struct {
	Path, Dir string
	// IsStandalone marks a configured module that the go command cannot resolve from WorkDir. Its packages need
	// separate go commands.
	IsStandalone bool

	ignoredPaths []string // the paths of its ignore directives
}

// New returns a project of the given modules, of which there may be none.
func New(workDir string, cfg *config.Config, modules ...Module) *Project {
	p := &Project{WorkDir: workDir, Root: workDir, Modules: modules, Files: &FileCache{workDir: workDir}}
	if cfg.Path != "" && fsutil.IsWithin(cfg.Dir, workDir) {
		p.Root = cfg.Dir
	}
	for _, module := range modules {
		for !fsutil.IsWithin(p.Root, module.Dir) && filepath.Dir(p.Root) != p.Root {
			p.Root = filepath.Dir(p.Root)
		}
	}
	p.RepositoryRoot = findRepositoryRoot(p.Root)
	p.getTree = sync.OnceValue(p.readTree)
	p.getSourceScan = sync.OnceValue(p.scanAllFiles)
	return p
}

// findRepositoryRoot returns the nearest ancestor of startDir that has .git, or startDir. It stops below the home
// directory, where a repository tracks the user's dotfiles.
func findRepositoryRoot(startDir string) string {
	homeDir, _ := os.UserHomeDir()
	for dir := startDir; dir != filepath.Dir(dir) && dir != homeDir; dir = filepath.Dir(dir) {
		if fsutil.Exists(filepath.Join(dir, ".git")) {
			return dir
		}
	}
	return startDir
}

// Find returns a project of the main modules for tool.Dir and the modules that cfg.Modules lists.
func Find(ctx context.Context, tool gocmd.Tool, settings gocmd.Settings, cfg *config.Config) (*Project, error) {
	dirs, err := listMainModuleDirs(ctx, tool, settings)
	if err != nil {
		return nil, err
	}
	var modules []Module
	for _, dir := range dirs {
		modules = append(modules, readModule(dir))
	}
	for _, pattern := range cfg.Modules {
		matchedDirs := globModuleDirs(cfg.Dir, pattern)
		if len(matchedDirs) == 0 {
			return nil, fmt.Errorf("%s: modules: there is no %s", cfg.Path, path.Join(pattern, "go.mod"))
		}
		for _, dir := range matchedDirs {
			if !slices.Contains(dirs, dir) {
				module := readModule(dir)
				module.IsStandalone = true
				modules = append(modules, module)
				dirs = append(dirs, dir)
			}
		}
	}
	return New(tool.Dir, cfg, modules...), nil
}

func listMainModuleDirs(ctx context.Context, tool gocmd.Tool, settings gocmd.Settings) ([]string, error) {
	if goWork := settings["GOWORK"]; goWork != "" && goWork != "off" {
		modules, err := tool.ListModules(ctx)
		var dirs []string
		for _, module := range modules {
			dirs = append(dirs, module.Dir)
		}
		return dirs, err
	}
	if goMod := settings["GOMOD"]; goMod != "" && goMod != os.DevNull {
		return []string{filepath.Dir(goMod)}, nil
	}
	return nil, nil
}

func globModuleDirs(baseDir, pattern string) []string {
	pattern = path.Join(filepath.ToSlash(pattern), "go.mod")
	// fs.Glob cannot match paths above the file system's root.
	for strings.HasPrefix(pattern, "../") {
		baseDir = filepath.Dir(baseDir)
		pattern = strings.TrimPrefix(pattern, "../")
	}
	goMods, _ := fs.Glob(os.DirFS(baseDir), pattern)
	var dirs []string
	for _, goMod := range goMods {
		dirs = append(dirs, filepath.Dir(filepath.Join(baseDir, goMod)))
	}
	return dirs
}

// readModule ignores an unreadable go.mod, which the go command reports.
func readModule(dir string) Module {
	text, _ := os.ReadFile(filepath.Join(dir, "go.mod"))
	module := Module{Path: modfile.ModulePath(text), Dir: dir}
	if file, err := modfile.ParseLax("go.mod", text, nil); err == nil {
		for _, directive := range file.Ignore {
			module.ignoredPaths = append(module.ignoredPaths, directive.Path)
		}
	}
	return module
}

// findInnermostModule returns the most deeply nested module for which isMatch returns true.
func (p *Project) findInnermostModule(isMatch func(Module) bool) (Module, bool) {
	var innermostModule Module
	for _, module := range p.Modules {
		if isMatch(module) && len(module.Dir) > len(innermostModule.Dir) {
			innermostModule = module
		}
	}
	return innermostModule, innermostModule.Dir != ""
}

// FindModule returns the project module that contains dir.
func (p *Project) FindModule(dir string) (Module, bool) {
	return p.findInnermostModule(func(module Module) bool { return fsutil.IsWithin(module.Dir, dir) })
}

// ResolveImportPath returns the directory for importPath, which need not exist, or "" if importPath is outside the
// project.
func (p *Project) ResolveImportPath(importPath string) string {
	module, isInProject := p.findBaseModule(importPath)
	if !isInProject {
		return ""
	}
	return filepath.Join(module.Dir, filepath.FromSlash(strings.TrimPrefix(importPath, module.Path)))
}

// FormatLocalPattern returns dir as a package pattern relative to WorkDir, or "" if dir is outside the project.
func (p *Project) FormatLocalPattern(dir string) string {
	if _, isInProject := p.FindModule(dir); !isInProject {
		return ""
	}
	return gocmd.FormatLocalPattern(p.WorkDir, dir)
}
