package gocmd

// This file builds the -skip pattern for a set of subtests. The pattern must be short for two reasons: it is one
// command-line argument, and package testing compiles it again for every call of t.Run.

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A SubtestFilter selects the subtests that a process must not run. Its names are full names, such as "TestGemm/f16".
type SubtestFilter struct {
	// SkippedNames are the subtests to skip. Package testing also skips every name that extends one of them with a
	// slash.
	SkippedNames []string
	// RequiredNames are tests and subtests that must run. Under a top-level test that is in RequiredNames, a name that
	// is in neither list may be skipped if that shortens the pattern. Under any other top-level test, such a name runs.
	RequiredNames []string
	// ExtraPatterns are additional values of -skip.
	ExtraPatterns []string
}

// Add appends the names and patterns of other to f.
func (f *SubtestFilter) Add(other SubtestFilter) {
	f.SkippedNames = append(f.SkippedNames, other.SkippedNames...)
	f.RequiredNames = append(f.RequiredNames, other.RequiredNames...)
	f.ExtraPatterns = append(f.ExtraPatterns, other.ExtraPatterns...)
}

// FormatPattern returns the value for -skip, or "" if nothing is skipped.
func (f SubtestFilter) FormatPattern() string {
	if len(f.SkippedNames) == 0 {
		return JoinSkipPatterns(f.ExtraPatterns)
	}
	root := &nameNode{}
	for _, name := range f.SkippedNames {
		root.insert(name).isSkipped = true
	}
	for _, name := range f.RequiredNames {
		root.insert(name).isRequired = true
	}
	return JoinSkipPatterns(append(root.buildAlternatives(false), f.ExtraPatterns...))
}

// IsWithinLimit reports whether the pattern is valid and has at most maxBytes bytes. Deeply nested names exceed the
// limits of package regexp.
func (f SubtestFilter) IsWithinLimit(maxBytes int) bool {
	pattern := f.FormatPattern()
	if len(pattern) > maxBytes {
		return false
	}
	_, err := ParseTestPattern(pattern)
	return err == nil
}

// A nameNode is a node of the tree that results from splitting test names at slashes.
type nameNode struct {
	children              map[string]*nameNode
	isSkipped, isRequired bool
}

func (n *nameNode) insert(name string) *nameNode {
	for level := range strings.SplitSeq(name, "/") {
		if n.children == nil {
			n.children = map[string]*nameNode{}
		}
		if n.children[level] == nil {
			n.children[level] = &nameNode{}
		}
		n = n.children[level]
	}
	return n
}

// maxExactBytes is the length above which one level's expression may match unlisted names, if that is allowed.
const maxExactBytes = 256

// buildAlternatives returns the alternatives of a pattern for the levels below n. Children whose descendants have equal
// patterns share one expression.
func (n *nameNode) buildAlternatives(mayMatchUnlisted bool) []string {
	if len(n.children) == 0 {
		return nil
	}
	type childGroup struct {
		suffixes, sortedMembers []string
		members                 map[string]bool
	}
	levels := slices.Sorted(maps.Keys(n.children))
	groups := map[string]*childGroup{}
	for _, level := range levels {
		child := n.children[level]
		suffixes := []string{""}
		if !child.isSkipped {
			suffixes = child.buildAlternatives(mayMatchUnlisted || child.isRequired)
			for i := range suffixes {
				suffixes[i] = "/" + suffixes[i]
			}
		}
		if len(suffixes) == 0 {
			continue
		}
		key := strings.Join(suffixes, "|")
		if groups[key] == nil {
			groups[key] = &childGroup{suffixes: suffixes, members: map[string]bool{}}
		}
		groups[key].members[level] = true
		groups[key].sortedMembers = append(groups[key].sortedMembers, level)
	}
	var alternatives []string
	for _, key := range slices.Sorted(maps.Keys(groups)) {
		group := groups[key]
		expression := "^" + buildExpression(group.sortedMembers, 0, nil)
		if mayMatchUnlisted && len(expression) > maxExactBytes {
			prefixExpression := "^" + buildExpression(levels, 0, group.members)
			if len(prefixExpression) < len(expression) {
				expression = prefixExpression
			}
		}
		for _, suffix := range group.suffixes {
			alternatives = append(alternatives, expression+suffix)
		}
	}
	return alternatives
}

// buildExpression returns a regular expression for the suffixes from offset of sortedNames, which are equal before
// offset. If selectedNames is nil, it matches exactly sortedNames. Otherwise it matches selectedNames, of which there
// must be at least one, by the shortest prefixes that distinguish them from the other names.
func buildExpression(sortedNames []string, offset int, selectedNames map[string]bool) string {
	isSelected := func(name string) bool { return selectedNames == nil || selectedNames[name] }
	isUnselected := func(name string) bool { return !selectedNames[name] }
	if selectedNames != nil && !slices.ContainsFunc(sortedNames, isUnselected) {
		return ""
	}
	if len(sortedNames) == 1 {
		return regexp.QuoteMeta(sortedNames[0][offset:]) + "$"
	}
	var branches, tails []string
	if len(sortedNames[0]) == offset {
		if isSelected(sortedNames[0]) {
			branches = append(branches, "$")
		}
		sortedNames = sortedNames[1:]
	}
	runesByTail := map[string][]rune{}
	for len(sortedNames) > 0 {
		nextRune, size := utf8.DecodeRuneInString(sortedNames[0][offset:])
		prefix := sortedNames[0][:offset+size]
		groupSize := 1
		for groupSize < len(sortedNames) && strings.HasPrefix(sortedNames[groupSize], prefix) {
			groupSize++
		}
		if slices.ContainsFunc(sortedNames[:groupSize], isSelected) {
			tail := buildExpression(sortedNames[:groupSize], offset+size, selectedNames)
			if runesByTail[tail] == nil {
				tails = append(tails, tail)
			}
			runesByTail[tail] = append(runesByTail[tail], nextRune)
		}
		sortedNames = sortedNames[groupSize:]
	}
	for _, tail := range tails {
		branches = append(branches, formatCharacterClass(runesByTail[tail])+tail)
	}
	if len(branches) == 1 {
		return branches[0]
	}
	return "(" + strings.Join(branches, "|") + ")"
}

func formatCharacterClass(runes []rune) string {
	if len(runes) == 1 {
		return regexp.QuoteMeta(string(runes))
	}
	class := []rune{'['}
	for _, r := range runes {
		if r < utf8.RuneSelf && !unicode.IsLetter(r) && !unicode.IsDigit(r) {
			class = append(class, '\\')
		}
		class = append(class, r)
	}
	return string(append(class, ']'))
}
