//go:build linux

package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/gpurun/gpurun/internal/base/proc"
	"github.com/gpurun/gpurun/report"
)

// processTreeProject starts two children, one in a new session. Both inherit its stdout and ignore SIGINT and SIGTERM.
const processTreeProject = `
-- m_test.go --
//gpurun:group driver
package m

import (
	"fmt"
	"fx"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"
)

func TestBefore(t *testing.T) {}

func TestStartsChildren(t *testing.T) {
	pids := fmt.Sprint(os.Getpid())
	for _, detached := range []bool{false, true} {
		child := exec.Command("sh", "-c", "trap '' INT TERM; exec sleep 3600")
		child.Stdout = os.Stdout
		child.SysProcAttr = &syscall.SysProcAttr{Setsid: detached}
		if err := child.Start(); err != nil {
			t.Fatal(err)
		}
		pids += fmt.Sprint(" ", child.Process.Pid)
	}
	fx.WriteState("pids", pids)
	if !testing.Short() {
		time.Sleep(time.Hour)
	}
}

func TestAfter(t *testing.T) {}`

// readProcessState returns the state letter in /proc/pid/stat, or "" if the process does not exist.
func readProcessState(pid string) string {
	stat, err := os.ReadFile("/proc/" + pid + "/stat")
	if err != nil {
		return ""
	}
	_, afterName, _ := strings.Cut(string(stat), ") ")
	state, _, _ := strings.Cut(afterName, " ")
	return state
}

func (p *project) waitForExit() {
	p.Helper()
	for pid := range strings.FieldsSeq(p.read(".state/pids")) {
		p.must(waitUntil("the exit of process "+pid, func() bool {
			state := readProcessState(pid)
			return state == "" || state == "Z"
		}))
	}
}

func TestSignalsTerminateAllProcesses(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			p := newProject(t, processTreeProject, "FAKE_GPUS=1024:9.0", "GPURUN_TARGETS=cuda,cpu")
			command := p.newCommand("gpurun", "--report=r.json", "--junitfile=junit.xml", "--html=r.html")
			p.start(command)
			p.waitForStateFile("pids")
			p.must(command.Process.Signal(signal))
			_ = command.Wait()
			p.waitForExit()
			p.must(waitUntil("the removal of the temporary files", func() bool {
				runDirs, _ := os.ReadDir(p.joinPath(".cache/gpurun-1/runs"))
				tempFiles, _ := os.ReadDir(p.joinPath(".tmp"))
				return len(runDirs)+len(tempFiles) == 0
			}))
			if signal != syscall.SIGKILL {
				var got []string
				for _, result := range p.loadReport().Results {
					got = append(got, string(result.Outcome))
				}
				status := command.ProcessState.ExitCode()
				if status != 130 || fmt.Sprint(got) != "[pass notrun notrun notrun notrun notrun]" {
					t.Errorf("exit status %d, with %v", status, got)
				}
				if !strings.Contains(p.read("junit.xml"), `errors="5"`) {
					t.Error("the JUnit file does not show the interrupt")
				}
				if !strings.Contains(p.read("r.html"), "INTERRUPTED") {
					t.Error("the HTML report does not show the interrupt")
				}
			}
			// Neither the device nor the group is still locked.
			if output, status := p.run("gpurun", "-run=Before"); status != 0 {
				t.Error(output)
			}
		})
	}
}

// findReaper returns the PID of the reaper process that parentPID started.
func (p *project) findReaper(parentPID int) int {
	p.Helper()
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range dirs {
		status, _ := os.ReadFile(dir + "/status")
		commandLine, _ := os.ReadFile(dir + "/cmdline")
		isChild := strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", parentPID))
		if isChild && strings.Contains(string(commandLine), proc.ReaperCommand) {
			pid, err := strconv.Atoi(filepath.Base(dir))
			p.must(err)
			return pid
		}
	}
	p.Fatal("gpurun has no reaper")
	return 0
}

func (p *project) listTemporaryPaths() (paths []string) {
	for _, pattern := range []string{"out/.gpurun-*", ".tmp/*", ".cache/*/runs/*", ".cache/*/journals/*"} {
		matches, _ := filepath.Glob(p.joinPath(pattern))
		paths = append(paths, matches...)
	}
	return paths
}

