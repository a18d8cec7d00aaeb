package report

import (
	"fmt"
	"slices"

	"github.com/gpurun/gpurun/internal/base/lists"
)

// A FailureRate counts the runs and failures of a test under -count or --stress.
type FailureRate struct {
	FailureCount int `json:"failed"`
	RunCount     int `json:"runs"`
}

// ComputeFailureRate counts up to plannedRunCount runs in attempts. It excludes retries, because only a failure
// triggers one.
func ComputeFailureRate(attempts []Attempt, plannedRunCount int) FailureRate {
	var rate FailureRate
	for _, attempt := range attempts {
		if attempt.Ignored || attempt.RetryIndex > 0 || !attempt.Outcome.WasExecuted() {
			continue
		}
		// A test can exceed plannedRunCount, for example if it is rerun after a sibling crashes.
		runCount := min(max(1, attempt.RunCount), plannedRunCount-rate.RunCount)
		rate.RunCount += runCount
		if attempt.Outcome == Fail {
			rate.FailureCount += runCount
		}
	}
	return rate
}

func (r FailureRate) add(other FailureRate) FailureRate {
	return FailureRate{FailureCount: r.FailureCount + other.FailureCount, RunCount: r.RunCount + other.RunCount}
}

// FormatFailureRate returns text such as "fails 4 of 20", or "" unless r failed and has at least two runs.
func (r *Result) FormatFailureRate() string {
	if r.FailureRate.RunCount < 2 || r.FailureRate.FailureCount == 0 || r.Outcome != Fail {
		return ""
	}
	return fmt.Sprintf("fails %d of %d", r.FailureRate.FailureCount, r.FailureRate.RunCount)
}

// FormatExplanation joins the failure rate and the Reason of r, either of which may be empty.
func (r *Result) FormatExplanation() string {
	rateText := r.FormatFailureRate()
	if rateText != "" && r.Reason != "" {
		return rateText + "; " + r.Reason
	}
	return rateText + r.Reason
}

// maxRetainedFailures limits the failures whose output a result stores across --stress rounds. FailureRate counts all
// of them.
const maxRetainedFailures = 10

// AddRound adds round, another run of the same plan, to r. It takes ownership of round.Results. It discards the
// passing attempts that have no values, except in retainedPackages, the import paths that a merge may compare.
func (r *Report) AddRound(round *Report, retainedPackages ...string) {
	r.Interrupted = r.Interrupted || round.Interrupted
	r.Errors = lists.AppendUnique(r.Errors, round.Errors...)
	r.Notes = lists.AppendUnique(r.Notes, round.Notes...)
	r.Seconds = round.Seconds
	roundIndex := r.addRoundHost(round.Hosts[0])
	for i := range r.Targets {
		r.Targets[i].UsageStatus = r.Targets[i].UsageStatus.Merge(round.Targets[i].UsageStatus)
	}
	processOffset := len(r.Processes)
	r.Processes = append(r.Processes, round.Processes...)

	resultsByKey := make(map[ResultKey]*Result, len(r.Results))
	for _, result := range r.Results {
		resultsByKey[result.Key()] = result
		if roundIndex == 1 {
			// The results of a shared run alias one Attempts slice.
			result.Attempts = slices.Clip(result.Attempts)
		}
	}
	for _, result := range round.Results {
		result.Attempts = slices.Clone(result.Attempts)
		result.offsetAttemptIndexes(0, processOffset)
		for i := range result.Attempts {
			result.Attempts[i].RoundIndex = roundIndex
		}
		switch existingResult := resultsByKey[result.Key()]; {
		case round.Interrupted && result.Outcome == NotRun:
			// Keep the outcome of the earlier rounds.
		case existingResult == nil:
			r.Results = append(r.Results, result)
		default:
			existingResult.addRound(result, slices.Contains(retainedPackages, result.Package))
		}
	}
}

// addRoundHost replaces r.Hosts with host, the state after another round, and returns that round's index.
func (r *Report) addRoundHost(host Host) (roundIndex int) {
	previousHost := r.Hosts[0]
	roundIndex = max(1, previousHost.RoundCount)
	if roundIndex == 1 {
		previousHost.RoundSeeds = []uint64{previousHost.Seed}
	}
	previousHost.RoundSeeds = append(previousHost.RoundSeeds, host.Seed)
	host.Seed, host.RoundSeeds, host.RoundCount = previousHost.Seed, previousHost.RoundSeeds, roundIndex+1
	r.Hosts = []Host{host}
	return roundIndex
}

// addRound merges roundResult into r. If isRetained is true, it also keeps passing attempts that have no values.
func (r *Result) addRound(roundResult *Result, isRetained bool) {
	isFailedAttempt := func(a Attempt) bool { return a.Outcome.IsFailure() }
	hasValues := slices.ContainsFunc(roundResult.Attempts, func(a Attempt) bool { return len(a.Values) > 0 })
	switch {
	case roundResult.Outcome.SeverityRank() < r.Outcome.SeverityRank():
	case roundResult.Outcome.IsFailure() && r.countFailures() < maxRetainedFailures:
	case roundResult.Outcome.IsFailure(), slices.ContainsFunc(roundResult.Attempts, isFailedAttempt):
		// The summary counts every mismatch, but only DecidingAttempt needs its output.
		if decidingAttempt := r.DecidingAttempt(); !hasValues || roundResult.Outcome != r.Outcome {
			roundResult.Attempts = nil
		} else if decidingAttempt.HasValueMismatch() {
			for i := range roundResult.Attempts {
				roundResult.Attempts[i].Output = ""
			}
		}
	case !isRetained && !hasValues:
		roundResult.Attempts = nil
	case roundResult.Outcome != r.Outcome:
		// DecidingAttempt falls back to the last attempt, which must be from a round that had r.Outcome.
		r.Attempts, roundResult.Attempts = roundResult.Attempts, r.Attempts
	}
	r.merge(roundResult)
}

// countFailures returns the number of failed attempts or, if it is larger, of failed runs. A test that fails only
// through a subtest's values has no failed attempt.
func (r *Result) countFailures() int {
	failedAttempts := lists.Filter(r.Attempts, func(a Attempt) bool { return a.Outcome.IsFailure() })
	return max(len(failedAttempts), r.FailureRate.FailureCount)
}
