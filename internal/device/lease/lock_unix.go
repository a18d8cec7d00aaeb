//go:build unix

package lease

import (
	"errors"
	"os"
	"syscall"
)

// DefaultDir returns the default lock directory. It is not under TMPDIR, which differs between users and CI jobs.
func DefaultDir() string { return "/tmp/gpurun-locks" }

// nonBlockingFlag prevents a FIFO in the lock directory from blocking the reader.
const nonBlockingFlag = syscall.O_NONBLOCK

// openMutexFile returns the directory itself, which every user can lock.
func openMutexFile(root *os.Root, created bool) (*os.File, error) {
	mutexFile, err := root.Open(".")
	if err == nil && created {
		err = mutexFile.Chmod(0o777 | os.ModeSticky)
	}
	return mutexFile, err
}

func tryLock(file *os.File, mode lockMode) (bool, error) {
	operation := syscall.LOCK_SH
	if mode == exclusiveLock {
		operation = syscall.LOCK_EX
	}
	err := syscall.Flock(int(file.Fd()), operation|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) || errors.Is(err, syscall.EINTR) {
		return false, nil
	}
	return err == nil, err
}

func unlock(file *os.File) { _ = syscall.Flock(int(file.Fd()), syscall.LOCK_UN) }
