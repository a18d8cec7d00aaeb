package setup

// This file runs the command and the teardown of a step.

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/base/environ"
	"github.com/gpurun/gpurun/internal/base/fsutil"
	"github.com/gpurun/gpurun/internal/base/proc"
	"github.com/gpurun/gpurun/internal/base/textfmt"
)

const (
	firstProgressDelay  = time.Second
	maxProgressInterval = time.Minute
	maxProgressWidth    = 100
)

// A teardown is a task whose Teardown has yet to run.
type teardown struct {
	task *Task
	// process is the task's command, whose descendants may still be running. It is nil if the command did not run.
	process *proc.Process
}

// runCommand runs task.Command. The descendants of the command are killed when it exits, or after the task's teardown
// if it has one.
func (r *Runner) runCommand(ctx context.Context, task *Task, env environ.Variables) *Failure {
	r.HasModifiedFiles = true
	startTime := time.Now()
	process, failure := r.runProcess(ctx, task, task.Command, env, task.String())
	if failure == nil {
		r.options.OnNotice(task.String() + " finished in " + textfmt.FormatSeconds(time.Since(startTime).Seconds()))
	}
	for i := range r.teardowns {
		if pending := &r.teardowns[i]; pending.task == task {
			pending.process, process = process, pending.process
		}
	}
	process.KillDescendants()
	return failure
}

func (r *Runner) runTeardown(pending teardown) *Failure {
	defer pending.process.KillDescendants()
	task := pending.task
	if task.Err != nil {
		return nil
	}
	// A teardown also runs after an interrupt.
	process, failure := r.runProcess(context.Background(), task, task.Teardown, task.Env, "teardown of "+task.String())
	process.KillDescendants()
	return failure
}

// runProcess runs args with env, and waits for it to exit. The process is nil if it did not start.
func (r *Runner) runProcess(
	ctx context.Context, task *Task, args []string, env environ.Variables, label string,
) (*proc.Process, *Failure) {
	startTime := time.Now()
	process, log, err := r.startProcess(task, args, env)
	if err != nil {
		return nil, &Failure{Reason: "cannot start: " + err.Error()}
	}
	defer func() { _ = log.Close() }()
	if task.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, task.Timeout, fmt.Errorf("timed out after %s", task.Timeout))
		defer cancel()
	}
	stopInterrupting := context.AfterFunc(ctx, process.Interrupt)
	r.waitWithProgress(process, log, label)

	failure := &Failure{Reason: process.ExitStatus().String(), Duration: time.Since(startTime)}
	wasInterrupted := !stopInterrupting()
	failure.wasKilled = wasInterrupted || process.ExitStatus().Signal != ""
	if wasInterrupted {
		failure.Reason = context.Cause(ctx).Error()
	} else if process.ExitStatus().Code == 0 {
		// The log of a step with a teardown stays, since a server may still be writing to it.
		if task.Teardown == nil {
			_ = log.Close()
			_ = os.Remove(log.Name())
		}
		return process, nil
	}
	var output textfmt.ExcerptBuffer
	_, _ = io.Copy(&output, io.NewSectionReader(log, 0, getFileSize(log)))
	failure.Output = output.String()
	if output.IsTruncated() {
		failure.LogPath = log.Name()
	}
	return process, failure
}

func (r *Runner) startProcess(
	task *Task, args []string, env environ.Variables,
) (process *proc.Process, log *os.File, err error) {
	program, err := findProgram(task, args[0], r.options.Dir)
	if err == nil && r.supervisor == nil {
		r.supervisor, err = proc.NewSupervisor()
	}
	if err == nil {
		log, err = r.options.Cache.CreateLog("setup-" + task.Name)
	}
	if err != nil {
		return nil, nil, err
	}
	command := proc.Command{Args: append([]string{program}, args[1:]...), Dir: r.options.Dir, Env: env.ListEntries()}
	if process, err = r.supervisor.StartService(command, log); err != nil {
		_ = log.Close()
	}
	return process, log, err
}

// findProgram resolves a bare name on the task's PATH, and any other path against dir.
func findProgram(task *Task, name, dir string) (string, error) {
	if filepath.Base(name) != name {
		return fsutil.JoinIfRelative(dir, name), nil
	}
	return task.Env.LookPath(name)
}

// waitWithProgress waits for process to exit. It periodically reports the elapsed time and the last line of log.
func (r *Runner) waitWithProgress(process *proc.Process, log *os.File, label string) {
	startTime := time.Now()
	for interval := firstProgressDelay; ; interval = min(2*interval, maxProgressInterval) {
		select {
		case <-process.Done():
			return
		case <-time.After(interval):
		}
		text := fmt.Sprintf("%s has been running for %s", label, time.Since(startTime).Round(time.Second))
		if line := readLastLine(log); line != "" {
			text += ": " + textfmt.SanitizeLine(line, maxProgressWidth)
		}
		r.options.OnNotice(text)
	}
}

// readLastLine returns the last non-empty line of log. A carriage return, as in a progress bar, also ends a line.
func readLastLine(log *os.File) string {
	const maxTailBytes = 4 << 10
	tail, _ := io.ReadAll(io.NewSectionReader(log, max(0, getFileSize(log)-maxTailBytes), maxTailBytes))
	text := strings.TrimSpace(string(tail))
	return strings.TrimSpace(text[strings.LastIndexAny(text, "\r\n")+1:])
}

func getFileSize(file *os.File) int64 {
	info, err := file.Stat()
	if err != nil {
		return 0
	}
	return info.Size()
}
