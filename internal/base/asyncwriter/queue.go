package asyncwriter

import (
	"bytes"
	"fmt"
	"os"
)

// A queue is a FIFO of bytes. The oldest are in memory, and those beyond maxMemoryBytes are in a temporary file.
type queue struct {
	memory      bytes.Buffer
	createFile  func() (*os.File, error)
	file        *os.File // nil unless it holds queued bytes
	readOffset  int64    // the offset of the file's oldest queued byte
	writeOffset int64
	fileFailed  bool // creating or writing a file failed, and is not retried
}

func (q *queue) isEmpty() bool { return q.memory.Len() == 0 && q.file == nil }

// push appends as much of data as it can, and returns the number of bytes appended.
func (q *queue) push(data []byte) int {
	pushedBytes := 0
	// While the file is not empty, bytes appended to memory would be popped before older bytes in the file.
	if q.file == nil {
		pushedBytes = min(len(data), maxMemoryBytes-q.memory.Len())
		q.memory.Write(data[:pushedBytes])
	}
	if pushedBytes == len(data) || q.fileFailed {
		return pushedBytes
	}
	if err := q.appendToFile(data[pushedBytes:]); err != nil {
		q.fileFailed = true
		q.closeFileIfEmpty()
		return pushedBytes
	}
	return len(data)
}

func (q *queue) appendToFile(data []byte) error {
	if q.file == nil {
		file, err := q.createFile()
		if err != nil {
			return err
		}
		q.file = file
	}
	if _, err := q.file.WriteAt(data, q.writeOffset); err != nil {
		return err
	}
	q.writeOffset += int64(len(data))
	return nil
}

// pop moves the oldest bytes into buffer, and returns their number. The queue must not be empty.
func (q *queue) pop(buffer []byte) (int, error) {
	if q.memory.Len() > 0 {
		return q.memory.Read(buffer)
	}
	byteCount := min(int64(len(buffer)), q.writeOffset-q.readOffset)
	if _, err := q.file.ReadAt(buffer[:byteCount], q.readOffset); err != nil {
		return 0, fmt.Errorf("reading queued output: %w", err)
	}
	q.readOffset += byteCount
	q.closeFileIfEmpty()
	return int(byteCount), nil
}

// discard drops everything that is queued.
func (q *queue) discard() {
	q.memory = bytes.Buffer{}
	q.readOffset = q.writeOffset
	q.closeFileIfEmpty()
}

// closeFileIfEmpty frees the file's disk space once all of its bytes have been popped.
func (q *queue) closeFileIfEmpty() {
	if q.file == nil || q.readOffset < q.writeOffset {
		return
	}
	_ = q.file.Close()
	_ = os.Remove(q.file.Name()) // Windows removes a file only after it is closed.
	q.file = nil
	q.readOffset = 0
	q.writeOffset = 0
}

// createTemporaryFile unlinks the new file immediately where the operating system allows it, so that the file is freed
// even if the process is killed.
func createTemporaryFile() (*os.File, error) {
	file, err := os.CreateTemp("", "gpurun-output-")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(file.Name())
	return file, nil
}
