// Package proc runs process trees that cannot outlive gpurun.
//
// The processes stay in gpurun's process group, as they stay in that of go test. They can therefore use the terminal,
// and Ctrl-Z suspends them. A tree's members are identified by parent PID, and on Linux also by a marker in their
// environment.
package proc

import (
	"bufio"
	"crypto/rand"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/gpurun/gpurun/internal/base/atomicfile"
)

// ReaperCommand is the argument with which gpurun executes itself to call RunReaper.
const ReaperCommand = "__reap"

// runVariable is inherited by every descendant of a process that a Supervisor starts. It lists the markers of all
// enclosing runs. A marker consists of the run's token and the process's sequence number.
const runVariable = "GPURUN_RUN"

// A Supervisor starts processes. A reaper process kills them if gpurun is killed before it can do so itself.
type Supervisor struct {
	token        string
	processCount atomic.Int64
	reaper       *exec.Cmd
	reaperInput  io.WriteCloser
}

// NewSupervisor starts the reaper, which also removes tempDirs when it cleans up the run.
func NewSupervisor(tempDirs ...string) (*Supervisor, error) {
	executable, err := os.Executable()
	if err != nil {
		return nil, err
	}
	s := &Supervisor{token: rand.Text()}
	s.reaper = exec.Command(executable, append([]string{ReaperCommand, s.token}, tempDirs...)...)
	s.reaper.SysProcAttr = newDetachedAttributes()
	s.reaperInput, err = s.reaper.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := s.reaper.Start(); err != nil {
		return nil, fmt.Errorf("starting the process reaper: %w", err)
	}
	return s, nil
}

// Close stops the reaper. If isCleanShutdown is true, daemons that tests started in their own sessions keep running, as
// they do under go test.
func (s *Supervisor) Close(isCleanShutdown bool) {
	if isCleanShutdown {
		_ = s.reaper.Process.Kill()
	}
	_ = s.reaperInput.Close()
	_ = s.reaper.Wait()
}

// newMarker returns the marker for a new process, and the NAME=VALUE entry that passes it to that process.
func (s *Supervisor) newMarker() (marker, envEntry string) {
	marker = fmt.Sprintf("%s.%d.", s.token, s.processCount.Add(1))
	return marker, runVariable + "=" + strings.TrimPrefix(os.Getenv(runVariable)+","+marker, ",")
}

// notifyReaper reports to the reaper that a process has started (+pid) or exited (-pid).
func (s *Supervisor) notifyReaper(pid int) {
	// The run can continue without the reaper, so a write error is ignored.
	_, _ = fmt.Fprintln(s.reaperInput, pid)
}

// RunReaper is the reaper's main function. input reaches EOF when gpurun exits.
func RunReaper(input io.Reader, token string, tempDirs []string) {
	// Every process with token in its environment is killed, so a short, manually entered token must have no effect.
	if len(token) < len(rand.Text()) {
		return
	}
	runningPIDs := map[int]bool{}
	for scanner := bufio.NewScanner(input); scanner.Scan(); {
		if pid, _ := strconv.Atoi(scanner.Text()); pid > 0 {
			runningPIDs[pid] = true
		} else {
			delete(runningPIDs, -pid)
		}
	}
	killRunProcesses(runningPIDs, token)
	for _, dir := range tempDirs {
		RemoveTree(dir)
	}
}

// RemoveTree removes as much of the temporary directory dir as it can, including read-only subdirectories. If dir is
// from atomicfile.MkdirTemp, it also releases its lock.
func RemoveTree(dir string) {
	defer atomicfile.UnlockTempPath(dir)
	if os.RemoveAll(dir) == nil {
		return
	}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	_ = os.RemoveAll(dir)
}
