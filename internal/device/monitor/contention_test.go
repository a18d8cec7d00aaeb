package monitor_test

// This file is an integration test of packages monitor and verdict, on a simulated device.

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gpurun/gpurun/internal/device/monitor"
	"github.com/gpurun/gpurun/internal/pipeline/verdict"
	"github.com/gpurun/gpurun/report"
)

const gib, capacityBytes = 1 << 30, 16 << 30

// A driverView has the PIDs under which the driver lists the test process, whose real PID is 1, and the other process.
type driverView struct {
	name              string
	testPID, otherPID int
}

var driverViews = []driverView{
	{"host", 1, 2}, {"container", 901, 902}, {"no process list", monitor.UnattributedPID, monitor.UnattributedPID},
}

// A simulatedTest allocates neededBytes and frees them when it ends. Its failures print no vendor error.
type simulatedTest struct {
	neededBytes int64
	// otherBytes is the other process's allocation during the test, if the device is shared.
	otherBytes int64
	// firstResult is "FAIL" or "SKIP" if the test has that result in the first process only.
	firstResult string
	// delayCount is the number of idle periods before the allocation. If it is nonzero, the test ends before the
	// allocation in the first process.
	delayCount int
}

// simulateJob runs tests in as many processes as the job needs, and returns their outcomes.
func simulateJob(view driverView, tests []simulatedTest) []report.Outcome {
	spec := verdict.Spec{AllSelected: true, MaxNameBytes: 1 << 16, HasTest: func(string) bool { return true }}
	for i := range tests {
		spec.Tests = append(spec.Tests, verdict.Test{Name: fmt.Sprint("Test", i), RunCount: 1})
	}
	job := verdict.New(spec)
	outcomes := make([]report.Outcome, len(tests))
	for processIndex := 0; ; processIndex++ {
		batch, hasNext := job.Next()
		for _, event := range job.DrainEvents() {
			if event.Kind == verdict.Finalized {
				index := slices.IndexFunc(spec.Tests, func(test verdict.Test) bool { return test.Name == event.Test })
				outcomes[index] = event.Results[0].Outcome
			}
		}
		if !hasNext {
			return outcomes
		}
		simulateProcess(job, batch, processIndex, view, tests)
	}
}

func simulateProcess(job *verdict.Job, batch verdict.Batch, processIndex int, view driverView, tests []simulatedTest) {
	device := monitor.NewSimulatedDevice()
	tracker := device.StartProcess(1)
	if !batch.NeedsExclusiveAccess {
		device.StartProcess(2)
	}
	var otherBytes int64
	buildMemoryMap := func(testBytes int64) map[int]int64 {
		bytesByPID := map[int]int64{}
		for i, bytes := range []int64{testBytes, otherBytes} {
			if bytes > 0 {
				bytesByPID[[]int{view.testPID, view.otherPID}[i]] += bytes
			}
		}
		return bytesByPID
	}
	sampleAllocation := func(testBytes int64) {
		for range 4 {
			device.Sample(buildMemoryMap(testBytes))
		}
	}
	printFrame := func(line string) { job.HandleOutput([]byte("\x16"+line+"\n"), device.Now()) }

	job.HandleStart(verdict.Placement{
		ProcessIndex: processIndex, StartTime: device.Now(), HasDevice: true, SharesDevice: !batch.NeedsExclusiveAccess,
	})
	trailer, exitCode := "PASS", 0
	for i, test := range tests {
		name := fmt.Sprint("Test", i)
		if !slices.Contains(batch.Tests, name) {
			continue
		}
		if !batch.NeedsExclusiveAccess {
			otherBytes = test.otherBytes
		}
		sampleAllocation(0)
		printFrame("=== RUN   " + name)
		result := "PASS"
		switch {
		case processIndex == 0 && test.delayCount > 0:
		case test.neededBytes+otherBytes > capacityBytes:
			result = "FAIL"
		default:
			for range test.delayCount {
				sampleAllocation(0)
			}
			sampleAllocation(test.neededBytes)
		}
		if processIndex == 0 && test.firstResult != "" {
			result = test.firstResult
		}
		sampleAllocation(0)
		printFrame(fmt.Sprintf("--- %s: %s (0.08s)", result, name))
		if result == "FAIL" {
			trailer, exitCode = "FAIL", 1
		}
	}
	printFrame(trailer)
	exit := verdict.Exit{Time: device.Now(), Code: exitCode}
	summary := device.EndProcess(tracker, buildMemoryMap(0))
	exit.HadConcurrentProcesses, exit.MemoryContended = summary.HadConcurrentProcesses, summary.MemoryContended
	exit.MemoryTimelines = summary.MemoryTimelines
	job.HandleExit(exit)
}

