package execute

import (
	"go/version"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/gotool/testsource"
	"github.com/gpurun/gpurun/internal/pipeline/plan"
	"github.com/gpurun/gpurun/internal/pipeline/verdict"
)

// newVerdictSpec returns the settings that package verdict needs to classify the results of job.
func newVerdictSpec(job *plan.Job, declaresTest func(string) bool, slowThreshold time.Duration) verdict.Spec {
	u := job.Unit
	args := u.Target.Args
	spec := verdict.Spec{
		HasTest: declaresTest, AllSelected: !u.IsPartial && len(job.Tests) == len(u.Tests),
		MaxNameBytes: gocmd.GetMaxArgBytes(), HasTestMain: u.Package.HasTestMain,
		UsesRaceDetector: args.GetBool("race"), CollectsCoverage: args.IsCoverageEnabled(),
		FailFast: args.GetBool("failfast"), IsGrouped: job.Process.Group != "",
		RetryBlocksGroup: slices.ContainsFunc(job.Tests, (*plan.Test).RetryBlocksGroup), Timeout: args.Timeout(),
		SlowThreshold: slowThreshold, Backend: u.Target.Backend,
		MarksErrors: version.Compare(u.Target.GoSettings["GOVERSION"], "go1.27") >= 0,
	}
	if u.Target.Sanitizer != nil {
		spec.Sanitizer = u.Target.Sanitizer.Tool
	}
	defaultRunCount := args.GetInt("count", 1) * args.CountCPUValues()
	for _, test := range job.Tests {
		runCount := defaultRunCount
		if test.IsBenchmarkOrFuzz || test.Func.Kind == testsource.Example {
			runCount = 1
		}
		if test.Func.HasDuplicateName {
			runCount *= 2
		}
		testSpec := verdict.Test{
			Name: test.Name(), RunCount: runCount, IsBenchmarkOrFuzz: test.IsBenchmarkOrFuzz, IsCompared: u.IsCompared,
			XFail: test.XFail, MustRun: test.MustRun, MaxRetryCount: test.MaxRetryCount, Timeout: test.Timeout,
			RuleReasons: verdict.RuleReasons{XFail: test.XFailReason, MustRun: test.MustRunReason},
		}
		for _, subtests := range test.Subtests {
			addSubtestRule(&testSpec, subtests, plan.ParseSelection(args))
		}
		spec.Tests = append(spec.Tests, testSpec)
	}
	return spec
}

func addSubtestRule(test *verdict.Test, subtests plan.SubtestSettings, selection plan.Selection) {
	name := subtests.Pattern.FormatSubtestName(test.Name)
	test.SubtestReasons = append(test.SubtestReasons, verdict.SubtestReasons{
		Pattern: subtests.Pattern, XFail: subtests.XFailReason, MustRun: subtests.MustRunReason,
	})
	if subtests.MustRun && selection.Run.AllowsRun(name) && !selection.Skip.MatchesFullName(name) {
		test.RequiredSubtests = append(test.RequiredSubtests, subtests.Pattern)
	}
	if subtests.Skip != nil {
		hasSameName := func(result verdict.Result) bool { return result.Test == name }
		if selection.Run.AllowsRun(name) && !slices.ContainsFunc(test.ExcludedResults, hasSameName) {
			result := verdict.NewRuleSkipResult(name, subtests.MustRun, subtests.MustRunReason, subtests.Skip.String())
			result.ExcludedByRule = true
			result.IsOptIn = subtests.Skip.Kind == plan.LabelDisabled
			test.ExcludedResults = append(test.ExcludedResults, result)
		}
		return
	}
	if subtests.XFail {
		test.XFailSubtests = append(test.XFailSubtests, subtests.Pattern)
	}
	if subtests.MustRun {
		test.MustRunSubtests = append(test.MustRunSubtests, subtests.Pattern)
	}
}
