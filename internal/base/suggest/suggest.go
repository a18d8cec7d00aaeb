// Package suggest finds the valid name nearest to a misspelled one.
package suggest

import (
	"fmt"
	"slices"
	"strings"
)

// FindNearestName returns the element of validNames with the smallest edit distance to name, or "" if none is close
// enough.
func FindNearestName(name string, validNames []string) string {
	// The allowed edit distance grows with the length of name.
	maxDistance := 1 + min(len(name)/3, 3)
	bestName := ""
	bestDistance := maxDistance + 1
	for _, candidate := range validNames {
		if distance := computeEditDistance(strings.ToLower(name), strings.ToLower(candidate)); distance < bestDistance {
			bestName = candidate
			bestDistance = distance
		}
	}
	return bestName
}

// NewUnknownNameError returns an error stating that name is an unknown kind, such as "target". The message suggests the
// nearest of validNames or, if none is close, lists up to maxListedNames of them.
func NewUnknownNameError(kind, name string, validNames []string) error {
	const maxListedNames = 20
	if nearestName := FindNearestName(name, validNames); nearestName != "" {
		return fmt.Errorf("unknown %s %q; did you mean %q?", kind, name, nearestName)
	}
	if len(validNames) == 0 || len(validNames) > maxListedNames {
		return fmt.Errorf("unknown %s %q", kind, name)
	}
	choices := strings.Join(slices.Sorted(slices.Values(validNames)), ", ")
	return fmt.Errorf("unknown %s %q; choose from %s", kind, name, choices)
}

// CheckName returns nil if name is in validNames, and otherwise the result of NewUnknownNameError.
func CheckName(kind, name string, validNames []string) error {
	if slices.Contains(validNames, name) {
		return nil
	}
	return NewUnknownNameError(kind, name, validNames)
}

// computeEditDistance returns the number of edits that transform a into b. A transposition of adjacent characters, the
// most common typo, counts as one edit.
func computeEditDistance(a, b string) int {
	// In the row for i, element j is the distance from a[:i] to b[:j].
	var secondPreviousRow, previousRow []int
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := 1; i <= len(a); i++ {
		secondPreviousRow = previousRow
		previousRow = row
		row = make([]int, len(b)+1)
		row[0] = i
		for j := 1; j <= len(b); j++ {
			substitutionCost := previousRow[j-1]
			if a[i-1] != b[j-1] {
				substitutionCost++
			}
			row[j] = min(substitutionCost, previousRow[j]+1, row[j-1]+1)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], secondPreviousRow[j-2]+1)
			}
		}
	}
	return row[len(b)]
}
