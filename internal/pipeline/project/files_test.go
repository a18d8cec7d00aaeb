package project

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestOverlayReplacesAndDeletesFiles(t *testing.T) {
	p := newTestProject(t, fileContents{
		"a.go": "old", "b.go": "deleted", "c.go": "same", "new.txt": "new",
		"overlay.json": `{"Replace": {"a.go": "new.txt", "b.go": ""}}`,
	})
	overlay, err := ReadOverlay("overlay.json", p.WorkDir)
	requireNoError(t, err)
	for name, want := range map[string]string{"a.go": "new", "b.go": "", "c.go": "same"} {
		path := filepath.Join(p.Root, name)
		originalDigest := p.Files.HashFile(path)
		files := p.Files.WithOverlay(overlay)
		got := string(files.Read(path))
		if got != want || (files.HashFile(path) == originalDigest) != (want == "same") {
			t.Errorf("%s: content %q, digest %s before and %s after the overlay",
				name, got, originalDigest, files.HashFile(path))
		}
	}
}

func TestReadOverlayRejectsUnreadableFile(t *testing.T) {
	p := newTestProject(t, fileContents{"broken.json": "{"})
	for _, name := range []string{"broken.json", "absent.json"} {
		if _, err := ReadOverlay(name, p.WorkDir); err == nil || !strings.HasPrefix(err.Error(), "-overlay: ") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestListAllTestsIgnoresConstraintsAndNonTestFiles(t *testing.T) {
	const testSource = "package a\nimport \"testing\"\nfunc TestA(t *testing.T) {}\n"
	p := newTestProject(t, fileContents{"a/a_test.go": "//go:build never\n\n" + testSource, "a/a.go": testSource})
	tests := p.Files.ListAllTests(p.Tree().Packages[0])
	if len(tests) != 1 || tests[0].Name != "TestA" || tests[0].File != "a_test.go" {
		t.Errorf("got %+v", tests)
	}
}

func TestStampTestdataDetectsChanges(t *testing.T) {
	for name, c := range map[string]struct {
		file        string
		wantChanged bool
	}{
		"edit in package testdata":          {"top/a/testdata/old", true},
		"new file in testdata subdirectory": {"top/a/testdata/x/new", true},
		"new file in module testdata":       {"top/testdata/new", true},
		"testdata above the module":         {"testdata/new", false},
		"testdata of another package":       {"top/b/testdata/new", false},
		"file outside testdata":             {"top/a/new", false},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			computeStamp := func() string {
				return new(FileCache).StampTestdata(filepath.Join(dir, "top", "a"), filepath.Join(dir, "top"))
			}
			writeFiles(t, dir, fileContents{"top/a/testdata/old": "1"})
			oldStamp := computeStamp()
			writeFiles(t, dir, fileContents{c.file: "22"})
			if isChanged := computeStamp() != oldStamp; isChanged != c.wantChanged {
				t.Errorf("changed = %t, want %t", isChanged, c.wantChanged)
			}
		})
	}
}

func TestParseConstraint(t *testing.T) {
	for name, c := range map[string]struct{ text, want string }{
		"includes negated tags":             {"//go:build a&&!go1.24\npackage p", "{a && !go1.24 [a go1.24]}"},
		"uses first legacy line as Text":    {"// +build a b\n// +build c\n\npackage p", "{a || b [a b c]}"},
		"accepts BOM and CRLF":              {"\uFEFF//go:build a\r\npackage p", "{a [a]}"},
		"ignores ordinary comment":          {"// We build a.\npackage p", "{ []}"},
		"ignores line after package clause": {"package p\n//go:build a\n", "{ []}"},
		"ignores line in block comment":     {"/*\n\t//go:build a\n*/\npackage p", "{ []}"},
		"ignores malformed line":            {"//go:build a &&\npackage p", "{ []}"},
	} {
		t.Run(name, func(t *testing.T) { assertFormatted(t, "~", ParseConstraint([]byte(c.text)), c.want) })
	}
}

// Each revision is computed in a separate directory, so equal revisions also verify that the location is not hashed.
func TestComputeRevisionDetectsChanges(t *testing.T) {
	computeRevision := func(t *testing.T, changedFiles fileContents) string {
		p := newTestProject(t, fileContents{"a.go": "1", "b.go": "2", "testdata/in": "1", "embedded.txt": "1"})
		writeFiles(t, p.Root, changedFiles)
		return p.ComputeRevision([]string{filepath.Join(p.Root, "embedded.txt")})
	}
	oldRevision := computeRevision(t, nil)
	for name, c := range map[string]struct {
		files       fileContents
		wantChanged bool
	}{
		"edited Go file":             {fileContents{"a.go": "3"}, true},
		"swapped file contents":      {fileContents{"a.go": "2", "b.go": "1"}, true},
		"file for another platform":  {fileContents{"a_plan9.go": ""}, true},
		"kernel source":              {fileContents{"k/k.cu": ""}, true},
		"testdata":                   {fileContents{"testdata/in": "2"}, true},
		"go.mod":                     {fileContents{"go.mod": "module m\ngo 1.24\n"}, true},
		"go.sum":                     {fileContents{"go.sum": "x"}, true},
		"file in extraPaths":         {fileContents{"embedded.txt": "2"}, true},
		"documentation and reports":  {fileContents{"README.md": "x", "report.json": "x"}, false},
		"module outside the project": {fileContents{"n/go.mod": "module n", "n/n.go": ""}, false},
	} {
		t.Run(name, func(t *testing.T) {
			if isChanged := computeRevision(t, c.files) != oldRevision; isChanged != c.wantChanged {
				t.Errorf("changed = %t, want %t", isChanged, c.wantChanged)
			}
		})
	}
}
