// Package agree compares the values that each target passed to gputest.Agree with those of the reference target, and
// updates the results. Both runs and merges use it; it skips value sets that are already compared.
package agree

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/compare/values"
	"github.com/gpurun/gpurun/report"
)

// CompareResults compares the value sets in results, a subset of r.Results that must include the reference target's
// results for the same tests. It returns the text that it appended to each result's output. It returns an error if
// values cannot be read, or if the reference target ran only with other seeds.
func CompareResults(r *report.Report, results []*report.Result) (addedOutput map[*report.Result]string, err error) {
	if r.ReferenceTarget == "" {
		return nil, nil
	}
	c := &comparison{report: r, addedOutput: map[*report.Result]string{}}
	defer c.comparer.Close()
	isReference := func(result *report.Result) bool { return result.Target == r.ReferenceTarget }
	referenceResults := map[report.TestKey]*report.Result{}
	for _, result := range lists.Filter(results, isReference) {
		referenceResults[result.TestKey()] = result
	}
	otherResults := slices.DeleteFunc(slices.Clone(results), isReference)
	for _, result := range otherResults {
		reference := c.indexReference(referenceResults[result.TestKey()])
		for _, targetSample := range collectRoundSamples(result) {
			err = cmp.Or(err, c.compareSample(targetSample, reference))
		}
	}
	applyDifferences(otherResults, c.addedOutput)
	c.markUnmatchedReferences(referenceResults, otherResults)
	return c.addedOutput, cmp.Or(err, c.seedErr)
}

const seedErrorPrefix = "the seeds differ, so the values of gputest.Agree cannot be compared: "

// IsSeedError reports whether message is the error of CompareResults for runs with different seeds.
func IsSeedError(message string) bool { return strings.HasPrefix(message, seedErrorPrefix) }

type comparison struct {
	report      *report.Report
	comparer    values.Comparer
	addedOutput map[*report.Result]string
	// seedErr describes the first sample that was not compared because of its seed, or is nil.
	seedErr error
}

// collectRoundSamples returns at most one sample per host and --stress round. The attempts of a round are adjacent.
func collectRoundSamples(result *report.Result) (samples []sample) {
	for attempts := result.Attempts; len(attempts) > 0; {
		attemptCount := slices.IndexFunc(attempts, func(a report.Attempt) bool {
			return a.HostIndex != attempts[0].HostIndex || a.RoundIndex != attempts[0].RoundIndex
		})
		if attemptCount < 0 {
			attemptCount = len(attempts)
		}
		for _, s := range collectSamples(&report.Result{Attempts: attempts[:attemptCount]}) {
			s.result = result
			samples = append(samples, s)
		}
		attempts = attempts[attemptCount:]
	}
	return samples
}

func (s sample) getRoundIndex() int { return s.lastAttempt().RoundIndex }

func (c *comparison) getSeed(s sample) uint64 {
	return c.report.Host(s.hostIndex).GetRoundSeed(s.getRoundIndex())
}

// A referenceIndex holds the samples of one test on the reference target.
type referenceIndex struct {
	// result is nil if the test did not run on the reference target.
	result        *report.Result
	samplesBySeed map[uint64][]sample
	// passedSample is the first sample that passed, or the zero sample.
	passedSample sample
}

func (c *comparison) indexReference(result *report.Result) referenceIndex {
	index := referenceIndex{result: result, samplesBySeed: map[uint64][]sample{}}
	if result == nil {
		return index
	}
	for _, s := range collectRoundSamples(result) {
		index.samplesBySeed[c.getSeed(s)] = append(index.samplesBySeed[c.getSeed(s)], s)
		if s.passed && !index.passedSample.passed {
			index.passedSample = s
		}
	}
	return index
}

