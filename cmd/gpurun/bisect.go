package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gpurun/gpurun/internal/base/textfmt"
	"github.com/gpurun/gpurun/runner"
)

func (a *app) newBisectCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "bisect -run TEST PACKAGE [flags] [go test flags]",
		Short: "Find the preceding tests that make a test fail",
		Long: `Bisect diagnoses a test that fails with the rest of its package but passes in isolation. It finds a
minimal set of preceding tests that make it fail, and prints a command that reproduces the failure.
Pass the same flags as in the run that failed.`,
		Example: `  gpurun bisect -run TestGemm ./blas
  gpurun bisect -run TestGemm ./blas --targets=cuda -shuffle=1729`,
		RunE: func(command *cobra.Command, rawArgs []string) error {
			if err := a.readOptions(command, rawArgs); err != nil {
				return err
			}
			return a.runBisect(command.Context())
		},
	}
	a.addPlanFlags(command)
	for _, name := range []string{"failed", "changed", "shard", "timings", "retries", "fail-flaky"} {
		command.Flags().Lookup(name).Hidden = true
	}
	return command
}

func (a *app) runBisect(ctx context.Context) error {
	result, err := runner.Bisect(ctx, a.options, runner.BisectFrontend{
		CheckPlan: func(planned *runner.PlannedRun) error {
			return a.checkOutputs(a.listTargetProfiles(planned.Plan.Targets))
		},
		PrintTrial: a.printTrial,
	})
	if errors.As(err, new(*runner.InconclusiveError)) {
		return exitError{status: exitFailed, cause: err}
	}
	if err != nil {
		return err
	}
	summary := "fails alone, with no earlier test"
	if len(result.PrecedingTests) > 0 {
		summary = "passes alone, and fails after " + textfmt.FormatBold(strings.Join(result.PrecedingTests, " and "))
	}
	_, err = fmt.Fprintf(a.stdout, "%s %s, on %s:\n  %s\n", result.Test, summary, result.Target, result.Command)
	return err
}

func (a *app) printTrial(precedingCount int, failed bool) {
	outcome := "passes"
	if failed {
		outcome = "fails"
	}
	_, _ = fmt.Fprintln(a.stderr, textfmt.FormatFaint(outcome+" after "+textfmt.FormatCount(precedingCount, "test")))
}
