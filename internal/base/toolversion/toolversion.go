// Package toolversion runs external tools with a timeout and parses their version numbers.
package toolversion

import (
	"context"
	"errors"
	"os/exec"
	"regexp"
	"strings"
	"time"
)

const (
	// commandTimeout is how long a process may run before it is killed.
	commandTimeout = 10 * time.Second
	// pipeTimeout is how long its child processes may keep its output pipe open.
	pipeTimeout = time.Second
	// killTimeout is how long to wait for a killed process to exit.
	killTimeout = 2 * pipeTimeout
)

var errKillTimeout = errors.New("the process did not exit after it was killed")

// RunCommand runs the executable at path in dir, limited by commandTimeout, and returns its combined stdout and stderr.
func RunCommand(ctx context.Context, dir, path string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	command := exec.CommandContext(ctx, path, args...)
	command.Dir = dir
	command.WaitDelay = pipeTimeout
	return runWithKillTimeout(ctx, killTimeout, command.CombinedOutput)
}

// runWithKillTimeout returns the result of run, or errKillTimeout if run has not returned within timeout after ctx is
// done. A process that is blocked in a driver survives SIGKILL, and package exec would wait for it indefinitely.
func runWithKillTimeout(ctx context.Context, timeout time.Duration, run func() ([]byte, error)) (string, error) {
	type result struct {
		output string
		err    error
	}
	results := make(chan result, 1)
	go func() {
		output, err := run()
		results <- result{output: string(output), err: err}
	}()
	select {
	case r := <-results:
		return r.output, r.err
	case <-ctx.Done():
	}
	select {
	case r := <-results:
		return r.output, r.err
	case <-time.After(timeout):
		return "", errKillTimeout
	}
}

var versionPattern = regexp.MustCompile(`\d+(\.\d+)+`)

// ExtractVersion returns the first dotted version number in text, or "".
func ExtractVersion(text string) string { return versionPattern.FindString(text) }

// QueryVersion returns the version that the executable at path prints for --version, or "".
func QueryVersion(ctx context.Context, path string) string {
	output, err := RunCommand(ctx, "", path, "--version")
	if err != nil {
		return ""
	}
	return ExtractVersion(output)
}

// MatchVersion matches pattern in text and joins its capture groups with dots. It returns "" if there is no match.
func MatchVersion(pattern, text string) string {
	if match := regexp.MustCompile(pattern).FindStringSubmatch(text); match != nil {
		return strings.Join(match[1:], ".")
	}
	return ""
}
