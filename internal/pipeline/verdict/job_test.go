package verdict

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gpurun/gpurun/internal/gotool/testoutput"
	"github.com/gpurun/gpurun/report"
)

const stickyErrorMessage = "an illegal memory access was encountered"

func forwardExitCode(_ *fakeProcess, status int) int { return status }

// checkLeaks simulates goleak's TestMain, which checks for leaks only if every test passed.
func checkLeaks(p *fakeProcess, status int) int {
	if status == 0 && p.state["leak"] {
		return 1
	}
	return status
}

func TestJobOutcomesAndProcesses(t *testing.T) {
	corruptContext := setState("corrupted", failWithMessage(stickyErrorMessage))
	failIfCorrupted := branchOnState("corrupted", failTest, passTest)
	cases := []struct {
		name                        string
		binary                      fakeBinary
		wantOutcomes, wantProcesses string
		// wantReasons has the expected reason kinds by test name. The key "" is for the package.
		wantReasons map[string]Kind
	}{
		{
			name: "ordinary failure needs one process",
			binary: fakeBinary{
				tests: []fakeTest{newTest("A", passTest), newTest("B", failTest), newTest("C", skipTest)},
			},
			wantOutcomes: "A=pass B=fail C=skip", wantProcesses: "[A,B,C]",
			wantReasons: map[string]Kind{"C": Verbatim},
		},
		{
			name: "crash fails its test and later tests run",
			binary: fakeBinary{
				tests: []fakeTest{newTest("A", passTest), newTest("B", raiseSegfault), newTest("C", passTest)},
			},
			wantOutcomes: "A=pass B=fail C=pass", wantProcesses: "[A,B,C] [C]",
			wantReasons: map[string]Kind{"B": Crashed},
		},
		{
			name:         "panic fails its test and later tests run",
			binary:       fakeBinary{tests: []fakeTest{newTest("A", raisePanic), newTest("B", passTest)}},
			wantOutcomes: "A=fail B=pass", wantProcesses: "[A,B] [B]",
			wantReasons: map[string]Kind{"A": Crashed},
		},
		{
			name:         "exit status 0 inside a test is a failure",
			binary:       fakeBinary{tests: []fakeTest{newTest("A", exitProcess(Exit{})), newTest("B", passTest)}},
			wantOutcomes: "A=fail B=pass", wantProcesses: "[A,B] [B]",
		},
		{
			name:         "sibling subtests run after a crash",
			binary:       fakeBinary{tests: []fakeTest{newTest("A", newTable(passTest, raiseSegfault, passTest))}},
			wantOutcomes: "A/0=pass A/1=fail A/2=pass A=fail", wantProcesses: "[A] [A]",
		},
		{
			name: "failures after a sticky error are rerun",
			binary: fakeBinary{
				hasDevice: true,
				tests: []fakeTest{
					newTest("A", corruptContext), newTest("B", failIfCorrupted), newTest("C", failTest),
				},
			},
			wantOutcomes: "A=fail B=pass C=fail", wantProcesses: "[A,B,C] [B,C]",
			wantReasons: map[string]Kind{"A": StickyError},
		},
		{
			name:         "sticky error text is ignored without a device",
			binary:       fakeBinary{tests: []fakeTest{newTest("A", corruptContext), newTest("B", failIfCorrupted)}},
			wantOutcomes: "A=fail B=fail", wantProcesses: "[A,B]",
		},
		{
			name: "non-vendor error text causes no rerun",
			binary: fakeBinary{hasDevice: true, tests: []fakeTest{
				newTest("A", setState("corrupted", failWithMessage("an illegal address; error 700"))),
				newTest("B", failIfCorrupted),
			}},
			wantOutcomes: "A=fail B=fail", wantProcesses: "[A,B]",
		},
		{
			name:         "stdout redirect is not a failure",
			binary:       fakeBinary{tests: []fakeTest{newTest("A", redirectStdout(passTest)), newTest("B", passTest)}},
			wantOutcomes: "A=skip B=pass", wantProcesses: "[A,B] [B]",
			wantReasons: map[string]Kind{"A": ResultUnknownAfterRedirect},
		},
		{
			name:         "stdout redirect does not mask the test's failure",
			binary:       fakeBinary{tests: []fakeTest{newTest("A", redirectStdout(failTest)), newTest("B", passTest)}},
			wantOutcomes: "A=fail B=pass", wantProcesses: "[A,B] [A] [B]",
		},
		{
			name: "stdout redirect does not mask an order-dependent failure",
			binary: fakeBinary{tests: []fakeTest{
				newTest("A", setState("modified", redirectStdout(passTest))),
				newTest("B", branchOnState("modified", failTest, passTest)),
			}},
			wantOutcomes: "A=skip B=pass package=fail", wantProcesses: "[A,B] [A] [B]",
		},
		{
			name: "xfail does not mask a leak in its passing subtest",
			binary: fakeBinary{testMain: checkLeaks, tests: []fakeTest{
				newTest("A", newTable(failTest, setState("leak", passTest))).withXFail(),
			}},
			wantOutcomes: "A/0=xfail A/1=pass A=xfail package=fail", wantProcesses: "[A] [A]",
		},
		{
			name: "xfail does not mask a leak in a dependent test",
			binary: fakeBinary{testMain: checkLeaks, tests: []fakeTest{
				newTest("A", setState("ready", failTest)).withXFail(),
				newTest("B", branchOnState("ready", setState("leak", passTest), failTest)),
			}},
			wantOutcomes: "A=xfail B=pass package=fail", wantProcesses: "[A,B] [B]",
			wantReasons: map[string]Kind{"": DependsOnXFailTest},
		},
		{
			name: "out-of-memory error with exclusive access is a failure",
			binary: fakeBinary{hasDevice: true, tests: []fakeTest{
				newTest("A", branchOnFirstProcess(failWithMessage("CUDA_ERROR_OUT_OF_MEMORY"), passTest)),
			}},
			wantOutcomes: "A=fail", wantProcesses: "[A]",
		},
		{
			name: "hardware failure fails no test",
			binary: fakeBinary{hasDevice: true, tests: []fakeTest{
				newTest("A", passTest),
				newTest("B", branchOnFirstProcess(exitProcess(Exit{Code: 2, HardwareFailure: "Xid 79"}), passTest)),
			}},
			wantOutcomes: "A=pass B=pass", wantProcesses: "[A,B] [B]",
		},
		{
			name: "a pass on retry is flaky",
			binary: fakeBinary{
				tests: []fakeTest{newTest("A", branchOnFirstProcess(failTest, passTest)).withRetries(2)},
			},
			wantOutcomes: "A=flaky", wantProcesses: "[A] [A]",
		},
		{
			name: "a skip on retry does not clear a failure",
			binary: fakeBinary{
				tests: []fakeTest{newTest("A", branchOnFirstProcess(failTest, skipTest)).withRetries(1)},
			},
			wantOutcomes: "A=fail", wantProcesses: "[A] [A]",
		},
		{
			name: "order-dependent failure is not flaky",
			binary: fakeBinary{tests: []fakeTest{
				newTest("A", setState("modified", passTest)),
				newTest("B", branchOnState("modified", failTest, passTest)).withRetries(2),
			}},
			wantOutcomes: "A=pass B=fail", wantProcesses: "[A,B] [A,B] [A,B]",
		},
		{
			name: "retry does not mask a leak",
			binary: fakeBinary{testMain: checkLeaks, tests: []fakeTest{
				newTest("A", branchOnFirstProcess(failTest, passTest)).withRetries(1),
				newTest("B", setState("leak", passTest)),
			}},
			wantOutcomes: "A=flaky B=pass package=fail", wantProcesses: "[A,B] [A] [A,B]",
			wantReasons: map[string]Kind{"": VerificationFailed},
		},
		{
			name: "xfail does not mask a leak",
			binary: fakeBinary{testMain: checkLeaks, tests: []fakeTest{
				newTest("A", failTest).withXFail(), newTest("B", setState("leak", passTest)),
			}},
			wantOutcomes: "A=xfail B=pass package=fail", wantProcesses: "[A,B] [B]",
		},
		{
			name:         "xfail with a passing TestMain does not fail the package",
			binary:       fakeBinary{testMain: forwardExitCode, tests: []fakeTest{newTest("A", failTest).withXFail()}},
			wantOutcomes: "A=xfail", wantProcesses: "[A] []",
		},
		{
			name:         "unexpected pass is a failure",
			binary:       fakeBinary{tests: []fakeTest{newTest("A", passTest).withXFail()}},
			wantOutcomes: "A=fail", wantProcesses: "[A]",
			wantReasons: map[string]Kind{"A": UnexpectedPass},
		},
		{
			name:         "a crash is not the expected failure",
			binary:       fakeBinary{tests: []fakeTest{newTest("A", raiseSegfault).withXFail()}},
			wantOutcomes: "A=fail", wantProcesses: "[A]",
		},
		{
			name:         "must_run applies to subtests",
			binary:       fakeBinary{tests: []fakeTest{newTest("A", newTable(passTest, skipTest)).withMustRun()}},
			wantOutcomes: "A/0=pass A/1=fail A=fail", wantProcesses: "[A]",
			wantReasons: map[string]Kind{"A/1": MustRunWasSkipped},
		},
		{
			name: "unexplained exit status fails the package",
			binary: fakeBinary{
				testMain: func(*fakeProcess, int) int { return 3 }, tests: []fakeTest{newTest("A", failTest)},
			},
			wantOutcomes: "A=fail package=fail", wantProcesses: "[A]",
			wantReasons: map[string]Kind{"": AfterTests},
		},
		{
			name:         "TestMain runs even with no test",
			binary:       fakeBinary{testMain: func(*fakeProcess, int) int { return 1 }},
			wantOutcomes: "package=fail", wantProcesses: "[]",
		},
		{
			name: "a group's member is retried before the next one starts",
			binary: fakeBinary{isGrouped: true, tests: []fakeTest{
				newTest("A", branchOnFirstProcess(failTest, passTest)).withRetries(1),
				newTest("B", branchOnState("never", failTest, passTest)).withRetries(1),
			}},
			wantOutcomes: "A=flaky B=pass", wantProcesses: "[A,B] [A,B]",
		},
		{
			name: "coverage lost in a crash is recovered",
			binary: fakeBinary{collectsCoverage: true, tests: []fakeTest{
				newTest("A", passTest), newTest("B", raiseSegfault), newTest("C", passTest),
			}},
			wantOutcomes: "A=pass B=fail C=pass", wantProcesses: "[A,B,C] [A] [C]",
		},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			result := c.binary.runJob(t)
			if result.formatOutcomes() != c.wantOutcomes || result.formatProcesses() != c.wantProcesses {
				t.Errorf("got %s in %s, want %s in %s",
					result.formatOutcomes(), result.formatProcesses(), c.wantOutcomes, c.wantProcesses)
			}
			for name, kind := range c.wantReasons {
				reason := result.results[name].Reason
				if name == "" && len(result.packageFailures) > 0 {
					reason = result.packageFailures[0]
				}
				if !reason.Is(kind) {
					t.Errorf("%q has the reason %q, want kind %d", name, reason, kind)
				}
			}
		})
	}
}

