//go:build linux

package main

import "testing"

const existingFilesArchive = `
-- previous.txt --
{"schema": 1, "ok": true}
-- empty.txt --
-- __init__.py --
-- untracked.json --
damaged
-- notes.txt --
notes
-- probe.json --
{"schema": 1, "host": "gpu"}
-- package.json --
{}
-- pkg/testdata/deep/input.json --
{}
-- pkg/testdata/golden.json --
{"schema": 1, "ok": true}
-- pkg/assets/deep/table.json --
{}
-- pkg/other.json --
{}
-- pkg/embed.go --
//go:build cuda

package pkg

import "embed"

//go:embed all:assets
var assets embed.FS
`

func TestCheckReplaceableProtectsUserFiles(t *testing.T) {
	t.Parallel()
	requireComponent(t, "git")
	p := newProject(t, existingFilesArchive)
	p.must(p.newCommand("git", "init").Run())
	p.must(p.newCommand("git", "add", "package.json", "__init__.py").Run())
	for name, want := range map[string]bool{
		"missing.txt": true, "previous.txt": true, "empty.txt": true, "untracked.json": true,
		"pkg/testdata/golden.json": true, "pkg/other.json": true,

		"missing.go": false, "go.work": false, "notes.txt": false, "probe.json": false, "package.json": false,
		"pkg/testdata/deep/input.json": false, "pkg/assets/deep/table.json": false, "__init__.py": false,
	} {
		if err := reportFormat.checkReplaceable(p.joinPath(name), false); (err == nil) != want {
			t.Errorf("%s: got the error %v, want replaceable = %v", name, err, want)
		}
	}
	if reportFormat.checkReplaceable(p.joinPath("untracked.json"), true) == nil {
		t.Error("an input in another format is replaceable")
	}
}