// A transient failure or skip must be retained unless the test's allocation failed. A test whose allocation failed must
// pass if the driver identifies the processes, and the other process allocated enough to cause a rerun.
func TestTransientFailuresAreRetainedUnderRandomLoad(t *testing.T) {
	outcomeByResult := map[string]report.Outcome{"": report.Pass, "FAIL": report.Fail, "SKIP": report.Skip}
	var retainedCount, discardedCount int
	for seed := range uint64(3000) {
		random := rand.New(rand.NewPCG(seed, 0))
		view := driverViews[random.IntN(len(driverViews))]
		tests := make([]simulatedTest, 1+random.IntN(4))
		otherBytes := random.Int64N(capacityBytes)
		for i := range tests {
			// If the driver identifies no process, allocations of the two processes during a test are
			// indistinguishable.
			if view.name == "host" && random.IntN(2) == 0 {
				otherBytes = random.Int64N(capacityBytes)
			}
			tests[i] = simulatedTest{neededBytes: gib/4 + random.Int64N(15*gib), otherBytes: otherBytes}
			tests[i].firstResult = []string{"", "", "FAIL", "SKIP"}[random.IntN(4)]
		}
		for i, outcome := range simulateJob(view, tests) {
			test := tests[i]
			allocationFailed := test.neededBytes+test.otherBytes > capacityBytes
			want := outcomeByResult[test.firstResult]
			switch {
			case allocationFailed && test.otherBytes <= capacityBytes/4:
				continue
			case allocationFailed:
				want = report.Pass
				discardedCount++
			case want != report.Pass:
				retainedCount++
			}
			if outcome != want {
				t.Fatalf("seed %d, %s: test %d of %+v is %s, want %s", seed, view.name, i, tests, outcome, want)
			}
		}
	}
	if retainedCount < 1000 || discardedCount < 1000 {
		t.Errorf("the seeds cover only %d retained and %d discarded results", retainedCount, discardedCount)
	}
}

func TestShortageIgnoresUnreachedAllocation(t *testing.T) {
	test := simulatedTest{neededBytes: 10 * gib, otherBytes: 10 * gib, firstResult: "FAIL", delayCount: 100}
	if outcome := simulateJob(driverViews[0], []simulatedTest{test})[0]; outcome != report.Fail {
		t.Errorf("the outcome is %s", outcome)
	}
}

func TestShortageIgnoresAmbiguousMemory(t *testing.T) {
	for _, view := range driverViews {
		// The process allocates 9 GiB successfully. The other process allocates 9 GiB immediately after it exits.
		device := monitor.NewSimulatedDevice()
		tracker := device.StartProcess(1)
		device.StartProcess(2)
		timeRange := monitor.TimeRange{Start: device.Now()}
		device.Sample(map[int]int64{view.testPID: 9 * gib})
		device.Sample(nil)
		timeRange.End = device.Now()
		memoryAfterExit := map[int]int64{view.otherPID: 9 * gib}
		if view.testPID == monitor.UnattributedPID {
			memoryAfterExit = nil
		}
		timeline := device.EndProcess(tracker, memoryAfterExit).MemoryTimelines[0]
		if _, found := timeline.FindShortage(timeRange, 9*gib); found || timeline.FindPeakBytes(timeRange) != 9*gib {
			t.Errorf("%s: found a shortage in %+v", view.name, timeline)
		}
	}
}