// With no rule and no device, a job must fail if and only if a single execution of the binary fails.
func TestRandomJobsMatchSingleProcessExitCode(t *testing.T) {
	leafBodies := []testBody{
		passTest, passTest, passTest, passTest, skipTest, failTest, raiseSegfault,
		exitProcess(Exit{Code: -1, Signal: "SIGKILL (killed)"}),
		setState("modified", passTest), branchOnState("modified", failTest, passTest), setState("leak", passTest),
	}
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		pickBody := func() testBody { return leafBodies[random.IntN(len(leafBodies))] }
		binary := fakeBinary{collectsCoverage: random.IntN(4) == 0}
		if random.IntN(2) == 0 {
			binary.testMain = checkLeaks
		}
		var names []string
		for i := range 1 + random.IntN(5) {
			body := pickBody()
			if random.IntN(4) == 0 {
				body = newTable(pickBody(), pickBody(), pickBody())
			}
			names = append(names, fmt.Sprint("T", i))
			// The bodies are deterministic, so retries must not change the result.
			binary.tests = append(binary.tests, newTest(names[i], body).withRetries(random.IntN(3)))
		}
		_, referenceExit, _ := binary.runProcess(Batch{Tests: names}, 0)

		result := binary.runJob(t)
		hasFailed := len(result.packageFailures) > 0
		for _, testResult := range result.results {
			hasFailed = hasFailed || testResult.Outcome.IsFailure()
		}
		if hasFailed != (referenceExit.Code != 0) {
			t.Fatalf("seed %d: one run exits %d, and the job has %s", seed, referenceExit.Code, result.formatOutcomes())
		}
		for _, name := range names {
			outcome := result.results[name].Outcome
			if result.finishCounts[name] != 1 || outcome == report.NotRun || outcome == "" {
				t.Fatalf("seed %d: %s finished %d times, as %q", seed, name, result.finishCounts[name], outcome)
			}
		}
	}
}

