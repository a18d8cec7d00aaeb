package lease

// This file checks whether a device has capacity for a request, and selects the devices of a lease.

import (
	"cmp"
	"slices"
)

// MaxLeasesPerDevice limits how many jobs with declared memory share a device.
const MaxLeasesPerDevice = 16

// A Device is one physical resource, which several backends may expose.
type Device struct {
	Key         string
	MemoryBytes int64 // 0 when unknown
	IsExclusive bool  // supports only one process at a time
	IsSoftware  bool  // has no dedicated memory

	reading       Reading
	externalBytes int64 // memory used by processes without a lease
	isDisabled    bool
	// ignoresUnattributed is true if reading.UnattributedBytes counts as free.
	ignoresUnattributed bool
	localUsage          usage // this pool's leases
	otherRunUsage       usage // other runs' leases
	isReservedForOldest bool
}

// A Reading is the latest measurement of a device's memory.
type Reading struct {
	// Measured is false if the device does not report its memory usage, or has stopped reporting it.
	Measured bool
	// UnreservedBytes is the memory in use beyond the reservations of this pool's leases.
	UnreservedBytes int64
	// UnattributedBytes is the memory in use that belongs to no process in the driver's list, or 0 if there is no list.
	UnattributedBytes int64
}

// A usage is the sum of a set of shares of one device.
type usage struct {
	leaseCount  int
	memoryBytes int64
	isExclusive bool
	// preferExclusiveBytes has the MemoryBytes of each share with PrefersExclusive.
	preferExclusiveBytes []int64
}

func (u *usage) add(share Share) {
	u.leaseCount++
	u.memoryBytes += share.MemoryBytes
	u.isExclusive = u.isExclusive || share.IsExclusive
	if share.PrefersExclusive {
		u.preferExclusiveBytes = append(u.preferExclusiveBytes, share.MemoryBytes)
	}
}

func (u *usage) remove(share Share) {
	u.leaseCount--
	u.memoryBytes -= share.MemoryBytes
	u.isExclusive = false // An exclusive lease is the only lease on its device.
	if share.PrefersExclusive {
		index := slices.Index(u.preferExclusiveBytes, share.MemoryBytes)
		u.preferExclusiveBytes = slices.Delete(u.preferExclusiveBytes, index, index+1)
	}
}

func (d *Device) countLeases() int { return d.localUsage.leaseCount + d.otherRunUsage.leaseCount }

// computeCapacity returns the bytes that are available to leases in total.
func (d *Device) computeCapacity() int64 { return max(0, d.MemoryBytes-d.externalBytes) }

// computeFreeBytes returns the memory that is neither in use nor reserved.
func (d *Device) computeFreeBytes() int64 {
	return d.MemoryBytes - d.localUsage.memoryBytes -
		max(d.externalBytes+d.otherRunUsage.memoryBytes, d.computeUnreservedBytes())
}

// computeUnreservedBytes returns the memory in use that is not available to this pool's leases.
func (d *Device) computeUnreservedBytes() int64 {
	if d.ignoresUnattributed {
		return max(0, d.reading.UnreservedBytes-d.reading.UnattributedBytes)
	}
	return d.reading.UnreservedBytes
}

// updateExternalBytes estimates the memory of external processes. The value is exact only while d has no lease.
func (d *Device) updateExternalBytes() {
	if d.countLeases() == 0 {
		d.externalBytes = d.computeUnreservedBytes()
	} else {
		d.externalBytes = min(d.externalBytes, d.computeUnreservedBytes())
	}
}

// fitsIdleDevice reports whether r would fit on d if d had no lease.
func (r *Request) fitsIdleDevice(d *Device) bool {
	return !d.isDisabled && (r.MemoryBytes == 0 || d.MemoryBytes == 0 || r.MemoryBytes <= d.computeCapacity())
}

func (p *Pool) countDevices(indexes []int, matches func(*Device) bool) int {
	matchCount := 0
	for _, i := range indexes {
		if matches(&p.devices[i]) {
			matchCount++
		}
	}
	return matchCount
}

// isFull reports whether d can accept no further lease of any size.
func (p *Pool) isFull(d *Device) bool {
	return d.isDisabled || d.localUsage.isExclusive || d.otherRunUsage.isExclusive ||
		p.maxJobsPerDevice > 0 && d.countLeases() >= p.maxJobsPerDevice
}

// IsContended reports whether concurrentBytes, the memory of concurrent processes, is a large enough fraction of
// capacityBytes to be a possible cause of a failure.
func IsContended(concurrentBytes, capacityBytes int64) bool { return concurrentBytes > capacityBytes/4 }

// defaultReservationBytes is reserved for a job that has never been measured. It covers a context and small tests.
const defaultReservationBytes = 1 << 30

