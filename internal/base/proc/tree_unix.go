//go:build unix

package proc

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// A systemTree is a process and those of its descendants that are still in gpurun's process group. A descendant that
// has left the group is a daemon, and keeps running as it would under go test.
type systemTree struct {
	root   *os.Process
	marker string

	mu sync.Mutex
	// knownDescendants caches the descendants found so far, so that one is still found after its parent has exited.
	knownDescendants map[processIdentity]bool
}

// A processIdentity distinguishes a process from a later one that reuses its PID.
type processIdentity struct {
	pid       int
	startTime int64
}

// A processEntry is one row of the operating system's process table.
type processEntry struct {
	processIdentity
	parentPID int
}

func startTree(cmd *exec.Cmd, marker string) (processTree, error) {
	SetParentDeathSignal(cmd)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return &systemTree{root: cmd.Process, marker: marker, knownDescendants: map[processIdentity]bool{}}, nil
}

func (t *systemTree) interrupt() { t.signal(syscall.SIGINT) }
func (t *systemTree) quit()      { t.signal(syscall.SIGQUIT) }
func (t *systemTree) kill()      { t.signal(syscall.SIGKILL) }

func (t *systemTree) signal(signal syscall.Signal) {
	descendantPIDs := t.listDescendants(t.root.Pid)
	_ = t.root.Signal(signal)
	for _, pid := range descendantPIDs {
		_ = syscall.Kill(pid, signal)
	}
}

// release kills the remaining descendants. It repeats because a process may fork while the table is being read.
func (t *systemTree) release() {
	for range 10 {
		remainingPIDs := t.listDescendants(noPID)
		if len(remainingPIDs) == 0 {
			return
		}
		for _, pid := range remainingPIDs {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
}

func (t *systemTree) containsPID(pid int) bool { return pid == t.root.Pid || hasMarker(pid, t.marker) }

func (t *systemTree) listPIDs() []int { return append(t.listDescendants(t.root.Pid), t.root.Pid) }

// noPID replaces the PID of a root that has exited, since that PID may have been reused.
const noPID = -1

func (t *systemTree) listDescendants(rootPID int) []int {
	t.mu.Lock()
	defer t.mu.Unlock()
	table := listProcesses(syscall.Getpgrp())
	treePIDs := map[int]bool{rootPID: true}
	for _, process := range table {
		// The other children of gpurun are the roots of other trees.
		if process.parentPID != os.Getpid() &&
			(t.knownDescendants[process.processIdentity] || hasMarker(process.pid, t.marker)) {
			treePIDs[process.pid] = true
		}
	}
	addDescendants(treePIDs, table)
	var pids []int
	for _, process := range table {
		if treePIDs[process.pid] && process.pid != rootPID {
			t.knownDescendants[process.processIdentity] = true
			pids = append(pids, process.pid)
		}
	}
	return pids
}

// addDescendants adds to pids every process in table that descends from one of them.
func addDescendants(pids map[int]bool, table []processEntry) {
	for changed := true; changed; {
		changed = false
		for _, process := range table {
			if pids[process.parentPID] && !pids[process.pid] {
				pids[process.pid] = true
				changed = true
			}
		}
	}
}

// anyGroupID makes listProcesses list the processes of all groups.
const anyGroupID = 0

// killRunProcesses kills the trees of rootPIDs and every process whose environment contains token, including daemons.
// It is for a run that gpurun could not clean up itself.
func killRunProcesses(rootPIDs map[int]bool, token string) {
	for range 10 {
		table := listProcesses(anyGroupID)
		for _, process := range table {
			if hasMarker(process.pid, token) {
				rootPIDs[process.pid] = true
			}
		}
		addDescendants(rootPIDs, table)
		killed := false
		for _, process := range table {
			if rootPIDs[process.pid] && syscall.Kill(process.pid, syscall.SIGKILL) == nil {
				killed = true
			}
		}
		if !killed {
			return
		}
		rootPIDs = map[int]bool{}
	}
}

// newDetachedAttributes starts the reaper in a new session, so that it does not receive the signals that are sent to
// gpurun's process group.
func newDetachedAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

func newExitStatus(processState *os.ProcessState) ExitStatus {
	exitStatus := ExitStatus{Code: processState.ExitCode()}
	if status, ok := processState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		signal := status.Signal()
		exitStatus.Signal = fmt.Sprintf("%s (%s)", unix.SignalName(signal), signal)
		exitStatus.Aborted = signal == syscall.SIGABRT
		exitStatus.Interrupted = signal == syscall.SIGINT || signal == syscall.SIGTERM || signal == syscall.SIGHUP
	}
	if usage, ok := processState.SysUsage().(*syscall.Rusage); ok {
		exitStatus.PeakMemoryBytes = int64(usage.Maxrss) //nolint:unconvert // It is an int32 on 32-bit systems.
		// Maxrss is in bytes on macOS, and in KiB elsewhere.
		if runtime.GOOS != "darwin" {
			exitStatus.PeakMemoryBytes <<= 10
		}
	}
	return exitStatus
}

// GetShellExitCode returns the exit code that a shell would report for processState.
func GetShellExitCode(processState *os.ProcessState) int {
	if status, ok := processState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return processState.ExitCode()
}
