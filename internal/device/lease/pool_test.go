package lease

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

const gib = 1 << 30

// A scenario is a random host configuration and the requests that have a lease on it.
type scenario struct {
	*rand.Rand
	devices          []Device
	externalBytes    []int64
	isMeasured       []bool
	slotCount        int
	maxJobsPerDevice int
	pool             *Pool
	runningRequests  []*Request
}

func newScenario(seed uint64, deviceCount int) *scenario {
	s := &scenario{Rand: rand.New(rand.NewPCG(seed, 0))}
	s.slotCount = 1 + s.IntN(4)
	s.maxJobsPerDevice = []int{0, 0, 1, 3}[s.IntN(4)]
	for i := range deviceCount {
		s.devices = append(s.devices, Device{
			Key:         fmt.Sprint(i),
			MemoryBytes: []int64{0, 8 * gib, 16 * gib, 40 * gib}[s.IntN(4)],
			IsExclusive: s.IntN(6) == 0,
			IsSoftware:  s.IntN(8) == 0,
		})
		s.isMeasured = append(s.isMeasured, s.devices[i].MemoryBytes > 0 && !s.devices[i].IsSoftware && s.IntN(4) > 0)
		s.externalBytes = append(s.externalBytes, min(s.devices[i].MemoryBytes, s.Int64N(3)*gib))
	}
	s.pool = NewPool(s.devices, s.slotCount, s.maxJobsPerDevice)
	for i, bytes := range s.externalBytes {
		s.pool.SetReading(i, Reading{Measured: s.isMeasured[i], UnreservedBytes: bytes})
	}
	return s
}

// generateRequest returns a random request that the host can satisfy.
func (s *scenario) generateRequest() *Request {
	r := &Request{
		Priority: s.Float64(), SlotCount: s.IntN(3), NeedsExclusiveDevices: s.IntN(10) == 0,
		NeedsExclusivePool: s.IntN(200) == 0,
	}
	if s.IntN(2) == 0 {
		r.MemoryBytes = (1 + s.Int64N(12)) * gib
	} else {
		// ExpectedBytes may exceed the memory of every device.
		r.ExpectedBytes = []int64{0, gib / 2, 3 * gib, 10 * gib, 100 * gib}[s.IntN(5)]
		r.PrefersExclusive = s.IntN(3) == 0
	}
	for i, device := range s.devices {
		if s.IntN(4) > 0 && (device.MemoryBytes == 0 || r.MemoryBytes <= device.MemoryBytes-s.externalBytes[i]) {
			r.EligibleDevices = append(r.EligibleDevices, i)
		}
	}
	r.DeviceCount = min(len(r.EligibleDevices), []int{0, 1, 1, 1, 1, 2, 4}[s.IntN(7)])
	if r.DeviceCount == 0 {
		r.SlotCount = max(r.SlotCount, 1)
		r.MemoryBytes = 0
		r.EligibleDevices = nil
	}
	for _, kind := range []string{"group", "package"} {
		if s.IntN(4) == 0 {
			r.Locks = append(r.Locks, fmt.Sprint(kind, s.IntN(3)))
		}
	}
	return r
}

// findViolation checks runningRequests against the host's limits, independently of the pool's counters.
func (s *scenario) findViolation() string {
	slotCount := 0
	locks := map[string]bool{}
	requestsByDevice := map[int][]*Request{}
	for _, r := range s.runningRequests {
		slotCount += r.SlotCount
		switch {
		case slotCount > s.slotCount:
			return "too many slots are in use"
		case r.NeedsExclusivePool && len(s.runningRequests) > 1:
			return "a job with NeedsExclusivePool runs concurrently with another"
		case len(r.GrantedShares) != r.DeviceCount:
			return "a job has the wrong number of devices"
		}
		for _, lock := range r.Locks {
			if locks[lock] {
				return "two leases hold the lock " + lock
			}
			locks[lock] = true
		}
		for _, share := range r.GrantedShares {
			if !slices.Contains(r.EligibleDevices, share.DeviceIndex) ||
				slices.Contains(requestsByDevice[share.DeviceIndex], r) {
				return "a granted device is ineligible or duplicated"
			}
			requestsByDevice[share.DeviceIndex] = append(requestsByDevice[share.DeviceIndex], r)
		}
	}
	for i, deviceRequests := range requestsByDevice {
		if violation := s.findDeviceViolation(i, deviceRequests); violation != "" && len(deviceRequests) > 1 {
			return violation
		}
	}
	return ""
}

