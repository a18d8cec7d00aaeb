package execute

import (
	"bufio"
	"cmp"
	"os"
	"path/filepath"
)

// A Spool buffers output for a log file. It writes to disk only when the output exceeds maxSpoolBufferBytes, or when
// Close is asked to keep the file.
type Spool struct {
	path   string
	buffer []byte
	file   *os.File
	writer *bufio.Writer
	err    error
}

const maxSpoolBufferBytes = 32 << 10

// NewSpool returns a spool for the file at path.
func NewSpool(path string) *Spool { return &Spool{path: path} }

// Path returns the path of the log file.
func (s *Spool) Path() string { return s.path }

// Add appends text. Close returns any write error.
func (s *Spool) Add(text []byte) {
	if s.writer == nil && len(s.buffer)+len(text) <= maxSpoolBufferBytes {
		s.buffer = append(s.buffer, text...)
		return
	}
	s.openFile()
	if s.err == nil {
		_, s.err = s.writer.Write(text)
	}
}

func (s *Spool) openFile() {
	if s.file != nil || s.err != nil {
		return
	}
	s.err = os.MkdirAll(filepath.Dir(s.path), 0o700)
	if s.err == nil {
		s.file, s.err = os.Create(s.path)
	}
	if s.err == nil {
		s.writer = bufio.NewWriterSize(s.file, 256<<10)
		_, s.err = s.writer.Write(s.buffer)
	}
}

// Close writes the complete log to its path if keepsFile is true, and otherwise removes any partial file.
func (s *Spool) Close(keepsFile bool) error {
	if keepsFile {
		s.openFile()
	}
	if s.file == nil {
		return s.err
	}
	err := cmp.Or(s.err, s.writer.Flush(), s.file.Close())
	if !keepsFile || err != nil {
		_ = os.Remove(s.path)
	}
	return err
}
