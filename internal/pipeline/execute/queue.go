package execute

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/device/lease"
	"github.com/gpurun/gpurun/internal/device/monitor"
	"github.com/gpurun/gpurun/internal/pipeline/plan"
	"github.com/gpurun/gpurun/internal/pipeline/verdict"
	"github.com/gpurun/gpurun/probe"
)

// A task is the scheduling state of a job. A worker owns it during a lease, and the queue at all other times.
type task struct {
	job        *plan.Job
	state      *verdict.Job
	binaryPath string
	// needsExclusiveDevice is true if the next lease must not share a device.
	needsExclusiveDevice bool
	// currentTest is atomic because computeProgress reads it while a worker owns the task.
	currentTest atomic.Pointer[string]

	hasBuildEnded bool
	buildFailure  *verdict.Reason
	request       *lease.Request
	// lease is the current lease, granted at leaseStart. leaseStart is zero while the task has no lease.
	lease      Lease
	leaseStart time.Time
	// shortageStart is when the task began to wait for memory that external processes hold.
	shortageStart      time.Time
	isShortageReported bool
}

// An endedTask is a task that was removed from the queue. abandonReason is nil if the task finished.
type endedTask struct {
	task          *task
	abandonReason *verdict.Reason
}

// A queue decides which task may run next. It starts no processes, and is not safe for concurrent use.
type queue struct {
	leases *leaseManager
	// activeTasks holds the tasks that have not ended.
	activeTasks    map[*plan.Job]*task
	tasksByRequest map[*lease.Request]*task
	// pendingBuildCount counts the builds that have not ended. Benchmark and fuzz tasks stay in deferredTasks until it
	// is 0.
	pendingBuildCount int
	deferredTasks     []*task
	stopReason        *verdict.Reason
	endedTasks        []endedTask
}

func newQueue(leases *leaseManager, buildCount int) *queue {
	return &queue{
		leases: leases, pendingBuildCount: buildCount, activeTasks: map[*plan.Job]*task{},
		tasksByRequest: map[*lease.Request]*task{},
	}
}

func (q *queue) add(t *task) { q.activeTasks[t.job] = t }

func (q *queue) isEmpty() bool { return q.pendingBuildCount == 0 && len(q.activeTasks) == 0 }

// completeBuild records the result of build. failure is nil if the build succeeded.
func (q *queue) completeBuild(build *plan.Build, binaryPath string, failure *verdict.Reason) {
	q.pendingBuildCount--
	for _, u := range build.Units {
		for _, job := range u.Jobs {
			t := q.activeTasks[job]
			t.hasBuildEnded = true
			t.binaryPath = binaryPath
			t.buildFailure = failure
			q.submitIfReady(t)
		}
	}
	if q.pendingBuildCount == 0 {
		for _, t := range q.deferredTasks {
			q.submitIfReady(t)
		}
		q.deferredTasks = nil
	}
}

// submitIfReady requests a lease for t if its build and the previous job of its group have ended. It ends t if it
// cannot run.
func (q *queue) submitIfReady(t *task) {
	switch {
	case !t.hasBuildEnded || q.activeTasks[t.job.Previous] != nil:
	case t.buildFailure != nil:
		q.endTask(t, t.buildFailure)
	case q.stopReason != nil:
		q.endTask(t, q.stopReason)
	case t.job.IsBenchmarkOrFuzz && q.pendingBuildCount > 0:
		q.deferredTasks = append(q.deferredTasks, t)
	default:
		t.request = q.leases.newRequest(t.job, t.needsExclusiveDevice)
		if q.leases.broker.CountUsableDevices(t.request) < t.request.DeviceCount {
			q.endTask(t, verdict.NewReason(verdict.NoUsableDevice))
			return
		}
		q.tasksByRequest[t.request] = t
		q.leases.broker.Submit(t.request)
	}
}

func (q *queue) endTask(t *task, abandonReason *verdict.Reason) {
	delete(q.activeTasks, t.job)
	q.endedTasks = append(q.endedTasks, endedTask{task: t, abandonReason: abandonReason})
	if nextTask := q.activeTasks[t.job.Next]; nextTask != nil {
		q.submitIfReady(nextTask)
	}
}

// drainEndedTasks returns the tasks that have ended since the previous call.
func (q *queue) drainEndedTasks() []endedTask {
	endedTasks := q.endedTasks
	q.endedTasks = nil
	return endedTasks
}

// admitTasks grants a lease to every task that may start now, and returns those tasks.
func (q *queue) admitTasks(now time.Time) ([]*task, error) {
	admittedTasks, err := q.leases.broker.Admit()
	return lists.Map(admittedTasks, func(request *lease.Request) *task {
		t := q.tasksByRequest[request]
		t.lease = q.leases.newLease(request, t.job.Process.EligibleDevices)
		t.leaseStart = now
		return t
	}), err
}

// releaseLease releases the lease of t, and resubmits t unless finished is true.
func (q *queue) releaseLease(t *task, finished bool) {
	q.leases.broker.Release(t.request)
	delete(q.tasksByRequest, t.request)
	t.leaseStart = time.Time{}
	if finished {
		q.endTask(t, nil)
	} else {
		q.submitIfReady(t)
	}
}

// listWaitingRequests returns the requests that have not been granted. The slice is valid until the queue changes.
func (q *queue) listWaitingRequests() []*lease.Request { return q.leases.broker.PendingRequests() }

// withdrawRequest removes a waiting request from the broker, and returns its task.
func (q *queue) withdrawRequest(request *lease.Request) *task {
	t := q.tasksByRequest[request]
	q.leases.broker.Cancel(request)
	delete(q.tasksByRequest, request)
	return t
}

// stop abandons the waiting tasks, and all tasks that become ready later, with reason.
func (q *queue) stop(reason *verdict.Reason) {
	q.stopReason = reason
	for _, request := range slices.Clone(q.listWaitingRequests()) {
		q.endTask(q.withdrawRequest(request), reason)
	}
}

func (q *queue) hasDeviceWaiters() bool { return q.leases.broker.HasDeviceWaiters() }

func (q *queue) setReading(reading monitor.Reading) {
	leaseReading := lease.Reading{
		Measured: reading.Usage.TotalBytes > 0, UnreservedBytes: reading.UnreservedBytes,
		UnattributedBytes: reading.UnattributedBytes,
	}
	q.leases.broker.SetReading(q.leases.deviceIndexes[reading.Device.ResourceID()], leaseReading)
}

// retireDevice excludes a failed device from future leases. It returns false if the device was already retired.
func (q *queue) retireDevice(device probe.Device) bool {
	index := q.leases.deviceIndexes[device.ResourceID()]
	if q.leases.isRetired[index] {
		return false
	}
	q.leases.isRetired[index] = true
	q.leases.broker.DisableDevice(index)
	// Resubmission ends the tasks that have too few eligible devices left.
	for _, request := range slices.Clone(q.listWaitingRequests()) {
		if slices.Contains(request.EligibleDevices, index) {
			q.submitIfReady(q.withdrawRequest(request))
		}
	}
	return true
}

// isBlockedByExternalMemory reports whether request waits for memory that no lease holds, and that no release can
// therefore free.
func (q *queue) isBlockedByExternalMemory(request *lease.Request) bool {
	broker := q.leases.broker
	return request.MemoryBytes > 0 && broker.IsBlockedByExternalMemory(request) &&
		!slices.ContainsFunc(request.EligibleDevices, broker.IsLeased)
}
