// Package lease decides which jobs may start. A lease is a job's reservation of devices, slots and named locks. They
// are granted atomically, so a waiting job holds no resources.
//
// Pool schedules the requests of one run, without I/O. LockTable shares the leases with the other runs on the host, and
// Broker combines the two.
package lease

import (
	"encoding/binary"
	"fmt"
	"slices"
	"sort"
)

// A Request is the resources that one job needs in order to start.
type Request struct {
	Description           string  // identifies the job in messages
	Priority              float64 // higher values are granted first
	SlotCount             int     // at least 1 for a job without a device
	Locks                 []string
	DeviceCount           int
	EligibleDevices       []int // indexes of the devices that meet the job's requirements
	MemoryBytes           int64 // per device; 0 if undeclared
	NeedsExclusiveDevices bool  // shares no device, regardless of the limits
	NeedsExclusivePool    bool  // no other job of this pool may run concurrently

	// ExpectedBytes is the estimated memory of a job with no declared size, or 0 if unknown. It limits which jobs may
	// share the device, and never blocks the job from a device that has no lease.
	ExpectedBytes int64
	// PrefersExclusive is true if such a job is likely to fail or skip a test, so that memory contention would cause an
	// exclusive rerun.
	PrefersExclusive bool

	GrantedShares    []Share // set while the lease is held
	grantedSlotCount int

	class           *requestClass
	bypassCount     int   // how many later requests were granted a resource that this one needs
	reservedDevices []int // the devices that are reserved for this request while it is starving
}

// A requestClass represents all requests for the same slots and devices. If one of them lacks capacity, all do, so a
// pass over the queue checks each class once.
type requestClass struct{ lastRejectedPass int }

// A Share is the part of one device that a lease reserves.
type Share struct {
	DeviceIndex      int
	MemoryBytes      int64
	IsExclusive      bool
	PrefersExclusive bool
}

// A Pool is the state of one run's slots, locks and devices.
type Pool struct {
	devices          []Device
	slotCount        int
	maxJobsPerDevice int

	queue                []*Request // in descending order of Priority
	deviceWaiterCount    int        // queued requests that need a device
	slotWaiterCount      int        // queued requests that need no device
	oldestBlockedRequest *Request   // protected from starvation
	classes              map[string]*requestClass
	passCount            int // number of passes over the queue

	leaseCount          int
	usedSlotCount       int
	isExclusivelyLeased bool            // the only lease has NeedsExclusivePool
	localLocks          map[string]bool // held by this pool's leases
	otherRunLocks       map[string]bool // held by other runs' leases
}

// NewPool returns a pool with no leases. If maxJobsPerDevice is 0, the limit depends on slotCount and on whether the
// device's memory is measured.
func NewPool(devices []Device, slotCount, maxJobsPerDevice int) *Pool {
	return &Pool{
		devices:          slices.Clone(devices),
		slotCount:        slotCount,
		maxJobsPerDevice: maxJobsPerDevice,
		localLocks:       map[string]bool{},
		classes:          map[string]*requestClass{},
	}
}

// Submit queues r after the requests of the same priority.
func (p *Pool) Submit(r *Request) {
	r.SlotCount = min(r.SlotCount, p.slotCount)
	r.bypassCount = 0
	r.reservedDevices = nil
	r.class = p.internClass(r)
	index := sort.Search(len(p.queue), func(i int) bool { return p.queue[i].Priority < r.Priority })
	p.queue = slices.Insert(p.queue, index, r)
	p.adjustWaiterCount(r, +1)
}

func (p *Pool) internClass(r *Request) *requestClass {
	key := fmt.Append(nil, r.SlotCount, r.DeviceCount, r.MemoryBytes, r.NeedsExclusiveDevices,
		r.NeedsExclusivePool, r.ExpectedBytes, r.PrefersExclusive)
	for _, deviceIndex := range r.EligibleDevices {
		key = binary.AppendUvarint(key, uint64(deviceIndex))
	}
	if p.classes[string(key)] == nil {
		p.classes[string(key)] = &requestClass{}
	}
	return p.classes[string(key)]
}

// Cancel removes r from the queue, if it is pending.
func (p *Pool) Cancel(r *Request) {
	if index := slices.Index(p.queue, r); index >= 0 {
		p.dequeue(index)
	}
}

