package proc

import (
	"os"

	"golang.org/x/sys/unix"
)

// enlargePipe sets the capacity of pipe to requestedBytes. It returns less than 1 if the kernel rejects the request, as
// it does for a user with many large pipes.
func enlargePipe(pipe *os.File, requestedBytes int) (capacityBytes int) {
	capacityBytes, _ = unix.FcntlInt(pipe.Fd(), unix.F_SETPIPE_SZ, requestedBytes)
	return capacityBytes
}
