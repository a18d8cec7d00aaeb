//go:build linux || darwin

package watch

import (
	"os"
	"os/signal"

	"golang.org/x/sys/unix"
)

// disableLineBuffering turns off echo and canonical mode if input is a terminal. Raw mode would also disable Ctrl-C and
// the carriage return at the end of each output line.
func disableLineBuffering(input *os.File) (restore func()) {
	descriptor := int(input.Fd())
	originalMode, err := unix.IoctlGetTermios(descriptor, getTermiosRequest)
	if err != nil {
		return func() {}
	}
	unbufferedMode := *originalMode
	unbufferedMode.Lflag &^= unix.ICANON | unix.ECHO
	unbufferedMode.Cc[unix.VMIN] = 1
	unbufferedMode.Cc[unix.VTIME] = 0
	_ = unix.IoctlSetTermios(descriptor, setTermiosRequest, &unbufferedMode)

	// After Ctrl-Z the shell restores its own terminal mode, so set the mode again on SIGCONT.
	continueSignals := make(chan os.Signal, 1)
	signal.Notify(continueSignals, unix.SIGCONT)
	go func() {
		for range continueSignals {
			_ = unix.IoctlSetTermios(descriptor, setTermiosRequest, &unbufferedMode)
		}
	}()
	return func() {
		signal.Stop(continueSignals)
		_ = unix.IoctlSetTermios(descriptor, setTermiosRequest, originalMode)
	}
}
