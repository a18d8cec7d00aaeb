package reporter

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/device/backend"
	"github.com/gpurun/gpurun/internal/pipeline/execute"
	"github.com/gpurun/gpurun/internal/pipeline/plan"
	"github.com/gpurun/gpurun/report"
)

// A progressTracker counts finished top-level tests, and formats the running jobs for the live display.
type progressTracker struct {
	finishedCount, totalCount int
	deviceIDs                 []string
	// shortNames maps each import path to the package's display name.
	shortNames map[string]string
}

func newProgressTracker(p *plan.Plan, header *report.Report) progressTracker {
	tracker := progressTracker{shortNames: map[string]string{}}
	for _, u := range p.Units {
		tracker.totalCount += len(u.Tests)
	}
	for _, device := range header.Hosts[0].Devices {
		tracker.deviceIDs = append(tracker.deviceIDs, device.ID)
	}
	for _, pkg := range header.Packages {
		tracker.shortNames[pkg.Path] = cmp.Or(pkg.Dir, pkg.Path)
	}
	return tracker
}

// countFinishedTest counts one finished test for u and for each unit that shares its run.
func (p *progressTracker) countFinishedTest(u *plan.Unit) { p.finishedCount += 1 + len(u.Followers) }

func (p *progressTracker) describeProgress(event execute.Progress) *report.Progress {
	labelsByDevice := map[string][]string{}
	for _, job := range event.RunningJobs {
		label := strings.TrimSpace(p.shortNames[job.Unit.Package.Path] + " " + job.Test)
		for _, id := range job.DeviceIDs {
			labelsByDevice[id] = append(labelsByDevice[id], label)
		}
		if len(job.DeviceIDs) == 0 {
			labelsByDevice[backend.CPU] = append(labelsByDevice[backend.CPU], label)
		}
	}
	progress := &report.Progress{
		CompletedCount: p.finishedCount, TotalCount: p.totalCount, PendingBuildCount: event.PendingBuildCount,
		RemainingTime: event.RemainingTime,
	}
	for _, id := range append(slices.Clone(p.deviceIDs), backend.CPU) {
		slices.Sort(labelsByDevice[id])
		progress.Resources = append(progress.Resources, report.ResourceStatus{
			Name: report.AbbreviateDeviceID(id), RunningJobs: labelsByDevice[id],
		})
	}
	return progress
}
