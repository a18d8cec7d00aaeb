package testoutput

import (
	"bytes"
	"slices"
)

// InsertFrameMarks converts output from the -test.v=true format to the -test.v=test2json format, for a TestMain that
// sets the flag itself. The plain format has no marks, and prints a test's result before those of its subtests. found
// is false if output contains no test.
func InsertFrameMarks(output []byte) (markedOutput []byte, found bool) {
	// resultLines belong to the latest top-level test that has ended.
	var resultLines [][]byte
	flushResults := func() {
		for _, line := range slices.Backward(resultLines) {
			markedOutput = append(append(markedOutput, frameMark), line...)
		}
		resultLines = nil
	}
	for line := range bytes.Lines(output) {
		f, isFrame := parseFrame(line)
		isIndented := line[0] == ' '
		if !isIndented {
			flushResults()
		}
		switch {
		case f.isResult() && (!isIndented || len(resultLines) > 0):
			resultLines = append(resultLines, line)
		case isFrame && !isIndented:
			found = found || f.verb == verbRun
			markedOutput = append(append(markedOutput, frameMark), line...)
		default:
			markedOutput = append(markedOutput, line...)
		}
	}
	flushResults()
	return markedOutput, found
}
