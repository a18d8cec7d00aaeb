package catalog

// This file determines what a test binary can read without an entry in its test log. Package testing logs only what Go
// code reads through package os between the start and the end of m.Run.

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/fsutil"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
)

// UnloggedReads classifies the files that a test binary can read without a test log entry.
type UnloggedReads int

// Each value includes the ones before it.
const (
	ReadsNothingUnlogged UnloggedReads = iota
	// MayReadData is for TestMain, package initialization, C code and system calls, which load kernels and settings.
	MayReadData
	// MayReadGoSource is for a child process that the project starts, which can be the go command.
	MayReadGoSource
)

// directAccessImports let a package read a file or a variable without package os.
var directAccessImports = []string{"syscall", "os/exec", "plugin"}

// unloggedFunctions are the functions of package os that write no test log entry.
var unloggedFunctions = []string{"Environ", "StartProcess", "Readlink"}

// ListInputDirs returns the directories whose files count as inputs of pkg: the repository root, and the directories of
// replacement modules outside it.
func (c *Checkout) ListInputDirs(pkg *Package) []string {
	dirs := []string{c.Project.RepositoryRoot}
	if pkg.BuildSpec == nil {
		return dirs
	}
	for _, dependency := range pkg.BuildSpec.Dependencies {
		module := dependency.Module
		if module == nil || module.Dir == "" || slices.Contains(dirs, module.Dir) {
			continue
		}
		if !fsutil.IsWithin(dirs[0], module.Dir) && !fsutil.IsWithin(c.Settings["GOMODCACHE"], module.Dir) {
			dirs = append(dirs, module.Dir)
		}
	}
	return dirs
}

// FindUnloggedReads classifies pkg by scanning its source and that of its imports.
func (c *Checkout) FindUnloggedReads(pkg *Package) UnloggedReads {
	unloggedReads := ReadsNothingUnlogged
	for _, dependency := range pkg.BuildSpec.Dependencies {
		if !dependency.Standard {
			classifyDependency := func() UnloggedReads { return c.classifyUnloggedReads(dependency) }
			unloggedReads = max(unloggedReads, c.unloggedReadCache.Get(dependency, classifyDependency))
		}
	}
	return unloggedReads
}

func (c *Checkout) classifyUnloggedReads(pkg *gocmd.Package) UnloggedReads {
	unloggedReads := ReadsNothingUnlogged
	isDirectAccess := func(path string) bool {
		return slices.Contains(directAccessImports, gocmd.TrimVariantSuffix(path))
	}
	if len(pkg.CgoFiles) > 0 || slices.ContainsFunc(pkg.Imports, isDirectAccess) {
		unloggedReads = MayReadData
	}
	mayRunGo := slices.Contains(pkg.Imports, "os/exec") && fsutil.IsWithin(c.Project.Root, pkg.Dir)
	for _, name := range slices.Concat(pkg.GoFiles, pkg.CgoFiles) {
		if unloggedReads == MayReadData && !mayRunGo {
			break
		}
		path := filepath.Join(pkg.Dir, name)
		isTestCode := strings.HasSuffix(name, "_test.go") && c.Project.Files.HasKeywordInCode(path, `"os/exec"`)
		if mayRunGo && (isTestCode || c.Project.Files.HasKeywordInCode(path, `"go"`)) {
			return MayReadGoSource
		}
		if unloggedReads == ReadsNothingUnlogged &&
			(hasStartupCode(c.Project.Files.Read(path)) ||
				c.Project.Files.HasKeywordInCode(path, unloggedFunctions...)) {
			unloggedReads = MayReadData
		}
	}
	return unloggedReads
}

// hasStartupCode reports whether source has code that runs outside m.Run. It returns true for a syntax error.
func hasStartupCode(source []byte) bool {
	file, err := parser.ParseFile(token.NewFileSet(), "", source, parser.SkipObjectResolution)
	if err != nil {
		return true
	}
	return slices.ContainsFunc(file.Decls, func(declaration ast.Decl) bool {
		if function, isFunction := declaration.(*ast.FuncDecl); isFunction {
			return function.Recv == nil && (function.Name.Name == "init" || function.Name.Name == "TestMain")
		}
		if declaration.(*ast.GenDecl).Tok != token.VAR {
			return false
		}
		for node := range ast.Preorder(declaration) {
			if _, isCall := node.(*ast.CallExpr); isCall {
				return true
			}
		}
		return false
	})
}
