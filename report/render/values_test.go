package render

import (
	"slices"
	"strings"
	"testing"

	"github.com/gpurun/gpurun/internal/compare/values"
	"github.com/gpurun/gpurun/report"
)

func TestSummarizeComparisonsCountsEveryValueSet(t *testing.T) {
	newMatchingSet := func(toleranceFraction, maxAbs float64) *report.ValueSet {
		comparison := &values.Comparison{ToleranceRatio: &toleranceFraction, MaxAbsError: maxAbs}
		return &report.ValueSet{Name: "sums", Comparison: comparison}
	}
	exactSet := newMatchingSet(0, 0)
	mismatchedSet := &report.ValueSet{Difference: "has 1 value off", Comparison: &values.Comparison{MismatchCount: 1}}
	wrongLengthSet := &report.ValueSet{Difference: "has length 2"}
	uncomparedSet := &report.ValueSet{NotComparedReason: "the test was skipped on cpu"}
	outlierSet := newMatchingSet(0.75, 9)
	outlierSet.Comparison.MismatchCount = 3
	allNaNSet := newMatchingSet(0, 0)
	allNaNSet.Comparison.IsAllNaN = true
	for want, sets := range map[string][]*report.ValueSet{
		"cuda agrees with cpu in 2 comparisons, exactly": {exactSet, exactSet, uncomparedSet},
		"cuda differs from cpu in 2 of 2 comparisons":    {mismatchedSet, wrongLengthSet},
		"cuda differs from cpu in 2 of 3 comparisons, and agrees in 1, exactly": {
			exactSet, mismatchedSet, wrongLengthSet,
		},
		"cuda agrees with cpu in 3 comparisons, using up to 50% of the tolerance (TestSum sums)": {
			newMatchingSet(0.25, 9), newMatchingSet(0.5, 1), exactSet,
		},
		"cuda agrees with cpu in 2 comparisons except for 6 allowed outliers, using up to 75% of the tolerance " +
			"(TestSum sums)": {outlierSet, outlierSet},
		"cuda verified nothing in 1 comparison with cpu: all values are NaN on both (TestSum sums)": {allNaNSet},
		"cuda agrees with cpu in 1 comparison, exactly\n" +
			"cuda verified nothing in 2 comparisons with cpu: all values are NaN on both (TestSum sums, and 1 more)": {
			allNaNSet, exactSet, allNaNSet,
		},
		"cuda agrees with cpu in 2 comparisons, using up to 0% of the tolerance (TestSum sums)": {
			exactSet, newMatchingSet(0, 1),
		},
	} {
		r := &report.Report{
			ReferenceTarget: "cpu",
			Targets:         []report.Target{{Name: "cuda", IsSelected: true, IsAvailable: true}},
			Packages:        []report.Package{{Path: "m", Dir: "."}},
			Results: []*report.Result{{
				Target: "cuda", Package: "m", Test: "TestSum", Outcome: report.Pass,
				Attempts: []report.Attempt{{Outcome: report.Pass, Values: sets}},
			}},
		}
		if got := New(r).summarizeComparisons(); !slices.Equal(got, strings.Split(want, "\n")) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestDescribeValueSetReportsOutliersAndAllNaN(t *testing.T) {
	for expected, comparison := range map[string]values.Comparison{
		"verifies nothing: all values are NaN, as on cpu": {ToleranceRatio: new(0.0), IsAllNaN: true},
		"agrees with cpu except for 1 allowed outlier, and used 50% of Tolerance{MaxMismatchRate: 0.02}; " +
			"largest error: 3 absolute, against a reference of 0": {
			ToleranceRatio: new(0.5), MismatchCount: 1, MaxAbsError: 3, ZeroReferenceCount: 1,
		},
	} {
		set := &report.ValueSet{
			Tolerance: values.Tolerance{MaxMismatchRate: 0.02}, ReferenceTarget: "cpu", Comparison: &comparison,
		}
		if actual := describeValueSet(set); actual != expected {
			t.Errorf("got %q, expected %q", actual, expected)
		}
	}
}
