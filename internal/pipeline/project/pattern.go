package project

import (
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/mod/modfile"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
)

// CompilePackagePatterns compiles the package patterns of a command line. Unlike gocmd.CompilePackagePatterns, it
// resolves the reserved names work, all and tool to the project's packages.
func (p *Project) CompilePackagePatterns(patterns []string) gocmd.PackageMatcher {
	mainModules := lists.Filter(p.Modules, func(module Module) bool { return !module.IsStandalone })
	matchesMainModules := slices.Contains(patterns, "work") || slices.Contains(patterns, "all")
	if slices.Contains(patterns, "tool") {
		for _, module := range mainModules {
			patterns = slices.Concat(patterns, module.readTools())
		}
	}
	isMatch := gocmd.CompilePackagePatterns(patterns, p.WorkDir)
	return func(importPath, dir string) bool {
		module, isInProject := p.FindModule(dir)
		return matchesMainModules && isInProject && !module.IsStandalone || isMatch(importPath, dir)
	}
}

// readTools returns the import paths in the module's tool directives. The go command reports a malformed go.mod.
func (m Module) readTools() []string {
	text, _ := os.ReadFile(filepath.Join(m.Dir, "go.mod"))
	file, err := modfile.Parse("go.mod", text, nil)
	if err != nil {
		return nil
	}
	return lists.Map(file.Tool, func(tool *modfile.Tool) string { return tool.Path })
}
