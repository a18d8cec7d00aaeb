package main

import (
	"bufio"
	"cmp"

	"github.com/spf13/cobra"

	"github.com/gpurun/gpurun/internal/base/environ"
	"github.com/gpurun/gpurun/internal/base/suggest"
	"github.com/gpurun/gpurun/internal/pipeline/planview"
	"github.com/gpurun/gpurun/report/render"
	"github.com/gpurun/gpurun/runner"
)

func (a *app) newListCommand() *cobra.Command {
	formats := []string{"text", "json"}
	var format string
	var includesTests bool
	command := &cobra.Command{
		Use:   "list [flags] [packages] [go test flags]",
		Short: "Show which tests would run on which targets, without running them",
		Long: `List shows the plan: each target's build tags and environment variables, one line for each package,
and the reason for each exclusion. With --tests it also shows each test and the rules that apply to
it. It builds no tests, and runs no test code or setup step.`,
		RunE: func(command *cobra.Command, args []string) error {
			if err := cmp.Or(suggest.CheckName("format", format, formats), a.readOptions(command, args)); err != nil {
				return err
			}
			planned, err := a.createPlan(command.Context(), (*runner.Session).PlanWithoutSetup)
			if err != nil {
				return err
			}
			view := planview.New(planned.Plan, planned.Header, planned.SetupTasks, environ.Parse(a.options.Env))
			out := lineWriter{bufio.NewWriter(a.stdout)}
			if format == "json" {
				err = writeJSON(out, view)
			} else {
				render.New(planned.Header).WriteBanner(out)
				view.WriteText(out, includesTests || planned.GoFlags.GetBool("v"))
				out.writeNotes(view.Notes)
			}
			return cmp.Or(err, out.Flush(), newExitError(planned.Header.Verdict()))
		},
	}
	command.Flags().StringVar(&format, "format", "text", "use the output format `NAME`: text or json")
	command.Flags().BoolVar(&includesTests, "tests", false, "also show every test, as -v does")
	registerCompletions(command, "format", formats)
	a.addPlanFlags(command)
	return command
}
