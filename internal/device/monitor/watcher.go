// Package monitor tracks the device usage of test processes: whether they open a device, how much memory they and
// concurrent processes allocate, and which faults the driver reports.
package monitor

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/probe"
)

// A Watcher samples a set of devices for the duration of a run. It is safe for concurrent use.
type Watcher struct {
	monitor *probe.Monitor
	warn    func(error)
	// deviceFiles has the paths through which each device is opened, by device ID.
	deviceFiles map[string][]string
	// readyChan is closed after the first sample. A send on wakeChan ends an idle wait immediately.
	readyChan, wakeChan chan struct{}
	// cancel stops the sampling goroutine, which then closes doneChan.
	cancel   context.CancelFunc
	doneChan chan struct{}

	// sampleMu prevents an older sample from overwriting a newer one.
	sampleMu sync.Mutex
	warned   bool

	mu       sync.Mutex
	devices  []*device
	trackers []*ProcessTracker
	notifier *openNotifier
}

// NewWatcher returns a watcher for devices, which the run may lease. If several backends list a physical device, the
// most informative entry must come first. warn is called once if sampling fails.
func NewWatcher(monitor *probe.Monitor, devices []probe.Device, warn func(error)) *Watcher {
	w := &Watcher{monitor: monitor, warn: warn}
	w.readyChan = make(chan struct{})
	w.wakeChan = make(chan struct{}, 1)
	w.doneChan = make(chan struct{})
	w.deviceFiles = map[string][]string{}
	var deviceFiles []string
	for _, d := range devices {
		w.deviceFiles[d.ID] = monitor.ListDeviceFiles(d)
		deviceFiles = append(deviceFiles, w.deviceFiles[d.ID]...)
		if w.findDevice(d) == nil {
			w.devices = append(w.devices, &device{Device: d, meter: monitor.NewMeter(d)})
		}
	}
	w.notifier = newOpenNotifier(lists.RemoveDuplicates(deviceFiles))
	return w
}

func (w *Watcher) findDevice(requestedDevice probe.Device) *device {
	match, _ := lists.Find(w.devices, func(d *device) bool { return d.ResourceID() == requestedDevice.ResourceID() })
	return match
}

// The intervals between samples. activeSampleInterval applies while a process runs, and detects one that runs for 50
// ms.
const (
	activeSampleInterval = 10 * time.Millisecond
	idleSampleInterval   = 50 * time.Millisecond
	maxSampleInterval    = time.Second
)

// Start samples the devices in the background until Close is called.
func (w *Watcher) Start(ctx context.Context) {
	ctx, w.cancel = context.WithCancel(ctx)
	go func() {
		defer close(w.doneChan)
		w.sampleDevices(ctx, w.devices)
		close(w.readyChan)
		// One sample can be slow because the host is busy, so sampleDuration at most doubles per sample.
		sampleDuration := activeSampleInterval / 10
		for len(w.devices) > 0 && w.waitForNextSample(ctx, sampleDuration) {
			startTime := time.Now()
			w.sampleDevices(ctx, w.devices)
			sampleDuration = min(time.Since(startTime), 2*sampleDuration)
		}
	}()
}

// waitForNextSample blocks until the next sample is due, and returns false if ctx is canceled. The interval grows with
// sampleDuration, which limits the overhead of a slow driver.
func (w *Watcher) waitForNextSample(ctx context.Context, sampleDuration time.Duration) bool {
	waitInterval := func(minInterval time.Duration, wakeChan chan struct{}) bool {
		select {
		case <-ctx.Done():
			return false
		case <-wakeChan:
		case <-time.After(min(maxSampleInterval, max(minInterval, 5*sampleDuration))):
		}
		return true
	}
	w.mu.Lock()
	isIdle := len(w.trackers) == 0
	w.mu.Unlock()
	return (!isIdle || waitInterval(idleSampleInterval, w.wakeChan)) && waitInterval(activeSampleInterval, nil)
}

// Ready returns a channel that is closed once every device has been sampled.
func (w *Watcher) Ready() <-chan struct{} { return w.readyChan }

// Close stops the sampling.
func (w *Watcher) Close() {
	w.cancel()
	<-w.doneChan
	w.monitor.Close()
	w.notifier.close()
}

