// Package watch reports edits to a project's files, and key presses, for gpurun --watch.
package watch

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/gpurun/gpurun/internal/base/fsutil"
	"github.com/gpurun/gpurun/internal/pipeline/project"
)

// An Edit is a batch of files that were modified, created or removed within one debounce period.
type Edit struct {
	Paths []string
	// CreatedPaths maps each of Paths that did not exist before to its nearest ancestor directory that did.
	CreatedPaths map[string]string
	// ChangesPackageGraph is true if the packages' files, imports or settings may have changed, so that they must be
	// listed again.
	ChangesPackageGraph bool
	// Err is the error from adding a directory to the watch, or nil.
	Err error
}

// An editor saves a file in several steps, and a formatter or git changes many files. So an Edit is delivered after
// debounceInterval with no event, or at most maxDebounceDelay after its first event.
const (
	debounceInterval = 5 * time.Millisecond
	maxDebounceDelay = 500 * time.Millisecond
)

// A Watcher reports edits in a set of directories. It must be closed.
type Watcher struct {
	// Edits delivers each debounced edit.
	Edits <-chan Edit

	notifier *fsnotify.Watcher
	done     chan struct{}

	mu sync.Mutex
	// directories maps each watched directory to whether it is watched recursively.
	directories map[string]bool
	files       map[string]fileState
	// linkTargets has the targets of the symbolic links in the watched trees.
	linkTargets map[string]bool
	// linkParents has the directories that are watched only for the linkTargets in them.
	linkParents  map[string]bool
	excludedDirs []string
}

// New returns a Watcher with no watched directories.
func New() (*Watcher, error) {
	notifier, err := fsnotify.NewBufferedWatcher(1024)
	if err != nil {
		return nil, fmt.Errorf("watching files: %w", err)
	}
	edits := make(chan Edit)
	w := newWatcher(notifier)
	w.Edits = edits
	go w.debounceEvents(edits)
	return w, nil
}

func newWatcher(notifier *fsnotify.Watcher) *Watcher {
	return &Watcher{
		notifier: notifier, done: make(chan struct{}),
		directories: map[string]bool{}, files: map[string]fileState{}, linkTargets: map[string]bool{},
		linkParents: map[string]bool{},
	}
}

// Close stops the watcher.
func (w *Watcher) Close() {
	close(w.done)
	_ = w.notifier.Close()
}

// Exclude sets the directories to omit from trees that are added later.
func (w *Watcher) Exclude(dirs []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.excludedDirs = dirs
}

// AddTree watches root recursively, except for tool directories and those passed to Exclude.
func (w *Watcher) AddTree(root string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, err := w.addDirectory(root, true)
	return err
}

// AddDirectories watches the files of dirs, without their subdirectories.
func (w *Watcher) AddDirectories(dirs []string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, dir := range dirs {
		if _, err := w.addDirectory(dir, false); err != nil {
			return err
		}
	}
	return nil
}

// addDirectory watches dir, and returns the files that were not in w.files before.
func (w *Watcher) addDirectory(dir string, isRecursive bool) (files []string, err error) {
	delete(w.linkParents, dir)
	if wasRecursive, isWatched := w.directories[dir]; isWatched && (wasRecursive || !isRecursive) {
		return nil, nil
	}
	switch err := w.notifier.Add(dir); {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission):
		// A build or test could not read dir either.
		return nil, nil
	case errors.Is(err, syscall.ENOSPC):
		return nil, fmt.Errorf("watching %s: inotify watch limit reached; raise fs.inotify.max_user_watches", dir)
	case err != nil:
		return nil, fmt.Errorf("watching %s: %w", dir, err)
	}
	w.directories[dir] = isRecursive
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if entry.Type() == fs.ModeSymlink && isRecursive {
			if err := w.followLink(path); err != nil {
				return nil, err
			}
		}
		_, isKnown := w.files[path]
		switch {
		case entry.IsDir() && isRecursive && !w.isExcluded(path):
			newFiles, err := w.addDirectory(path, true)
			if err != nil {
				return nil, err
			}
			files = append(files, newFiles...)
		case !entry.IsDir() && !isKnown:
			if state, exists := readFileState(path); exists {
				w.files[path] = state
				files = append(files, path)
			}
		}
	}
	return files, nil
}

// followLink watches the target of link, if it is a symbolic link. An edit to the target causes no event in the link's
// directory.
func (w *Watcher) followLink(link string) error {
	target, err := os.Readlink(link)
	target = fsutil.JoinIfRelative(fsutil.ResolveSymlinks(filepath.Dir(link)), target)
	if isLink := err == nil; !isLink || w.linkTargets[target] || w.isExcluded(link) {
		return nil
	}
	w.linkTargets[target] = true
	// Replacing the target causes an event only in its parent directory.
	if parent := filepath.Dir(target); !w.isWatched(parent) {
		_, err = w.addDirectory(parent, false)
		w.linkParents[parent] = true
	}
	if info, statErr := os.Lstat(target); err == nil && statErr == nil && info.IsDir() {
		_, err = w.addDirectory(target, true)
	}
	return errors.Join(err, w.followLink(target))
}

