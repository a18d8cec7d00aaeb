package verdict

import (
	"strings"
	"testing"
	"time"
)

// A transcript is the output of one process, with ";" between lines, and its exit code. "PASS", "FAIL" and lines that
// start with "=" or "-" are status lines. The line "+1m" advances the clock by one minute.
type transcript struct {
	lines    string
	exitCode int
}

// replayTranscripts passes one transcript to each process of a job. It aborts the job if it needs more processes.
func replayTranscripts(spec Spec, transcripts []transcript) jobResult {
	var result jobResult
	job := New(spec)
	for processIndex := 0; ; processIndex++ {
		batch, hasNext := job.Next()
		if hasNext && processIndex == len(transcripts) {
			job.Abort(NewReason(Interrupted))
		}
		result.recordEvents(job.DrainEvents())
		if !hasNext || processIndex == len(transcripts) {
			return result
		}
		result.batches = append(result.batches, batch)
		now := startTime
		job.HandleStart(Placement{ProcessIndex: processIndex, StartTime: now})
		for line := range strings.SplitSeq(transcripts[processIndex].lines, ";") {
			isStatus := strings.HasPrefix(line, "=") || strings.HasPrefix(line, "-") || line == "PASS" || line == "FAIL"
			switch {
			case line == "+1m":
				now = now.Add(time.Minute)
			case isStatus:
				job.HandleOutput([]byte("\x16"+line+"\n"), now)
			default:
				job.HandleOutput([]byte(line+"\n"), now)
			}
		}
		job.HandleExit(Exit{Time: now, Code: transcripts[processIndex].exitCode})
	}
}

