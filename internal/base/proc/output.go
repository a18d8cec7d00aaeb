package proc

// This file copies the output of a process.

import (
	"io"
	"os"
	"sync"
	"time"
)

var bufferPool = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// outputCloseTimeout is how long the output pipe may stay open after the tree has exited.
const outputCloseTimeout = 50 * time.Millisecond

// copyOutput copies pipe to output until EOF. EOF immediately follows the closing of treeExited, unless a process that
// left the tree still has the pipe open.
func copyOutput(output io.Writer, pipe *os.File, treeExited <-chan struct{}) {
	buffer := bufferPool.Get().(*[64 << 10]byte)
	defer bufferPool.Put(buffer)
	var deadline time.Time
	var throttle readThrottle
	for deadline.IsZero() || time.Now().Before(deadline) {
		n, err := readWithTimeout(outputCloseTimeout, pipe, buffer[:])
		if n > 0 {
			_, _ = output.Write(buffer[:n])
		}
		if err != nil {
			return
		}
		if delay := throttle.computeDelay(pipe, n, n == len(buffer)); delay > 0 {
			select {
			case <-time.After(delay):
			case <-treeExited:
			}
		}
		if deadline.IsZero() && isClosed(treeExited) {
			deadline = time.Now().Add(outputCloseTimeout)
		}
	}
	killPipeWriters(pipe)
	drainPipe(output, pipe, buffer[:])
}

func isClosed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}

// drainPipe copies the bytes that are buffered in pipe to output, without waiting for more.
func drainPipe(output io.Writer, pipe *os.File, buffer []byte) {
	const maxPipeBytes = 1 << 20
	for totalBytes := 0; totalBytes < maxPipeBytes; {
		n, _ := readWithTimeout(0, pipe, buffer)
		if n == 0 {
			return
		}
		_, _ = output.Write(buffer[:n])
		totalBytes += n
	}
}
