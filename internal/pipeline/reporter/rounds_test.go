package reporter

import (
	"reflect"
	"testing"

	"github.com/gpurun/gpurun/internal/pipeline/plan"
	"github.com/gpurun/gpurun/internal/pipeline/verdict"
	"github.com/gpurun/gpurun/internal/store/history"
	"github.com/gpurun/gpurun/report"
)

// runSeededRounds runs the tests A and B once per element of failingTests, which names the test that fails in that
// round. The seed of a round is 100 plus its index.
func runSeededRounds(t *testing.T, failingTests ...string) (Outcome, *plan.Plan) {
	t.Helper()
	u := newUnit(cpuTarget, "a", "A", "B")
	u.Package.UsesSeed = true
	aggregator := NewRoundAggregator(report.MultiSink{}, false)
	var r *reporterFixture
	for roundIndex, failingTest := range failingTests {
		r = newReporterFixture(t, false, u)
		r.report.Hosts[0].Seed = uint64(100 + roundIndex)
		r.report.Packages = []report.Package{{Path: "a", UsesSeed: true}}
		for _, test := range []string{"A", "B"} {
			attempt := verdict.Attempt{Outcome: report.Pass}
			if test == failingTest {
				attempt.Outcome = report.Fail
			}
			r.sendTestResult(u, test, attempt)
		}
		aggregator.Add(r.finishRun())
	}
	return aggregator.Finish(nil), r.plan
}

func TestHistoryStoresSeedOfEachFailure(t *testing.T) {
	outcome, p := runSeededRounds(t, "", "B", "A", "B")
	record := history.Result{Run: history.Run{Seed: 100, ShuffleSeed: 7, Failures: outcome.ListFailures(p)}}
	outcome.PartitionFailuresBySeed(&record)
	store := history.Open(t.TempDir(), "path", "name")
	if err := store.FinishRun(record); err != nil {
		t.Fatal(err)
	}
	runs := store.Load().Runs
	actual := map[uint64][]history.Failure{}
	for _, run := range runs {
		actual[run.Seed] = run.Failures
	}
	expected := map[uint64][]history.Failure{
		101: {{Target: "cpu", Package: "a", Test: "B"}}, 102: {{Target: "cpu", Package: "a", Test: "A"}},
	}
	if !reflect.DeepEqual(actual, expected) {
		t.Errorf("failures by seed = %v, expected %v", actual, expected)
	}
	if run := history.MergeRuns(runs); run.Seed != 101 || run.GetShuffleSeed() != 7 {
		t.Errorf("--failed has seed %d and shuffle seed %d, expected 101 and 7", run.Seed, run.GetShuffleSeed())
	}
}

func TestCompletedRoundResolvesFailureWithItsSeed(t *testing.T) {
	outcome, p := runSeededRounds(t, "", "", "")
	scope := Scope{
		Run:            history.Run{Seed: 100},
		SelectsPackage: func(string) bool { return false }, IsPackageRemoved: func(string) bool { return false },
	}
	for _, c := range []struct {
		seed                    uint64
		isInterrupted, expected bool
	}{{102, false, true}, {103, false, false}, {101, true, true}, {102, true, false}} {
		outcome.Report.Interrupted = c.isInterrupted
		earlierRun := history.Run{Seed: c.seed, Failures: []history.Failure{{Target: "cpu", Package: "a", Test: "A"}}}
		if actual := len(outcome.NewResolver(p, scope).ListResolved(earlierRun)) == 1; actual != c.expected {
			t.Errorf("%+v: resolved = %t", c, actual)
		}
	}
}
