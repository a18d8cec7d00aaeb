// Package asyncwriter queues the output for a slow writer, so that a blocked console, such as a pager, does not block
// the tests.
package asyncwriter

import (
	"context"
	"fmt"
	"io"
	"os"
	"sync"
	"time"
)

const (
	// maxMemoryBytes is the limit on queued bytes in memory. Further bytes are queued in a temporary file.
	maxMemoryBytes = 4 << 20
	// chunkBytes is the maximum size of one write to the destination. Close observes progress only when a write
	// returns, so a slow reader must be able to consume one chunk within defaultStallTimeout.
	chunkBytes = 4 << 10
	// defaultStallTimeout is how long a canceled Close waits for one write to the destination.
	defaultStallTimeout = 2 * time.Second
)

// A Writer queues its input and copies it to a destination in order. It is safe for concurrent use.
type Writer struct {
	destination  io.Writer
	stallTimeout time.Duration
	done         chan struct{} // closed when drainQueue has returned

	// writeMu is held throughout Write, so that a later Write cannot be reordered before a blocked one.
	writeMu sync.Mutex

	mu             sync.Mutex
	stateCond      sync.Cond // signals any change to the fields below
	queue          queue
	writeStartTime time.Time // start of the pending write to destination; zero if there is none
	closed         bool
	err            error
}

// New starts a Writer that copies to destination. The caller must call Close.
func New(destination io.Writer) *Writer {
	w := &Writer{
		destination:  destination,
		stallTimeout: defaultStallTimeout,
		done:         make(chan struct{}),
		queue:        queue{createFile: createTemporaryFile},
	}
	w.stateCond.L = &w.mu
	go w.drainQueue()
	return w
}

// Write queues data. It blocks on the destination only if maxMemoryBytes is reached and no temporary file can be
// written. After a write to the destination has failed, Write returns that error.
func (w *Writer) Write(data []byte) (int, error) {
	w.writeMu.Lock()
	defer w.writeMu.Unlock()
	w.mu.Lock()
	defer w.mu.Unlock()
	queuedBytes := 0
	for {
		if w.err != nil {
			return queuedBytes, w.err
		}
		if w.closed {
			return queuedBytes, os.ErrClosed
		}
		queuedBytes += w.queue.push(data[queuedBytes:])
		w.stateCond.Broadcast()
		if queuedBytes == len(data) {
			return queuedBytes, nil
		}
		w.stateCond.Wait()
	}
}

// Close waits until the queue is drained, and returns the first error from the destination. Once ctx is done, Close
// returns as soon as a write has blocked for defaultStallTimeout, with an error that wraps the cause of ctx. Close does
// not close the destination.
func (w *Writer) Close(ctx context.Context) error {
	w.mu.Lock()
	w.closed = true
	w.stateCond.Broadcast()
	w.mu.Unlock()

	select {
	case <-w.done:
	case <-ctx.Done():
		w.waitUnlessStalled(context.Cause(ctx))
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	return w.err
}

// waitUnlessStalled waits for drainQueue to return. If a write blocks for w.stallTimeout, it records an error that
// wraps cause and returns.
func (w *Writer) waitUnlessStalled(cause error) {
	for {
		remainingTime := w.stallTimeout - w.getStallDuration()
		if remainingTime <= 0 {
			w.mu.Lock()
			w.recordError(fmt.Errorf("writing output timed out: %w", cause))
			w.mu.Unlock()
			return
		}
		select {
		case <-w.done:
			return
		case <-time.After(remainingTime):
		}
	}
}

// getStallDuration returns how long the pending write to the destination has been blocked, or 0 if there is none.
func (w *Writer) getStallDuration() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.writeStartTime.IsZero() {
		return 0
	}
	return time.Since(w.writeStartTime)
}

// recordError stores err if it is the first error, and discards the queue. The caller holds w.mu.
func (w *Writer) recordError(err error) {
	if w.err == nil {
		w.err = err
	}
	w.queue.discard()
	w.stateCond.Broadcast()
}

// drainQueue copies the queue to the destination until w.err is set, or w is closed and the queue is empty.
func (w *Writer) drainQueue() {
	defer close(w.done)
	w.mu.Lock()
	defer w.mu.Unlock()
	defer w.queue.discard()
	buffer := make([]byte, chunkBytes)
	for w.err == nil {
		switch {
		case !w.queue.isEmpty():
			if err := w.writeChunk(buffer); err != nil {
				w.recordError(err)
			}
		case w.closed:
			return
		default:
			w.stateCond.Wait()
		}
	}
}

// writeChunk writes the oldest queued bytes to the destination. The caller holds w.mu, which writeChunk releases during
// the write.
func (w *Writer) writeChunk(buffer []byte) error {
	byteCount, err := w.queue.pop(buffer)
	if err != nil {
		return err
	}
	w.stateCond.Broadcast()
	w.writeStartTime = time.Now()
	w.mu.Unlock()
	writtenBytes, err := w.destination.Write(buffer[:byteCount])
	w.mu.Lock()
	w.writeStartTime = time.Time{}
	if err == nil && writtenBytes < byteCount {
		return io.ErrShortWrite
	}
	return err
}
