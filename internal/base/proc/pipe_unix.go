//go:build unix

package proc

import (
	"errors"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// newPipe is os.Pipe without the runtime's poller, which every write would wake even if no read is pending.
func newPipe() (reader, writer *os.File, err error) {
	var descriptors [2]int
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err := syscall.Pipe(descriptors[:]); err != nil {
		return nil, nil, os.NewSyscallError("pipe", err)
	}
	syscall.CloseOnExec(descriptors[0])
	syscall.CloseOnExec(descriptors[1])
	return os.NewFile(uintptr(descriptors[0]), "|0"), os.NewFile(uintptr(descriptors[1]), "|1"), nil
}

// readWithTimeout returns 0 and no error if pipe does not become readable within timeout.
func readWithTimeout(timeout time.Duration, pipe *os.File, buffer []byte) (int, error) {
	pollFDs := []unix.PollFd{{Fd: int32(pipe.Fd()), Events: unix.POLLIN}}
	for {
		readyCount, err := unix.Poll(pollFDs, int(timeout.Milliseconds()))
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil || readyCount == 0:
			return 0, err
		default:
			return pipe.Read(buffer)
		}
	}
}
