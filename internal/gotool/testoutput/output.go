package testoutput

// This file attributes ordinary output to tests.

import (
	"bytes"

	"github.com/gpurun/gpurun/internal/base/textfmt"
)

// TimeoutPanicPrefix is the prefix of the panic message with which a test binary enforces -timeout.
const TimeoutPanicPrefix = "panic: test timed out after "

// panicPrefix is the prefix of every panic message.
const panicPrefix = "panic: "

// maxCrashMessageBytes limits the length of a stored crash message.
const maxCrashMessageBytes = 200

// handleText attributes text, which is not a frame and has had its marks removed.
func (t *Transcript) handleText(text []byte, marks errorMarks) {
	if !t.isMidLine || marks.hasStart {
		t.isInLogMessage = marks.hasStart || t.isFromPackageTesting(text)
	}
	t.isMidLine = text[len(text)-1] != '\n'
	t.isAfterFrame = false
	if !t.isInLogMessage {
		t.detectCrashMessage(text)
	}
	event := Event{Kind: EventOutput, Test: t.inferSourceTest(), Text: text}
	switch {
	case t.isInLogMessage && event.Test != nil:
		event.OutputType = event.Test.recordError(text, marks)
		_, _ = event.Test.Output.Write(text)
	case t.isInCrashDump:
		_, _ = t.CrashDump.Write(text)
	default:
		t.broadcastText(text)
	}
	t.handleEvent(event)
}

// isFromPackageTesting reports whether line is from t.Log, t.Error or t.Output. Package testing indents such lines, and
// precedes them with a NAME frame if the test has changed.
func (t *Transcript) isFromPackageTesting(line []byte) bool {
	suffix, isIndented := bytes.CutPrefix(line, []byte(logIndent))
	switch {
	case !isIndented:
		return false
	case bytes.HasPrefix(suffix, []byte(" ")):
		// Direct output, such as a race detector report, can have this indentation too.
		return t.isInLogMessage || t.isAfterFrame
	}
	return !t.isInCrashDump || isLogLine(line)
}

// detectCrashMessage starts a new crash dump if text reports a panic or a fatal signal.
func (t *Transcript) detectCrashMessage(text []byte) {
	line := extractCrashMessage(text)
	if line == "" {
		// If the panic value starts with a newline, its text is on the following lines.
		if t.isInCrashDump && t.CrashMessage == panicPrefix && bytes.HasPrefix(text, []byte("\t")) {
			message := bytes.TrimSpace(text)
			t.CrashMessage += string(message[:min(len(message), maxCrashMessageBytes)])
		}
		return
	}
	// Within a dump, these prefixes also occur mid-line, as in "[signal SIGSEGV: ...]".
	if t.isInCrashDump && !bytes.HasPrefix(text, []byte(line)) {
		return
	}
	t.flushDump()
	t.CrashMessage = line
	t.isInCrashDump = true
}

// inferSourceTest returns the test that most likely printed the latest text, or nil for output outside any test.
func (t *Transcript) inferSourceTest() *Test {
	switch {
	case t.currentTest != nil && t.currentTest.Status == Running:
		return t.currentTest
	case t.currentTest != nil && t.currentTest.Status == Paused && t.isInLogMessage:
		return t.currentTest
	case len(t.runningLeaves) > 0:
		return t.runningLeaves[len(t.runningLeaves)-1]
	case t.followsFailure():
		return t.lastEndedTest
	}
	return nil
}

// followsFailure reports whether the current output belongs to the test that just failed, such as the "got" and "want"
// lines of an example.
func (t *Transcript) followsFailure() bool {
	return t.lastEndedTest != nil && t.lastEndedTest.Status == Failed
}

// broadcastText appends text, which bypassed t.Log, to the output of every test that could have printed it.
func (t *Transcript) broadcastText(text []byte) {
	switch {
	case len(t.runningLeaves) > 0:
		for _, test := range t.runningLeaves {
			_, _ = test.Output.Write(text)
		}
	case t.followsFailure():
		_, _ = t.lastEndedTest.Output.Write(text)
	default:
		_, _ = t.Output.Write(text)
	}
}

// flushDump reclassifies CrashDump as ordinary output. It is called when the process continues after a crash message.
func (t *Transcript) flushDump() {
	if !t.isInCrashDump {
		return
	}
	t.broadcastText([]byte(t.CrashDump.String()))
	t.CrashDump = textfmt.ExcerptBuffer{}
	t.isInCrashDump = false
}

// isLogLine reports whether text has the prefix of a t.Log message: " file.go:12: ".
func isLogLine(text []byte) bool {
	text, isIndented := bytes.CutPrefix(text, []byte("    "))
	if !isIndented || len(text) == 0 || text[0] == ' ' {
		return false
	}
	location, _, found := bytes.Cut(text, []byte(": "))
	file := bytes.TrimRight(location, "0123456789")
	return found && len(file) < len(location) && bytes.HasSuffix(file, []byte(":"))
}

// extractCrashMessage returns the line in text with which the Go runtime reports a crash, or "". The line may follow
// output that has no trailing newline.
func extractCrashMessage(text []byte) string {
	for _, prefix := range []string{panicPrefix, "fatal error: ", "SIG"} {
		index := bytes.Index(text, []byte(prefix))
		if index < 0 {
			continue
		}
		line := text[index : index+max(len(prefix), len(bytes.TrimSpace(text[index:])))]
		if prefix == "SIG" && !startsWithSignalName(line) {
			continue
		}
		return string(line[:min(len(line), maxCrashMessageBytes)])
	}
	return ""
}

// startsWithSignalName reports whether line has a prefix such as "SIGSEGV: ".
func startsWithSignalName(line []byte) bool {
	name, _, found := bytes.Cut(line, []byte(": "))
	return found && len(bytes.TrimLeft(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ")) == 0
}
