package setup

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/gpurun/gpurun/internal/base/digest"
	"github.com/gpurun/gpurun/internal/base/fsutil"
	"github.com/gpurun/gpurun/internal/device/lease"
)

const waitNoticeDelay = time.Second

// checkoutLocks coordinates the runs that use one checkout. Its zero value holds no lock.
//
// A run holds outputLock in shared mode while it uses the outputs, and in exclusive mode while it replaces them. It
// changes the mode only while it holds updateLock, so that no other run can replace an output during the change.
type checkoutLocks struct {
	updateLock, outputLock *lease.FileLock
	hasWriteAccess         bool
	onLongWait             func()
}

// beginUpdate waits until no other run is running steps, and then locks the outputs for reading.
func (l *checkoutLocks) beginUpdate(ctx context.Context, options Options) (err error) {
	if options.LockDir == "" {
		return nil
	}
	// The holder of updateLock may be waiting for this run's outputLock.
	l.close()
	l.onLongWait = sync.OnceFunc(func() {
		options.OnNotice("waiting for another run that is using the outputs of the setup steps in " + options.Dir)
	})
	name := "setup-" + digest.HashStrings(fsutil.ResolveSymlinks(options.Dir))
	if l.updateLock, err = lease.OpenFileLock(options.LockDir, name+"-update"); err == nil {
		l.outputLock, err = lease.OpenFileLock(options.LockDir, name+"-outputs")
	}
	if err != nil {
		return fmt.Errorf("lock directory %s: %w", options.LockDir, err)
	}
	if err := l.waitWithNotice(ctx, l.updateLock.LockExclusive); err != nil {
		return err
	}
	return l.outputLock.LockShared(ctx)
}

// acquireWriteAccess waits until no other run is using the outputs. It is valid only during an update.
func (l *checkoutLocks) acquireWriteAccess(ctx context.Context) error {
	if l.outputLock == nil || l.hasWriteAccess {
		return nil
	}
	err := l.waitWithNotice(ctx, l.outputLock.LockExclusive)
	l.hasWriteAccess = err == nil
	return err
}

// endUpdate leaves the outputs locked for reading.
func (l *checkoutLocks) endUpdate() {
	if l.hasWriteAccess {
		// This cannot block, since an exclusive lock requires updateLock.
		_ = l.outputLock.LockShared(context.Background())
		l.hasWriteAccess = false
	}
	l.updateLock.Close()
	l.updateLock = nil
}

func (l *checkoutLocks) waitWithNotice(ctx context.Context, acquireLock func(context.Context) error) error {
	defer time.AfterFunc(waitNoticeDelay, l.onLongWait).Stop()
	return acquireLock(ctx)
}

func (l *checkoutLocks) close() {
	l.outputLock.Close()
	l.updateLock.Close()
	*l = checkoutLocks{}
}
