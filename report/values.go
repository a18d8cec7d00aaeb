package report

// This file holds the values that tests pass to gputest.Agree, and their comparison results.

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/gpurun/gpurun/internal/compare/values"
)

// A ValueSet describes the values of one gputest.Agree call and the result of their comparison.
type ValueSet struct {
	values.Set
	// ReferenceTarget is set once the values have been compared. Comparison is then also set, unless one set is missing
	// or the sets differ in type or length.
	ReferenceTarget string             `json:"compared_with,omitempty"`
	Comparison      *values.Comparison `json:"comparison,omitempty"`
	// Difference describes the mismatch with the reference values, or is "".
	Difference string `json:"difference,omitempty"`
	// NotComparedReason explains why the values were not compared, or is "".
	NotComparedReason string `json:"not_compared,omitempty"`

	// DataLocation is the file and offset of the binary values, set while a merge could still need them. In a stored
	// report they start at byte PackedOffset of the decoded packed_values.
	DataLocation values.Location `json:"-"`
	PackedOffset *int64          `json:"packed_at,omitempty"`
}

// HasValueMismatch reports whether the attempt failed because its values differ from the reference target's.
func (a *Attempt) HasValueMismatch() bool {
	return slices.ContainsFunc(a.Values, func(v *ValueSet) bool { return v.Difference != "" })
}

// AllValueSets yields the value sets of every attempt in results, each with its result.
func AllValueSets(results ...*Result) iter.Seq2[*Result, *ValueSet] {
	return func(yield func(*Result, *ValueSet) bool) {
		for _, result := range results {
			for i := range result.Attempts {
				for _, v := range result.Attempts[i].Values {
					if !yield(result, v) {
						return
					}
				}
			}
		}
	}
}

// An UncomparedSet identifies a value set that was not compared.
type UncomparedSet struct {
	ResultKey
	Name, Reason string
}

// ListUncomparedSets returns the value sets that have a NotComparedReason, deduplicated across runs of a test.
func (r *Report) ListUncomparedSets() []UncomparedSet {
	var entries []UncomparedSet
	seenEntries := map[UncomparedSet]bool{}
	for result, v := range AllValueSets(r.Results...) {
		entry := UncomparedSet{ResultKey: result.Key(), Name: v.Name, Reason: v.NotComparedReason}
		if v.NotComparedReason != "" && !seenEntries[entry] {
			seenEntries[entry] = true
			entries = append(entries, entry)
		}
	}
	return entries
}

// ListStrictUncomparedSets returns the uncompared sets that fail the run. It returns nil unless r.IsStrict is set.
func (r *Report) ListStrictUncomparedSets() []UncomparedSet {
	if !r.IsStrict {
		return nil
	}
	return slices.DeleteFunc(r.ListUncomparedSets(), func(entry UncomparedSet) bool {
		return r.Target(entry.Target).AllowFailure
	})
}

// mergeReferenceTargets returns the first reference target in reports, and an error message for each report that has a
// different one.
func mergeReferenceTargets(reports []NamedReport) (reference string, problems []string) {
	for _, source := range reports {
		reference = cmp.Or(reference, source.ReferenceTarget)
		if source.ReferenceTarget != "" && source.ReferenceTarget != reference {
			problems = append(problems, fmt.Sprintf("%s has the reference target %s, but another report has %s",
				source.Name, source.ReferenceTarget, reference))
		}
	}
	return reference, problems
}
