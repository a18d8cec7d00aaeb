package history

import (
	"slices"

	"github.com/gpurun/gpurun/report"
)

// A DeviceRecord holds the observed device usage of one unit's processes.
type DeviceRecord struct {
	// PeakBytes is the highest memory use of any one process.
	PeakBytes int64 `json:"Peak,omitempty"`
	// InsufficientBytes is an amount of memory with which a process had worse results than with exclusive access.
	InsufficientBytes int64 `json:"TooLittle,omitempty"`
	// HasRun is true if any process had a device. IsUnused is true if none of those processes used it.
	HasRun   bool `json:"Ran,omitempty"`
	IsUnused bool `json:"Unused,omitempty"`
	// HadFailureOrSkip is true if some test did not pass in one of the processes.
	HadFailureOrSkip bool `json:"Mishap,omitempty"`
}

// WithProcess returns r updated with the usage of process.
func (r DeviceRecord) WithProcess(process report.Process) DeviceRecord {
	if len(process.Devices) == 0 {
		return r
	}
	for _, usage := range process.Devices {
		r.PeakBytes = max(r.PeakBytes, usage.PeakBytes)
	}
	r.InsufficientBytes = max(r.InsufficientBytes, process.InsufficientBytes)
	r.IsUnused = process.UsageStatus == report.DeviceUnused && (r.IsUnused || !r.HasRun)
	r.HasRun = true
	return r
}

// Merge combines r with earlierRecord. It is for a run whose observations may be less complete than the earlier ones.
func (r DeviceRecord) Merge(earlierRecord DeviceRecord) DeviceRecord {
	return DeviceRecord{
		PeakBytes:         max(r.PeakBytes, earlierRecord.PeakBytes),
		InsufficientBytes: max(r.InsufficientBytes, earlierRecord.InsufficientBytes),
		HasRun:            r.HasRun || earlierRecord.HasRun,
		IsUnused:          earlierRecord.IsUnused && (r.IsUnused || !r.HasRun),
		HadFailureOrSkip:  r.HadFailureOrSkip || earlierRecord.HadFailureOrSkip,
	}
}

// HasFailureOrSkip reports whether result has an attempt that did not pass and is not ignored.
func HasFailureOrSkip(result *report.Result) bool {
	return slices.ContainsFunc(result.Attempts, func(a report.Attempt) bool {
		return a.Outcome != report.Pass && !a.Ignored
	})
}
