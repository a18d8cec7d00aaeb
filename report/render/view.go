// Package render formats a finished report as the terminal banner and summary, JUnit XML, GitHub annotations, a GitHub
// step summary, or HTML.
//
// It serves the gpurun command and is not a supported API: it may change in any release.
package render

import (
	"cmp"
	"strings"
	"sync"

	"github.com/gpurun/gpurun/internal/base/textfmt"
	"github.com/gpurun/gpurun/report"
)

// A View is a report together with the derived data that several formats use.
type View struct {
	*report.Report
	// Verbose includes the output of passing tests in the formats that otherwise omit it.
	Verbose bool

	packages        map[string]report.Package
	unexecutedTests []report.ExcludedTest
	uncomparedSets  []report.UncomparedSet
	// isPropagated is the set of parent tests whose outcome only repeats a subtest's.
	isPropagated map[*report.Result]bool
	// countedResults holds the results that are included in the totals.
	countedResults   []*report.Result
	getFailureGroups func() []*failureGroup
	// discardedAttempts holds the ignored failures and skips of each result that has any.
	discardedAttempts map[*report.Result][]report.Attempt
}

// New returns a View of r. r.Results must not change afterward, but errors and notes may be added.
func New(r *report.Report) *View {
	v := &View{
		Report: r, packages: r.IndexPackages(), unexecutedTests: findUnexecutedTests(r),
		uncomparedSets: r.ListUncomparedSets(),
	}
	v.isPropagated = findPropagatedResults(r.Results)
	v.countedResults = v.selectCountedResults()
	v.discardedAttempts = findDiscardedAttempts(r.Results)
	v.getFailureGroups = sync.OnceValue(v.groupFailures)
	return v
}

// formatTestLabel returns the display name of test in pkg, such as "./blas TestGemm".
func (r *View) formatTestLabel(pkg, test string) string {
	name := cmp.Or(r.packages[pkg].Dir, pkg)
	if name == "." && test != "" {
		name = ""
	}
	return textfmt.SanitizeLine(strings.TrimSpace(name+" "+test), textfmt.MaxNameWidth)
}
