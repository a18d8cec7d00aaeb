package atomicfile

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
)

// A temporary name consists of a prefix, the host ID, the boot ID and random digits. The IDs are needed because a
// network file system may not share locks between hosts.
const (
	filePrefix      = ".gpurun-"
	directoryPrefix = "gpurun-"
)

var tempNameRegexp = regexp.MustCompile(`^\.?gpurun-([0-9a-f]{8})([0-9a-f]{8})[0-9a-f]{10}$`)

// getHostIDs returns the two IDs. Containers on one kernel share bootID, and hostID persists across reboots.
var getHostIDs = sync.OnceValues(func() (hostID, bootID string) {
	hashText := func(text string) string { return fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(text))) }
	hostname, _ := os.Hostname()
	bootIDText, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return hashText(hostname), hashText(cmp.Or(string(bootIDText), hostname))
})

func newTempName(prefix string) string {
	var randomSuffix [5]byte
	_, _ = rand.Read(randomSuffix[:])
	hostID, bootID := getHostIDs()
	return fmt.Sprintf("%s%s%s%x", prefix, hostID, bootID, randomSuffix)
}

type lockMode int

const (
	sharedLock    lockMode = iota // held by the owner of a temporary path
	exclusiveLock                 // held while an abandoned path is removed
)

var errLocked = errors.New("the file is locked by another process")

// lockFiles maps each temporary path of this process to the *os.File that holds its lock.
var lockFiles sync.Map

// createLockedPath calls createPath with a new temporary path in dir, and locks that path.
func createLockedPath(dir, prefix string, createPath func(path string) error) (string, error) {
	for {
		path := filepath.Join(dir, newTempName(prefix))
		if err := createPath(path); err != nil {
			return "", err
		}
		lock, lockErr := lockFile(path, sharedLock)
		if lockErr == nil {
			lockFiles.Store(path, lock)
		}
		// Before path was locked, another process may have removed it as abandoned. That cannot happen where locks are
		// unsupported.
		if _, err := os.Lstat(path); !errors.Is(err, os.ErrNotExist) && !errors.Is(lockErr, errLocked) {
			return path, nil
		}
		UnlockTempPath(path)
	}
}

func createTempFile(dir string) (file *os.File, err error) {
	_, err = createLockedPath(dir, filePrefix, func(path string) (err error) {
		_ = file.Close() // the file of the previous attempt, or nil
		file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		return err
	})
	return file, err
}

// MkdirTemp creates a locked temporary directory in dir, or in os.TempDir if dir is "". The caller must remove it and
// then call UnlockTempPath, both of which proc.RemoveTree does.
func MkdirTemp(dir string) (string, error) {
	return createLockedPath(cmp.Or(dir, os.TempDir()), directoryPrefix, func(path string) error {
		return os.Mkdir(path, 0o700)
	})
}

// UnlockTempPath releases this process's lock on a temporary path, if it has one.
func UnlockTempPath(path string) {
	if lock, isLocked := lockFiles.LoadAndDelete(path); isLocked {
		_ = lock.(*os.File).Close()
	}
}

// FindAbandonedPaths yields the temporary paths in dir that were created on this host by a process that has exited.
// Each path is locked until the loop body returns, so that the body can remove it.
func FindAbandonedPaths(dir string) iter.Seq[string] {
	return func(yield func(string) bool) {
		hostID, bootID := getHostIDs()
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			ids := tempNameRegexp.FindStringSubmatch(entry.Name())
			if ids == nil || ids[1] != hostID && ids[2] != bootID {
				continue
			}
			path := filepath.Join(dir, entry.Name())
			lock, err := lockFile(path, exclusiveLock)
			if err != nil {
				continue
			}
			shouldContinue := yield(path)
			_ = lock.Close()
			if !shouldContinue {
				return
			}
		}
	}
}

// IsTempFile reports whether path is named like a temporary file or a backup of this package.
func IsTempFile(path string) bool { return strings.HasPrefix(filepath.Base(path), filePrefix) }
