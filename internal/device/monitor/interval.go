package monitor

import (
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/device/lease"
	"github.com/gpurun/gpurun/internal/device/nvidia"
	"github.com/gpurun/gpurun/probe"
	"github.com/gpurun/gpurun/report"
)

// A deviceInterval is the usage of one device during the lifetime of one process.
type deviceInterval struct {
	tracker *ProcessTracker
	device  *device
	// deviceID is the device's ID under the process's backend.
	deviceID string
	// isLeased is false for a device that is only visible. reservedBytes is the memory that the lease reserves.
	isLeased      bool
	reservedBytes int64
	// initialUsage is the last sample before the process started.
	initialUsage probe.Usage

	// isListed is true once the driver has listed the process. peakBytes is the maximum memory listed for it.
	isListed  bool
	peakBytes int64
	// newPIDs has the listed processes that appeared after the start, and are not known to belong to this run.
	newPIDs map[int]pidUsage
	// unattributedGrowthBytes is the maximum increase of unattributed memory since initialUsage.
	unattributedGrowthBytes int64
	// lastSampleTime is the time of the last successful sample. hasFailedSample is true if any had no memory data.
	lastSampleTime  time.Time
	hasFailedSample bool

	// peakConcurrentBytes is the maximum memory used by other processes, excluding the usage of the idle device.
	peakConcurrentBytes int64
	// sharedWithThisRun and sharedWithOtherRuns record the origin of other leases on the device during the interval.
	sharedWithThisRun, sharedWithOtherRuns bool
	// hasOtherProcess is true if a listed PID is known to belong to a different process.
	hasOtherProcess bool

	// samples starts with the last sample before the process started.
	samples []sampleSeries
}

type pidUsage struct {
	peakBytes      int64
	lastSampleTime time.Time
	// isOtherProcess is true if the PID exists in gpurun's namespace, outside the process tree.
	isOtherProcess bool
}

// recordSample applies the device's latest sample, and returns the memory that the driver lists for the process.
func (iv *deviceInterval) recordSample(sampleTime time.Time) (allocatedBytes int64) {
	d := iv.device
	var concurrentBytes int64
	for _, process := range d.usage.Processes {
		if iv.tracker.ownsPID(process.PID) {
			iv.isListed = true
			allocatedBytes += process.Bytes
			continue
		}
		if !hasProcess(d.idleUsage, process.PID) {
			concurrentBytes += process.Bytes
			iv.hasOtherProcess = iv.hasOtherProcess || iv.tracker.isPIDVisible(process.PID)
		}
		if !hasProcess(iv.initialUsage, process.PID) && !d.isOwnedByThisRun(process.PID) {
			entry := iv.newPIDs[process.PID]
			entry.peakBytes = max(entry.peakBytes, process.Bytes)
			entry.lastSampleTime = sampleTime
			// A wrapper can start the test binary outside the process tree.
			entry.isOtherProcess = entry.isOtherProcess ||
				!iv.tracker.allocation.IsWrapped && iv.tracker.isPIDVisible(process.PID)
			iv.newPIDs[process.PID] = entry
		}
	}
	iv.peakBytes = max(iv.peakBytes, allocatedBytes)
	iv.appendSample()
	// The driver may remove a process from its list shortly before freeing its memory, or list it shortly after
	// allocating.
	unattributedBytes := max(0, computeUnattributedBytes(d.usage)-computeUnattributedBytes(d.idleUsage)-iv.peakBytes)
	iv.peakConcurrentBytes = max(iv.peakConcurrentBytes, concurrentBytes+unattributedBytes)
	growthBytes := computeUnattributedBytes(d.usage) - computeUnattributedBytes(iv.initialUsage)
	iv.unattributedGrowthBytes = max(iv.unattributedGrowthBytes, growthBytes)
	if d.usage.TotalBytes > 0 || d.usage.HasProcessList {
		iv.lastSampleTime = sampleTime
	}
	iv.hasFailedSample = iv.hasFailedSample || iv.initialUsage.TotalBytes > 0 && d.usage.TotalBytes == 0
	return allocatedBytes
}

// computeBytesAfterExit returns the memory in use after the process has exited, excluding that of the idle device.
func (iv *deviceInterval) computeBytesAfterExit() int64 {
	d := iv.device
	bytes := max(0, computeUnattributedBytes(d.usage)-computeUnattributedBytes(d.idleUsage))
	for _, process := range d.usage.Processes {
		if !hasProcess(d.idleUsage, process.PID) && !iv.tracker.ownsPID(process.PID) {
			bytes += process.Bytes
		}
	}
	return bytes
}

// hadConcurrentProcesses reports whether another test process may have used the device. Another run's lease can start
// and end between two reads of the lock table, so the driver's samples are checked too.
func (iv *deviceInterval) hadConcurrentProcesses() bool {
	return iv.tracker.allocation.IsShared && (iv.sharedWithThisRun || iv.sharedWithOtherRuns || iv.hasOtherProcess ||
		iv.computeBytesAfterExit() >= memoryToleranceBytes)
}

