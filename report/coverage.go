package report

import (
	"fmt"
	"strings"

	"github.com/gpurun/gpurun/internal/gotool/coverage"
)

// Coverage is the statement coverage, aggregated over all targets and processes.
type Coverage struct {
	StatementCount int  `json:"statements"`
	CoveredCount   int  `json:"covered"`
	IsIncomplete   bool `json:"incomplete,omitempty"`
	// Profile is the coverage profile in the go command's text format. Merge needs it to aggregate coverage.
	Profile string `json:"profile,omitempty"`
}

// NewCoverage returns the totals and the text of profile.
func NewCoverage(profile *coverage.Profile, isIncomplete bool) *Coverage {
	var text strings.Builder
	_ = profile.Write(&text)
	statementCount, coveredCount := profile.CountStatements()
	return &Coverage{
		StatementCount: statementCount, CoveredCount: coveredCount, IsIncomplete: isIncomplete, Profile: text.String(),
	}
}

// String formats the coverage as go test does.
func (c *Coverage) String() string {
	text := fmt.Sprintf("coverage: %.1f%% of statements", 100*float64(c.CoveredCount)/float64(max(1, c.StatementCount)))
	if c.IsIncomplete {
		text += " (incomplete: a process crashed, a skipped package does not build, or a merged run has no profile)"
	}
	return text
}

// MergeCoverage sets r.Coverage to the union of the profiles in reports. Percentages alone cannot be aggregated.
func (r *Report) MergeCoverage(reports []NamedReport) {
	if len(reports) == 1 {
		r.Coverage = reports[0].Coverage
		return
	}
	var mergedProfile coverage.Profile
	isIncomplete := false
	for _, source := range reports {
		if source.Coverage == nil || source.Coverage.Profile == "" {
			isIncomplete = isIncomplete || len(source.Processes) > 0
			continue
		}
		profile := coverage.Parse([]byte(source.Coverage.Profile))
		if conflictingFile := mergedProfile.FindConflictingFile(profile); conflictingFile != "" {
			r.Notes = append(r.Notes, fmt.Sprintf("coverage of %s is omitted: its blocks for %s differ; "+
				"use the same source code and Go version on every host", source.Name, conflictingFile))
			isIncomplete = true
			continue
		}
		mergedProfile.Add(profile)
		isIncomplete = isIncomplete || source.Coverage.IsIncomplete
	}
	if !mergedProfile.IsEmpty() {
		r.Coverage = NewCoverage(&mergedProfile, isIncomplete)
	}
}
