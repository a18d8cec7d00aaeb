package main

import (
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/config/expr"
	"github.com/gpurun/gpurun/internal/device/backend"
)

// selectionFlags holds the raw values of the flags that must be parsed or combined before they become options.
type selectionFlags struct {
	targets, includeLabels, onlyLabels []string
	shard, timingsPath                 string
	profile, dir, stress               string
	profileTargets                     []string
	isWatchMode                        bool
}

func (a *app) addConfigFlag(flags *pflag.FlagSet) {
	flags.StringVar(&a.options.ConfigPath, "config", "",
		"read the config `FILE` instead of the nearest "+config.FileName)
}

func (a *app) addTargetFlags(command *cobra.Command) {
	command.Annotations = map[string]string{goFlagsAnnotation: ""}
	addFlagGroup(command, selectionGroup, func(flags *pflag.FlagSet) {
		flags.StringArrayVar(&a.selection.targets, "targets", nil,
			"select the comma-separated targets `NAMES`: cuda is required, cuda? is optional, and -cuda is excluded")
		flags.StringVar(&a.selection.profile, "profile", "", "apply the flags of the config's profile `NAME`")
		a.addConfigFlag(flags)
	})
	aliasTargetFlag(command, "targets")
}

// addHostFlags adds --target and --config to a command that uses a single target and accepts no go test flags.
func (a *app) addHostFlags(command *cobra.Command, targetUsage string) {
	command.Flags().StringArrayVar(&a.selection.targets, "target", nil, targetUsage)
	a.addConfigFlag(command.Flags())
	aliasTargetFlag(command, "target")
}

// addChdirFlag adds the go command's -C flag to a command that accepts no other go flag.
func (a *app) addChdirFlag(command *cobra.Command) {
	command.Flags().StringVarP(&a.selection.dir, "C", "C", "", "change to the directory `DIR` first")
	command.Flags().Lookup("C").Hidden = true
}

// aliasTargetFlag makes --target and --targets the same flag, which the help shows as canonicalName.
func aliasTargetFlag(command *cobra.Command, canonicalName string) {
	command.Flags().SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		if name == "target" || name == "targets" {
			name = canonicalName
		}
		return pflag.NormalizedName(name)
	})
	registerCompletions(command, canonicalName, backend.ListNames())
}

// addPlanFlags adds the flags that affect the plan or its execution.
func (a *app) addPlanFlags(command *cobra.Command) {
	options := &a.options
	a.addTargetFlags(command)
	addFlagGroup(command, selectionGroup, func(flags *pflag.FlagSet) {
		flags.StringArrayVar(&a.selection.includeLabels, "include", nil, "also run the tests with the opt-in `LABEL`")
		flags.StringArrayVar(&a.selection.onlyLabels, "only", nil, "run only the tests with `LABEL`")
		flags.BoolVar(&options.Plan.FailedOnly, "failed", false,
			"run only the tests that failed and have not passed since")
		flags.BoolVar(&options.Plan.ChangedOnly, "changed", false,
			"run only the packages whose inputs changed since they last passed on this host")
		flags.StringVar(&a.selection.shard, "shard", "",
			"run only the shard `I/N`; the value auto reads it from the CI system's environment variables")
		flags.StringVar(&a.selection.timingsPath, "timings", "",
			"schedule and shard the tests by their durations in the JSON `REPORT`")
		flags.StringVar(&options.BundlePath, "bundle", "",
			"run the bundle `FILE` from gpurun build -o, which needs no Go toolchain or source")
	})
	addFlagGroup(command, executionGroup, func(flags *pflag.FlagSet) {
		flags.IntVar(&options.MaxJobs, "jobs", 0,
			"run at most `N` concurrent processes (default: one per CPU, and one per device)")
		flags.IntVar(&options.Plan.JobsPerDevice, "jobs-per-device", 0,
			"let `N` processes share a device (default: the value of -p, limited by free device memory)")
		flags.IntVar(&options.Plan.MaxRetryCount, "retries", 0,
			"retry a failed test up to `N` times, each time in a new process")
		flags.BoolVar(&options.Plan.FailFlaky, "fail-flaky", false, "fail a test that passed only on a retry")
		flags.StringVar(&a.selection.stress, "stress", "",
			"repeat the run in new processes, `N` times or for a duration such as 5m, and report failure rates")
		flags.DurationVar(&options.Plan.TestTimeout, "test-timeout", 0,
			"stop and fail any test that runs longer than `DURATION`")
		flags.BoolVar(&options.Plan.Isolate, "isolate", false, "run each test in a separate process")
		flags.BoolVar(&options.Plan.Split, "split", false,
			"distribute each package's tests across processes and devices")
		flags.BoolVar(&options.Plan.NoShare, "no-share", false,
			"build and run each package separately for each target, even if it does not depend on the target")
		flags.StringVar(&options.Plan.Sanitize, "sanitize", "",
			"run the tests under the sanitizer `TOOL`: "+strings.Join(expr.Sanitizers, ", "))
		flags.Uint64Var(&options.Seed, "seed", 0,
			"seed gputest's random data with `N` (default: a hash of the module path, varied per --stress round)")
		flags.DurationVar(&options.SlowThreshold, "slow-after", time.Minute,
			"report any test that is still running after `DURATION`")
		flags.DurationVar(&options.DeviceWaitTimeout, "device-wait", time.Minute,
			"wait up to `DURATION` for external processes to release device memory")
	})
	registerCompletions(command, "sanitize", expr.Sanitizers)
}
