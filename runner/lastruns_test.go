package runner

import (
	"path/filepath"
	"testing"

	"github.com/gpurun/gpurun/internal/store/history"
)

func TestRecordEditsInvalidatesAffectedDigests(t *testing.T) {
	type invalidation struct{ hasGoEdit, hasDataEdit, hasLoggedEdit bool }
	// A directory above the project root must not affect which files count as package source.
	root := filepath.Join(t.TempDir(), "testdata", "project")
	for name, want := range map[string]invalidation{
		"lib/lib.go":          {hasGoEdit: true},
		"kernel.cl":           {hasDataEdit: true},
		"testdata/fixture.go": {hasDataEdit: true},
		"opened.txt":          {hasDataEdit: true, hasLoggedEdit: true},
		"listed/new.txt":      {hasDataEdit: true, hasLoggedEdit: true},
	} {
		var pass history.Pass
		pass.Reads.Digest = "digest"
		pass.Reads.OpenedPaths = []string{filepath.Join(root, "opened.txt"), filepath.Join(root, "listed")}
		var lastRuns LastRuns
		lastRuns.add(map[string]history.Pass{"unit": pass})
		lastRuns.RecordEdits(root, []string{filepath.Join(root, name)})
		pass, uneditedInputs, _ := lastRuns.lookup("unit")
		got := invalidation{
			hasGoEdit:     pass.UnloggedInputs.GoFiles != uneditedInputs.GoFiles,
			hasDataEdit:   pass.UnloggedInputs.DataFiles != uneditedInputs.DataFiles,
			hasLoggedEdit: pass.Reads.Digest != "digest",
		}
		if got != want {
			t.Errorf("edit to %s: got %+v, want %+v", name, got, want)
		}
	}
}
