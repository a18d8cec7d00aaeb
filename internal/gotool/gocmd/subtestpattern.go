package gocmd

import (
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
)

// A SubtestPattern is the part of a pattern that comes after the top-level test. It has a regular expression for each
// level.
type SubtestPattern []*regexp.Regexp

func (p SubtestPattern) String() string {
	levels := make([]string, len(p))
	for i, level := range p {
		levels[i] = level.String()
	}
	return strings.Join(levels, "/")
}

// Matches reports whether the full test name is a subtest that p matches, or a descendant of one.
func (p SubtestPattern) Matches(name string) bool {
	return strings.Count(name, "/") >= len(p) && p.matchesCommonLevels(name)
}

// MayMatchDescendant reports whether name has fewer levels than p requires, and matches p at every level that it has.
func (p SubtestPattern) MayMatchDescendant(name string) bool {
	return strings.Count(name, "/") < len(p) && p.matchesCommonLevels(name)
}

// matchesCommonLevels reports whether name matches p at every level that both have.
func (p SubtestPattern) matchesCommonLevels(name string) bool {
	levels := strings.Split(name, "/")[1:]
	for i := range min(len(p), len(levels)) {
		if !p[i].MatchString(levels[i]) {
			return false
		}
	}
	return true
}

// FormatSubtestName returns a display name for the subtests of testName that match p. If p is a literal, that is the
// subtest's actual name.
func (p SubtestPattern) FormatSubtestName(testName string) string {
	for _, level := range p {
		text := level.String()
		unanchoredRegexp, err := syntax.Parse(strings.TrimSuffix(strings.TrimPrefix(text, "^"), "$"), syntax.Perl)
		if err == nil && unanchoredRegexp.Op == syntax.OpLiteral && unanchoredRegexp.Flags&syntax.FoldCase == 0 {
			text = string(unanchoredRegexp.Rune)
		}
		testName += "/" + text
	}
	return testName
}

// ParseRulePattern parses the tests key of a rule. Unless text has subtest levels, it is compiled as one regular
// expression, as "TestA/*" is, so that a flag such as (?i) applies to all of its alternatives.
func ParseRulePattern(text string) (TestPattern, error) {
	if pattern, err := ParseTestPattern(text); err == nil && pattern.HasSubtestLevels() {
		return pattern, nil
	}
	topLevelRegexp, err := regexp.Compile(text)
	return TestPattern{{topLevel: topLevelRegexp}}, err
}

// MatchesWholeTest reports whether an alternative without subtest levels matches the top-level test testName.
func (p TestPattern) MatchesWholeTest(testName string) bool {
	return slices.ContainsFunc(p, func(a alternative) bool {
		return len(a.subtests) == 0 && a.topLevel.MatchString(testName)
	})
}

// ListSubtestPatterns returns the subtest levels of the alternatives that match the top-level test testName.
func (p TestPattern) ListSubtestPatterns(testName string) []SubtestPattern {
	var patterns []SubtestPattern
	for _, a := range p {
		if len(a.subtests) > 0 && a.topLevel.MatchString(testName) {
			patterns = append(patterns, a.subtests)
		}
	}
	return patterns
}

// AllowsRun reports whether p, as the value of -run, lets the subtest with the full name start.
func (p TestPattern) AllowsRun(name string) bool {
	testName, _, _ := strings.Cut(name, "/")
	matchesName := func(a alternative) bool {
		return a.topLevel.MatchString(testName) && a.subtests.matchesCommonLevels(name)
	}
	return p == nil || slices.ContainsFunc(p, matchesName)
}

// JoinSkipPatterns returns one value for -skip that skips everything that any of patterns skips.
func JoinSkipPatterns(patterns []string) string {
	var alternatives []string
	for _, pattern := range patterns {
		if pattern != "" {
			alternatives = append(alternatives, splitOutsideBrackets(pattern, '|')...)
		}
	}
	// Package testing stops at the first partially matching alternative, so those with fewer levels go first.
	countLevels := func(alternative string) int { return len(splitOutsideBrackets(alternative, '/')) }
	slices.SortStableFunc(alternatives, func(a, b string) int { return countLevels(a) - countLevels(b) })
	return strings.Join(alternatives, "|")
}

// HasSubtestLevels reports whether any alternative has more than one level.
func (p TestPattern) HasSubtestLevels() bool {
	return slices.ContainsFunc(p, func(a alternative) bool { return len(a.subtests) > 0 })
}

// MatchesFullName reports whether name, or an ancestor of it, matches every level of an alternative.
func (p TestPattern) MatchesFullName(name string) bool {
	testName, _, _ := strings.Cut(name, "/")
	return slices.ContainsFunc(p, func(a alternative) bool {
		return a.topLevel.MatchString(testName) && a.subtests.Matches(name)
	})
}
