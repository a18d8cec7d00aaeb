package watch

import (
	"sync"

	"github.com/gpurun/gpurun/internal/base/digest"
)

// The number of consecutive runs in which a file's content must change before it is classified as test output.
const (
	// likelyOutputRunLimit applies to a non-source file that was created during a run, or changed during the first run.
	likelyOutputRunLimit = 3
	defaultRunLimit      = 10
)

// An OutputTracker distinguishes files that the tests write from files that the user saves during a run. File system
// events do not identify the writer, so every change counts as a save until the file has changed in several consecutive
// runs. Without that limit, a test that writes a log would be rerun forever.
type OutputTracker struct {
	// mu lets a run call IsOutput while changes are recorded.
	mu sync.Mutex
	// runNumber is the 1-based number of the current run.
	runNumber int
	files     map[string]*trackedFile
	// directories counts, for each directory, the consecutive runs in which a file was created in it.
	directories map[directoryKey]*runCounter
}

// A directoryKey includes runLimit so that a directory's new source files are counted separately from its other new
// files.
type directoryKey struct {
	path     string
	runLimit int
}

type trackedFile struct {
	runCounter
	contentDigest string
	runLimit      int
	// isOutput is true if the latest change was attributed to the tests.
	isOutput bool
}

// A runCounter counts consecutive runs.
type runCounter struct{ lastRunNumber, consecutiveCount int }

// recordRun counts the run runNumber, and reports whether the count has reached limit, and whether this call made it do
// so. A count that has reached limit is never reset, since later runs may omit the package that writes the file.
func (s *runCounter) recordRun(runNumber, limit int) (hasReachedLimit, isNew bool) {
	switch {
	case s.consecutiveCount >= limit:
		return true, false
	case s.lastRunNumber == runNumber-1:
		s.consecutiveCount++
	case s.lastRunNumber != runNumber:
		s.consecutiveCount = 1
	}
	s.lastRunNumber = runNumber
	return s.consecutiveCount >= limit, s.consecutiveCount >= limit
}

// NewOutputTracker returns an empty tracker.
func NewOutputTracker() *OutputTracker {
	return &OutputTracker{files: map[string]*trackedFile{}, directories: map[directoryKey]*runCounter{}}
}

// BeginRun must be called before each run.
func (t *OutputTracker) BeginRun() { t.runNumber++ }

// RecordChange records that path changed during a run, and reports whether the change is test output, which triggers no
// further run. existingAncestor is the entry for path in Edit.CreatedPaths, or "". isNew is true when the file or its
// directory first reaches its run limit.
func (t *OutputTracker) RecordChange(path, existingAncestor string) (isOutput, isNew bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	file, isKnown := t.files[path]
	if !isKnown {
		file = &trackedFile{runLimit: defaultRunLimit}
		if !IsSource(path) && (t.runNumber == 1 || existingAncestor != "") {
			file.runLimit = likelyOutputRunLimit
		}
		t.files[path] = file
	}
	contentDigest, _ := digest.HashFile(path)
	switch {
	case isKnown && contentDigest == file.contentDigest:
		// The content is unchanged, so the current or the pending run already covers it, regardless of the writer.
		isOutput = true
	case !isKnown && existingAncestor != "":
		key := directoryKey{existingAncestor, file.runLimit}
		if t.directories[key] == nil {
			t.directories[key] = &runCounter{}
		}
		file.recordRun(t.runNumber, file.runLimit)
		if isOutput, isNew = t.directories[key].recordRun(t.runNumber, file.runLimit); isOutput {
			file.consecutiveCount = file.runLimit
		}
	default:
		isOutput, isNew = file.recordRun(t.runNumber, file.runLimit)
	}
	file.contentDigest, file.isOutput = contentDigest, isOutput
	return isOutput, isNew
}

// RecordSave records a change to path that never counts as output: a change between runs, or to a build input. It
// reports whether the content differs from the last recorded content.
func (t *OutputTracker) RecordSave(path string) (isNew bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	file := &trackedFile{runLimit: defaultRunLimit}
	file.contentDigest, _ = digest.HashFile(path)
	previousFile := t.files[path]
	if previousFile != nil {
		file.runLimit = previousFile.runLimit
	}
	t.files[path] = file
	return previousFile == nil || previousFile.contentDigest != file.contentDigest
}

// IsOutput reports whether the latest change to path was attributed to the tests.
func (t *OutputTracker) IsOutput(path string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	file := t.files[path]
	return file != nil && file.isOutput
}
