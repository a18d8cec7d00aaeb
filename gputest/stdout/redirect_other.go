//go:build !linux && !darwin

package stdout

import (
	"os"
	"runtime"
	"testing"
)

func redirectStdout(t testing.TB, file *os.File) (restoreStdout func()) {
	t.Helper()
	_ = file.Close()
	t.Skip("standard output cannot be captured on " + runtime.GOOS)
	return nil
}
