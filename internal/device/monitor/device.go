package monitor

import (
	"cmp"
	"slices"
	"time"

	"github.com/gpurun/gpurun/probe"
)

// A device is the monitoring state of one physical device.
type device struct {
	probe.Device
	meter probe.Meter
	// usage is the latest sample, which was requested at sampleTime.
	usage      probe.Usage
	sampleTime time.Time
	// idleUsage is the latest sample during which no run had a lease on the device. It is zero if there was none.
	idleUsage probe.Usage
	// hardwareFailure describes the device's failure, or is "".
	hardwareFailure string
	// xidTimes has the time at which each of usage.Xids was first sampled.
	xidTimes []time.Time

	// intervals has one entry for each running process to which the device is visible.
	intervals []*deviceInterval
	// isUnleased and unreservedBytes are copied to Reading, which documents them.
	isUnleased      bool
	unreservedBytes int64
	// hasOtherRunLease is true if another run may have a lease on the device.
	hasOtherRunLease bool
}

// memoryToleranceBytes exceeds the variation in free memory that the driver's internal allocations cause.
const memoryToleranceBytes = 32 << 20

func computeUsedBytes(usage probe.Usage) int64 { return usage.TotalBytes - usage.FreeBytes }

// computeUnattributedBytes returns the used memory that is attributed to none of usage.Processes.
func computeUnattributedBytes(usage probe.Usage) int64 {
	bytes := computeUsedBytes(usage)
	for _, process := range usage.Processes {
		bytes -= process.Bytes
	}
	return max(0, bytes)
}

func hasProcess(usage probe.Usage, pid int) bool {
	return slices.ContainsFunc(usage.Processes, func(process probe.ProcessUsage) bool { return process.PID == pid })
}

// recordSample applies usage, which was requested at sampleTime.
func (d *device) recordSample(usage probe.Usage, sampleTime time.Time) {
	if len(usage.Xids) < len(d.usage.Xids) {
		// Preserve the earlier Xids if the driver has stopped responding.
		usage.Xids = d.usage.Xids
	}
	d.usage = usage
	d.sampleTime = sampleTime
	d.hardwareFailure = cmp.Or(d.hardwareFailure, usage.LostReason)
	for len(d.xidTimes) < len(usage.Xids) {
		d.xidTimes = append(d.xidTimes, time.Now())
	}

	d.isUnleased = true
	var reservedBytes, usedReservedBytes int64
	isAttributed := false
	for _, iv := range d.intervals {
		allocatedBytes := iv.recordSample(sampleTime)
		if iv.isLeased {
			d.isUnleased = false
			reservedBytes += iv.reservedBytes
			usedReservedBytes += min(allocatedBytes, iv.reservedBytes)
			isAttributed = isAttributed || allocatedBytes > 0
		}
	}
	if isAttributed || d.isUnleased {
		d.unreservedBytes = max(0, computeUsedBytes(usage)-usedReservedBytes)
	} else {
		// In a container the driver reports host PIDs, so the memory cannot be attributed to leases.
		usedBytes := computeUsedBytes(usage)
		d.unreservedBytes = max(min(computeUsedBytes(d.idleUsage), usedBytes), usedBytes-reservedBytes)
	}
}

func (d *device) setOtherRunLease(mayBeLeased bool) {
	d.hasOtherRunLease = mayBeLeased
	for _, interval := range d.intervals {
		interval.sharedWithOtherRuns = interval.sharedWithOtherRuns || mayBeLeased
	}
}

// isOwnedByThisRun reports whether pid is known to belong to a test process of this run.
func (d *device) isOwnedByThisRun(pid int) bool {
	return slices.ContainsFunc(d.intervals, func(interval *deviceInterval) bool {
		return interval.tracker.ownsPID(pid)
	})
}
