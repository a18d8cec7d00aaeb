// Command gpurun runs go test for projects that use GPUs.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/fatih/color"

	"github.com/gpurun/gpurun/internal/base/proc"
	"github.com/gpurun/gpurun/internal/base/textfmt"
	"github.com/gpurun/gpurun/report"
	"github.com/gpurun/gpurun/runner"
)

// The exit statuses.
const (
	exitPassed      = 0
	exitFailed      = 1
	exitUsage       = 2
	exitUnavailable = 3
	exitInterrupted = 130
)

// An exitError makes gpurun exit with status. Any other error is a usage error.
type exitError struct {
	status int
	// cause is nil if the error has already been reported.
	cause error
}

func (e exitError) Error() string { return fmt.Sprint("exit status ", e.status) }

// isUsageError reports whether err makes gpurun exit with exitUsage, which means that the command was rejected.
func isUsageError(ctx context.Context, err error) bool {
	return err != nil && ctx.Err() == nil && !errors.As(err, new(exitError)) && !errors.As(err, new(runner.SetupError))
}

var exitStatuses = map[report.Verdict]int{
	report.Passed:        exitPassed,
	report.Failed:        exitFailed,
	report.TargetMissing: exitUnavailable,
	report.Interrupted:   exitInterrupted,
}

func newExitError(verdict report.Verdict) error { return exitError{status: exitStatuses[verdict]} }

func main() { os.Exit(run(os.Args[1:])) }

func run(args []string) int {
	switch {
	case len(args) >= 2 && args[0] == proc.ReaperCommand:
		proc.RunReaper(os.Stdin, args[1], args[2:])
		return exitPassed
	case len(args) >= 3 && args[0] == proc.ExitRecorderCommand:
		return proc.RecordExitStatus(args[1], args[2:])
	}
	deferFirstGC()
	ctx, signals := listenForSignals()
	a := &app{stdout: os.Stdout, stderr: os.Stderr, signals: signals}
	return handleExitError(ctx, a.execute(ctx, args))
}

// deferFirstGC delays the first garbage collection so that most runs finish planning, which parses every test file,
// without one. The default GC percentage is restored after that collection.
func deferFirstGC() {
	defaultPercent := debug.SetGCPercent(600)
	runtime.AddCleanup(new([64]byte), func(percent int) { debug.SetGCPercent(percent) }, defaultPercent)
}

// handleExitError prints err unless it has already been reported, and returns the exit status.
func handleExitError(ctx context.Context, err error) int {
	if err == nil {
		return exitPassed
	}
	exit := exitError{status: exitUsage, cause: err}
	if errors.As(err, new(runner.SetupError)) {
		exit.status = exitFailed
	}
	if !errors.As(err, &exit) && ctx.Err() != nil {
		exit = exitError{status: exitInterrupted, cause: errors.New("interrupted")}
	}
	if exit.cause != nil {
		_, _ = fmt.Fprintln(os.Stderr, color.RedString("gpurun:"), textfmt.SanitizeText(exit.cause.Error()))
	}
	return exit.status
}
