package plan

import (
	"github.com/gpurun/gpurun/internal/store/history"
	"github.com/gpurun/gpurun/report"
)

// This file estimates the device memory that a job needs. The estimate affects only which jobs run concurrently.

// A MemoryEstimate is the expected device memory use of a job that declares none.
type MemoryEstimate struct {
	// Bytes is 0 if there is no measurement.
	Bytes int64
	// PrefersExclusive means that a test failed or skipped in the previous run. If that recurs under memory contention,
	// the process must be rerun.
	PrefersExclusive bool
}

func estimateMemory(record history.DeviceRecord) MemoryEstimate {
	estimate := MemoryEstimate{PrefersExclusive: record.HadFailureOrSkip}
	switch {
	case record.PeakBytes > 0 || record.InsufficientBytes > 0:
		// Sampling can miss a short peak, so a margin of one eighth is added.
		estimate.Bytes = max(record.PeakBytes+record.PeakBytes/8, record.InsufficientBytes+1)
	case record.IsUnused:
		estimate.Bytes = 1
	}
	return estimate
}

// collectDeviceRecords returns each unit's device usage in timings, by unit key.
func collectDeviceRecords(timings *report.Report) map[string]history.DeviceRecord {
	records := map[string]history.DeviceRecord{}
	if timings == nil {
		return records
	}
	for _, process := range timings.Processes {
		key := history.FormatUnitKey(process.Target, process.Package)
		records[key] = records[key].WithProcess(process)
	}
	for _, result := range timings.Results {
		key := history.FormatUnitKey(result.Target, result.Package)
		if record, found := records[key]; found {
			record.HadFailureOrSkip = record.HadFailureOrSkip || history.HasFailureOrSkip(result)
			records[key] = record
		}
	}
	return records
}
