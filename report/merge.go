package report

import (
	"fmt"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/base/lists"
)

// A NamedReport is a report and its file name, which Merge uses in errors and notes.
type NamedReport struct {
	Name string
	*Report
}

// Merge combines the reports of shards or of different hosts. A missing, duplicate or mismatched shard is recorded in
// Errors, which fails the merged report. The merged report takes ownership of the results in reports, so the caller
// must not use those reports afterward.
func Merge(reports []NamedReport) *Report {
	mergedReport := &Report{Errors: validateShards(reports), Targets: mergeTargets(reports), Results: []*Result{}}
	var referenceErrors []string
	mergedReport.ReferenceTarget, referenceErrors = mergeReferenceTargets(reports)
	mergedReport.Errors = append(mergedReport.Errors, referenceErrors...)
	resultsByKey := map[ResultKey]*Result{}
	packageIndexes := map[string]int{}
	for _, source := range reports {
		mergedReport.Interrupted = mergedReport.Interrupted || source.Interrupted
		mergedReport.IsStrict = mergedReport.IsStrict || source.IsStrict
		mergedReport.UnselectedCount += source.UnselectedCount
		mergedReport.Errors = append(mergedReport.Errors, source.Errors...)
		mergedReport.Notes = append(mergedReport.Notes, source.Notes...)
		mergedReport.Notes = append(mergedReport.Notes, mergedReport.listDroppedTargetNotes(source)...)
		mergedReport.ExcludedTests = append(mergedReport.ExcludedTests, source.ExcludedTests...)
		for _, pkg := range source.Packages {
			if index, found := packageIndexes[pkg.Path]; found {
				mergedReport.Packages[index].UsesSeed = mergedReport.Packages[index].UsesSeed || pkg.UsesSeed
			} else {
				packageIndexes[pkg.Path] = len(mergedReport.Packages)
				mergedReport.Packages = append(mergedReport.Packages, pkg)
			}
		}
		mergedReport.appendExecution(source.Report, resultsByKey)
	}
	mergedReport.MergeCoverage(reports)
	slices.Sort(mergedReport.Notes)
	mergedReport.Notes = slices.Compact(mergedReport.Notes)
	mergedReport.ExcludedTests = mergedReport.listExcludedWithoutResult()
	mergedReport.StartTime, mergedReport.Seconds = computeTimeSpan(reports)
	return mergedReport
}

// appendExecution appends the hosts, processes, benchmarks and results of source, and offsets their host and process
// indexes. resultsByKey indexes r.Results and is updated.
func (r *Report) appendExecution(source *Report, resultsByKey map[ResultKey]*Result) {
	hostOffset := len(r.Hosts)
	processOffset := len(r.Processes)
	r.Hosts = append(r.Hosts, source.Hosts...)
	for _, process := range source.Processes {
		process.HostIndex += hostOffset
		r.Processes = append(r.Processes, process)
	}
	for _, benchmark := range source.Benchmarks {
		benchmark.HostIndex += hostOffset
		r.Benchmarks = append(r.Benchmarks, benchmark)
	}
	for _, result := range source.Results {
		result.offsetAttemptIndexes(hostOffset, processOffset)
		if existingResult := resultsByKey[result.Key()]; existingResult != nil {
			existingResult.merge(result)
			continue
		}
		resultsByKey[result.Key()] = result
		r.Results = append(r.Results, result)
	}
}

func (r *Result) offsetAttemptIndexes(hostOffset, processOffset int) {
	for i := range r.Attempts {
		attempt := &r.Attempts[i]
		attempt.HostIndex += hostOffset
		if attempt.ProcessIndex >= 0 {
			attempt.ProcessIndex += processOffset
		}
	}
}

// merge adds the attempts of other, a result with the same key, and keeps the more severe outcome.
func (r *Result) merge(other *Result) {
	isMoreSevere := other.Outcome.SeverityRank() < r.Outcome.SeverityRank()
	if isMoreSevere && r.DecidingAttempt().Outcome == Fail {
		// DecidingAttempt selects the first failure, which must not be r's tolerated (flaky or xfail) one.
		r.Attempts = slices.Concat(other.Attempts, r.Attempts)
	} else {
		r.Attempts = append(r.Attempts, other.Attempts...)
	}
	if isMoreSevere {
		r.Outcome = other.Outcome
		r.Reason = other.Reason
	}
	r.FailureRate = r.FailureRate.add(other.FailureRate)
	r.ExpectsFailure = r.ExpectsFailure || other.ExpectsFailure
	r.IsExcludedByRule = r.IsExcludedByRule && other.IsExcludedByRule
	r.Seconds = max(r.Seconds, other.Seconds)
	r.IsShared = r.IsShared && other.IsShared
	r.IsOptIn = r.IsOptIn && other.IsOptIn
}

