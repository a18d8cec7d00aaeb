package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// A Backup is a file that has been renamed to a temporary name, until it is restored or discarded.
type Backup struct{ path, temporaryPath string }

// MoveToBackup renames the regular file that path resolves to, and preserves a symbolic link to it. It returns nil if
// there is no such file, or if path is a stream.
func MoveToBackup(path string) (*Backup, error) {
	if info, _ := os.Stat(path); info == nil || !info.Mode().IsRegular() || IsStream(path) {
		return nil, nil
	}
	path, err := ResolvePath(path)
	if err != nil {
		return nil, unwrapPathError(err)
	}
	backup := &Backup{path: path, temporaryPath: filepath.Join(filepath.Dir(path), newTempName(filePrefix))}
	if lock, err := lockFile(path, sharedLock); err == nil {
		lockFiles.Store(backup.temporaryPath, lock)
	}
	if err := os.Rename(path, backup.temporaryPath); err != nil {
		UnlockTempPath(backup.temporaryPath)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, nil
		}
		return nil, unwrapPathError(err)
	}
	return backup, nil
}

// Path returns the file's original path, with symbolic links resolved.
func (b *Backup) Path() string { return b.path }

// Restore renames the file back to its original path, unless another process has written a newer file there.
func (b *Backup) Restore() error {
	if _, err := os.Lstat(b.path); err == nil {
		b.Discard()
		return nil
	}
	defer UnlockTempPath(b.temporaryPath)
	return os.Rename(b.temporaryPath, b.path)
}

// Discard deletes the file.
func (b *Backup) Discard() {
	_ = os.Remove(b.temporaryPath)
	UnlockTempPath(b.temporaryPath)
}
