package execute

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/gotool/testsource"
	"github.com/gpurun/gpurun/internal/pipeline/catalog"
	"github.com/gpurun/gpurun/internal/pipeline/plan"
	"github.com/gpurun/gpurun/internal/pipeline/target"
	"github.com/gpurun/gpurun/internal/pipeline/verdict"
	"github.com/gpurun/gpurun/probe"
)

func newGPUs(deviceCount int) []probe.Device {
	devices := make([]probe.Device, deviceCount)
	for i := range devices {
		devices[i] = probe.Device{ID: fmt.Sprint("GPU-", i), Backend: "cuda", MemoryBytes: 16 << 30}
	}
	return devices
}

func requireOneDevice(devices []probe.Device) plan.ProcessSettings {
	return plan.ProcessSettings{DeviceCount: 1, EligibleDevices: devices}
}

// A queueFixture drives a queue. It identifies each job by "TARGET PACKAGE".
type queueFixture struct {
	t     *testing.T
	queue *queue
	tasks map[string]*task
}

func newQueueFixture(t *testing.T, devices []probe.Device) *queueFixture {
	t.Helper()
	manager, err := openLeaseManager(LeaseOptions{Devices: devices, SlotCount: 2}, false)
	if err != nil {
		t.Fatal(err)
	}
	return &queueFixture{t: t, queue: newQueue(manager, 0), tasks: map[string]*task{}}
}

// addJob adds a job with a separate build. Jobs that are added earlier have a higher priority.
func (f *queueFixture) addJob(name string, process plan.ProcessSettings) *plan.Job {
	targetName, path, _ := strings.Cut(name, " ")
	u := &plan.Unit{Target: &target.Target{Name: targetName}, Package: &catalog.Package{Path: path}}
	job := &plan.Job{Unit: u, Process: process, Priority: float64(100 - len(f.tasks))}
	u.Jobs = []*plan.Job{job}
	f.tasks[name] = &task{job: job}
	f.queue.add(f.tasks[name])
	f.queue.pendingBuildCount++
	return job
}

func (f *queueFixture) completeBuilds(names ...string) {
	for _, name := range names {
		f.queue.completeBuild(&plan.Build{Units: []*plan.Unit{f.tasks[name].job.Unit}}, "binary", nil)
	}
}

func (f *queueFixture) finishJob(name string) { f.queue.releaseLease(f.tasks[name], true) }

// assertStarted checks which jobs are admitted. Each element of want has the form "cuda a GPU-0".
func (f *queueFixture) assertStarted(want ...string) {
	f.t.Helper()
	admittedTasks, err := f.queue.admitTasks(time.Unix(1, 0))
	got := lists.Map(admittedTasks, func(t *task) string {
		return strings.Join(append([]string{t.job.Unit.Key()}, target.ListDeviceIDs(t.lease.Devices)...), " ")
	})
	if err != nil || !slices.Equal(got, want) {
		f.t.Fatalf("started %q, want %q (%v)", got, want, err)
	}
}

// assertAbandoned checks which jobs were abandoned with reasonKind since the previous call.
func (f *queueFixture) assertAbandoned(reasonKind verdict.Kind, want ...string) {
	f.t.Helper()
	var got []string
	for _, entry := range f.queue.drainEndedTasks() {
		if entry.abandonReason.Is(reasonKind) {
			got = append(got, entry.task.job.Unit.Key())
		}
	}
	if !slices.Equal(got, want) {
		f.t.Fatalf("abandoned %q, want %q", got, want)
	}
}

func TestQueueWaitsForBinaryAndDevice(t *testing.T) {
	devices := newGPUs(2)
	f := newQueueFixture(t, devices)
	for _, name := range []string{"cuda a", "cuda b", "cuda c"} {
		f.addJob(name, requireOneDevice(devices))
	}
	f.assertStarted()
	f.completeBuilds("cuda c", "cuda b", "cuda a")
	f.assertStarted("cuda a GPU-0", "cuda b GPU-1")
	spareDevices := target.ListDeviceIDs(f.tasks["cuda b"].lease.SpareDevices)
	if !slices.Equal(spareDevices, []string{"GPU-0"}) {
		t.Errorf("SpareDevices = %v, want [GPU-0]", spareDevices)
	}
	f.finishJob("cuda b")
	f.assertStarted("cuda c GPU-1")
	f.finishJob("cuda a")
	f.finishJob("cuda c")
	if !f.queue.isEmpty() {
		t.Error("the queue is not empty")
	}
}

