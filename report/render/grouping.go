package render

// This file groups failures that have the same message. Grouping is a text heuristic, so it affects only presentation.

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/textfmt"
	"github.com/gpurun/gpurun/internal/gotool/testoutput"
	"github.com/gpurun/gpurun/report"
)

// A failureGroup holds the tests whose failures have the same signature.
type failureGroup struct{ tests []*failedTest }

// A failedTest is a test or package, with those of its failures that belong to one failureGroup.
type failedTest struct {
	report.TestKey
	failures []*report.Result
	// passingTargets lists the targets on which the test passed.
	passingTargets []string
}

// getFirstFailure returns the failure whose message is printed for the group.
func (g *failureGroup) getFirstFailure() *report.Result { return g.tests[0].failures[0] }

// isBuildErrorSource reports whether t is the package that failed to compile, and not one of its importers, according
// to the "# path" header of the build output.
func (t *failedTest) isBuildErrorSource() bool {
	heading, _, _ := strings.Cut(t.failures[0].DecidingAttempt().Output, "\n")
	return t.Test == "" && (heading == "# "+t.Package || strings.HasPrefix(heading, "# "+t.Package+" ["))
}

// groupFailures returns the groups that fail the run first, and otherwise orders them by package.
func (r *View) groupFailures() []*failureGroup {
	failures := lists.Filter(r.Results, func(result *report.Result) bool {
		return result.Outcome == report.Fail && !r.isPropagated[result]
	})
	if len(failures) == 0 {
		return nil
	}
	slices.SortStableFunc(failures, func(a, b *report.Result) int { return strings.Compare(a.Package, b.Package) })
	type failedTestKey struct {
		group *failureGroup
		test  report.TestKey
	}
	var groups []*failureGroup
	groupsBySignature := map[string]*failureGroup{}
	testsByKey := map[failedTestKey]*failedTest{}
	entriesByTest := map[report.TestKey][]*failedTest{}
	for _, result := range lists.MoveMatchesToFront(failures, r.FailsRun) {
		signature := computeSignature(result)
		if groupsBySignature[signature] == nil {
			groupsBySignature[signature] = &failureGroup{}
			groups = append(groups, groupsBySignature[signature])
		}
		key := failedTestKey{group: groupsBySignature[signature], test: result.TestKey()}
		if testsByKey[key] == nil {
			testsByKey[key] = &failedTest{TestKey: key.test}
			key.group.tests = append(key.group.tests, testsByKey[key])
			entriesByTest[key.test] = append(entriesByTest[key.test], testsByKey[key])
		}
		testsByKey[key].failures = append(testsByKey[key].failures, result)
	}
	for _, group := range groups {
		group.tests = lists.MoveMatchesToFront(group.tests, (*failedTest).isBuildErrorSource)
	}
	for _, result := range r.Results {
		if result.Outcome == report.Pass {
			for _, test := range entriesByTest[result.TestKey()] {
				test.passingTargets = append(test.passingTargets, result.Target)
			}
		}
	}
	return groups
}

var (
	locationPrefixPattern = regexp.MustCompile(`^\s*[^\s:]+\.\w+:\d+(:\d+)?: ?`)
	// testifyLocationPattern matches a testify line that holds the test name or a source location.
	testifyLocationPattern = regexp.MustCompile(`^\s*(Test: +\t|(Error Trace:\s+)?\S+\.go:\d+$)`)
	// buildContextPattern matches a line in which go or a C compiler prints the package, file or source line of an
	// error.
	buildContextPattern = regexp.MustCompile(`^(# |\s*\d* \||In file included from |\s+from \S+:\d+)`)
	// processSpecificPattern matches the parts of crash, race and linker output that vary between processes.
	processSpecificPattern = regexp.MustCompile(
		`(addr|pc|PC)=0x\w+| m=\d+|at 0x\w+ by goroutine \d+|^Goroutine \d+|go-(link-|build)\d+`)
)

