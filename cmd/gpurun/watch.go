package main

import (
	"cmp"
	"context"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/gpurun/gpurun/runner"
)

func (a *app) runWatch(command *cobra.Command) error {
	if a.options.BundlePath != "" {
		return errors.New("--watch needs the source, so it cannot be used with --bundle")
	}
	ctx := command.Context()
	err := runner.Watch(ctx, a.makeRunOptions(), runner.WatchFrontend{
		Stdin:  os.Stdin,
		Stderr: a.stderr,
		ReloadOptions: func(isFailedOnly bool) (runner.Options, error) {
			a.commandLine.options.Plan.FailedOnly = isFailedOnly
			err := cmp.Or(a.reloadOptions(command), a.outputs.check())
			return a.makeRunOptions(), err
		},
		RunPlan: func(ctx context.Context, session *runner.Session, planned *runner.PlannedRun) error {
			err := a.runPlan(ctx, session, planned)
			// The exit status of a single run does not end the watch.
			if exit, ok := errors.AsType[exitError](err); ok {
				return exit.cause
			}
			return err
		},
		PrintNotice: a.printNotice,
		PrintError:  func(err error) { a.printNotice(addSuggestion(command, err).Error()) },
		SetCleanup:  a.signals.setForcedExitCleanup,
	})
	if err == nil && ctx.Err() != nil {
		return exitError{status: exitInterrupted}
	}
	return err
}
