package runner

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/fsutil"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/pipeline/project"
	"github.com/gpurun/gpurun/internal/store/history"
)

// LastRuns stores the inputs with which each unit last ran under --watch. They are recorded when the run ends, so that
// files written by the tests do not trigger another run. RecordEdits applies the user's edits.
type LastRuns struct{ inputs map[string]history.Pass }

func (l *LastRuns) add(inputs map[string]history.Pass) {
	if l.inputs == nil {
		l.inputs = map[string]history.Pass{}
	}
	for key, pass := range inputs {
		pass.UnloggedInputs = history.UnloggedInputs{DataFiles: uneditedDigest, GoFiles: uneditedDigest}
		l.inputs[key] = pass
	}
}

// uneditedDigest is the placeholder digest of a set of files that the user has not edited since the run.
const uneditedDigest = "not edited"

// lookup returns the last run of the unit with the given key, and the value of its unlogged inputs if no file has been
// edited. l may be nil.
func (l *LastRuns) lookup(key string) (pass history.Pass, uneditedInputs history.UnloggedInputs, found bool) {
	if l != nil {
		pass, found = l.inputs[key]
	}
	return pass, history.UnloggedInputs{DataFiles: uneditedDigest, GoFiles: uneditedDigest}, found
}

// RecordEdits invalidates the digests affected by the user's edits to paths. root is the project's root directory.
func (l *LastRuns) RecordEdits(root string, paths []string) {
	// An edit also affects the parent directory, since a test that opens a directory can read its file names.
	isEdited := map[string]bool{}
	for _, path := range paths {
		isEdited[fsutil.ResolveSymlinks(path)], isEdited[fsutil.ResolveSymlinks(filepath.Dir(path))] = true, true
	}
	isPackageSource := func(path string) bool { return project.IsPackageSource(strings.TrimPrefix(path, root)) }
	goFileCount := len(lists.Filter(paths, isPackageSource))
	wasEdited := func(path string) bool { return isEdited[fsutil.ResolveSymlinks(path)] }
	for key, pass := range l.inputs {
		if goFileCount > 0 {
			pass.UnloggedInputs.GoFiles = ""
		}
		if goFileCount < len(paths) {
			pass.UnloggedInputs.DataFiles = ""
		}
		readPaths := slices.Concat(pass.Reads.OpenedPaths, pass.Reads.StatPaths)
		if len(paths) > 0 && slices.ContainsFunc(readPaths, wasEdited) {
			pass.Reads.Digest = ""
		}
		l.inputs[key] = pass
	}
}
