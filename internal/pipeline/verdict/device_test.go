package verdict

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/gpurun/gpurun/internal/gotool/testoutput"
	"github.com/gpurun/gpurun/report"
)

func newConstantLoad(exit Exit) func() Exit { return func() Exit { return exit } }

var (
	heavyLoad = newConstantLoad(Exit{HadConcurrentProcesses: true, MemoryContended: true})
	lightLoad = newConstantLoad(Exit{HadConcurrentProcesses: true})

	// launchFaultingKernel passes without synchronizing. useDevice then fails with the sticky error, and
	// useDeviceUnchecked fails without printing it.
	launchFaultingKernel = setState("corrupted", passTest)
	useDevice            = branchOnState("corrupted", failWithMessage(stickyErrorMessage), passTest)
	useDeviceUnchecked   = branchOnState("corrupted", failTest, passTest)
)

func newTests(bodies ...testBody) []fakeTest {
	var tests []fakeTest
	for i, body := range bodies {
		tests = append(tests, newTest(string(rune('A'+i)), body))
	}
	return tests
}

type deviceCase struct {
	name                        string
	binary                      fakeBinary
	wantOutcomes, wantProcesses string
}

func runDeviceCases(t *testing.T, cases []deviceCase) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			c.binary.hasDevice = true
			c.binary.sharesDevice = c.binary.simulateConcurrentLoad != nil
			result := c.binary.runJob(t)
			if result.formatOutcomes() != c.wantOutcomes ||
				c.wantProcesses != "" && result.formatProcesses() != c.wantProcesses {
				t.Errorf("got %s in %s, want %s in %s",
					result.formatOutcomes(), result.formatProcesses(), c.wantOutcomes, c.wantProcesses)
			}
		})
	}
}

// largeAllocationBytes exceeds the device memory that is available to a contended process.
const largeAllocationBytes = 10 << 30

func TestExclusiveRerunAfterContention(t *testing.T) {
	failIfContended := func(p *fakeProcess, status int) int {
		if p.isContended {
			return 1
		}
		return status
	}
	runDeviceCases(t, []deviceCase{
		{
			"contended failure reruns the entire process",
			fakeBinary{
				simulateConcurrentLoad: heavyLoad, neededBytes: largeAllocationBytes,
				tests: newTests(passTest, branchOnContention(failTest, passTest), passTest),
			},
			"A=pass B=pass C=pass", "[A,B,C] [A,B,C]",
		},
		{
			"contended skip is rerun",
			fakeBinary{
				simulateConcurrentLoad: heavyLoad, neededBytes: largeAllocationBytes,
				tests: newTests(branchOnContention(skipTest, passTest)),
			},
			"A=pass", "[A] [A]",
		},
		{
			"contended TestMain failure is rerun",
			fakeBinary{
				simulateConcurrentLoad: heavyLoad, neededBytes: largeAllocationBytes, testMain: failIfContended,
				tests: newTests(passTest),
			},
			"A=pass", "[A] [A]",
		},
		{
			"contended pass is not rerun", fakeBinary{simulateConcurrentLoad: heavyLoad, tests: newTests(passTest)},
			"A=pass", "[A]",
		},
		{
			"failure in the rerun overrides a pass",
			fakeBinary{
				simulateConcurrentLoad: heavyLoad, neededBytes: largeAllocationBytes,
				tests: newTests(branchOnContention(passTest, failTest), branchOnContention(failTest, passTest)),
			},
			"A=fail B=pass", "[A,B] [A,B]",
		},
		{
			"failure without contention is retained",
			fakeBinary{simulateConcurrentLoad: lightLoad, tests: newTests(branchOnFirstProcess(failTest, passTest))},
			"A=fail", "[A]",
		},
		{
			"vendor error with a concurrent process causes a rerun",
			fakeBinary{
				simulateConcurrentLoad: lightLoad,
				tests: newTests(
					branchOnFirstProcess(failWithMessage("CUDA_ERROR_OUT_OF_MEMORY"), passTest),
				),
			},
			"A=pass", "[A] [A]",
		},
		{
			"vendor error without a concurrent process is retained",
			fakeBinary{
				simulateConcurrentLoad: newConstantLoad(Exit{}),
				tests:                  newTests(branchOnFirstProcess(failWithMessage("out of memory"), passTest)),
			},
			"A=fail", "[A]",
		},
		{
			"out-of-memory error caused by an earlier test is retained",
			fakeBinary{
				simulateConcurrentLoad: lightLoad,
				tests: newTests(
					setState("allocated", passTest),
					branchOnState("allocated", failWithMessage("out of memory"), passTest),
				),
			},
			"A=pass B=fail", "[A,B] [A,B]",
		},
	})
}

