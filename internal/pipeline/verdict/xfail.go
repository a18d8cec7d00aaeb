package verdict

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/gotool/testoutput"
	"github.com/gpurun/gpurun/internal/testenv"
	"github.com/gpurun/gpurun/report"
)

// This file applies xfail and must_run.
//
// A failed subtest fails its parents, and the output does not show whether a parent also failed independently. So when
// a subtest fails as expected, the test is rerun without it, and that run determines the verdicts of the parents.

// detectXFailMark checks whether line was logged by gputest.XFail. It runs on the stream, because stored output may be
// truncated.
func (r *record) detectXFailMark(test *testoutput.Test, line []byte) {
	prefix, isMark := bytes.CutSuffix(bytes.TrimRight(line, "\r\n"), []byte(testenv.XFailMarker))
	switch {
	case !isMark || !bytes.HasSuffix(prefix, []byte(" "+test.Name)):
	case test.Parent == nil:
		r.XFail = true
	case r.xfailMarkedNames == nil:
		r.xfailMarkedNames = map[string]bool{test.Name: true}
	default:
		r.xfailMarkedNames[test.Name] = true
	}
}

// matchesRule reports whether one of patterns matches the named subtest itself. A pattern also matches a name with more
// levels, unless the matched prefix is another subtest: "^f16$" matches "f16/batched" only if there is no "f16".
func (r *record) matchesRule(patterns []gocmd.SubtestPattern, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern gocmd.SubtestPattern) bool {
		if !pattern.Matches(name) {
			return false
		}
		prefixes := listNamePrefixes(name)
		matchedPrefix := prefixes[len(prefixes)-1-len(pattern)]
		return matchedPrefix == name || !r.hasResult(matchedPrefix)
	})
}

// expectsSubtestsToFail is false if the top-level test is xfail, since that includes its subtests.
func (r *record) expectsSubtestsToFail() bool {
	return !r.XFail && len(r.XFailSubtests)+len(r.xfailMarkedNames) > 0
}

// findXFailRoot returns the outermost xfail subtest among name and its ancestors, or "".
func (r *record) findXFailRoot(name string) string {
	if !r.expectsSubtestsToFail() {
		return ""
	}
	for _, ancestorName := range slices.Backward(append([]string{name}, r.listAncestors(name)...)) {
		if r.xfailMarkedNames[ancestorName] || r.matchesRule(r.XFailSubtests, ancestorName) {
			return ancestorName
		}
	}
	return ""
}

// isKnownFailure reports whether a failure of the named subtest is expected. A crash is never expected.
func (r *record) isKnownFailure(name string) bool {
	rootName := r.findXFailRoot(name)
	return rootName != "" && !r.crashedNames[rootName]
}

// ignoreParentFailures is called after a run has been recorded. It ignores the failures of the ancestors of a known
// failure, unless they have another failed subtest, and schedules a rerun of the test.
func (p *process) ignoreParentFailures(r *record, root *testoutput.Test, hasFailed func(*testoutput.Test) bool) {
	if !r.expectsSubtestsToFail() {
		return
	}
	var knownFailures []*testoutput.Test
	hasKnownFailure := map[*testoutput.Test]bool{}
	hasOtherFailure := map[*testoutput.Test]bool{}
	// Subtests follow their parent in the list.
	for _, test := range slices.Backward(root.Subtests) {
		switch {
		case !hasFailed(test):
		case r.isKnownFailure(test.Name):
			hasKnownFailure[test.Parent] = true
			if r.findXFailRoot(test.Name) == test.Name {
				knownFailures = append(knownFailures, test)
			}
		case hasKnownFailure[test] && !hasOtherFailure[test]:
			hasKnownFailure[test.Parent] = true
		default:
			hasOtherFailure[test.Parent] = true
		}
	}
	if len(knownFailures) == 0 || !p.prepareParentRun(r, knownFailures) {
		return
	}
	for parent := range hasKnownFailure {
		if !hasOtherFailure[parent] && !r.isKnownFailure(parent.Name) {
			attempts := r.getMutableResult(parent.Name).Attempts
			attempts[len(attempts)-1].Ignored = true
			attempts[len(attempts)-1].Reason = NewReason(HasKnownFailingSubtest)
			r.parentHadOutput = r.parentHadOutput || parent.Output.Len() > 0
			r.needsResume = true
		}
	}
}

// prepareParentRun makes a later run of r skip knownFailures, and reports whether it can.
func (p *process) prepareParentRun(r *record, knownFailures []*testoutput.Test) bool {
	if !r.isPending {
		return false
	}
	if p.stopReason.Is(StoppedAfterFailure) {
		// With -failfast, each known failure would need a separate process, so the next run disables it to find them
		// all.
		r.ignoresFailFast, r.needsResume, r.needsOwnProcess = true, true, true
		return true
	}
	wasSkipped := map[string]bool{}
	for _, name := range p.batch.SubtestFilter.SkippedNames {
		wasSkipped[name] = true
	}
	// If a skipped subtest ran, TestMain has changed the flags, and another run would have the same result.
	if slices.ContainsFunc(knownFailures, func(test *testoutput.Test) bool { return wasSkipped[test.Name] }) {
		return false
	}
	// If the patterns did not skip a known failure, the test uses an older version of gputest.
	mayUseExpectations := r.knownFailures == nil
	names := lists.RemoveDuplicates(slices.Concat(r.knownFailures, lists.Map(knownFailures, getName)))
	return r.setKnownFailures(names, mayUseExpectations)
}

