package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// flagGroupAnnotation is the annotation key for the heading under which the help lists a flag.
const flagGroupAnnotation = "group"

const (
	defaultGroup   = "Flags"
	selectionGroup = "Selection"
	executionGroup = "Execution"
	outputGroup    = "Output"
)

func addFlagGroup(command *cobra.Command, title string, defineFlags func(*pflag.FlagSet)) {
	flags := pflag.NewFlagSet(title, pflag.ContinueOnError)
	flags.SortFlags = false
	defineFlags(flags)
	flags.VisitAll(func(flag *pflag.Flag) { flag.Annotations = map[string][]string{flagGroupAnnotation: {title}} })
	command.Flags().AddFlagSet(flags)
}

func getFlagGroup(flag *pflag.Flag) string {
	if titles := flag.Annotations[flagGroupAnnotation]; len(titles) > 0 {
		return titles[0]
	}
	return defaultGroup
}

func registerCompletions(command *cobra.Command, flag string, values []string) {
	_ = command.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp))
}

// printUsage prints the usage of command, with its flags grouped by heading.
func printUsage(command *cobra.Command) error {
	var text strings.Builder
	fmt.Fprintf(&text, "Usage:\n  %s\n", strings.TrimSuffix(command.UseLine(), " [flags]"))
	if command.Example != "" {
		fmt.Fprintf(&text, "\nExamples:\n%s\n", command.Example)
	}
	if command.HasAvailableSubCommands() {
		text.WriteString("\nCommands:\n")
		for _, subcommand := range command.Commands() {
			if subcommand.IsAvailableCommand() {
				fmt.Fprintf(&text, "  %-11s %s\n", subcommand.Name(), subcommand.Short)
			}
		}
	}
	command.Flags().SortFlags = false
	for _, title := range []string{defaultGroup, selectionGroup, executionGroup, outputGroup} {
		group := pflag.NewFlagSet(title, pflag.ContinueOnError)
		group.SortFlags = false
		command.Flags().VisitAll(func(flag *pflag.Flag) {
			if getFlagGroup(flag) == title && flag.Name != "help" {
				group.AddFlag(flag)
			}
		})
		if group.HasAvailableFlags() {
			// pflag appends booleanSuffix to each boolean flag. Spaces keep the columns aligned without it.
			const booleanSuffix = "[=true|false]"
			padding := strings.Repeat(" ", len(booleanSuffix))
			usages := strings.ReplaceAll(group.FlagUsagesWrapped(100), booleanSuffix, padding)
			fmt.Fprintf(&text, "\n%s:\n%s", title, usages)
		}
	}
	_, err := fmt.Fprint(command.OutOrStdout(), text.String())
	return err
}
