//go:build linux

package main

import (
	"go/ast"
	"go/build"
	"go/types"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"
)

const modulePath = "github.com/gpurun/gpurun/"

// importLayers lists directories from the lowest layer to the highest. A package belongs to the longest entry that
// contains it, and may import only from that layer and lower ones.
var importLayers = []string{
	"internal/base",
	"internal/testenv",
	"internal/device/backend",
	"internal/config/expr",
	"internal/gotool",
	"internal/config",
	"internal/compare/values",
	"internal/device",
	"probe",
	"report",
	"internal/store",
	"internal/device/monitor",
	"gputest",
	"internal/pipeline/project",
	"internal/pipeline/target",
	"internal/pipeline/setup",
	"internal/pipeline/catalog",
	"internal/pipeline/plan",
	"internal/pipeline/build",
	"internal/pipeline/bundle",
	"internal/pipeline/verdict",
	"internal/compare/agree",
	"internal/pipeline/execute",
	"internal/pipeline/reporter",
	"internal/pipeline/planview",
	"internal/pipeline/merge",
	"internal/config/configtemplate",
	"runner",
	"cmd",
	"internal/cmd",
}

// findImportLayer returns the index in importLayers of the layer that contains dir, or -1.
func findImportLayer(dir string) int {
	for ; dir != "."; dir = filepath.Dir(dir) {
		if index := slices.Index(importLayers, dir); index >= 0 {
			return index
		}
	}
	return -1
}

// listImports maps the directory of each package to its imports on all platforms.
func listImports(t *testing.T) map[string][]string {
	t.Helper()
	context := build.Default
	context.UseAllFiles = true
	root := joinRepoPath(".")
	importsByDir := map[string][]string{}
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		dir, _ := filepath.Rel(root, path)
		if err != nil || !entry.IsDir() || dir == "." {
			return err
		}
		if entry.Name() == "testdata" || strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		if pkg, _ := context.ImportDir(path, 0); len(pkg.GoFiles) > 0 {
			importsByDir[dir] = pkg.Imports
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return importsByDir
}

func TestImportsFollowLayerOrder(t *testing.T) {
	t.Parallel()
	importsByDir := listImports(t)
	if len(importsByDir) < len(importLayers) {
		t.Fatalf("found %d packages for %d layers", len(importsByDir), len(importLayers))
	}
	for dir, imports := range importsByDir {
		layer := findImportLayer(dir)
		if layer < 0 {
			t.Errorf("importLayers has no entry for %s", dir)
			continue
		}
		for _, path := range imports {
			importedDir, isInModule := strings.CutPrefix(path, modulePath)
			if isInModule && findImportLayer(importedDir) > layer {
				t.Errorf("%s imports %s, which is in a higher layer", dir, importedDir)
			}
		}
	}
}

// impureName matches the functions and variables of other modules that do I/O or depend on the clock or on chance.
var impureName = regexp.MustCompile(`^\(?\*?(` +
	`(os|os/exec|os/signal|syscall|context|net|log|math/rand|math/rand/v2|crypto/rand|golang\.org/x/sys/\w+)\.|` +
	`time\.(Now|Since|Until|Sleep|After|AfterFunc|Tick|NewTimer|NewTicker)$|` +
	`path/filepath\.(Abs|EvalSymlinks|Glob|Walk|WalkDir)$|fmt\.Print)`)

// getQualifiedName returns a name such as "time.Now" or "(*os.File).Read" for a function or a package-level variable,
// and "" for any other object.
func getQualifiedName(object types.Object) string {
	if function, ok := object.(*types.Func); ok {
		return function.Origin().FullName()
	}
	if variable, ok := object.(*types.Var); ok && variable.Kind() == types.PackageVar {
		return variable.Pkg().Path() + "." + variable.Name()
	}
	return ""
}

// buildReferenceGraph maps each function and package-level variable of pkgs to those that its declaration references.
func buildReferenceGraph(pkgs []*packages.Package) map[string][]string {
	graph := map[string][]string{}
	for _, pkg := range pkgs {
		addReferences := func(name *ast.Ident, declaration ast.Node) {
			source := getQualifiedName(pkg.TypesInfo.Defs[name])
			for node := range ast.Preorder(declaration) {
				identifier, _ := node.(*ast.Ident)
				if target := getQualifiedName(pkg.TypesInfo.Uses[identifier]); source != "" && target != "" {
					graph[source] = append(graph[source], target)
				}
			}
		}
		for _, file := range pkg.Syntax {
			for node := range ast.Preorder(file) {
				switch node := node.(type) {
				case *ast.FuncDecl:
					addReferences(node.Name, node)
				case *ast.ValueSpec:
					for _, name := range node.Names {
						addReferences(name, node)
					}
				}
			}
		}
	}
	return graph
}

// The results of plan and verdict must depend only on their arguments. Both import packages that also do I/O, so the
// test follows references through the whole module instead of checking imports.
func TestPureStagesReachNoImpureFunction(t *testing.T) {
	t.Parallel()
	mode := packages.NeedName | packages.NeedTypes | packages.NeedSyntax | packages.NeedTypesInfo
	loadConfig := &packages.Config{Mode: mode, Dir: joinRepoPath(".")}
	pkgs, err := packages.Load(loadConfig, "./internal/...", "./probe/...", "./report")
	if err != nil || packages.PrintErrors(pkgs) > 0 {
		t.Fatalf("cannot load the packages: %v", err)
	}
	graph := buildReferenceGraph(pkgs)
	isVisited := map[string]bool{}
	var visitName func(name string, callers []string)
	visitName = func(name string, callers []string) {
		if isVisited[name] {
			return
		}
		isVisited[name] = true
		chain := append(slices.Clip(callers), strings.Replace(name, modulePath, "", 1))
		if impureName.MatchString(name) {
			t.Errorf("impure call chain: %s", strings.Join(chain, " -> "))
		}
		for _, target := range graph[name] {
			visitName(target, chain)
		}
	}
	for _, dir := range []string{"internal/pipeline/plan", "internal/pipeline/verdict"} {
		rootCount := 0
		for name := range graph {
			if strings.Contains(name, modulePath+dir+".") {
				rootCount++
				visitName(name, nil)
			}
		}
		if rootCount == 0 {
			t.Errorf("found no function in %s", dir)
		}
	}
}
