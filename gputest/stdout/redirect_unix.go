//go:build linux || darwin

package stdout

import (
	"os"
	"syscall"
	"testing"
)

func redirectStdout(t testing.TB, file *os.File) (restoreStdout func()) {
	t.Helper()
	savedFD, err := syscall.Dup(syscall.Stdout)
	if err == nil {
		syscall.CloseOnExec(savedFD)
		err = dup2(int(file.Fd()), syscall.Stdout)
	}
	if err != nil {
		t.Fatal("redirecting standard output:", err)
	}
	return func() {
		if err := dup2(savedFD, syscall.Stdout); err != nil {
			panic("restoring standard output: " + err.Error())
		}
		_ = syscall.Close(savedFD)
	}
}