// IsInTree reports whether path is in a watched tree, or is the target of a symbolic link in one.
func (w *Watcher) IsInTree(path string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	// Use the nearest watched ancestor, since a removed parent directory is no longer watched.
	for dir := filepath.Dir(path); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if isRecursive, isWatched := w.directories[dir]; isWatched {
			return isRecursive || w.linkTargets[path]
		}
	}
	return false
}

func (w *Watcher) isWatched(dir string) bool {
	_, isWatched := w.directories[dir]
	return isWatched
}

func (w *Watcher) isInTreeOrLinked(path string) bool {
	return w.directories[filepath.Dir(path)] || w.linkTargets[path]
}

func (w *Watcher) isExcluded(dir string) bool {
	return project.IsToolDirectory(filepath.Base(dir)) || slices.Contains(w.excludedDirs, dir)
}

// debounceEvents groups file system events into Edits, and sends them to edits until w is closed.
func (w *Watcher) debounceEvents(edits chan<- Edit) {
	eventPaths := map[string]bool{}
	var firstEventTime time.Time
	var debounceTimer <-chan time.Time
	for {
		select {
		case event := <-w.notifier.Events:
			if len(eventPaths) == 0 {
				firstEventTime = time.Now()
			}
			eventPaths[event.Name] = true
			debounceTimer = time.After(min(debounceInterval, maxDebounceDelay-time.Since(firstEventTime)))
		case <-w.notifier.Errors: //nolint:errcheck // Every error is handled by a rescan.
			// Events were lost, so check every path.
			maps.Copy(eventPaths, w.collectAllPaths())
			debounceTimer = time.After(debounceInterval)
		case <-debounceTimer:
			if edit := w.detectChanges(slices.Sorted(maps.Keys(eventPaths))); len(edit.Paths) > 0 || edit.Err != nil {
				select {
				case edits <- edit:
				case <-w.done:
				}
			}
			clear(eventPaths)
		case <-w.done:
			return
		}
	}
}

// collectAllPaths returns the known files and the current entries of the watched directories.
func (w *Watcher) collectAllPaths() map[string]bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	paths := map[string]bool{}
	for path := range w.files {
		paths[path] = true
	}
	for dir := range w.directories {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			paths[filepath.Join(dir, entry.Name())] = true
		}
	}
	return paths
}

// detectChanges returns the changes to eventPaths, and updates w.files.
func (w *Watcher) detectChanges(eventPaths []string) (edit Edit) {
	w.mu.Lock()
	defer w.mu.Unlock()
	eventPaths = slices.DeleteFunc(eventPaths, func(path string) bool {
		return w.linkParents[filepath.Dir(path)] && !w.linkTargets[path] && !w.isWatched(path)
	})
	for _, path := range eventPaths {
		if _, wasDirectory := w.directories[path]; wasDirectory {
			// The directory may have been moved, removed or replaced, which causes no events for its files.
			eventPaths = append(eventPaths, w.removeDirectory(path)...)
		}
	}
	edit.CreatedPaths = map[string]string{}
	for _, path := range eventPaths {
		if w.isInTreeOrLinked(path) {
			edit.Err = errors.Join(edit.Err, w.followLink(path))
		}
		if info, err := os.Lstat(path); err == nil && info.IsDir() {
			if w.isInTreeOrLinked(path) && !w.isExcluded(path) {
				newFiles, err := w.addDirectory(path, true)
				edit.Paths = append(edit.Paths, newFiles...)
				for _, file := range newFiles {
					edit.CreatedPaths[file] = filepath.Dir(path)
				}
				edit.ChangesPackageGraph = edit.ChangesPackageGraph || len(newFiles) > 0
				edit.Err = errors.Join(edit.Err, err)
			}
			continue
		}
		previousState, existed := w.files[path]
		currentState, exists := readFileState(path)
		if previousState == currentState {
			continue
		}
		w.files[path] = currentState
		if !exists {
			delete(w.files, path)
		}
		if !existed {
			edit.CreatedPaths[path] = filepath.Dir(path)
		}
		edit.Paths = append(edit.Paths, path)
		edit.ChangesPackageGraph = edit.ChangesPackageGraph || existed != exists ||
			previousState.graphKey != currentState.graphKey
	}
	return edit
}

// removeDirectory stops watching dir and its subdirectories, and returns the known files under it.
func (w *Watcher) removeDirectory(dir string) (files []string) {
	if _, err := os.Lstat(dir); err == nil && !w.isInTreeOrLinked(dir) {
		// dir is not part of a tree, so detectChanges would not add it again.
		return nil
	}
	isWithinDir := func(path string) bool {
		return path == dir || strings.HasPrefix(path, dir+string(filepath.Separator))
	}
	for watchedDir := range w.directories {
		if isWithinDir(watchedDir) {
			_ = w.notifier.Remove(watchedDir)
			delete(w.directories, watchedDir)
		}
	}
	for path := range w.files {
		if isWithinDir(path) {
			files = append(files, path)
		}
	}
	return files
}

// FlushPendingEdit returns the edit that is being debounced at the time of the call, or the zero Edit.
func (w *Watcher) FlushPendingEdit() Edit {
	select {
	case edit := <-w.Edits:
		return edit
	case <-time.After(4 * debounceInterval):
		return Edit{}
	}
}
