package main

import (
	"bufio"
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gpurun/gpurun/internal/base/suggest"
	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/pipeline/reporter"
	"github.com/gpurun/gpurun/probe"
	"github.com/gpurun/gpurun/report"
)

const probeSchema = 1

// savedProbe is the output of probe --format json, and the input of build --probe.
type savedProbe struct {
	Schema int `json:"schema"`
	*probe.Host
	Targets []report.Target `json:"targets"`
}

func (a *app) newProbeCommand() *cobra.Command {
	formats := []string{"text", "json", "tags", "env", "dotenv", "vscode"}
	var format string
	var showsAll bool
	command := &cobra.Command{
		Use:   "probe [--format NAME] [--target NAME]",
		Short: "Show the host's devices, toolkits, capabilities and targets",
		Long: `Probe shows the devices, toolkits, capabilities and targets of this host. For each one that is
unavailable, it shows the reason and a suggested fix. With --target, it exits with status 3 if that
target is unavailable.

The formats tags, env, dotenv and vscode describe a single target. tags prints its build tags, env
prints shell commands for eval, and dotenv and vscode print editor settings.`,
		Example: `  gpurun probe
  go vet -tags "$(gpurun probe --format tags --target cuda)" ./...
  eval "$(gpurun probe --format env --target cuda)"
  gpurun probe --format vscode --target cuda`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			format = strings.ToLower(format)
			if err := suggest.CheckName("format", format, formats); err != nil {
				return err
			}
			if format == "text" || format == "json" {
				return a.describeHost(command.Context(), format, showsAll)
			}
			return a.describeTarget(command.Context(), format)
		},
	}
	command.Flags().StringVar(&format, "format", "text",
		"use the output format `NAME`: text, json, tags, env, dotenv or vscode")
	a.addHostFlags(command,
		"show only the target `NAME` (default for a single-target format: the first that a run would select)")
	command.Flags().BoolVar(&showsAll, "all", false, "also show rarely used capabilities")
	registerCompletions(command, "format", formats)
	return command
}

// describeHost prints the host with every target, or with only the targets named on the command line.
func (a *app) describeHost(ctx context.Context, format string, showsAll bool) error {
	requestedTargets := config.Selection(splitNames(a.selection.targets))
	// The output includes the selection that a run would make, which must not depend on the --target filter.
	a.selection.targets = nil
	if err := cmp.Or(a.readEnvironment(ctx), a.readTargets()); err != nil {
		return err
	}
	if err := a.openHost(ctx); err != nil {
		return err
	}
	if err := a.session.Config.CheckSelection(requestedTargets); err != nil {
		return err
	}
	selection, err := a.session.DescribeTargets(ctx)
	if err != nil {
		return err
	}
	probeData := savedProbe{Schema: probeSchema, Host: selection.Host}
	for _, t := range selection.Targets {
		if requestedTargets.IsAllowed(t.Name) {
			probeData.Targets = append(probeData.Targets, reporter.DescribeTarget(t, selection.Targets))
		}
	}

	out := lineWriter{bufio.NewWriter(a.stdout)}
	if format == "json" {
		err = writeJSON(out, probeData)
	} else {
		out.writeProbe(probeData, probeView{isSingleTarget: len(requestedTargets.ListNames()) == 1, showsAll: showsAll})
	}
	if err := cmp.Or(err, out.Flush()); err != nil {
		return err
	}
	isMissing := func(t report.Target) bool { return requestedTargets.IsRequired(t.Name) && !t.IsAvailable }
	if slices.ContainsFunc(probeData.Targets, isMissing) {
		return exitError{status: exitUnavailable}
	}
	return nil
}
