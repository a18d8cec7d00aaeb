package render

// This file computes the utilization of targets and devices.

import (
	"cmp"
	"slices"
	"time"

	"github.com/gpurun/gpurun/report"
)

// computeBusySeconds returns the time during which at least one of processes was running. It sorts processes in place.
func computeBusySeconds(processes []report.Process) float64 {
	slices.SortFunc(processes, func(a, b report.Process) int { return a.StartTime.Compare(b.StartTime) })
	var busyTime time.Duration
	var lastEndTime time.Time
	for _, process := range processes {
		start := process.StartTime
		end := start.Add(report.SecondsToDuration(process.Seconds))
		if start.Before(lastEndTime) {
			start = lastEndTime
		}
		if end.After(start) {
			busyTime += end.Sub(start)
			lastEndTime = end
		}
	}
	return busyTime.Seconds()
}

// A deviceKey identifies a device across hosts.
type deviceKey struct{ host, id string }

// A deviceUtilization aggregates the usage of one device over all runs that list it.
type deviceUtilization struct {
	deviceKey
	failureReason string
	busySeconds   float64
	runSeconds    float64
	processCount  int
	peakBytes     int64
}

func (r *View) computeDeviceUtilization() []*deviceUtilization {
	var utilizations []*deviceUtilization
	utilizationByDevice := map[deviceKey]*deviceUtilization{}
	for hostIndex, host := range r.Hosts {
		for _, device := range host.Devices {
			key := deviceKey{host: host.Name, id: device.ID}
			if utilizationByDevice[key] == nil {
				utilizationByDevice[key] = &deviceUtilization{deviceKey: key}
				utilizations = append(utilizations, utilizationByDevice[key])
			}
			utilization := utilizationByDevice[key]
			utilization.failureReason = cmp.Or(utilization.failureReason, device.FailureReason)
			utilization.runSeconds += host.Seconds
			utilization.addProcesses(r.Processes, hostIndex)
		}
	}
	return utilizations
}

// addProcesses adds the processes that used the device on the host at hostIndex.
func (u *deviceUtilization) addProcesses(processes []report.Process, hostIndex int) {
	var deviceProcesses []report.Process
	for _, process := range processes {
		index := slices.IndexFunc(process.Devices, func(usage report.DeviceUsage) bool { return usage.ID == u.id })
		if process.HostIndex == hostIndex && index >= 0 {
			deviceProcesses = append(deviceProcesses, process)
			u.peakBytes = max(u.peakBytes, process.Devices[index].PeakBytes)
		}
	}
	u.processCount += len(deviceProcesses)
	u.busySeconds += computeBusySeconds(deviceProcesses)
}

func (u *deviceUtilization) computeBusyPercent() float64 {
	return 100 * min(1, u.busySeconds/max(u.runSeconds, 1e-9))
}
