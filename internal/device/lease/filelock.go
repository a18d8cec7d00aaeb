package lease

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"time"
)

// A FileLock is a reader-writer lock that all runs on the host share. It is released if its process exits.
type FileLock struct{ file *os.File }

// OpenFileLock opens the lock called name in the lock directory dir, without acquiring it.
func OpenFileLock(dir, name string) (*FileLock, error) {
	table, err := OpenLockTable(dir, nil)
	if err != nil {
		return nil, err
	}
	defer table.Close()
	// The file is never written, so it does not matter which user created it.
	file, err := table.root.OpenFile(name, os.O_RDONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		file, err = table.root.OpenFile(name, os.O_RDONLY|nonBlockingFlag, 0)
	} else if err == nil {
		// The umask may have removed read permission for other users.
		_ = file.Chmod(0o644)
	}
	if err != nil {
		return nil, err
	}
	return &FileLock{file: file}, nil
}

// LockShared releases the lock if it is held, and waits until it can be acquired for reading.
func (l *FileLock) LockShared(ctx context.Context) error { return l.acquire(ctx, sharedLock) }

// LockExclusive releases the lock if it is held, and waits until it can be acquired for writing.
func (l *FileLock) LockExclusive(ctx context.Context) error { return l.acquire(ctx, exclusiveLock) }

func (l *FileLock) acquire(ctx context.Context, mode lockMode) error {
	unlock(l.file)
	for {
		if isLocked, err := tryLock(l.file, mode); isLocked || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(PollInterval):
		}
	}
}

// Close releases the lock. l may be nil.
func (l *FileLock) Close() {
	if l != nil {
		_ = l.file.Close()
	}
}
