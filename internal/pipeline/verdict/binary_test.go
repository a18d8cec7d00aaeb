package verdict

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gpurun/gpurun/internal/device/monitor"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
)

// This file has a fake test binary, so that a Job can be tested over many processes without starting any.

// A fakeProcess is one execution of a fakeBinary.
type fakeProcess struct {
	batch Batch
	// index is the zero-based index of the process in its job.
	index int
	// state is shared by the tests of one process.
	state  map[string]bool
	output strings.Builder
	failed bool
	// exit is set once the process has terminated.
	exit *Exit
	// stdoutRedirected suppresses all further status lines.
	stdoutRedirected bool
	// isContended is true if concurrent processes have allocated most of the device memory.
	isContended bool

	skipPattern gocmd.TestPattern
	failsFast   bool
	// executionCount counts the tests and subtests that have started.
	executionCount int
}

// A testBody simulates the code of a test. It prints all the output after the "=== RUN" line.
type testBody func(p *fakeProcess, name string)

func (p *fakeProcess) printFrame(line string) {
	if !p.stdoutRedirected {
		p.output.WriteString("\x16" + line + "\n")
	}
}

func (p *fakeProcess) printResult(result, name string) {
	p.failed = p.failed || result == "FAIL"
	p.printFrame(fmt.Sprintf("--- %s: %s (0.01s)", result, name))
}

func (p *fakeProcess) logMessage(message string) {
	p.output.WriteString("    x_test.go:1: " + message + "\n")
}

func passTest(p *fakeProcess, name string) { p.printResult("PASS", name) }

func failTest(p *fakeProcess, name string) { p.printResult("FAIL", name) }

func skipTest(p *fakeProcess, name string) {
	p.logMessage("no device")
	p.printResult("SKIP", name)
}

func failWithMessage(message string) testBody {
	return func(p *fakeProcess, name string) {
		p.logMessage(message)
		failTest(p, name)
	}
}

func raiseSegfault(p *fakeProcess, _ string) {
	p.output.WriteString("SIGSEGV: segmentation violation\nPC=0x1 m=0 sigcode=1\n\ngoroutine 7 [syscall]:\n")
	p.exit = &Exit{Code: 2}
}

func raisePanic(p *fakeProcess, name string) {
	failTest(p, name)
	p.output.WriteString("panic: boom [recovered]\n\ngoroutine 7 [running]:\ntesting.tRunner.func1.2({0x1, 0x2})\n")
	p.exit = &Exit{Code: 2}
}

func redirectStdout(nextBody testBody) testBody {
	return func(p *fakeProcess, name string) {
		p.stdoutRedirected = true
		nextBody(p, name)
	}
}

func exitProcess(exit Exit) testBody { return func(p *fakeProcess, _ string) { p.exit = &exit } }

// setState returns a body that sets key in the process state, and then runs nextBody.
func setState(key string, nextBody testBody) testBody {
	return func(p *fakeProcess, name string) {
		p.state[key] = true
		nextBody(p, name)
	}
}

func branchOnState(key string, setBody, unsetBody testBody) testBody {
	return func(p *fakeProcess, name string) {
		if p.state[key] {
			setBody(p, name)
		} else {
			unsetBody(p, name)
		}
	}
}

// branchOnFirstProcess returns a body that runs firstBody in the job's first process, and laterBody in the others.
func branchOnFirstProcess(firstBody, laterBody testBody) testBody {
	return func(p *fakeProcess, name string) {
		if p.index == 0 {
			firstBody(p, name)
		} else {
			laterBody(p, name)
		}
	}
}

// branchOnContention returns a body that runs contendedBody under memory contention, and uncontendedBody otherwise.
func branchOnContention(contendedBody, uncontendedBody testBody) testBody {
	return func(p *fakeProcess, name string) {
		if p.isContended {
			contendedBody(p, name)
		} else {
			uncontendedBody(p, name)
		}
	}
}

// newTable returns a body that runs each of rows as a subtest named by its index.
func newTable(rows ...testBody) testBody {
	return generateTable(len(rows), strconv.Itoa, func(index int) testBody { return rows[index] })
}

