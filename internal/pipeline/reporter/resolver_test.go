package reporter

import (
	"testing"

	"github.com/gpurun/gpurun/internal/pipeline/plan"
	"github.com/gpurun/gpurun/internal/pipeline/verdict"
	"github.com/gpurun/gpurun/internal/store/history"
	"github.com/gpurun/gpurun/report"
)

func TestListResolvedAfterPassingRun(t *testing.T) {
	testFailure := history.Failure{Target: "cpu", Package: "a", Test: "A"}
	packageFailure := history.Failure{Target: "cpu", Package: "a"}
	cases := []struct {
		name       string
		failure    history.Failure
		earlierRun history.Run
		modifyPlan func(*plan.Plan)
		want       bool
	}{
		{name: "same test", failure: testFailure, want: true},
		{name: "removed subtest", failure: history.Failure{Target: "cpu", Package: "a", Test: "A/x"}, want: true},
		{name: "removed test", failure: history.Failure{Target: "cpu", Package: "a", Test: "C"}, want: true},
		{name: "skipped test", failure: history.Failure{Target: "cpu", Package: "a", Test: "B"}},
		{name: "failure under -race", failure: testFailure, earlierRun: history.Run{GoFlags: []string{"-race"}}},
		{name: "longer timeout", failure: testFailure, earlierRun: history.Run{GoFlags: []string{"-timeout=1s"}}},
		{name: "different unused seed", failure: testFailure, earlierRun: history.Run{Seed: 1}, want: true},
		{
			name: "different seed", failure: testFailure, earlierRun: history.Run{Seed: 1},
			modifyPlan: func(p *plan.Plan) { p.Units[0].Package.UsesSeed = true },
		},
		{name: "complete package run", failure: packageFailure, want: true},
		{
			name: "partial package run", failure: packageFailure,
			modifyPlan: func(p *plan.Plan) { p.Units[0].IsPartial = true },
		},
		{name: "package removed from target", failure: history.Failure{Target: "cpu", Package: "b"}, want: true},
		{
			name: "package assigned to another target", failure: history.Failure{Target: "cpu", Package: "b"},
			modifyPlan: func(p *plan.Plan) {
				p.ExcludedPackages = []plan.ExcludedPackage{{Target: "cpu", Package: "b", RunsOnOtherTarget: true}}
			},
		},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			u := newUnit(cpuTarget, "a", "A", "B")
			for _, plannedTest := range u.Tests {
				u.Package.Tests = append(u.Package.Tests, plannedTest.Func)
			}
			r := newReporterFixture(t, false, u)
			r.sendTestResult(u, "A", verdict.Attempt{Outcome: report.Pass})
			r.sendTestResult(u, "B", verdict.Attempt{Outcome: report.Skip})
			outcome := r.finishRun()
			if c.modifyPlan != nil {
				c.modifyPlan(r.plan)
			}
			scope := Scope{
				SelectsPackage: func(string) bool { return true }, IsPackageRemoved: func(string) bool { return false },
			}
			c.earlierRun.Failures = []history.Failure{c.failure}
			if got := len(outcome.NewResolver(r.plan, scope).ListResolved(c.earlierRun)) == 1; got != c.want {
				t.Errorf("resolved = %t, want %t", got, c.want)
			}
		})
	}
}
