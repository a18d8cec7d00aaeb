package render

import (
	"encoding/xml"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/gpurun/gpurun/report"
)

const logLine, errorLine = "    a_test.go:6: using device 0\n", "    a_test.go:7: sum = 3\n"

func newFailureWithErrorOutput(test, output, errorOutput string) *report.Result {
	result := newFailure("m", test, output)
	result.Attempts[0].ErrorOutput = errorOutput
	return result
}

func renderAnnotations(results ...*report.Result) string {
	r := newReport(results...)
	r.Packages = []report.Package{{Path: "m", Dir: "."}}
	var text strings.Builder
	New(r).WriteAnnotations(&text, ".")
	return text.String()
}

func TestAnnotationPointsToFirstError(t *testing.T) {
	for errorOutput, want := range map[string]string{errorLine: "line=7,", "": "line=6,"} {
		got := renderAnnotations(newFailureWithErrorOutput("TestA", logLine+errorLine, errorOutput))
		if !strings.Contains(got, want) {
			t.Errorf("want %s in %s", want, got)
		}
	}
}

func TestAnnotationFitsGitHubSizeLimit(t *testing.T) {
	for name, line := range map[string]string{"ASCII": "mismatch\n", "wide": "差异😀\n", "control": "\x01\x02\n"} {
		var results []*report.Result
		for index := range 300 {
			result := newFailureWithErrorOutput(fmt.Sprint("Test差", index), strings.Repeat(line, 5000), "")
			result.Reason = strings.Repeat(line, 1000)
			results = append(results, result)
		}
		_, escapedMessage, _ := strings.Cut(strings.TrimPrefix(renderAnnotations(results...), "::"), "::")
		message, err := url.PathUnescape(strings.TrimSuffix(escapedMessage, "\n"))
		if err != nil || len(message) > 4096 || !strings.HasSuffix(message, "Test差299") {
			t.Errorf("%s: the message has %d bytes (%v):\n%s", name, len(message), err, message)
		}
	}
	longLog := strings.Repeat(logLine, 500)
	got := renderAnnotations(newFailureWithErrorOutput("TestA", longLog+errorLine+longLog, errorLine))
	if !strings.Contains(got, "sum = 3") {
		t.Errorf("annotation lacks the error message: %s", got)
	}
}

func TestFailuresAreGroupedByErrorOutput(t *testing.T) {
	const otherError = "    a_test.go:7: sum = 5\n"
	groups := New(newReport(
		newFailureWithErrorOutput("TestA", "    a_test.go:1: seed 1\n"+errorLine, errorLine),
		newFailureWithErrorOutput("TestB", "    a_test.go:1: seed 2\n"+errorLine, errorLine),
		newFailureWithErrorOutput("TestC", "    a_test.go:1: seed 1\n"+otherError, otherError),
	)).getFailureGroups()
	if len(groups) != 2 || len(groups[0].tests) != 2 {
		t.Errorf("got %d groups, want 2: {TestA, TestB} and {TestC}", len(groups))
	}
}

func TestJUnitFailureTextIncludesMessage(t *testing.T) {
	const testifyOutput = "    a_test.go:9: \n        \tError:      \tNot equal\n"
	crashResult := newFailureWithErrorOutput("TestCrash", logLine, "")
	crashResult.Reason = "crashed: exit status 3"
	var text strings.Builder
	err := New(newReport(
		newFailureWithErrorOutput("TestError", logLine+errorLine, errorLine), crashResult,
		newFailureWithErrorOutput("TestTestify", testifyOutput, testifyOutput),
	)).WriteJUnit(&text)
	var document struct {
		Failures []struct {
			Message string `xml:"message,attr"`
			Text    string `xml:",chardata"`
		} `xml:"testsuite>testcase>failure"`
	}
	if err != nil || xml.Unmarshal([]byte(text.String()), &document) != nil || len(document.Failures) != 3 {
		t.Fatalf("%v:\n%s", err, &text)
	}
	for i, want := range []string{"a_test.go:7: sum = 3", crashResult.Reason, "a_test.go:9: Error: Not equal"} {
		if got := document.Failures[i]; got.Message != want || !strings.Contains(got.Text, want) {
			t.Errorf("got %+v, want the message %q in both", got, want)
		}
	}
}

func TestStripRuntimeFramesAcceptsGoroutineLabels(t *testing.T) {
	const heading = "panic: boom\n\ngoroutine 7 [running] {kernel: gemm, shape: \"[2]\"}:\n"
	const userFrame = "m.TestA()\n\tm/a_test.go:8"
	got := stripRuntimeFrames(heading + "testing.tRunner()\n\ttesting/testing.go:1\n" + userFrame + "\n")
	assertEqual(t, "stack", got, heading+userFrame)
}