func generateTable(rowCount int, formatName func(index int) string, getBody func(index int) testBody) testBody {
	return func(p *fakeProcess, name string) {
		failedBefore := p.failed
		p.failed = false
		for i := range rowCount {
			subtest := name + "/" + formatName(i)
			if p.skipPattern.MatchesFullName(subtest) || p.failed && p.failsFast {
				continue
			}
			p.executionCount++
			p.printFrame("=== RUN   " + subtest)
			getBody(i)(p, subtest)
			if p.exit != nil {
				return
			}
		}
		if p.failed {
			failTest(p, name)
		} else {
			passTest(p, name)
		}
		p.failed = p.failed || failedBefore
	}
}

type fakeTest struct {
	Test
	body testBody
}

func newTest(name string, body testBody) fakeTest {
	return fakeTest{Name: name, RunCount: 1, body: body}
}

func (t fakeTest) withRetries(retryCount int) fakeTest {
	t.MaxRetryCount = retryCount
	return t
}

func (t fakeTest) withXFail() fakeTest {
	t.XFail = true
	return t
}

func (t fakeTest) withMustRun() fakeTest {
	t.MustRun = true
	return t
}

// A fakeBinary is the tests of a package and their execution environment.
type fakeBinary struct {
	tests []fakeTest
	// testMain, if set, maps the return value of m.Run to the exit status.
	testMain                               func(p *fakeProcess, status int) int
	hasDevice, sharesDevice                bool
	isGrouped, collectsCoverage, failsFast bool
	// neededBytes is the device memory that a process allocates. A contended process has only 1 GiB available.
	neededBytes int64
	// simulateConcurrentLoad returns the activity of concurrent processes on a shared device during one process.
	simulateConcurrentLoad func() Exit
	// raisesXid makes the driver report a fault if a body sets the state "corrupted".
	raisesXid bool
}

func (b fakeBinary) buildSpec() Spec {
	spec := Spec{
		AllSelected: true, MaxNameBytes: 1 << 16, HasTestMain: b.testMain != nil, IsGrouped: b.isGrouped,
		CollectsCoverage: b.collectsCoverage,
		Backend:          "cuda", FailFast: b.failsFast,
		HasTest: func(name string) bool {
			return slices.ContainsFunc(b.tests, func(t fakeTest) bool { return t.Name == name })
		},
	}
	for _, t := range b.tests {
		spec.Tests = append(spec.Tests, t.Test)
		spec.RetryBlocksGroup = spec.RetryBlocksGroup || b.isGrouped && t.MaxRetryCount > 0
	}
	return spec
}

// runProcess runs batch. exit includes the simulated device measurements.
func (b fakeBinary) runProcess(batch Batch, processIndex int) (output string, exit Exit, executionCount int) {
	var concurrentLoad Exit
	if b.sharesDevice && !batch.NeedsExclusiveAccess {
		concurrentLoad = b.simulateConcurrentLoad()
	}
	p := &fakeProcess{
		batch: batch, index: processIndex, state: map[string]bool{}, isContended: concurrentLoad.MemoryContended,
	}
	p.skipPattern, _ = gocmd.ParseTestPattern(batch.SubtestFilter.FormatPattern())
	p.failsFast = b.failsFast && !batch.IgnoresFailFast
	output, exit = b.runTests(p)
	memory := monitor.MemoryInterval{AllocatedBytes: b.neededBytes, MinAvailableBytes: 16 << 30}
	if p.isContended {
		memory = monitor.MemoryInterval{MinAvailableBytes: 1 << 30}
	}
	exit.MemoryTimelines = []monitor.MemoryTimeline{{memory}}
	exit.HadConcurrentProcesses = concurrentLoad.HadConcurrentProcesses
	exit.MemoryContended = concurrentLoad.MemoryContended
	if concurrentLoad.Fault != "" || b.raisesXid && p.state["corrupted"] {
		exit.Fault = "Xid 31"
		exit.FaultTime = startTime
	}
	return output, exit, p.executionCount
}