func (s *scenario) findDeviceViolation(i int, deviceRequests []*Request) string {
	device := s.devices[i]
	capacityBytes := device.MemoryBytes - s.externalBytes[i]
	// A job of unknown size counts as 0 bytes, so the sums are lower bounds.
	getRequiredBytes := func(r *Request) int64 {
		if r.MemoryBytes == 0 && s.isMeasured[i] {
			return r.ExpectedBytes
		}
		return r.MemoryBytes
	}
	var totalBytes int64
	undeclaredCount := 0
	for _, r := range deviceRequests {
		totalBytes += getRequiredBytes(r)
		if r.MemoryBytes == 0 {
			undeclaredCount++
		}
		isSizeUnknown := (r.MemoryBytes == 0 || device.MemoryBytes == 0) && !s.isMeasured[i] && !device.IsSoftware
		if device.IsExclusive || r.NeedsExclusiveDevices || (isSizeUnknown && s.maxJobsPerDevice <= 1) {
			return "an exclusive device is shared"
		}
	}
	isContended := func(r *Request) bool {
		return r.PrefersExclusive && s.isMeasured[i] && totalBytes-getRequiredBytes(r) > capacityBytes/4
	}
	switch {
	case device.MemoryBytes > 0 && totalBytes > capacityBytes:
		return "a device's memory is oversubscribed"
	case s.maxJobsPerDevice > 0 && len(deviceRequests) > s.maxJobsPerDevice,
		s.maxJobsPerDevice == 0 && undeclaredCount > s.slotCount:
		return "a device has too many jobs"
	case slices.ContainsFunc(deviceRequests, isContended):
		return "a job with PrefersExclusive has memory contention"
	}
	return ""
}

// exceedReservations makes the jobs on each device use more memory than they reserved, as jobs of unknown size do.
func (s *scenario) exceedReservations() {
	for i := range s.devices {
		reading := Reading{Measured: s.isMeasured[i], UnreservedBytes: s.externalBytes[i]}
		if s.isMeasured[i] && s.pool.IsLeased(i) {
			reading.UnreservedBytes += s.Int64N(s.devices[i].MemoryBytes - s.externalBytes[i] + 1)
		}
		s.pool.SetReading(i, reading)
	}
}

func (s *scenario) releaseRandomLease() {
	index := s.IntN(len(s.runningRequests))
	s.pool.Release(s.runningRequests[index])
	s.runningRequests = slices.Delete(s.runningRequests, index, index+1)
}

func TestRandomWorkloadsPreserveInvariants(t *testing.T) {
	for seed := range uint64(2000) {
		s := newScenario(seed, int(seed%7))
		grantCounts := map[*Request]int{}
		for remainingCount := 60; remainingCount > 0 || len(s.pool.PendingRequests())+len(s.runningRequests) > 0; {
			for range min(remainingCount, s.IntN(8)) {
				remainingCount--
				s.pool.Submit(s.generateRequest())
			}
			for _, r := range s.pool.Admit() {
				s.runningRequests = append(s.runningRequests, r)
				grantCounts[r]++
			}
			if violation := s.findViolation(); violation != "" {
				t.Fatalf("seed %d: %s", seed, violation)
			}
			for _, r := range s.pool.PendingRequests() {
				if r.GrantedShares != nil || (!s.pool.isStarving() && s.pool.canGrant(r)) {
					t.Fatalf("seed %d: a pending request has shares, or could be granted", seed)
				}
			}
			if len(s.runningRequests) > 0 {
				s.releaseRandomLease()
			} else if len(s.pool.PendingRequests()) > 0 {
				t.Fatalf("seed %d: deadlock", seed)
			}
		}
		for _, grantCount := range grantCounts {
			if grantCount != 1 || len(grantCounts) != 60 {
				t.Fatalf("seed %d: not every request was granted exactly once", seed)
			}
		}
	}
}