const blockingProject = `
-- m_test.go --
package m

import (
	"fmt"
	"fx"
	"os"
	"testing"
	"time"
)

func TestBlocks(t *testing.T) {
	if !testing.Short() {
		fx.WriteState("pids", fmt.Sprint(os.Getpid()))
		fx.CreateMarker("started")
		time.Sleep(time.Hour)
	}
}`

// Stopping a container kills the reaper too.
func TestNextRunRemovesFilesOfKilledRun(t *testing.T) {
	t.Parallel()
	p := newProject(t, blockingProject, "GPURUN_TARGETS=cpu")
	runToCompletion := func(args ...string) {
		if output, status := p.run("gpurun", append(args, "-short")...); status != 0 {
			t.Fatal(output)
		}
	}
	runToCompletion("--report=r.json")
	command := p.newCommand("gpurun", "--isolate", "--report=r.json", "--jsonfile=out/e.json")
	p.start(command)
	p.waitForStateFile("started")
	livePaths := p.listTemporaryPaths()
	runToCompletion("--jsonfile=out/other.json")
	if got := p.listTemporaryPaths(); len(got) < 4 || !slices.Equal(got, livePaths) {
		t.Errorf("a concurrent run left %v, want %v", got, livePaths)
	}

	reaperPID := p.findReaper(command.Process.Pid)
	p.must(syscall.Kill(reaperPID, syscall.SIGKILL))
	p.must(command.Process.Kill())
	_ = command.Wait()
	p.waitForExit()
	if pathExists(p.joinPath("r.json")) {
		t.Error("the previous report outlived the killed run")
	}
	runToCompletion()
	if got := p.listTemporaryPaths(); got != nil {
		t.Errorf("the next run left %v", got)
	}
}

func TestPreviousReportIsRemovedBeforeProbe(t *testing.T) {
	t.Parallel()
	p := newProject(t, blockingProject+"\n-- out/r.json --\n"+`{"schema": 1, "ok": true}`)
	command := p.newCommand("gpurun", "--targets=cuda", "--report=out/r.json")
	command.Env = append(slices.Clip(p.env), "FAKE_NVML_INIT=hang", "GPURUN_PROBE_TIMEOUT=1h")
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	p.start(command)
	err := waitUntil("the removal of the previous report", func() bool { return !pathExists(p.joinPath("out/r.json")) })
	p.must(cmp.Or(err, syscall.Kill(-command.Process.Pid, syscall.SIGKILL)))
	_ = command.Wait()
	if output, status := p.run("gpurun", "--targets=cpu", "-short"); status != 0 {
		t.Fatal(output)
	}
	if entries, _ := os.ReadDir(p.joinPath("out")); len(entries) > 0 {
		t.Errorf("the next run left %v", entries)
	}
}

func TestChildrenWithInheritedStdoutAreKilled(t *testing.T) {
	t.Parallel()
	p := newProject(t, processTreeProject)
	if output, status := p.run("gpurun", "--targets=cpu", "-short"); status != 0 {
		t.Error(output)
	}
	p.waitForExit()
}

const largeOutputProject = `
-- m_test.go --
package m

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestPrints(t *testing.T) {
	fmt.Println("first line")
	block := strings.Repeat(strings.Repeat("x", 999)+"\n", 1000)
	for range 200 {
		switch os.Getenv("SHAPE") {
		case "one line":
			os.Stdout.WriteString(strings.Repeat("x", len(block)))
		case "subtests":
			for i := range 50 {
				t.Run("", func(t *testing.T) {
					os.Stdout.WriteString(block[:20000])
					if i%2 == 0 {
						t.Skip()
					}
				})
			}
		default:
			os.Stdout.WriteString(block)
		}
	}
	fmt.Println("last line")
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", os.Getppid()))
	os.WriteFile("status", status, 0o666)
	t.Fail()
}`