// compareSample compares the value sets of one test on one target, host and round with those in reference.
func (c *comparison) compareSample(targetSample sample, reference referenceIndex) error {
	referenceSample, missingReason := c.findReferenceSample(targetSample, reference)
	target := targetSample.result.Target
	targetSets := targetSample.groupSetsByName()
	referenceSets := referenceSample.groupSetsByName()
	var mismatchedSets []*report.ValueSet
	for _, name := range slices.Sorted(maps.Keys(targetSets)) {
		for runIndex, targetSet := range targetSets[name] {
			switch candidates := referenceSets[name]; {
			case targetSet.ReferenceTarget != "":
				continue
			case len(candidates) > 0:
				// Under -count, compare runs of equal index, because a test may keep state between runs.
				referenceSet := candidates[min(runIndex, len(candidates)-1)]
				if err := c.compareValueSets(targetSample, targetSet, referenceSet); err != nil {
					return fmt.Errorf("comparing %s of %s on %s: %w", name, targetSample.result.Test, target, err)
				}
			case referenceSample.passed:
				c.markCompared(targetSet, "was recorded on "+target+", but not on "+c.report.ReferenceTarget)
			default:
				targetSet.NotComparedReason = cmp.Or(missingReason, "the test was skipped on "+c.report.ReferenceTarget)
			}
			if targetSet.Difference != "" {
				mismatchedSets = append(mismatchedSets, targetSet)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(referenceSets)) {
		if targetSample.passed && targetSets[name] == nil {
			missingSet := &report.ValueSet{Name: name, CallSite: referenceSets[name][0].CallSite}
			c.markCompared(missingSet, "was recorded on "+c.report.ReferenceTarget+", but not on "+target)
			targetSample.lastAttempt().Values = append(targetSample.lastAttempt().Values, missingSet)
			mismatchedSets = append(mismatchedSets, missingSet)
		}
	}
	if len(mismatchedSets) > 0 {
		c.failSample(targetSample, mismatchedSets)
	}
	return nil
}

// failSample records mismatchedSets in s, and adds its failed runs to those of the result's other samples.
func (c *comparison) failSample(s sample, mismatchedSets []*report.ValueSet) {
	rate := &s.result.FailureRate
	otherFailureCount := 0
	// The rate already includes the failure that triggered a retry.
	if s.lastAttempt().RetryIndex == 0 {
		otherFailureCount, rate.FailureCount = rate.FailureCount, 0
	}
	c.addedOutput[s.result] += s.recordFailure(mismatchedSets, c.report.ReferenceTarget)
	rate.FailureCount = min(rate.RunCount, rate.FailureCount+otherFailureCount)
}

// findReferenceSample returns a sample of reference with the same seed as targetSample, preferring the same round, and
// then the same host. If there is none, missingReason explains why.
func (c *comparison) findReferenceSample(
	targetSample sample, reference referenceIndex,
) (referenceSample sample, missingReason string) {
	referenceTarget := c.report.ReferenceTarget
	seed := c.getSeed(targetSample)
	switch samples := reference.samplesBySeed[seed]; {
	case !c.report.Target(referenceTarget).IsActive():
		return sample{}, "the reference target, " + referenceTarget + ", did not run"
	case reference.result == nil:
		return sample{}, "the test did not run on " + referenceTarget
	case len(samples) > 0:
		return slices.MinFunc(samples, func(a, b sample) int {
			return computeDistance(a, targetSample) - computeDistance(b, targetSample)
		}), ""
	case reference.passedSample.passed && !c.hasRunWithSeed(reference.result, seed):
		return sample{}, c.recordSeedMismatch(targetSample, reference.passedSample)
	case reference.result.Outcome == report.Skip:
		return sample{}, "the test was skipped on " + referenceTarget
	}
	return sample{}, "the test did not pass on " + referenceTarget
}

// computeDistance returns 0 if a and b have the same round and host, and weighs a different round more than a host.
func computeDistance(a, b sample) (distance int) {
	if a.getRoundIndex() != b.getRoundIndex() {
		distance += 2
	}
	if a.hostIndex != b.hostIndex {
		distance++
	}
	return distance
}

// hasRunWithSeed reports whether a host of result had a round with seed. That round's attempts may have been discarded.
func (c *comparison) hasRunWithSeed(result *report.Result, seed uint64) bool {
	for hostIndex, host := range c.report.Hosts {
		if (host.Seed == seed || slices.Contains(host.RoundSeeds, seed)) &&
			slices.ContainsFunc(result.Attempts, func(a report.Attempt) bool { return a.HostIndex == hostIndex }) {
			return true
		}
	}
	return false
}

// recordSeedMismatch returns the reason that targetSample cannot be compared with referenceSample, which has another
// seed. It sets c.seedErr if either has values to compare, unless the target allows failures.
func (c *comparison) recordSeedMismatch(targetSample, referenceSample sample) (reason string) {
	target, referenceTarget := targetSample.result.Target, c.report.ReferenceTarget
	host, referenceHost := c.report.Host(targetSample.hostIndex), c.report.Host(referenceSample.hostIndex)
	switch referenceRoundCount := max(1, referenceHost.RoundCount); {
	case host.Seed != referenceHost.Seed:
		reason = fmt.Sprintf("%s ran with seed %d, and %s with seed %d; use the same --seed for both",
			target, host.Seed, referenceTarget, referenceHost.Seed)
	case host.RoundCount > referenceRoundCount:
		reason = fmt.Sprintf("%s ran %d rounds with different seeds, and %s ran %d; use the same --stress=N for both",
			target, host.RoundCount, referenceTarget, referenceRoundCount)
	default:
		reason = fmt.Sprintf("%s had a different seed in each round, and %s had one; use the same --seed for both",
			target, referenceTarget)
	}
	targetSets := targetSample.listValueSets()
	isUncompared := func(v *report.ValueSet) bool { return v.ReferenceTarget == "" }
	needsComparison := slices.ContainsFunc(targetSets, isUncompared) ||
		len(targetSets) == 0 && targetSample.passed && len(referenceSample.listValueSets()) > 0
	if needsComparison && c.seedErr == nil && !c.report.Target(target).AllowFailure {
		c.seedErr = errors.New(seedErrorPrefix + reason)
	}
	return reason
}

func (c *comparison) compareValueSets(targetSample sample, targetSet, referenceSet *report.ValueSet) error {
	recordMismatch := func(property, targetValue, referenceValue string) {
		c.markCompared(targetSet, fmt.Sprintf("%s %s on %s, and %s on %s",
			property, targetValue, targetSample.result.Target, referenceValue, c.report.ReferenceTarget))
	}
	switch {
	case targetSet.Type != referenceSet.Type:
		recordMismatch("has type", "[]"+targetSet.Type, "[]"+referenceSet.Type)
	case targetSet.ElementBytes != referenceSet.ElementBytes:
		recordMismatch("has values of",
			fmt.Sprint(8*targetSet.ElementBytes, " bits"), fmt.Sprint(8*referenceSet.ElementBytes))
	case targetSet.Count != referenceSet.Count:
		recordMismatch("has length", fmt.Sprint(targetSet.Count), fmt.Sprint(referenceSet.Count))
	case targetSet.DataLocation.File == "" || referenceSet.DataLocation.File == "":
		targetSet.NotComparedReason = "the values were not stored"
	default:
		stats, err := c.comparer.Compare(targetSet.Set, targetSet.DataLocation, referenceSet.DataLocation)
		if err != nil {
			return err
		}
		targetSet.Comparison = &stats
		c.markCompared(targetSet, describeDifference(targetSet.Set, stats))
	}
	return nil
}

// markCompared records the comparison result in v and clears v.DataLocation, which no merge needs any longer.
func (c *comparison) markCompared(v *report.ValueSet, difference string) {
	v.ReferenceTarget = c.report.ReferenceTarget
	v.Difference = difference
	v.NotComparedReason = ""
	v.DataLocation = values.Location{}
}

// markUnmatchedReferences sets NotComparedReason on the reference sets that have no counterpart in otherResults. If a
// counterpart exists but was not compared, only the counterpart is reported.
func (c *comparison) markUnmatchedReferences(
	referenceResults map[report.TestKey]*report.Result, otherResults []*report.Result,
) {
	type valueSetKey struct {
		test report.TestKey
		name string
	}
	matchedKeys := map[valueSetKey]bool{}
	for result, v := range report.AllValueSets(otherResults...) {
		if v.ReferenceTarget != "" || v.NotComparedReason != "" {
			matchedKeys[valueSetKey{test: result.TestKey(), name: v.Name}] = true
		}
	}
	reason := "the test passed on no target but " + c.report.ReferenceTarget
	if len(c.report.ListActiveTargets()) == 1 {
		reason = "no target ran but " + c.report.ReferenceTarget
	}
	for test, result := range referenceResults {
		for _, s := range collectRoundSamples(result) {
			for _, v := range s.listValueSets() {
				v.NotComparedReason = reason
				if matchedKeys[valueSetKey{test: test, name: v.Name}] {
					v.NotComparedReason = ""
				}
			}
		}
	}
}