func TestContentionWithoutEvidenceRetainsResults(t *testing.T) {
	runOnce := func(firstBody testBody) testBody { return branchOnFirstProcess(firstBody, passTest) }
	failOutOfMemory := runOnce(failWithMessage("CUDA_ERROR_OUT_OF_MEMORY"))
	exitOnce := func(p *fakeProcess, status int) int {
		if p.index == 0 {
			return 3
		}
		return status
	}
	newContendedBinary := func(bodies ...testBody) fakeBinary {
		return fakeBinary{simulateConcurrentLoad: heavyLoad, tests: newTests(bodies...)}
	}
	runDeviceCases(t, []deviceCase{
		{
			"failure", newContendedBinary(passTest, runOnce(failTest), passTest), "A=pass B=fail C=pass",
			"[A,B,C] [A,B,C]",
		},
		{"skip", newContendedBinary(runOnce(skipTest)), "A=skip", "[A] [A]"},
		{
			"skip that fails in the rerun", newContendedBinary(branchOnFirstProcess(skipTest, failTest)), "A=fail",
			"[A] [A]",
		},
		{"panic", newContendedBinary(runOnce(raisePanic), passTest), "A=fail B=pass", "[A,B] [A,B]"},
		{
			"signal in a subtest", newContendedBinary(newTable(runOnce(raiseSegfault), passTest)),
			"A/0=fail A/1=pass A=fail", "[A] [A]",
		},
		{"repeated crash", newContendedBinary(raiseSegfault, passTest), "A=fail B=pass", "[A,B] [A,B] [B]"},
		{
			"sticky error", newContendedBinary(runOnce(setState("corrupted", useDevice)), useDevice), "A=fail B=pass",
			"[A,B] [A,B]",
		},
		{
			"another test's error", newContendedBinary(runOnce(failTest), failOutOfMemory, runOnce(failTest)),
			"A=fail B=pass C=fail", "",
		},
		{
			"an error that the rerun prints too",
			newContendedBinary(failOutOfMemory, failWithMessage("CUDA_ERROR_OUT_OF_MEMORY")),
			"A=fail B=fail", "",
		},
		{
			"a repeated skip needs no evidence", newContendedBinary(newTable(skipTest, failOutOfMemory)),
			"A/0=skip A/1=pass A=pass", "",
		},
		{
			"non-vendor error text", newContendedBinary(runOnce(failWithMessage("the pool ran out of memory"))),
			"A=fail", "",
		},
		{
			"TestMain", fakeBinary{simulateConcurrentLoad: heavyLoad, testMain: exitOnce, tests: newTests(passTest)},
			"A=pass package=fail", "[A] [A]",
		},
		{
			"must_run",
			fakeBinary{
				simulateConcurrentLoad: heavyLoad, tests: []fakeTest{newTest("A", runOnce(skipTest)).withMustRun()},
			},
			"A=fail", "[A] [A]",
		},
		{
			"the rerun counts as a retry",
			fakeBinary{
				simulateConcurrentLoad: heavyLoad, tests: []fakeTest{newTest("A", runOnce(failTest)).withRetries(1)},
			},
			"A=flaky", "[A] [A]",
		},
		{
			"another process's fault, in a group",
			fakeBinary{
				simulateConcurrentLoad: newConstantLoad(Exit{HadConcurrentProcesses: true, Fault: "Xid 31"}),
				isGrouped:              true,
				tests:                  newTests(runOnce(failTest)),
			},
			"A=fail", "[A] [A]",
		},
	})
}