// A large request must be granted despite a continuous stream of smaller requests that exceed their reservations.
func TestAdmitPreventsStarvation(t *testing.T) {
	for seed := range uint64(1500) {
		s := newScenario(seed, 1+int(seed%6))
		largeRequest := []*Request{
			{
				SlotCount: s.slotCount, Locks: []string{"group0", "package0"}, DeviceCount: len(s.devices),
				NeedsExclusiveDevices: true,
			},
			{DeviceCount: 1, ExpectedBytes: 100 * gib},
			{DeviceCount: 1, ExpectedBytes: gib, PrefersExclusive: true},
			{SlotCount: 1},
		}[s.IntN(4)]
		largeRequest.Priority = 2
		for i := range s.devices {
			largeRequest.EligibleDevices = append(largeRequest.EligibleDevices, i)
		}
		for step := 0; !slices.Contains(s.runningRequests, largeRequest); step++ {
			if step == 10 {
				s.pool.Submit(largeRequest)
			} else if step > 1000 {
				t.Fatalf("seed %d: the large request was not granted in 1000 steps", seed)
			}
			for len(s.pool.PendingRequests()) < 20 {
				if r := s.generateRequest(); !r.NeedsExclusivePool {
					s.pool.Submit(r)
				}
			}
			s.exceedReservations()
			s.runningRequests = append(s.runningRequests, s.pool.Admit()...)
			if !slices.Contains(s.runningRequests, largeRequest) {
				s.releaseRandomLease()
			}
		}
	}
}

func TestAdmitLimitsJobsWithUndeclaredMemory(t *testing.T) {
	newReading := func(bytes int64) Reading { return Reading{Measured: true, UnreservedBytes: bytes} }
	const mib = 1 << 20
	idleReading := Reading{Measured: true}
	cases := []struct {
		name    string
		device  Device
		reading Reading
		request Request
		want    int
	}{
		{"limited by slots", Device{MemoryBytes: 80 * gib}, idleReading, Request{}, 12},
		{"6 GiB without history", Device{MemoryBytes: 6 * gib}, newReading(500 * mib), Request{}, 5},
		{
			"6 GiB with history", Device{MemoryBytes: 6 * gib}, newReading(500 * mib),
			Request{ExpectedBytes: 500 * mib}, 11,
		},
		{
			"PrefersExclusive", Device{MemoryBytes: 6 * gib}, idleReading,
			Request{ExpectedBytes: 500 * mib, PrefersExclusive: true}, 4,
		},
		{"large allocations", Device{MemoryBytes: 16 * gib}, idleReading, Request{ExpectedBytes: 10 * gib}, 1},
		{"a full device accepts one job", Device{MemoryBytes: gib}, newReading(gib), Request{}, 1},
		{"unmeasured device", Device{MemoryBytes: 16 * gib}, Reading{}, Request{}, 1},
		{"software", Device{MemoryBytes: gib, IsSoftware: true}, Reading{}, Request{}, 12},
	}
	for _, c := range cases {
		pool := NewPool([]Device{c.device}, 12, 0)
		pool.SetReading(0, c.reading)
		for range 20 {
			r := c.request
			r.DeviceCount = 1
			r.EligibleDevices = []int{0}
			pool.Submit(&r)
		}
		if got := len(pool.Admit()); got != c.want {
			t.Errorf("%s: %d granted, want %d", c.name, got, c.want)
		}
	}
}

func TestIgnoreUnattributedMemoryExcludesProcessMemory(t *testing.T) {
	for unattributedBytes, want := range map[int64]bool{12 * gib: true, 2 * gib: false} {
		pool := NewPool([]Device{{Key: "gpu", MemoryBytes: 16 * gib}}, 4, 0)
		pool.SetReading(0, Reading{Measured: true, UnreservedBytes: 12 * gib, UnattributedBytes: unattributedBytes})
		r := &Request{DeviceCount: 1, EligibleDevices: []int{0}, MemoryBytes: 10 * gib}
		pool.Submit(r)
		if len(pool.Admit()) != 0 || !pool.IsBlockedByExternalMemory(r) {
			t.Fatal("10 GiB were granted with 4 GiB free")
		}
		ignored := pool.IgnoreUnattributedMemory(r)
		if wasGranted := len(pool.Admit()) == 1; ignored != want || wasGranted != want {
			t.Errorf("with %d unattributed bytes, ignored is %t and wasGranted is %t",
				unattributedBytes, ignored, wasGranted)
		}
	}
}
