package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/pipeline/plan"
	"github.com/gpurun/gpurun/report"
	"github.com/gpurun/gpurun/runner/internal/bisect"
)

// A BisectFrontend connects Bisect to the command line and the console. Every field must be set.
type BisectFrontend struct {
	// CheckPlan is called with each plan before it is used. An error ends the search.
	CheckPlan func(*PlannedRun) error
	// PrintTrial is called after each trial, with the number of tests that ran first and whether the test failed.
	PrintTrial func(precedingCount int, failed bool)
}

// A BisectResult identifies the tests that make Test fail on Target.
type BisectResult struct {
	Test, Target string
	// PrecedingTests is a minimal list of tests after which Test fails. It is empty if Test fails in isolation.
	PrecedingTests []string
	// Command is a command line that reproduces the failure.
	Command string
}

// An InconclusiveError means that Bisect ran trials, but could not reproduce the failure reliably.
type InconclusiveError struct{ message string }

func (e *InconclusiveError) Error() string { return e.message }

// A bisection is the state of one call of Bisect.
type bisection struct {
	options  Options
	frontend BisectFrontend
	// session is the session of the latest plan, or nil.
	session *Session
	test    bisectedTest
	// failure is the test's result in the latest trial in which it failed, and failureReport is that trial's report.
	failure       *report.Result
	failureReport *report.Report
	// latestReport is the report of the latest trial, or nil.
	latestReport *report.Report
}

// A bisectedTest is a top-level test whose failure is being investigated.
type bisectedTest struct {
	importPath, name string
	// pattern is the -run value that selects the test, or the subtests of it that the user specified.
	pattern string
}

func (t bisectedTest) String() string { return t.importPath + " " + t.name }

// Bisect finds the preceding tests that cause the failure of the one test that the -run flag in options selects.
func Bisect(ctx context.Context, options Options, frontend BisectFrontend) (BisectResult, error) {
	// Every trial must run the same tests in the same way, and a passing trial must not resolve an open failure.
	options.SkipsHistory = true
	options.Plan.FailedOnly = false
	options.Plan.ChangedOnly = false
	options.Plan.Shard = report.Shard{}
	options.Plan.MaxRetryCount = 0
	options.Plan.FailFlaky = true
	runPattern := options.Plan.Args.Get("run")
	if runPattern == "" {
		return BisectResult{}, errors.New("bisect needs the test that fails, as in: gpurun bisect -run TestGemm ./blas")
	}
	b := &bisection{options: options, frontend: frontend}
	defer func() { b.session.Close() }()
	planned, err := b.createPlan(ctx)
	if err == nil {
		b.test, err = selectBisectedTest(listPlannedTests(planned.Plan), runPattern)
	}
	if err != nil {
		return BisectResult{}, err
	}
	candidates, err := b.findCandidates(ctx)
	if err != nil {
		return BisectResult{}, err
	}
	runTrial := func(precedingTests []string) (bool, error) { return b.runTrial(ctx, precedingTests) }
	precedingTests, err := bisect.FindMinimalSubset(candidates, runTrial)
	if err != nil {
		return BisectResult{}, err
	}
	// A flaky test makes the result of the search arbitrary, so verify it.
	for range 2 {
		if failed, err := runTrial(precedingTests); err != nil || !failed {
			return BisectResult{}, cmp.Or(err, newInconclusiveError("%s does not fail every time, so test order "+
				"is not the only cause; pass --stress=N to repeat each trial", b.test.name))
		}
	}
	return BisectResult{
		Test: b.test.name, Target: b.failure.Target, PrecedingTests: precedingTests,
		Command: b.failureReport.FormatCommand(b.failure, b.test.formatRunPattern(precedingTests)),
	}, nil
}

func newInconclusiveError(format string, args ...any) error {
	return &InconclusiveError{message: fmt.Sprintf(format, args...)}
}

