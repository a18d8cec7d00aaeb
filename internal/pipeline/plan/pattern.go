package plan

// This file detects a -run pattern that matches nothing, with which a run would pass without running a test.

import (
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/suggest"
	"github.com/gpurun/gpurun/internal/pipeline/target"
	"github.com/gpurun/gpurun/report"
)

// reportUnmatchedPattern adds a note if -run matches no test. It must be called before applyFilters. It adds none with
// -bench or -fuzz, where a pattern that matches nothing is the usual way to exclude tests.
func (p *Plan) reportUnmatchedPattern(in Input) {
	activeTargets := target.FilterActive(p.Targets)
	if len(activeTargets) == 0 || in.BuildOnly || in.Args.IsBenchmarkOrFuzz() {
		return
	}
	patternText := activeTargets[0].Args.Get("run")
	pattern := ParseSelection(activeTargets[0].Args).Run
	hasTests := func(u *Unit) bool { return len(u.Tests) > 0 }
	if patternText == "" || slices.ContainsFunc(p.Units, hasTests) {
		return
	}
	var names []string
	for _, source := range in.Catalog.Sources {
		for _, test := range source.Tests {
			names = append(names, test.Name)
		}
	}
	if !slices.ContainsFunc(names, pattern.MatchesTopLevel) {
		topLevelPattern, _, _ := strings.Cut(patternText, "/")
		suggestion := suggest.FindNearestName(strings.Trim(topLevelPattern, "^$"), names)
		p.Notes = append(p.Notes, Note{Kind: NoMatch, Subject: patternText, Suggestion: suggestion})
	}
}

// CheckSubtestPattern returns a note if -run has subtest levels, all results passed, and none of them matches the full
// pattern. That is known only after the run, and only if the plan is neither sharded nor filtered.
func (p *Plan) CheckSubtestPattern(results []*report.Result) (note Note, isUnmatched bool) {
	if len(results) == 0 || p.Shard != nil || p.UnselectedCount > 0 {
		return Note{}, false
	}
	args := p.Units[0].Target.Args
	pattern := ParseSelection(args).Run
	isMatchOrNonPassing := func(result *report.Result) bool {
		return result.Outcome != report.Pass || pattern.MatchesFullName(result.Test)
	}
	if !pattern.HasSubtestLevels() || args.IsBenchmarkOrFuzz() || slices.ContainsFunc(results, isMatchOrNonPassing) {
		return Note{}, false
	}
	return Note{Kind: NoSubtestMatch, Subject: args.Get("run")}, true
}