func (w *Watcher) sampleDevices(ctx context.Context, devices []*device) {
	w.sampleMu.Lock()
	defer w.sampleMu.Unlock()
	startTime := time.Now()
	usages, err := w.monitor.Sample(ctx, lists.Map(devices, func(d *device) probe.Meter { return d.meter }))
	if err != nil && !errors.Is(err, context.Canceled) && !w.warned {
		w.warned = true
		w.warn(err)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for i, d := range devices {
		d.recordSample(usages[i], startTime)
	}
	openedPaths := w.notifier.drainEvents()
	for _, tracker := range w.trackers {
		tracker.fileWatch.recordOpenEvents(openedPaths)
		if tracker.process != nil && !tracker.isListed() && tracker.fileWatch.tryStartScan() {
			// The scan can block if the process is hung in the driver.
			go w.scanOpenFiles(tracker)
		}
	}
}

func (w *Watcher) scanOpenFiles(tracker *ProcessTracker) {
	paths := tracker.process.ListOpenFiles()
	w.mu.Lock()
	defer w.mu.Unlock()
	tracker.fileWatch.finishScan(paths)
}

// A Reading is a snapshot of one device.
type Reading struct {
	Device probe.Device
	Usage  probe.Usage
	// UnreservedBytes is the memory in use beyond the reservations of this run's leases.
	UnreservedBytes int64
	// UnattributedBytes is the memory in use that belongs to no process in the driver's list, or 0 if there is no list.
	UnattributedBytes int64
	// HardwareFailure describes the device's failure, or is "".
	HardwareFailure string
	// isUnleased is true if no running process of this run had a lease on the device.
	isUnleased bool
}

// ListReadings returns the latest state of each device.
func (w *Watcher) ListReadings() []Reading {
	w.mu.Lock()
	defer w.mu.Unlock()
	return lists.Map(w.devices, func(d *device) Reading {
		reading := Reading{
			Device: d.Device, Usage: d.usage, UnreservedBytes: d.unreservedBytes, HardwareFailure: d.hardwareFailure,
			isUnleased: d.isUnleased,
		}
		if d.usage.HasProcessList {
			reading.UnattributedBytes = computeUnattributedBytes(d.usage)
		}
		return reading
	})
}

// RecordOtherRuns records which devices other runs may have leased. mayBeLeased must be more recent than readings. The
// reading of a device that no run has leased becomes its idle usage.
func (w *Watcher) RecordOtherRuns(readings []Reading, mayBeLeased func(resource string) bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for i, d := range w.devices {
		d.setOtherRunLease(mayBeLeased(d.ResourceID()))
		if readings[i].isUnleased && !d.hasOtherRunLease {
			d.idleUsage = readings[i].Usage
		}
	}
}

// StartTracking returns the tracker for a process that is about to start.
func (w *Watcher) StartTracking(ctx context.Context, allocation Allocation) *ProcessTracker {
	tracker := &ProcessTracker{allocation: allocation}
	if len(allocation.LeasedDevices) == 0 {
		return tracker
	}
	w.sampleDevices(ctx, lists.Map(allocation.LeasedDevices, w.findDevice))
	visibleDevices := slices.Concat(allocation.LeasedDevices, allocation.UnleasedDevices)
	deviceFiles := lists.Map(visibleDevices, func(d probe.Device) []string {
		return w.deviceFiles[d.ID]
	})

	w.mu.Lock()
	defer w.mu.Unlock()
	tracker.fileWatch = newFileWatch(deviceFiles, w.notifier, allocation.LeasedDevices[0])
	tracker.openIntervals(lists.Map(allocation.LeasedDevices, w.findDevice),
		lists.Map(allocation.UnleasedDevices, w.findDevice))
	w.trackers = append(w.trackers, tracker)
	select {
	case w.wakeChan <- struct{}{}:
	default:
	}
	return tracker
}

// AttachProcess associates tracker with its started process.
func (w *Watcher) AttachProcess(tracker *ProcessTracker, process Process) {
	w.mu.Lock()
	defer w.mu.Unlock()
	tracker.process = process
	tracker.startTime = time.Now()
}

// StopTracking takes a final sample for a process that has exited, and returns its usage.
func (w *Watcher) StopTracking(ctx context.Context, tracker *ProcessTracker) UsageSummary {
	if len(tracker.allocation.LeasedDevices) == 0 {
		return UsageSummary{}
	}
	w.mu.Lock()
	tracker.closeIntervals(time.Now())
	w.mu.Unlock()
	w.sampleDevices(ctx, lists.Map(tracker.allocation.LeasedDevices, w.findDevice))

	w.mu.Lock()
	defer w.mu.Unlock()
	w.trackers = slices.DeleteFunc(w.trackers, func(otherTracker *ProcessTracker) bool {
		return otherTracker == tracker
	})
	return tracker.buildSummary()
}
