package lease

// This file handles the leases of a killed run. Its test processes are killed too, but the driver can take seconds to
// release their memory, and a job that started meanwhile could run out of memory.

import (
	"slices"
	"time"
)

// orphanTimeout limits how long the leases of a terminated run remain in effect, because another process may have
// allocated the memory.
const orphanTimeout = 30 * time.Second

// memoryToleranceBytes exceeds the variation in used memory that the driver's internal allocations cause.
const memoryToleranceBytes = 32 << 20

// measureBaseline returns the bytes in use on d that belong to no lease.
func (d *Device) measureBaseline() int64 {
	return max(d.externalBytes, d.reading.UnattributedBytes, d.reading.UnreservedBytes-d.otherRunUsage.memoryBytes)
}

// dropReleasedOrphans removes each orphaned record once the memory in use on its devices, excluding that of active
// leases, has returned to its BaselineBytes.
func (b *Broker) dropReleasedOrphans(records []Record) []Record {
	liveReservedBytes := map[string]int64{}
	for _, record := range records {
		for key, bytes := range record.MemoryBytes {
			if !record.isOrphaned {
				liveReservedBytes[key] += bytes
			}
		}
	}
	return slices.DeleteFunc(records, func(record Record) bool {
		hasUnreleasedMemory := func(d Device) bool {
			baselineBytes, isKnown := record.BaselineBytes[d.Key]
			if !isKnown {
				// A run that does not measure its devices, such as gpurun exec, records no baseline.
				baselineBytes = max(d.externalBytes, d.reading.UnattributedBytes)
			}
			return slices.Contains(record.Devices, d.Key) &&
				d.reading.UnreservedBytes-liveReservedBytes[d.Key] > baselineBytes+memoryToleranceBytes
		}
		if record.isOrphaned && !slices.ContainsFunc(b.devices, hasUnreleasedMemory) {
			b.releasedOrphans[record.ID] = true
		}
		return b.releasedOrphans[record.ID]
	})
}

// selectOrphans returns the records of a terminated run that may still have device memory, without their locks.
func selectOrphans(records []Record) []Record {
	records = slices.DeleteFunc(records, func(record Record) bool {
		return record.isPending() || len(record.Devices) == 0
	})
	for i := range records {
		records[i].isOrphaned = true
		records[i].Locks = nil
		records[i].Description += ", which was killed"
	}
	return records
}
