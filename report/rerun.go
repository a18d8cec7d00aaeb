package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/textfmt"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
)

// FormatRerunCommands returns the commands that reproduce failures, which are results of one test in pkg. It returns
// one command per distinct argument list, of which a merged report can have several.
func (r *Report) FormatRerunCommands(failures []*Result, pkg Package) []string {
	var commands []string
	for pendingFailures := failures; len(pendingFailures) > 0; {
		args := r.buildRerunArgs(pendingFailures[0], pkg)
		hasSameArgs := func(result *Result) bool { return slices.Equal(r.buildRerunArgs(result, pkg), args) }
		commands = append(commands, r.formatCommandLine(lists.Filter(pendingFailures, hasSameArgs), args))
		pendingFailures = slices.DeleteFunc(slices.Clone(pendingFailures), hasSameArgs)
	}
	return commands
}

// FormatCommand returns the command that reproduces the run of result's package, with -run set to runPattern.
func (r *Report) FormatCommand(result *Result, runPattern string) string {
	args := r.buildArgs(result, r.IndexPackages()[result.Package], []string{"-run", runPattern})
	return r.formatCommandLine([]*Result{result}, args)
}

func (r *Report) formatCommandLine(results []*Result, args []string) string {
	const maxArgWidth = 1 << 16
	prefixArgs := []string{"gpurun"}
	if !slices.ContainsFunc(results, r.RanOnAutomaticCPU) {
		prefixArgs = append(prefixArgs, "--targets="+strings.Join(r.ListRerunTargets(results...), ","))
	}
	quoteArg := func(arg string) string { return textfmt.QuoteShellArg(textfmt.SanitizeLine(arg, maxArgWidth)) }
	return strings.Join(lists.Map(slices.Concat(prefixArgs, args), quoteArg), " ")
}

// ListRerunTargets returns the targets that must run to reproduce failures.
func (r *Report) ListRerunTargets(failures ...*Result) []string {
	targets := lists.Map(failures, func(result *Result) string { return result.Target })
	if slices.ContainsFunc(failures, needsReference) {
		targets = lists.AppendUnique(targets, r.ReferenceTarget)
	}
	return targets
}

// ListDirectFailures returns the failures in results, except those that have no failed attempt and a failed subtest.
// Such a result failed through its subtest's values, so only the subtest identifies the round and the targets.
func ListDirectFailures(results []*Result) []*Result {
	failures := lists.Filter(results, func(result *Result) bool { return result.Outcome.IsFailure() })
	hasFailedSubtest := map[ResultKey]bool{}
	for _, result := range failures {
		for _, key := range result.ListAncestorKeys() {
			hasFailedSubtest[key] = true
		}
	}
	return lists.Filter(failures, func(result *Result) bool {
		return !hasFailedSubtest[result.Key()] || result.DecidingAttempt().Outcome.IsFailure()
	})
}

// GetFailureSeed returns the seed of gputest's random data in the round in which result failed.
func (r *Report) GetFailureSeed(result *Result) uint64 {
	attempt := result.DecidingAttempt()
	if result.ExpectsFailure && attempt.HasValueMismatch() {
		// The mismatch was expected, so the failure is in a round without one.
		passedAttempt, found := lists.Find(result.Attempts, func(a Attempt) bool { return a.Outcome == Pass })
		if found {
			attempt = passedAttempt
		}
	}
	return r.Host(attempt.HostIndex).GetRoundSeed(attempt.RoundIndex)
}

// needsReference reports whether the failure in result reproduces only if the reference target also runs.
func needsReference(result *Result) bool {
	attempt := result.DecidingAttempt()
	return attempt.HasValueMismatch() || result.ExpectsFailure
}

// buildRerunArgs returns the arguments that reproduce result, except --targets.
func (r *Report) buildRerunArgs(result *Result, pkg Package) []string {
	if result.Package == SetupPackage {
		host := r.Host(result.DecidingAttempt().HostIndex)
		return slices.Concat(host.SelectionFlags, host.Flags)
	}
	selectionFlags := buildSelectionFlags(result.Test)
	if r.DependsOnOtherTests(result) {
		selectionFlags = r.Host(result.DecidingAttempt().HostIndex).SelectionFlags
	}
	return r.buildArgs(result, pkg, selectionFlags)
}

// DependsOnOtherTests reports whether the failure in result is known to depend on other tests of its package.
func (r *Report) DependsOnOtherTests(result *Result) bool {
	attempt := result.DecidingAttempt()
	// A shuffle seed reproduces the order only for the same set of tests.
	needsOtherTests := result.Test == "" || attempt.IsOrderDependent || r.getShuffleSeed(attempt) != ""
	return needsOtherTests && !strings.HasPrefix(result.Test, "Benchmark")
}

func (r *Report) buildArgs(result *Result, pkg Package, selectionFlags []string) []string {
	attempt := result.DecidingAttempt()
	host := r.Host(attempt.HostIndex)
	var args []string
	if pkg.UsesSeed {
		args = append(args, fmt.Sprint("--seed=", r.GetFailureSeed(result)))
	}
	if host.RoundCount > 1 && result.FailureRate.FailureCount < result.FailureRate.RunCount {
		args = append(args, fmt.Sprint("--stress=", host.RoundCount))
	}
	args = append(append(args, selectionFlags...), cmp.Or(pkg.Dir, result.Package))
	shuffleSeed := r.getShuffleSeed(attempt)
	if shuffleSeed != "" && !slices.Contains(host.Flags, "-shuffle="+shuffleSeed) {
		args = append(args, "-shuffle="+shuffleSeed)
	}
	return append(args, host.Flags...)
}

func (r *Report) getShuffleSeed(attempt Attempt) string {
	if attempt.ProcessIndex < 0 || attempt.ProcessIndex >= len(r.Processes) {
		return ""
	}
	return r.Processes[attempt.ProcessIndex].ShuffleSeed
}

// RanOnAutomaticCPU reports whether result is from an automatic run without a device target. Its rerun command must
// omit --targets, because an explicit cpu target hides the devices and the automatic one did not.
func (r *Report) RanOnAutomaticCPU(result *Result) bool {
	target := r.Target(result.Target)
	return target.Backend == "cpu" && target.IsAutomatic && len(r.Host(result.DecidingAttempt().HostIndex).Devices) == 0
}

// buildSelectionFlags returns the go test flags that select only test. If the name is longer than textfmt.MaxNameWidth,
// they select its top-level test.
func buildSelectionFlags(test string) []string {
	if len(test) > textfmt.MaxNameWidth {
		test, _, _ = strings.Cut(test, "/")
	}
	if strings.HasPrefix(test, "Benchmark") {
		return []string{"-run", "^$", "-bench", gocmd.FormatExactPattern(test)}
	}
	return []string{"-run", gocmd.FormatExactPattern(test)}
}