func TestMemoryIsBounded(t *testing.T) {
	t.Parallel()
	p := newProject(t, largeOutputProject, "GPURUN_TARGETS=cpu")
	for _, c := range []struct{ format, shape string }{
		{"--format=testname", "lines"},
		{"-v", "one line"},
		{"-json", "lines"},
		{"--format=dots", "subtests"},
	} {
		command := p.newCommand("gpurun", "--report=r.json", "--junitfile=junit.xml", c.format)
		command.Env = append(slices.Clip(p.env), "SHAPE="+c.shape)
		_ = command.Run()
		_, status, _ := strings.Cut(p.read("status"), "VmHWM:")
		var peakKiB int
		if _, err := fmt.Sscan(status, &peakKiB); err != nil || peakKiB > 100<<10 {
			t.Errorf("with %s, 200 MB of output raised gpurun's peak memory to %d KiB (%v)", c, peakKiB, err)
		}
		if c.shape == "subtests" {
			continue
		}
		attempt := p.loadReport().Results[0].Attempts[0]
		if !strings.HasPrefix(attempt.Output, "first line") || !strings.HasSuffix(attempt.Output, "last line\n") {
			t.Errorf("the excerpt is wrong: %.100q", attempt.Output)
		}
		if size := len(p.read("junit.xml")); size > 64<<10 {
			t.Errorf("the JUnit file has %d bytes", size)
		}
		if log, err := os.Stat(attempt.LogPath); err != nil || log.Size() < 200e6 {
			t.Errorf("the log is truncated: %v", err)
		}
		p.must(os.Remove(attempt.LogPath))
	}
}

func TestUnwritableLogFailsRun(t *testing.T) {
	t.Parallel()
	archive := strings.NewReplacer("range 200", "range 1", "t.Fail()", "").Replace(largeOutputProject)
	p := newProject(t, archive, "GPURUN_TARGETS=cpu")
	p.must(os.MkdirAll(p.joinPath(".cache/gpurun-1"), 0o777))
	p.must(os.WriteFile(p.joinPath(".cache/gpurun-1/logs"), nil, 0o666))
	if output, status := p.run("gpurun"); status != 1 || !strings.Contains(output, "error: writing a test's log") {
		t.Errorf("exit status %d, with\n%s", status, output)
	}
}

const crashingProject = `
-- m_test.go --
package m

import (
	"fx"
	"os"
	"testing"
)

func TestBefore(t *testing.T) { fx.LogTest(t) }

func TestExits(t *testing.T) {
	fx.LogTest(t)
	os.Exit(3)
}
`

// The combined test names exceed the size limit of one command-line argument.
func TestCrashRecoveryHandlesLongTestList(t *testing.T) {
	t.Parallel()
	var source strings.Builder
	source.WriteString(crashingProject)
	names := []string{"TestBefore", "TestExits"}
	for i := range 1000 {
		name := fmt.Sprintf("Test%04d%s", i, strings.Repeat("x", 300))
		names = append(names, name)
		fmt.Fprintf(&source, "func %s(t *testing.T) { fx.LogTest(t) }\n", name)
	}
	p := newProject(t, source.String())
	output, status := p.run("gpurun", "--targets=cpu", "--report=r.json")
	if status != 1 || !strings.Contains(output, "1001 passed, 1 failed") {
		t.Errorf("exit status %d, with\n%s", status, output)
	}
	if log := p.read(".state/log"); log != "cpu "+strings.Join(names, "\ncpu ")+"\n" {
		t.Errorf("the tests did not run once each and in order; there were %d runs", strings.Count(log, "\n"))
	}

	var reportedNames []string
	for _, result := range p.loadReport().Results {
		reportedNames = append(reportedNames, result.Test)
		isExpected := result.Outcome == report.Pass && result.Reason == ""
		if result.Test == "TestExits" {
			isExpected = result.Outcome == report.Fail && strings.Contains(result.Reason, "exit status 3")
		}
		if !isExpected || len(result.Attempts) != 1 {
			t.Errorf("%.20s is %s after %d attempts: %s",
				result.Test, result.Outcome, len(result.Attempts), result.Reason)
		}
	}
	if !slices.Equal(reportedNames, names) {
		t.Errorf("the %d results are not one for each test, in order", len(reportedNames))
	}
}

func TestConcurrentRunsShareCache(t *testing.T) {
	t.Parallel()
	p := loadProject(t, "plain.txtar", "GPURUN_TARGETS=cpu")
	var runners sync.WaitGroup
	for range 3 {
		runners.Go(func() {
			for range 3 {
				output, err := p.newCommand("gpurun", "-skip=Fails").CombinedOutput()
				if err != nil {
					t.Errorf("%v\n%s", err, output)
				}
			}
		})
	}
	runners.Wait()
}
