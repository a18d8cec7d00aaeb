package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/fatih/color"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/proc"
	"github.com/gpurun/gpurun/internal/base/suggest"
	"github.com/gpurun/gpurun/internal/base/textfmt"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/pipeline/catalog"
	"github.com/gpurun/gpurun/runner"
)

// An app holds the state of one gpurun invocation.
type app struct {
	stdout, stderr  *os.File
	signals         *signalHandler
	options         runner.Options
	selection       selectionFlags
	outputs         outputFlags
	commandLine     commandLineFlags
	previousOutputs previousOutputs
	// command is the running command.
	command *cobra.Command
	// session is nil until a command opens it. It is closed when the command returns.
	session *runner.Session
	// tempCacheDir is the temporary cache used on a host with no persistent cache directory, or "".
	tempCacheDir string
}

func (a *app) openProject(ctx context.Context) (err error) {
	a.session, err = runner.Open(ctx, a.options)
	return err
}

func (a *app) openHost(ctx context.Context) (err error) {
	a.session, err = runner.OpenHost(ctx, a.options)
	return err
}

// createPlan opens the project and plans a run for build or list, which write no report.
func (a *app) createPlan(
	ctx context.Context, makePlan func(*runner.Session, context.Context) (*runner.PlannedRun, error),
) (*runner.PlannedRun, error) {
	if err := a.reserveOutputs(a.listGpurunOutputs()); err != nil {
		return nil, err
	}
	if err := a.openProject(ctx); err != nil {
		return nil, err
	}
	planned, err := makePlan(a.session, ctx)
	if err == nil && !a.options.Plan.BuildOnly {
		err = a.checkOutputs(a.listTargetProfiles(planned.Plan.Targets))
	}
	if err != nil {
		return nil, err
	}
	a.previousOutputs.discard()
	return planned, nil
}

func (a *app) printNotice(text string) {
	_, _ = fmt.Fprintln(a.stderr, color.YellowString("gpurun:"), strings.TrimSpace(textfmt.SanitizeText(text)))
}

// goFlagsAnnotation marks the commands that accept go test flags.
const goFlagsAnnotation = "takes go test flags"

func (a *app) execute(ctx context.Context, args []string) error {
	root := a.newRootCommand()
	root.SilenceErrors = true
	root.SilenceUsage = true
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.AddCommand(a.newProbeCommand(), a.newListCommand(), a.newExecCommand(), a.newBuildCommand(),
		a.newMergeCommand(), a.newBisectCommand(), a.newInitCommand(), a.newCleanCommand(), a.newVersionCommand())
	for _, command := range root.Commands() {
		if _, acceptsGoFlags := command.Annotations[goFlagsAnnotation]; !acceptsGoFlags {
			a.addChdirFlag(command)
		}
	}
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	root.SetUsageFunc(printUsage)

	args, flagErr := escapeGoFlags(root, moveSubcommandToFront(root, args))
	root.PersistentPreRunE = func(command *cobra.Command, _ []string) error {
		a.command = command
		// Returning the error from here lets --help take precedence over it.
		return flagErr
	}
	root.SetArgs(args)
	command, err := root.ExecuteContextC(ctx)
	a.session.Close()
	if restoreErr := a.previousOutputs.close(isUsageError(ctx, err)); restoreErr != nil {
		a.printNotice("cannot restore a previous output file: " + restoreErr.Error())
	}
	if a.tempCacheDir != "" {
		proc.RemoveTree(a.tempCacheDir)
	}
	return addSuggestion(command, err)
}

// moveSubcommandToFront rewrites "-C dir list" as "list -C dir".
func moveSubcommandToFront(root *cobra.Command, args []string) []string {
	if len(args) == 0 {
		return args
	}
	name, _, hasValue := gocmd.SplitFlag(args[0])
	commandIndex := 2
	if hasValue {
		commandIndex = 1
	}
	isNamedCommand := func(command *cobra.Command) bool { return command.Name() == args[commandIndex] }
	if name != "C" || commandIndex >= len(args) || !slices.ContainsFunc(root.Commands(), isNamedCommand) {
		return args
	}
	return slices.Concat(args[commandIndex:commandIndex+1], args[:commandIndex], args[commandIndex+1:])
}

// escapeGoFlags moves every argument that is not a gpurun flag after "--". Otherwise Cobra would parse "-race" as four
// short flags, and "-run list" as a command.
func escapeGoFlags(root *cobra.Command, args []string) ([]string, error) {
	if len(args) > 0 && strings.HasPrefix(args[0], cobra.ShellCompRequestCmd) {
		return args, nil
	}
	command := root
	var subcommandArgs []string
	for _, subcommand := range root.Commands() {
		if len(args) > 0 && subcommand.Name() == args[0] {
			command = subcommand
			subcommandArgs = args[:1]
		}
	}
	if _, acceptsGoFlags := command.Annotations[goFlagsAnnotation]; !acceptsGoFlags {
		return args, nil
	}
	command.InitDefaultHelpFlag()
	gpurunArgs, goArgs, err := separateFlags(command.Flags(), args[len(subcommandArgs):])
	return slices.Concat(subcommandArgs, gpurunArgs, []string{"--"}, goArgs), err
}