// hadExternalProcesses reports whether a process outside this run may have used the device.
func (iv *deviceInterval) hadExternalProcesses() bool {
	d := iv.device
	isExternal := func(process probe.ProcessUsage) bool { return !d.isOwnedByThisRun(process.PID) }
	return iv.sharedWithOtherRuns || len(d.idleUsage.Processes) > 0 ||
		!iv.sharedWithThisRun && slices.ContainsFunc(d.usage.Processes, isExternal)
}

// isContended reports whether concurrent processes used enough memory to justify an exclusive rerun of a failure. It is
// a heuristic, so it must not decide a verdict.
func (iv *deviceInterval) isContended() bool {
	if !iv.hadConcurrentProcesses() || iv.initialUsage.TotalBytes == 0 {
		return false
	}
	capacityBytes := iv.initialUsage.TotalBytes - computeUsedBytes(iv.device.idleUsage)
	concurrentBytes := max(iv.peakConcurrentBytes, iv.computeBytesAfterExit())
	if declaredBytes := iv.tracker.allocation.DeclaredBytes; declaredBytes > 0 {
		return capacityBytes-concurrentBytes < declaredBytes
	}
	// After a failed sample, there is no evidence that enough memory was free.
	return iv.hasFailedSample || lease.IsContended(concurrentBytes, capacityBytes)
}

// maxExitSampleGap is the maximum time between the last listing of a PID and the exit that it is attributed to.
const maxExitSampleGap = 30 * time.Millisecond

// inferPeak estimates the peak memory of a process that the driver does not list by its PID, from the allocations that
// appeared after it started and were released when it exited.
func (iv *deviceInterval) inferPeak() (bytes int64, found bool) {
	d := iv.device
	hadExclusiveAccess := !iv.hadConcurrentProcesses()
	for pid, entry := range iv.newPIDs {
		if !hasProcess(d.usage, pid) &&
			(hadExclusiveAccess || iv.lastSampleTime.Sub(entry.lastSampleTime) <= maxExitSampleGap) {
			// Processes that exit simultaneously are indistinguishable. The maximum is the conservative value for
			// scheduling.
			bytes = max(bytes, entry.peakBytes)
			found = true
		}
	}
	remainingBytes := computeUnattributedBytes(d.usage) - computeUnattributedBytes(iv.initialUsage)
	wasReleased := remainingBytes < iv.unattributedGrowthBytes-memoryToleranceBytes
	if bytes == 0 && hadExclusiveAccess && wasReleased {
		return iv.unattributedGrowthBytes, true
	}
	return bytes, found
}

// hasUnattributedActivity reports whether a new PID appeared on the device, or unattributed memory grew by at least
// memoryToleranceBytes.
func (iv *deviceInterval) hasUnattributedActivity() bool {
	return len(iv.newPIDs) > 0 || iv.unattributedGrowthBytes >= memoryToleranceBytes
}

func (iv *deviceInterval) listXids() []int {
	return slices.Clone(iv.device.usage.Xids[len(iv.initialUsage.Xids):])
}

// findFaultTime returns when the first application Xid of the interval was sampled, or the zero time.
func (iv *deviceInterval) findFaultTime() time.Time {
	index := slices.IndexFunc(iv.listXids(), nvidia.IsApplicationXid)
	if index < 0 {
		return time.Time{}
	}
	return iv.device.xidTimes[len(iv.initialUsage.Xids)+index]
}

// buildDeviceUsage converts the interval to its representation in the report.
func (iv *deviceInterval) buildDeviceUsage() report.DeviceUsage {
	d := iv.device
	deviceUsage := report.DeviceUsage{
		ID: iv.deviceID, TotalBytes: iv.initialUsage.TotalBytes, PeakBytes: iv.peakBytes, Xids: iv.listXids(),
		FreeBeforeBytes: iv.initialUsage.FreeBytes, FreeAfterBytes: d.usage.FreeBytes,
	}
	if iv.hadConcurrentProcesses() {
		deviceUsage.ConcurrentProcessBytes = max(iv.peakConcurrentBytes, iv.computeBytesAfterExit())
	}
	// Memory of a PID that is not in initialUsage was leaked, unless the PID may belong to a concurrent test process.
	isShared := iv.sharedWithThisRun || iv.sharedWithOtherRuns
	for _, process := range d.usage.Processes {
		if !hasProcess(iv.initialUsage, process.PID) && (!isShared || iv.tracker.ownsPID(process.PID)) {
			deviceUsage.LeakedBytes += process.Bytes
		}
	}
	if d.hardwareFailure == "" && !iv.tracker.allocation.IsShared && len(iv.initialUsage.Processes) == 0 {
		deviceUsage.LeakedBytes = max(deviceUsage.LeakedBytes, deviceUsage.FreeBeforeBytes-deviceUsage.FreeAfterBytes)
	}
	return deviceUsage
}
