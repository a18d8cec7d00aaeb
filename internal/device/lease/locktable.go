package lease

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// A Record is the serialized form of a lease, which the other runs on the host read.
type Record struct {
	ID          string           `json:"id"`
	Description string           `json:"what"`
	Locks       []string         `json:"locks,omitempty"`
	Devices     []string         `json:"devices,omitempty"`
	MemoryBytes map[string]int64 `json:"memory,omitempty"`
	IsExclusive bool             `json:"whole,omitempty"`
	// PrefersExclusive is copied from the Request.
	PrefersExclusive bool `json:"avoids_crowds,omitempty"`

	// BaselineBytes has, for each measured device, the memory in use that belonged to no lease when this one was
	// granted.
	BaselineBytes map[string]int64 `json:"baseline,omitempty"`

	// WaitingSince and ExpiryTime are set only for a pending request. Its record expires unless it is renewed, so that
	// a suspended run does not block other runs.
	WaitingSince time.Time `json:"wanted_since,omitzero"`
	ExpiryTime   time.Time `json:"wanted_until,omitzero"`

	encodedJSON []byte // cached, because every update rewrites the record
	isOrphaned  bool   // the owning run has terminated
}

func (record Record) isPending() bool { return !record.WaitingSince.IsZero() }

const (
	lockFilePrefix   = "run-"
	maxLockFileBytes = 1 << 20
)

type lockMode int

const (
	sharedLock lockMode = iota
	exclusiveLock
)

// ErrBusy means that another run is updating the lock table. The caller should retry.
var ErrBusy = errors.New("the lock directory is busy")

// A LockTable shares lease records between runs. Each run has one lock file in a directory that is shared by all users
// of the host.
//
// A run writes only to the file that it created, so it never follows another user's symbolic link. It holds a lock on
// that file. An unlocked file belongs to a terminated run, and its records expire after orphanTimeout.
type LockTable struct {
	root         *os.Root
	mutexFile    *os.File // locked for the duration of each Update
	lockFileName string
	lockFile     *os.File
	inheritedIDs []string
	// lastAliveTimes has the time at which each other run's lock file was last found locked.
	lastAliveTimes map[string]time.Time
}