// applyExpectations applies xfail and must_run to results, in which the top-level test is first.
func (r *record) applyExpectations(results []Result) {
	// A crash is never an expected failure.
	expectsFailure := r.XFail && !r.crashed
	if expectsFailure && results[0].Outcome == report.Pass {
		r.handleUnexpectedPass(&results[0])
		return
	}
	var failedNames []string
	missingSubtests := r.findMissingSubtests()
	for i := range results {
		result := &results[i]
		switch {
		case result.Outcome == report.Fail && (expectsFailure || r.isKnownFailure(result.Test)):
			result.setOutcome(report.XFail, &Reason{Kind: KnownFailure, Detail: r.findRuleReasons(result.Test).XFail})
		case result.Outcome == report.Pass && r.findXFailRoot(result.Test) == result.Test:
			r.handleUnexpectedPass(result)
			if result.Outcome == report.Fail {
				failedNames = append(failedNames, result.Test)
			}
		case result.Outcome == report.Skip && r.isMustRun(result.Test):
			ruleReason := r.findRuleReasons(result.Test).MustRun
			result.setOutcome(report.Fail, &Reason{Kind: MustRunWasSkipped, Detail: ruleReason, Cause: result.Reason})
			failedNames = append(failedNames, result.Test)
		case missingSubtests[result.Test] != nil:
			result.setOutcome(report.Fail, r.newMissingSubtestReason(missingSubtests[result.Test], result.Reason))
			failedNames = append(failedNames, result.Test)
		}
	}
	for _, name := range failedNames {
		for _, ancestor := range r.listAncestors(name) {
			results[r.indexByName[ancestor]].Outcome = report.Fail
		}
	}
}

// withMustRun reports whether must_run applies to the named test, or to one of its ancestors.
func (r *record) isMustRun(name string) bool {
	matches := func(name string) bool { return r.matchesRule(r.MustRunSubtests, name) }
	return r.MustRun || matches(name) || slices.ContainsFunc(r.listAncestors(name), matches)
}

// findMissingSubtests maps each test that was skipped before it ran a required subtest to the pattern of that subtest.
func (r *record) findMissingSubtests() map[string]gocmd.SubtestPattern {
	missingSubtests := map[string]gocmd.SubtestPattern{}
	for _, pattern := range r.RequiredSubtests {
		hasMatchBelow := map[string]bool{}
		for _, result := range r.results {
			if pattern.Matches(result.Test) {
				for _, prefix := range listNamePrefixes(result.Test) {
					hasMatchBelow[prefix] = true
				}
			}
		}
		for _, result := range r.results {
			if result.Outcome == report.Skip && !hasMatchBelow[result.Test] && pattern.MayMatchDescendant(result.Test) {
				missingSubtests[result.Test] = pattern
			}
		}
	}
	return missingSubtests
}

func (r *record) newMissingSubtestReason(pattern gocmd.SubtestPattern, skipReason *Reason) *Reason {
	reasons, _ := lists.Find(r.SubtestReasons, func(s SubtestReasons) bool {
		return s.Pattern.String() == pattern.String()
	})
	return &Reason{
		Kind: RequiredSubtestNotRun, Test: pattern.FormatSubtestName(r.Name), Detail: reasons.MustRun,
		Cause: skipReason,
	}
}

// findRuleReasons returns the reasons of the innermost rules that apply to the named test or to its ancestors.
func (r *record) findRuleReasons(name string) RuleReasons {
	reasons := r.RuleReasons
	for _, ancestorName := range slices.Backward(append([]string{name}, r.listAncestors(name)...)) {
		for _, subtests := range r.SubtestReasons {
			if r.matchesRule([]gocmd.SubtestPattern{subtests.Pattern}, ancestorName) {
				reasons.XFail = cmp.Or(subtests.XFail, reasons.XFail)
				reasons.MustRun = cmp.Or(subtests.MustRun, reasons.MustRun)
			}
		}
	}
	return reasons
}

// handleUnexpectedPass fails an xfail test that passed, unless a later comparison may still fail it.
func (r *record) handleUnexpectedPass(result *Result) {
	ruleReason := r.findRuleReasons(result.Test).XFail
	if r.IsCompared {
		result.ExpectsFailure, result.XFailReason = true, ruleReason
	} else {
		result.setOutcome(report.Fail, &Reason{Kind: UnexpectedPass, Detail: ruleReason})
	}
}

// appendExcludedResults appends r.ExcludedResults to results, if the top-level test ran.
func (r *record) appendExcludedResults(results []Result) []Result {
	if !results[0].Outcome.WasExecuted() {
		return results
	}
	for _, excludedResult := range r.ExcludedResults {
		if r.hasResult(excludedResult.Test) {
			// TestMain has changed the flags, so the subtest ran and has a real result.
			continue
		}
		results = append(results, excludedResult)
		if excludedResult.Outcome == report.Fail {
			results[0].Outcome = report.Fail
		}
	}
	return results
}

// NewRuleSkipResult returns the result of a test that is excluded by a rule. It is a failure if mustRun is true.
func NewRuleSkipResult(testName string, mustRun bool, mustRunReason, message string) Result {
	reason := &Reason{Kind: Verbatim, Detail: message}
	if mustRun {
		reason = &Reason{Kind: MustRunWasSkipped, Detail: mustRunReason, Cause: reason}
		return Result{Test: testName, Outcome: report.Fail, Reason: reason}
	}
	return Result{Test: testName, Outcome: report.Skip, Reason: reason}
}