func TestAbortBeforeRerunRetainsContendedFailure(t *testing.T) {
	job := New(newTwoTestSpec())
	job.Next()
	job.HandleStart(Placement{StartTime: startTime, HasDevice: true, SharesDevice: true})
	job.HandleOutput([]byte("\x16=== RUN   A\n\x16--- FAIL: A\n"), startTime)
	job.HandleOutput([]byte("\x16=== RUN   B\nCUDA error 2\n\x16--- FAIL: B\n\x16FAIL\n"), startTime)
	job.HandleExit(Exit{Time: startTime, Code: 1, HadConcurrentProcesses: true, MemoryContended: true})
	job.Abort(NewReason(Interrupted))
	var result jobResult
	result.recordEvents(job.DrainEvents())
	if want := "A=fail B=notrun"; result.formatOutcomes() != want {
		t.Errorf("got %s, want %s", result.formatOutcomes(), want)
	}
}

func TestHasOutOfMemoryError(t *testing.T) {
	for output, want := range map[string]bool{
		"    a_test.go:9: out of memory\n":                 true,
		"cudaMalloc: out of memory":                        true,
		"CUDA error 2 (out of memory)":                     true,
		"CUDA out of memory. Tried to allocate 2.00 GiB":   true,
		"hipErrorOutOfMemory":                              true,
		"RESOURCE_EXHAUSTED: Failed to allocate 8.00GiB":   true,
		"    a_test.go:9: expected an out of memory error": false,
		"    a_test.go:9: out of memory slots":             false,
		"fatal error: runtime: out of memory\n":            false,
		"fatal error: out of memory\n":                     false,
		"rpc error: RESOURCE_EXHAUSTED: quota exceeded":    false,
	} {
		if got := testoutput.HasOutOfMemoryError(output); got != want {
			t.Errorf("OutOfMemory(%q) = %t", output, got)
		}
	}
}

func TestAsyncFaultAttribution(t *testing.T) {
	panicWithError := func(p *fakeProcess, name string) {
		p.logMessage(stickyErrorMessage)
		raisePanic(p, name)
	}
	faultingLoad := newConstantLoad(Exit{HadConcurrentProcesses: true, Fault: "Xid 31"})
	runDeviceCases(t, []deviceCase{
		{
			"fault observed by the faulting test",
			fakeBinary{tests: newTests(useDevice, setState("corrupted", useDevice), useDevice)},
			"A=pass B=fail C=pass", "[A,B,C] [B] [C]",
		},
		{
			"fault observed by the next test",
			fakeBinary{tests: newTests(useDevice, launchFaultingKernel, useDevice, useDevice)},
			"A=pass B=fail C=pass D=pass", "[A,B,C,D] [C] [B,C] [B,C] [C] [C,D]",
		},
		{
			"fault observed by a test that panics",
			fakeBinary{tests: newTests(
				launchFaultingKernel, branchOnState("corrupted", setState("x", panicWithError), passTest), passTest,
			)},
			"A=fail B=pass C=pass", "",
		},
		{
			"fault observed by the next subtest",
			fakeBinary{tests: newTests(newTable(useDevice, launchFaultingKernel, useDevice, useDevice), useDevice)},
			"A/0=pass A/1=fail A/2=pass A/3=pass A=fail B=pass", "",
		},
		{
			"binding that discards errors",
			fakeBinary{
				raisesXid: true,
				tests: newTests(
					useDeviceUnchecked, setState("corrupted", failTest), useDeviceUnchecked, useDeviceUnchecked,
				),
			},
			"A=pass B=fail C=pass D=pass", "",
		},
		{
			"fault reported only by the driver",
			fakeBinary{raisesXid: true, tests: newTests(useDevice, launchFaultingKernel)}, "A=pass B=fail", "",
		},
		{
			"retry does not clear the faulting test",
			fakeBinary{
				tests: []fakeTest{
					newTest("A", launchFaultingKernel).withRetries(2), newTest("B", useDevice).withRetries(2),
				},
			},
			"A=fail B=pass", "",
		},
		{
			"xfail accepts a fault",
			fakeBinary{raisesXid: true, tests: []fakeTest{
				newTest("A", launchFaultingKernel).withXFail(), newTest("B", useDevice),
			}},
			"A=xfail B=pass", "",
		},
		{
			"xfail does not mask another fault",
			fakeBinary{raisesXid: true, tests: []fakeTest{
				newTest("A", launchFaultingKernel), newTest("B", launchFaultingKernel).withXFail(),
			}},
			"A=pass B=xfail package=fail", "",
		},
		{
			"unreproduced fault is attributed to the observing test",
			fakeBinary{tests: newTests(passTest, branchOnFirstProcess(failWithMessage(stickyErrorMessage), passTest))},
			"A=pass B=fail", "",
		},
		{
			"fault of a concurrent process causes one rerun",
			fakeBinary{simulateConcurrentLoad: faultingLoad, tests: newTests(passTest, passTest)}, "A=pass B=pass",
			"[A,B] [A,B]",
		},
		{
			"fault of a concurrent process does not clear a failure",
			fakeBinary{simulateConcurrentLoad: faultingLoad, tests: newTests(branchOnFirstProcess(failTest, passTest))},
			"A=fail", "[A] [A]",
		},
		{
			"fault in a group is attributed to the package",
			fakeBinary{
				raisesXid: true, isGrouped: true, simulateConcurrentLoad: lightLoad,
				tests: newTests(launchFaultingKernel, passTest),
			},
			"A=pass B=pass package=fail", "[A,B] [A,B]",
		},
	})
}

