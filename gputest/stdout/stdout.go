// Package stdout captures the standard output of C code and GPU kernels. It is separate from gputest because it uses
// cgo where available, which slows linking.
package stdout

import (
	"os"
	"path/filepath"
	"testing"
)

// Capture returns everything that is written to file descriptor 1 while writeOutput runs. Synchronize with kernels
// inside writeOutput, because a device flushes its output only then.
//
// The descriptor is shared by the whole process, so Capture panics in a parallel test, and writeOutput must not start
// subtests. It skips the test on Windows.
func Capture(t testing.TB, writeOutput func()) (text string) {
	t.Helper()
	// Setenv is called only because it panics in a parallel test.
	t.Setenv("GPUTEST_CAPTURING", "1")
	// Unlike a pipe, a file cannot fill up and block the writer.
	file, err := os.Create(filepath.Join(t.TempDir(), "stdout"))
	if err != nil {
		t.Fatal(err)
	}
	flushCStreams()
	restoreStdout := redirectStdout(t, file)
	hadFailed := t.Failed()
	hasReturned := false
	defer func() {
		flushCStreams()
		restoreStdout()
		_ = file.Close()
		capturedOutput, err := os.ReadFile(file.Name())
		text = string(capturedOutput)
		if err != nil {
			t.Error(err)
		} else if !hasReturned || t.Failed() != hadFailed {
			// The test's failure message was captured too, and must be printed.
			_, _ = os.Stdout.WriteString(text)
		}
	}()
	writeOutput()
	hasReturned = true
	return text
}
