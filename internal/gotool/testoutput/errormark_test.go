package testoutput

import (
	"strings"
	"testing"
)

// parseLines parses lines in which "^V", "^O", "^N" and "^[" represent the marks of package testing.
func parseLines(lines ...string) parseOutcome {
	marks := strings.NewReplacer("^V", "\x16", "^O", "\x0f", "^N", "\x0e", "^[", "\x1b")
	return parseChunks([]byte(marks.Replace(strings.Join(lines, "\n") + "\n")))
}

// parallelStartLines starts the parallel tests TestA and TestB. The last frame names TestB.
const parallelStartLines = "^V=== RUN   TestA\n^V=== PAUSE TestA\n^V=== RUN   TestB\n^V=== PAUSE TestB\n" +
	"^V=== CONT  TestA\n^V=== CONT  TestB"

const failureLines = "^V--- FAIL: TestA (0.00s)\n^V--- FAIL: TestB (0.00s)"

func TestInterleavedErrorsAreAttributedPerTest(t *testing.T) {
	r := parseLines(parallelStartLines,
		"    a_test.go:1: logged ^[^O    with an escaped mark",
		"progress^O    a_test.go:2: first of B ^[^N",
		"^V=== NAME  TestA", "^O    a_test.go:3: only of A^N", "    a_test.go:4: logged",
		"^V=== NAME  TestB", "        second of B^N", "    a_test.go:5: logged",
		failureLines)
	for name, want := range map[string]string{
		"TestA": "    a_test.go:3: only of A\n", "TestB": "    a_test.go:2: first of B \x0e\n        second of B\n",
	} {
		if got := r.endedTests[name].Errors.String(); got != want {
			t.Errorf("errors of %s: %q, want %q", name, got, want)
		}
	}
}

func TestOutputWriterLinesAreAttributedToCurrentTest(t *testing.T) {
	const directOutput = "WARNING: DATA RACE\n      a.go:1 +0x1\n"
	r := parseLines(parallelStartLines,
		"    level=INFO msg=B", "    ", "    panic: only text",
		"^V=== NAME  TestA", "      indented by A", directOutput+"    after direct output", failureLines)
	for name, want := range map[string]string{
		"TestA": "      indented by A\n" + directOutput + "    after direct output\n",
		"TestB": "    level=INFO msg=B\n    \n    panic: only text\n" + directOutput,
	} {
		if got := r.endedTests[name].Output.String(); got != want {
			t.Errorf("output of %s: %q, want %q", name, got, want)
		}
	}
}

func TestCrashMessageSkipsLeadingNewline(t *testing.T) {
	for dump, want := range map[string]string{
		"panic: \n\t\n\tkernel.cl:3: error\n\tsecond line": "panic: kernel.cl:3: error",
		"panic: \n\t [recovered]":                          "panic: [recovered]",
		"panic: first\n\tsecond":                           "panic: first",
	} {
		r := parseLines("^V=== RUN   TestA", "^V--- FAIL: TestA (0.00s)", dump,
			"", "goroutine 7 [running]:", "\ta.go:1")
		if r.transcript.CrashMessage != want {
			t.Errorf("crash message of %q: %q, want %q", dump, r.transcript.CrashMessage, want)
		}
	}
}
