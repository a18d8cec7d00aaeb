package proc

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"

	"github.com/gpurun/gpurun/internal/base/fsutil"
)

// A Command is a program to run without standard input.
type Command struct {
	Args []string
	Dir  string
	Env  []string
}

// An ExitStatus describes how a process terminated.
type ExitStatus struct {
	// Code is -1 if a signal terminated the process.
	Code int
	// Signal describes the terminating signal, such as "SIGKILL (killed)", or is "".
	Signal string
	// Aborted is true if the signal was SIGABRT.
	Aborted bool
	// Interrupted is true if the signal was SIGINT, SIGTERM or SIGHUP.
	Interrupted bool `json:"AskedToStop"`
	// IsUnkillable is true if the process did not exit after SIGKILL, and is no longer waited for.
	IsUnkillable bool `json:"Stuck"`
	// PeakMemoryBytes is the maximum resident set size, or 0 if the operating system does not report it.
	PeakMemoryBytes int64 `json:"PeakMemory"`
}

func (e ExitStatus) String() string {
	if e.Signal != "" {
		return e.Signal
	}
	return fmt.Sprintf("exit status %d", e.Code)
}

// A processTree is a root process and its descendants.
type processTree interface {
	interrupt()
	quit()
	kill()
	// release kills the remaining descendants after the root has exited.
	release()
	containsPID(pid int) bool
	listPIDs() []int
}

// gracePeriods are how long a process has to exit after each signal.
type gracePeriods struct{ afterInterrupt, afterQuit, afterKill time.Duration }

var defaultGracePeriods = gracePeriods{
	afterInterrupt: 2 * time.Second, afterQuit: 3 * time.Second, afterKill: 10 * time.Second,
}

// A Process is the root of a running process tree.
type Process struct {
	pid          int
	tree         processTree
	gracePeriods gracePeriods

	// killTimedOut is closed when gracePeriods.afterKill has elapsed since SIGKILL.
	killTimedOut     chan struct{}
	markKillTimedOut func()
	done             chan struct{}
	exitStatus       ExitStatus

	mu     sync.Mutex
	exited bool
}

// Start starts command, and copies its standard output and standard error to output.
func (s *Supervisor) Start(command Command, output io.Writer) (*Process, error) {
	reader, writer, err := newPipe()
	if err != nil {
		return nil, err
	}
	p, waitForRoot, err := s.startProcess(command, writer)
	_ = writer.Close()
	if err != nil {
		_ = reader.Close()
		return nil, err
	}
	s.monitorProcess(p, waitForRoot, reader, output)
	return p, nil
}

// StartService starts command with its output in log. Its descendants keep running after it exits, until the caller
// calls KillDescendants.
func (s *Supervisor) StartService(command Command, log *os.File) (*Process, error) {
	p, waitForRoot, err := s.startProcess(command, log)
	if err != nil {
		return nil, err
	}
	s.notifyReaper(p.pid)
	go func() {
		defer close(p.done)
		p.waitForExit(waitForRoot)
		s.notifyReaper(-p.pid)
	}()
	return p, nil
}

func (s *Supervisor) startProcess(command Command, output *os.File) (*Process, func() ExitStatus, error) {
	marker, envEntry := s.newMarker()
	cmd := exec.Command(command.Args[0], command.Args[1:]...)
	cmd.Dir = command.Dir
	cmd.Env = append(slices.Clip(command.Env), envEntry)
	cmd.Stdout = output
	cmd.Stderr = output
	tree, err := startTree(cmd, marker)
	if err != nil {
		return nil, nil, err
	}
	waitForRoot := func() ExitStatus {
		_ = cmd.Wait()
		return newExitStatus(cmd.ProcessState)
	}
	return newProcess(cmd.Process.Pid, tree, defaultGracePeriods), waitForRoot, nil
}

// KillDescendants kills what remains of the tree. It must be called once, after the root has exited. p may be nil.
func (p *Process) KillDescendants() {
	if p != nil {
		p.tree.release()
	}
}

func newProcess(pid int, tree processTree, periods gracePeriods) *Process {
	p := &Process{
		pid: pid, tree: tree, gracePeriods: periods, killTimedOut: make(chan struct{}), done: make(chan struct{}),
	}
	p.markKillTimedOut = sync.OnceFunc(func() { close(p.killTimedOut) })
	return p
}

// monitorProcess copies reader to output in the background, and closes p.done after the tree has exited. waitForRoot
// blocks until the root exits, which may never happen.
func (s *Supervisor) monitorProcess(p *Process, waitForRoot func() ExitStatus, reader *os.File, output io.Writer) {
	s.notifyReaper(p.pid)

	copyDone := make(chan struct{})
	treeExited := make(chan struct{})
	go func() {
		defer close(copyDone)
		copyOutput(output, reader, treeExited)
	}()
	go func() {
		defer close(p.done)
		p.waitForExit(waitForRoot)
		p.KillDescendants()
		s.notifyReaper(-p.pid)
		close(treeExited)
		<-copyDone
		_ = reader.Close()
	}()
}

// waitForExit blocks until waitForRoot returns or p.killTimedOut is closed.
func (p *Process) waitForExit(waitForRoot func() ExitStatus) {
	exitStatuses := make(chan ExitStatus, 1)
	go func() { exitStatuses <- waitForRoot() }()
	select {
	case p.exitStatus = <-exitStatuses:
	case <-p.killTimedOut:
		p.exitStatus = ExitStatus{Code: -1, Signal: "SIGKILL (no effect)", IsUnkillable: true}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.exited = true
}

// Done returns a channel that is closed when the tree has exited and all its output has been copied.
func (p *Process) Done() <-chan struct{} { return p.done }

// ExitStatus is valid once Done is closed.
func (p *Process) ExitStatus() ExitStatus { return p.exitStatus }

// PID returns the process ID of the root.
func (p *Process) PID() int { return p.pid }

// ContainsPID reports whether the process pid belongs to the tree.
func (p *Process) ContainsPID(pid int) bool { return p.tree.containsPID(pid) }

// IsPIDVisible reports whether pid exists in the tree's PID namespace. It is false on systems without /proc.
func (p *Process) IsPIDVisible(pid int) bool { return fsutil.Exists(fmt.Sprint("/proc/", pid)) }

// ListOpenFiles returns the paths of the files that the tree has open or mapped, or nil on systems without /proc. It
// can block for as long as a process is blocked in a driver.
func (p *Process) ListOpenFiles() []string {
	var paths []string
	for _, pid := range p.tree.listPIDs() {
		paths = slices.Concat(paths, listDescriptorTargets(pid), listMappedFiles(pid))
	}
	return paths
}

// Interrupt sends the equivalent of Ctrl-C, and kills the tree if it has not exited after the grace period.
func (p *Process) Interrupt() { p.stop(processTree.interrupt, p.gracePeriods.afterInterrupt) }

// Quit requests a stack dump, and kills the tree if it has not exited after the grace period.
func (p *Process) Quit() { p.stop(processTree.quit, p.gracePeriods.afterQuit) }

func (p *Process) stop(sendSignal func(processTree), gracePeriod time.Duration) {
	p.signalIfRunning(sendSignal)
	time.AfterFunc(gracePeriod, func() {
		p.signalIfRunning(processTree.kill)
		// A process that is blocked in a driver ignores even SIGKILL, and the run must still finish.
		time.AfterFunc(p.gracePeriods.afterKill, p.markKillTimedOut)
	})
}

// signalIfRunning does nothing after the root has exited, since its PID may be reused.
func (p *Process) signalIfRunning(sendSignal func(processTree)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.exited {
		sendSignal(p.tree)
	}
}
