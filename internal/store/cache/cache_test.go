package cache

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const day = 24 * time.Hour

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fileAges maps paths in a cache to the time since their last use.
type fileAges map[string]time.Duration

// newPopulatedCache returns a cache with 10-byte files. Each file's directory has the same age as the file.
func newPopulatedCache(t *testing.T, files fileAges) Cache {
	t.Helper()
	c := Cache{Dir: t.TempDir()}
	for name, age := range files {
		path := filepath.Join(c.Dir, name)
		requireNoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		requireNoError(t, os.WriteFile(path, []byte("0123456789"), 0o600))
		modTime := time.Now().Add(-age)
		requireNoError(t, os.Chtimes(path, modTime, modTime))
		requireNoError(t, os.Chtimes(filepath.Dir(path), modTime, modTime))
	}
	return c
}

// assertFiles compares the cache's file names with want, ignoring the marker file "trimmed".
func assertFiles(t *testing.T, c Cache, want string) {
	t.Helper()
	var names []string
	requireNoError(t, fs.WalkDir(os.DirFS(c.Dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && name != "trimmed" {
			names = append(names, name)
		}
		return err
	}))
	if got := strings.Join(names, " "); got != want {
		t.Errorf("the cache has %q, want %q", got, want)
	}
}

func TestTrimEvictsByAgeAndSize(t *testing.T) {
	for name, c := range map[string]struct {
		files     fileAges
		maxBytes  int64
		cacheGrew bool
		want      string
	}{
		"expired entries are removed from every subdirectory": {
			files: fileAges{
				"bin/a": 31 * day, "bin/b": 29 * day, "logs/a": 31 * day, "history/a": 31 * day, "native/a": 31 * day,
				"runs/1/a": 31 * day,
			},
			want: "bin/b",
		},
		"oldest binaries and logs are evicted until the total fits": {
			files:    fileAges{"bin/a": 3 * day, "bin/b": day, "logs/c": 4 * day, "logs/d": 2 * day},
			maxBytes: 29, want: "bin/b logs/d",
		},
		"total equal to MaxBytes": {files: fileAges{"bin/a": day, "bin/b": 2 * day}, maxBytes: 20, want: "bin/a bin/b"},
		"recent log is exempt from MaxBytes, recent binary is not": {
			files:    fileAges{"bin/a": time.Minute, "logs/new": time.Minute, "logs/old": 2 * time.Hour},
			maxBytes: 1, want: "logs/new",
		},
		"other subdirectories do not count toward MaxBytes": {
			files:    fileAges{"bin/a": 2 * day, "history/a": day, "native/a": day, "runs/1/a": day},
			maxBytes: 10, want: "bin/a history/a native/a runs/1/a",
		},
		"unknown file is preserved": {files: fileAges{"notes/a": 99 * day}, want: "notes/a"},
		"no trim within trimInterval": {
			files: fileAges{"trimmed": time.Hour, "bin/a": 31 * day}, want: "bin/a",
		},
		"cacheGrew overrides trimInterval": {
			files: fileAges{"trimmed": time.Hour, "bin/a": 31 * day}, cacheGrew: true,
		},
		"trim after trimInterval": {files: fileAges{"trimmed": 25 * time.Hour, "bin/a": 31 * day}},
	} {
		t.Run(name, func(t *testing.T) {
			cache := newPopulatedCache(t, c.files)
			cache.MaxBytes = c.maxBytes
			cache.Trim(c.cacheGrew)
			assertFiles(t, cache, c.want)
		})
	}
}

func TestTrimRecordsLastTrimTime(t *testing.T) {
	c := newPopulatedCache(t, fileAges{"bin/a": day})
	c.Trim(false)
	c.MaxBytes = 1
	c.Trim(false)
	assertFiles(t, c, "bin/a")
}

func TestCleanRemovesEntriesAndCountsBytes(t *testing.T) {
	c := newPopulatedCache(t, fileAges{"bin/a": 0, "logs/a": 0, "history/a": 0, "native/a": 0, "notes/a": 0})
	requireNoError(t, c.Create())
	freedBytes, err := c.Clean()
	if freedBytes != 40 || err != nil {
		t.Errorf("freed %d bytes (%v), want 40", freedBytes, err)
	}
	assertFiles(t, c, "notes/a")
	if _, err := os.Stat(c.LogDir()); err == nil {
		t.Error("empty log directory was not removed")
	}
	if _, err := os.Stat(c.EmptyDir()); err != nil {
		t.Errorf("EmptyDir was removed: %v", err)
	}
}

func TestCleanPreservesRecentRunDirectory(t *testing.T) {
	c := newPopulatedCache(t, fileAges{
		"runs/active/a": time.Hour, "runs/expired/a": 2 * day, "runs/expired/b": 2 * day,
	})
	freedBytes, err := c.Clean()
	if freedBytes != 20 || err != nil {
		t.Errorf("freed %d bytes (%v), want 20", freedBytes, err)
	}
	assertFiles(t, c, "runs/active/a")
}

func TestNewRunDirReturnsUniqueDirectories(t *testing.T) {
	c := Cache{Dir: filepath.Join(t.TempDir(), "new")}
	firstDir, err := c.NewRunDir()
	requireNoError(t, err)
	secondDir, err := c.NewRunDir()
	requireNoError(t, err)
	if firstDir == secondDir || filepath.Dir(firstDir) != filepath.Join(c.Dir, runsDir) {
		t.Errorf("got %s and %s", firstDir, secondDir)
	}
}

func TestWriteErrorNamesCacheVariable(t *testing.T) {
	c := Cache{Dir: filepath.Join(newPopulatedCache(t, fileAges{"file": 0}).Dir, "file")}
	_, runErr := c.NewRunDir()
	_, openErr := c.OpenBinaryCache()
	for _, err := range []error{c.Create(), runErr, openErr} {
		if err == nil || !strings.Contains(err.Error(), "GPURUN_CACHE") {
			t.Errorf("got %v", err)
		}
	}
}
