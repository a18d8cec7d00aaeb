package execute

import (
	"bytes"
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/gpurun/gpurun/internal/base/proc"
	"github.com/gpurun/gpurun/internal/device/monitor"
	"github.com/gpurun/gpurun/internal/gotool/coverage"
	"github.com/gpurun/gpurun/internal/pipeline/plan"
	"github.com/gpurun/gpurun/internal/pipeline/target"
	"github.com/gpurun/gpurun/internal/pipeline/verdict"
	"github.com/gpurun/gpurun/report"
)

// A worker runs the processes of tasks that hold a lease. It is safe for concurrent use.
type worker struct {
	supervisor         *proc.Supervisor
	directories        Directories
	watcher            *monitor.Watcher
	events             chan<- Event
	stopCtx            context.Context
	stop               context.CancelCauseFunc
	hasMultipleTargets bool
	streamsOutput      bool
	seed               uint64

	// mu ensures that ProcessStarted events are sent in the order of their process indexes.
	mu                 sync.Mutex
	processCount       int
	processCountByUnit map[*plan.Unit]int
}

// runTask runs processes until t has finished or needs a different lease.
func (w *worker) runTask(ctx context.Context, t *task) (finished bool) {
	lostDevice := false
	for {
		batch, hasBatch := t.state.Next()
		w.forwardEvents(t, nil)
		if !hasBatch {
			return true
		}
		t.needsExclusiveDevice = batch.NeedsExclusiveAccess
		if w.stopCtx.Err() != nil || lostDevice || batch.NeedsExclusiveAccess && t.lease.IsShared {
			return false
		}
		lostDevice = w.runProcess(ctx, t, batch)
	}
}

// reportInternalError sends an InternalError and stops the run.
func (w *worker) reportInternalError(err error) {
	w.events <- InternalError{err}
	w.stop(stopCause{&verdict.Reason{Kind: verdict.Verbatim, Detail: err.Error()}})
}

// forwardEvents sends the pending verdict events of t, and appends their text to log. log is nil if no process is
// running.
func (w *worker) forwardEvents(t *task, log *Spool) {
	events := t.state.DrainEvents()
	// The job reuses the slice, which would otherwise retain large results.
	defer clear(events)
	var forwardedEvents []verdict.Event
	if w.streamsOutput {
		forwardedEvents = make([]verdict.Event, 0, len(events))
	}
	failed := false
	for i := range events {
		event := &events[i]
		if log != nil {
			log.Add(event.Text)
		}
		if w.streamsOutput || !event.IsProgressEvent() {
			forwardedEvents = append(forwardedEvents, *event)
		}
		switch {
		case event.Kind == verdict.TestStarted && !strings.Contains(event.Test, "/"):
			name := event.Test
			t.currentTest.Store(&name)
		case event.Kind == verdict.PackageFailed:
			failed = true
		case event.Kind == verdict.Finalized && event.Results[0].Outcome == report.Fail:
			failed = true
		}
	}
	if len(forwardedEvents) > 0 {
		w.events <- TestEvents{Unit: t.job.Unit, Events: forwardedEvents}
	}
	if u := t.job.Unit; failed && u.Target.Args.GetBool("failfast") && !u.AllowsFailure() {
		w.stop(stopCause{verdict.NewReason(verdict.StoppedByFailFast)})
	}
}

// registerProcess assigns the next process index and sends ProcessStarted. It returns the process's spec and log.
func (w *worker) registerProcess(t *task, batch verdict.Batch) (processSpec, *Spool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	u := t.job.Unit
	if w.processCountByUnit == nil {
		w.processCountByUnit = map[*plan.Unit]int{}
	}
	w.processCountByUnit[u]++
	spec := processSpec{
		job: t.job, batch: batch, binaryPath: t.binaryPath, lease: t.lease, directories: w.directories, seed: w.seed,
		processIndex: w.processCount, ordinalInUnit: w.processCountByUnit[u], hasMultipleTargets: w.hasMultipleTargets,
	}
	w.processCount++
	logName := fmt.Sprintf("%s-%d.log", w.directories.LogPrefix, spec.processIndex)
	log := NewSpool(filepath.Join(w.directories.LogDir, logName))
	w.events <- ProcessStarted{
		ProcessIndex: spec.processIndex, Unit: u, DeviceIDs: target.ListDeviceIDs(t.lease.Devices), LogPath: log.Path(),
		RenamedProfiles: spec.listRenamedProfiles(),
	}
	return spec, log
}