// startJob starts the first process of a job, and passes lines to it as status lines.
func startJob(spec Spec, lines ...string) *Job {
	job := New(spec)
	job.Next()
	job.HandleStart(Placement{StartTime: startTime})
	for _, line := range lines {
		job.HandleOutput([]byte("\x16"+line+"\n"), startTime)
	}
	return job
}

// tickUntilTimeout calls Tick for up to maxDuration. It returns the elapsed time, and whether Tick reported a timeout.
func tickUntilTimeout(job *Job, fromTime time.Time, maxDuration time.Duration) (time.Duration, bool) {
	for elapsed := job.TickInterval(); elapsed <= maxDuration; elapsed += job.TickInterval() {
		if job.Tick(fromTime.Add(elapsed)) {
			return elapsed, true
		}
	}
	return maxDuration, false
}

func newTwoTestSpec() Spec {
	return fakeBinary{tests: []fakeTest{newTest("A", nil), newTest("B", nil)}}.buildSpec()
}

func TestTickEnforcesTestTimeout(t *testing.T) {
	spec := newTwoTestSpec()
	spec.Tests[0].Timeout = 10 * time.Second
	spec.SlowThreshold = 3 * time.Second
	job := startJob(spec, "=== RUN   A")
	if elapsed, timedOut := tickUntilTimeout(job, startTime, time.Minute); !timedOut || elapsed != 10*time.Second {
		t.Fatalf("timedOut is %t after %s", timedOut, elapsed)
	}
	job.HandleExit(Exit{Time: startTime.Add(10 * time.Second), Code: 2})
	var result jobResult
	result.recordEvents(job.DrainEvents())
	nextBatch, _ := job.Next()
	if !result.results["A"].Reason.Is(TestTimeoutExceeded) || !slices.Equal(nextBatch.Tests, []string{"B"}) {
		t.Errorf("A has %q, and %v run next", result.results["A"].Reason, nextBatch.Tests)
	}
	if want := []string{"A 3s", "A 6s"}; !slices.Equal(result.slowWarnings, want) {
		t.Errorf("slow warnings: %v, want %v", result.slowWarnings, want)
	}
}

