package setup

// This file finds and hashes the inputs and outputs of steps.

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/gpurun/gpurun/internal/base/atomicfile"
	"github.com/gpurun/gpurun/internal/base/digest"
	"github.com/gpurun/gpurun/internal/base/fsutil"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/parallel"
	"github.com/gpurun/gpurun/internal/config"
)

// A File is the content of an input or an output. Bundles store it, so its JSON keys must not change.
type File struct {
	// Path is slash-separated, and relative to the config's directory.
	Path         string `json:"path"`
	Digest       string `json:"digest"`
	IsExecutable bool   `json:"executable,omitempty"`
}

// checkoutState is what the cache holds about the files of one checkout. Its keys are values of File.Path.
type checkoutState struct {
	dir string
	// Identity changes when the checkout is replaced by another at the same path, as in a new CI job.
	Identity digest.FileStamp
	// isSameCheckout is true if Identity is unchanged since the state was saved.
	isSameCheckout bool
	// WrittenDigests has the content with which a step last wrote each output.
	WrittenDigests map[string]string
	// FilesBeforeAttempt has the files that matched a step's outputs before an attempt that has not succeeded.
	FilesBeforeAttempt map[string][]string
	// LastAttempts describes the latest command that ran to its end for each set of output patterns.
	LastAttempts map[string]attempt

	mutex sync.Mutex
	// CachedDigests avoids reading a file whose stamp is unchanged.
	CachedDigests map[string]cachedDigest
}

// An attempt identifies the command that wrote a step's intermediate files.
type attempt struct {
	SettingsDigest string
	// InputStamps has the stamp that each input had when the command started.
	InputStamps map[string]digest.FileStamp
}

type cachedDigest struct {
	Stamp  digest.FileStamp
	Digest string
}

func newCheckoutState(dir string) *checkoutState {
	return &checkoutState{
		dir: dir, WrittenDigests: map[string]string{}, FilesBeforeAttempt: map[string][]string{},
		LastAttempts: map[string]attempt{}, CachedDigests: map[string]cachedDigest{},
	}
}

func (s *checkoutState) resolvePath(name string) string {
	return fsutil.JoinIfRelative(s.dir, filepath.FromSlash(name))
}

// ListFiles returns the sorted paths, relative to dir, of the regular files that globs match. It follows symbolic
// links.
func ListFiles(dir string, globs []config.Glob) ([]string, error) {
	var names []string
	for _, glob := range globs {
		base, pattern := doublestar.SplitPattern(glob.Pattern)
		root := os.DirFS(filepath.Join(dir, filepath.FromSlash(base)))
		addFile := func(name string, entry fs.DirEntry) error {
			if info, err := fs.Stat(root, name); err == nil && info.Mode().IsRegular() && !atomicfile.IsTempFile(name) {
				names = append(names, path.Join(base, name))
			}
			return nil
		}
		for _, pattern := range []string{pattern, path.Join(pattern, "**/*")} {
			if err := doublestar.GlobWalk(root, pattern, addFile); err != nil {
				return nil, fmt.Errorf("expanding %s: %w", glob.Pattern, err)
			}
		}
	}
	return lists.SortUnique(names), nil
}

func (s *checkoutState) listFiles(globs []config.Glob) ([]string, error) {
	return ListFiles(s.dir, globs)
}

// CheckInputs returns an error if an input pattern of tasks matches no file in dir, unless an earlier task of the same
// target may write such a file.
func CheckInputs(dir string, tasks []*Task) error {
	for i, task := range tasks {
		for _, input := range task.Inputs {
			mayWriteInput := func(earlierTask *Task) bool {
				overlapsInput := func(output config.Glob) bool {
					return output.Matches(input.Pattern) || input.Matches(output.Pattern)
				}
				return earlierTask.Target == task.Target &&
					(len(earlierTask.Outputs) == 0 || slices.ContainsFunc(earlierTask.Outputs, overlapsInput))
			}
			if task.BundledOutputs != nil || slices.ContainsFunc(tasks[:i], mayWriteInput) {
				continue
			}
			if names, err := ListFiles(dir, []config.Glob{input}); err != nil || len(names) == 0 {
				return errors.Join(newUnmatchedInputError(input), err)
			}
		}
	}
	return nil
}

func newUnmatchedInputError(input config.Glob) error {
	return fmt.Errorf("%s: input %q matches no file", input.Source, input.Pattern)
}