// runProcess runs one process until it exits, and reports whether one of its devices was lost.
func (w *worker) runProcess(ctx context.Context, t *task, batch verdict.Batch) (lostDevice bool) {
	spec, log := w.registerProcess(t, batch)
	event := ProcessEnded{
		ProcessIndex: spec.processIndex, Unit: t.job.Unit, StartTime: time.Now(), Coverage: &coverage.Profile{},
	}
	defer func() { w.events <- event }()
	hooks := spec.listHooks()
	command, tempPaths, err := spec.prepareCommand(hooks)
	for _, path := range tempPaths {
		defer proc.RemoveTree(path)
	}
	if err != nil {
		w.reportInternalError(fmt.Errorf("preparing a test process: %w", err))
		return false
	}

	tracker := w.watcher.StartTracking(ctx, spec.buildAllocation())
	output := make(chunkWriter, 4)
	event.StartTime = time.Now()
	process, err := w.supervisor.Start(command, output)
	if err != nil {
		event.Usage = w.watcher.StopTracking(ctx, tracker)
		event.Summary.Failed = true
		t.state.HandleStartError(spec.processIndex, err)
		w.forwardEvents(t, nil)
		return false
	}
	w.watcher.AttachProcess(tracker, process)
	t.state.HandleStart(verdict.Placement{
		ProcessIndex: spec.processIndex, StartTime: event.StartTime, HasDevice: len(t.lease.Devices) > 0,
		SharesDevice: t.lease.IsShared,
	})
	w.streamOutput(ctx, t, process, output, log)

	exit := verdict.Exit{Time: time.Now()}
	event.PID = process.PID()
	event.Exit = process.ExitStatus()
	event.Seconds = exit.Time.Sub(event.StartTime).Seconds()
	event.Usage = w.watcher.StopTracking(ctx, tracker)
	exit.Interrupted = wasInterrupted(ctx, event.Exit)
	if t.job.Process.MayFault {
		event.Usage.Fault = ""
	}
	addUsage(&exit, event.Usage)
	for _, hook := range hooks {
		if err := hook.collect(&event, &exit); err != nil {
			w.reportInternalError(err)
		}
	}
	exit.Code = event.Exit.Code
	exit.Signal = event.Exit.Signal
	exit.Aborted = event.Exit.Aborted
	event.Summary = t.state.HandleExit(exit)
	w.forwardEvents(t, log)
	if err := log.Close(event.Summary.NeedsLog); err != nil {
		w.reportInternalError(fmt.Errorf("writing a test's log: %w", err))
	}
	return event.Usage.HardwareFailure != ""
}

func addUsage(exit *verdict.Exit, usage monitor.UsageSummary) {
	exit.HardwareFailure = usage.HardwareFailure
	exit.HadConcurrentProcesses = usage.HadConcurrentProcesses
	exit.HadExternalProcesses = usage.HadExternalProcesses
	exit.MemoryContended = usage.MemoryContended
	exit.MemoryTimelines = usage.MemoryTimelines
	exit.Fault = usage.Fault
	exit.FaultTime = usage.FaultTime
}

// streamOutput passes the output of process to t.state until the process exits. It terminates the process when t.state
// reports a timeout.
func (w *worker) streamOutput(ctx context.Context, t *task, process *proc.Process, output chunkWriter, log *Spool) {
	ticker := time.NewTicker(t.state.TickInterval())
	defer ticker.Stop()
	drainOutput := func() {
		for range len(output) {
			pendingChunk := <-output
			t.state.HandleOutput(pendingChunk.data, pendingChunk.readTime)
		}
	}
	interruptSignal := ctx.Done()
	for {
		select {
		case pendingChunk := <-output:
			t.state.HandleOutput(pendingChunk.data, pendingChunk.readTime)
			drainOutput()
		case now := <-ticker.C:
			drainOutput()
			if t.state.Tick(now) {
				ticker.Stop()
				process.Quit()
			}
		case <-interruptSignal:
			interruptSignal = nil
			process.Interrupt()
		case <-process.Done():
			drainOutput()
			return
		}
		w.forwardEvents(t, log)
	}
}

// wasInterrupted reports whether the user interrupted the run. A terminal sends SIGINT to the tests and to gpurun at
// the same time, so a test process can exit shortly before ctx is canceled.
func wasInterrupted(ctx context.Context, exit proc.ExitStatus) bool {
	if exit.Interrupted {
		select {
		case <-ctx.Done():
		case <-time.After(250 * time.Millisecond):
		}
	}
	return ctx.Err() != nil
}

// A chunk is a block of process output, with the time at which it was read.
type chunk struct {
	data     []byte
	readTime time.Time
}

// A chunkWriter passes output from the goroutine that reads the pipe to the goroutine that classifies it.
type chunkWriter chan chunk

func (c chunkWriter) Write(data []byte) (int, error) {
	c <- chunk{data: bytes.Clone(data), readTime: time.Now()}
	return len(data), nil
}
