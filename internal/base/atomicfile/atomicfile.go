// Package atomicfile writes files atomically: a reader never observes partial content. Its temporary files and
// directories are locked while in use, so that a later process can remove those of a killed process.
package atomicfile

import (
	"bufio"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// A File buffers writes to a temporary file, which Commit renames to the destination.
type File struct {
	*bufio.Writer
	file *os.File
	path string // empty when file is the destination itself
}

// Create opens a File with the destination path, and creates missing parent directories. If path is a symbolic link,
// the link is preserved and its target is written. If path is a stream (see IsStream), it is written directly.
func Create(path string) (*File, error) {
	if IsStream(path) {
		file, err := openStream(path)
		return newFile(file, "", err)
	}
	path, err := ResolvePath(path)
	if err != nil {
		return nil, unwrapPathError(err)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, err
	}
	file, err := createTempFile(filepath.Dir(path))
	return newFile(file, path, err)
}

func newFile(file *os.File, path string, err error) (*File, error) {
	if err != nil {
		return nil, unwrapPathError(err)
	}
	return &File{Writer: bufio.NewWriterSize(file, 64<<10), file: file, path: path}, nil
}

// unwrapPathError strips the path from err, because a temporary path means nothing to a user.
func unwrapPathError(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	if linkErr, ok := errors.AsType[*os.LinkError](err); ok {
		return linkErr.Err
	}
	return err
}

// IsDirect reports whether f writes to the destination without a temporary file, as it does for a pipe.
func (f *File) IsDirect() bool { return f.path == "" }

// Commit renames the temporary file to the destination, or discards it if any write failed.
func (f *File) Commit() error {
	err := errors.Join(f.Flush(), f.file.Close())
	if err == nil && f.path != "" {
		err = os.Rename(f.file.Name(), f.path)
	}
	f.Discard()
	return unwrapPathError(err)
}

// Discard removes the temporary file and leaves an existing destination unchanged.
func (f *File) Discard() {
	_ = f.file.Close()
	if f.path != "" {
		_ = os.Remove(f.file.Name())
		UnlockTempPath(f.file.Name())
	}
}

// WriteFile replaces the file at path with the output of writeContent.
func WriteFile(path string, writeContent func(io.Writer) error) error {
	file, err := Create(path)
	if err != nil {
		return err
	}
	if err := writeContent(file); err != nil {
		file.Discard()
		return unwrapPathError(err)
	}
	return file.Commit()
}
