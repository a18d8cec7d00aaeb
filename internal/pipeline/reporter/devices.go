package reporter

// This file adds device usage and device faults to the report.

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/base/bytesize"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/device/nvidia"
	"github.com/gpurun/gpurun/internal/pipeline/execute"
	"github.com/gpurun/gpurun/internal/pipeline/plan"
	"github.com/gpurun/gpurun/report"
)

// minReportedLeakBytes is the smallest leak that is reported. The driver's internal allocations change free memory by
// less.
const minReportedLeakBytes = 32 << 20

func (r *Reporter) recordDeviceUsage(event execute.ProcessEnded) {
	importPath := event.Unit.Package.Path
	for _, usage := range event.Usage.Devices {
		device := report.AbbreviateDeviceID(usage.ID)
		if usage.LeakedBytes >= minReportedLeakBytes {
			sizeText := bytesize.Format(usage.LeakedBytes)
			r.addNote(fmt.Sprintf("%s leaked %s on %s (still allocated after exit)", importPath, sizeText, device))
		}
		// An application Xid is reported as a test failure, and a lost device by handleDeviceRetired.
		systemXids := slices.DeleteFunc(slices.Clone(usage.Xids), nvidia.IsApplicationXid)
		if len(systemXids) > 0 && event.Usage.HardwareFailure == "" {
			xidList := strings.Trim(fmt.Sprint(systemXids), "[]")
			r.addNote(fmt.Sprintf("%s reported Xid %s while %s ran", device, xidList, importPath))
		}
	}
	r.faults.add(event)
}

func (r *Reporter) handleDeviceRetired(event execute.DeviceRetired) {
	id := event.Device.ID
	r.sendNotice(fmt.Sprintf("%s has failed (%s), and is retired", id, event.Reason))
	r.addNote(fmt.Sprintf("the hardware failed, not a test: %s was lost during the run (%s)", id, event.Reason))
	devices := r.report.Hosts[0].Devices
	if index := slices.IndexFunc(devices, func(d report.Device) bool { return d.ID == id }); index >= 0 {
		devices[index].FailureReason = event.Reason
	}
}

// A faultLog records the application faults that the driver reported. The driver identifies no process, so each job
// that used the device tries to attribute the fault to one of its tests.
type faultLog struct {
	events []execute.ProcessEnded
	// attributedUnits lists the units in which a job attributed a fault to a test.
	attributedUnits []*plan.Unit
}

func (f *faultLog) add(event execute.ProcessEnded) {
	if event.Usage.Fault != "" && event.Usage.HardwareFailure == "" {
		f.events = append(f.events, event)
	}
}

// reportUnattributedFaults adds a run error for each fault that no job attributed to a test. It adds only a note if an
// external process used the device.
func (r *Reporter) reportUnattributedFaults() {
	eventsByTime := map[time.Time][]execute.ProcessEnded{}
	for _, event := range r.faults.events {
		eventsByTime[event.Usage.FaultTime] = append(eventsByTime[event.Usage.FaultTime], event)
	}
	for _, faultTime := range slices.SortedFunc(maps.Keys(eventsByTime), time.Time.Compare) {
		events := eventsByTime[faultTime]
		isAttributed := func(event execute.ProcessEnded) bool {
			return slices.Contains(r.faults.attributedUnits, event.Unit)
		}
		if slices.ContainsFunc(events, isAttributed) {
			continue
		}
		getImportPath := func(event execute.ProcessEnded) string { return event.Unit.Package.Path }
		paths := lists.SortUnique(lists.Map(events, getImportPath))
		text := fmt.Sprintf("the driver reported a fault (%s) while %s ran, and a rerun did not reproduce it",
			events[0].Usage.Fault, strings.Join(paths, " and "))
		hadExternalProcesses := func(event execute.ProcessEnded) bool { return event.Usage.HadExternalProcesses }
		if slices.ContainsFunc(events, hadExternalProcesses) {
			r.addNote(text + "; an external process also used the device")
		} else {
			r.addError(text)
		}
	}
}

// finalizeDeviceUse records for each device target whether any of its processes used a device.
func (r *Reporter) finalizeDeviceUse() {
	useByTarget := map[string]report.UsageStatus{}
	for _, process := range r.report.Processes {
		useByTarget[process.Target] = useByTarget[process.Target].Merge(process.UsageStatus)
	}
	// A target is not reported as unused if some of its tests were excluded or did not run.
	isIncomplete := map[string]bool{}
	maps.Copy(isIncomplete, r.plan.FilteredTargets)
	for _, u := range r.plan.Units {
		if r.units[u].isIncomplete {
			isIncomplete[u.Target.Name] = true
		}
	}
	for i, t := range r.plan.Targets {
		use := report.DeviceUnused.Merge(useByTarget[t.Name])
		if t.IsActive() && t.NeedsDevice() && (use == report.DeviceUsed || !isIncomplete[t.Name]) {
			r.report.Targets[i].UsageStatus = use
		}
	}
}
