package proc

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"
)

const (
	// testTimeout expires only in a failing test.
	testTimeout   = 30 * time.Second
	shortDuration = time.Millisecond
	longDuration  = time.Hour
)

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func waitForExitStatus(t *testing.T, p *Process) ExitStatus {
	t.Helper()
	select {
	case <-p.Done():
	case <-time.After(testTimeout):
		t.Fatal("timed out waiting for Done")
	}
	return p.ExitStatus()
}

// A syncBuffer is a text buffer that is safe for concurrent use.
type syncBuffer struct {
	mu   sync.Mutex
	text strings.Builder
	// lineWritten, if not nil, has capacity 1 and becomes readable when a newline has been written.
	lineWritten chan struct{}
}

func (r *syncBuffer) Write(data []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if bytes.ContainsRune(data, '\n') {
		select {
		case r.lineWritten <- struct{}{}:
		default:
		}
	}
	return r.text.Write(data)
}

func (r *syncBuffer) Close() error { return nil }

func (r *syncBuffer) String() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.text.String()
}

// A fakeTree logs its method calls, and exits only when the method named by terminatingCall is called.
type fakeTree struct {
	terminatingCall string
	// exitRoot makes the root exit and closes its output.
	exitRoot                     func()
	callLog, reaperInput, output syncBuffer
}

func (f *fakeTree) interrupt()           { f.recordCall("interrupt") }
func (f *fakeTree) quit()                { f.recordCall("quit") }
func (f *fakeTree) kill()                { f.recordCall("kill") }
func (f *fakeTree) release()             { f.recordCall("release") }
func (f *fakeTree) containsPID(int) bool { return false }

func (f *fakeTree) listPIDs() []int { return nil }

func (f *fakeTree) recordCall(name string) {
	_, _ = fmt.Fprint(&f.callLog, name, ";")
	if name == f.terminatingCall {
		f.exitRoot()
	}
}

func startFakeProcess(t *testing.T, terminatingCall string, periods gracePeriods) (*Process, *fakeTree) {
	t.Helper()
	reader, writer, err := os.Pipe()
	requireNoError(t, err)
	_, err = io.WriteString(writer, "final output")
	requireNoError(t, err)
	exited := make(chan struct{})
	tree := &fakeTree{terminatingCall: terminatingCall}
	tree.exitRoot = sync.OnceFunc(func() {
		_ = writer.Close()
		close(exited)
	})
	t.Cleanup(tree.exitRoot)
	waitForRoot := func() ExitStatus {
		<-exited
		return ExitStatus{Code: 3}
	}
	p := newProcess(7, tree, periods)
	s := &Supervisor{reaperInput: &tree.reaperInput}
	s.monitorProcess(p, waitForRoot, reader, &tree.output)
	return p, tree
}

func TestStopEscalatesAfterGracePeriod(t *testing.T) {
	normalStatus := ExitStatus{Code: 3}
	unkillableStatus := ExitStatus{Code: -1, Signal: "SIGKILL (no effect)", IsUnkillable: true}
	for name, c := range map[string]struct {
		stopProcess     func(*Process)
		terminatingCall string
		gracePeriods    gracePeriods
		wantCalls       string
		want            ExitStatus
	}{
		"exit on interrupt": {
			(*Process).Interrupt, "interrupt", gracePeriods{longDuration, shortDuration, shortDuration},
			"interrupt;release;", normalStatus,
		},
		"exit on quit": {
			(*Process).Quit, "quit", gracePeriods{shortDuration, longDuration, shortDuration},
			"quit;release;", normalStatus,
		},
		"kill after ignored interrupt": {
			(*Process).Interrupt, "kill", gracePeriods{shortDuration, longDuration, longDuration},
			"interrupt;kill;release;", normalStatus,
		},
		"kill after ignored quit": {
			(*Process).Quit, "kill", gracePeriods{longDuration, shortDuration, longDuration},
			"quit;kill;release;", normalStatus,
		},
		"unkillable process with open output": {
			(*Process).Quit, "nothing", gracePeriods{longDuration, shortDuration, shortDuration},
			"quit;kill;release;", unkillableStatus,
		},
	} {
		t.Run(name, func(t *testing.T) {
			if c.want.IsUnkillable && runtime.GOOS == "windows" {
				t.Skip("pipe reads have no timeout on Windows")
			}
			p, tree := startFakeProcess(t, c.terminatingCall, c.gracePeriods)
			c.stopProcess(p)
			if got := waitForExitStatus(t, p); got != c.want {
				t.Errorf("got %#v, want %#v", got, c.want)
			}
			if got := tree.callLog.String(); got != c.wantCalls {
				t.Errorf("the calls were %q, want %q", got, c.wantCalls)
			}
			if got := tree.output.String(); got != "final output" {
				t.Errorf("the output is %q", got)
			}
			if got := tree.reaperInput.String(); got != "7\n-7\n" {
				t.Errorf("the reaper received %q", got)
			}
		})
	}
}

func TestStopAfterExitHasNoEffect(t *testing.T) {
	p, tree := startFakeProcess(t, "nothing", gracePeriods{shortDuration, shortDuration, shortDuration})
	tree.exitRoot()
	waitForExitStatus(t, p)
	p.Interrupt()
	p.Quit()
	select {
	case <-p.killTimedOut:
	case <-time.After(testTimeout):
		t.Fatal("timed out waiting for killTimedOut")
	}
	// Each stop request calls markKillTimedOut, so it must be idempotent.
	p.markKillTimedOut()
	if got := tree.callLog.String(); got != "release;" || p.ExitStatus() != (ExitStatus{Code: 3}) {
		t.Errorf("the calls were %q, and the exit status is %#v", got, p.ExitStatus())
	}
}

func TestNewMarkerIsUniqueAndPreservesEnclosingMarkers(t *testing.T) {
	t.Setenv(runVariable, "")
	s := &Supervisor{token: "T"}
	firstMarker, envEntry := s.newMarker()
	if envEntry != runVariable+"="+firstMarker {
		t.Errorf("the outermost run sets %q", envEntry)
	}
	t.Setenv(runVariable, "OUTER.1.")
	for range 11 {
		marker, envEntry := s.newMarker()
		if envEntry != runVariable+"=OUTER.1.,"+marker || strings.Contains(envEntry, firstMarker) {
			t.Errorf("after %q, a nested run sets %q for %q", firstMarker, envEntry, marker)
		}
	}
}
