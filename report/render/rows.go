package render

// This file arranges the results as a matrix with one row per test.

import (
	"slices"
	"strings"

	"github.com/gpurun/gpurun/report"
)

// A testRow holds the results of one test on all targets.
type testRow struct {
	report.TestKey
	results  []*report.Result
	sortRank int
}

// buildTestRows returns the rows, most severe first. A test that no target builds has a row without results.
func (r *View) buildTestRows() []*testRow {
	var rows []*testRow
	rowsByTest := map[report.TestKey]*testRow{}
	getOrCreateRow := func(key report.TestKey) *testRow {
		if rowsByTest[key] == nil {
			rowsByTest[key] = &testRow{TestKey: key}
			rows = append(rows, rowsByTest[key])
		}
		return rowsByTest[key]
	}
	for _, result := range r.Results {
		row := getOrCreateRow(result.TestKey())
		row.results = append(row.results, result)
	}
	for _, test := range r.ExcludedTests {
		getOrCreateRow(test.TestKey())
	}
	for _, row := range rows {
		row.sortRank = r.computeSortRank(row)
	}
	slices.SortStableFunc(rows, func(a, b *testRow) int {
		if a.sortRank != b.sortRank {
			return a.sortRank - b.sortRank
		}
		return strings.Compare(a.Package, b.Package)
	})
	return rows
}

// computeSortRank returns twice the SeverityRank of the most severe outcome in row. The doubling leaves an odd rank
// directly after Flaky for a test that was skipped on every target.
func (r *View) computeSortRank(row *testRow) int {
	minRank := report.Skip.SeverityRank()
	for _, result := range row.results {
		if r.isPropagated[result] {
			minRank = min(minRank, report.Pass.SeverityRank())
		} else {
			minRank = min(minRank, result.Outcome.SeverityRank())
		}
	}
	if minRank == report.Skip.SeverityRank() {
		return 2*report.Flaky.SeverityRank() + 1
	}
	return 2 * minRank
}
