package main

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gpurun/gpurun/internal/base/fsutil"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/suggest"
	"github.com/gpurun/gpurun/internal/config/expr"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/pipeline/reporter"
	"github.com/gpurun/gpurun/report"
	"github.com/gpurun/gpurun/runner"
)

// readOptions parses and validates the command line of a command that accepts packages.
func (a *app) readOptions(command *cobra.Command, goArgs []string) (err error) {
	options := &a.options
	options.Plan.Args, err = gocmd.ParseArgs(goArgs)
	if err != nil {
		return err
	}
	if err := a.readEnvironment(command.Context()); err != nil {
		return err
	}
	if !command.Flags().Changed("seed") {
		options.Seed = uint64(rand.Uint32())
	}
	a.commandLine = commandLineFlags{options: *options, selection: a.selection, outputs: a.outputs}
	command.Flags().Visit(func(flag *pflag.Flag) { a.commandLine.names = append(a.commandLine.names, flag.Name) })
	return a.completeOptions(command)
}

// commandLineFlags is a snapshot of the flag values before a profile is applied.
type commandLineFlags struct {
	// names lists the gpurun flags that were set on the command line.
	names     []string
	options   runner.Options
	selection selectionFlags
	outputs   outputFlags
}

// reloadOptions recomputes the options from a.commandLine, since the config may have changed.
func (a *app) reloadOptions(command *cobra.Command) error {
	a.options = a.commandLine.options
	a.selection = a.commandLine.selection
	a.outputs = a.commandLine.outputs
	command.Flags().VisitAll(func(flag *pflag.Flag) { flag.Changed = slices.Contains(a.commandLine.names, flag.Name) })
	return a.completeOptions(command)
}

// completeOptions applies the profile, and then parses the flags that a profile can set.
func (a *app) completeOptions(command *cobra.Command) error {
	options := &a.options
	err := cmp.Or(a.applyProfile(command), a.readTargets(), a.checkNumericFlags(command))
	if err != nil {
		return err
	}
	outputFiles := slices.Concat(a.listGpurunOutputs(), a.listProfiles(options.Plan.Args))
	options.OutputPaths = lists.Map(outputFiles, func(file outputFile) string {
		return fsutil.JoinIfRelative(options.WorkDir, file.path)
	})
	options.WritesReport = a.outputs.reportPath != ""
	options.Plan.IncludeLabels = splitNames(a.selection.includeLabels)
	options.Plan.OnlyLabels = splitNames(a.selection.onlyLabels)
	options.Plan.Sanitize = strings.ToLower(options.Plan.Sanitize)
	if options.Plan.Sanitize != "" {
		if err := suggest.CheckName("sanitizer", options.Plan.Sanitize, expr.Sanitizers); err != nil {
			return err
		}
	}
	options.HasExplicitSeed = command.Flags().Changed("seed")
	if command.Flags().Changed("stress") {
		options.Stress, err = parseStress(a.selection.stress)
		if err != nil {
			return err
		}
		if options.Plan.Args.IsBenchmarkOrFuzz() {
			return errors.New("--stress repeats tests; use -count for benchmarks, and -fuzztime for fuzzing")
		}
		options.Plan.FailFlaky = true
	}
	if command.Flags().Changed("shard") {
		options.Plan.Shard, err = parseShard(a.selection.shard, os.Getenv)
		if err != nil {
			return fmt.Errorf("--shard %s: %w", a.selection.shard, err)
		}
	}
	if a.selection.timingsPath != "" {
		options.Plan.Timings, err = report.Load(a.selection.timingsPath)
		if err != nil {
			return fmt.Errorf("--timings: %w", err)
		}
	}
	return nil
}

func parseStress(text string) (reporter.Stress, error) {
	if roundCount, err := strconv.Atoi(text); err == nil && roundCount > 0 {
		return reporter.Stress{RoundCount: roundCount}, nil
	}
	if duration, err := time.ParseDuration(text); err == nil && duration > 0 {
		return reporter.Stress{Duration: duration}, nil
	}
	return reporter.Stress{}, fmt.Errorf("--stress must be a number of rounds, or a duration such as 5m, not %q", text)
}

func (a *app) checkNumericFlags(command *cobra.Command) error {
	options := &a.options
	numericFlags := []struct {
		flag           string
		value, minimum int64
	}{
		{"jobs", int64(options.MaxJobs), 1},
		{"jobs-per-device", int64(options.Plan.JobsPerDevice), 1},
		{"retries", int64(options.Plan.MaxRetryCount), 0},
		{"test-timeout", int64(options.Plan.TestTimeout), 0},
		{"slow-after", int64(options.SlowThreshold), 0},
		{"device-wait", int64(options.DeviceWaitTimeout), 0},
	}
	for _, numericFlag := range numericFlags {
		if command.Flags().Changed(numericFlag.flag) && numericFlag.value < numericFlag.minimum {
			return fmt.Errorf("--%s must be at least %d", numericFlag.flag, numericFlag.minimum)
		}
	}
	return nil
}
