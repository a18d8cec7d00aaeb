package plan

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/device/backend"
	"github.com/gpurun/gpurun/internal/device/lease"
	"github.com/gpurun/gpurun/report"
)

// A Job is a set of tests of one unit that run in one process, unless they must be restarted or retried.
type Job struct {
	Unit    *Unit
	Tests   []*Test
	Process ProcessSettings
	// HiddenBackends are the backends whose devices are hidden from the process.
	HiddenBackends []string
	// IsBenchmarkOrFuzz means that the job benchmarks or fuzzes, so no other job may run concurrently.
	IsBenchmarkOrFuzz bool

	MemoryEstimate MemoryEstimate

	// EstimatedSeconds is the expected duration. HasRecordedDuration means that it is based on an earlier run.
	EstimatedSeconds    float64
	HasRecordedDuration bool
	// MaxConcurrency estimates how many processes with these settings can run at once.
	MaxConcurrency int
	Priority       float64
	// Previous and Next are the adjacent jobs of the same group.
	Previous, Next *Job
}

// minTestSeconds is added to each recorded duration, which may be zero. defaultTestSeconds is the estimate for a test
// that has no recorded duration.
const (
	minTestSeconds     = 0.001
	defaultTestSeconds = 0.1
)

// A durationTable has the duration in seconds of each test on each target, from --timings.
type durationTable map[unitTestKey]float64

type unitTestKey struct{ target, pkg, test string }

func newDurationTable(timings *report.Report) durationTable {
	table := durationTable{}
	if timings != nil {
		for _, result := range timings.Results {
			table[unitTestKey{result.Target, result.Package, result.Test}] = result.Seconds
		}
	}
	return table
}

func (d durationTable) estimateSeconds(u *Unit, test *Test) float64 {
	if seconds, found := d[unitTestKey{u.Target.Name, u.Package.Path, test.Name()}]; found {
		return seconds + minTestSeconds
	}
	if seconds, found := u.Measurements.TestSeconds[test.Name()]; found {
		return seconds + minTestSeconds
	}
	return defaultTestSeconds
}

func (p *Plan) makeJobs(in Input) {
	durations := newDurationTable(in.Timings)
	deviceRecords := collectDeviceRecords(in.Timings)
	for _, u := range p.Units {
		if u.Leader != nil || !u.NeedsBuild || u.IsBuildOnly || !u.Package.HasTestFiles {
			continue
		}
		u.Jobs = u.batchTests()
		hiddenBackends := u.Target.ListHiddenBackends(p.Targets)
		for _, job := range u.Jobs {
			job.HiddenBackends = hiddenBackends
			if job.Process.HidesAllDevices {
				job.HiddenBackends = backend.ListMaskable()
			}
			job.HasRecordedDuration = len(job.Tests) == 0 || u.Measurements.TestSeconds != nil || in.Timings != nil
			job.MemoryEstimate = estimateMemory(cmp.Or(deviceRecords[u.Key()], u.Measurements.Device))
			job.MaxConcurrency = job.estimateConcurrency(in.Options)
			for _, test := range job.Tests {
				job.EstimatedSeconds += durations.estimateSeconds(u, test)
			}
		}
	}
	p.splitJobs(durations)
	p.assignPriorities()
}

// batchTests puts the tests that have the same process settings into one job.
func (u *Unit) batchTests() []*Job {
	if len(u.Tests) == 0 && u.Skip == nil {
		// As under go test, init and TestMain run even if no test is selected.
		return []*Job{{Unit: u, Process: u.resolveProcessSettings(u.defaults)}}
	}
	var jobs []*Job
	// sharedJobsByKey has the job to which the next test with each key is added.
	sharedJobsByKey := map[string]*Job{}
	lastJobByGroup := map[string]*Job{}
	for _, test := range u.Tests {
		if test.Skip != nil {
			continue
		}
		process := u.resolveProcessSettings(test)
		key := process.formatKey()
		isGrouped := process.Group != ""
		if isGrouped {
			key += fmt.Sprint(test.RetryBlocksGroup())
		}
		// In a shared process, a group member that calls t.Parallel would wait for the later members.
		needsDedicatedProcess := process.Isolate || process.MayFault || isGrouped && test.Func.MayCallParallel
		job := sharedJobsByKey[key]
		if job == nil || needsDedicatedProcess || isGrouped && job != lastJobByGroup[process.Group] {
			job = &Job{Unit: u, Process: process}
			jobs = append(jobs, job)
		}
		if !needsDedicatedProcess {
			sharedJobsByKey[key] = job
		}
		lastJobByGroup[process.Group] = job
		job.Tests = append(job.Tests, test)
		job.IsBenchmarkOrFuzz = job.IsBenchmarkOrFuzz || test.IsBenchmarkOrFuzz
	}
	return jobs
}

func (u *Unit) resolveProcessSettings(test *Test) ProcessSettings {
	process := test.Process
	if process.Split && u.Target.Args.IsBenchmarkOrFuzz() {
		process.Split = false
	}
	if len(u.Followers) > 0 {
		// A run is shared only if it cannot access a device.
		process.DeviceCount = 0
		process.EligibleDevices = nil
		process.PreferredDevices = nil
		process.HasExactMask = false
	}
	return process
}