func TestIntermittentFaultIsAttributedToObserver(t *testing.T) {
	// The third process is the first trial that runs A before B, and the fault recurs in it by chance.
	faultIntermittently := func(p *fakeProcess, name string) {
		if p.index == 0 || p.index == 2 {
			failWithMessage(stickyErrorMessage)(p, name)
		} else {
			passTest(p, name)
		}
	}
	result := fakeBinary{hasDevice: true, tests: newTests(passTest, faultIntermittently)}.runJob(t)
	if result.formatOutcomes() != "A=pass B=fail" {
		t.Errorf("got %s in %s", result.formatOutcomes(), result.formatProcesses())
	}
}

// Only the faulting test must fail, and the bisection must need few processes.
func TestBisectionFindsFaultingTestAtRandomIndex(t *testing.T) {
	for seed := range uint64(1000) {
		random := rand.New(rand.NewPCG(seed, 0))
		binary := fakeBinary{hasDevice: true, raisesXid: random.IntN(2) == 0}
		nonFaultingBodies := []testBody{passTest, passTest, useDevice}
		if binary.raisesXid {
			nonFaultingBodies = append(nonFaultingBodies, useDeviceUnchecked)
		}
		pickNonFaultingBody := func() testBody { return nonFaultingBodies[random.IntN(len(nonFaultingBodies))] }
		testCount := 1 + random.IntN(40)
		faultingIndex := random.IntN(testCount)
		var want []string
		for i := range testCount {
			name := fmt.Sprint("T", i)
			rows := []testBody{pickNonFaultingBody(), pickNonFaultingBody(), pickNonFaultingBody()}
			rowIndex := random.IntN(len(rows))
			if i == faultingIndex {
				rows[rowIndex] = launchFaultingKernel
				want = append(want, name)
			}
			body := rows[rowIndex]
			if random.IntN(3) == 0 {
				body = newTable(rows...)
				if i == faultingIndex {
					want = append(want, fmt.Sprint(name, "/", rowIndex))
				}
			}
			binary.tests = append(binary.tests, newTest(name, body))
		}
		binary.tests = append(binary.tests, newTest("Last", useDevice))

		result := binary.runJob(t)
		var failedNames []string
		for name, testResult := range result.results {
			if testResult.Outcome != report.Pass {
				failedNames = append(failedNames, name)
			}
		}
		slices.Sort(failedNames)
		if !slices.Equal(failedNames, want) || len(result.packageFailures) > 0 ||
			result.faultAttributed != binary.raisesXid {
			t.Fatalf("seed %d: %v did not pass, want %v; the package has %v",
				seed, failedNames, want, result.packageFailures)
		}
		if len(result.batches) > 20 {
			t.Fatalf("seed %d: it took %d processes", seed, len(result.batches))
		}
	}
}

