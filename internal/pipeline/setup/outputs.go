package setup

// This file replaces the outputs of a step in the checkout.

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/base/atomicfile"
	"github.com/gpurun/gpurun/internal/base/digest"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/proc"
	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/store/cache"
)

// outdatedTime is a modification time that is earlier than that of any input, and that every file system can store.
var outdatedTime = time.Date(1980, time.January, 2, 0, 0, 0, 0, time.UTC)

// installOutputs copies outputs from contentDir into the checkout, and removes the task's obsolete outputs.
func (r *Runner) installOutputs(task *Task, outputs []File, contentDir string) error {
	r.HasModifiedFiles = true
	for _, name := range r.state.listObsoleteOutputs(task, outputs) {
		if err := os.Remove(r.state.resolvePath(name)); err != nil {
			return err
		}
		delete(r.state.WrittenDigests, name)
	}
	defer proc.RemoveTree(r.writeJournal(lists.Map(outputs, func(f File) string { return f.Path })))
	for _, output := range outputs {
		if r.state.hasFile(output) {
			continue
		}
		path := r.state.resolvePath(output.Path)
		// A write through a symbolic link would replace its target, which may be the user's.
		if _, err := os.Readlink(path); err == nil {
			if err := os.Remove(path); err != nil {
				return err
			}
		}
		if err := copyFile(filepath.Join(contentDir, output.Digest), path, output); err != nil {
			return err
		}
	}
	r.state.markAsWritten(outputs)
	return nil
}

// writeJournal lets a later run remove the temporary files beside names if this run is killed. The caller must remove
// the directory that it returns.
func (r *Runner) writeJournal(names []string) string {
	dirs := lists.Map(names, func(name string) string { return filepath.Dir(r.state.resolvePath(name)) })
	return r.options.Cache.WriteJournal(cache.Journal{OutputDirs: lists.SortUnique(dirs)})
}

// rebuildOutputs runs the task's command, and returns the files that it wrote. On failure, it restores the previous
// outputs.
//
// A tool such as make would skip an existing output even if the command's variables have changed, so the outputs are
// removed first. A file that only a wildcard or a directory matches, and that no step is known to have written, may be
// the user's. It is given an old modification time instead, and is an output only if the command rewrites it.
func (r *Runner) rebuildOutputs(
	ctx context.Context, task *Task, inputs inputSet,
) (outputs []File, failure *Failure, err error) {
	if err := r.locks.acquireWriteAccess(ctx); err != nil {
		return nil, nil, err
	}
	existingNames, err := r.state.listFiles(task.Outputs)
	if err != nil {
		return nil, nil, err
	}
	defer proc.RemoveTree(r.writeJournal(existingNames))
	previous := previousOutputs{
		state: r.state, linkTargets: map[string]string{}, retainedFiles: map[string]retainedFile{},
	}
	defer func() { err = errors.Join(err, previous.finish(failure == nil && err == nil)) }()
	// This is determined first, since a symbolic link has no content once its target has been removed.
	wasWritten := lists.Map(existingNames, r.state.isWritten)
	for i, name := range existingNames {
		if err := previous.invalidate(task, name, wasWritten[i]); err != nil {
			return nil, nil, err
		}
	}

	// If this attempt fails or is killed, the next one must not mistake a partly written file for one of the user's.
	attemptKey := digest.HashValue(lists.Map(task.Outputs, func(g config.Glob) string { return g.Pattern }))
	if _, found := r.state.FilesBeforeAttempt[attemptKey]; !found {
		r.state.FilesBeforeAttempt[attemptKey] = existingNames
	}
	env := maps.Clone(task.Env)
	isIncremental := r.state.LastAttempts[attemptKey].allowsIncrementalBuild(task, inputs)
	if !isIncremental {
		env.Append("MAKEFLAGS", " ", "--always-make")
	}
	delete(r.state.LastAttempts, attemptKey)
	r.store.saveState(r.state)
	failure = r.runCommand(ctx, task, env)
	// A command that fails may not have replaced the intermediate files of other settings.
	if failure == nil || isIncremental && !failure.wasKilled {
		r.state.LastAttempts[attemptKey] = attempt{SettingsDigest: task.SettingsDigest, InputStamps: inputs.stamps}
	}
	if failure != nil {
		return nil, failure, nil
	}
	outputs, err = r.collectOutputs(task, previous, r.state.FilesBeforeAttempt[attemptKey])
	if err == nil {
		delete(r.state.FilesBeforeAttempt, attemptKey)
		for _, name := range existingNames {
			delete(r.state.WrittenDigests, name)
		}
		r.state.markAsWritten(outputs)
	}
	return outputs, nil, err
}