func TestQueueSerializesTargetsOfUnsplitPackage(t *testing.T) {
	f := newQueueFixture(t, newGPUs(1))
	f.addJob("cuda a", requireOneDevice(newGPUs(1)))
	f.addJob("cpu a", plan.ProcessSettings{})
	f.addJob("cpu b", plan.ProcessSettings{Split: true})
	f.addJob("sim b", plan.ProcessSettings{Split: true})
	f.completeBuilds("cuda a", "cpu a", "cpu b", "sim b")
	f.assertStarted("cuda a GPU-0", "cpu b", "sim b")
	f.finishJob("cpu b")
	f.assertStarted()
	f.finishJob("cuda a")
	f.assertStarted("cpu a")
}

func TestQueuePreservesGroupOrderAfterBuildFailure(t *testing.T) {
	f := newQueueFixture(t, nil)
	var previousJob *plan.Job
	for _, name := range []string{"cpu a", "cpu b", "cpu c"} {
		job := f.addJob(name, plan.ProcessSettings{Group: "g"})
		if previousJob != nil {
			job.Previous = previousJob
			previousJob.Next = job
		}
		previousJob = job
	}
	f.completeBuilds("cpu c")
	failedBuild := &plan.Build{Units: []*plan.Unit{f.tasks["cpu b"].job.Unit}}
	f.queue.completeBuild(failedBuild, "", verdict.NewReason(verdict.BuildFailed))
	f.assertStarted()
	f.completeBuilds("cpu a")
	f.assertStarted("cpu a")
	f.finishJob("cpu a")
	f.assertAbandoned(verdict.BuildFailed, "cpu b")
	f.assertStarted("cpu c")
}

func TestQueueDefersBenchmarksUntilBuildsEnd(t *testing.T) {
	f := newQueueFixture(t, nil)
	f.addJob("cpu a", plan.ProcessSettings{}).IsBenchmarkOrFuzz = true
	f.addJob("cpu b", plan.ProcessSettings{}).IsBenchmarkOrFuzz = true
	f.completeBuilds("cpu a")
	f.assertStarted()
	f.completeBuilds("cpu b")
	f.assertStarted("cpu a")
	f.finishJob("cpu a")
	f.assertStarted("cpu b")
}

func TestQueueExcludesRetiredDevice(t *testing.T) {
	devices := newGPUs(2)
	f := newQueueFixture(t, devices)
	f.addJob("cuda a", requireOneDevice(devices))
	f.addJob("cuda b", requireOneDevice(devices[:1]))
	f.completeBuilds("cuda a")
	f.assertStarted("cuda a GPU-0")
	f.completeBuilds("cuda b")
	if !f.queue.retireDevice(devices[0]) || f.queue.retireDevice(devices[0]) {
		t.Error("a device must be retired exactly once")
	}
	f.assertAbandoned(verdict.NoUsableDevice, "cuda b")
	f.queue.releaseLease(f.tasks["cuda a"], false)
	f.assertStarted("cuda a GPU-1")
	if spareDevices := f.tasks["cuda a"].lease.SpareDevices; len(spareDevices) > 0 {
		t.Errorf("SpareDevices = %v, want none", target.ListDeviceIDs(spareDevices))
	}
}

func TestQueueStopAbandonsUnstartedTasks(t *testing.T) {
	devices := newGPUs(1)
	f := newQueueFixture(t, devices)
	for _, name := range []string{"cuda a", "cuda b", "cuda c"} {
		f.addJob(name, requireOneDevice(devices))
	}
	f.completeBuilds("cuda a", "cuda b")
	f.assertStarted("cuda a GPU-0")
	f.queue.stop(verdict.NewReason(verdict.Interrupted))
	f.completeBuilds("cuda c")
	f.finishJob("cuda a")
	f.assertStarted()
	f.assertAbandoned(verdict.Interrupted, "cuda b", "cuda c")
}

