package atomicfile

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// ResolvePath is filepath.EvalSymlinks for a path that need not exist yet. EvalSymlinks alone rejects a new file, a new
// directory and a dangling symbolic link, which is what MoveToBackup leaves of a link to an output.
func ResolvePath(path string) (string, error) {
	// Unlike EvalSymlinks, os.Stat reports a symbolic link loop as ELOOP.
	_, err := os.Stat(path)
	if err == nil {
		return filepath.EvalSymlinks(path)
	}
	dir, name := filepath.Split(strings.TrimRight(filepath.ToSlash(path), "/"))
	if !errors.Is(err, fs.ErrNotExist) || name == "" || name == ".." || path == "." {
		return "", err
	}
	if dir, err = ResolvePath(cmp.Or(dir, ".")); err != nil {
		return "", err
	}
	target, _ := os.Readlink(filepath.Join(dir, name))
	if target == "" {
		return filepath.Join(dir, name), nil
	}
	if !filepath.IsAbs(target) {
		// filepath.Join would remove a ".." in target before the links that precede it are resolved.
		target = dir + string(filepath.Separator) + target
	}
	return ResolvePath(target)
}

// IsStream reports whether path must be written in place, because a rename would replace it: it is a device, a pipe,
// a file descriptor such as /dev/fd/3, or the file that standard output or standard error is redirected to.
func IsStream(path string) bool {
	if _, isDescriptor := findDescriptor(path); isDescriptor {
		return true
	}
	info, err := os.Stat(path)
	return err == nil && !info.Mode().IsRegular() && !info.IsDir()
}

// IsSameFile reports whether path resolves to the open file.
func IsSameFile(path string, file *os.File) bool {
	pathInfo, pathErr := os.Stat(path)
	fileInfo, fileErr := file.Stat()
	return pathErr == nil && fileErr == nil && os.SameFile(pathInfo, fileInfo)
}

// openStream duplicates a descriptor instead of opening its path. The duplicate shares the offset of the shell's
// redirection, and also works for a socket.
func openStream(path string) (*os.File, error) {
	if descriptor, isDescriptor := findDescriptor(path); isDescriptor {
		return duplicateDescriptor(descriptor, path)
	}
	return os.OpenFile(path, os.O_WRONLY, 0)
}

// CheckWritable returns the error that Create would return for path, without leaving a new file or directory.
func CheckWritable(path string) error {
	if descriptor, isDescriptor := findDescriptor(path); isDescriptor {
		file, err := duplicateDescriptor(descriptor, path)
		if err != nil {
			return err
		}
		return file.Close()
	}
	if IsStream(path) {
		// Opening a pipe would block until it has a reader.
		return nil
	}
	resolvedPath, err := ResolvePath(path)
	if err != nil {
		return unwrapPathError(err)
	}
	if info, err := os.Stat(resolvedPath); err == nil && info.IsDir() || os.IsPathSeparator(path[len(path)-1]) {
		return syscall.EISDIR
	}
	dir := filepath.Dir(resolvedPath)
	for _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) && dir != filepath.Dir(dir); _, err = os.Stat(dir) {
		dir = filepath.Dir(dir)
	}
	tempFile, err := createTempFile(dir)
	if err != nil {
		return unwrapPathError(err)
	}
	defer UnlockTempPath(tempFile.Name())
	return errors.Join(tempFile.Close(), os.Remove(tempFile.Name()))
}
