package lease

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/windows"
)

// DefaultDir returns the default lock directory, which is outside the user profiles.
func DefaultDir() string { return filepath.Join(os.Getenv("ProgramData"), "gpurun-locks") }

const nonBlockingFlag = 0

// openMutexFile returns an empty file opened read-only, because Windows cannot lock a directory.
func openMutexFile(root *os.Root, _ bool) (*os.File, error) {
	if mutexFile, err := root.Open("guard"); err == nil {
		return mutexFile, nil
	}
	return root.OpenFile("guard", os.O_RDONLY|os.O_CREATE, 0o666)
}

// newLockOffset returns an offset beyond the file's contents, because a Windows lock also blocks reads of its range.
func newLockOffset() *windows.Overlapped { return &windows.Overlapped{OffsetHigh: 1} }

func tryLock(file *os.File, mode lockMode) (bool, error) {
	flags := uint32(windows.LOCKFILE_FAIL_IMMEDIATELY)
	if mode == exclusiveLock {
		flags |= windows.LOCKFILE_EXCLUSIVE_LOCK
	}
	err := windows.LockFileEx(windows.Handle(file.Fd()), flags, 0, 1, 0, newLockOffset())
	if errors.Is(err, windows.ERROR_LOCK_VIOLATION) {
		return false, nil
	}
	return err == nil, err
}

func unlock(file *os.File) {
	_ = windows.UnlockFileEx(windows.Handle(file.Fd()), 0, 1, 0, newLockOffset())
}
