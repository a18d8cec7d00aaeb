package runner

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/fsutil"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/pipeline/target"
	"github.com/gpurun/gpurun/internal/store/history"
)

// This file saves a run's options and restores them for a later run with --failed.

// describeRun returns the history record that restoreOptions needs, without the run's failures. planned is nil if the
// run has no plan yet.
func (s *Session) describeRun(planned *PlannedRun) history.Run {
	options := s.options
	flags := options.Plan.Args
	if planned != nil {
		flags = planned.GoFlags
	}
	run := history.Run{
		ID: s.runID, Targets: options.Targets, GoFlags: flags.WithoutOutputFlags().WithoutFlags("C").FormatFlags(),
		Labels: lists.SortUnique(options.Plan.IncludeLabels, options.Plan.OnlyLabels), Sanitize: options.Plan.Sanitize,
		TestTimeout: options.Plan.TestTimeout, Seed: options.dataSeed, ShuffleSeed: options.Seed,
		Isolate: options.Plan.Isolate, Split: options.Plan.Split, NoShare: options.Plan.NoShare,
		JobsPerDevice: options.Plan.JobsPerDevice, FailFlaky: options.Plan.FailFlaky,
	}
	if planned != nil {
		run.Platforms = map[string]string{}
		for _, t := range target.FilterActive(planned.Plan.Targets) {
			run.Platforms[t.Name] = t.HashPlatform()
		}
		if run.IsAutomaticCPUOnly = target.IsAutomaticCPUOnly(planned.Plan.Targets); run.IsAutomaticCPUOnly {
			run.Targets = target.ListExclusions(planned.Plan.Targets)
		}
	}
	if options.ConfigPath != "" {
		run.ConfigPath = fsutil.JoinIfRelative(options.WorkDir, options.ConfigPath)
	}
	// The later run may start in another directory of the project. A bundle's patterns do not depend on the working
	// directory.
	run.Packages = options.Plan.Args.Packages
	if options.BundlePath == "" {
		run.Packages = lists.Map(options.Plan.Args.Patterns(), func(pattern string) string {
			if gocmd.IsLocalPattern(pattern) || strings.HasSuffix(pattern, ".go") {
				return fsutil.JoinIfRelative(options.WorkDir, pattern)
			}
			return pattern
		})
	}
	return run
}

// restoreOptions fills the unset fields of options from the runs in outcomes, which have open failures.
func restoreOptions(options Options, outcomes history.Outcomes) (Options, error) {
	if len(outcomes.Runs) == 0 && !outcomes.HasFinishedRun {
		return options, errors.New("--failed: there is no earlier run of this project in the cache")
	}
	if len(outcomes.Runs) == 0 {
		return options, nil
	}
	mergedRun := history.MergeRuns(outcomes.Runs)
	options.Targets = options.Targets.Override(mergedRun.Targets)
	flags, err := gocmd.ParseArgs(mergedRun.GoFlags)
	options.Plan.Args = flags.Append(options.Plan.Args)
	// Packages with no failure are still compiled, since a fix to one package can break another.
	if len(options.Plan.Args.Packages) == 0 {
		options.Plan.Args.Packages = mergedRun.Packages
		// A package that has since been removed must not prevent the others from running.
		existingPackages := slices.DeleteFunc(slices.Clone(mergedRun.Packages), isPathRemoved)
		if len(existingPackages) > 0 {
			options.Plan.Args.Packages = existingPackages
		}
	}
	if !options.HasExplicitSeed {
		options.dataSeed, options.Seed = mergedRun.Seed, mergedRun.GetShuffleSeed()
	}
	options.Plan.Sanitize = cmp.Or(options.Plan.Sanitize, mergedRun.Sanitize)
	options.Plan.IncludeLabels = slices.Concat(options.Plan.IncludeLabels, mergedRun.Labels)
	options.Plan.TestTimeout = cmp.Or(options.Plan.TestTimeout, mergedRun.TestTimeout)
	options.Plan.IsStrict = options.Plan.IsStrict ||
		slices.ContainsFunc(mergedRun.Failures, history.Failure.IsDueToStrict)
	options.Plan.Isolate = options.Plan.Isolate || mergedRun.Isolate
	options.Plan.Split = options.Plan.Split || mergedRun.Split
	options.Plan.NoShare = options.Plan.NoShare || mergedRun.NoShare
	options.Plan.JobsPerDevice = cmp.Or(options.Plan.JobsPerDevice, mergedRun.JobsPerDevice)
	options.Plan.FailFlaky = options.Plan.FailFlaky || mergedRun.FailFlaky
	options.ConfigPath = cmp.Or(options.ConfigPath, mergedRun.ConfigPath)
	return options, err
}

// listFailuresToRepeat returns the open failures on the targets that the command line allows. deferredFailures are
// those from a run whose options conflict with a later run's.
func (s *Session) listFailuresToRepeat() (repeatedFailures, deferredFailures []history.Failure) {
	mergedRun, currentRun := history.MergeRuns(s.loadHistory().Runs), s.describeRun(nil)
	currentRun.IsAutomaticCPUOnly = mergedRun.IsAutomaticCPUOnly
	for _, earlierRun := range s.loadHistory().Runs {
		isReproducibleByTarget := map[string]bool{}
		for _, failure := range earlierRun.Failures {
			if failure.Target != "" && (!s.options.Targets.IsAllowed(failure.Target) || !s.hasTarget(failure.Target)) {
				continue
			}
			if _, isKnown := isReproducibleByTarget[failure.Target]; !isKnown {
				isReproducibleByTarget[failure.Target] = mergedRun.CanReproduce(failure, earlierRun) ||
					currentRun.CanReproduce(failure, earlierRun)
			}
			if isReproducibleByTarget[failure.Target] {
				repeatedFailures = append(repeatedFailures, failure)
			} else {
				deferredFailures = append(deferredFailures, failure)
			}
		}
	}
	return repeatedFailures, deferredFailures
}

func (s *Session) hasTarget(name string) bool {
	return slices.Contains(s.Config.ListTargetNames(), name)
}

// isPathRemoved reports whether pattern is an absolute path or pattern whose base file or directory does not exist.
func isPathRemoved(pattern string) bool {
	path, _, hasWildcard := strings.Cut(pattern, "...")
	if hasWildcard {
		path = filepath.Dir(path)
	}
	_, err := os.Stat(path)
	return filepath.IsAbs(pattern) && errors.Is(err, fs.ErrNotExist)
}
