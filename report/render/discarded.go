package render

// This file lists the failures and skips that gpurun discarded, such as a failure after another test's device fault.

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fatih/color"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/textfmt"
	"github.com/gpurun/gpurun/internal/gotool/testoutput"
	"github.com/gpurun/gpurun/report"
)

// findDiscardedAttempts returns, for each result that has any, the ignored attempts that would have changed its
// outcome. It omits a parent's attempt that only propagates the failure of a subtest.
func findDiscardedAttempts(results []*report.Result) map[*report.Result][]report.Attempt {
	type parentAttempt struct {
		report.ResultKey
		processIndex int
	}
	attemptsByResult := map[*report.Result][]report.Attempt{}
	hasFailedSubtest := map[parentAttempt]bool{}
	// Iterate backward, because a subtest follows its parent in results.
	for _, result := range slices.Backward(results) {
		for _, attempt := range result.Attempts {
			if attempt.Outcome == report.Fail {
				for _, key := range result.ListAncestorKeys() {
					hasFailedSubtest[parentAttempt{key, attempt.ProcessIndex}] = true
				}
			}
			if !attempt.Ignored || !differsFromOutcome(attempt, result.Outcome) {
				continue
			}
			if !hasFailedSubtest[parentAttempt{result.Key(), attempt.ProcessIndex}] || hasDirectErrors(attempt) {
				attemptsByResult[result] = append(attemptsByResult[result], attempt)
			}
		}
	}
	return attemptsByResult
}

func differsFromOutcome(attempt report.Attempt, outcome report.Outcome) bool {
	if attempt.Outcome == report.Fail {
		return outcome != report.Fail && outcome != report.XFail
	}
	return attempt.Outcome == report.Skip && outcome != report.Skip
}

// hasDirectErrors reports whether a parent's failed attempt has a message that may be an error of the parent itself.
func hasDirectErrors(attempt report.Attempt) bool {
	return attempt.ErrorOutput != "" || !attempt.HasOnlyLogs && testoutput.HasLogMessage(attempt.Output)
}

// describeDiscardedAttempt returns text such as "fail, discarded because ...".
func describeDiscardedAttempt(attempt report.Attempt) string {
	return fmt.Sprintf("%s, discarded because %s", attempt.Outcome, attempt.Reason)
}

// listDiscardedEntries returns the first discarded attempt of each result, with its message.
func (r *View) listDiscardedEntries() []reasonEntry {
	var entries []reasonEntry
	for _, result := range r.listResultsWithDiscarded() {
		attempt := r.discardedAttempts[result][0]
		entries = append(entries, reasonEntry{
			label:  r.formatTestLabel(result.Package, result.Test) + " on " + result.Target,
			reason: describeDiscardedAttempt(attempt) + ": " + findMessage(attempt),
		})
	}
	return entries
}

func (r *View) listResultsWithDiscarded() []*report.Result {
	return lists.Filter(r.Results, func(result *report.Result) bool { return len(r.discardedAttempts[result]) > 0 })
}

// writeDiscardedAttempts writes the first discarded attempt of each result. Identical attempts of several tests share
// one entry.
func (s *summaryWriter) writeDiscardedAttempts() {
	type entry struct{ target, description, message string }
	var entries []entry
	labels := map[entry][]string{}
	for _, result := range s.listResultsWithDiscarded() {
		attempt := s.discardedAttempts[result][0]
		key := entry{
			target: result.Target, description: describeDiscardedAttempt(attempt), message: findMessage(attempt),
		}
		if labels[key] == nil {
			entries = append(entries, key)
		}
		labels[key] = append(labels[key], s.formatTestLabel(result.Package, result.Test))
	}
	if len(entries) == 0 {
		return
	}
	s.writeLine("\n", color.YellowString("Discarded attempts"))
	for _, e := range entries[:min(len(entries), maxListedEntries)] {
		subject := labels[e][0]
		if omittedCount := len(labels[e]) - 1; omittedCount > 0 {
			subject += fmt.Sprintf(" and %d more", omittedCount)
		}
		description := textfmt.SanitizeLine("on "+e.target+": "+e.description, textfmt.MaxMessageWidth)
		s.writeLine("  ", subject, "  ", description)
		s.writeLine("  ", textfmt.FormatFaint("│ "), e.message)
	}
	if omittedCount := len(entries) - maxListedEntries; omittedCount > 0 {
		s.writeLine("  ", textfmt.FormatFaint(fmt.Sprintf("and %d more; %s", omittedCount, fullListHint)))
	}
}

// formatDiscardedAttempts returns the discarded attempts of result with their output, for JUnit.
func (r *View) formatDiscardedAttempts(result *report.Result) string {
	var text strings.Builder
	for _, attempt := range r.discardedAttempts[result] {
		fmt.Fprintf(&text, "gpurun: %s\n", describeDiscardedAttempt(attempt))
		if attempt.Output != "" {
			text.WriteString(textfmt.EnsureTrailingNewline(attempt.Output))
		}
	}
	return text.String()
}