func TestTickExcludesSuspendedAndPausedTime(t *testing.T) {
	spec := newTwoTestSpec()
	spec.Tests[0].Timeout = 10 * time.Second
	if startJob(spec, "=== RUN   A").Tick(startTime.Add(time.Hour)) {
		t.Error("time spent suspended counted toward the timeout")
	}
	job := startJob(spec, "=== RUN   A", "=== PAUSE A", "=== RUN   B")
	if _, timedOut := tickUntilTimeout(job, startTime, time.Minute); timedOut {
		t.Error("time spent paused counted toward the timeout")
	}
}

func TestTickEnforcesProcessTimeout(t *testing.T) {
	spec := newTwoTestSpec()
	spec.Timeout = 30 * time.Second
	job := startJob(spec, "=== RUN   A")
	if elapsed, timedOut := tickUntilTimeout(job, startTime, time.Hour); !timedOut || elapsed != 91*time.Second {
		t.Fatalf("timedOut is %t after %s", timedOut, elapsed)
	}
	job.HandleExit(Exit{Time: startTime, Code: -1, Signal: "SIGKILL (killed)"})
	var result jobResult
	result.recordEvents(job.DrainEvents())
	if !result.results["A"].Reason.Is(TimeoutNotEnforced) {
		t.Errorf("A has the reason %q", result.results["A"].Reason)
	}
}

