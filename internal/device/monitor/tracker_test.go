package monitor

import (
	"slices"
	"testing"
	"time"

	"github.com/gpurun/gpurun/probe"
	"github.com/gpurun/gpurun/report"
)

const gib = 1 << 30

// A fakeProcess is the PID of a single-process tree. PIDs from 900 up simulate the host PIDs that a container sees.
type fakeProcess int

func (p fakeProcess) ContainsPID(pid int) bool  { return pid == int(p) }
func (p fakeProcess) IsPIDVisible(pid int) bool { return pid < 900 }
func (p fakeProcess) ListOpenFiles() []string   { return nil }

// A simulation is one GPU of 16 GiB and a fake clock.
type simulation struct {
	device *device
	now    time.Time
}

// memoryByPID has the allocated bytes of each process.
type memoryByPID map[int]int64

// unattributedPID represents memory that the driver attributes to no process.
const unattributedPID = 0

func newSimulation(idleMemory memoryByPID) *simulation {
	sim := &simulation{device: &device{ID: "GPU-a"}, now: time.Unix(1e9, 0)}
	sim.recordSample(idleMemory)
	sim.device.idleUsage = sim.device.usage
	return sim
}

// recordSample advances the clock by 10 ms, and records memory as the device's usage.
func (sim *simulation) recordSample(memory memoryByPID) {
	usage := probe.Usage{TotalBytes: 16 * gib, FreeBytes: 16 * gib, HasProcessList: true}
	for pid, bytes := range memory {
		usage.FreeBytes -= bytes
		if pid != unattributedPID {
			usage.Processes = append(usage.Processes, probe.ProcessUsage{PID: pid, Bytes: bytes})
		}
	}
	sim.now = sim.now.Add(10 * time.Millisecond)
	sim.device.recordSample(usage, sim.now)
}

func (sim *simulation) startProcess(pid int, declaredBytes int64) *ProcessTracker {
	allocation := Allocation{
		LeasedDevices: []probe.Device{sim.device.Device}, IsShared: true, DeclaredBytes: declaredBytes,
	}
	tracker := &ProcessTracker{allocation: allocation, process: fakeProcess(pid), startTime: sim.now}
	tracker.openIntervals([]*device{sim.device}, nil)
	return tracker
}

func (sim *simulation) endProcess(tracker *ProcessTracker, memoryAfterExit memoryByPID) UsageSummary {
	tracker.closeIntervals(sim.now)
	sim.recordSample(memoryAfterExit)
	return tracker.buildSummary()
}

func TestMemoryContentionDetection(t *testing.T) {
	const testPID, concurrentPID, desktopPID, testHostPID = 1, 2, 3, 901
	cases := []struct {
		name                            string
		idleMemory, memory, finalMemory memoryByPID
		declaredBytes                   int64
		isOnlyLease, want               bool
	}{
		{name: "small concurrent allocation", memory: memoryByPID{testPID: 9 * gib, concurrentPID: gib}},
		{name: "large allocation released before exit", memory: memoryByPID{concurrentPID: 10 * gib}, want: true},
		{name: "large allocation after the last sample", finalMemory: memoryByPID{concurrentPID: 10 * gib}, want: true},
		{name: "large allocation in another container", memory: memoryByPID{unattributedPID: 10 * gib}, want: true},
		{
			name: "large allocation without a lease record", isOnlyLease: true,
			finalMemory: memoryByPID{concurrentPID: 10 * gib}, want: true,
		},
		{
			name: "transient allocation without a lease record", isOnlyLease: true,
			memory: memoryByPID{concurrentPID: 10 * gib}, want: true,
		},
		{name: "test process listed by its host PID", isOnlyLease: true, memory: memoryByPID{testHostPID: 10 * gib}},
		{
			name: "preexisting external process", idleMemory: memoryByPID{desktopPID: 8 * gib},
			memory: memoryByPID{desktopPID: 8 * gib, concurrentPID: gib},
		},
		{
			name: "over a quarter of the remaining capacity", idleMemory: memoryByPID{desktopPID: 8 * gib},
			memory: memoryByPID{desktopPID: 8 * gib, concurrentPID: 3 * gib}, want: true,
		},
		{name: "declared size available", declaredBytes: 4 * gib, memory: memoryByPID{concurrentPID: 12 * gib}},
		{
			name: "declared size unavailable", declaredBytes: 4 * gib, memory: memoryByPID{concurrentPID: 13 * gib},
			want: true,
		},
	}
	for _, c := range cases {
		sim := newSimulation(c.idleMemory)
		tracker := sim.startProcess(testPID, c.declaredBytes)
		if !c.isOnlyLease {
			sim.startProcess(concurrentPID, 0)
		}
		sim.recordSample(c.memory)
		if got := sim.endProcess(tracker, c.finalMemory); got.MemoryContended != c.want {
			t.Errorf("%s: got %+v", c.name, got)
		}
	}
}