func TestJobClassifiesTranscripts(t *testing.T) {
	const (
		passA              = "=== RUN A;--- PASS: A;"
		failA              = "=== RUN A;--- FAIL: A;"
		passB              = "=== RUN B;--- PASS: B;"
		parallelStartLines = "=== RUN A;=== PAUSE A;=== RUN B;=== PAUSE B;=== CONT A;=== CONT B;"
		raceLine           = "    testing.go:1: race detected during execution of test;"
		timeoutDump        = "panic: test timed out after 1m0s;\trunning tests:;\t\tB (1s);;goroutine 1 [running]:"
	)
	cases := []struct {
		name                        string
		modifySpec                  func(*Spec)
		transcripts                 []transcript
		wantOutcomes, wantProcesses string
	}{
		{
			"one failure under -count fails the test",
			func(spec *Spec) { spec.Tests[0].RunCount = 2 },
			[]transcript{{failA + passA + passB + "FAIL", 1}},
			"A=fail B=pass", "[A,B]",
		},
		{
			"test with incomplete runs does not pass",
			func(spec *Spec) { spec.Tests[0].RunCount = 2 },
			[]transcript{{passA + "=== RUN B", 3}},
			"A=notrun B=fail", "[A,B]",
		},
		{
			"subtest missing from the retry does not pass",
			func(spec *Spec) { spec.Tests[0].MaxRetryCount = 1 },
			[]transcript{{"=== RUN A;=== RUN A/x;--- FAIL: A/x;--- FAIL: A;" + passB + "FAIL", 1}, {passA + "PASS", 0}},
			"A/x=fail A=fail B=pass", "[A,B] [A]",
		},
		{
			"benchmarks do not run after a test failure",
			func(spec *Spec) { spec.Tests[1].IsBenchmarkOrFuzz = true },
			[]transcript{{failA + "FAIL", 1}, {passB + "PASS", 0}},
			"A=fail B=notrun", "[A,B]",
		},
		{
			"names that exceed MaxNameBytes use two processes",
			func(spec *Spec) {
				spec.AllSelected = false
				spec.MaxNameBytes = 3
			},
			[]transcript{{passA + "PASS", 0}, {passB + "PASS", 0}},
			"A=pass B=pass", "[A] [B]",
		},
		{
			"race not reproduced in isolation fails the overlapping tests",
			func(*Spec) {},
			[]transcript{
				{parallelStartLines + raceLine + "--- FAIL: B;=== NAME A;" + raceLine + "--- FAIL: A;FAIL", 1},
				{passA + "PASS", 0},
				{passB + "PASS", 0},
			},
			"A=fail B=fail", "[A,B] [A] [B]",
		},
		{
			"members of a group that overlap fail their package",
			func(spec *Spec) { spec.IsGrouped = true },
			[]transcript{{parallelStartLines + "--- PASS: A;--- PASS: B;PASS", 0}},
			"A=pass B=pass package=fail", "[A,B]",
		},
		{
			"xfail does not mask a race outside the tests",
			func(spec *Spec) {
				spec.UsesRaceDetector = true
				spec.Tests[0].XFail = true
			},
			[]transcript{{failA + passB + "FAIL", 1}, {passB + "race detected outside of test execution;FAIL", 1}},
			"A=xfail B=pass package=fail", "[A,B] [B]",
		},
		{
			"test that consumed -timeout fails",
			func(spec *Spec) { spec.Timeout = time.Minute },
			[]transcript{{passA + "=== RUN B;+1m;" + timeoutDump, 2}},
			"A=pass B=fail", "[A,B]",
		},
		{
			"test that started just before -timeout expired does not fail",
			func(spec *Spec) { spec.Timeout = time.Minute },
			[]transcript{{"=== RUN A;+1m;--- PASS: A;=== RUN B;" + timeoutDump, 2}, {passB + "PASS", 0}},
			"A=pass B=pass package=fail", "[A,B] [B]",
		},
		{
			"TestMain retry with exit status 0 is flaky",
			func(spec *Spec) { spec.HasTestMain = true },
			[]transcript{{failA + passB + "FAIL;" + failA + passB + "FAIL;" + passA + passB + "PASS", 0}},
			"A=flaky B=pass", "[A,B]",
		},
		{
			"TestMain retry with different subtest names is flaky",
			func(spec *Spec) { spec.HasTestMain = true },
			[]transcript{{
				"=== RUN A;=== RUN A/0;--- FAIL: A/0;--- FAIL: A;" + passB + "FAIL;" +
					"=== RUN A;=== RUN A/1;--- PASS: A/1;--- PASS: A;" + passB + "PASS", 0,
			}},
			"A/0=flaky A/1=pass A=flaky B=pass", "[A,B]",
		},
		{
			"second m.Run with exit status 1 is not a retry",
			func(spec *Spec) { spec.HasTestMain = true },
			[]transcript{{failA + passB + "FAIL;" + passA + passB + "PASS", 1}},
			"A=fail B=pass", "[A,B]",
		},
		{
			"TestMain retry clears only the tests that pass in it",
			func(spec *Spec) { spec.HasTestMain = true },
			[]transcript{{failA + passB + "FAIL;" + passB + "PASS", 0}},
			"A=fail B=pass", "[A,B]",
		},
		{
			"later run of -count is not a retry",
			func(spec *Spec) { spec.HasTestMain, spec.Tests[0].RunCount = true, 2 },
			[]transcript{{failA + passB + passA + "FAIL", 0}},
			"A=fail B=pass", "[A,B]",
		},
		{
			"a write to t.Output after its test has ended fails that test",
			func(*Spec) {},
			[]transcript{
				{passA + "=== RUN B;panic: Write called after A has completed;;goroutine 9 [running]:", 2},
				{passB + "PASS", 0},
			},
			"A=fail B=pass", "[A,B] [B]",
		},
		{
			"exit status 0 in init fails the package",
			func(*Spec) {},
			[]transcript{{"bye", 0}},
			"A=notrun B=notrun package=fail", "[A,B]",
		},
	}
	for _, c := range cases {
		spec := newTwoTestSpec()
		c.modifySpec(&spec)
		result := replayTranscripts(spec, c.transcripts)
		if result.formatOutcomes() != c.wantOutcomes || result.formatProcesses() != c.wantProcesses {
			t.Errorf("%s: got %s in %s, want %s in %s",
				c.name, result.formatOutcomes(), result.formatProcesses(), c.wantOutcomes, c.wantProcesses)
		}
	}
}

func TestHasOnlyLogsRequiresErrorMarks(t *testing.T) {
	const logLines = "=== RUN A;    a_test.go:1: seed 42;=== RUN A/x;"
	const resultLines = "--- FAIL: A/x;--- FAIL: A;FAIL"
	for name, c := range map[string]struct {
		lines             string
		marksErrors, want bool
	}{
		"Go 1.24":                     {logLines + "    a_test.go:2: wrong;" + resultLines, false, false},
		"a subtest's error is marked": {logLines + "\x0f    a_test.go:2: wrong\x0e;" + resultLines, false, true},
		"Go 1.27, and no error":       {logLines + resultLines, true, true},
		"the parent has an error": {
			"=== RUN A;\x0f    a_test.go:1: wrong\x0e;=== RUN A/x;" + resultLines, true, false,
		},
	} {
		spec := fakeBinary{tests: newTests(nil)}.buildSpec()
		spec.MarksErrors = c.marksErrors
		result := replayTranscripts(spec, []transcript{{c.lines, 1}})
		if got := result.results["A"].Attempts[0].HasOnlyLogs; got != c.want {
			t.Errorf("%s: OnlyLogs is %t", name, got)
		}
	}
}
