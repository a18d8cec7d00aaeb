package fsutil

import (
	"bufio"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A TextFile is an open file that is decoded to UTF-8 according to its byte order mark, which is removed.
type TextFile struct {
	*bufio.Reader
	file *os.File
}

// OpenTextFile opens path for reading.
func OpenTextFile(path string) (*TextFile, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	decoder := transform.NewReader(bufio.NewReaderSize(file, 64<<10), unicode.BOMOverride(transform.Nop))
	return &TextFile{Reader: bufio.NewReader(decoder), file: file}, nil
}

// Close closes the file. It ignores the error, because the file is read-only.
func (f *TextFile) Close() { _ = f.file.Close() }

// ReadTextFile returns the content of path, decoded as by TextFile.
func ReadTextFile(path string) ([]byte, error) {
	file, err := OpenTextFile(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}
