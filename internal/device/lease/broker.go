package lease

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// EnvVar is the environment variable that lists the IDs of the leases that a process inherits.
const EnvVar = "GPURUN_LEASES"

// LocalLockPrefix starts the name of a lock that is not published to other runs.
const LocalLockPrefix = "local "

// PollInterval is the interval at which to call Admit while NeedsPolling is true.
const PollInterval = 10 * time.Millisecond

// pendingRecordTTL is how long other runs honor a pending record that is not renewed.
const pendingRecordTTL = time.Second

// A Broker admits the requests of a Pool in coordination with the other runs on the host.
type Broker struct {
	*Pool
	lockTable       *LockTable // nil if the run does not coordinate with other runs
	isLockTableBusy bool       // the latest Admit could not lock lockTable
	runID           string     // the prefix of this run's record IDs
	sequenceNumber  int        // the suffix of the latest record ID
	activeRecords   map[*Request]*Record
	otherRunRecords []Record // as of the latest Admit
	// releasedOrphans has the IDs of the orphaned records whose memory has been released.
	releasedOrphans map[string]bool

	blockedRequest *Request // the request that is blocked by other runs, or nil
	blockedSince   time.Time
	blockingJobs   []string // the jobs of other runs that block it
}

// NewBroker returns a broker for pool. lockTable may be nil.
func NewBroker(pool *Pool, lockTable *LockTable) *Broker {
	return &Broker{
		Pool: pool, lockTable: lockTable, runID: rand.Text()[:12], activeRecords: map[*Request]*Record{},
		releasedOrphans: map[string]bool{},
	}
}

// Admit grants the requests that can start now, and publishes every change since the previous call.
func (b *Broker) Admit() (grantedRequests []*Request, err error) {
	if b.lockTable == nil {
		return b.Pool.Admit(), nil
	}
	err = b.lockTable.Update(func(otherRunRecords []Record) []*Record {
		now := time.Now()
		otherRunRecords = slices.DeleteFunc(otherRunRecords, func(record Record) bool {
			return b.canIgnoreRecord(record, now)
		})
		otherRunRecords = b.dropReleasedOrphans(otherRunRecords)
		b.otherRunRecords = otherRunRecords
		b.SetOtherRunLeases(otherRunRecords)
		grantedRequests = b.Pool.Admit()
		for _, r := range grantedRequests {
			b.activeRecords[r] = b.newRecord(r, r.GrantedShares)
		}
		localRecords := b.listSharedRecords()
		pendingRecord := b.renewPendingRecord(otherRunRecords, now)
		if pendingRecord != nil {
			localRecords = append(localRecords, pendingRecord)
		}
		return localRecords
	})
	b.isLockTableBusy = errors.Is(err, ErrBusy)
	if b.isLockTableBusy {
		return nil, nil
	}
	return grantedRequests, err
}

// canIgnoreRecord reports whether another run's record is pending, and has expired or is newer than b.blockedSince. The
// run that has waited longest has priority.
func (b *Broker) canIgnoreRecord(record Record, now time.Time) bool {
	if !record.isPending() {
		return false
	}
	isExpired := record.ExpiryTime.Before(now)
	isNewer := b.blockedRequest != nil && !record.WaitingSince.Before(b.blockedSince)
	return isExpired || isNewer
}

// listSharedRecords returns the records of this run that include a device or a non-local lock.
func (b *Broker) listSharedRecords() []*Record {
	var sharedRecords []*Record
	for _, record := range b.activeRecords {
		if len(record.Locks) > 0 || len(record.Devices) > 0 {
			sharedRecords = append(sharedRecords, record)
		}
	}
	return sharedRecords
}

func (b *Broker) newRecord(r *Request, shares []Share) *Record {
	b.sequenceNumber++
	record := &Record{
		ID: fmt.Sprint(b.runID, "-", b.sequenceNumber), Description: r.Description, MemoryBytes: map[string]int64{},
	}
	record.BaselineBytes = map[string]int64{}
	for _, lock := range r.Locks {
		if !strings.HasPrefix(lock, LocalLockPrefix) {
			record.Locks = append(record.Locks, lock)
		}
	}
	for _, share := range shares {
		device := &b.devices[share.DeviceIndex]
		key := device.Key
		if device.reading.Measured {
			record.BaselineBytes[key] = device.measureBaseline()
		}
		record.Devices = append(record.Devices, key)
		record.MemoryBytes[key] = share.MemoryBytes
		record.IsExclusive = record.IsExclusive || share.IsExclusive
		record.PrefersExclusive = share.PrefersExclusive
	}
	return record
}

// renewPendingRecord updates blockedRequest, and returns the record that reserves its resources against other runs. It
// returns nil if no request is blocked.
func (b *Broker) renewPendingRecord(otherRunRecords []Record, now time.Time) *Record {
	r, devices := b.FindBlockedRequest()
	if r != b.blockedRequest {
		b.blockedRequest = r
		b.blockedSince = now
	}
	b.blockingJobs = nil
	if r == nil {
		return nil
	}
	shares := make([]Share, len(devices))
	for i, deviceIndex := range devices {
		shares[i] = Share{DeviceIndex: deviceIndex, IsExclusive: true}
	}
	pendingRecord := b.newRecord(r, shares)
	pendingRecord.WaitingSince = b.blockedSince
	pendingRecord.ExpiryTime = now.Add(pendingRecordTTL)
	for _, record := range otherRunRecords {
		hasConflict := hasCommonElement(record.Locks, pendingRecord.Locks) ||
			hasCommonElement(record.Devices, pendingRecord.Devices)
		if hasConflict && !record.isPending() {
			b.blockingJobs = append(b.blockingJobs, record.Description)
		}
	}
	return pendingRecord
}

// Release ends the lease of r. The next Admit publishes the change.
func (b *Broker) Release(r *Request) {
	b.Pool.Release(r)
	delete(b.activeRecords, r)
}

// LookupLeaseID returns the ID of the lease of r for EnvVar, or "" if the lease is not published.
func (b *Broker) LookupLeaseID(r *Request) string {
	if record := b.activeRecords[r]; record != nil {
		return record.ID
	}
	return ""
}

// MayBeLeasedByOtherRuns reports whether another run had a lease on the device with key at the latest Admit. It also
// returns true if the lock table was busy.
func (b *Broker) MayBeLeasedByOtherRuns(key string) bool {
	leasesDevice := func(record Record) bool { return !record.isPending() && slices.Contains(record.Devices, key) }
	return b.isLockTableBusy || slices.ContainsFunc(b.otherRunRecords, leasesDevice)
}

// NeedsPolling reports whether the next grant may be blocked by another run, whose releases only Admit can detect.
func (b *Broker) NeedsPolling() bool { return b.isLockTableBusy || b.blockedRequest != nil }

// BlockedRequest returns the request that is blocked by other runs, the start of its wait, and the blocking jobs.
func (b *Broker) BlockedRequest() (r *Request, blockedSince time.Time, blockingJobs []string) {
	return b.blockedRequest, b.blockedSince, b.blockingJobs
}

// Close releases every lease of the run.
func (b *Broker) Close() {
	if b.lockTable != nil {
		b.lockTable.Close()
	}
}
