package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/fatih/color"
	"github.com/spf13/cobra"

	"github.com/gpurun/gpurun/internal/base/bytesize"
	"github.com/gpurun/gpurun/internal/base/fsutil"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/textfmt"
	"github.com/gpurun/gpurun/probe"
	"github.com/gpurun/gpurun/report"
	"github.com/gpurun/gpurun/runner"
)

func (a *app) newBuildCommand() *cobra.Command {
	var bundlePath, probePath string
	command := &cobra.Command{
		Use:   "build [flags] [packages] [go build flags] [-o FILE]",
		Short: "Compile and vet the tests of every target, even without its device",
		Long: `Build compiles and vets the tests of every specified target, so that errors are found even in code
for hardware that this host lacks. By default it builds cpu and each backend that the project uses.

With -o it writes a bundle, which gpurun --bundle can run on a host with no Go toolchain or source.`,
		Example: `  gpurun build --targets=cuda,rocm,cpu
  gpurun build --targets=cuda --probe gpu-host.json -o tests.zip`,
		RunE: func(command *cobra.Command, args []string) error {
			err := a.readOptions(command, args)
			if err == nil && probePath != "" {
				a.options.DeviceHost, err = loadProbe(probePath)
			}
			if err != nil {
				return err
			}
			return a.runBuild(command.Context(), bundlePath)
		},
	}
	command.Flags().StringVarP(&bundlePath, "output", "o", "", "write a bundle to `FILE`")
	command.Flags().StringVar(&probePath, "probe", "",
		"derive the capability tags from `FILE`, the output of gpurun probe --format json")
	a.addTargetFlags(command)
	return command
}

func loadProbe(path string) (*probe.Host, error) {
	text, err := fsutil.ReadTextFile(path)
	if err != nil {
		return nil, fmt.Errorf("--probe: %w", err)
	}
	var probeData savedProbe
	err = json.Unmarshal(text, &probeData)
	if probeData.Schema > probeSchema {
		return nil, fmt.Errorf("%s has schema %d, and this gpurun reads up to %d; upgrade gpurun",
			path, probeData.Schema, probeSchema)
	}
	if err != nil || probeData.Schema < 1 || probeData.Host == nil || len(probeData.Backends) == 0 {
		return nil, fmt.Errorf("%s is truncated, or is not from gpurun probe --format json", path)
	}
	probeData.AddDerivedCapabilities()
	return probeData.Host, nil
}

func (a *app) runBuild(ctx context.Context, bundlePath string) error {
	a.options.Plan.BuildOnly = true
	a.options.Plan.ForBundle = bundlePath != ""
	planned, err := a.createPlan(ctx, (*runner.Session).Plan)
	if err != nil {
		return err
	}
	buildResults, err := a.session.Build(ctx, planned, bundlePath)
	if ctx.Err() != nil {
		return ctx.Err()
	}

	out := lineWriter{bufio.NewWriter(a.stdout)}
	for _, t := range planned.Header.Targets {
		targetResults := lists.Filter(buildResults, func(result runner.BuildResult) bool {
			return result.Target == t.Name
		})
		out.writeBuildResults(t, targetResults)
	}
	out.writeNotes(planned.Header.Notes)
	verdict := computeBuildVerdict(planned.Header, buildResults)
	if info, statErr := os.Stat(bundlePath); err == nil && statErr == nil && verdict == report.Passed {
		out.writeLine("wrote ", bundlePath, " (", bytesize.Format(info.Size()), ")")
	}
	if err := cmp.Or(err, out.Flush()); err != nil {
		return exitError{status: exitFailed, cause: err}
	}
	return newExitError(verdict)
}

func computeBuildVerdict(header *report.Report, buildResults []runner.BuildResult) report.Verdict {
	fatalResults := lists.Filter(buildResults, runner.BuildResult.IsFatal)
	statuses := lists.Map(fatalResults, func(result runner.BuildResult) runner.BuildStatus { return result.Status })
	switch {
	case slices.Contains(statuses, runner.BuildFailed), slices.Contains(statuses, runner.SetupFailed):
		return report.Failed
	case slices.Contains(statuses, runner.ToolkitMissing):
		return report.TargetMissing
	}
	return header.Verdict()
}

// writeBuildResults writes a line for each package of t that was not built, and then a summary line.
func (w lineWriter) writeBuildResults(t report.Target, buildResults []runner.BuildResult) {
	if t.IsDropped {
		w.writeLine(color.YellowString("○ "), t.Name, "  unavailable: ", textfmt.SanitizeText(t.Reason))
	}
	if !t.IsSelected || !t.IsAvailable {
		return
	}
	builtCount, packageCount := 0, len(buildResults)
	statusSymbol := color.GreenString("✓")
	for _, result := range buildResults {
		unitLabel := result.Package + " on " + t.Name
		if result.AllowFailure && result.Status != runner.SkippedByRule {
			unitLabel += " (allowed)"
		}
		detail := strings.TrimSpace(textfmt.SanitizeText(result.Detail))
		switch result.Status {
		case runner.Built:
			builtCount++
		case runner.SkippedByRule:
			w.writeLine(color.YellowString("not built "), unitLabel, ": ", detail)
		case runner.ToolkitMissing:
			w.writeLine(color.RedString("not built "), unitLabel, ": ", detail)
			statusSymbol = color.RedString("✖")
		case runner.SetupFailed:
			packageCount--
			fallthrough
		case runner.BuildFailed:
			w.writeLine(color.RedString("FAIL "), unitLabel, "\n", detail)
			statusSymbol = color.RedString("✖")
		}
	}
	summary := fmt.Sprint(builtCount, " of ", textfmt.FormatCount(packageCount, "package"), " built")
	w.writeLine(statusSymbol, " ", t.Name, "  ", summary, "  ", textfmt.FormatFaint("-tags "+strings.Join(t.Tags, ",")))
}
