package execute

import (
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/pipeline/target"
	"github.com/gpurun/gpurun/internal/pipeline/verdict"
)

// checkWaitingTasks reports long waits, and applies DeviceWaitTimeout to tasks that wait for memory held by external
// processes.
func (e *Execution) checkWaitingTasks(now time.Time) {
	if event, isLongWait := e.queue.leases.checkLongWait(now); isLongWait {
		e.events <- event
	}
	hasSentNotice := false
	for _, request := range slices.Clone(e.queue.listWaitingRequests()) {
		t := e.queue.tasksByRequest[request]
		if !e.queue.isBlockedByExternalMemory(request) {
			t.shortageStart = time.Time{}
			t.isShortageReported = false
			continue
		}
		if t.shortageStart.IsZero() {
			t.shortageStart = now
		}
		shortage := newMemoryShortage(request.MemoryBytes, t.job.Process.EligibleDevices, e.watcher.ListReadings())
		switch waitDuration := now.Sub(t.shortageStart); {
		case waitDuration >= e.options.DeviceWaitTimeout && e.queue.leases.broker.IgnoreUnattributedMemory(request):
			e.events <- UnlistedMemoryIgnored{Unit: t.job.Unit, Shortage: shortage}
		case waitDuration >= e.options.DeviceWaitTimeout:
			e.queue.endTask(e.queue.withdrawRequest(request), &verdict.Reason{
				Kind: verdict.Verbatim, Detail: shortage.String(),
			})
		case waitDuration > waitNoticeDelay && !t.isShortageReported:
			t.isShortageReported = true
			if !hasSentNotice {
				e.events <- WaitingForMemory{Unit: t.job.Unit, Shortage: shortage, Timeout: e.options.DeviceWaitTimeout}
			}
			hasSentNotice = true
		}
	}
}

func (e *Execution) computeProgress(now time.Time) Progress {
	progress := Progress{PendingBuildCount: e.queue.pendingBuildCount}
	if !e.options.HasLiveProgress {
		return progress
	}
	// The remaining time is at least the longest job, and at least the total device or host time divided by its
	// concurrency.
	var longestJobSeconds, deviceSeconds, hostSeconds float64
	areDurationsKnown := true
	for job, t := range e.queue.activeTasks {
		remainingSeconds := job.EstimatedSeconds
		if !t.leaseStart.IsZero() {
			remainingSeconds = max(0, remainingSeconds-now.Sub(t.leaseStart).Seconds())
			runningJob := RunningJob{Unit: job.Unit, DeviceIDs: target.ListDeviceIDs(t.lease.Devices)}
			if name := t.currentTest.Load(); name != nil {
				runningJob.Test = *name
			}
			progress.RunningJobs = append(progress.RunningJobs, runningJob)
		}
		longestJobSeconds = max(longestJobSeconds, remainingSeconds)
		areDurationsKnown = areDurationsKnown && job.HasRecordedDuration
		if job.Process.DeviceCount > 0 {
			deviceSeconds += remainingSeconds / float64(job.MaxConcurrency)
		} else {
			hostSeconds += remainingSeconds / float64(job.MaxConcurrency)
		}
	}
	if areDurationsKnown {
		remainingSeconds := max(longestJobSeconds, deviceSeconds, hostSeconds)
		progress.RemainingTime = time.Duration(remainingSeconds * float64(time.Second))
	}
	return progress
}
