// Package execute runs a plan. It waits for binaries, leases devices and runs each job's processes; package verdict
// classifies their results. Its only output is one ordered stream of events.
package execute

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/proc"
	"github.com/gpurun/gpurun/internal/device/backend"
	"github.com/gpurun/gpurun/internal/device/lease"
	"github.com/gpurun/gpurun/internal/device/monitor"
	"github.com/gpurun/gpurun/internal/pipeline/build"
	"github.com/gpurun/gpurun/internal/pipeline/plan"
	"github.com/gpurun/gpurun/internal/pipeline/target"
	"github.com/gpurun/gpurun/internal/pipeline/verdict"
	"github.com/gpurun/gpurun/probe"
)

// Options holds the inputs of an Execution other than the plan.
type Options struct {
	Supplier    build.Supplier
	Supervisor  *proc.Supervisor
	Monitor     *probe.Monitor
	Leases      LeaseOptions
	Directories Directories

	// SlowThreshold is the duration after which a running test is reported as slow. DeviceWaitTimeout limits the wait
	// for device memory that external processes hold.
	SlowThreshold, DeviceWaitTimeout time.Duration
	// HasLiveProgress is true if a live display consumes the Progress events.
	HasLiveProgress bool
	// StreamsOutput is true if the start and the output of each test must be sent, in addition to its result.
	StreamsOutput bool
	// Seed seeds gputest's random data in every test process.
	Seed uint64

	// Previous is the run's previous Execution, which must have ended, or nil. This one continues its process indexes,
	// and starts no job if that one was stopped.
	Previous *Execution
	// StopReason, if not nil, prevents every job from starting.
	StopReason error
}

// Directories holds the output locations of an Execution.
type Directories struct {
	// WorkDir is gpurun's working directory, against which profile paths are resolved.
	WorkDir string
	// RunDir is the run's private directory. LogDir holds the logs that persist after the run.
	RunDir, LogDir string
	// LogPrefix is the prefix of each log's file name.
	LogPrefix string
	// TempDir holds the temporary directories of isolated tests. It is created on first use.
	TempDir string
	// ValuesDir holds the data files of gputest.Agree, which are needed until the report is written.
	ValuesDir string
}

const progressInterval = 100 * time.Millisecond

// An Execution is a plan that is ready to run.
type Execution struct {
	plan    *plan.Plan
	options Options
	queue   *queue
	watcher *monitor.Watcher
	worker  *worker
	events  chan<- Event

	// stopCtx is canceled when no more jobs may start. Running jobs continue, unless the run was interrupted.
	stopCtx context.Context
	stop    context.CancelCauseFunc
	// unitStates tracks the remaining jobs of each unit.
	unitStates map[*plan.Unit]*unitState
}

type unitState struct {
	remainingJobCount int
	isIncomplete      bool
}

// New creates an Execution and, if a job needs a device or a group lock, opens the host's lock directory. An error
// means that no job can run.
func New(p *plan.Plan, options Options, events chan<- Event) (*Execution, error) {
	jobs := p.ListJobs()
	needsHostWideLock := func(job *plan.Job) bool { return job.Process.DeviceCount > 0 || job.Process.Group != "" }
	manager, err := openLeaseManager(options.Leases, slices.ContainsFunc(jobs, needsHostWideLock))
	if err != nil {
		return nil, err
	}
	e := &Execution{plan: p, options: options, events: events, unitStates: map[*plan.Unit]*unitState{}}
	e.queue = newQueue(manager, len(p.Builds))
	for _, u := range p.Units {
		declaresTest := u.Package.NewTestLookup()
		for _, job := range u.Jobs {
			spec := newVerdictSpec(job, declaresTest, options.SlowThreshold)
			spec.FailFlaky = p.FailFlaky
			e.queue.add(&task{job: job, state: verdict.New(spec)})
		}
	}
	e.watcher = monitor.NewWatcher(options.Monitor, listMonitoredDevices(p, options.Leases.Devices), func(err error) {
		events <- MonitorFailed{err}
	})
	return e, nil
}

// listMonitoredDevices returns the hostDevices that some job may lease, once per backend that exposes them. Vendor
// backends come first, because their readings are the most detailed.
func listMonitoredDevices(p *plan.Plan, hostDevices []probe.Device) []probe.Device {
	isLeasable := map[string]bool{}
	for _, u := range p.Units {
		if slices.ContainsFunc(u.Jobs, func(job *plan.Job) bool { return job.Process.DeviceCount > 0 }) {
			for _, device := range u.Target.Devices {
				isLeasable[device.ResourceID()] = true
			}
		}
	}
	devices := lists.Filter(hostDevices, func(d probe.Device) bool { return isLeasable[d.ResourceID()] })
	return lists.MoveMatchesToFront(devices, func(d probe.Device) bool { return backend.Lookup(d.Backend).IsDedicated })
}

