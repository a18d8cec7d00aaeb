package verdict

import (
	"cmp"
	"slices"

	"github.com/gpurun/gpurun/report"
)

// A record is the state of one top-level test and its subtests. The test runs in rounds: the initial round, and one for
// each retry. A round has RunCount runs.
type record struct {
	Test
	// results has the top-level test first, and then its subtests in start order. Only Attempts is meaningful until the
	// test is finalized. resultsPublished is true if an event references the slice.
	results          []Result
	resultsPublished bool
	// indexByName has the index of each subtest in results.
	indexByName map[string]int
	// parentIndexes has the index of each result's parent.
	parentIndexes []int32
	// hasAllSubtestNames is true once a run has ended in which neither a crash nor -failfast prevented subtests from
	// starting.
	hasAllSubtestNames bool
	// maxPatternBytes limits the length of the test's -skip pattern.
	maxPatternBytes int
	// sharedPassAttempts is the latest slice that contains a single pass without output.
	sharedPassAttempts []Attempt

	// isPending is true if the test must run again. Otherwise it is finalized, unless waitsForIncident is true.
	isPending bool
	// outcome is set when the top-level test is finalized.
	outcome  report.Outcome
	finished bool
	// retryIndex is the zero-based index of the current round. completedRunCount counts the runs in that round.
	retryIndex, completedRunCount int
	// crashed is true if the test terminated a process, and faulted if it corrupted the device context.
	crashed, faulted bool
	// crashedNames has the subtests that terminated a process, and their ancestors.
	crashedNames map[string]bool
	// xfailMarkedNames has the subtests that called gputest.XFail.
	xfailMarkedNames map[string]bool
	// knownFailures are the subtests that failed as expected, which later processes skip. knownFailurePatterns, if
	// non-nil, replaces their names in the -skip pattern. knownFailureBytes is the length of that pattern.
	knownFailures, knownFailurePatterns []string
	knownFailureBytes                   int
	// ignoresFailFast is true if -failfast stopped the test at a known failure, so it must run without that flag.
	ignoresFailFast bool
	// parentHadOutput is true if a parent test had output in a run that was ignored because of a known failure in a
	// subtest.
	parentHadOutput bool
	// ranOutOfOrder is true if the test's latest run lacked one of the tests that precede it.
	ranOutOfOrder bool

	// precedingTests had started when the test first failed. A retry runs after the same tests.
	precedingTests []*record
	// needsOwnProcess isolates the test in a separate process. disablesParallelism also runs its subtests serially.
	needsOwnProcess, disablesParallelism bool
	// needsResume is true if the test stopped early, and its subtests other than skippedSubtests must still run.
	needsResume     bool
	skippedSubtests []string
	// window limits the subtests of a resumed run, among those that are not in completedSubtests.
	window            rerunWindow
	completedSubtests map[string]bool
	// subtestTimeoutCount counts how often the test was resumed after a subtest timed out.
	subtestTimeoutCount int
	incident            *incident
}

// An incident is a failure that any of several candidate tests could have caused. Each candidate is rerun in isolation.
// If none reproduces the failure, it still fails the run.
type incident struct {
	// failure is reported for the package. If it is nil, the candidates' failures in the process are restored instead.
	failure      *Attempt
	processIndex int
	// reproduced is true once a candidate has reproduced the failure.
	reproduced bool
}

// waitsForIncident reports whether the test's verdict depends on the results of the other candidates.
func (r *record) waitsForIncident() bool { return r.incident != nil && r.incident.failure == nil }

func (r *record) isFinalized() bool { return r.outcome != "" }

func (r *record) addAttempt(name string, attempt Attempt) {
	result := r.getMutableResult(name)
	attempt.RetryIndex = r.retryIndex
	if len(result.Attempts) == 0 && attempt.isPassWithoutOutput() {
		// Most subtests of a large table have identical attempts, so they share one slice.
		if len(r.sharedPassAttempts) == 0 || !r.sharedPassAttempts[0].canMergeWith(attempt) ||
			r.sharedPassAttempts[0].Seconds != attempt.Seconds {
			r.sharedPassAttempts = []Attempt{attempt}
		}
		result.Attempts = r.sharedPassAttempts
		return
	}
	// A slice of length 1 may be shared, and a finalized result has been published, so both are copied on write.
	if len(result.Attempts) == 1 || r.isFinalized() {
		result.Attempts = slices.Clone(result.Attempts)
	}
	// Merge consecutive equivalent attempts, of which -count can produce thousands.
	if attemptCount := len(result.Attempts); attemptCount > 0 && attempt.Outcome != report.Fail {
		if lastAttempt := &result.Attempts[attemptCount-1]; lastAttempt.canMergeWith(attempt) && !r.isFinalized() {
			lastAttempt.RunCount = max(lastAttempt.RunCount, 1) + 1
			lastAttempt.Seconds += attempt.Seconds
			return
		}
	}
	result.Attempts = append(result.Attempts, attempt)
}

func (a Attempt) canMergeWith(otherAttempt Attempt) bool {
	return a.Outcome == otherAttempt.Outcome && a.ProcessIndex == otherAttempt.ProcessIndex &&
		a.Ignored == otherAttempt.Ignored &&
		a.RetryIndex == otherAttempt.RetryIndex
}

func (a Attempt) isPassWithoutOutput() bool {
	return a.Outcome == report.Pass && a.Reason == nil && a.Output == "" && a.Attributes == nil && a.ArtifactDir == ""
}