// computeTimeSpan returns the earliest start time in reports, and the seconds from then to the latest end time.
func computeTimeSpan(reports []NamedReport) (start time.Time, seconds float64) {
	var end time.Time
	for _, source := range reports {
		if start.IsZero() || source.StartTime.Before(start) {
			start = source.StartTime
		}
		if sourceEnd := source.StartTime.Add(SecondsToDuration(source.Seconds)); sourceEnd.After(end) {
			end = sourceEnd
		}
	}
	return start, end.Sub(start).Seconds()
}

// mergeTargets returns one Target for each distinct target name in reports.
func mergeTargets(reports []NamedReport) []Target {
	var names []string
	recordsByName := map[string][]Target{}
	for _, source := range reports {
		for _, target := range source.Targets {
			names = lists.AppendUnique(names, target.Name)
			recordsByName[target.Name] = append(recordsByName[target.Name], target)
		}
	}
	var targets []Target
	for _, name := range names {
		targets = append(targets, mergeTarget(recordsByName[name]))
	}
	return targets
}

// mergeTarget combines the records that several reports have for one target.
func mergeTarget(records []Target) Target {
	mergedTarget := records[0]
	for _, target := range records[1:] {
		mergedTarget.IsAvailable = mergedTarget.IsAvailable || target.IsAvailable
		mergedTarget.IsSelected = mergedTarget.IsSelected || target.IsSelected
		mergedTarget.IsMissing = mergedTarget.IsMissing || target.IsMissing
		mergedTarget.IsUsed = mergedTarget.IsUsed || target.IsUsed
		mergedTarget.IsDropped = mergedTarget.IsDropped || target.IsDropped
		mergedTarget.UsageStatus = mergedTarget.UsageStatus.Merge(target.UsageStatus)
		mergedTarget.Tags = lists.AppendUnique(mergedTarget.Tags, target.Tags...)
		mergedTarget.Devices = lists.AppendUnique(mergedTarget.Devices, target.Devices...)
		mergedTarget.HiddenBackends = lists.AppendUnique(mergedTarget.HiddenBackends, target.HiddenBackends...)
	}

	primaryRecord := slices.MaxFunc(records, func(a, b Target) int {
		return computeDisplayPriority(a) - computeDisplayPriority(b)
	})
	mergedTarget.Reason = primaryRecord.Reason
	mergedTarget.Fix = primaryRecord.Fix
	mergedTarget.SelectionReason = primaryRecord.SelectionReason

	mustPass := func(t Target) bool { return t.IsActive() && !t.AllowFailure }
	mergedTarget.AllowFailure = primaryRecord.AllowFailure && !slices.ContainsFunc(records, mustPass)

	isExplicit := slices.ContainsFunc(records, func(t Target) bool { return t.IsSelected && !t.IsAutomatic })
	mergedTarget.IsAutomatic = primaryRecord.IsAutomatic && !isExplicit
	if slices.ContainsFunc(records, Target.IsActive) {
		mergedTarget.IsDropped = false
	}
	if mergedTarget.IsDropped {
		mergedTarget.IsAvailable = false
	}
	return mergedTarget
}

// computeDisplayPriority ranks the records of a target. The highest-ranked one supplies Reason, Fix and
// SelectionReason.
func computeDisplayPriority(target Target) int {
	switch {
	case target.IsMissing:
		return 3
	case target.IsActive():
		return 2
	case target.IsDropped:
		return 1
	}
	return 0
}

// listDroppedTargetNotes returns a note for each target that source dropped and another report ran. The merged banner
// shows such a target as active, although the tests of source did not run on it.
func (r *Report) listDroppedTargetNotes(source NamedReport) []string {
	var notes []string
	for _, target := range source.Targets {
		if target.IsDropped && !target.IsMissing && !r.Targets[r.findTargetIndex(target.Name)].IsDropped {
			notes = append(notes, fmt.Sprintf("%s was unavailable in %s: %s", target.Name, source.Name, target.Reason))
		}
	}
	return notes
}