// createPlan replaces b.session with a new session for b.options, and returns its plan.
func (b *bisection) createPlan(ctx context.Context) (planned *PlannedRun, err error) {
	b.session.Close()
	if b.session, err = Open(ctx, b.options); err != nil {
		return nil, err
	}
	if planned, err = b.session.Plan(ctx); err != nil {
		return nil, err
	}
	return planned, cmp.Or(joinSetupErrors(planned.failedSteps), b.frontend.CheckPlan(planned))
}

// listPlannedTests returns the top-level tests of p, once for each target, with no pattern.
func listPlannedTests(p *plan.Plan) (tests []bisectedTest) {
	for _, u := range p.Units {
		for _, test := range u.Tests {
			tests = append(tests, bisectedTest{importPath: u.Package.Path, name: test.Name()})
		}
	}
	return tests
}

// selectBisectedTest returns the single test that runPattern identifies among matchingTests, and sets its pattern.
func selectBisectedTest(matchingTests []bisectedTest, runPattern string) (bisectedTest, error) {
	matchingTests = lists.RemoveDuplicates(matchingTests)
	// An exact name takes precedence: as a pattern, TestGemm also matches TestGemmBatched.
	topLevelName, _, _ := strings.Cut(runPattern, "/")
	exactMatches := lists.Filter(matchingTests, func(test bisectedTest) bool { return test.name == topLevelName })
	if len(exactMatches) > 0 {
		matchingTests = exactMatches
	}
	switch len(matchingTests) {
	case 0:
		return bisectedTest{}, fmt.Errorf("-run %s matches no test", runPattern)
	case 1:
		test := matchingTests[0]
		pattern, _ := gocmd.ParseTestPattern(runPattern)
		test.pattern = pattern.RestrictToTests([]string{test.name})
		return test, nil
	}
	return bisectedTest{}, fmt.Errorf("bisect takes one test, and -run %s matches %d, such as %s and %s",
		runPattern, len(matchingTests), matchingTests[0], matchingTests[1])
}

// formatRunPattern returns the -run value that selects precedingTests and t.
func (t bisectedTest) formatRunPattern(precedingTests []string) string {
	if len(precedingTests) == 0 {
		return t.pattern
	}
	if !strings.Contains(t.pattern, "/") {
		return gocmd.FormatTestPattern(append(slices.Clone(precedingTests), t.name), nil)
	}
	return gocmd.FormatTestPattern(precedingTests, nil) + "|" + t.pattern
}

// findCandidates runs the whole package, and returns the tests that may have caused the failure, in start order. It
// restricts later trials to the targets that the failure needs.
func (b *bisection) findCandidates(ctx context.Context) (candidates []string, err error) {
	recorder := newStartOrderRecorder()
	failed, err := b.runPackage(ctx, "", recorder)
	if err == nil && !failed && b.lacksReferenceTarget() {
		b.options.Targets = append(b.latestReport.ListActiveTargets(), b.latestReport.ReferenceTarget)
		failed, err = b.runPackage(ctx, "", recorder)
	}
	if err != nil || !failed {
		return nil, cmp.Or(err, newInconclusiveError("%s does not fail in its package; pass the flags of the run "+
			"that failed, such as -shuffle, -race or --seed", b.test.name))
	}
	targets := b.failureReport.ListRerunTargets(b.failure)
	if !b.failureReport.RanOnAutomaticCPU(b.failure) {
		b.options.Targets = targets
	}
	// A test that runs only on the reference target can also cause a value mismatch.
	for _, targetName := range targets {
		candidates = append(candidates,
			recorder.listCandidates(targetName, b.test.name, b.failureReport.Hosts[0].RoundCount)...)
	}
	return lists.RemoveDuplicates(candidates), nil
}

// lacksReferenceTarget reports whether b.test recorded values in the latest trial without the reference target.
func (b *bisection) lacksReferenceTarget() bool {
	r := b.latestReport
	return !r.Target(r.ReferenceTarget).IsActive() &&
		slices.ContainsFunc(r.ListUncomparedSets(), func(entry report.UncomparedSet) bool {
			topLevelName, _, _ := strings.Cut(entry.Test, "/")
			return topLevelName == b.test.name
		})
}

