package render

// This file formats the comparison results of gputest.Agree.

import (
	"cmp"
	"fmt"

	"github.com/gpurun/gpurun/internal/base/textfmt"
	"github.com/gpurun/gpurun/report"
)

// formatToleranceUsage formats the ToleranceRatio of v as a percentage. isWithinTolerance(v) must be true.
func formatToleranceUsage(v *report.ValueSet) string {
	percent := 100 * *v.Comparison.ToleranceRatio
	if percent >= 1 {
		return fmt.Sprintf("%.0f%%", percent)
	}
	return fmt.Sprintf("%.1g%%", percent)
}

func isWithinTolerance(v *report.ValueSet) bool {
	return v.Comparison != nil && v.Comparison.IsWithinTolerance()
}

// describeValueSet describes the comparison result of v in one line.
func describeValueSet(v *report.ValueSet) string {
	switch {
	case v.Difference != "":
		return v.Difference
	case v.NotComparedReason != "":
		return "not compared: " + v.NotComparedReason
	case !isWithinTolerance(v):
		return textfmt.FormatCount(int(v.Count), "value") + ", the reference for the other targets"
	case v.Comparison.IsAllNaN:
		return "verifies nothing: all values are NaN, as on " + v.ReferenceTarget
	case v.Comparison.MaxAbsError == 0:
		return "equal to " + v.ReferenceTarget + "'s"
	}
	return fmt.Sprintf("agrees with %s%s, and used %s of Tolerance%v; largest error: %s",
		v.ReferenceTarget, formatOutlierClause(v.Comparison.MismatchCount), formatToleranceUsage(v), v.Tolerance,
		v.Comparison.FormatMaxErrors())
}

// formatOutlierClause describes the mismatches that MaxMismatchRate allowed, or returns "" if outlierCount is 0.
func formatOutlierClause(outlierCount int64) string {
	if outlierCount == 0 {
		return ""
	}
	return " except for " + textfmt.FormatCount(int(outlierCount), "allowed outlier")
}

// A labeledSet is a value set with the result that it belongs to.
type labeledSet struct {
	*report.ValueSet
	result *report.Result
}

func (r *View) formatSetLabel(set labeledSet) string {
	return r.formatTestLabel(set.result.Package, set.result.Test) + " " + set.Name
}

// A comparisonStats aggregates one target's comparisons with the reference target.
type comparisonStats struct {
	matchCount, mismatchCount int
	// outlierCount is the number of mismatched values in the matching sets.
	outlierCount int64
	// worstSet is the matching set with the highest ToleranceRatio.
	worstSet labeledSet
	// allNaNSets count neither as matches nor as mismatches.
	allNaNSets []labeledSet
}

func (a *comparisonStats) add(set labeledSet) {
	switch {
	case set.Difference != "":
		a.mismatchCount++
	case set.Comparison.IsAllNaN:
		a.allNaNSets = append(a.allNaNSets, set)
	default:
		a.matchCount++
		a.outlierCount += set.Comparison.MismatchCount
		if a.matchCount == 1 || compareErrors(set.ValueSet, a.worstSet.ValueSet) > 0 {
			a.worstSet = set
		}
	}
}

// compareErrors orders matching sets by ToleranceRatio. MaxAbsError breaks ties, because the ratio is 0 for any error
// under an infinite tolerance.
func compareErrors(a, b *report.ValueSet) int {
	return cmp.Or(
		cmp.Compare(*a.Comparison.ToleranceRatio, *b.Comparison.ToleranceRatio),
		cmp.Compare(a.Comparison.MaxAbsError, b.Comparison.MaxAbsError),
	)
}

// summarizeComparisons returns one line for each target whose values were compared with the reference target's, and
// one for each target that has all-NaN sets.
func (r *View) summarizeComparisons() []string {
	statsByTarget := map[string]*comparisonStats{}
	for result, v := range report.AllValueSets(r.Results...) {
		if v.Difference == "" && !isWithinTolerance(v) {
			continue
		}
		if statsByTarget[result.Target] == nil {
			statsByTarget[result.Target] = &comparisonStats{}
		}
		statsByTarget[result.Target].add(labeledSet{ValueSet: v, result: result})
	}
	var lines []string
	for _, target := range r.ListActiveTargets() {
		stats := statsByTarget[target]
		if stats == nil {
			continue
		}
		if stats.matchCount+stats.mismatchCount > 0 {
			lines = append(lines, target+" "+r.describeComparisonStats(stats))
		}
		if len(stats.allNaNSets) > 0 {
			lines = append(lines, target+" "+r.describeAllNaNSets(stats.allNaNSets))
		}
	}
	return lines
}

func (r *View) describeAllNaNSets(sets []labeledSet) string {
	label := r.formatSetLabel(sets[0])
	if len(sets) > 1 {
		label += fmt.Sprintf(", and %d more", len(sets)-1)
	}
	return fmt.Sprintf("verified nothing in %s with %s: all values are NaN on both (%s)",
		textfmt.FormatCount(len(sets), "comparison"), r.ReferenceTarget, label)
}

func (r *View) describeComparisonStats(stats *comparisonStats) string {
	totalText := textfmt.FormatCount(stats.matchCount+stats.mismatchCount, "comparison")
	line := fmt.Sprintf("agrees with %s in %s", r.ReferenceTarget, totalText)
	switch {
	case stats.matchCount == 0:
		return fmt.Sprintf("differs from %s in %d of %s", r.ReferenceTarget, stats.mismatchCount, totalText)
	case stats.mismatchCount > 0:
		line = fmt.Sprintf("differs from %s in %d of %s, and agrees in %d",
			r.ReferenceTarget, stats.mismatchCount, totalText, stats.matchCount)
	}
	if stats.worstSet.Comparison.MaxAbsError == 0 && *stats.worstSet.Comparison.ToleranceRatio == 0 {
		return line + ", exactly"
	}
	return fmt.Sprintf("%s%s, using up to %s of the tolerance (%s)", line, formatOutlierClause(stats.outlierCount),
		formatToleranceUsage(stats.worstSet.ValueSet), r.formatSetLabel(stats.worstSet))
}

// formatUncomparedWarning summarizes entries in one line, for the formats that cannot list them.
func formatUncomparedWarning(entries []report.UncomparedSet) string {
	firstEntry := entries[0]
	return fmt.Sprintf("%s of values had no counterpart to compare with, such as %s of %s: %s",
		textfmt.FormatCount(len(entries), "set"), firstEntry.Name, firstEntry.Test, firstEntry.Reason)
}
