package lease

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"
)

func newTestBroker(t *testing.T, dir string, inheritedIDs ...string) *Broker {
	t.Helper()
	lockTable, err := OpenLockTable(dir, inheritedIDs)
	if err != nil {
		t.Fatal(err)
	}
	broker := NewBroker(NewPool([]Device{{Key: "gpu", MemoryBytes: 16 * gib}}, 4, 0), lockTable)
	t.Cleanup(broker.Close)
	return broker
}

func submitRequest(b *Broker, memoryBytes int64) *Request {
	r := &Request{DeviceCount: 1, EligibleDevices: []int{0}, MemoryBytes: memoryBytes}
	b.Submit(r)
	return r
}

func assertGrantCount(t *testing.T, b *Broker, want int) {
	t.Helper()
	grantedRequests, err := b.Admit()
	if err != nil || len(grantedRequests) != want {
		t.Fatalf("%d grants, want %d (%v)", len(grantedRequests), want, err)
	}
}

func TestRunsShareDeviceByDeclaredMemory(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "locks")
	firstBroker := newTestBroker(t, dir)
	secondBroker := newTestBroker(t, dir)
	submitRequest(firstBroker, 10*gib)
	assertGrantCount(t, firstBroker, 1)
	submitRequest(secondBroker, 6*gib)
	submitRequest(secondBroker, 6*gib)
	assertGrantCount(t, secondBroker, 1)
	firstBroker.Close()
	assertGrantCount(t, secondBroker, 1)
	info, err := os.Stat(dir)
	if err != nil {
		t.Fatal(err)
	}
	if runtime.GOOS != "windows" && info.Mode() != os.ModeDir|os.ModeSticky|0o777 {
		t.Errorf("other users cannot share a directory with the mode %v", info.Mode())
	}
}

func TestBusyRunYieldsToWaitingRun(t *testing.T) {
	dir := t.TempDir()
	busyBroker := newTestBroker(t, dir)
	waitingBroker := newTestBroker(t, dir)
	grantedRequest := submitRequest(busyBroker, 0)
	submitRequest(busyBroker, 0)
	assertGrantCount(t, busyBroker, 1)
	submitRequest(waitingBroker, 0)
	assertGrantCount(t, waitingBroker, 0)

	// A nested run that inherits the lease is blocked by neither of the other runs.
	nestedBroker := newTestBroker(t, dir, busyBroker.LookupLeaseID(grantedRequest))
	submitRequest(nestedBroker, 0)
	assertGrantCount(t, nestedBroker, 1)
	nestedBroker.Close()

	assertGrantCount(t, waitingBroker, 0)
	busyBroker.Release(grantedRequest)
	assertGrantCount(t, busyBroker, 0)
	assertGrantCount(t, waitingBroker, 1)
}

func TestOrphanedLeasePersistsUntilMemoryIsReleased(t *testing.T) {
	const baselineBytes = gib / 2
	for name, isMeasured := range map[string]bool{"test run": true, "gpurun exec": false} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			killedBroker := newTestBroker(t, dir)
			killedBroker.SetReading(0, Reading{Measured: isMeasured, UnreservedBytes: baselineBytes})
			killedBroker.Submit(&Request{
				DeviceCount: 1, EligibleDevices: []int{0}, NeedsExclusiveDevices: true, Locks: []string{"group g"},
			})
			assertGrantCount(t, killedBroker, 1)
			// The kernel closes the files of a killed process, but does not remove them.
			_ = killedBroker.lockTable.lockFile.Close()

			waitingBroker := newTestBroker(t, dir)
			waitingBroker.SetReading(0, Reading{
				Measured: true, UnreservedBytes: baselineBytes + 10*gib, UnattributedBytes: baselineBytes,
			})
			submitRequest(waitingBroker, 0)
			assertGrantCount(t, waitingBroker, 0)
			waitingBroker.Submit(&Request{SlotCount: 1, Locks: []string{"group g"}})
			assertGrantCount(t, waitingBroker, 1)
			waitingBroker.SetReading(0, Reading{
				Measured: true, UnreservedBytes: baselineBytes, UnattributedBytes: baselineBytes,
			})
			assertGrantCount(t, waitingBroker, 1)

			// Memory that is allocated later is not attributed to the killed run.
			waitingBroker.SetReading(0, Reading{
				Measured: true, UnreservedBytes: baselineBytes + 2*gib, UnattributedBytes: baselineBytes,
			})
			submitRequest(waitingBroker, gib)
			assertGrantCount(t, waitingBroker, 1)
		})
	}
}

func TestOrphanedLeaseExpires(t *testing.T) {
	dir := t.TempDir()
	killedBroker := newTestBroker(t, dir)
	submitRequest(killedBroker, 0)
	assertGrantCount(t, killedBroker, 1)
	_ = killedBroker.lockTable.lockFile.Close()
	lockFilePath := filepath.Join(dir, killedBroker.lockTable.lockFileName)
	if err := os.Chtimes(lockFilePath, time.Time{}, time.Now().Add(-2*orphanTimeout)); err != nil {
		t.Fatal(err)
	}
	waitingBroker := newTestBroker(t, dir)
	waitingBroker.SetReading(0, Reading{Measured: true, UnreservedBytes: 10 * gib})
	submitRequest(waitingBroker, 0)
	assertGrantCount(t, waitingBroker, 1)
	if _, err := os.Stat(lockFilePath); !os.IsNotExist(err) {
		t.Errorf("the expired file was not removed: %v", err)
	}
}
