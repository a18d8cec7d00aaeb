// Package cache manages gpurun's cache directory, which holds test binaries, logs and history.
package cache

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/base/atomicfile"
	"github.com/gpurun/gpurun/internal/base/proc"
	"github.com/gpurun/gpurun/internal/gotool/cgodeps"
	"github.com/gpurun/gpurun/internal/store/history"
)

// DefaultMaxBytes limits the total size of the cached binaries and logs.
const DefaultMaxBytes = 4 << 30

const (
	binDir      = "bin"
	logsDir     = "logs"
	runsDir     = "runs"
	journalsDir = "journals"
	setupDir    = "setup"

	maxEntryAge  = 30 * 24 * time.Hour
	trimInterval = 24 * time.Hour
)

var subdirectoryNames = []string{
	binDir, logsDir, setupDir, history.DirName, cgodeps.CacheSubdirectory, runsDir, journalsDir,
}

// A Cache is a directory that contains only gpurun's files.
type Cache struct {
	Dir string
	// MaxBytes limits the total size of the cached binaries and logs. Zero means DefaultMaxBytes.
	MaxBytes int64
}

// EmptyDir returns the path of an empty directory. It persists between runs, because the output of gpurun probe
// --format env references it.
func (c Cache) EmptyDir() string { return filepath.Join(c.Dir, "empty") }

// LogDir returns the directory for the complete output of processes whose output is truncated in a report.
func (c Cache) LogDir() string { return filepath.Join(c.Dir, logsDir) }

// CreateLog creates a file in LogDir whose name starts with prefix.
func (c Cache) CreateLog(prefix string) (*os.File, error) {
	if err := os.MkdirAll(c.LogDir(), 0o700); err != nil {
		return nil, c.wrapWriteError(err)
	}
	file, err := os.CreateTemp(c.LogDir(), prefix+"-*.log")
	return file, c.wrapWriteError(err)
}

// SetupDir returns the directory for the outputs of setup steps.
func (c Cache) SetupDir() string { return filepath.Join(c.Dir, setupDir) }

// Create creates the cache directory.
func (c Cache) Create() error { return c.wrapWriteError(os.MkdirAll(c.EmptyDir(), 0o700)) }

// NewRunDir creates a private directory for one run. The caller must remove it with proc.RemoveTree.
func (c Cache) NewRunDir() (string, error) { return c.makeTempDir(runsDir) }

func (c Cache) makeTempDir(parentName string) (string, error) {
	parent := filepath.Join(c.Dir, parentName)
	if err := cmp.Or(c.Create(), c.wrapWriteError(os.MkdirAll(parent, 0o700))); err != nil {
		return "", err
	}
	dir, err := atomicfile.MkdirTemp(parent)
	return dir, c.wrapWriteError(err)
}

func (c Cache) wrapWriteError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot write cache directory %q (set GPURUN_CACHE to override): %w", c.Dir, err)
}

type entry struct {
	directory, path string
	info            fs.FileInfo
}

func (e entry) getAge() time.Duration { return time.Since(e.info.ModTime()) }

func (c Cache) listEntries() []entry {
	var entries []entry
	for _, directory := range subdirectoryNames {
		children, _ := os.ReadDir(filepath.Join(c.Dir, directory))
		for _, child := range children {
			if info, err := child.Info(); err == nil {
				path := filepath.Join(c.Dir, directory, child.Name())
				entries = append(entries, entry{directory: directory, path: path, info: info})
			}
		}
	}
	return entries
}

// Trim removes the entries that are older than maxEntryAge, and then the oldest binaries, setup outputs and logs until
// the total fits MaxBytes. Unless cacheGrew is true, it runs at most once per trimInterval.
func (c Cache) Trim(cacheGrew bool) {
	markerPath := filepath.Join(c.Dir, "trimmed")
	if info, err := os.Stat(markerPath); err == nil && !cacheGrew && time.Since(info.ModTime()) < trimInterval {
		return
	}
	_ = os.WriteFile(markerPath, []byte("\n"), 0o600)
	var evictableEntries []entry
	for _, e := range c.listEntries() {
		if e.getAge() > maxEntryAge {
			proc.RemoveTree(e.path)
		} else if e.directory == binDir || e.directory == logsDir || e.directory == setupDir {
			evictableEntries = append(evictableEntries, e)
		}
	}
	slices.SortFunc(evictableEntries, func(a, b entry) int { return b.info.ModTime().Compare(a.info.ModTime()) })
	remainingBytes := cmp.Or(c.MaxBytes, DefaultMaxBytes)
	for _, e := range evictableEntries {
		remainingBytes -= e.info.Size()
		// A recent log is exempt, because a report has just referenced it.
		isRecentLog := e.directory == logsDir && e.getAge() < time.Hour
		if remainingBytes < 0 && !isRecentLog {
			_ = os.Remove(e.path)
		}
	}
}

// Clean empties the cache, and returns the number of bytes freed. It preserves the directories of runs that may be
// active.
func (c Cache) Clean() (freedBytes int64, err error) {
	c.RemoveAbandoned()
	for _, e := range c.listEntries() {
		if e.directory != runsDir && e.directory != journalsDir || e.getAge() > trimInterval {
			freedBytes += computeTreeSize(e.path)
			err = errors.Join(err, os.RemoveAll(e.path))
		}
	}
	for _, directory := range subdirectoryNames {
		_ = os.Remove(filepath.Join(c.Dir, directory))
	}
	return freedBytes, err
}

// computeTreeSize returns the total size of the files at or under root. The size of a directory does not include its
// contents.
func computeTreeSize(root string) (totalBytes int64) {
	_ = filepath.Walk(root, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			totalBytes += info.Size()
		}
		return nil
	})
	return totalBytes
}
