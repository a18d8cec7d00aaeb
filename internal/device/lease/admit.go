package lease

// This file decides which pending requests are granted. A later request may bypass a blocked one, so that no resource
// is idle. Once the oldest blocked request has been bypassed MaxBypassCount times, its resources are reserved for it.

import (
	"math"
	"slices"
)

// noFreeDevice is the result of findMaxFreeBytes when every device is full.
const noFreeDevice = -1

// Admit grants every pending request that can start now, and returns them.
func (p *Pool) Admit() []*Request {
	for i := range p.devices {
		p.devices[i].updateExternalBytes()
	}
	var grantedRequests []*Request
	switch {
	case p.oldestBlockedRequest != nil && p.IsBlockedByExternalMemory(p.oldestBlockedRequest):
		// Reserving devices cannot help a request that is blocked by the memory of external processes.
		p.oldestBlockedRequest = nil
	case p.isStarving() && p.canGrant(p.oldestBlockedRequest):
		grantedRequests = append(grantedRequests, p.grantRequest(slices.Index(p.queue, p.oldestBlockedRequest)))
	}
	p.reserveDevicesForOldest()
	maxFreeBytes := p.findMaxFreeBytes()
	p.passCount++
	for index := 0; index < len(p.queue) && p.canGrantMore(maxFreeBytes); {
		r := p.queue[index]
		if p.lacksCapacity(r, maxFreeBytes) {
			r.class.lastRejectedPass = p.passCount
		} else if p.areLocksFree(r) && !p.delaysOldest(r) {
			wasStarving := p.isStarving()
			grantedRequests = append(grantedRequests, p.grantRequest(index))
			if wasStarving && !p.isStarving() {
				// The reservation has ended, so the requests that it blocked need a new pass.
				index = 0
				p.passCount++
			}
			p.reserveDevicesForOldest()
			maxFreeBytes = p.findMaxFreeBytes()
			continue
		}
		if p.oldestBlockedRequest == nil && !r.NeedsExclusivePool && !p.IsBlockedByExternalMemory(r) {
			p.oldestBlockedRequest = r
		}
		index++
	}
	return grantedRequests
}

// canGrantMore lets a pass over the queue end early once no request can be granted.
func (p *Pool) canGrantMore(maxFreeBytes int64) bool {
	canGrantSlot := p.slotWaiterCount > 0 && p.usedSlotCount < p.slotCount
	canGrantDevice := p.deviceWaiterCount > 0 && maxFreeBytes != noFreeDevice
	return !p.isExclusivelyLeased && (canGrantSlot || canGrantDevice)
}

// lacksCapacity is the negation of hasCapacity, with two fast paths for a long queue.
func (p *Pool) lacksCapacity(r *Request, maxFreeBytes int64) bool {
	// Within a pass, capacity only decreases, except for the devices reserved for oldestBlockedRequest.
	if r.class.lastRejectedPass == p.passCount && r != p.oldestBlockedRequest {
		return true
	}
	if r.DeviceCount > 0 && r.MemoryBytes > maxFreeBytes {
		return true
	}
	return !p.hasCapacity(r)
}

// findMaxFreeBytes returns the maximum memory that a request could get on one device, or noFreeDevice.
func (p *Pool) findMaxFreeBytes() int64 {
	maxBytes := int64(noFreeDevice)
	for i := range p.devices {
		d := &p.devices[i]
		if p.isFull(d) {
			continue
		}
		if d.MemoryBytes == 0 {
			return math.MaxInt64
		}
		maxBytes = max(maxBytes, 0, d.computeFreeBytes())
	}
	return maxBytes
}

// isStarving reports whether oldestBlockedRequest has been bypassed at least MaxBypassCount times.
func (p *Pool) isStarving() bool {
	return p.oldestBlockedRequest != nil && p.oldestBlockedRequest.bypassCount >= p.MaxBypassCount()
}

// MaxBypassCount returns how many later requests may take resources that the oldest blocked request needs.
func (p *Pool) MaxBypassCount() int { return 2 * (len(p.devices) + 1) }

// reserveDevicesForOldest marks the devices that only the starving request may lease.
func (p *Pool) reserveDevicesForOldest() {
	for i := range p.devices {
		p.devices[i].isReservedForOldest = false
	}
	// While the request waits for a lock, reserved devices would be idle.
	if !p.isStarving() || !p.areLocksFree(p.oldestBlockedRequest) {
		return
	}
	request := p.oldestBlockedRequest
	if p.countDevices(request.reservedDevices, request.fitsIdleDevice) < request.DeviceCount {
		request.reservedDevices = p.selectDevices(request, request.fitsIdleDevice)
	}
	for _, i := range request.reservedDevices {
		p.devices[i].isReservedForOldest = true
	}
}

