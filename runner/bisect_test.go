package runner

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/report"
)

func TestSelectBisectedTest(t *testing.T) {
	gemmTest := bisectedTest{importPath: "m/blas", name: "TestGemm"}
	batchedTest := bisectedTest{importPath: "m/blas", name: "TestGemmBatched"}
	otherPackageTest := bisectedTest{importPath: "m/lapack", name: "TestGemm"}
	for _, c := range []struct {
		name, runPattern string
		matchingTests    []bisectedTest
		want             string
	}{
		{"exact name", "TestGemm", []bisectedTest{batchedTest, gemmTest}, "m/blas TestGemm"},
		{"exact name with subtest", "TestGemm/f16", []bisectedTest{batchedTest, gemmTest}, "m/blas TestGemm"},
		{"same test on two targets", "Batched", []bisectedTest{batchedTest, batchedTest}, "m/blas TestGemmBatched"},
		{"no match", "Gemv", nil, "-run Gemv matches no test"},
		{"two tests", "Gemm", []bisectedTest{gemmTest, batchedTest}, "and m/blas TestGemmBatched"},
		{"two packages", "TestGemm", []bisectedTest{gemmTest, otherPackageTest}, "and m/lapack TestGemm"},
	} {
		test, err := selectBisectedTest(c.matchingTests, c.runPattern)
		switch isErrorExpected := !strings.HasPrefix(c.want, "m/"); {
		case isErrorExpected && (err == nil || !strings.HasSuffix(err.Error(), c.want)):
			t.Errorf("%s: got error %v, want suffix %q", c.name, err, c.want)
		case !isErrorExpected && (err != nil || test.String() != c.want):
			t.Errorf("%s: got %q and error %v, want %q", c.name, test, err, c.want)
		}
	}
}

func TestFormatRunPatternFiltersOnlyBisectedSubtests(t *testing.T) {
	test, err := selectBisectedTest([]bisectedTest{{name: "TestGemm"}}, "TestGemm/f16")
	if err != nil {
		t.Fatal(err)
	}
	pattern, err := gocmd.ParseTestPattern(test.formatRunPattern([]string{"TestInit"}))
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]bool{
		"TestInit/f32": true, "TestGemm/f16": true, "TestGemm/f32": false, "TestGemmBatched/f16": false,
	} {
		if got := pattern.MatchesFullName(name); got != want {
			t.Errorf("MatchesFullName(%q) = %v, want %v", name, got, want)
		}
	}
}

func TestListCandidates(t *testing.T) {
	recorder := newStartOrderRecorder()
	recorder.Handle(report.Event{Kind: report.TestStarted, Target: "cpu", Test: "TestCPU"})
	for _, name := range []string{"TestA", "TestA/sub", "TestParallel", "TestB", "TestA", "TestC"} {
		recorder.Handle(report.Event{Kind: report.TestStarted, Target: "cuda", Test: name})
	}
	recorder.Handle(report.Event{Kind: report.TestPaused, Target: "cuda", Test: "TestParallel"})
	for _, c := range []struct {
		testName   string
		roundCount int
		want       string
	}{
		{"TestA", 1, ""},
		{"TestB", 1, "TestA TestParallel"},
		{"TestB", 2, "TestA TestParallel TestC"},
		{"TestParallel", 1, "TestA TestB TestC"},
		{"TestNotStarted", 1, "TestA TestParallel TestB TestC"},
	} {
		got := recorder.listCandidates("cuda", c.testName, c.roundCount)
		if !slices.Equal(got, strings.Fields(c.want)) {
			t.Errorf("listCandidates(%s, %d) = %v, want [%s]", c.testName, c.roundCount, got, c.want)
		}
	}
}

func TestEvaluateTrial(t *testing.T) {
	newResult := func(targetName, testName string, outcome report.Outcome) *report.Result {
		return &report.Result{Target: targetName, Test: testName, Outcome: outcome}
	}
	packageFailure := newResult("cuda", "", report.Fail)
	for _, c := range []struct {
		name                         string
		results                      []*report.Result
		wantFailed, wantInconclusive bool
	}{
		{"failure", []*report.Result{newResult("cuda", "TestGemm", report.Fail)}, true, false},
		{"failure on another target", []*report.Result{newResult("cpu", "TestGemm", report.Fail)}, false, false},
		{"failure of another test", []*report.Result{newResult("cuda", "TestInit", report.Fail)}, false, false},
		{"pass", []*report.Result{packageFailure, newResult("cuda", "TestGemm", report.Pass)}, false, false},
		{"not run", []*report.Result{packageFailure, newResult("cuda", "TestGemm", report.NotRun)}, false, true},
	} {
		b := &bisection{
			test:    bisectedTest{name: "TestGemm", pattern: "^TestGemm$"},
			failure: newResult("cuda", "TestGemm", report.Fail),
		}
		failed, err := b.evaluateTrial(&report.Report{Results: c.results})
		if failed != c.wantFailed || errors.As(err, new(*InconclusiveError)) != c.wantInconclusive {
			t.Errorf("%s: got %v and error %v, want %v and inconclusive = %v",
				c.name, failed, err, c.wantFailed, c.wantInconclusive)
		}
	}
}