func (j *Job) estimateConcurrency(o Options) int {
	process := j.Process
	cpuConcurrency := max(1, o.SlotCount/max(1, process.ThreadCount))
	if process.DeviceCount == 0 {
		return cpuConcurrency
	}
	concurrency := 0
	for _, device := range process.ListLeasableDevices() {
		switch memoryBytes := device.MemoryBytes; {
		case device.IsExclusive(), process.NeedsExclusiveDevices():
			concurrency++
		case process.MemoryBytes > 0 && memoryBytes > 0:
			concurrency += min(int(memoryBytes/process.MemoryBytes), cmp.Or(o.JobsPerDevice, lease.MaxLeasesPerDevice))
		case device.IsSoftware:
			concurrency += cmp.Or(o.JobsPerDevice, cpuConcurrency)
		case memoryBytes > 0:
			reservedBytes := lease.EstimateReservation(j.MemoryEstimate.Bytes, memoryBytes, o.JobsPerDevice)
			memoryConcurrency := int(memoryBytes / reservedBytes)
			maxJobCount := cmp.Or(o.JobsPerDevice, cpuConcurrency/len(process.ListLeasableDevices()))
			concurrency += max(1, min(memoryConcurrency, maxJobCount))
		default:
			concurrency += max(1, o.JobsPerDevice)
		}
	}
	return max(1, concurrency/process.DeviceCount)
}

// ListJobs returns the jobs of all units.
func (p *Plan) ListJobs() []*Job {
	var jobs []*Job
	for _, u := range p.Units {
		jobs = append(jobs, u.Jobs...)
	}
	return jobs
}

// splitJobs divides each splittable job into balanced parts: at least MaxConcurrency of them, and more if smaller parts
// can fill idle time between other jobs.
func (p *Plan) splitJobs(durations durationTable) {
	var deviceSeconds, hostSeconds float64
	for _, job := range p.ListJobs() {
		if job.Process.DeviceCount > 0 {
			deviceSeconds += job.EstimatedSeconds
		} else {
			hostSeconds += job.EstimatedSeconds
		}
	}
	for _, u := range p.Units {
		var jobs []*Job
		for _, job := range u.Jobs {
			totalSeconds := hostSeconds
			if job.Process.DeviceCount > 0 {
				totalSeconds = deviceSeconds
			}
			jobs = append(jobs, job.split(job.computePartCount(totalSeconds), durations)...)
		}
		u.Jobs = jobs
	}
}

// computePartCount returns the number of parts to split j into. totalSeconds is the estimated duration of all jobs that
// compete for the same kind of resource, including j.
func (j *Job) computePartCount(totalSeconds float64) int {
	if !j.Process.Split || j.MaxConcurrency == 1 {
		return 1
	}
	partCount := j.MaxConcurrency
	if measurements := j.Unit.Measurements; measurements.TestSeconds != nil && totalSeconds > j.EstimatedSeconds*1.01 {
		// Each part adds process startup time, which can be several seconds on a GPU.
		partSeconds := max(totalSeconds/float64(j.MaxConcurrency)/8, 20*measurements.StartupSeconds)
		partCount = max(partCount, int(math.Ceil(j.EstimatedSeconds/partSeconds)))
	}
	return min(partCount, len(j.Tests))
}

func (j *Job) split(partCount int, durations durationTable) []*Job {
	if partCount < 2 {
		return []*Job{j}
	}
	estimateSeconds := func(test *Test) float64 { return durations.estimateSeconds(j.Unit, test) }
	sortedTests := slices.Clone(j.Tests)
	slices.SortStableFunc(sortedTests, func(a, b *Test) int {
		return cmp.Compare(estimateSeconds(b), estimateSeconds(a))
	})
	partIndexes := map[*Test]int{}
	for i, part := range assignBins(lists.Map(sortedTests, estimateSeconds), partCount) {
		partIndexes[sortedTests[i]] = part
	}
	parts := make([]*Job, partCount)
	for i := range parts {
		parts[i] = &Job{
			Unit: j.Unit, Process: j.Process, HiddenBackends: j.HiddenBackends, MemoryEstimate: j.MemoryEstimate,
			HasRecordedDuration: j.HasRecordedDuration, MaxConcurrency: j.MaxConcurrency,
		}
	}
	for _, test := range j.Tests {
		part := parts[partIndexes[test]]
		part.Tests = append(part.Tests, test)
		part.EstimatedSeconds += estimateSeconds(test)
	}
	return parts
}

// assignPriorities links the jobs of each group, and sets each job's Priority to the duration of the work that is
// serialized with it: the remainder of its group, or its package on every target.
func (p *Plan) assignPriorities() {
	jobs := p.ListJobs()
	lastJobByGroup := map[string]*Job{}
	packageSeconds := map[string]float64{}
	for _, job := range jobs {
		job.EstimatedSeconds += job.Unit.Measurements.StartupSeconds
		if !job.Process.Split {
			packageSeconds[job.Unit.Package.Path] += job.EstimatedSeconds
		}
		group := job.Process.Group
		if previousJob := lastJobByGroup[group]; group != "" && previousJob != nil {
			previousJob.Next = job
			job.Previous = previousJob
		}
		lastJobByGroup[group] = job
	}
	remainingGroupSeconds := map[*Job]float64{}
	for i, job := range slices.Backward(jobs) {
		remainingGroupSeconds[job] = job.EstimatedSeconds + remainingGroupSeconds[job.Next]
		switch {
		case job.IsBenchmarkOrFuzz:
			// These jobs run serially, and benchstat uses the first as its baseline, so they keep the requested order.
			job.Priority = -float64(i + 1)
		case job.Process.Split:
			job.Priority = remainingGroupSeconds[job]
		default:
			job.Priority = max(remainingGroupSeconds[job], packageSeconds[job.Unit.Package.Path])
		}
	}
}
