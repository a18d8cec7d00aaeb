package proc

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gpurun/gpurun/internal/base/textfmt"
)

const awaitSignalCommand = "await-signal"

// TestMain lets the test binary run as the reaper, and as a test process that handles signals.
func TestMain(m *testing.M) {
	switch {
	case len(os.Args) > 2 && os.Args[1] == ReaperCommand:
		RunReaper(os.Stdin, os.Args[2], os.Args[3:])
	case len(os.Args) > 1 && os.Args[1] == awaitSignalCommand:
		signals := make(chan os.Signal, 1)
		signal.Notify(signals, syscall.SIGINT, syscall.SIGQUIT)
		fmt.Println(os.Getpid())
		fmt.Println(<-signals)
	default:
		os.Exit(m.Run())
	}
	// The race detector makes os.Exit wait for a second.
	syscall.Exit(0)
}

func newTestSupervisor(t *testing.T, tempDirs ...string) *Supervisor {
	t.Helper()
	s, err := NewSupervisor(tempDirs...)
	requireNoError(t, err)
	t.Cleanup(func() { s.Close(false) })
	return s
}

// idleCommand prints its PID, closes its standard output and blocks reading from $FIFO. It executes no other program,
// since the environment of a process reads as empty during exec.
const idleCommand = `sh -c 'echo $$; exec >&-; read line <"$FIFO"'`

func startScript(t *testing.T, s *Supervisor, script string) (*Process, *syncBuffer) {
	t.Helper()
	dir := t.TempDir()
	fifo := filepath.Join(dir, "fifo")
	requireNoError(t, syscall.Mkfifo(fifo, 0o600))
	executable, err := os.Executable()
	requireNoError(t, err)
	env := []string{"PATH=" + os.Getenv("PATH"), "FIFO=" + fifo, "SELF=" + executable, "GOCOVERDIR=" + dir}
	output := &syncBuffer{lineWritten: make(chan struct{}, 1)}
	p, err := s.Start(Command{Args: []string{"sh", "-c", script}, Dir: dir, Env: env}, output)
	requireNoError(t, err)
	return p, output
}

// waitUntil polls condition. It is for the exit of a process that is not a child, and so cannot be waited for.
func waitUntil(t *testing.T, description string, condition func() bool) {
	t.Helper()
	deadline := time.Now().Add(testTimeout)
	for !condition() {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", description)
		}
		time.Sleep(shortDuration)
	}
}

// readPrintedPID waits for the PID on the first line of output, and kills that process when the test ends.
func readPrintedPID(t *testing.T, output *syncBuffer) int {
	t.Helper()
	select {
	case <-output.lineWritten:
	case <-time.After(testTimeout):
		t.Fatal("timed out waiting for the first line of output")
	}
	line, _, _ := strings.Cut(output.String(), "\n")
	pid, err := strconv.Atoi(line)
	requireNoError(t, err)
	process, err := os.FindProcess(pid)
	requireNoError(t, err)
	t.Cleanup(func() { _ = process.Kill() })
	return pid
}

func isRunning(pid int) bool {
	_, found := readProcessEntry(pid)
	return found
}

func TestExitStatusReportsCodeAndSignal(t *testing.T) {
	s := newTestSupervisor(t)
	for name, c := range map[string]struct {
		script, wantText string
		want             ExitStatus
	}{
		"exit code": {"exit 3", "exit status 3", ExitStatus{Code: 3}},
		"SIGKILL":   {"kill -KILL $$", "SIGKILL (killed)", ExitStatus{Code: -1}},
		"SIGTERM":   {"kill -TERM $$", "SIGTERM (terminated)", ExitStatus{Code: -1, Interrupted: true}},
		"SIGABRT":   {"ulimit -c 0; kill -ABRT $$", "SIGABRT (aborted)", ExitStatus{Code: -1, Aborted: true}},
	} {
		t.Run(name, func(t *testing.T) {
			p, _ := startScript(t, s, c.script)
			got := waitForExitStatus(t, p)
			if got.String() != c.wantText || got.PeakMemoryBytes < 256<<10 {
				t.Errorf("got %q with a peak of %d bytes, want %q", got, got.PeakMemoryBytes, c.wantText)
			}
			got.Signal = ""
			got.PeakMemoryBytes = 0
			if got != c.want {
				t.Errorf("got %#v, want %#v", got, c.want)
			}
		})
	}
}

