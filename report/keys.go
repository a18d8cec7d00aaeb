package report

// This file defines the keys that identify and group results.

import (
	"slices"
	"strings"
)

// A UnitKey identifies one package on one target.
type UnitKey struct{ Target, Package string }

// A TestKey identifies one test, independent of the target.
type TestKey struct{ Package, Test string }

// A ResultKey identifies one test on one target.
type ResultKey struct{ Target, Package, Test string }

// Key returns the target, package and test name of r.
func (r *Result) Key() ResultKey {
	return ResultKey{Target: r.Target, Package: r.Package, Test: r.Test}
}

// TestKey returns the package and test name of r.
func (r *Result) TestKey() TestKey { return TestKey{Package: r.Package, Test: r.Test} }

// TestKey returns the package and test name of e.
func (e ExcludedTest) TestKey() TestKey { return TestKey{Package: e.Package, Test: e.Test} }

// TopLevelKey returns k with the subtest elements removed from k.Test.
func (k TestKey) TopLevelKey() TestKey {
	k.Test, _, _ = strings.Cut(k.Test, "/")
	return k
}

// ListPrefixKeys returns a key for each slash-delimited prefix of k.Test, longest first. A prefix is not necessarily a
// test, because a subtest name can contain slashes.
func (k ResultKey) ListPrefixKeys() []ResultKey {
	var keys []ResultKey
	for end := strings.LastIndexByte(k.Test, '/'); end >= 0; end = strings.LastIndexByte(k.Test, '/') {
		k.Test = k.Test[:end]
		keys = append(keys, k)
	}
	return keys
}

// ListAncestorKeys returns the prefix keys of r, restricted to r.Ancestors if that is set.
func (r *Result) ListAncestorKeys() []ResultKey {
	keys := r.Key().ListPrefixKeys()
	if r.Ancestors == nil {
		return keys
	}
	return slices.DeleteFunc(keys, func(key ResultKey) bool { return !slices.Contains(r.Ancestors, key.Test) })
}

// A Unit is one package on one target.
type Unit struct {
	UnitKey
	Results []*Result
	// Seconds is the total duration of the unit's processes.
	Seconds float64
}

// GroupByUnit groups r.Results by target and package, preserving their order.
func (r *Report) GroupByUnit() []*Unit {
	var units []*Unit
	unitsByKey := map[UnitKey]*Unit{}
	for remainingResults := r.Results; len(remainingResults) > 0; {
		key := UnitKey{Target: remainingResults[0].Target, Package: remainingResults[0].Package}
		if unitsByKey[key] == nil {
			unitsByKey[key] = &Unit{UnitKey: key}
			units = append(units, unitsByKey[key])
		}
		// A unit's results are almost always contiguous, so append them as one range.
		resultCount := 1
		for resultCount < len(remainingResults) &&
			remainingResults[resultCount].Target == key.Target && remainingResults[resultCount].Package == key.Package {
			resultCount++
		}
		unitsByKey[key].Results = append(unitsByKey[key].Results, remainingResults[:resultCount]...)
		remainingResults = remainingResults[resultCount:]
	}
	for _, process := range r.Processes {
		if unit := unitsByKey[UnitKey{Target: process.Target, Package: process.Package}]; unit != nil {
			unit.Seconds += process.Seconds
		}
	}
	return units
}
