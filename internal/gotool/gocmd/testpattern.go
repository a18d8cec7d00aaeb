package gocmd

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/gpurun/gpurun/internal/base/lists"
)

// A TestPattern is a value of -run, -skip, -bench or -fuzz, parsed as package testing parses it: a list of
// alternatives, each with one regular expression per level.
type TestPattern []alternative

type alternative struct {
	topLevel *regexp.Regexp
	subtests SubtestPattern
}

// ParseTestPattern splits text at each | and / outside brackets.
func ParseTestPattern(text string) (TestPattern, error) {
	if text == "" {
		return nil, nil
	}
	var pattern TestPattern
	for _, branch := range splitOutsideBrackets(text, '|') {
		var levels []*regexp.Regexp
		for _, level := range splitOutsideBrackets(branch, '/') {
			levelRegexp, err := regexp.Compile(rewriteName(level))
			if err != nil {
				return nil, err
			}
			levels = append(levels, levelRegexp)
		}
		pattern = append(pattern, alternative{topLevel: levels[0], subtests: levels[1:]})
	}
	return pattern, nil
}

func splitOutsideBrackets(text string, separator byte) []string {
	var parts []string
	var start, bracketDepth, parenDepth int
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '[':
			bracketDepth++
		case c == ']':
			bracketDepth = max(0, bracketDepth-1)
		case bracketDepth > 0:
		case c == '(':
			parenDepth++
		case c == ')':
			parenDepth--
		case c == separator && parenDepth == 0:
			parts = append(parts, text[start:i])
			start = i + 1
		}
	}
	return append(parts, text[start:])
}

// rewriteName applies the escaping that package testing applies to both names and patterns.
func rewriteName(text string) string {
	var name strings.Builder
	for _, r := range text {
		switch {
		case unicode.IsSpace(r):
			name.WriteByte('_')
		case strconv.IsPrint(r):
			name.WriteRune(r)
		default:
			name.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return name.String()
}

func (p TestPattern) findFirstMatch(testName string) int {
	return slices.IndexFunc(p, func(a alternative) bool { return a.topLevel.MatchString(testName) })
}

// MatchesTopLevel reports whether the first level of any alternative matches testName.
func (p TestPattern) MatchesTopLevel(testName string) bool { return p.findFirstMatch(testName) >= 0 }

// SkipsWholeTest reports whether p, as the value of -skip, skips the top-level test testName entirely.
func (p TestPattern) SkipsWholeTest(testName string) bool {
	index := p.findFirstMatch(testName)
	return index >= 0 && len(p[index].subtests) == 0
}

// RestrictToTests returns a pattern that selects only the top-level tests in testNames, and within them the subtests
// that p selects.
func (p TestPattern) RestrictToTests(testNames []string) string {
	if p == nil {
		p = TestPattern{{topLevel: regexp.MustCompile("")}}
	}
	var branches []string
	for _, branch := range p {
		matchedTests := lists.Filter(testNames, branch.topLevel.MatchString)
		if len(matchedTests) > 0 {
			branches = append(branches, FormatTestPattern(matchedTests, branch.subtests))
		}
	}
	if branches == nil {
		return "^$"
	}
	return strings.Join(branches, "|")
}

// FormatTestPattern returns the pattern for the top-level tests in testNames, and within them the subtests that
// subtestPattern matches.
func FormatTestPattern(testNames []string, subtestPattern SubtestPattern) string {
	topLevelPattern := "^(" + strings.Join(testNames, "|") + ")$"
	if len(subtestPattern) == 0 {
		return topLevelPattern
	}
	return topLevelPattern + "/" + subtestPattern.String()
}

// FormatExactPattern returns the pattern for one test or subtest.
func FormatExactPattern(testName string) string {
	return "^" + strings.ReplaceAll(regexp.QuoteMeta(testName), "/", "$/^") + "$"
}
