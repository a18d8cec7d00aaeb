package reporter

import (
	"fmt"
	"maps"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/gotool/coverage"
	"github.com/gpurun/gpurun/internal/pipeline/plan"
	"github.com/gpurun/gpurun/internal/pipeline/verdict"
	"github.com/gpurun/gpurun/report"
)

// forwardedEventKinds maps the verdict event kinds that are forwarded unchanged to report event kinds.
var forwardedEventKinds = [...]report.EventKind{
	verdict.TestStarted: report.TestStarted, verdict.TestPaused: report.TestPaused,
	verdict.TestResumed: report.TestResumed, verdict.StatusLine: report.StatusLine, verdict.Output: report.Output,
}

func (r *Reporter) handleTestEvent(record *unitRecord, event *verdict.Event) {
	u := record.unit
	switch event.Kind {
	case verdict.TestStarted, verdict.TestPaused, verdict.TestResumed, verdict.StatusLine, verdict.Output:
		if event.IsBenchmarkOrFuzz && event.Kind == verdict.Output {
			record.benchmarkOutput.add(event.Text)
		}
		r.sendUnitEvent(record, report.Event{
			Kind: forwardedEventKinds[event.Kind], Test: event.Test, Text: event.Text, OutputType: event.OutputType,
			IsBenchmarkOrFuzz: event.IsBenchmarkOrFuzz,
		})
	case verdict.Finished:
		r.progress.countFinishedTest(u)
	case verdict.Finalized:
		r.finalizeTest(record, r.convertResults(u, event.Results))
	case verdict.PackageFailed:
		record.addFailure(r.convertAttempt(*event.Attempt))
	case verdict.SlowTest:
		r.sendNotice(fmt.Sprintf("%s in %s has been running on %s for over %s",
			event.Test, u.Package.Path, u.Target.Name, event.Reason.Duration))
	case verdict.Note:
		r.addNote(u.Package.Path + ": " + event.Reason.String())
	case verdict.FaultAttributed:
		r.faults.attributedUnits = append(r.faults.attributedUnits, u)
	case verdict.RepeatedOutput:
		// This output is written only to the process's log.
	}
}

// sendUnitEvent sends event to the sink for record.unit, and a copy for each unit that shares its run.
func (r *Reporter) sendUnitEvent(record *unitRecord, event report.Event) {
	// As under go test, build output precedes the start of its package.
	if !record.hasStarted && event.Kind != report.BuildOutput {
		record.hasStarted = true
		r.sendUnitEvent(record, report.Event{Kind: report.PackageStarted})
	}
	event.Target = record.unit.Target.Name
	event.Package = record.unit.Package.Path
	r.sink.Handle(event)
	event.IsDuplicate = true
	for _, follower := range record.unit.Followers {
		event.Target = follower.Target.Name
		r.sink.Handle(event)
	}
}

// finalizeTest records the results of a top-level test. results[0] is the test's own result, and the others are its
// subtests.
func (r *Reporter) finalizeTest(record *unitRecord, results []*report.Result) {
	test := results[0].Test
	previousResults, wasFinalized := record.results[test]
	record.results[test] = results
	if record.runCount > 1 || r.isStressRound {
		for _, result := range results {
			result.FailureRate = report.ComputeFailureRate(result.Attempts, record.runCount)
		}
	}
	switch {
	case record.unit.IsCompared && !wasFinalized:
		record.deferredTests = append(record.deferredTests, test)
	case record.unit.IsCompared:
	case wasFinalized:
		r.sendRevisions(record, previousResults, results)
	default:
		r.sendResults(record, results)
	}
}

// sendRevisions sends the results whose outcome differs from previousResults, for a test that failed after it was
// finalized.
func (r *Reporter) sendRevisions(record *unitRecord, previousResults, results []*report.Result) {
	outcomes := map[string]report.Outcome{}
	for _, result := range previousResults {
		outcomes[result.Test] = result.Outcome
	}
	for _, result := range report.SortPostOrder(results) {
		if previousOutcome := outcomes[result.Test]; previousOutcome != result.Outcome {
			r.sendUnitEvent(record, report.Event{
				Kind: report.TestFinalized, Test: result.Test, Result: result, IsRevision: previousOutcome != "",
			})
		}
	}
}

func (r *Reporter) sendResults(record *unitRecord, results []*report.Result) {
	for _, result := range report.SortPostOrder(results) {
		r.sendUnitEvent(record, report.Event{Kind: report.TestFinalized, Test: result.Test, Result: result})
	}
}

// convertResults preserves the sharing of an Attempts slice between adjacent results, which nearly halves the memory
// use of a large table-driven test. It does not if u records values, because attachValues modifies the attempts.
func (r *Reporter) convertResults(u *plan.Unit, results []verdict.Result) []*report.Result {
	reportResults := make([]*report.Result, len(results))
	for i, result := range results {
		if i > 0 && !u.RecordsValues && hasSharedAttempts(result, results[i-1]) {
			result.Attempts = nil
			reportResults[i] = r.convertResult(result)
			reportResults[i].Attempts = reportResults[i-1].Attempts
		} else {
			reportResults[i] = r.convertResult(result)
		}
	}
	return reportResults
}

func hasSharedAttempts(a, b verdict.Result) bool {
	return len(a.Attempts) == 1 && len(b.Attempts) == 1 && &a.Attempts[0] == &b.Attempts[0]
}