// The verdicts must not depend on the memory usage or the faults of concurrent processes.
func TestVerdictsAreIndependentOfConcurrentProcesses(t *testing.T) {
	leafBodies := []testBody{
		passTest, passTest, passTest, passTest, skipTest, failTest, raiseSegfault, setState("modified", passTest),
		branchOnState("modified", failTest, passTest),
		setState("leak", passTest), launchFaultingKernel, useDevice,
	}
	contendedBodies := []testBody{
		failTest, skipTest, raiseSegfault, failWithMessage("CUDA_ERROR_OUT_OF_MEMORY"), exitProcess(Exit{Code: 1}),
	}
	for seed := range uint64(5000) {
		random := rand.New(rand.NewPCG(seed, 0))
		pickBody := func() testBody {
			body := leafBodies[random.IntN(len(leafBodies))]
			if random.IntN(3) == 0 {
				return branchOnContention(contendedBodies[random.IntN(len(contendedBodies))], body)
			}
			return body
		}
		exclusiveBinary := fakeBinary{
			hasDevice: true, raisesXid: true, collectsCoverage: random.IntN(4) == 0, isGrouped: random.IntN(6) == 0,
		}
		exclusiveBinary.neededBytes = largeAllocationBytes
		if random.IntN(2) == 0 {
			exclusiveBinary.testMain = checkLeaks
		}
		for i := range 1 + random.IntN(5) {
			body := pickBody()
			if random.IntN(4) == 0 {
				body = newTable(pickBody(), pickBody(), pickBody())
			}
			test := newTest(fmt.Sprint("T", i), body).withRetries(random.IntN(3) / 2)
			test.XFail = random.IntN(8) == 0
			exclusiveBinary.tests = append(exclusiveBinary.tests, test)
		}
		sharedBinary := exclusiveBinary
		sharedBinary.sharesDevice = true
		sharedBinary.simulateConcurrentLoad = func() Exit {
			concurrentLoad := Exit{HadConcurrentProcesses: true, MemoryContended: random.IntN(2) == 0}
			if random.IntN(6) == 0 {
				concurrentLoad.Fault = "Xid 31"
			}
			return concurrentLoad
		}
		want := exclusiveBinary.runJob(t)
		got := sharedBinary.runJob(t)
		if got.formatOutcomes() != want.formatOutcomes() {
			t.Fatalf("seed %d:\nexclusive %s in %s\nshared    %s in %s",
				seed, want.formatOutcomes(), want.formatProcesses(), got.formatOutcomes(), got.formatProcesses())
		}
	}
}

func TestExtractSanitizerFindingAndSummary(t *testing.T) {
	for line, isFinding := range map[string]bool{
		"Invalid __global__ write of size 4 bytes":                         true,
		"Warning: Race reported between Write access at sum()":             true,
		"WARNING: Race reported between Write access at sum()":             true,
		"Warning: (Warp Level Programming) Potential RAW hazard detected":  true,
		"ERROR: Potential WAW hazard detected at __shared__":               true,
		"Deadlock detected in Cuda::barrier wait":                          true,
		"Tensor Memory column 3 being accessed":                            true,
		"Internal Sanitizer Error: The Sanitizer encountered an error":     true,
		"RACECHECK SUMMARY: 1 hazard displayed (0 errors, 1 warning)":      true,
		"ERROR SUMMARY: 12 errors":                                         true,
		"RACECHECK SUMMARY: 0 hazards displayed (0 errors, 0 warnings)":    false,
		"ERROR SUMMARY: 0 errors":                                          false,
		"Target application terminated before first instrumented API call": false,
	} {
		output := "========= " + line + "\n"
		got := testoutput.ExtractSanitizerFinding(output) + testoutput.ExtractSanitizerSummary(output)
		got = strings.TrimSpace(got)
		if (got == line) != isFinding {
			t.Errorf("extracted from %q: %q", line, got)
		}
	}
}
