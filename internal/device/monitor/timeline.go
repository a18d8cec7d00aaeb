package monitor

// This file records a process's device memory over time, which provides the evidence for a memory shortage.

import (
	"slices"
	"sort"
	"time"

	"github.com/gpurun/gpurun/probe"
)

// A MemoryTimeline is the memory of one process on one device, in chronological order. It is empty if the device was
// not measured.
type MemoryTimeline []MemoryInterval

// A MemoryInterval is a series of equal samples. It extends to the sample before and the sample after the series, so
// consecutive intervals overlap. A zero Start or End is unbounded.
type MemoryInterval struct {
	Start, End time.Time
	// AllocatedBytes is the process's memory. It is an upper bound if the driver does not identify the process.
	AllocatedBytes int64
	// MinAvailableBytes is the minimum, up to this interval, of AllocatedBytes plus the free bytes.
	MinAvailableBytes int64
}

// A TimeRange is the time from Start to End.
type TimeRange struct{ Start, End time.Time }

// findOverlapping returns the intervals that overlap r.
func (m MemoryTimeline) findOverlapping(r TimeRange) MemoryTimeline {
	startIndex := sort.Search(len(m), func(i int) bool { return m[i].End.IsZero() || !m[i].End.Before(r.Start) })
	endIndex := sort.Search(len(m), func(i int) bool { return m[i].Start.After(r.End) })
	return m[startIndex:max(startIndex, endIndex)]
}

// FindPeakBytes returns the maximum AllocatedBytes during r.
func (m MemoryTimeline) FindPeakBytes(r TimeRange) (bytes int64) {
	for _, interval := range m.findOverlapping(r) {
		bytes = max(bytes, interval.AllocatedBytes)
	}
	return bytes
}

// FindShortage reports whether neededBytes cannot have been allocated during r: the process's peak was lower, and less
// was available at some time before the end of r. availableBytes is the minimum that was available.
func (m MemoryTimeline) FindShortage(r TimeRange, neededBytes int64) (availableBytes int64, found bool) {
	intervals := m.findOverlapping(r)
	if len(intervals) == 0 {
		return 0, false
	}
	availableBytes = intervals[len(intervals)-1].MinAvailableBytes
	return availableBytes, neededBytes > availableBytes && neededBytes > m.FindPeakBytes(r)+memoryToleranceBytes
}

// A sampleSeries is consecutive samples of a device with equal memory values, from firstTime to lastTime.
type sampleSeries struct {
	usage               probe.Usage
	firstTime, lastTime time.Time
}

// appendSample adds the device's latest sample to iv.samples, unless it has no memory data.
func (iv *deviceInterval) appendSample() {
	usage, sampleTime := iv.device.usage, iv.device.sampleTime
	if usage.TotalBytes == 0 {
		return
	}
	if seriesCount := len(iv.samples); seriesCount > 0 {
		lastSeries := &iv.samples[seriesCount-1]
		if lastSeries.usage.FreeBytes == usage.FreeBytes && slices.Equal(lastSeries.usage.Processes, usage.Processes) {
			lastSeries.lastTime = sampleTime
			return
		}
	}
	iv.samples = append(iv.samples, sampleSeries{usage: usage, firstTime: sampleTime, lastTime: sampleTime})
}

// buildTimeline must be called after the sample that follows the process's exit.
func (iv *deviceInterval) buildTimeline() MemoryTimeline {
	iv.appendSample()
	timeline := make(MemoryTimeline, len(iv.samples))
	for i, series := range iv.samples {
		interval := &timeline[i]
		interval.AllocatedBytes = iv.estimateAllocatedBytes(series.usage)
		interval.MinAvailableBytes = series.usage.FreeBytes + interval.AllocatedBytes
		if i > 0 {
			interval.Start = iv.samples[i-1].lastTime
			timeline[i-1].End = series.firstTime
			interval.MinAvailableBytes = min(interval.MinAvailableBytes, timeline[i-1].MinAvailableBytes)
		}
	}
	return timeline
}

// estimateAllocatedBytes returns the process's memory in sample. If the driver does not list the process by its PID, as
// in a container, the result includes all memory that was released at its exit and is not known to belong to another
// process.
func (iv *deviceInterval) estimateAllocatedBytes(sample probe.Usage) (bytes int64) {
	usageAfterExit := iv.device.usage
	for _, process := range sample.Processes {
		entry, isNew := iv.newPIDs[process.PID]
		mayBeTracked := !iv.isListed && isNew && !entry.isOtherProcess && !hasProcess(usageAfterExit, process.PID)
		if mayBeTracked || iv.tracker.ownershipCache[process.PID] {
			bytes += process.Bytes
		}
	}
	if iv.peakBytes == 0 {
		bytes += max(0, computeUnattributedBytes(sample)-computeUnattributedBytes(usageAfterExit))
	}
	return bytes
}
