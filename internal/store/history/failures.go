package history

// This file defines the unresolved failures, and the conditions under which a run can reproduce them.

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/device/backend"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
)

// A Failure identifies work that did not succeed. An empty field matches every target, package or test.
type Failure struct{ Target, Package, Test string }

// Key returns the failure's key in a stored map.
func (f Failure) Key() string { return FormatUnitKey(f.Target, f.Package) + " " + f.Test }

// TopLevel returns the failure of the top-level test that a subtest belongs to.
func (f Failure) TopLevel() Failure {
	f.Test, _, _ = strings.Cut(f.Test, "/")
	return f
}

// IsDueToStrict reports whether f is a test that no target ran, or a target on which no process used a device.
func (f Failure) IsDueToStrict() bool {
	return f.Target == "" && f.Test != "" || f.Target != "" && f.Package == ""
}

// A Run holds the unresolved failures of one run, and the options that --failed needs to repeat them.
type Run struct {
	// ID changes when the run finishes, so that a concurrent run cannot confuse the final failures with the pending
	// failures that it loaded earlier.
	ID       string
	Failures []Failure
	// Targets and Packages are those that were named explicitly.
	Targets, Packages []string
	// GoFlags includes the flags in GOFLAGS.
	GoFlags                 []string
	Labels                  []string
	Sanitize                string
	TestTimeout             time.Duration
	Seed                    uint64
	ConfigPath              string
	JobsPerDevice           int
	FailFlaky               bool
	Isolate, Split, NoShare bool
	// ShuffleSeed seeds -shuffle=on, and Seed seeds gputest's random data. If ShuffleSeed is 0, Seed applies to both.
	ShuffleSeed uint64 `json:",omitempty"`
	// IsAutomaticCPUOnly is true for an automatic run with no device target, in which the cpu target hides no device.
	IsAutomaticCPUOnly bool `json:"IsPlain"`
	// Platforms maps each target's name to a digest of its platform and device models.
	Platforms map[string]string `json:",omitempty"`
	// OrderDependentDigests maps the Key of each failed test that ran after other tests to its package's content
	// digest.
	OrderDependentDigests map[string]string `json:"CodeAfterOthers,omitempty"`
}

func (r Run) parseFlags() gocmd.Args {
	// GoFlags was validated before it was stored.
	args, _ := gocmd.ParseArgs(r.GoFlags)
	return args
}

var (
	// filterFlags can exclude a test.
	filterFlags = []string{"run", "skip", "short"}
	// detectorFlags can reveal more failures, and mask none.
	detectorFlags = []string{"race", "msan", "asan", "shuffle", "cover", "covermode", "coverpkg", "vet"}
	// neutralFlags do not affect whether a test fails, or are compared separately.
	neutralFlags = []string{
		"timeout", "count", "failfast", "p", "v", "json", "x", "a", "work", "fullpath", "benchmem", "artifacts",
		"trimpath", "mod", "modcacherw", "buildvcs",
	}
)

// describeExactFlags returns a canonical form of the flags that can mask a failure both when added and when removed,
// such as -tags, -cpu and custom test flags. It is equal for command lines that differ only in order and repetition.
func describeExactFlags(args gocmd.Args) string {
	parts := slices.Concat(lists.SortUnique(args.Tags()), []string{""},
		args.CustomFlags, args.VerbatimArgs, []string{""})
	var flags []string
	for _, flag := range args.WithoutFlags(slices.Concat(filterFlags, detectorFlags, neutralFlags)...).Flags {
		if flag.Name != "tags" {
			flags = append(flags, flag.Name+"="+args.Get(flag.Name))
		}
	}
	return strings.Join(append(parts, lists.SortUnique(flags)...), "\x00")
}

// HasSamePlatform reports whether the target of failure has the same platform and device models as in earlierRun.
func (r Run) HasSamePlatform(failure Failure, earlierRun Run) bool {
	earlierPlatform, isKnown := earlierRun.Platforms[failure.Target]
	return !isKnown || r.Platforms[failure.Target] == earlierPlatform
}

// CanReproduce reports whether the options of r can reproduce a failure of earlierRun, provided that r runs the test.
func (r Run) CanReproduce(failure Failure, earlierRun Run) bool {
	currentArgs, earlierArgs := r.parseFlags(), earlierRun.parseFlags()
	isChanged := func(name string) bool { return currentArgs.Get(name) != earlierArgs.Get(name) }
	isDropped := func(name string) bool { return earlierArgs.Get(name) != "" && isChanged(name) }
	filtersSubtests := func(name string) bool {
		pattern, _ := gocmd.ParseTestPattern(currentArgs.Get(name))
		return pattern.HasSubtestLevels() && isChanged(name)
	}
	return describeExactFlags(currentArgs) == describeExactFlags(earlierArgs) &&
		!slices.ContainsFunc(detectorFlags, isDropped) &&
		!slices.ContainsFunc([]string{"run", "skip"}, filtersSubtests) &&
		(earlierArgs.GetBool("short") || !currentArgs.GetBool("short")) &&
		currentArgs.GetInt("count", 1) >= max(1, earlierArgs.GetInt("count", 1)) &&
		containsAll(r.Labels, earlierRun.Labels) &&
		(earlierRun.Sanitize == "" || r.Sanitize == earlierRun.Sanitize) && (r.FailFlaky || !earlierRun.FailFlaky) &&
		r.Isolate == earlierRun.Isolate && r.Split == earlierRun.Split && r.JobsPerDevice == earlierRun.JobsPerDevice &&
		r.ConfigPath == earlierRun.ConfigPath && (failure.Target != backend.CPU ||
		r.IsAutomaticCPUOnly == earlierRun.IsAutomaticCPUOnly)
}