func TestGetShellExitCode(t *testing.T) {
	for script, want := range map[string]int{"exit 3": 3, "kill -KILL $$": 137} {
		cmd := exec.Command("sh", "-c", script)
		_ = cmd.Run()
		if got := GetShellExitCode(cmd.ProcessState); got != want {
			t.Errorf("%s: got %d, want %d", script, got, want)
		}
	}
}

func TestStartSetsDirectoryEnvironmentAndCombinedOutput(t *testing.T) {
	t.Setenv("PARENT_ONLY", "leaked")
	script := `test -p fifo && echo "out$PARENT_ONLY"; echo err >&2; cat; head -c 300000 /dev/zero`
	p, output := startScript(t, newTestSupervisor(t), script)
	waitForExitStatus(t, p)
	if got := output.String(); got != "out\nerr\n"+strings.Repeat("\x00", 300000) {
		t.Errorf("got %d bytes, which start %.20q", len(got), got)
	}
}

func TestStartRejectsMissingExecutable(t *testing.T) {
	_, err := newTestSupervisor(t).Start(Command{Args: []string{filepath.Join(t.TempDir(), "absent")}}, &syncBuffer{})
	if !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

func TestSignalIsDeliveredToUnmarkedDescendant(t *testing.T) {
	s := newTestSupervisor(t)
	stopFuncs := map[string]func(*Process){"interrupt": (*Process).Interrupt, "quit": (*Process).Quit}
	for name, stopProcess := range stopFuncs {
		t.Run(name, func(t *testing.T) {
			p, output := startScript(t, s, `trap : INT QUIT; GPURUN_RUN= "$SELF" `+awaitSignalCommand+"; exit 5")
			p.gracePeriods = gracePeriods{longDuration, longDuration, longDuration}
			childPID := readPrintedPID(t, output)
			stopProcess(p)
			exitStatus := waitForExitStatus(t, p)
			if exitStatus.Code != 5 || output.String() != fmt.Sprintf("%d\n%s\n", childPID, name) {
				t.Errorf("got %v after %q", exitStatus, output)
			}
		})
	}
}

func TestRootExitKillsRemainingDescendants(t *testing.T) {
	for name, childCommand := range map[string]string{
		"orphan":                      idleCommand + " 2>/dev/null",
		"daemon with the output pipe": "setsid " + idleCommand,
	} {
		t.Run(name, func(t *testing.T) {
			s := newTestSupervisor(t)
			p, output := startScript(t, s, "echo $("+childCommand+" &)")
			childPID := readPrintedPID(t, output)
			waitForExitStatus(t, p)
			s.Close(true)
			waitUntil(t, "the child is killed", func() bool { return !isRunning(childPID) })
		})
	}
}

// openNewFIFO creates a FIFO at path, and opens it with accessMode without waiting for the other end.
func openNewFIFO(t *testing.T, path string, accessMode int) *os.File {
	t.Helper()
	requireNoError(t, syscall.Mkfifo(path, 0o600))
	fifo, err := os.OpenFile(path, accessMode|syscall.O_NONBLOCK, 0)
	requireNoError(t, err)
	t.Cleanup(func() { _ = fifo.Close() })
	requireNoError(t, fifo.SetDeadline(time.Now().Add(testTimeout)))
	return fifo
}

// A process stays in the process table briefly after SIGKILL, so only a response shows that the daemon was not killed.
func TestDaemonRespondsAfterTreeHasExited(t *testing.T) {
	// The daemon opens both FIFOs before it prints its PID. If it is killed, reading the response returns EOF.
	const daemonCommand = `setsid sh -c 'exec <request 3>response; echo $$; exec >&-; read line; echo "$line" >&3'`
	for name, isRootKilled := range map[string]bool{"root exits": false, "tree is killed": true} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			requests := openNewFIFO(t, filepath.Join(dir, "request"), os.O_RDWR)
			responses := openNewFIFO(t, filepath.Join(dir, "response"), os.O_RDONLY)
			script := "cd " + textfmt.QuoteShellArg(dir) + "; echo $(" + daemonCommand + " 2>/dev/null &)"
			if isRootKilled {
				script += `; read line <"$FIFO"`
			}
			s := newTestSupervisor(t)
			p, output := startScript(t, s, script)
			readPrintedPID(t, output)
			if isRootKilled {
				p.signalIfRunning(processTree.kill)
			}
			waitForExitStatus(t, p)
			s.Close(true)

			const request = "ping\n"
			_, err := requests.WriteString(request)
			requireNoError(t, err)
			if response, err := bufio.NewReader(responses).ReadString('\n'); response != request {
				t.Errorf("the daemon's response is %q (%v), want %q", response, err, request)
			}
		})
	}
}

