package gputest

import (
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/gpurun/gpurun/internal/testenv"
)

// XFail marks the test or subtest as expected to fail where requirement, such as "cuda, cuda.cc<8.0", is met. Call it
// before anything that can fail. gpurun then reports a failure as xfail, and a pass as a failure.
//
// Plain go test cannot tolerate a failure, so there the test is skipped instead.
func XFail(t testing.TB, requirement string) {
	t.Helper()
	unmetReason, err := evaluateRequirement(requirement)
	switch {
	case err != nil:
		t.Fatal(err)
	case unmetReason != "" || t.Failed():
	case os.Getenv(testenv.RunnerVariable) == "" || skipsKnownFailures(t.Name()):
		t.Skip("known to fail where " + requirement + " holds")
	default:
		t.Log(t.Name() + testenv.XFailMarker)
	}
}

// skipsKnownFailures reports whether testName is a subtest whose top-level test gpurun is rerunning without its
// expected failures.
func skipsKnownFailures(testName string) bool {
	topLevelTest, _, isSubtest := strings.Cut(testName, "/")
	skipFlag := flag.Lookup("test.skip")
	return isSubtest && skipFlag != nil &&
		strings.Contains(skipFlag.Value.String(), testenv.FormatXFailSkipPattern(topLevelTest))
}
