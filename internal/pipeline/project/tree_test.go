package project

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

func TestTreeClassifiesFilesAndSkipsIgnoredNames(t *testing.T) {
	p := newTestProject(t, fileContents{
		"a.go": "", "_a.go": "", "README.md": "", "b/b.go": "", "b/b_test.go": "", "b/testdata/c.go": "",
		"kernels/k.cu": "", "nested/go.mod": "", "nested/n.go": "", "nested/deeper/go.mod": "",
		".git/x.go": "", "_old/x.go": "", "vendor/x/x.go": "", "node_modules/x.c": "",
	})
	tree := p.Tree()
	assertFormatted(t, p.Root, tree.Packages, "[{m ~ [a.go]} {m/b ~/b [b.go b_test.go]}]")
	assertFormatted(t, p.Root, tree.NativeFiles, "[~/kernels/k.cu]")
	assertFormatted(t, p.Root, tree.TestdataDirs, "[~/b/testdata]")
	assertFormatted(t, p.Root, ListNestedModules(p.Root), "[~/nested]")
	assertFormatted(t, p.Root, p.ListMatchingDirs([]string{"./b/..."}), "[{m/b ~/b [b.go b_test.go]}]")
}

func TestReservedPatternsMatchMainModulePackages(t *testing.T) {
	p := newTestProject(t, fileContents{
		"go.mod": "module m\ngo 1.24\ntool m/gen", "a.go": "", "gen/a.go": "", "work/a.go": "",
		"nested/go.mod": "module n", "nested/a.go": "",
	})
	p.Modules = append(p.Modules, Module{Path: "n", Dir: filepath.Join(p.Root, "nested"), IsStandalone: true})
	for pattern, want := range map[string]string{
		"work": "[m m/gen m/work]", "all": "[m m/gen m/work]", "tool": "[m/gen]", "std": "[]", "cmd": "[]",
		"./work": "[m/work]", "m/gen/": "[m/gen]", "./...": "[m m/gen m/work n]",
	} {
		var paths []string
		for _, dir := range p.ListMatchingDirs([]string{pattern}) {
			paths = append(paths, dir.ImportPath)
		}
		t.Run(pattern, func(t *testing.T) { assertFormatted(t, p.Root, paths, want) })
	}
}

func TestTreeAppliesIgnoreDirectives(t *testing.T) {
	for name, c := range map[string]struct{ ignoredPath, want string }{
		"./ prefix anchors at module root": {"./gen", "[m/a/gen m/general]"},
		"bare name matches at every depth": {"gen", "[m/general]"},
		"multi-element path":               {"a/gen", "[m/gen m/general]"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newTestProject(t, fileContents{
				"go.mod": "module m\nignore " + c.ignoredPath, "gen/a.go": "", "a/gen/a.go": "", "general/a.go": "",
			})
			var paths []string
			for _, packageDir := range p.Tree().Packages {
				paths = append(paths, packageDir.ImportPath)
			}
			assertFormatted(t, p.Root, paths, c.want)
		})
	}
}

func TestWalkFilesSkipsCyclicAndDanglingSymlinks(t *testing.T) {
	dir := t.TempDir()
	writeFiles(t, dir, fileContents{"root/a": "", "outside/b": ""})
	for name, destination := range map[string]string{"link": "../outside", "loop": ".", "dangling": "absent"} {
		if err := os.Symlink(destination, filepath.Join(dir, "root", name)); err != nil {
			t.Skip(err)
		}
	}
	var visitedPaths []string
	recordPath := func(path string, _ fs.FileInfo) { visitedPaths = append(visitedPaths, path) }
	requireNoError(t, WalkFiles(filepath.Join(dir, "root"), recordPath))
	assertFormatted(t, dir, visitedPaths, "[~/root ~/root/a ~/root/link ~/root/link/b]")
}
