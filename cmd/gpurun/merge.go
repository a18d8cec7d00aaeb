package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gpurun/gpurun/internal/base/proc"
	"github.com/gpurun/gpurun/internal/base/suggest"
	"github.com/gpurun/gpurun/internal/base/textfmt"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/pipeline/merge"
	"github.com/gpurun/gpurun/report"
	"github.com/gpurun/gpurun/report/render"
)

func (a *app) newMergeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "merge [flags] REPORT...",
		Short: "Merge the reports of several shards or hosts",
		Long: `Merge combines reports that were written with --report, and exits with the status that a single run
would have had. It fails if a shard is missing, is duplicated or belongs to a different plan. It
also compares the values of gputest.Agree across the reports, and fails if their seeds prevent that.

Given one report, it converts that report to other formats. With -coverprofile FILE it writes the
merged coverage profile.`,
		Example: `  gpurun merge --strict --html report.html shard-*.json
  gpurun merge -coverprofile=all.out cpu.json gpu.json`,
		Annotations: map[string]string{goFlagsAnnotation: ""},
		RunE:        a.runMerge,
	}
	a.addOutputFlags(command)
	return command
}

func (a *app) runMerge(command *cobra.Command, rawArgs []string) error {
	args, err := gocmd.ParseArgs(rawArgs)
	if err != nil {
		return err
	}
	unsupportedFlags := args.WithoutFlags("json", "v", "C", "coverprofile").FormatFlags()
	if len(unsupportedFlags) > 0 {
		flag, _, _ := strings.Cut(unsupportedFlags[0], "=")
		knownFlags := append(listGpurunFlagNames(command.Flags()), "-json", "-v", "-coverprofile")
		return suggest.NewUnknownNameError("flag", flag, knownFlags)
	}
	a.options.Plan.Args = args
	if err := a.readEnvironment(command.Context()); err != nil {
		return err
	}
	inputPaths := args.Packages
	if len(inputPaths) == 0 {
		return errors.New("merge needs at least one report, from gpurun --report")
	}
	if err := a.outputs.check(); err != nil {
		return err
	}
	files := a.listGpurunOutputs()
	profilePath := args.Get("coverprofile")
	if profilePath != "" {
		files = append(files, outputFile{flag: "-coverprofile", path: profilePath, format: coverageFormat})
	}
	replacedShard := merge.ReadShard(a.outputs.reportPath)
	if err := a.reserveOutputs(files, inputPaths...); err != nil {
		return err
	}

	tempDir, err := a.options.Cache.NewRunDir()
	if err != nil {
		return err
	}
	defer proc.RemoveTree(tempDir)
	mergedReport, reportCount, err := merge.LoadFiles(inputPaths, tempDir)
	switch {
	case err != nil:
		return err
	case reportCount == 0 && (profilePath == "" || len(a.outputs.listPaths()) > 0):
		return errors.New("coverage profiles alone make no report; pass -coverprofile=FILE and no other output flag")
	case merge.IsShardMissing(mergedReport, replacedShard):
		return fmt.Errorf("--report %s cannot be written: it is the report of shard %d/%d, which no input has",
			a.outputs.reportPath, replacedShard.Index, replacedShard.Count)
	case profilePath != "":
		if err := merge.WriteProfile(mergedReport, profilePath); err != nil {
			return err
		}
	}
	a.previousOutputs.discard()
	a.options.Cache.RemoveAbandoned()
	if reportCount == 0 {
		_, err := fmt.Fprintln(a.stdout, mergedReport.Coverage)
		for _, note := range mergedReport.Notes {
			_, _ = fmt.Fprintln(a.stdout, "note:", textfmt.SanitizeText(note))
		}
		return err
	}
	mergedReport.Version = getVersion()
	mergedReport.IsStrict = mergedReport.IsStrict || a.outputs.isStrict
	mergedReport.Finalize()

	outputs, err := a.openOutputs(mergedReport, args, "none")
	if err != nil {
		return err
	}
	_, _ = fmt.Fprintln(outputs.screen, "Merged", textfmt.FormatCount(reportCount, "report"))
	if slices.ContainsFunc(mergedReport.Targets, func(t report.Target) bool { return t.IsDropped }) {
		// Only the banner shows the missing build dependency of a dropped target.
		render.New(mergedReport).WriteBanner(outputs.screen)
	}
	mergedReport.Replay(outputs.sinks)
	return outputs.finish(command.Context(), mergedReport)
}
