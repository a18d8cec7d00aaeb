package proc

import (
	"os"
	"time"
)

func newPipe() (reader, writer *os.File, err error) { return os.Pipe() }

// readWithTimeout ignores the timeout, since closing a job object terminates every writer.
func readWithTimeout(_ time.Duration, pipe *os.File, buffer []byte) (int, error) {
	return pipe.Read(buffer)
}