// cloneResultsIfPublished must be called before any modification of r.results.
func (r *record) cloneResultsIfPublished() {
	if r.resultsPublished {
		r.results = slices.Clone(r.results)
		r.resultsPublished = false
	}
}

// getMutableResult returns the result of the top-level test or of a registered subtest.
func (r *record) getMutableResult(name string) *Result {
	r.cloneResultsIfPublished()
	return &r.results[r.indexByName[name]]
}

// restoreFailures clears Ignored on the failed attempts of the process with processIndex.
func (r *record) restoreFailures(processIndex int) {
	for _, result := range r.results {
		for i := range result.Attempts {
			if attempt := &result.Attempts[i]; attempt.ProcessIndex == processIndex && attempt.Outcome == report.Fail {
				attempt.Ignored = false
				attempt.RetryIndex = r.retryIndex
				attempt.Reason = NewReason(FailsOnlyInParallel)
			}
		}
	}
}

// computeOutcome combines the attempts of one test. Any failure fails its round. A failure is cleared only by a pass in
// a later round, and never by a skip.
func computeOutcome(attempts []Attempt) report.Outcome {
	const noIndex = -1
	lastFailureIndex := noIndex
	lastPassIndex := noIndex
	wasSkipped, isRetriedByTestMain := false, false
	for _, attempt := range attempts {
		switch {
		case attempt.Ignored:
		case attempt.isRetriedByTestMain:
			isRetriedByTestMain = true
		case attempt.Outcome == report.Fail:
			lastFailureIndex = max(lastFailureIndex, attempt.RetryIndex)
		case attempt.Outcome == report.Pass:
			lastPassIndex = max(lastPassIndex, attempt.RetryIndex)
		case attempt.Outcome == report.Skip:
			wasSkipped = true
		}
	}
	switch {
	case lastFailureIndex != noIndex && lastPassIndex > lastFailureIndex,
		lastFailureIndex == noIndex && isRetriedByTestMain:
		return report.Flaky
	case lastFailureIndex != noIndex:
		return report.Fail
	case lastPassIndex != noIndex:
		return report.Pass
	case wasSkipped:
		return report.Skip
	}
	return report.NotRun
}

// findFirstFailure returns the name of the first test or subtest with an unexpected, uncleared failure, or "".
func (r *record) findFirstFailure() string {
	for _, result := range r.results {
		if computeOutcome(result.Attempts) == report.Fail && !r.isKnownFailure(result.Test) {
			return result.Test
		}
	}
	return ""
}

func (r *record) isFailing() bool { return r.findFirstFailure() != "" }

// selectReason returns the reason of the first failure that is not ignored, or else that of the last attempt.
func selectReason(attempts []Attempt) *Reason {
	for _, attempt := range attempts {
		if attempt.Outcome == report.Fail && !attempt.Ignored {
			return attempt.Reason
		}
	}
	if len(attempts) == 0 {
		return nil
	}
	return attempts[len(attempts)-1].Reason
}

// sumLastRoundSeconds sums the durations of the attempts in the last round that are not ignored.
func sumLastRoundSeconds(attempts []Attempt) (seconds float64) {
	for _, attempt := range attempts {
		if !attempt.Ignored && attempt.RetryIndex == attempts[len(attempts)-1].RetryIndex {
			seconds += attempt.Seconds
		}
	}
	return seconds
}

// computeResults returns the results of the test and its subtests. abortReason, if non-nil, is why the test did not
// complete all its runs.
func (r *record) computeResults(abortReason *Reason) []Result {
	r.cloneResultsIfPublished()
	r.resultsPublished = true
	results := slices.Clip(r.results)
	for i := range results {
		result := &results[i]
		*result = Result{Test: result.Test, Attempts: result.Attempts, Ancestors: r.listAmbiguousAncestors(i)}
		result.Outcome = computeOutcome(result.Attempts)
		result.Seconds = sumLastRoundSeconds(result.Attempts)
		switch reason := selectReason(result.Attempts); result.Outcome {
		case report.Pass:
		case report.Flaky:
			result.Reason = &Reason{Kind: PassedOnRetry, RetryIndex: r.retryIndex, Cause: reason}
		case report.NotRun:
			result.Reason = cmp.Or(abortReason, reason)
		default:
			result.Reason = reason
		}
	}
	rootResult := &results[0]
	wasInterrupted := abortReason != nil && r.completedRunCount < r.RunCount
	switch failedName := r.findFirstFailure(); {
	case rootResult.Outcome == report.Fail:
	case failedName != "":
		rootResult.setOutcome(report.Fail, &Reason{Kind: SubtestNeverPassed, Test: failedName})
	case wasInterrupted && rootResult.Outcome == report.Flaky:
		rootResult.setOutcome(report.Fail, &Reason{Kind: RetryUnfinished, Cause: abortReason})
	case wasInterrupted:
		rootResult.setOutcome(report.NotRun, abortReason)
	}
	for i := range results {
		if results[i].Outcome == report.NotRun && !rootResult.Outcome.IsFailure() {
			results[i].setOutcome(report.Skip, NewReason(MissingFromRerun))
		}
	}
	r.applyExpectations(results)
	return r.appendExcludedResults(results)
}

func (r *Result) setOutcome(outcome report.Outcome, reason *Reason) {
	r.Outcome = outcome
	r.Reason = reason
}