func (b fakeBinary) runTests(p *fakeProcess) (string, Exit) {
	batch := p.batch
	for _, t := range b.tests {
		if !slices.Contains(batch.Tests, t.Name) || p.failed && (batch.ForcesFailFast || p.failsFast) {
			continue
		}
		p.executionCount++
		p.printFrame("=== RUN   " + t.Name)
		t.body(p, t.Name)
		if p.exit != nil {
			return p.output.String(), *p.exit
		}
		p.printFrame("=== NAME  ")
	}
	status := 0
	if p.failed {
		p.printFrame("FAIL")
		status = 1
	} else {
		p.printFrame("PASS")
	}
	if b.testMain != nil {
		status = b.testMain(p, status)
	}
	return p.output.String(), Exit{Code: status, WroteCoverage: b.collectsCoverage, RanAllTests: true}
}

// A jobResult collects the batches, summaries and events of a job.
type jobResult struct {
	results         map[string]Result
	packageFailures []*Reason
	batches         []Batch
	summaries       []Summary
	// finishCounts has the number of Finished events for each test.
	finishCounts map[string]int
	slowWarnings []string
	// faultAttributed is true after a FaultAttributed event.
	faultAttributed bool
	executionCount  int
}

func (r *jobResult) recordEvents(events []Event) {
	if r.results == nil {
		r.results = map[string]Result{}
		r.finishCounts = map[string]int{}
	}
	for _, event := range events {
		switch event.Kind {
		case Finalized:
			for _, result := range event.Results {
				r.results[result.Test] = result
			}
		case PackageFailed:
			r.packageFailures = append(r.packageFailures, event.Attempt.Reason)
		case Finished:
			r.finishCounts[event.Test]++
		case FaultAttributed:
			r.faultAttributed = true
		case SlowTest:
			r.slowWarnings = append(r.slowWarnings, fmt.Sprint(event.Test, " ", event.Reason.Duration))
		default:
		}
	}
}

var startTime = time.Unix(1e9, 0)

// runJob runs a job to completion.
func (b fakeBinary) runJob(t *testing.T) jobResult {
	t.Helper()
	var result jobResult
	job := New(b.buildSpec())
	for {
		batch, hasNext := job.Next()
		result.recordEvents(job.DrainEvents())
		if !hasNext {
			return result
		}
		processIndex := len(result.batches)
		if processIndex > 2000 {
			t.Fatal("the job did not terminate within 2000 processes")
		}
		if patternBytes := len(batch.SubtestFilter.FormatPattern()); patternBytes > b.buildSpec().MaxNameBytes {
			t.Fatalf("the -skip pattern of process %d has %d bytes", processIndex, patternBytes)
		}
		result.batches = append(result.batches, batch)
		sharesDevice := b.sharesDevice && !batch.NeedsExclusiveAccess
		job.HandleStart(Placement{
			ProcessIndex: processIndex, StartTime: startTime, HasDevice: b.hasDevice, SharesDevice: sharesDevice,
		})
		output, exit, executionCount := b.runProcess(batch, processIndex)
		result.executionCount += executionCount
		job.HandleOutput([]byte(output), startTime)
		exit.Time = startTime
		result.summaries = append(result.summaries, job.HandleExit(exit))
	}
}

// formatOutcomes returns a string such as "A=pass B=fail package=fail".
func (r jobResult) formatOutcomes() string {
	var entries []string
	for name, result := range r.results {
		entries = append(entries, fmt.Sprint(name, "=", result.Outcome))
	}
	slices.Sort(entries)
	if len(r.packageFailures) > 0 {
		entries = append(entries, "package=fail")
	}
	return strings.Join(entries, " ")
}

// formatProcesses returns the tests of each process, as in "[A,B] [B]".
func (r jobResult) formatProcesses() string {
	var entries []string
	for _, batch := range r.batches {
		entries = append(entries, "["+strings.Join(batch.Tests, ",")+"]")
	}
	return strings.Join(entries, " ")
}
