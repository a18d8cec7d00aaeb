package main

import (
	"context"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"syscall"
	"time"
)

// A signalHandler handles termination signals. The first signal cancels a context, so that the run can still write its
// report. The second exits immediately, and the reaper process then kills the tests.
type signalHandler struct {
	mu sync.Mutex
	// foregroundProcess, if not nil, is a child that gpurun only waits for. The first signal is forwarded to it.
	foregroundProcess *os.Process
	// cleanup, if not nil, is called before gpurun exits on a second signal.
	cleanup func()
}

// duplicateSignalWindow is the interval after the first signal in which another signal counts as a duplicate. For
// example, the timeout command signals its child and then its whole process group.
const duplicateSignalWindow = 50 * time.Millisecond

func listenForSignals() (context.Context, *signalHandler) {
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	// Under nohup, SIGHUP must stay ignored.
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(signals, syscall.SIGHUP)
	}
	ctx, cancel := context.WithCancel(context.Background())
	handler := &signalHandler{}
	go handler.handleSignals(signals, cancel)
	return ctx, handler
}

func (h *signalHandler) handleSignals(signals <-chan os.Signal, cancel func()) {
	var firstSignalTime time.Time
	for receivedSignal := range signals {
		h.mu.Lock()
		cancel()
		process := h.foregroundProcess
		cleanup := h.cleanup
		h.mu.Unlock()
		switch {
		case process != nil && receivedSignal == os.Interrupt && newTerminalSizeFunc(os.Stdin) != nil:
			// The terminal has already sent SIGINT to process. A debugger must receive each one only once, and may
			// receive many.
		case firstSignalTime.IsZero():
			firstSignalTime = time.Now()
			if process != nil {
				_ = process.Signal(receivedSignal)
			}
		case time.Since(firstSignalTime) > duplicateSignalWindow:
			if cleanup != nil {
				cleanup()
			}
			os.Exit(exitInterrupted)
		}
	}
}

// startInForeground starts command, and forwards subsequent signals to it.
func (h *signalHandler) startInForeground(ctx context.Context, command *exec.Cmd) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	err := command.Start()
	h.foregroundProcess = command.Process
	return err
}

func (h *signalHandler) clearForegroundProcess() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.foregroundProcess = nil
}

func (h *signalHandler) setForcedExitCleanup(cleanup func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.cleanup = cleanup
}