func (p *Pool) dequeue(index int) {
	r := p.queue[index]
	if index == 0 {
		// The first request is the most common one to remove, and reslicing avoids copying the others.
		p.queue = p.queue[1:]
	} else {
		p.queue = slices.Delete(p.queue, index, index+1)
	}
	p.adjustWaiterCount(r, -1)
	if r == p.oldestBlockedRequest {
		p.oldestBlockedRequest = nil
	}
}

func (p *Pool) adjustWaiterCount(r *Request, delta int) {
	if r.DeviceCount > 0 {
		p.deviceWaiterCount += delta
	} else {
		p.slotWaiterCount += delta
	}
}

// PendingRequests returns the queue in descending order of Priority. The slice is valid until the queue changes.
func (p *Pool) PendingRequests() []*Request { return p.queue }

// HasDeviceWaiters reports whether any request in the queue needs a device.
func (p *Pool) HasDeviceWaiters() bool { return p.deviceWaiterCount > 0 }

// Release ends the lease of r.
func (p *Pool) Release(r *Request) {
	for _, share := range r.GrantedShares {
		p.devices[share.DeviceIndex].localUsage.remove(share)
	}
	for _, lock := range r.Locks {
		delete(p.localLocks, lock)
	}
	p.usedSlotCount -= r.grantedSlotCount
	p.leaseCount--
	p.isExclusivelyLeased = false
	r.GrantedShares = nil
}

// DisableDevice excludes a failed device from future leases.
func (p *Pool) DisableDevice(deviceIndex int) { p.devices[deviceIndex].isDisabled = true }

// SetReading records a measurement of a device, for the next Admit.
func (p *Pool) SetReading(deviceIndex int, reading Reading) { p.devices[deviceIndex].reading = reading }

// IsLeased reports whether any run has a lease or a pending record on the device.
func (p *Pool) IsLeased(deviceIndex int) bool { return p.devices[deviceIndex].countLeases() > 0 }

// SetOtherRunLeases replaces the leases of the other runs on the host.
func (p *Pool) SetOtherRunLeases(records []Record) {
	p.otherRunLocks = map[string]bool{}
	usageByKey := map[string]usage{}
	for _, record := range records {
		for _, lock := range record.Locks {
			p.otherRunLocks[lock] = true
		}
		for _, key := range record.Devices {
			totalUsage := usageByKey[key]
			totalUsage.add(Share{
				MemoryBytes: record.MemoryBytes[key], IsExclusive: record.IsExclusive,
				PrefersExclusive: record.PrefersExclusive,
			})
			usageByKey[key] = totalUsage
		}
	}
	for i := range p.devices {
		p.devices[i].otherRunUsage = usageByKey[p.devices[i].Key]
	}
}

// CountUsableDevices returns the number of r.EligibleDevices that are not disabled.
func (p *Pool) CountUsableDevices(r *Request) int {
	return p.countDevices(r.EligibleDevices, func(d *Device) bool { return !d.isDisabled })
}

// IsBlockedByExternalMemory reports whether r would not fit even without any lease, because external processes use the
// memory.
func (p *Pool) IsBlockedByExternalMemory(r *Request) bool {
	return p.countDevices(r.EligibleDevices, r.fitsIdleDevice) < r.DeviceCount
}

// IgnoreUnattributedMemory makes the memory that belongs to no listed process count as free on r's devices, if that is
// enough for r to fit. It reports whether it did.
//
// According to nvml.h, where a GPU is a NUMA node, as on GH200, the operating system retains the pages of a process
// that has exited, and they count as used.
func (p *Pool) IgnoreUnattributedMemory(r *Request) bool {
	wouldFit := func(d *Device) bool {
		deviceCopy := *d
		deviceCopy.ignoresUnattributed = true
		deviceCopy.updateExternalBytes()
		return r.fitsIdleDevice(&deviceCopy)
	}
	if p.countDevices(r.EligibleDevices, wouldFit) < r.DeviceCount {
		return false
	}
	for _, i := range r.EligibleDevices {
		p.devices[i].ignoresUnattributed = true
		p.devices[i].updateExternalBytes()
	}
	return true
}