func TestParallelCrashIsolatesCandidates(t *testing.T) {
	job := startJob(newTwoTestSpec(),
		"=== RUN   A", "=== PAUSE A", "=== RUN   B", "=== PAUSE B", "=== CONT  A", "=== CONT  B")
	job.HandleExit(Exit{Time: startTime, Code: -1, Signal: "SIGSEGV (segmentation fault)"})
	for i, name := range []string{"A", "B"} {
		if batch, _ := job.Next(); !slices.Equal(batch.Tests, []string{name}) || !batch.DisablesParallelism {
			t.Fatalf("process %d has %+v", i+1, batch)
		}
		job.HandleStart(Placement{ProcessIndex: i + 1, StartTime: startTime})
		job.HandleOutput(fmt.Appendf(nil, "\x16=== RUN   %s\n\x16--- PASS: %[1]s (0.00s)\n\x16PASS\n", name), startTime)
		job.HandleExit(Exit{Time: startTime})
	}
	_, hasNext := job.Next()
	var result jobResult
	result.recordEvents(job.DrainEvents())
	if hasNext || result.formatOutcomes() != "A=pass B=pass package=fail" ||
		!result.packageFailures[0].Is(CrashedOnlyInParallel) {
		t.Errorf("got %s, %v", result.formatOutcomes(), result.packageFailures)
	}
}

func TestParallelCrashReasonIgnoresResumeOrder(t *testing.T) {
	const (
		pauseLines = "=== RUN A;=== PAUSE A;=== RUN B;=== PAUSE B;"
		want       = "ended with exit status 9 while A, B ran, and no test reproduces that in isolation"
	)
	for _, resumeLines := range []string{"=== CONT A;=== CONT B", "=== CONT B;=== CONT A"} {
		result := replayTranscripts(newTwoTestSpec(), []transcript{
			{pauseLines + resumeLines, 9},
			{"=== RUN A;--- PASS: A;PASS", 0},
			{"=== RUN B;--- PASS: B;PASS", 0},
		})
		if len(result.packageFailures) != 1 || result.packageFailures[0].String() != want {
			t.Errorf("after %s the package failed with %q", resumeLines, result.packageFailures)
		}
	}
}

func TestCrashIsAttributedToLastResumedSubtest(t *testing.T) {
	lines := []string{
		"=== RUN   A", "=== RUN   A/x", "=== PAUSE A/x", "=== RUN   A/y", "=== PAUSE A/y",
		"=== CONT  A/x", "=== CONT  A/y",
	}
	job := startJob(newTwoTestSpec(), lines...)
	job.HandleExit(Exit{Time: startTime, Code: 4})
	job.Next()
	job.HandleStart(Placement{ProcessIndex: 1, StartTime: startTime})
	job.HandleOutput([]byte("\x16"+strings.Join(lines, "\n\x16")+"\n"), startTime)
	job.HandleExit(Exit{Time: startTime, Code: 4})
	if nextBatch, _ := job.Next(); !slices.Equal(nextBatch.SubtestFilter.SkippedNames, []string{"A/y"}) {
		t.Errorf("the next process is %+v", nextBatch)
	}
}

