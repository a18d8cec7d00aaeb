package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gpurun/gpurun/internal/base/fsutil"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/pipeline/bundle"
)

// commandLineOnlyFlags are the flags that a profile must not set. Most of them determine which config or profile is
// read.
var commandLineOnlyFlags = []string{"profile", "config", "bundle", "help", "version"}

// applyProfile sets, from the selected profile, the flags that the command line does not set.
func (a *app) applyProfile(command *cobra.Command) error {
	name := strings.ToLower(strings.TrimSpace(cmp.Or(a.selection.profile, os.Getenv("GPURUN_PROFILE"))))
	cfg, _ := a.loadProfileConfig()
	if cfg == nil {
		// The session also reads the config, and reports the error.
		return nil
	}
	_, defaultProfileErr := cfg.LookupProfile(config.DefaultProfile)
	a.options.HasProfile = name != "" || defaultProfileErr == nil
	if name == config.NoProfile || !a.options.HasProfile {
		return nil
	}
	profile, err := cfg.LookupProfile(cmp.Or(name, config.DefaultProfile))
	if err != nil {
		return err
	}
	if err := a.applyProfileArgs(command, profile, cfg); err != nil {
		return fmt.Errorf("%s: profile %s: %w", profile.Source, profile.Name, err)
	}
	return nil
}

func (a *app) loadProfileConfig() (*config.Config, error) {
	options := a.options
	switch {
	case options.ConfigPath != "":
		return config.Load(options.ConfigPath, options.WorkDir)
	case options.BundlePath == "":
		return config.Find(options.WorkDir)
	}
	testBundle, err := bundle.Open(bundle.Options{Path: options.BundlePath})
	if err != nil {
		return nil, err
	}
	defer testBundle.Release()
	// The bundle is not unpacked yet, so WorkDir substitutes for its project directory.
	return config.Parse(testBundle.Config.Path, options.WorkDir, []byte(testBundle.Config.Text))
}

func (a *app) applyProfileArgs(command *cobra.Command, profile config.Profile, cfg *config.Config) error {
	runFlags := command.Root().Flags()
	gpurunArgs, goArgs, err := separateFlags(runFlags, profile.Args)
	if err != nil {
		return err
	}
	args, err := gocmd.ParseArgs(goArgs)
	if err != nil {
		return err
	}
	if args.Get("C") != "" {
		return errors.New("-C belongs on the command line")
	}
	// Keep the earlier run's test selection, since the profile's selection could omit its failures.
	isFailedRerun := a.options.Plan.FailedOnly && a.selection.profile == ""

	for _, arg := range gpurunArgs {
		name, value, hasValue := gocmd.SplitFlag(arg)
		flag := command.Flags().Lookup(name)
		group := getFlagGroup(runFlags.Lookup(name))
		switch {
		case slices.Contains(commandLineOnlyFlags, name):
			return fmt.Errorf("--%s belongs on the command line", name)
		case flag == nil || getFlagGroup(flag) != group:
			// A profile has the root command's flags. A subcommand ignores those that it does not share.
		case isFailedRerun && group == selectionGroup:
		case name == "targets":
			a.selection.profileTargets = append(a.selection.profileTargets, value)
		case slices.Contains(a.commandLine.names, name):
		case hasValue:
			err = cmp.Or(err, command.Flags().Set(name, value))
		default:
			err = cmp.Or(err, command.Flags().Set(name, flag.NoOptDefVal))
		}
	}
	if isFailedRerun {
		return err
	}
	options := &a.options
	options.Plan.Args = args.Append(options.Plan.Args)
	if len(options.Plan.Args.Packages) == 0 {
		options.Plan.Args.Packages = lists.Map(args.Packages, func(pattern string) string {
			if !gocmd.IsLocalPattern(pattern) {
				return pattern
			}
			return gocmd.FormatLocalPattern(options.WorkDir, fsutil.JoinIfRelative(cfg.Dir, pattern))
		})
	}
	return err
}
