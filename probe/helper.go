package probe

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime/debug"
	"strings"
	"time"
)

// A helperProcess is a child process that runs serveRequests.
type helperProcess struct {
	command   *exec.Cmd
	requests  io.Writer
	responses chan []byte
	exitErr   error // set before responses is closed
}

// findHelperExecutable returns the path of the current executable. It fails in a C program that links this package as
// a library, because that program's main function would run in the helper.
func findHelperExecutable() (string, error) {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if setting.Key == "-buildmode" && (setting.Value == "c-archive" || setting.Value == "c-shared") {
				return "", fmt.Errorf("helper processes are not supported with -buildmode=%s", setting.Value)
			}
		}
	}
	return os.Executable()
}

// startHelper starts a helper with the environment env, or with this process's environment if env is nil.
func startHelper(env []string) (*helperProcess, error) {
	executable, err := findHelperExecutable()
	if err != nil {
		return nil, err
	}
	h := &helperProcess{command: exec.Command(executable, helperArgument), responses: make(chan []byte, 1)}
	h.command.Env = env
	h.command.Env = append(h.command.Environ(), helperVariable+"=1")
	h.requests, err = h.command.StdinPipe()
	if err != nil {
		return nil, err
	}
	output, err := h.command.StdoutPipe()
	if err != nil {
		return nil, err
	}
	h.command.Stderr = h.command.Stdout
	if err := h.command.Start(); err != nil {
		return nil, err
	}
	go h.readResponses(output)
	return h, nil
}

// readResponses sends each response in output to h.responses until EOF, and then sets h.exitErr. No goroutine waits for
// it, so a helper that never exits blocks no caller.
func (h *helperProcess) readResponses(output io.Reader) {
	const maxLineBytes = 16 << 20
	firstMessage := ""
	scanner := bufio.NewScanner(output)
	scanner.Buffer(nil, maxLineBytes)
	for scanner.Scan() {
		if text, isResponse := bytes.CutPrefix(scanner.Bytes(), []byte(responsePrefix)); isResponse {
			h.responses <- bytes.Clone(text)
		} else {
			firstMessage = cmp.Or(firstMessage, strings.TrimSpace(scanner.Text()))
		}
	}
	h.stop()
	_ = h.command.Wait()
	details := h.command.ProcessState.String()
	if firstMessage != "" {
		details += fmt.Sprintf(": %.200s", firstMessage)
	}
	h.exitErr = fmt.Errorf("crashed the helper process (%s)", details)
	close(h.responses)
}

// call sends req and returns within timeout, regardless of the helper's state. After an error the helper must be
// stopped, because a late response would be matched to the next request.
func (h *helperProcess) call(ctx context.Context, timeout time.Duration, req request) (response, error) {
	// The write can block if the helper does not read. Its error is ignored, because h.exitErr describes a helper that
	// has exited.
	go func() { _ = json.NewEncoder(h.requests).Encode(req) }()
	select {
	case text, isOpen := <-h.responses:
		if !isOpen {
			return response{}, h.exitErr
		}
		var resp response
		err := json.Unmarshal(text, &resp)
		return resp, err
	case <-time.After(timeout):
		return response{}, fmt.Errorf("did not respond within %s", timeout)
	case <-ctx.Done():
		return response{}, ctx.Err()
	}
}

// stop kills the helper without waiting, because a process that is blocked in a driver may never exit. It is a no-op if
// h is nil.
func (h *helperProcess) stop() {
	if h != nil {
		_ = h.command.Process.Kill()
	}
}

// callHelper starts a helper, sends it req, and stops it.
func (p *Prober) callHelper(ctx context.Context, req request) (response, error) {
	h, err := startHelper(p.Env)
	if err != nil {
		return response{}, fmt.Errorf("cannot be queried: %w", err)
	}
	defer h.stop()
	return h.call(ctx, p.timeout(), req)
}

// probeLoader probes a backend that is accessed through a loader library. Error messages name the backend as
// displayName and recommend diagnosticTool for identifying a faulty driver.
func (p *Prober) probeLoader(ctx context.Context, req request, displayName, diagnosticTool string) backendResult {
	resp, err := p.callHelper(ctx, req)
	if err != nil {
		return newBrokenResult(fmt.Sprintf("the %s driver %v", displayName, err),
			"run "+diagnosticTool+" to find the faulty driver, then reinstall or remove it")
	}
	for i, device := range resp.Result.Devices {
		resp.Result.Devices[i].PCI = p.pciBus().ResolveDomain(device.PCI)
	}
	return p.filterByInheritedMasks(ctx, resp.Result)
}