func TestFailedSampleImpliesContention(t *testing.T) {
	sim := newSimulation(nil)
	tracker := sim.startProcess(1, 0)
	sim.startProcess(2, 0)
	sim.device.recordSample(probe.Usage{}, sim.now)
	if got := sim.endProcess(tracker, nil); !got.MemoryContended {
		t.Errorf("got %+v", got)
	}
}

func TestContainerPeaksAreAttributedByExitTime(t *testing.T) {
	sim := newSimulation(nil)
	firstTracker := sim.startProcess(1, 0)
	secondTracker := sim.startProcess(2, 0)
	idleTracker := sim.startProcess(3, 0)
	sim.recordSample(memoryByPID{901: 5 * gib, 902: gib})
	summaries := []UsageSummary{sim.endProcess(firstTracker, memoryByPID{902: gib})}
	for range 5 {
		sim.recordSample(memoryByPID{902: gib})
	}
	summaries = append(summaries,
		sim.endProcess(idleTracker, memoryByPID{902: gib}), sim.endProcess(secondTracker, nil))
	var peaks []int64
	var statuses []report.UsageStatus
	for _, summary := range summaries {
		peaks = append(peaks, summary.Devices[0].PeakBytes)
		statuses = append(statuses, summary.Evidence.UsageStatus)
	}
	if !slices.Equal(peaks, []int64{5 * gib, 0, gib}) ||
		!slices.Equal(statuses, []report.UsageStatus{report.DeviceUsed, report.UsageUnknown, report.DeviceUsed}) {
		t.Errorf("got %v and %v", peaks, statuses)
	}
}

func TestDeviceUseDetection(t *testing.T) {
	const deviceFile = "/dev/nvidia0"
	initialWatch := fileWatch{deviceFiles: []string{deviceFile}, isFullyWatched: true, keepsFileOpen: true}
	simulateOpen := func(processFiles ...string) fileWatch {
		f := initialWatch
		f.recordOpenEvents([]string{deviceFile})
		for f.tryStartScan() {
			f.finishScan(processFiles)
		}
		return f
	}
	cases := []struct {
		name        string
		sampleCount int
		memory      memoryByPID
		watch       fileWatch
		want        report.UsageStatus
	}{
		{"listed once", 1, memoryByPID{1: gib}, fileWatch{}, report.DeviceUsed},
		{"never listed in 50 ms", 5, nil, fileWatch{}, report.DeviceUnused},
		{"exited before sampling", 1, nil, fileWatch{}, report.UsageUnknown},
		{"exited before sampling, with open events", 1, nil, initialWatch, report.DeviceUnused},
		{"opened by another process", 1, nil, simulateOpen("/dev/null"), report.DeviceUnused},
		{"exited before the scan", 1, nil, simulateOpen(), report.UsageUnknown},
		{"open, with no memory", 5, nil, simulateOpen(deviceFile), report.UsageUnknown},
		{
			"memory with no list, as under WSL2", 5, memoryByPID{unattributedPID: gib}, simulateOpen(deviceFile),
			report.DeviceUsed,
		},
		{"allocation by an external process", 5, memoryByPID{unattributedPID: gib}, initialWatch, report.DeviceUnused},
	}
	for _, c := range cases {
		sim := newSimulation(nil)
		tracker := sim.startProcess(1, 0)
		tracker.fileWatch = c.watch
		for range c.sampleCount {
			sim.recordSample(c.memory)
		}
		if got := sim.endProcess(tracker, nil).Evidence; got.UsageStatus != c.want {
			t.Errorf("%s: got %+v", c.name, got)
		}
	}
}
