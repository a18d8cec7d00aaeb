package agree

// This file converts value mismatches to outcomes, as if the test had called t.Error.

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/textfmt"
	"github.com/gpurun/gpurun/internal/compare/values"
	"github.com/gpurun/gpurun/internal/pipeline/verdict"
	"github.com/gpurun/gpurun/report"
)

// describeDifference summarizes the mismatches in stats, or returns "" if the tolerance allows them.
func describeDifference(set values.Set, stats values.Comparison) string {
	if stats.IsWithinTolerance() {
		return ""
	}
	text := fmt.Sprintf("has %d of %d values beyond Tolerance%v", stats.MismatchCount, set.Count, set.Tolerance)
	if stats.NonFiniteCount > 0 {
		text += fmt.Sprintf(", %d of them with a NaN or an infinity", stats.NonFiniteCount)
	}
	return text
}

// maxDescribedSets limits the value sets described in the output of one failure. The report stores all of them.
const maxDescribedSets = 20

// recordFailure marks the sample's first mismatched attempt as failed, and returns the text appended to its output.
func (s sample) recordFailure(mismatchedSets []*report.ValueSet, referenceTarget string) string {
	var text strings.Builder
	runCounts := map[string]int{}
	for _, v := range mismatchedSets {
		runCounts[v.Name]++
		if runCounts[v.Name] == 1 && len(runCounts) <= maxDescribedSets {
			text.WriteString(formatMismatch(v, s.result.Target))
		}
		if rate := &s.result.FailureRate; rate.RunCount > 0 {
			rate.FailureCount = min(rate.RunCount, max(rate.FailureCount, runCounts[v.Name]))
		}
	}
	if len(runCounts) > maxDescribedSets {
		fmt.Fprintf(&text, "    and %d more names differ\n", len(runCounts)-maxDescribedSets)
	}
	attempt := s.attempts[slices.IndexFunc(s.attempts, (*report.Attempt).HasValueMismatch)]
	attempt.Outcome = report.Fail
	attempt.Reason = "its values differ from " + referenceTarget + "'s"
	attempt.Output = textfmt.EnsureTrailingNewline(attempt.Output) + text.String()
	return text.String()
}

// formatMismatch formats v.Difference like a message of package testing.
func formatMismatch(v *report.ValueSet, target string) string {
	name := textfmt.SanitizeLine(v.Name, textfmt.MaxNameWidth)
	text := "    " + strings.TrimPrefix(v.CallSite+": ", ": ") + name + " " + v.Difference + "\n"
	stats := v.Comparison
	if stats == nil {
		return text
	}
	text += fmt.Sprintf("        worst: %s[%d] is %s on %s, and %s on %s\n",
		name, stats.WorstIndex, stats.ActualValue, target, stats.ReferenceValue, v.ReferenceTarget)
	if stats.MaxAbsError > 0 {
		text += "        largest error: " + stats.FormatMaxErrors() + "\n"
	}
	return text
}

// applyDifferences fails each result in mismatchOutput and its ancestors, unless an xfail applies. It then fails each
// xfail test that has neither a mismatch nor an uncompared set.
func applyDifferences(results []*report.Result, mismatchOutput map[*report.Result]string) {
	resultsByKey := make(map[report.ResultKey]*report.Result, len(results))
	for _, result := range results {
		resultsByKey[result.Key()] = result
	}
	listWithAncestors := func(result *report.Result) []*report.Result {
		chain := []*report.Result{result}
		for _, key := range result.ListAncestorKeys() {
			if ancestor := resultsByKey[key]; ancestor != nil {
				chain = append(chain, ancestor)
			}
		}
		return chain
	}
	expectsFailure := func(result *report.Result) bool { return result.ExpectsFailure }

	for _, result := range results {
		if mismatchOutput[result] == "" {
			continue
		}
		chain := listWithAncestors(result)
		if index := slices.IndexFunc(chain, expectsFailure); index >= 0 {
			reason := &verdict.Reason{Kind: verdict.KnownFailure, Detail: chain[index].XFailReason}
			markXFail(chain[:index+1], reason.String())
		} else {
			markFailed(chain, result.DecidingAttempt().Reason)
		}
	}

	hasUncomparedValues := map[*report.Result]bool{}
	for result, v := range report.AllValueSets(results...) {
		if v.NotComparedReason != "" {
			for _, ancestor := range listWithAncestors(result) {
				hasUncomparedValues[ancestor] = true
			}
		}
	}
	for _, result := range results {
		if result.ExpectsFailure && result.Outcome == report.Pass && !hasUncomparedValues[result] {
			reason := &verdict.Reason{Kind: verdict.UnexpectedPass, Detail: result.XFailReason}
			markFailed(listWithAncestors(result), reason.String())
		}
	}
}

// markFailed fails chain[0] with reason, and its ancestors chain[1:].
func markFailed(chain []*report.Result, reason string) {
	for _, result := range chain {
		// An ancestor that is already XFail for another reason also tolerates this failure.
		if result.Outcome == report.XFail {
			markXFail(chain[:slices.Index(chain, result)], result.Reason)
			return
		}
	}
	for _, result := range chain {
		if result.Outcome != report.Fail {
			result.Outcome = report.Fail
			result.Reason = ""
		}
		rate := &result.FailureRate
		rate.FailureCount = min(rate.RunCount, max(rate.FailureCount, chain[0].FailureRate.FailureCount))
	}
	chain[0].Reason = reason
}

func markXFail(chain []*report.Result, reason string) {
	for _, result := range chain {
		if result.Outcome != report.Fail {
			result.Outcome = report.XFail
			result.Reason = reason
		}
	}
}
