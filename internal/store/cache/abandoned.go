package cache

import (
	"encoding/json"
	"os"
	"path/filepath"

	"github.com/gpurun/gpurun/internal/base/atomicfile"
	"github.com/gpurun/gpurun/internal/base/proc"
	"github.com/gpurun/gpurun/internal/gotool/cgodeps"
	"github.com/gpurun/gpurun/internal/store/history"
)

// A Journal lists the absolute paths outside the cache at which a run has temporary files.
type Journal struct {
	// OutputDirs may contain atomicfile's temporary files.
	OutputDirs []string
	// TempDirs are owned by the run, and are removed recursively.
	TempDirs []string
}

const journalName = "journal.json"

// WriteJournal stores journal for RemoveAbandoned, in a directory that the caller must remove with proc.RemoveTree.
// On failure it returns "": the run is correct without a journal, and NewRunDir reports an unwritable cache.
func (c Cache) WriteJournal(journal Journal) (dir string) {
	dir, err := c.makeTempDir(journalsDir)
	if err != nil {
		return ""
	}
	text, _ := json.Marshal(journal)
	_ = os.WriteFile(filepath.Join(dir, journalName), text, 0o600)
	return dir
}

// RemoveAbandoned deletes the temporary files of killed runs from the cache, from os.TempDir, and from the paths in
// their journals. It leaves those of running processes.
func (c Cache) RemoveAbandoned() {
	for dir := range atomicfile.FindAbandonedPaths(filepath.Join(c.Dir, journalsDir)) {
		var journal Journal
		text, _ := os.ReadFile(filepath.Join(dir, journalName))
		_ = json.Unmarshal(text, &journal)
		for _, tempDir := range journal.TempDirs {
			proc.RemoveTree(tempDir)
		}
		RemoveAbandonedIn(journal.OutputDirs...)
		proc.RemoveTree(dir)
	}
	for _, name := range []string{runsDir, setupDir, history.DirName, cgodeps.CacheSubdirectory} {
		RemoveAbandonedIn(filepath.Join(c.Dir, name))
	}
	RemoveAbandonedIn(os.TempDir())
}

// RemoveAbandonedIn deletes the temporary files and directories of killed runs from dirs.
func RemoveAbandonedIn(dirs ...string) {
	for _, dir := range dirs {
		for path := range atomicfile.FindAbandonedPaths(dir) {
			proc.RemoveTree(path)
		}
	}
}