func containsAll(items, requiredItems []string) bool {
	return !slices.ContainsFunc(requiredItems, func(item string) bool { return !slices.Contains(items, item) })
}

// HasLongerTimeout reports whether r has a longer package or test timeout than earlierRun.
func (r Run) HasLongerTimeout(earlierRun Run) bool {
	isLonger := func(timeout, earlierTimeout time.Duration) bool {
		return cmp.Or(timeout, math.MaxInt64) > cmp.Or(earlierTimeout, math.MaxInt64)
	}
	return isLonger(r.parseFlags().Timeout(), earlierRun.parseFlags().Timeout()) ||
		isLonger(r.TestTimeout, earlierRun.TestTimeout)
}

// HasSameSeed reports whether r has the same random data and test order as earlierRun. usesSeed is true if the package
// imports gputest.
func (r Run) HasSameSeed(earlierRun Run, usesSeed bool) bool {
	return (r.Seed == earlierRun.Seed || !usesSeed) &&
		(r.GetShuffleSeed() == earlierRun.GetShuffleSeed() || earlierRun.parseFlags().Get("shuffle") != "on")
}

// GetShuffleSeed returns the seed of -shuffle=on.
func (r Run) GetShuffleSeed() uint64 { return cmp.Or(r.ShuffleSeed, r.Seed) }

// SelectsSuperset reports whether -run and -skip of r select every top-level test that those of earlierRun selected.
func (r Run) SelectsSuperset(earlierRun Run) bool {
	currentArgs, earlierArgs := r.parseFlags(), earlierRun.parseFlags()
	return !slices.ContainsFunc([]string{"run", "skip"}, func(name string) bool {
		return currentArgs.Get(name) != "" && currentArgs.Get(name) != earlierArgs.Get(name)
	})
}

// MergeRuns returns one run with the failures of runs, which are ordered oldest first. Its options can reproduce the
// failures of the latest run, and of each other run that does not conflict with it.
func MergeRuns(runs []Run) Run {
	if len(runs) == 0 {
		return Run{}
	}
	mergedRun := runs[len(runs)-1]
	hasOtherTargets := false
	for _, earlierRun := range slices.Backward(runs[:len(runs)-1]) {
		mergedRun.Failures = slices.Concat(earlierRun.Failures, mergedRun.Failures)
		mergedRun.GoFlags = mergeFlags(earlierRun.parseFlags(), mergedRun.parseFlags())
		mergedRun.Labels = lists.SortUnique(earlierRun.Labels, mergedRun.Labels)
		mergedRun.Sanitize = cmp.Or(mergedRun.Sanitize, earlierRun.Sanitize)
		mergedRun.TestTimeout = cmp.Or(mergedRun.TestTimeout, earlierRun.TestTimeout)
		mergedRun.FailFlaky = mergedRun.FailFlaky || earlierRun.FailFlaky
		// An empty Packages means all packages of a bundle.
		if len(mergedRun.Packages) > 0 && len(earlierRun.Packages) > 0 {
			mergedRun.Packages = lists.RemoveDuplicates(slices.Concat(earlierRun.Packages, mergedRun.Packages))
		} else {
			mergedRun.Packages = nil
		}
		hasOtherTargets = hasOtherTargets || !slices.Equal(mergedRun.Targets, earlierRun.Targets)
	}
	mergedRun.Failures = lists.RemoveDuplicates(mergedRun.Failures)
	targets := lists.RemoveDuplicates(lists.Map(mergedRun.Failures, func(failure Failure) string {
		return failure.Target
	}))
	switch {
	case !hasOtherTargets, mergedRun.IsAutomaticCPUOnly && slices.Equal(targets, []string{backend.CPU}):
	case slices.Contains(targets, ""):
		// A failure applies to every target, so the targets are selected automatically.
		mergedRun.Targets = nil
	default:
		mergedRun.Targets = targets
		mergedRun.IsAutomaticCPUOnly = false
	}
	return mergedRun
}

// mergeFlags adds to laterArgs the flags of earlierArgs that cannot mask a failure, and removes each filter flag on
// which they differ.
func mergeFlags(earlierArgs, laterArgs gocmd.Args) []string {
	mergedArgs := laterArgs
	retainedArgs := earlierArgs.WithOnlyFlags(slices.Concat(detectorFlags, neutralFlags)...)
	mergedArgs.Flags = slices.Concat(retainedArgs.Flags, laterArgs.Flags)
	for _, name := range filterFlags {
		if earlierArgs.Get(name) != laterArgs.Get(name) {
			mergedArgs = mergedArgs.WithoutFlags(name)
		}
	}
	return mergedArgs.FormatFlags()
}
