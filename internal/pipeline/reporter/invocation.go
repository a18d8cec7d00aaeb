package reporter

import (
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/pipeline/plan"
	"github.com/gpurun/gpurun/internal/pipeline/target"
)

// An Invocation holds the options with which gpurun was invoked.
type Invocation struct {
	plan.Options
	ConfigPath, BundlePath string
	// HasProfile is true if an invocation with the same config and environment would apply a profile.
	HasProfile bool
	// InheritedFlags holds the parsed GOFLAGS.
	InheritedFlags gocmd.Args
}

// listRerunFlags returns the flags that a rerun command needs to reproduce a failure.
func (inv Invocation) listRerunFlags(targets []*target.Target) []string {
	var flags []string
	addFlag := func(name, value string) {
		if value != "" {
			flags = append(flags, "--"+name+"="+value)
		}
	}
	addFlag("config", inv.ConfigPath)
	addFlag("bundle", inv.BundlePath)
	if inv.HasProfile {
		// The profile's options are listed explicitly below, and a different profile could exclude the test.
		addFlag("profile", config.NoProfile)
	}
	addFlag("targets", strings.Join(target.ListExclusions(targets), ","))
	addFlag("include", strings.Join(slices.Concat(inv.IncludeLabels, inv.OnlyLabels), ","))
	addFlag("sanitize", inv.Sanitize)
	if inv.TestTimeout > 0 {
		addFlag("test-timeout", inv.TestTimeout.String())
	}
	if inv.Isolate {
		flags = append(flags, "--isolate")
	}
	// The rerun may happen on a host with a different GOFLAGS.
	args := inv.InheritedFlags.WithOnlyFlags("race", "msan", "asan", "tags", "short", "cpu", "gcflags").Append(inv.Args)
	// The value of -shuffle is stored per process, because it can differ between targets.
	return append(flags, args.WithoutOutputFlags().WithoutFlags("run", "bench", "shuffle").FormatFlags()...)
}
