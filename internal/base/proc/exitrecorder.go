package proc

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
)

// ExitRecorderCommand is the argument with which gpurun executes itself to call RecordExitStatus.
const ExitRecorderCommand = "__record_exit"

// RecordExitStatus runs the command args, writes its ExitStatus to path, and returns the code to exit with. It runs
// between a program and a launcher that does not propagate the program's exit status.
func RecordExitStatus(path string, args []string) int {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdin = os.Stdin
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	// These signals are sent to the whole tree, and this process must outlive the command.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGINT, syscall.SIGQUIT)
	if err := cmd.Run(); cmd.ProcessState == nil {
		_, _ = fmt.Fprintln(os.Stderr, err)
		return 127
	}
	// If path cannot be written, only the launcher's exit status is available.
	text, _ := json.Marshal(newExitStatus(cmd.ProcessState))
	_ = os.WriteFile(path, text, 0o600)
	return GetShellExitCode(cmd.ProcessState)
}

// ReadExitStatus reads the status that RecordExitStatus wrote to path.
func ReadExitStatus(path string) (exitStatus ExitStatus, found bool) {
	text, err := os.ReadFile(path)
	found = err == nil && json.Unmarshal(text, &exitStatus) == nil
	return exitStatus, found
}
