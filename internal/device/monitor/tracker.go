package monitor

import (
	"fmt"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/device/nvidia"
	"github.com/gpurun/gpurun/probe"
	"github.com/gpurun/gpurun/report"
)

// An Allocation describes the devices and the memory that are assigned to a process.
type Allocation struct {
	// UnleasedDevices are visible to the process, but are not part of its lease.
	LeasedDevices, UnleasedDevices []probe.Device
	// ReservedBytes has the memory that the lease reserves, by device ID. DeclaredBytes is the size from a memory rule,
	// or 0.
	ReservedBytes map[string]int64
	DeclaredBytes int64
	// IsShared is true if other leases may include the same devices.
	IsShared bool
	// IsWrapped is true if a user-supplied command runs the binary, possibly in a container or on another host.
	IsWrapped bool
}

// A Process is a running process tree.
type Process interface {
	ContainsPID(pid int) bool
	// IsPIDVisible reports whether pid exists in the same PID namespace. In a container, it is false for host PIDs.
	IsPIDVisible(pid int) bool
	ListOpenFiles() []string
}

// A ProcessTracker accumulates the device usage of one process.
type ProcessTracker struct {
	allocation Allocation
	// process is nil until AttachProcess is called.
	process            Process
	startTime, endTime time.Time
	// ownershipCache caches the results of Process.ContainsPID, each call of which reads a file.
	ownershipCache map[int]bool
	intervals      []*deviceInterval
	fileWatch      fileWatch
}

// A UsageSummary is the device usage of a process that has exited.
type UsageSummary struct {
	// Devices has one entry for each leased device, and for any other device on which the driver listed the process.
	Devices  []report.DeviceUsage
	Evidence report.UsageEvidence
	// HardwareFailure describes the failure of one of the devices, or is "".
	HardwareFailure string

	// HadConcurrentProcesses is true if other test processes may have used the devices. HadExternalProcesses is true if
	// a process outside this run may have used them.
	HadConcurrentProcesses, HadExternalProcesses bool
	// MemoryContended is true if concurrent processes may have caused a memory shortage.
	MemoryContended bool
	// MemoryTimelines has one entry for each leased device.
	MemoryTimelines []MemoryTimeline
	// Fault is an application fault that the driver reported, such as "Xid 31", or "". FaultTime is when it was first
	// sampled.
	Fault     string
	FaultTime time.Time
}

func (t *ProcessTracker) openIntervals(leasedDevices, unleasedDevices []*device) {
	t.ownershipCache = map[int]bool{}
	backendDevices := slices.Concat(t.allocation.LeasedDevices, t.allocation.UnleasedDevices)
	for i, d := range slices.Concat(leasedDevices, unleasedDevices) {
		interval := &deviceInterval{
			tracker: t, device: d, deviceID: backendDevices[i].ID, isLeased: i < len(leasedDevices),
			reservedBytes: t.allocation.ReservedBytes[backendDevices[i].ID],
			initialUsage:  d.usage, newPIDs: map[int]pidUsage{}, sharedWithOtherRuns: d.hasOtherRunLease,
		}
		for _, otherInterval := range d.intervals {
			if interval.isLeased && otherInterval.isLeased {
				interval.sharedWithThisRun = true
				otherInterval.sharedWithThisRun = true
			}
		}
		interval.appendSample()
		d.intervals = append(d.intervals, interval)
		t.intervals = append(t.intervals, interval)
	}
}

// closeIntervals detaches an exited process from its devices, so that later samples are not attributed to it.
func (t *ProcessTracker) closeIntervals(now time.Time) {
	t.endTime = now
	for _, interval := range t.intervals {
		d := interval.device
		d.intervals = slices.DeleteFunc(d.intervals, func(entry *deviceInterval) bool { return entry == interval })
	}
}

func (t *ProcessTracker) ownsPID(pid int) bool {
	isOwned, isCached := t.ownershipCache[pid]
	if !isCached && t.process != nil {
		isOwned = t.process.ContainsPID(pid)
		t.ownershipCache[pid] = isOwned
	}
	return isOwned
}

func (t *ProcessTracker) isPIDVisible(pid int) bool {
	return t.process != nil && t.process.IsPIDVisible(pid)
}

func (t *ProcessTracker) isListed() bool {
	return slices.ContainsFunc(t.intervals, func(interval *deviceInterval) bool { return interval.isListed })
}

func (t *ProcessTracker) buildSummary() UsageSummary {
	var summary UsageSummary
	isUseInferred := false
	for _, interval := range t.intervals {
		if !interval.isLeased && !interval.isListed {
			continue
		}
		deviceUsage := interval.buildDeviceUsage()
		if interval.peakBytes == 0 && (t.allocation.IsWrapped || !t.fileWatch.wasNeverOpened()) {
			peakBytes, found := interval.inferPeak()
			deviceUsage.PeakBytes = peakBytes
			isUseInferred = isUseInferred || found
		}
		summary.Devices = append(summary.Devices, deviceUsage)
		if interval.device.hardwareFailure != "" {
			summary.HardwareFailure = fmt.Sprintf("%s: %s",
				report.AbbreviateDeviceID(interval.deviceID), interval.device.hardwareFailure)
		}
		// An unleased device may be leased by another process.
		summary.HadConcurrentProcesses = summary.HadConcurrentProcesses ||
			interval.hadConcurrentProcesses() || !interval.isLeased
		summary.HadExternalProcesses = summary.HadExternalProcesses || interval.hadExternalProcesses()
		if interval.isLeased {
			summary.MemoryContended = summary.MemoryContended || interval.isContended()
			summary.MemoryTimelines = append(summary.MemoryTimelines, interval.buildTimeline())
		}
		if faultTime := interval.findFaultTime(); !faultTime.IsZero() {
			index := slices.IndexFunc(deviceUsage.Xids, nvidia.IsApplicationXid)
			summary.Fault = fmt.Sprint("Xid ", deviceUsage.Xids[index])
			summary.FaultTime = faultTime
		}
	}
	summary.Evidence = t.evaluateEvidence(isUseInferred)
	return summary
}
