package watch

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestHashGraphInputsCoversOnlyGoListInputs(t *testing.T) {
	const source = "//go:build cuda\n\npackage p\n\nimport \"embed\"\n\n" +
		"//go:embed a.cl\nvar kernels embed.FS\n\nconst size = 1\n"
	for _, c := range []struct {
		oldText, newText string
		wantChanged      bool
	}{
		{"size = 1", "size = 2", false},
		{"size = 1", "size =", false},
		{"cuda", "rocm", true},
		{"package p", "package q", true},
		{`"embed"`, `"os"`, true},
		{"a.cl", "b.cl", true},
	} {
		editedSource := strings.Replace(source, c.oldText, c.newText, 1)
		if got := hashGraphInputs([]byte(editedSource)) != hashGraphInputs([]byte(source)); got != c.wantChanged {
			t.Errorf("replacing %q with %q: got changed = %v, want %v", c.oldText, c.newText, got, c.wantChanged)
		}
	}
}

func TestReadFileStateIgnoresTemporaryFiles(t *testing.T) {
	dir := t.TempDir()
	for name, want := range map[string]bool{
		"a.go": true, ".env": true, "kernel.swp": true,
		"a.go~": false, ".a.go.swp": false, ".#a.go": false, "#a.go#": false, "a.go___jb_tmp___": false,
		".gpurun-0123": false,
	} {
		path := filepath.Join(dir, name)
		writeFile(t, path, "")
		if _, got := readFileState(path); got != want {
			t.Errorf("%s: got exists = %v, want %v", name, got, want)
		}
	}
}