// Run sends all events of the run and then returns. Canceling ctx interrupts the run.
func (e *Execution) Run(ctx context.Context) {
	e.stopCtx, e.stop = context.WithCancelCause(ctx)
	defer e.stop(nil)
	defer e.queue.leases.broker.Close()
	e.watcher.Start(ctx)
	defer e.watcher.Close()
	e.worker = &worker{
		supervisor: e.options.Supervisor, directories: e.options.Directories, watcher: e.watcher, events: e.events,
		stopCtx: e.stopCtx, stop: e.stop, hasMultipleTargets: len(target.FilterActive(e.plan.Targets)) > 1,
		streamsOutput: e.options.StreamsOutput, seed: e.options.Seed,
	}
	if previous := e.options.Previous; previous != nil {
		e.worker.processCount = previous.worker.processCount
		if cause, wasStopped := errors.AsType[stopCause](context.Cause(previous.stopCtx)); wasStopped {
			e.stop(cause)
		}
		e.options.Previous = nil
	}
	if err := e.options.StopReason; err != nil {
		e.stop(stopCause{&verdict.Reason{Kind: verdict.Verbatim, Detail: err.Error()}})
	}

	results := make(chan build.Result, len(e.plan.Builds))
	supplyDone := make(chan struct{})
	go func() {
		defer close(supplyDone)
		e.options.Supplier.Supply(e.stopCtx, e.plan.Builds, results)
	}()
	for _, u := range e.plan.Units {
		if u.Leader == nil && u.NeedsBuild {
			e.unitStates[u] = &unitState{remainingJobCount: len(u.Jobs)}
		} else if u.Leader == nil {
			e.events <- UnitEnded{Unit: u}
		}
	}
	e.dispatch(ctx, results)
	<-supplyDone
	e.readWatcher()
}

// A workerResult is sent when a worker has stopped using the lease of task.
type workerResult struct {
	task     *task
	finished bool
}

// dispatch is the event loop, and the only goroutine that accesses the queue. It receives build results and worker
// results over channels.
func (e *Execution) dispatch(ctx context.Context, results <-chan build.Result) {
	workerResults := make(chan workerResult)
	ticker := time.NewTicker(progressInterval)
	defer ticker.Stop()
	stopSignal := e.stopCtx.Done()
	for !e.queue.isEmpty() {
		var pollTimer <-chan time.Time
		if e.queue.leases.broker.NeedsPolling() {
			pollTimer = time.After(lease.PollInterval)
		}
		select {
		case result := <-results:
			e.handleBuildResult(result)
			// Draining all available results before admission lets the longest job start first.
			for len(results) > 0 {
				e.handleBuildResult(<-results)
			}
		case workerResult := <-workerResults:
			e.queue.releaseLease(workerResult.task, workerResult.finished)
		case <-stopSignal:
			stopSignal = nil
		case now := <-ticker.C:
			e.checkWaitingTasks(now)
			e.events <- e.computeProgress(now)
		case <-pollTimer:
		}
		for _, admittedTask := range e.admitTasks() {
			go func() {
				workerResults <- workerResult{task: admittedTask, finished: e.worker.runTask(ctx, admittedTask)}
			}()
		}
		e.finalizeEndedTasks()
	}
}

func (e *Execution) handleBuildResult(result build.Result) {
	e.events <- BuildEnded{result}
	var failure *verdict.Reason
	switch result.Status {
	case build.Failed:
		failure = verdict.NewReason(verdict.BuildFailed)
	case build.Canceled:
		failure = getStopReason(e.stopCtx)
	}
	for _, u := range result.Build.Units {
		e.unitStates[u].isIncomplete = failure != nil
		e.endUnitIfDone(u)
	}
	e.queue.completeBuild(result.Build, result.BinaryPath, failure)
}

// admitTasks returns the tasks that were granted a lease by this call.
func (e *Execution) admitTasks() []*task {
	if e.stopCtx.Err() != nil {
		e.queue.stop(getStopReason(e.stopCtx))
	}
	if e.queue.hasDeviceWaiters() {
		// No device may be leased before its free memory has been sampled.
		<-e.watcher.Ready()
	}
	readings := e.readWatcher()
	admittedTasks, err := e.queue.admitTasks(time.Now())
	e.watcher.RecordOtherRuns(readings, e.queue.leases.broker.MayBeLeasedByOtherRuns)
	if err != nil {
		e.worker.reportInternalError(fmt.Errorf("lock directory %s: %w", e.options.Leases.LockDir, err))
		e.queue.stop(getStopReason(e.stopCtx))
	}
	return admittedTasks
}

// readWatcher passes the watcher's latest readings to the queue, and retires lost devices.
func (e *Execution) readWatcher() []monitor.Reading {
	readings := e.watcher.ListReadings()
	for _, reading := range readings {
		e.queue.setReading(reading)
		if reading.HardwareFailure != "" && e.queue.retireDevice(reading.Device) {
			e.events <- DeviceRetired{Device: reading.Device, Reason: reading.HardwareFailure}
		}
	}
	return readings
}

func (e *Execution) finalizeEndedTasks() {
	for _, entry := range e.queue.drainEndedTasks() {
		u := entry.task.job.Unit
		if entry.abandonReason != nil {
			hadRemainingWork := entry.task.state.Abort(entry.abandonReason)
			e.unitStates[u].isIncomplete = e.unitStates[u].isIncomplete || hadRemainingWork
			e.events <- TestEvents{Unit: u, Events: slices.Clone(entry.task.state.DrainEvents())}
		}
		// Release the job's records, which can be large. The reporter has received the results.
		entry.task.state = nil
		e.unitStates[u].remainingJobCount--
		e.endUnitIfDone(u)
	}
}

func (e *Execution) endUnitIfDone(u *plan.Unit) {
	if e.unitStates[u].remainingJobCount == 0 {
		e.events <- UnitEnded{Unit: u, IsIncomplete: e.unitStates[u].isIncomplete}
	}
}

// A stopCause is a context cancellation cause that wraps a verdict.Reason.
type stopCause struct{ reason *verdict.Reason }

func (c stopCause) Error() string { return c.reason.String() }

// getStopReason returns the reason to report for jobs that do not start because stopCtx is canceled.
func getStopReason(stopCtx context.Context) *verdict.Reason {
	if cause, ok := errors.AsType[stopCause](context.Cause(stopCtx)); ok {
		return cause.reason
	}
	return verdict.NewReason(verdict.Interrupted)
}