func (r *Reporter) convertResult(result verdict.Result) *report.Result {
	return &report.Result{
		Test: result.Test, Outcome: result.Outcome, Reason: result.Reason.String(), Seconds: result.Seconds,
		Attempts: lists.Map(result.Attempts, r.convertAttempt), IsExcludedByRule: result.ExcludedByRule,
		IsOptIn: result.IsOptIn, ExpectsFailure: result.ExpectsFailure, Ancestors: result.Ancestors,
		XFailReason: result.XFailReason,
	}
}

func (r *Reporter) convertAttempt(attempt verdict.Attempt) report.Attempt {
	reportAttempt := report.Attempt{
		Outcome: attempt.Outcome, Reason: attempt.Reason.String(), Ignored: attempt.Ignored,
		RetryIndex: attempt.RetryIndex, RunCount: attempt.RunCount, Seconds: attempt.Seconds,
		ProcessIndex: attempt.ProcessIndex, Devices: []string{}, Attributes: attempt.Attributes,
		IsOrderDependent: attempt.Reason.NeedsOtherTests(), HasOnlyLogs: attempt.HasOnlyLogs,
		ArtifactDir: attempt.ArtifactDir, ErrorOutput: r.budget.limitErrorOutput(attempt.ErrorOutput),
	}
	if attempt.ArtifactDir != "" {
		reportAttempt.Attributes = map[string]string{report.ArtifactsAttribute: attempt.ArtifactDir}
		maps.Copy(reportAttempt.Attributes, attempt.Attributes)
	}
	if attempt.Outcome.IsFailure() {
		reportAttempt.Output, reportAttempt.LogPath = r.budget.limitFailedOutput(attempt.Output)
	} else {
		reportAttempt.Output = r.budget.limitPassedOutput(attempt.Output)
	}
	if attempt.ProcessIndex != verdict.NoProcess {
		process := r.processes[attempt.ProcessIndex]
		reportAttempt.Devices = process.DeviceIDs
		if attempt.Truncated && attempt.Outcome.IsFailure() {
			reportAttempt.LogPath = process.LogPath
		}
	}
	return reportAttempt
}

func (r *Reporter) handleUnitEnded(record *unitRecord, isIncomplete bool) {
	record.isIncomplete = isIncomplete
	record.hasEnded = true
	r.finalizeUnscheduledTests(record)
	if record.unit.RecordsValues {
		r.compareWhenReady(record)
	} else {
		r.finalizeUnit(record)
	}
}

// finalizeUnit sends the unit's package-level events. It must be called after all its results are final.
func (r *Reporter) finalizeUnit(record *unitRecord) {
	u := record.unit
	packageResult := &report.PackageResult{
		Failed: record.hasFailed(), BuildFailed: len(record.buildErrors) > 0,
		HasNoTestFiles: !u.Package.HasTestFiles, Seconds: record.seconds,
	}
	if (u.IsBuildOnly || u.FailedStep != "" && len(u.Tests) == 0) && !packageResult.Failed {
		// None of the unit's tests was selected, so it is omitted from the output.
		return
	}
	for _, message := range record.buildErrors {
		r.sendUnitEvent(record, report.Event{Kind: report.BuildOutput, Build: &message})
	}
	if record.packageFailure != nil {
		r.sendUnitEvent(record, report.Event{Kind: report.TestFinalized, Result: record.packageFailure})
	}
	// With -coverpkg, a binary's profile has only the packages that it links, so only the total is accurate.
	if u.Target.Args.Get("coverpkg") == "" {
		packageResult.Coverage = record.coverage.FormatSummary()
	}
	record.coverage = coverage.Profile{}
	r.sendUnitEvent(record, report.Event{Kind: report.PackageEnded, PackageResult: packageResult})
}

// finalizeUnscheduledTests assigns a result to each test that belongs to no job.
func (r *Reporter) finalizeUnscheduledTests(record *unitRecord) {
	for _, test := range record.unit.Tests {
		if test.Skip != nil {
			isRequired := func(subtests plan.SubtestSettings) bool { return subtests.MustRun }
			mustRun, mustRunReason := test.MustRun, test.MustRunReason
			if subtests, found := lists.Find(test.Subtests, isRequired); found && !mustRun {
				mustRun, mustRunReason = true, subtests.MustRunReason
			}
			skipResult := verdict.NewRuleSkipResult(test.Name(), mustRun, mustRunReason, test.Skip.String())
			result := r.convertResult(skipResult)
			result.IsOptIn = test.Skip.Kind == plan.LabelDisabled
			r.progress.countFinishedTest(record.unit)
			r.finalizeTest(record, []*report.Result{result})
		} else if step := record.unit.FailedStep; step != "" {
			reason := &verdict.Reason{Kind: verdict.Verbatim, Detail: "setup step " + step + " failed"}
			result := r.convertResult(verdict.Result{Test: test.Name(), Outcome: report.NotRun, Reason: reason})
			r.progress.countFinishedTest(record.unit)
			r.finalizeTest(record, []*report.Result{result})
		}
	}
	for _, name := range record.unit.MissingTests {
		missingResult := verdict.Result{
			Test: name, Outcome: report.NotRun, Reason: verdict.NewReason(verdict.MissingTest),
		}
		r.finalizeTest(record, []*report.Result{r.convertResult(missingResult)})
	}
}