// delaysOldest reports whether r would take a lock or a slot that a starving request needs.
func (p *Pool) delaysOldest(r *Request) bool {
	if r == p.oldestBlockedRequest || !p.isStarving() {
		return false
	}
	if hasCommonElement(r.Locks, p.oldestBlockedRequest.Locks) {
		return true
	}
	return r.SlotCount > 0 && p.usedSlotCount+r.SlotCount+p.countReservedSlots(r) > p.slotCount
}

// countReservedSlots returns the number of slots that are reserved for a starving request and unavailable to r.
func (p *Pool) countReservedSlots(r *Request) int {
	if r == p.oldestBlockedRequest || !p.isStarving() || !p.areLocksFree(p.oldestBlockedRequest) {
		return 0
	}
	return p.oldestBlockedRequest.SlotCount
}

func hasCommonElement(a, b []string) bool {
	return slices.ContainsFunc(a, func(name string) bool { return slices.Contains(b, name) })
}

func isAnyLockHeld(locks []string, heldLocks map[string]bool) bool {
	return slices.ContainsFunc(locks, func(lock string) bool { return heldLocks[lock] })
}

func (p *Pool) areLocksFree(r *Request) bool {
	return !isAnyLockHeld(r.Locks, p.localLocks) && !isAnyLockHeld(r.Locks, p.otherRunLocks)
}

func (p *Pool) canGrant(r *Request) bool { return p.hasCapacity(r) && p.areLocksFree(r) }

// hasCapacity reports whether the slots and devices that r needs are free.
func (p *Pool) hasCapacity(r *Request) bool {
	if p.isExclusivelyLeased || (r.NeedsExclusivePool && p.leaseCount > 0) ||
		p.usedSlotCount+r.SlotCount > p.slotCount {
		return false
	}
	missingCount := r.DeviceCount
	for _, i := range r.EligibleDevices {
		if missingCount > 0 && p.deviceHasCapacity(&p.devices[i], r) {
			missingCount--
		}
	}
	return missingCount == 0
}

// grantRequest grants a lease to p.queue[index], and removes it from the queue.
func (p *Pool) grantRequest(index int) *Request {
	r := p.queue[index]
	r.grantedSlotCount = r.SlotCount
	for _, i := range p.selectDevices(r, func(d *Device) bool { return p.deviceHasCapacity(d, r) }) {
		d := &p.devices[i]
		if p.needsSlotToShare(d, r) {
			r.grantedSlotCount = 1
		}
		share := p.computeShare(d, r)
		share.DeviceIndex = i
		d.localUsage.add(share)
		r.GrantedShares = append(r.GrantedShares, share)
	}
	for _, lock := range r.Locks {
		p.localLocks[lock] = true
	}
	p.usedSlotCount += r.grantedSlotCount
	p.leaseCount++
	p.isExclusivelyLeased = r.NeedsExclusivePool
	if p.oldestBlockedRequest != nil && r.conflictsWith(p.oldestBlockedRequest) {
		p.oldestBlockedRequest.bypassCount++
	}
	p.dequeue(index)
	return r
}

// conflictsWith reports whether the lease of r includes a resource that waiter could have used.
func (r *Request) conflictsWith(waiter *Request) bool {
	if hasCommonElement(r.Locks, waiter.Locks) || (r.grantedSlotCount > 0 && waiter.SlotCount > 0) {
		return true
	}
	return slices.ContainsFunc(r.GrantedShares, func(s Share) bool {
		return slices.Contains(waiter.EligibleDevices, s.DeviceIndex)
	})
}

// FindBlockedRequest returns the highest-priority request that is blocked only by other runs, and the devices that
// those runs should reserve for it. r is nil if there is none.
func (p *Pool) FindBlockedRequest() (r *Request, devices []int) {
	isLeasedByOtherRuns := func(d Device) bool { return d.otherRunUsage.leaseCount > 0 }
	if len(p.otherRunLocks) == 0 && !slices.ContainsFunc(p.devices, isLeasedByOtherRuns) {
		return nil, nil
	}
	p.passCount++
	for _, r := range p.queue {
		if r.class.lastRejectedPass == p.passCount || isAnyLockHeld(r.Locks, p.localLocks) {
			continue
		}
		devices := p.selectDevices(r, func(d *Device) bool {
			return r.fitsIdleDevice(d) && d.localUsage.leaseCount == 0
		})
		if len(devices) < r.DeviceCount || p.usedSlotCount+r.SlotCount > p.slotCount {
			r.class.lastRejectedPass = p.passCount
			continue
		}
		waitsForDevice := slices.ContainsFunc(devices, func(i int) bool { return isLeasedByOtherRuns(p.devices[i]) })
		if waitsForDevice || isAnyLockHeld(r.Locks, p.otherRunLocks) {
			return r, devices
		}
	}
	return nil, nil
}
