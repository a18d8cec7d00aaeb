package render

// This file describes the conditions of a failure that differ from those of plain go test, or that a user needs in
// order to reproduce it.

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/bytesize"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/textfmt"
	"github.com/gpurun/gpurun/internal/device/backend"
	"github.com/gpurun/gpurun/report"
)

// describeConditions returns a sentence for each notable condition of failures: hidden devices, the GPUs that they ran
// on, and a shared GPU.
func (r *View) describeConditions(failures ...*report.Result) []string {
	var hiddenDeviceNotes, gpus []string
	var isShared bool
	var concurrentProcessBytes int64
	for _, result := range failures {
		attempt := result.DecidingAttempt()
		if attempt.ProcessIndex < 0 || attempt.ProcessIndex >= len(r.Processes) {
			continue
		}
		if target := r.Target(result.Target); len(target.HiddenBackends) > 0 {
			hiddenDeviceNotes = lists.AppendUnique(hiddenDeviceNotes, describeHiddenDevices(target))
		}
		host, process := r.Host(attempt.HostIndex), r.Processes[attempt.ProcessIndex]
		for _, device := range host.Devices {
			if device.IsSoftware || !slices.Contains(attempt.Devices, device.ID) {
				continue
			}
			isShared = isShared || process.UsesSharedDevice
			if hasMultipleGPUs(host, device.Backend) {
				gpus = lists.AppendUnique(gpus, r.describeGPU(host, device))
			}
		}
		for _, usage := range process.Devices {
			concurrentProcessBytes = max(concurrentProcessBytes, usage.ConcurrentProcessBytes)
		}
	}
	conditions := hiddenDeviceNotes
	if len(gpus) > 0 {
		conditions = append(conditions, "ran on "+strings.Join(gpus, ", "))
	}
	if isShared {
		conditions = append(conditions, describeSharing(concurrentProcessBytes))
	}
	return lists.Map(conditions, func(text string) string { return textfmt.SanitizeLine(text, textfmt.MaxReasonWidth) })
}

func describeHiddenDevices(target report.Target) string {
	text := "devices were hidden from the target " + target.Name
	if target.Backend == backend.CPU || target.IsSimulator {
		// Such a target hides every backend, whether or not the host has it.
		return text
	}
	return strings.Join(target.HiddenBackends, " and ") + " " + text
}

func hasMultipleGPUs(host report.Host, backendName string) bool {
	isGPU := func(device report.Device) bool { return device.Backend == backendName && !device.IsSoftware }
	return len(lists.Filter(host.Devices, isGPU)) > 1
}

func (r *View) describeGPU(host report.Host, device report.Device) string {
	text := fmt.Sprintf("%s (%s)", report.AbbreviateDeviceID(device.ID), device.Name)
	if slices.ContainsFunc(r.Hosts, func(other report.Host) bool { return other.Name != host.Name }) {
		text += " of " + host.Name
	}
	return text
}

func describeSharing(concurrentProcessBytes int64) string {
	text := "the GPU was shared with other processes"
	if concurrentProcessBytes > 0 {
		text += ", which held up to " + bytesize.Format(concurrentProcessBytes)
	}
	return text + `; the rule "devices 1" requests exclusive access`
}

// listFailures returns the failures of all tests in g.
func (g *failureGroup) listFailures() []*report.Result {
	var failures []*report.Result
	for _, test := range g.tests {
		failures = append(failures, test.failures...)
	}
	return failures
}
