package watch

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/fsnotify/fsnotify"
)

func TestWatcherIgnoresSiblingsOfSymlinkTarget(t *testing.T) {
	root, externalDir := t.TempDir(), t.TempDir()
	if err := os.Symlink(filepath.Join(externalDir, "kernel.cl"), filepath.Join(root, "kernel.cl")); err != nil {
		t.Skip(err)
	}
	w, err := New()
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	if err := w.AddTree(root); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"unrelated", "kernel.cl"} {
		if err := os.WriteFile(filepath.Join(externalDir, name), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	want := []string{filepath.Join(externalDir, "kernel.cl")}
	if edit := <-w.Edits; !slices.Equal(edit.Paths, want) || !w.IsInTree(want[0]) {
		t.Errorf("got %q, want %q", edit.Paths, want)
	}
}

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

// newManualWatcher returns a Watcher of root that runs no debounceEvents goroutine, so that only the test's calls of
// detectChanges update its state.
func newManualWatcher(t *testing.T, root string) *Watcher {
	t.Helper()
	notifier, err := fsnotify.NewBufferedWatcher(1024)
	if err != nil {
		t.Fatal(err)
	}
	w := newWatcher(notifier)
	t.Cleanup(w.Close)
	if err := w.AddTree(root); err != nil {
		t.Fatal(err)
	}
	return w
}

func TestDetectChanges(t *testing.T) {
	const source = "package p\n\nconst size = 1\n"
	for _, c := range []struct {
		name, fileName, content, eventName        string
		wantChanged, wantCreated, wantGraphChange bool
	}{
		{"same content", "a.go", source, "a.go", false, false, false},
		{"new declaration", "a.go", source + "var x int\n", "a.go", true, false, false},
		{"new import", "a.go", "package p\n\nimport \"os\"\n", "a.go", true, false, true},
		{"modified testdata", "testdata/input", "modified", "testdata/input", true, false, false},
		{"new file", "b.go", source, "b.go", true, true, true},
		{"new directory", "sub/deep/b.go", source, "sub", true, true, true},
		{"new tool directory", ".git/index", "", ".git", false, false, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			root := t.TempDir()
			writeFile(t, filepath.Join(root, "a.go"), source)
			writeFile(t, filepath.Join(root, "testdata", "input"), "")
			w := newManualWatcher(t, root)
			path := filepath.Join(root, c.fileName)
			writeFile(t, path, c.content)
			edit := w.detectChanges([]string{filepath.Join(root, c.eventName)})
			if slices.Contains(edit.Paths, path) != c.wantChanged ||
				(edit.CreatedPaths[path] == root) != c.wantCreated || edit.ChangesPackageGraph != c.wantGraphChange {
				t.Errorf("got %+v, want %+v", edit, c)
			}
		})
	}
}

func TestDetectChangesReportsFilesOfMovedDirectory(t *testing.T) {
	root := t.TempDir()
	dir := filepath.Join(root, "lib")
	want := []string{filepath.Join(dir, "a.go")}
	writeFile(t, want[0], "package lib\n")
	w := newManualWatcher(t, root)
	if err := os.Rename(dir, filepath.Join(t.TempDir(), "lib")); err != nil {
		t.Fatal(err)
	}
	if edit := w.detectChanges([]string{dir}); !slices.Equal(edit.Paths, want) || !edit.ChangesPackageGraph {
		t.Errorf("got %+v, want a package graph change with the paths %q", edit, want)
	}
}