// A startOrderRecorder is a sink that records the order in which top-level tests start on each target.
type startOrderRecorder struct {
	testsByTarget map[string][]string
	isParallel    map[string]bool
}

func newStartOrderRecorder() *startOrderRecorder {
	return &startOrderRecorder{testsByTarget: map[string][]string{}, isParallel: map[string]bool{}}
}

func (r *startOrderRecorder) Handle(event report.Event) {
	switch {
	case strings.Contains(event.Test, "/"):
	case event.Kind == report.TestStarted:
		r.testsByTarget[event.Target] = append(r.testsByTarget[event.Target], event.Test)
	case event.Kind == report.TestPaused:
		r.isParallel[event.Test] = true
	}
}

// listCandidates returns the tests that may have affected testName on targetName, in a run of roundCount rounds.
func (r *startOrderRecorder) listCandidates(targetName, testName string, roundCount int) []string {
	tests := lists.RemoveDuplicates(r.testsByTarget[targetName])
	index := slices.Index(tests, testName)
	// A parallel test also runs after, or concurrently with, tests that start later. Under --stress the events do not
	// reflect the start order.
	if index < 0 || r.isParallel[testName] || roundCount > 1 {
		return slices.DeleteFunc(tests, func(name string) bool { return name == testName })
	}
	return tests[:index]
}

// runTrial runs precedingTests and b.test, and reports whether b.test failed.
func (b *bisection) runTrial(ctx context.Context, precedingTests []string) (bool, error) {
	failed, err := b.runPackage(ctx, b.test.formatRunPattern(precedingTests), report.MultiSink{})
	if err == nil {
		b.frontend.PrintTrial(len(precedingTests), failed)
	}
	return failed, err
}

// runPackage runs the package of b.test with -run set to runPattern, and reports whether b.test failed.
func (b *bisection) runPackage(ctx context.Context, runPattern string, sink report.Sink) (bool, error) {
	args := b.options.Plan.Args.WithoutFlags("run", "failfast", "coverprofile")
	args.Flags = append(args.Flags, gocmd.Flag{Name: "run", Value: runPattern})
	if !strings.HasSuffix(args.Patterns()[0], ".go") {
		args.Packages = []string{b.test.importPath}
	}
	b.options.Plan.Args = args
	planned, err := b.createPlan(ctx)
	if err != nil {
		return false, err
	}
	trialReport, err := b.session.Run(ctx, planned, sink)
	if err != nil || ctx.Err() != nil {
		return false, errors.Join(err, ctx.Err())
	}
	b.latestReport = trialReport
	return b.evaluateTrial(trialReport)
}

// evaluateTrial reports whether b.test failed in trialReport, and if so updates b.failure. It returns an error if the
// package failed without running the test.
func (b *bisection) evaluateTrial(trialReport *report.Report) (bool, error) {
	pattern, _ := gocmd.ParseTestPattern(b.test.pattern)
	var packageResult *report.Result
	var failures []*report.Result
	hasRun := false
	for _, result := range trialReport.Results {
		switch {
		case b.failure != nil && result.Target != b.failure.Target:
		case result.Test == "":
			packageResult = result
		case !pattern.MatchesFullName(result.Test):
		case result.Outcome == report.Fail:
			failures = append(failures, result)
		default:
			hasRun = hasRun || result.Outcome != report.NotRun
		}
	}
	if len(failures) > 0 {
		b.failure, b.failureReport = report.ListDirectFailures(failures)[0], trialReport
		return true, nil
	}
	if !hasRun && packageResult != nil {
		return false, newInconclusiveError("%s did not run: %s\n%s", b.test.name, packageResult.Reason,
			strings.TrimSpace(packageResult.DecidingAttempt().Output))
	}
	return false, nil
}