// OpenLockTable opens or creates the lock directory dir. inheritedIDs are the leases that this process inherits.
// Waiting for them would deadlock.
func OpenLockTable(dir string, inheritedIDs []string) (*LockTable, error) {
	if err := os.MkdirAll(filepath.Dir(dir), 0o777); err != nil {
		return nil, err
	}
	// The directory usually exists already. If it is still missing, Lstat returns the error.
	mkdirErr := os.Mkdir(dir, 0o777)
	created := mkdirErr == nil
	pathInfo, err := os.Lstat(dir)
	if err != nil {
		return nil, err
	}
	if !pathInfo.IsDir() {
		return nil, fmt.Errorf("%s is a link or a file, not a directory", dir)
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	if rootInfo, err := root.Stat("."); err != nil || !os.SameFile(pathInfo, rootInfo) {
		return nil, errors.Join(fmt.Errorf("%s was replaced while it was being opened", dir), root.Close())
	}
	mutexFile, err := openMutexFile(root, created)
	if err != nil {
		return nil, errors.Join(err, root.Close())
	}
	return &LockTable{
		root: root, mutexFile: mutexFile, inheritedIDs: inheritedIDs, lastAliveTimes: map[string]time.Time{},
	}, nil
}

// Update calls computeRecords with the records of the other runs, and publishes its result. Updates are mutually
// exclusive across runs.
func (l *LockTable) Update(computeRecords func(otherRunRecords []Record) (encodedRecords []*Record)) error {
	locked, err := tryLock(l.mutexFile, exclusiveLock)
	if err != nil {
		return err
	}
	if !locked {
		return ErrBusy
	}
	defer unlock(l.mutexFile)
	if l.lockFile == nil {
		if err := l.createLockFile(); err != nil {
			return err
		}
	}
	otherRunRecords, err := l.readOtherRunRecords()
	if err != nil {
		return err
	}
	var encodedRecords [][]byte
	for _, record := range computeRecords(otherRunRecords) {
		if record.encodedJSON == nil {
			record.encodedJSON, _ = json.Marshal(record)
		}
		encodedRecords = append(encodedRecords, record.encodedJSON)
	}
	// A reader stops at the end of the JSON value, so the file need not be truncated.
	_, err = l.lockFile.WriteAt(fmt.Appendf(nil, "[%s]", bytes.Join(encodedRecords, []byte(","))), 0)
	return err
}

func (l *LockTable) createLockFile() error {
	name := lockFilePrefix + rand.Text()
	lockFile, err := l.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	l.lockFileName = name
	l.lockFile = lockFile
	_, err = tryLock(lockFile, exclusiveLock)
	// The umask may have removed read permission for other users.
	return errors.Join(err, lockFile.Chmod(0o644))
}

func (l *LockTable) readOtherRunRecords() ([]Record, error) {
	dir, err := l.root.Open(".")
	if err != nil {
		return nil, err
	}
	defer func() { _ = dir.Close() }()
	names, err := dir.Readdirnames(0)
	var otherRunRecords []Record
	for _, name := range names {
		if strings.HasPrefix(name, lockFilePrefix) && name != l.lockFileName {
			otherRunRecords = append(otherRunRecords, l.readLockFile(name)...)
		}
	}
	return l.excludeInheritedLeases(otherRunRecords), err
}

// excludeInheritedLeases removes the records that must not block a nested run: the inherited leases, other leases'
// shares of their devices, and all pending records.
func (l *LockTable) excludeInheritedLeases(otherRunRecords []Record) []Record {
	isNested := false
	var inheritedDevices []string
	for _, record := range otherRunRecords {
		if slices.Contains(l.inheritedIDs, record.ID) {
			isNested = true
			inheritedDevices = append(inheritedDevices, record.Devices...)
		}
	}
	if !isNested {
		return otherRunRecords
	}
	isInherited := func(device string) bool { return slices.Contains(inheritedDevices, device) }
	var filteredRecords []Record
	for _, record := range otherRunRecords {
		if !slices.Contains(l.inheritedIDs, record.ID) && !record.isPending() {
			record.Devices = slices.DeleteFunc(record.Devices, isInherited)
			filteredRecords = append(filteredRecords, record)
		}
	}
	return filteredRecords
}

func (l *LockTable) readLockFile(name string) []Record {
	info, err := l.root.Lstat(name)
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	lockFile, err := l.root.OpenFile(name, os.O_RDONLY|nonBlockingFlag, 0)
	if err != nil {
		return nil
	}
	defer func() { _ = lockFile.Close() }()
	var records []Record
	_ = json.NewDecoder(io.LimitReader(lockFile, maxLockFileBytes)).Decode(&records)
	// A running owner holds the lock on its file.
	if isOwnerDead, _ := tryLock(lockFile, sharedLock); !isOwnerDead {
		l.lastAliveTimes[name] = time.Now()
		return records
	}
	unlock(lockFile)
	// A test run writes its lock file several times per second, so the modification time approximates its exit time.
	isRecent := func(timestamp time.Time) bool { return time.Since(timestamp).Abs() < orphanTimeout }
	records = selectOrphans(records)
	if len(records) > 0 && (isRecent(info.ModTime()) || isRecent(l.lastAliveTimes[name])) {
		return records
	}
	_ = l.root.Remove(name) // This fails, harmlessly, for another user's file.
	return nil
}

// Close releases every lease of the run, and removes its lock file.
func (l *LockTable) Close() {
	if l.lockFile != nil {
		_ = l.lockFile.Close()
		_ = l.root.Remove(l.lockFileName)
	}
	_ = l.mutexFile.Close()
	_ = l.root.Close()
}