func TestQueueGrantsExclusiveLeaseForRerun(t *testing.T) {
	devices := newGPUs(1)
	f := newQueueFixture(t, devices)
	settings := requireOneDevice(devices)
	settings.MemoryBytes = 1 << 30
	f.addJob("cuda a", settings)
	f.addJob("cuda b", settings)
	f.completeBuilds("cuda a", "cuda b")
	f.assertStarted("cuda a GPU-0", "cuda b GPU-0")
	rerunTask := f.tasks["cuda a"]
	rerunTask.needsExclusiveDevice = true
	f.queue.releaseLease(rerunTask, false)
	f.assertStarted()
	f.finishJob("cuda b")
	f.assertStarted("cuda a GPU-0")
	if rerunTask.lease.IsShared {
		t.Error("the lease is still shared")
	}
}

func TestQueueDeduplicatesDeviceAcrossBackends(t *testing.T) {
	devices := []probe.Device{
		{ID: "GPU-a", Backend: "cuda", PCI: "0000:01:00.0"},
		{ID: "vulkan:0", Backend: "vulkan", PCI: "0000:01:00.0"},
		{ID: "vulkan:1", Backend: "vulkan", IsSoftware: true},
	}
	f := newQueueFixture(t, devices)
	f.addJob("cuda a", requireOneDevice(devices[:1]))
	f.addJob("vulkan b", requireOneDevice(devices[1:]))
	f.addJob("vulkan c", requireOneDevice(devices[1:2]))
	f.completeBuilds("cuda a", "vulkan b", "vulkan c")
	f.assertStarted("cuda a GPU-a", "vulkan b vulkan:1")
	f.finishJob("cuda a")
	f.assertStarted("vulkan c vulkan:0")
}

// newLargePlanInput returns 500 packages of 20 isolated tests, with random directives.
func newLargePlanInput(b *testing.B, random *rand.Rand, devices []probe.Device) plan.Input {
	b.Helper()
	cfg, _ := config.Parse("", "", nil)
	spec, _ := cfg.LookupTarget("cuda")
	c := &catalog.Catalog{Packages: map[string][]*catalog.Package{}, Directives: catalog.Directives{}}
	for i := range 500 {
		pkg := &catalog.Package{Path: fmt.Sprint("p", i), BinaryKey: fmt.Sprint(i), HasTestFiles: true}
		for j := range 20 {
			test := testsource.Func{Name: fmt.Sprint("Test", j)}
			for _, rule := range []string{"group a", "split", "devices 2", "memory 3GiB", "memory 12GiB", "threads 2"} {
				key, value, _ := strings.Cut(rule, " ")
				if random.IntN(5) == 0 {
					directive := testsource.Directive{Source: rule, Key: key, Value: value}
					test.Directives = append(test.Directives, directive)
				}
			}
			pkg.Tests = append(pkg.Tests, test)
		}
		if err := c.Directives.Add(cfg, nil, pkg.Tests); err != nil {
			b.Fatal(err)
		}
		c.Packages["cuda"] = append(c.Packages["cuda"], pkg)
	}
	cudaTarget := &target.Target{Name: "cuda", Backend: "cuda", Spec: spec, IsSelected: true, Devices: devices}
	return plan.Input{Config: cfg, Catalog: c, Targets: []*target.Target{cudaTarget}, Isolate: true}
}

func BenchmarkPlanAndSchedule10000ProcessesOn64Devices(b *testing.B) {
	for b.Loop() {
		random := rand.New(rand.NewPCG(1, 0))
		devices := newGPUs(64)
		p, planErr := plan.New(newLargePlanInput(b, random, devices))
		manager, leaseErr := openLeaseManager(LeaseOptions{Devices: devices, LockDir: b.TempDir(), SlotCount: 64}, true)
		if planErr != nil || leaseErr != nil {
			b.Fatal(planErr, leaseErr)
		}
		q := newQueue(manager, len(p.Builds))
		for _, job := range p.ListJobs() {
			q.add(&task{job: job})
		}
		for _, build := range p.Builds {
			q.completeBuild(build, "binary", nil)
		}
		var runningTasks []*task
		for !q.isEmpty() {
			admittedTasks, err := q.admitTasks(time.Now())
			if err != nil {
				b.Fatal(err)
			}
			runningTasks = append(runningTasks, admittedTasks...)
			index := random.IntN(len(runningTasks))
			q.releaseLease(runningTasks[index], true)
			runningTasks = slices.Delete(runningTasks, index, index+1)
		}
		manager.broker.Close()
		if processCount := len(q.drainEndedTasks()); processCount != 10_000 {
			b.Fatal(processCount, "processes")
		}
	}
}
