package monitor

// This file implements device-use detection. Without evidence for or against use, the result is UsageUnknown.

import (
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/device/backend"
	"github.com/gpurun/gpurun/probe"
	"github.com/gpurun/gpurun/report"
)

// evaluateEvidence decides whether the process used a device. isUseInferred is true if an allocation appeared on a
// device after the process started, and was released when it exited.
func (t *ProcessTracker) evaluateEvidence(isUseInferred bool) report.UsageEvidence {
	newEvidence := func(status report.UsageStatus, evidence string) report.UsageEvidence {
		return report.UsageEvidence{UsageStatus: status, Evidence: evidence}
	}
	openPath := t.fileWatch.openPath
	hasActivity := slices.ContainsFunc(t.intervals, (*deviceInterval).hasUnattributedActivity)
	isMeasured := t.intervals[0].initialUsage.TotalBytes > 0 || t.intervals[0].initialUsage.HasProcessList
	lacksFinalSample := func(interval *deviceInterval) bool { return !t.wasSampledNearExit(interval) }
	switch {
	case t.isListed():
		return newEvidence(report.DeviceUsed, "the driver listed it")
	case isUseInferred:
		return newEvidence(report.DeviceUsed,
			"device memory was allocated after it started and released when it exited")
	case openPath != "" && (hasActivity || !isMeasured):
		return newEvidence(report.DeviceUsed, "it held "+openPath+" open")
	case openPath != "":
		// A program can open the device to query its properties, and then compute on the CPU.
		return newEvidence(report.UsageUnknown, "it held "+openPath+" open, but the driver showed no use of memory")
	case t.allocation.IsWrapped:
		return newEvidence(report.UsageUnknown, "a wrapper ran it, and may have hidden its use")
	case t.fileWatch.wasNeverOpened():
		return newEvidence(report.DeviceUnused, "it did not open the device")
	case hasActivity:
		return newEvidence(report.UsageUnknown, "the device was in use, and the driver does not identify the process")
	case isMeasured && !slices.ContainsFunc(t.intervals, lacksFinalSample):
		return newEvidence(report.DeviceUnused, "the driver never listed it")
	case isMeasured || t.fileWatch.isFullyWatched:
		return newEvidence(report.UsageUnknown, "the process exited before it could be sampled")
	}
	return newEvidence(report.UsageUnknown, "this host does not report which processes use the device")
}

// wasSampledNearExit reports whether interval has a sample shortly before the process exited. That is sufficient,
// because a context is slow to create and then persists.
func (t *ProcessTracker) wasSampledNearExit(interval *deviceInterval) bool {
	const maxSampleGap = 25 * time.Millisecond
	lifetime := t.endTime.Sub(t.startTime)
	return lifetime > maxSampleGap && t.endTime.Sub(interval.lastSampleTime) < max(maxSampleGap, lifetime/4)
}

// A fileWatch detects whether one process opens the device files of its devices. An open event does not identify the
// process, so each one is followed by a scan of the process's open files.
type fileWatch struct {
	deviceFiles []string
	// isFullyWatched is true if every open of a device file produces an event.
	isFullyWatched bool
	// keepsFileOpen is true if a device file, once opened, remains open until the process exits.
	keepsFileOpen bool

	// openPath is the device file that a scan found open in the process, or "".
	openPath string
	// openEventCount counts the samples with an open event. excludedEventCount counts those that a later scan
	// attributed to another process.
	openEventCount, excludedEventCount int
	// pendingScanCount is the number of scans still required. eventCountAtScan is the value of openEventCount when the
	// current scan started.
	pendingScanCount, eventCountAtScan int
	isScanning                         bool
}

// newFileWatch returns a watch for deviceFiles, which has one slice of paths for each visible device.
func newFileWatch(deviceFiles [][]string, notifier *openNotifier, device probe.Device) fileWatch {
	isUnwatched := func(path string) bool { return !notifier.isWatching(path) }
	isIncomplete := func(paths []string) bool { return len(paths) == 0 || slices.ContainsFunc(paths, isUnwatched) }
	return fileWatch{
		deviceFiles: lists.SortUnique(deviceFiles...), isFullyWatched: !slices.ContainsFunc(deviceFiles, isIncomplete),
		// Destroying a Vulkan instance unloads its drivers.
		keepsFileOpen: device.Backend != backend.Vulkan,
	}
}

func (f *fileWatch) isDeviceFile(path string) bool { return slices.Contains(f.deviceFiles, path) }

// recordOpenEvents records the paths that any process has opened since the previous sample.
func (f *fileWatch) recordOpenEvents(openedPaths []string) {
	if slices.ContainsFunc(openedPaths, f.isDeviceFile) {
		f.openEventCount++
		// The event is delivered just before the descriptor is installed, so the first scan may be too early.
		f.pendingScanCount = 2
	}
}

// tryStartScan reports whether to scan the process's open files now. If so, the caller must call finishScan.
func (f *fileWatch) tryStartScan() bool {
	if f.isScanning || f.openPath != "" || len(f.deviceFiles) == 0 || f.isFullyWatched && f.pendingScanCount == 0 {
		return false
	}
	f.isScanning = true
	f.eventCountAtScan = f.openEventCount
	f.pendingScanCount = max(0, f.pendingScanCount-1)
	return true
}

// finishScan records the process's open files. paths is empty if the process has exited.
func (f *fileWatch) finishScan(paths []string) {
	f.isScanning = false
	f.openPath, _ = lists.Find(paths, f.isDeviceFile)
	if len(paths) > 0 && f.pendingScanCount == 0 && f.keepsFileOpen {
		f.excludedEventCount = f.eventCountAtScan
	}
}

func (f *fileWatch) wasNeverOpened() bool {
	return f.isFullyWatched && f.openPath == "" && f.excludedEventCount == f.openEventCount
}