func TestContainsPIDMatchesOnlyTreeMembers(t *testing.T) {
	s := newTestSupervisor(t)
	p, output := startScript(t, s, "echo $("+idleCommand+` &); read line <"$FIFO"`)
	orphanPID := readPrintedPID(t, output)
	otherProcess, _ := startScript(t, s, "true")
	waitForExitStatus(t, otherProcess)
	if !p.ContainsPID(p.PID()) || !p.ContainsPID(orphanPID) || !isRunning(orphanPID) {
		t.Error("the tree does not contain its root or its orphan")
	}
	if otherProcess.ContainsPID(orphanPID) || otherProcess.ContainsPID(p.PID()) || p.ContainsPID(os.Getpid()) {
		t.Error("a tree contains an unrelated process")
	}
}

func TestReaperKillsProcessesAndRemovesTempDirectories(t *testing.T) {
	tempDir := t.TempDir()
	s := newTestSupervisor(t, tempDir)
	// The root clears its marker, so the reaper knows it only from notifyReaper.
	script := "daemon=$(setsid " + idleCommand + ` 2>/dev/null &)
		GPURUN_RUN= exec sh -c "echo $daemon; read line <fifo"`
	p, output := startScript(t, s, script)
	daemonPID := readPrintedPID(t, output)
	s.Close(false)
	if exitStatus := waitForExitStatus(t, p); exitStatus.Signal != "SIGKILL (killed)" {
		t.Errorf("the root exited with %v", exitStatus)
	}
	waitUntil(t, "the daemon is killed", func() bool { return !isRunning(daemonPID) })
	if _, err := os.Stat(tempDir); err == nil {
		t.Error("the temporary directory still exists")
	}
}

func TestAddDescendantsIgnoresTableOrder(t *testing.T) {
	newEntry := func(pid, parentPID int) processEntry { return processEntry{processIdentity{pid: pid}, parentPID} }
	pids := map[int]bool{10: true}
	table := []processEntry{newEntry(3, 4), newEntry(4, 11), newEntry(10, 1), newEntry(11, 10), newEntry(12, 1)}
	addDescendants(pids, table)
	if got := slices.Sorted(maps.Keys(pids)); !slices.Equal(got, []int{3, 4, 10, 11}) {
		t.Errorf("got %v", got)
	}
}

func TestRemoveTreeRemovesReadOnlyDirectories(t *testing.T) {
	dir := t.TempDir()
	requireNoError(t, os.MkdirAll(filepath.Join(dir, "a", "b", "c"), 0o700))
	requireNoError(t, os.Chmod(filepath.Join(dir, "a", "b"), 0o500))
	requireNoError(t, os.Chmod(filepath.Join(dir, "a"), 0))
	RemoveTree(dir)
	if _, err := os.Stat(dir); err == nil {
		t.Error("the directory still exists")
	}
}

func TestRootExitKillsKnownUnmarkedOrphan(t *testing.T) {
	p, output := startScript(t, newTestSupervisor(t), "GPURUN_RUN= "+idleCommand+" 2>/dev/null & wait")
	childPID := readPrintedPID(t, output)
	tree := p.tree.(*systemTree)
	// Signal 0 has no effect, like one that the child ignores.
	tree.signal(0)
	requireNoError(t, tree.root.Kill())
	waitForExitStatus(t, p)
	waitUntil(t, "the orphan is killed", func() bool { return !isRunning(childPID) })
}

func TestCopyOutputReturnsWithoutEOF(t *testing.T) {
	reader, writer, err := newPipe()
	requireNoError(t, err)
	t.Cleanup(func() { requireNoError(t, errors.Join(reader.Close(), writer.Close())) })
	_, err = writer.WriteString("late")
	requireNoError(t, err)
	exited := make(chan struct{})
	close(exited)
	var output syncBuffer
	copyOutput(&output, reader, exited)
	if output.String() != "late" {
		t.Errorf("got %q", output.String())
	}
}
