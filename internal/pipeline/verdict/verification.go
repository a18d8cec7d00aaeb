package verdict

import (
	"slices"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/gotool/testoutput"
	"github.com/gpurun/gpurun/report"
)

// A verification ensures that a tolerated failure (flaky or xfail) does not mask another failure.
//
// A failed test explains the exit status of its process, so it masks a failure of TestMain, and goleak skips its check.
// It can also move later tests to a new process, which lacks the state from the earlier tests. So before a job with a
// tolerated failure can pass, its other tests are rerun in one verification process.
type verification struct {
	// hasFailedProcess is true if any process had a failure, even one that was later ignored.
	hasFailedProcess bool
	// isComplete is true once a process without failures has run all the tests.
	isComplete bool
	// excludedTests have already passed or failed in a verification process, so the next one omits them.
	excludedTests map[*record]bool
}

// needsVerification reports whether a verification process should run the test.
func (r *record) needsVerification() bool {
	return !r.IsBenchmarkOrFuzz && (r.outcome != report.XFail || len(r.knownFailures) > 0)
}

// listFailedLeaves returns the innermost subtests of a finalized test whose outcome is XFail.
func (r *record) listFailedLeaves() []string {
	var names []string
	hasFailedSubtest := make([]bool, len(r.results))
	// Subtests follow their parent in r.results.
	for i := len(r.results) - 1; i > 0; i-- {
		isFailure := r.results[i].Outcome == report.XFail
		if isFailure && !hasFailedSubtest[i] {
			names = append(names, r.results[i].Test)
		}
		if isFailure || hasFailedSubtest[i] {
			hasFailedSubtest[r.parentIndexes[i]] = true
		}
	}
	return names
}

// selectVerificationTests returns the tests for the next verification process. tests can be empty when isNeeded is
// true.
func (j *Job) selectVerificationTests() (tests []*record, isNeeded bool) {
	v := j.verification
	failed := j.packageFailed || slices.ContainsFunc(j.records, func(r *record) bool { return r.outcome.IsFailure() })
	if failed || v.isComplete || !v.hasFailedProcess {
		return nil, false
	}
	isTolerated := func(r *record) bool {
		return r.outcome == report.Flaky || r.outcome == report.XFail || r.parentHadOutput
	}
	ranOutOfOrder := func(r *record) bool { return r.ranOutOfOrder }
	// Package testing reports a race outside any test only if every test passed.
	canFailOutsideTests := j.spec.HasTestMain || j.spec.UsesRaceDetector || j.spec.Sanitizer != ""
	// One device fault masks any other in the same process.
	canFailOutsideTests = canFailOutsideTests || slices.ContainsFunc(j.records, func(r *record) bool {
		return r.faulted
	})
	mayHideFailure := slices.ContainsFunc(j.records, isTolerated) && slices.ContainsFunc(j.records, ranOutOfOrder)
	if !canFailOutsideTests && !mayHideFailure {
		return nil, false
	}
	return j.truncateToArgumentLimit(j.listUnverifiedTests()), true
}

func (j *Job) listUnverifiedTests() []*record {
	return lists.Filter(j.records, func(r *record) bool {
		return r.needsVerification() && !j.verification.excludedTests[r]
	})
}

// updateVerification records a failed process, or completes the verification if p ran all its tests without failure.
func (p *process) updateVerification() {
	v := &p.job.verification
	// Failures that TestMain retried successfully have masked nothing.
	if p.failed && !p.wasRetriedByTestMain() || p.exit.Code != 0 {
		v.hasFailedProcess = true
		return
	}
	wasOmitted := func(r *record) bool { return r.needsVerification() && !p.testSet[r] }
	v.isComplete = v.isComplete || !slices.ContainsFunc(p.job.records, wasOmitted)
}

// classifyVerification handles the exit of a verification process.
func (p *process) classifyVerification(unfinishedRoots []*testoutput.Test) {
	j := p.job
	v := &j.verification
	if v.excludedTests == nil {
		v.excludedTests = map[*record]bool{}
	}
	madeProgress := false
	for _, root := range slices.Concat(p.failedRepeats, unfinishedRoots) {
		r := j.recordsByName[root.Name]
		if r == nil || v.excludedTests[r] {
			continue
		}
		if reason := p.checkVerificationFailure(r, root); reason != nil {
			p.failPackage(reason, root.Output.String())
			return
		}
		// The test already has its verdict. It is excluded so that the next process can run without a failing test.
		v.excludedTests[r] = true
		madeProgress = true
	}
	if madeProgress {
		return
	}
	if p.exit.Code != 0 || p.transcript.Trailer == testoutput.TrailerFail {
		p.failPackage(&Reason{Kind: VerificationFailed, Cause: p.describeExit()}, "")
		return
	}
	if summary, found := p.findSanitizerSummary(); found {
		p.failPackage(&Reason{Kind: SanitizerOutsideTests, Test: j.spec.Sanitizer, Detail: summary}, "")
		return
	}
	p.reportUnattributedFault()
	for _, r := range p.repeatedTests {
		v.excludedTests[r] = true
	}
	v.isComplete = len(j.listUnverifiedTests()) == 0
}

// checkVerificationFailure returns the reason why the failure of root in a verification process must fail the package,
// or nil.
func (p *process) checkVerificationFailure(r *record, root *testoutput.Test) *Reason {
	mayFail := r.outcome == report.Flaky || r.outcome == report.XFail
	isXFail := func(otherTest *record) bool { return otherTest.outcome == report.XFail }
	switch {
	case mayFail || root.Status != testoutput.Failed:
		return nil
	case r.ranOutOfOrder:
		return &Reason{Kind: OrderDependentFailure, Test: r.Name}
	case p.job.spec.HasTestMain && r.MaxRetryCount == 0 && slices.ContainsFunc(p.job.records, isXFail):
		// Excluding this test too could exclude the cause of the failure that TestMain would detect.
		return &Reason{Kind: DependsOnXFailTest, Test: r.Name}
	}
	return nil
}
