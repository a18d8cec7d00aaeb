package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/pipeline/target"
	"github.com/gpurun/gpurun/report"
	"github.com/gpurun/gpurun/report/console"
	"github.com/gpurun/gpurun/report/render"
	"github.com/gpurun/gpurun/runner"
)

func (a *app) newRootCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "gpurun [flags] [packages] [go test flags] [-args ...]",
		Long: `gpurun runs go test on each target that this host supports, such as cuda and cpu. It assigns devices
to the test processes, and merges the results into one report. The default package pattern is ./...

gpurun flags take two dashes. go test flags take one dash, and may appear in any position.

The exit status is 0 if the run passed, 1 if it failed or was incomplete, 2 for invalid usage or
config, 3 if a required target is unavailable, and 130 if it was interrupted.`,
		Example: `  gpurun ./...
  gpurun --targets=cuda,cpu -race -run Gemm ./blas
  gpurun --strict --junitfile junit.xml`,
		Version: getVersion(),
		Args:    cobra.ArbitraryArgs,
		RunE:    a.runTests,
	}
	command.Flags().Bool("version", false, "print gpurun's version")
	command.Flags().Lookup("version").Hidden = true
	a.addPlanFlags(command)
	addFlagGroup(command, executionGroup, func(flags *pflag.FlagSet) {
		flags.BoolVar(&a.selection.isWatchMode, "watch", false,
			"keep running, and rerun the packages that depend on each edited file")
	})
	a.addOutputFlags(command)
	return command
}

func (a *app) runTests(command *cobra.Command, rawArgs []string) error {
	ctx := command.Context()
	if err := a.readOptions(command, rawArgs); err != nil {
		return err
	}
	args := a.options.Plan.Args
	if args.Get("list") != "" || args.Get("o") != "" || args.GetBool("c") || args.GetBool("n") {
		return a.delegateToGoTest(ctx)
	}
	if err := a.outputs.check(); err != nil {
		return err
	}
	if err := a.reserveOutputs(append(a.listGpurunOutputs(), a.listProfiles(args)...)); err != nil {
		return err
	}
	if a.selection.isWatchMode {
		return a.runWatch(command)
	}
	a.options = a.makeRunOptions()
	if err := a.openProject(ctx); err != nil {
		return err
	}
	planned, err := a.session.PlanRun(ctx)
	if err != nil {
		return err
	}
	return a.runPlan(ctx, a.session, planned)
}

// makeRunOptions returns a.options with the fields that depend on the output flags and the terminal.
func (a *app) makeRunOptions() runner.Options {
	options := a.options
	options.IsLive = newTerminalSizeFunc(a.stdout) != nil
	options.Plan.IsStrict = a.outputs.isStrict
	return options
}

// A cancelableSink forwards events to sink until ctx is canceled with runner.ErrSuperseded.
type cancelableSink struct {
	ctx  context.Context
	sink report.Sink
}

func (s cancelableSink) Handle(event report.Event) {
	if s.ctx.Err() == nil || !errors.Is(context.Cause(s.ctx), runner.ErrSuperseded) {
		s.sink.Handle(event)
	}
}

// runPlan runs planned in session, and writes the console output and the output files.
func (a *app) runPlan(ctx context.Context, session *runner.Session, planned *runner.PlannedRun) error {
	if err := a.acceptPlan(planned); err != nil {
		return err
	}
	outputs, err := a.openOutputs(planned.Header, planned.GoFlags, console.SelectDefaultFormat(len(planned.Plan.Units)))
	if err != nil {
		return err
	}
	planned.IsResultsOnly = !outputs.isVerbose && outputs.fileStream == nil && outputs.stdoutStream == nil
	render.New(planned.Header).WriteBanner(outputs.screen)
	_ = outputs.screen.Flush()
	finalReport, err := session.Run(ctx, planned, cancelableSink{ctx: ctx, sink: outputs.sinks})
	if err != nil {
		outputs.discard(ctx)
		return exitError{status: exitFailed, cause: err}
	}
	if errors.Is(context.Cause(ctx), runner.ErrSuperseded) {
		outputs.discard(context.WithoutCancel(ctx))
		a.printNotice("the run was canceled")
		return nil
	}
	return outputs.finish(ctx, finalReport)
}

// delegateToGoTest runs plain go test on each target, for the modes whose output is not test results.
func (a *app) delegateToGoTest(ctx context.Context) error {
	if len(a.outputs.listPaths()) > 0 || a.options.BundlePath != "" || a.selection.isWatchMode {
		return errors.New("-list, -c, -o and -n run plain go test, so they cannot be used with --bundle, " +
			"--watch or a report file; see gpurun list and gpurun build")
	}
	if err := a.openProject(ctx); err != nil {
		return err
	}
	selection, err := a.session.SelectTargets(ctx)
	if err != nil {
		return err
	}
	args := a.options.Plan.Args
	activeTargets := target.FilterActive(selection.Targets)
	if len(activeTargets) > 1 && (args.GetBool("c") || args.Get("o") != "") {
		return errors.New("with -c or -o, each target would overwrite the previous target's binary; " +
			"choose one with --targets, or use gpurun build")
	}
	if err := a.checkOutputs(a.listTargetProfiles(selection.Targets)); err != nil {
		return err
	}
	deviceCount := 1
	if args.GetBool("c") || args.GetBool("n") {
		deviceCount = 0
	}
	verdict := report.Passed
	for _, t := range lists.Filter(selection.Targets, (*target.Target).IsMissing) {
		a.printNotice(newUnavailableError(t).Error())
		verdict = report.TargetMissing
	}
	for _, t := range activeTargets {
		if len(activeTargets) > 1 {
			_, _ = fmt.Fprintln(a.stdout, "target:", t.Name)
		}
		for _, invocation := range a.session.ListGoTestInvocations(t, deviceCount) {
			status, err := a.runInForeground(ctx, selection, invocation)
			if err != nil || ctx.Err() != nil {
				return errors.Join(err, ctx.Err())
			}
			if status != 0 && !t.Spec.AllowFailure {
				verdict = report.Failed
			}
		}
	}
	return newExitError(verdict)
}
