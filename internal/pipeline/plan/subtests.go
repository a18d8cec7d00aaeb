package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
)

// SubtestSettings are the rule settings for the subtests of one test that match Pattern. Subtest names are not known
// until they run.
type SubtestSettings struct {
	Pattern gocmd.SubtestPattern
	// Skip is the reason that the subtests are excluded on this target, or nil.
	Skip *Skip
	XFailSettings
	MustRun       bool
	MustRunReason string
}

// String returns "" if the rules changed only the parent test's process settings.
func (s SubtestSettings) String() string {
	if s.Skip != nil {
		return fmt.Sprintf("/%s skipped (%s)", s.Pattern, s.Skip)
	}
	settings := s.formatXFailSettings()
	if s.MustRun {
		settings = append(settings, "must_run")
	}
	if len(settings) == 0 {
		return ""
	}
	return fmt.Sprintf("/%s %s", s.Pattern, strings.Join(settings, " and "))
}

// subtestRules are the rules that select a test's subtests with the same pattern.
type subtestRules struct {
	pattern gocmd.SubtestPattern
	rules   []config.Rule
}

func groupSubtestRules(rules []config.Rule, testName string) []subtestRules {
	var groups []subtestRules
	for _, rule := range rules {
		if rule.Tests.MatchesWholeTest(testName) {
			continue
		}
		for _, pattern := range rule.Tests.ListSubtestPatterns(testName) {
			hasSamePattern := func(g subtestRules) bool { return g.pattern.String() == pattern.String() }
			index := slices.IndexFunc(groups, hasSamePattern)
			if index < 0 {
				index = len(groups)
				groups = append(groups, subtestRules{pattern: pattern})
			}
			groups[index].rules = append(groups[index].rules, rule)
		}
	}
	return groups
}

// applySubtestRules returns test with the rules in groups applied. Subtests run in their parent's process, so their
// process and device requirements are added to the parent's. If those cannot be satisfied, only the matching subtests
// are skipped.
func (e *ruleEvaluator) applySubtestRules(u *Unit, test Test, groups []subtestRules) Test {
	for _, group := range groups {
		combinedTest := test
		combinedTest.XFailSettings = XFailSettings{}
		for _, rule := range group.rules {
			combinedTest.applyRule(rule, u.Target.Spec)
		}
		resolvedTest := e.resolveSkipAndDevices(u, combinedTest)
		subtests := SubtestSettings{
			Pattern: group.pattern, Skip: resolvedTest.Skip, XFailSettings: resolvedTest.XFailSettings,
			MustRun: resolvedTest.MustRun, MustRunReason: resolvedTest.MustRunReason,
		}
		if resolvedTest.Skip == nil {
			combinedTest.XFailSettings = test.XFailSettings
			combinedTest.MustRun, combinedTest.MustRunReason = test.MustRun, test.MustRunReason
			test = combinedTest
		}
		test.RuleSources = combinedTest.RuleSources
		test.RulesWithReason = combinedTest.RulesWithReason
		test.Subtests = append(test.Subtests, subtests)
	}
	return test
}