// computeSignature returns the grouping key of a failure. It strips source locations, and keeps every number that the
// test printed.
func computeSignature(result *report.Result) string {
	attempt := result.DecidingAttempt()
	output := attempt.Output
	message, stacks := cutStacks(output)
	isPackage := result.Test == ""
	isToolOutput := isPackage || stacks != "" || testoutput.HasRaceError(output)
	// Exclude log messages, such as a seed. A crash or a race is described outside ErrorOutput.
	if attempt.ErrorOutput != "" && !isToolOutput && !textfmt.HasTruncationMarker(attempt.ErrorOutput) {
		message = attempt.ErrorOutput
	}
	signature := []string{result.Reason}
	for line := range strings.Lines(message) {
		line = strings.TrimSuffix(line, "\n")
		if isPackage && (buildContextPattern.MatchString(line) || isLinkCommand(line)) {
			continue
		}
		if strings.Contains(line, "\t") && testifyLocationPattern.MatchString(line) || testoutput.IsMeasurement(line) {
			continue
		}
		if isToolOutput {
			line = processSpecificPattern.ReplaceAllString(line, "")
		}
		signature = append(signature, line[len(locationPrefixPattern.FindString(line)):])
	}
	if isPackage {
		// A missing header is reported once per file that includes it.
		signature = lists.RemoveDuplicates(signature)
	}
	return strings.Join(append(signature, findCrashLocation(stacks, result.Package)), "\n")
}

// formatGroupTitle returns the name of the only test in group, or else the test and package counts.
func (r *View) formatGroupTitle(group *failureGroup) string {
	if len(group.tests) == 1 {
		return r.formatTestLabel(group.tests[0].Package, group.tests[0].Test)
	}
	packageCount := len(lists.Filter(group.tests, func(test *failedTest) bool { return test.Test == "" }))
	switch testCount := len(group.tests) - packageCount; {
	case packageCount == 0:
		return textfmt.FormatCount(testCount, "test")
	case testCount > 0:
		return textfmt.FormatCount(testCount, "test") + " and " + textfmt.FormatCount(packageCount, "package")
	}
	return textfmt.FormatCount(packageCount, "package")
}

// describeFailingTargets returns text such as "fails on cuda, cpu" or, for one test, "fails 4 of 20 on cuda".
func (r *View) describeFailingTargets(group *failureGroup) string {
	if len(group.tests) > 1 {
		return "fail with the same error on " + strings.Join(r.listFailingTargets(group.tests...), ", ")
	}
	if rates := r.formatFailureRates(group.tests[0]); rates != "" {
		return rates
	}
	return "fails on " + strings.Join(r.listFailingTargets(group.tests...), ", ")
}

func (r *View) listFailingTargets(tests ...*failedTest) []string {
	var targets []string
	for _, test := range tests {
		targets = lists.AppendUnique(targets, lists.Map(test.failures, r.formatTarget)...)
	}
	return targets
}

func (r *View) formatTarget(result *report.Result) string {
	if r.IsAllowedFailure(result) {
		return result.Target + " (allowed)"
	}
	return result.Target
}

// formatFailureRates returns the failure rate of test on each target, or "" if it ran only once.
func (r *View) formatFailureRates(test *failedTest) string {
	hasFailureRate := func(result *report.Result) bool { return result.FormatFailureRate() != "" }
	if !slices.ContainsFunc(test.failures, hasFailureRate) {
		return ""
	}
	return strings.Join(lists.Map(test.failures, func(result *report.Result) string {
		return cmp.Or(result.FormatFailureRate(), "fails") + " on " + r.formatTarget(result)
	}), ", ")
}

// listPassingTargets returns the targets on which every test in g passed.
func (g *failureGroup) listPassingTargets() []string {
	return lists.Filter(g.tests[0].passingTargets, func(target string) bool {
		return !slices.ContainsFunc(g.tests, func(test *failedTest) bool {
			return !slices.Contains(test.passingTargets, target)
		})
	})
}

// formatTestNames returns the name of each test in group, with its failure rates or, if they differ from the group's,
// its targets. Only the first test of a package includes the package name.
func (r *View) formatTestNames(group *failureGroup) []string {
	targetCount := len(r.listFailingTargets(group.tests...))
	names := make([]string, len(group.tests))
	for i, test := range group.tests {
		names[i] = r.formatTestLabel(test.Package, test.Test)
		if i > 0 && test.Package == group.tests[i-1].Package && test.Test != "" {
			names[i] = textfmt.SanitizeLine(test.Test, textfmt.MaxNameWidth)
		}
		if rates := r.formatFailureRates(test); rates != "" {
			names[i] += " (" + rates + ")"
		} else if targets := r.listFailingTargets(test); len(targets) < targetCount {
			names[i] += " (" + strings.Join(targets, ", ") + ")"
		}
	}
	return names
}
