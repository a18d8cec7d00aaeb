package asyncwriter

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"runtime"
	"testing"
	"testing/synctest"
	"time"
)

// A blockingWriter blocks every write until the channel unblocked is closed.
type blockingWriter struct {
	unblocked chan struct{}
	buffer    bytes.Buffer
}

func newBlockingWriter() *blockingWriter { return &blockingWriter{unblocked: make(chan struct{})} }

func (g *blockingWriter) Write(data []byte) (int, error) {
	<-g.unblocked
	return g.buffer.Write(data)
}

func generateRandomBytes(byteCount int) []byte {
	data := make([]byte, byteCount)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newCanceledContext(t *testing.T) context.Context {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	return ctx
}

func failFileCreation() (*os.File, error) { return nil, os.ErrPermission }

func TestWriteDoesNotBlockOnDestination(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	destination := newBlockingWriter()
	w := New(destination)
	data := generateRandomBytes(3 * maxMemoryBytes)
	for remainingData := bytes.NewBuffer(data); remainingData.Len() > 0; {
		_, err := w.Write(remainingData.Next(50_000))
		requireNoError(t, err)
	}
	w.mu.Lock()
	memoryBytes := w.queue.memory.Len()
	w.mu.Unlock()
	if memoryBytes > maxMemoryBytes {
		t.Errorf("%d bytes are in memory", memoryBytes)
	}
	if files, _ := os.ReadDir(dir); len(files) > 0 && runtime.GOOS != "windows" {
		t.Errorf("the temporary file %s is not unlinked", files[0].Name())
	}
	close(destination.unblocked)
	requireNoError(t, w.Close(t.Context()))
	if !bytes.Equal(destination.buffer.Bytes(), data) {
		t.Error("the destination's content differs from the input")
	}
	if _, err := w.Write([]byte("late")); !errors.Is(err, os.ErrClosed) {
		t.Errorf("Write after Close returned %v", err)
	}
}

func TestWriteForwardsOutputBeforeClose(t *testing.T) {
	reader, writer := io.Pipe()
	w := New(writer)
	for range 3 {
		_, err := w.Write([]byte("line\n"))
		requireNoError(t, err)
		_, err = io.ReadFull(reader, make([]byte, len("line\n")))
		requireNoError(t, err)
	}
	requireNoError(t, w.Close(t.Context()))
}

func TestQueuePreservesOrderAcrossMemoryAndFile(t *testing.T) {
	data := generateRandomBytes(10 * maxMemoryBytes)
	for seed := range uint64(4) {
		random := rand.New(rand.NewPCG(seed, 0))
		q := queue{createFile: createTemporaryFile}
		buffer := make([]byte, maxMemoryBytes)
		pushedBytes := 0
		poppedBytes := 0
		for poppedBytes < len(data) {
			endOffset := min(len(data), pushedBytes+random.IntN(2*maxMemoryBytes))
			pushedBytes += q.push(data[pushedBytes:endOffset])
			for popCount := random.IntN(6); popCount > 0 && !q.isEmpty(); popCount-- {
				byteCount, err := q.pop(buffer[:1+random.IntN(len(buffer))])
				requireNoError(t, err)
				if !bytes.Equal(buffer[:byteCount], data[poppedBytes:poppedBytes+byteCount]) {
					t.Fatalf("seed %d: wrong bytes at offset %d", seed, poppedBytes)
				}
				poppedBytes += byteCount
			}
			if seed%2 == 1 && pushedBytes > len(data)/2 {
				q.fileFailed = true // Simulate a full disk after half of the data.
			}
		}
		if !q.isEmpty() {
			t.Errorf("seed %d: the queue is not empty at the end", seed)
		}
	}
}

func TestWriteBlocksWithoutTemporaryFile(t *testing.T) {
	createReadOnlyFile := func() (*os.File, error) {
		path := t.TempDir() + "/read-only"
		requireNoError(t, os.WriteFile(path, nil, 0o666))
		return os.Open(path)
	}
	for _, createFile := range []func() (*os.File, error){failFileCreation, createReadOnlyFile} {
		destination := newBlockingWriter()
		w := New(destination)
		// The destination is unblocked only when maxMemoryBytes is reached.
		w.queue.createFile = func() (*os.File, error) {
			close(destination.unblocked)
			return createFile()
		}
		data := generateRandomBytes(2 * maxMemoryBytes)
		_, err := w.Write(data)
		requireNoError(t, err)
		requireNoError(t, w.Close(t.Context()))
		if !bytes.Equal(destination.buffer.Bytes(), data) {
			t.Error("the destination's content differs from the input")
		}
	}
}

func TestWriterReturnsFirstError(t *testing.T) {
	writeErr := errors.New("write failed")
	reader, writer := io.Pipe()
	requireNoError(t, reader.CloseWithError(writeErr))
	w := New(writer)
	_, err := w.Write([]byte("first"))
	requireNoError(t, err)
	<-w.done
	if _, err := w.Write([]byte("second")); !errors.Is(err, writeErr) {
		t.Errorf("Write returned %v", err)
	}
	if err := w.Close(t.Context()); !errors.Is(err, writeErr) {
		t.Errorf("Close returned %v", err)
	}
}

func TestCanceledCloseTimesOutOnStalledDestination(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		destination := newBlockingWriter()
		w := New(destination)
		_, err := w.Write(generateRandomBytes(3 * chunkBytes))
		requireNoError(t, err)
		startTime := time.Now()
		if err := w.Close(newCanceledContext(t)); !errors.Is(err, context.Canceled) {
			t.Errorf("Close returned %v", err)
		}
		if elapsedTime := time.Since(startTime); elapsedTime != defaultStallTimeout {
			t.Errorf("Close returned after %v, want %v", elapsedTime, defaultStallTimeout)
		}
		close(destination.unblocked)
		<-w.done
		if destination.buffer.Len() > chunkBytes {
			t.Error("writes to the destination continued after Close")
		}
	})
}

func TestCloseBlocksUnlessCanceledAndStalled(t *testing.T) {
	for _, c := range []struct {
		ctx          context.Context
		stallTimeout time.Duration
	}{
		{ctx: t.Context(), stallTimeout: 0},
		{ctx: newCanceledContext(t), stallTimeout: time.Hour},
	} {
		reader, writer := io.Pipe()
		w := New(writer)
		w.stallTimeout = c.stallTimeout
		data := generateRandomBytes(100 * chunkBytes)
		_, err := w.Write(data)
		requireNoError(t, err)
		go func() { writer.CloseWithError(w.Close(c.ctx)) }()
		receivedData, err := io.ReadAll(reader)
		requireNoError(t, err)
		if !bytes.Equal(receivedData, data) {
			t.Errorf("received %d of %d bytes", len(receivedData), len(data))
		}
	}
}

func BenchmarkWriteToFastDestination(b *testing.B) {
	w := New(io.Discard)
	line := generateRandomBytes(100)
	b.SetBytes(int64(len(line)))
	for b.Loop() {
		_, _ = w.Write(line)
	}
	_ = w.Close(b.Context())
}