// allowsIncrementalBuild reports whether make may reuse the intermediate files of a for task. It compares only
// modification times, so it misses a change of variables, and an input that was replaced by an older file.
func (a attempt) allowsIncrementalBuild(task *Task, inputs inputSet) bool {
	for name, stamp := range inputs.stamps {
		// An ordinary write sets both times to the present.
		if stamp != a.InputStamps[name] && stamp.ChangeTimeNanos-stamp.ModTimeNanos > int64(time.Second) {
			return false
		}
	}
	return a.SettingsDigest == task.SettingsDigest
}

// collectOutputs returns the files that the task's command wrote. namesBeforeAttempt are the matches of task.Outputs
// before the first attempt since the last success.
func (r *Runner) collectOutputs(task *Task, previous previousOutputs, namesBeforeAttempt []string) ([]File, error) {
	names, err := r.state.listFiles(task.Outputs)
	if err != nil {
		return nil, err
	}
	var writtenNames []string
	for _, name := range names {
		if !previous.isUntouched(name) {
			writtenNames = append(writtenNames, name)
		} else if !slices.Contains(namesBeforeAttempt, name) {
			return nil, fmt.Errorf("it did not rewrite %s, which an unfinished attempt may have left incomplete; "+
				"delete the file, or exclude it from outputs", name)
		}
	}
	for _, glob := range task.Outputs {
		if !slices.ContainsFunc(writtenNames, glob.Matches) {
			return nil, fmt.Errorf("it exited with status 0, but did not write the output %s", glob.Pattern)
		}
	}
	return r.state.hashFiles(writtenNames)
}

// previousOutputs holds the files that matched a task's outputs before its command started. The target of a symbolic
// link may be the user's, so it is never modified.
type previousOutputs struct {
	state   *checkoutState
	backups []*atomicfile.Backup
	// linkTargets has the target of each symbolic link that was removed, by the link's path.
	linkTargets map[string]string
	// retainedFiles has the files that were not removed.
	retainedFiles map[string]retainedFile
}

// A retainedFile has the modification times of a file before and after it was backdated.
type retainedFile struct{ originalTime, currentTime time.Time }

// invalidate removes the file name if it is certainly an output of task, and otherwise backdates it.
func (p *previousOutputs) invalidate(task *Task, name string, wasWritten bool) error {
	path := p.state.resolvePath(name)
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	isLink := info.Mode().Type() == fs.ModeSymlink
	isOutput := wasWritten || slices.ContainsFunc(task.Outputs, func(g config.Glob) bool { return g.Pattern == name })
	switch {
	case isOutput && isLink:
		if p.linkTargets[path], err = os.Readlink(path); err != nil {
			return err
		}
		return os.Remove(path)
	case isOutput:
		backup, err := atomicfile.MoveToBackup(path)
		if backup != nil {
			p.backups = append(p.backups, backup)
		}
		return err
	case isLink:
		p.retainedFiles[name] = retainedFile{originalTime: info.ModTime(), currentTime: info.ModTime()}
		return nil
	}
	p.retainedFiles[name] = retainedFile{originalTime: info.ModTime(), currentTime: outdatedTime}
	return os.Chtimes(path, time.Time{}, outdatedTime)
}

// isUntouched reports whether the file name was retained and has not been written since.
func (p *previousOutputs) isUntouched(name string) bool {
	file, isRetained := p.retainedFiles[name]
	info, err := os.Lstat(p.state.resolvePath(name))
	return isRetained && err == nil && info.ModTime().Equal(file.currentTime)
}

// finish restores the modification times of the untouched files. It discards the removed outputs if hasSucceeded is
// true, and otherwise restores them.
func (p *previousOutputs) finish(hasSucceeded bool) (err error) {
	for name, file := range p.retainedFiles {
		if p.isUntouched(name) && !file.originalTime.Equal(file.currentTime) {
			err = errors.Join(err, os.Chtimes(p.state.resolvePath(name), time.Time{}, file.originalTime))
		}
	}
	if hasSucceeded {
		for _, backup := range p.backups {
			backup.Discard()
		}
		return err
	}
	for _, backup := range p.backups {
		_ = os.Remove(backup.Path())
		err = errors.Join(err, backup.Restore())
	}
	for path, target := range p.linkTargets {
		_ = os.Remove(path)
		err = errors.Join(err, os.Symlink(target, path))
	}
	return err
}
