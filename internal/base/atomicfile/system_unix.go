//go:build unix

package atomicfile

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

// findDescriptor returns the file descriptor of this process that path refers to. The number in /dev/fd/N is parsed
// because os.Stat describes the open file, which may be regular, and fails if N is not open.
func findDescriptor(path string) (descriptor int, found bool) {
	switch filepath.Dir(filepath.Clean(path)) {
	case "/dev/fd", "/proc/self/fd", "/proc/thread-self/fd":
		if number, err := strconv.ParseUint(filepath.Base(path), 10, 31); err == nil {
			return int(number), true
		}
	}
	switch {
	case IsSameFile(path, os.Stdout):
		return unix.Stdout, true
	case IsSameFile(path, os.Stderr):
		return unix.Stderr, true
	}
	return 0, false
}

// duplicateDescriptor accepts only an inherited descriptor. Those that this process opened itself are close-on-exec.
func duplicateDescriptor(descriptor int, name string) (*os.File, error) {
	descriptorFlags, err := unix.FcntlInt(uintptr(descriptor), unix.F_GETFD, 0)
	statusFlags, _ := unix.FcntlInt(uintptr(descriptor), unix.F_GETFL, 0)
	if err != nil || descriptorFlags&unix.FD_CLOEXEC != 0 || statusFlags&unix.O_ACCMODE == unix.O_RDONLY {
		return nil, fmt.Errorf("file descriptor %d is not open for writing", descriptor)
	}
	duplicateFD, err := unix.FcntlInt(uintptr(descriptor), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(duplicateFD), name), nil
}

// lockFile locks a file or directory without blocking. Closing the result releases the lock.
func lockFile(path string, mode lockMode) (*os.File, error) {
	const openFlags = unix.O_NOFOLLOW | unix.O_NONBLOCK
	accessMode, lockOperation := os.O_RDONLY, unix.LOCK_SH
	if mode == exclusiveLock {
		// NFS grants an exclusive lock on a regular file only if it is open for writing.
		accessMode, lockOperation = os.O_RDWR, unix.LOCK_EX
	}
	file, err := os.OpenFile(path, accessMode|openFlags, 0)
	if err != nil {
		file, err = os.OpenFile(path, os.O_RDONLY|openFlags, 0)
	}
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), lockOperation|unix.LOCK_NB); err != nil {
		_ = file.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			return nil, errLocked
		}
		return nil, err
	}
	return file, nil
}