func TestJobParsesPlainVerboseOutput(t *testing.T) {
	spec := newTwoTestSpec()
	spec.HasTestMain = true
	job := startJob(spec)
	job.HandleOutput([]byte("=== RUN   A\n=== RUN   A/x\n=== RUN   A/x/y\n    a_test.go:1: wrong\n=== RUN   A/z\n"+
		"--- FAIL: A (0.00s)\n    --- FAIL: A/x (0.00s)\n        --- FAIL: A/x/y (0.00s)\n    --- PASS: A/z (0.00s)\n"+
		"=== RUN   B\n--- PASS: B (0.00s)\nFAIL\n"), startTime)
	job.HandleExit(Exit{Time: startTime, Code: 1})
	var result jobResult
	result.recordEvents(job.DrainEvents())
	if want := "A/x/y=fail A/x=fail A/z=pass A=fail B=pass"; result.formatOutcomes() != want {
		t.Errorf("got %s, want %s", result.formatOutcomes(), want)
	}
}

func TestInterruptFailsNoTest(t *testing.T) {
	job := startJob(newTwoTestSpec(), "=== RUN   A", "--- PASS: A (0.00s)", "=== RUN   B")
	job.HandleExit(Exit{Time: startTime, Code: -1, Signal: "SIGINT (interrupt)", Interrupted: true})
	hadPendingWork := job.Abort(NewReason(Interrupted))
	var result jobResult
	result.recordEvents(job.DrainEvents())
	if !hadPendingWork || result.formatOutcomes() != "A=pass B=notrun" {
		t.Errorf("got %s, and hadPendingWork is %t", result.formatOutcomes(), hadPendingWork)
	}
}

func TestAbortBeforeVerificationFailsPackage(t *testing.T) {
	spec := fakeBinary{testMain: forwardExitCode, tests: []fakeTest{newTest("A", nil).withXFail()}}.buildSpec()
	job := startJob(spec, "=== RUN   A", "--- FAIL: A (0.00s)", "FAIL")
	job.HandleExit(Exit{Time: startTime, Code: 1})
	job.Abort(NewReason(NoUsableDevice))
	var result jobResult
	result.recordEvents(job.DrainEvents())
	if result.formatOutcomes() != "A=xfail package=fail" {
		t.Errorf("got %s", result.formatOutcomes())
	}
}

func TestStartErrorAbortsJob(t *testing.T) {
	job := New(newTwoTestSpec())
	job.Next()
	job.HandleStartError(0, errors.New("exec format error"))
	_, hasNext := job.Next()
	var result jobResult
	result.recordEvents(job.DrainEvents())
	if hasNext || result.formatOutcomes() != "A=notrun B=notrun package=fail" {
		t.Errorf("got %s, and hasNext is %t", result.formatOutcomes(), hasNext)
	}
}

func TestReasonKindsHaveUniqueMessages(t *testing.T) {
	kindByMessage := map[string]Kind{}
	for kind := Verbatim + 1; kind <= RepeatFailed; kind++ {
		message := (&Reason{Kind: kind, Test: "T", Detail: "D", Cause: &Reason{Detail: "C"}}).String()
		if otherKind, isDuplicate := kindByMessage[message]; isDuplicate || message == "D" {
			t.Errorf("kind %d has the message %q, which is missing or duplicates kind %d", kind, message, otherKind)
		}
		kindByMessage[message] = kind
	}
}

func TestHasStickyErrorMatchesOnlyVendorErrors(t *testing.T) {
	for output, want := range map[string]bool{
		"CUDA error: " + stickyErrorMessage:  true,
		"cuMemcpy: CUDA_ERROR_LAUNCH_FAILED": true,
		"cuda error 700":                     true,
		"hipError(719)":                      true,
		"cuda error 7000":                    false,
		"HTTP error 700":                     false,
		"MY_CUDA_ERROR_ASSERTION":            false,
		"the launch failed":                  false,
	} {
		got := testoutput.HasStickyError("cuda", output)
		if got != want || testoutput.HasStickyError("opencl", output) {
			t.Errorf("%q: got %t", output, got)
		}
	}
}