// EstimateReservation returns the bytes to reserve for a job with no declared size. expectedBytes is 0 if unknown.
func EstimateReservation(expectedBytes, capacityBytes int64, maxJobsPerDevice int) int64 {
	return cmp.Or(expectedBytes, min(defaultReservationBytes, capacityBytes/int64(max(4, maxJobsPerDevice))), 1)
}

// computeShare returns the share of d that r would be granted.
func (p *Pool) computeShare(d *Device, r *Request) Share {
	switch {
	case r.NeedsExclusiveDevices || r.NeedsExclusivePool || d.IsExclusive || p.maxJobsPerDevice == 1:
		return Share{MemoryBytes: r.MemoryBytes, IsExclusive: true}
	case r.MemoryBytes > 0 && d.MemoryBytes > 0:
		return Share{MemoryBytes: r.MemoryBytes}
	case d.IsSoftware:
		return Share{}
	case d.reading.Measured && d.MemoryBytes > 0:
		return Share{
			MemoryBytes:      EstimateReservation(r.ExpectedBytes, d.computeCapacity(), p.maxJobsPerDevice),
			PrefersExclusive: r.PrefersExclusive,
		}
	case p.maxJobsPerDevice == 0:
		return Share{MemoryBytes: r.MemoryBytes, IsExclusive: true}
	}
	// maxJobsPerDevice lets jobs of unknown size share d. Each reserves an equal fraction, so that the memory
	// accounting remains valid for declared sizes.
	return Share{MemoryBytes: d.computeCapacity() / int64(p.maxJobsPerDevice)}
}

// deviceHasCapacity reports whether r could be granted a share of d now.
func (p *Pool) deviceHasCapacity(d *Device, r *Request) bool {
	if p.isFull(d) || (d.isReservedForOldest && r != p.oldestBlockedRequest) || !r.fitsIdleDevice(d) {
		return false
	}
	if d.countLeases() == 0 {
		return true
	}
	if !p.allowsAnotherLease(d, r) {
		return false
	}
	share := p.computeShare(d, r)
	return !share.IsExclusive &&
		(d.MemoryBytes == 0 || share.MemoryBytes <= d.computeFreeBytes() && !d.wouldCauseContention(share))
}

// allowsAnotherLease applies the default limits, which are in effect if maxJobsPerDevice is 0.
func (p *Pool) allowsAnotherLease(d *Device, r *Request) bool {
	switch {
	case p.maxJobsPerDevice > 0:
		return true
	case r.MemoryBytes > 0:
		return d.countLeases() < MaxLeasesPerDevice
	case p.needsSlotToShare(d, r) && p.usedSlotCount+1+p.countReservedSlots(r) > p.slotCount:
		return false
	}
	return d.localUsage.leaseCount < p.slotCount
}

// needsSlotToShare reports whether r consumes a slot, as it would under go test -p. The first process on a device needs
// none, so that a lack of slots never leaves a device idle.
func (p *Pool) needsSlotToShare(d *Device, r *Request) bool {
	return r.SlotCount == 0 && r.MemoryBytes == 0 && p.maxJobsPerDevice == 0 && d.localUsage.leaseCount > 0
}

// wouldCauseContention reports whether adding newShare would cause memory contention for any share with
// PrefersExclusive, including newShare.
func (d *Device) wouldCauseContention(newShare Share) bool {
	usedBytes := d.computeCapacity() - d.computeFreeBytes()
	isContended := func(shareBytes int64) bool {
		return IsContended(usedBytes+newShare.MemoryBytes-shareBytes, d.computeCapacity())
	}
	return newShare.PrefersExclusive && isContended(newShare.MemoryBytes) ||
		slices.ContainsFunc(d.localUsage.preferExclusiveBytes, isContended) ||
		slices.ContainsFunc(d.otherRunUsage.preferExclusiveBytes, isContended)
}

// selectDevices selects the devices for r among those that satisfy isEligible, preferring the least loaded.
func (p *Pool) selectDevices(r *Request, isEligible func(*Device) bool) []int {
	var candidates []int
	for _, i := range r.EligibleDevices {
		if isEligible(&p.devices[i]) {
			candidates = append(candidates, i)
		}
	}
	slices.SortStableFunc(candidates, func(a, b int) int { return compareLoad(&p.devices[a], &p.devices[b]) })
	selectedDevices := candidates[:min(r.DeviceCount, len(candidates))]
	slices.Sort(selectedDevices)
	return selectedDevices
}

// compareLoad compares external memory in whole GiB, so that the driver's small allocations do not reorder idle
// devices.
func compareLoad(a, b *Device) int {
	return cmp.Or(cmp.Compare(a.countLeases(), b.countLeases()), cmp.Compare(a.externalBytes>>30, b.externalBytes>>30))
}
