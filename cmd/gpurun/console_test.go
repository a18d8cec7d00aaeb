//go:build linux

package main

import (
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// testTimeout is the --test-timeout of the tests in this file. They deliberately block gpurun for longer than that.
const testTimeout = 2 * time.Second

// verboseProject prints more than a pipe's capacity. With IGNORE_SIGNALS set, it then blocks until SIGKILL.
const verboseProject = `
-- m_test.go --
package m

import (
	"fmt"
	"fx"
	"os"
	"os/signal"
	"strings"
	"testing"
	"time"
)

func TestPrints(t *testing.T) {
	ignoresSignals := os.Getenv("IGNORE_SIGNALS") != ""
	if ignoresSignals {
		signal.Ignore()
	}
	fx.WriteState("pids", os.Getpid())
	fmt.Print(strings.Repeat(strings.Repeat("x", 99)+"\n", 5000))
	fmt.Println("last line")
	if ignoresSignals {
		time.Sleep(time.Hour)
	}
	// A timeout that expired during the blocked write would fire during this sleep.
	time.Sleep(200 * time.Millisecond)
}`

// startWithUnreadStdout starts gpurun with a pipe as stdout, and returns the read end once it has 16 KiB of unread
// data.
func (p *project) startWithUnreadStdout(args ...string) (*exec.Cmd, *os.File) {
	p.Helper()
	reader, writer, err := os.Pipe()
	p.must(err)
	p.Cleanup(func() { _ = reader.Close() })
	command := p.newCommand("gpurun", args...)
	command.Stdout = writer
	p.start(command)
	p.must(writer.Close())
	p.waitForStateFile("pids")
	p.must(waitUntil("the pipe to fill", func() bool {
		unreadBytes, err := unix.IoctlGetInt(int(reader.Fd()), unix.TIOCINQ)
		return err != nil || unreadBytes > 16<<10
	}))
	return command, reader
}

func TestSlowStdoutReaderCausesNoTimeout(t *testing.T) {
	t.Parallel()
	p := newProject(t, verboseProject)
	command, console := p.startWithUnreadStdout("--targets=cpu", "-v", "--test-timeout="+testTimeout.String())
	time.Sleep(testTimeout + time.Second/2)
	output, err := io.ReadAll(console)
	p.must(err)
	if err := command.Wait(); err != nil {
		t.Errorf("%v, and the output ends with\n%s", err, output[max(0, len(output)-500):])
	}
	if !strings.Contains(string(output), "last line") {
		t.Error("the test's output is truncated")
	}
}

// The first signal cannot end this run, because writing the summary blocks on the full pipe.
func TestSecondSignalExitsImmediately(t *testing.T) {
	t.Parallel()
	p := newProject(t, verboseProject, "IGNORE_SIGNALS=1")
	command, _ := p.startWithUnreadStdout("--targets=cpu", "-json")
	waitResult := make(chan error, 1)
	go func() { waitResult <- command.Wait() }()

	// Signals within a short interval count as one. On a loaded host that can apply to any two, so the test repeats the
	// signal until gpurun exits.
	signalTicker := time.NewTicker(200 * time.Millisecond)
	defer signalTicker.Stop()
	timeout := time.After(10 * time.Second)
	for {
		select {
		case <-signalTicker.C:
			_ = command.Process.Signal(syscall.SIGINT)
		case <-timeout:
			t.Fatal("gpurun is still running")
		case err := <-waitResult:
			if command.ProcessState.ExitCode() != 130 {
				t.Errorf("gpurun ended with %v, want exit status 130", err)
			}
			p.waitForExit()
			return
		}
	}
}

const waitingProject = `
-- m_test.go --
package m

import (
	"fx"
	"os"
	"testing"
	"time"
)

func TestWaits(t *testing.T) {
	fx.WriteState("pids", os.Getpid())
	fx.WaitForFile(t, "resumed")
	// A timeout that expired during the suspension would fire during this sleep.
	time.Sleep(200 * time.Millisecond)
}`

// Ctrl-Z sends SIGTSTP to the process group of the shell's job.
func TestSuspensionPausesTestsAndTimeouts(t *testing.T) {
	t.Parallel()
	p := newProject(t, waitingProject)
	var output strings.Builder
	command := p.newCommand("gpurun", "--targets=cpu", "--test-timeout="+testTimeout.String())
	command.Stdout = &output
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	p.start(command)
	processGroup := -command.Process.Pid
	t.Cleanup(func() { _ = syscall.Kill(processGroup, syscall.SIGCONT) })
	p.waitForStateFile("pids")

	p.must(syscall.Kill(processGroup, syscall.SIGTSTP))
	time.Sleep(testTimeout + time.Second/2)
	if state := readProcessState(p.read(".state/pids")); state != "T" {
		t.Errorf("the test's process is in state %q, want T (stopped)", state)
	}
	p.must(os.WriteFile(p.joinPath(".state/resumed"), nil, 0o666))
	p.must(syscall.Kill(processGroup, syscall.SIGCONT))
	if err := command.Wait(); err != nil {
		t.Errorf("%v, with\n%s", err, &output)
	}
}
