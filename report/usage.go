package report

// This file holds the results of device-use detection. A library that falls back to the CPU also passes its tests.

import (
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/lists"
)

// A UsageStatus specifies whether a device was used.
type UsageStatus string

// UsageStatus values.
const (
	DeviceUsed   UsageStatus = "used"
	DeviceUnused UsageStatus = "unused"
	UsageUnknown UsageStatus = "unknown"
)

// Merge returns the combined status of two processes or two hosts.
func (u UsageStatus) Merge(other UsageStatus) UsageStatus {
	precedence := []UsageStatus{"", DeviceUnused, UsageUnknown, DeviceUsed}
	return precedence[max(0, slices.Index(precedence, u), slices.Index(precedence, other))]
}

// UsageEvidence records whether a process used its devices, and how that was detected. It is the zero value for a
// process without devices.
type UsageEvidence struct {
	UsageStatus UsageStatus `json:"device_use,omitempty"`
	Evidence    string      `json:"use_evidence,omitempty"`
}

// ListUnusedTargets returns the names of the device targets on which no process used a device. It returns nil for a
// single shard of several, because the tests that use a device may all be in other shards.
func (r *Report) ListUnusedTargets() []string {
	if shard := r.Host(0).Shard; len(r.Hosts) == 1 && shard != nil && shard.Count > 1 {
		return nil
	}
	unusedTargets := lists.Filter(r.Targets, func(t Target) bool { return t.UsageStatus == DeviceUnused })
	return lists.Map(unusedTargets, func(t Target) string { return t.Name })
}

// FailsForUnusedDevice reports whether target fails the run because none of its processes used a device.
func (r *Report) FailsForUnusedDevice(target string) bool {
	return r.IsStrict && !r.Target(target).AllowFailure && slices.Contains(r.ListUnusedTargets(), target)
}

// AbbreviateDeviceID shortens a GPU or MIG UUID to a prefix that the vendors' visibility masks accept.
func AbbreviateDeviceID(id string) string {
	if strings.HasPrefix(id, "GPU-") || strings.HasPrefix(id, "MIG-") {
		return id[:min(len(id), 12)]
	}
	return id
}
