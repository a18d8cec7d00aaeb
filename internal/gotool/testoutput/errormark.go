package testoutput

// This file parses the marks that package testing writes around t.Error and t.Fatal messages since Go 1.27.

import (
	"bytes"

	"github.com/gpurun/gpurun/internal/base/textfmt"
)

// An OutputType classifies output, as the field of that name does in go test -json.
type OutputType uint8

// The output types.
const (
	PlainOutput OutputType = iota
	// ErrorStart is the first line of an error message, and ErrorContinuation is any later part of it.
	ErrorStart
	ErrorContinuation
	// FrameOutput is a status line.
	FrameOutput
)

// String returns the value that go test -json uses.
func (o OutputType) String() string { return [...]string{"", "error", "error-continue", "frame"}[o] }

// logIndent starts each line that package testing writes for t.Log, t.Error and t.Output.
const logIndent = "    "

// findErrorStart returns the index of the mark that starts an error message, or -1. The mark can follow output that
// has no newline.
func findErrorStart(chunk []byte) int {
	index := bytes.Index(chunk, []byte(string(rune(errorBeginMark))+logIndent))
	if index < 0 || isEscaped(chunk, index) {
		return -1
	}
	return index
}

func hasErrorEnd(chunk []byte) bool {
	chunk = bytes.TrimSuffix(chunk, []byte("\n"))
	return len(chunk) > 0 && chunk[len(chunk)-1] == errorEndMark && !isEscaped(chunk, len(chunk)-1)
}

func isEscaped(chunk []byte, index int) bool {
	escapeCount := index - len(bytes.TrimRight(chunk[:index], string(rune(escapeMark))))
	return escapeCount%2 == 1
}

// errorMarks records which error marks a chunk contained.
type errorMarks struct{ hasStart, hasEnd bool }

// recordError classifies text that package testing wrote for the test, and adds it to Errors if it is an error message.
// The state is per test, because the lines of parallel tests interleave.
func (t *Test) recordError(text []byte, marks errorMarks) OutputType {
	if !marks.hasStart && !t.isInError {
		return PlainOutput
	}
	if t.Errors == nil {
		t.Errors = &textfmt.ExcerptBuffer{}
	}
	_, _ = t.Errors.Write(text)
	t.isInError = !marks.hasEnd
	if marks.hasStart {
		return ErrorStart
	}
	return ErrorContinuation
}