// An inputSet is the state of a task's inputs at one time.
type inputSet struct {
	files  []File
	stamps map[string]digest.FileStamp
}

// hashInputs reads the inputs of task, which include the program that it runs and exclude its own outputs.
func (s *checkoutState) hashInputs(task *Task) (inputs inputSet, err error) {
	names, err := s.listFiles(task.Inputs)
	if err != nil {
		return inputs, err
	}
	for _, input := range task.Inputs {
		if !slices.ContainsFunc(names, input.Matches) {
			return inputs, newUnmatchedInputError(input)
		}
	}
	names = slices.DeleteFunc(names, func(name string) bool { return config.MatchesAnyGlob(task.Outputs, name) })
	// A missing program is reported if the command has to run.
	if program, _ := findProgram(task, task.Command[0], s.dir); fsutil.Exists(program) {
		if relativePath, err := filepath.Rel(s.dir, program); err == nil && filepath.IsLocal(relativePath) {
			program = relativePath
		}
		names = append(names, filepath.ToSlash(program))
	}
	inputs.stamps = map[string]digest.FileStamp{}
	for _, name := range names {
		inputs.stamps[name] = s.readStamp(name)
	}
	inputs.files, err = s.hashFiles(names)
	return inputs, err
}

// areInputsUnchanged also compares stamps, in order to detect an edit that has been reverted.
func (s *checkoutState) areInputsUnchanged(task *Task, before inputSet) bool {
	after, err := s.hashInputs(task)
	return err == nil && slices.Equal(before.files, after.files) && maps.Equal(before.stamps, after.stamps)
}

func (s *checkoutState) readStamp(name string) digest.FileStamp {
	info, err := os.Stat(s.resolvePath(name))
	if err != nil {
		return digest.FileStamp{}
	}
	return digest.NewFileStamp(info)
}

func (s *checkoutState) hashFiles(names []string) ([]File, error) {
	return parallel.TryMap(names, s.hashFile)
}

func (s *checkoutState) hashFile(name string) (File, error) {
	statTime := time.Now()
	info, err := os.Stat(s.resolvePath(name))
	if err != nil {
		return File{}, err
	}
	s.mutex.Lock()
	entry := s.CachedDigests[name]
	s.mutex.Unlock()
	if stamp := digest.NewFileStamp(info); entry.Stamp != stamp {
		entry.Stamp = stamp
		if entry.Digest, err = digest.HashFile(s.resolvePath(name)); err == nil && stamp.IsReliable(statTime) {
			s.mutex.Lock()
			s.CachedDigests[name] = entry
			s.mutex.Unlock()
		}
	}
	return File{Path: name, Digest: entry.Digest, IsExecutable: info.Mode()&0o100 != 0}, err
}

func (s *checkoutState) hasFile(expected File) bool {
	actual, err := s.hashFile(expected.Path)
	return err == nil && actual == expected
}

// hasOutputs reports whether the checkout has exactly outputs as the outputs of task.
func (s *checkoutState) hasOutputs(task *Task, outputs []File) bool {
	isMissing := func(output File) bool { return !s.hasFile(output) }
	return !slices.ContainsFunc(outputs, isMissing) && len(s.listObsoleteOutputs(task, outputs)) == 0
}

// listObsoleteOutputs returns the files that a step wrote and that match task.Outputs, but are not among outputs.
func (s *checkoutState) listObsoleteOutputs(task *Task, outputs []File) []string {
	otherNames := maps.Clone(s.WrittenDigests)
	for _, output := range outputs {
		delete(otherNames, output.Path)
	}
	return lists.Filter(slices.Sorted(maps.Keys(otherNames)), func(name string) bool {
		return config.MatchesAnyGlob(task.Outputs, name) && s.isWritten(name)
	})
}

func (s *checkoutState) markAsWritten(outputs []File) {
	for _, output := range outputs {
		s.WrittenDigests[output.Path] = output.Digest
	}
}

// isWritten reports whether the file name still has the content that a step wrote.
func (s *checkoutState) isWritten(name string) bool {
	file, err := s.hashFile(name)
	return err == nil && file.Digest == s.WrittenDigests[name]
}

// isModifiedByUser reports whether a step wrote output.Path in this checkout, and it has since changed or disappeared.
func (s *checkoutState) isModifiedByUser(output File) bool {
	return s.isSameCheckout && s.WrittenDigests[output.Path] != "" && !s.isWritten(output.Path)
}