// separateFlags splits args into the gpurun flags defined in flags, and the remaining arguments. It continues after an
// error, and returns the first one.
func separateFlags(flags *pflag.FlagSet, args []string) (gpurunArgs, goArgs []string, err error) {
	for i := 0; i < len(args); i++ {
		arg := args[i]
		name, value, hasValue := gocmd.SplitFlag(arg)
		var flag *pflag.Flag
		if strings.HasPrefix(arg, "--") || name == "help" {
			flag = flags.Lookup(name)
		} else if len(name) == 1 {
			flag = flags.ShorthandLookup(name)
		}
		hasNext := i+1 < len(args)
		switch {
		case arg == "--":
			return gpurunArgs, append(goArgs, args[i+1:]...), err
		case name == "args":
			return gpurunArgs, append(goArgs, args[i:]...), err
		case flag == nil && gocmd.TakesValue(arg) && hasNext:
			i++
			goArgs = append(goArgs, arg, args[i])
		case flag == nil && strings.HasPrefix(arg, "--") && !gocmd.IsFlag(name):
			err = cmp.Or(err, newUnknownFlagError(flags, name))
		case flag == nil:
			goArgs = append(goArgs, arg)
		case hasValue:
			gpurunArgs = append(gpurunArgs, "--"+flag.Name+"="+value)
		case flag.NoOptDefVal != "":
			gpurunArgs = append(gpurunArgs, "--"+flag.Name)
		case hasNext:
			i++
			gpurunArgs = append(gpurunArgs, "--"+flag.Name+"="+args[i])
		default:
			err = cmp.Or(err, fmt.Errorf("flag %s needs a value", arg))
		}
	}
	return gpurunArgs, goArgs, err
}

func listGpurunFlagNames(flags *pflag.FlagSet) []string {
	var names []string
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Name != "C" {
			names = append(names, "--"+flag.Name)
		}
	})
	return names
}

// findNearestFlag returns the gpurun or go test flag most similar to misspelledFlag, or "".
func findNearestFlag(flags *pflag.FlagSet, misspelledFlag string) string {
	names := append(listGpurunFlagNames(flags), gocmd.ListFlagNames()...)
	trimDashes := func(name string) string { return strings.TrimLeft(name, "-") }
	trimmedNames := lists.Map(names, trimDashes)
	nearestName := suggest.FindNearestName(trimDashes(misspelledFlag), trimmedNames)
	if index := slices.Index(trimmedNames, nearestName); index >= 0 {
		return names[index]
	}
	return ""
}

func newUnknownFlagError(flags *pflag.FlagSet, name string) error {
	if suggestion := findNearestFlag(flags, name); suggestion != "" {
		return fmt.Errorf("unknown flag --%s; did you mean %s?", name, suggestion)
	}
	return fmt.Errorf("unknown flag --%s; a custom test flag takes one dash, or goes after -args", name)
}

// addSuggestion adds the most similar valid name to an error about an unknown flag, package or command. Only this
// package knows the flag and command names.
func addSuggestion(command *cobra.Command, err error) error {
	gpurunFlagErr, isGpurunFlagErr := errors.AsType[*pflag.NotExistError](err)
	goFlagErr, isGoFlagErr := errors.AsType[*catalog.UnknownFlagError](err)
	packageErr, isPackageErr := errors.AsType[*catalog.UnknownPackageError](err)
	switch {
	case isGpurunFlagErr && gpurunFlagErr.GetSpecifiedShortnames() == "":
		return suggest.NewUnknownNameError("flag", "--"+gpurunFlagErr.GetSpecifiedName(),
			listGpurunFlagNames(command.Flags()))
	case isGoFlagErr:
		if suggestion := findNearestFlag(command.Flags(), goFlagErr.Flag); suggestion != "" {
			return fmt.Errorf("%w; did you mean %s?", err, suggestion)
		}
		return fmt.Errorf("%w: it is not a flag of gpurun or go test, and no package mentions it; "+
			"to pass it to the tests anyway, put it after -args", err)
	case isPackageErr && !strings.ContainsAny(packageErr.Pattern, "/."):
		names := lists.Map(command.Root().Commands(), (*cobra.Command).Name)
		if suggestion := suggest.FindNearestName(packageErr.Pattern, names); suggestion != "" {
			return fmt.Errorf("no package or command %s; did you mean gpurun %s?", packageErr.Pattern, suggestion)
		}
	}
	return err
}
