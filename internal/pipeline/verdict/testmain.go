package verdict

// This file handles a TestMain that retries failures by calling m.Run again.

import (
	"github.com/gpurun/gpurun/internal/gotool/testoutput"
	"github.com/gpurun/gpurun/report"
)

// countTestMainRetry starts a new round if root repeats a test that failed in an earlier call of m.Run. The call is a
// retry only if the process exited with status 0, which excludes a TestMain that runs the tests once per data type.
func (p *process) countTestMainRetry(r *record, root *testoutput.Test) {
	failedIndex, hasFailed := p.failedMainRunIndexes[r]
	if hasFailed && root.MainRunIndex > failedIndex && p.exit.Code == 0 && !p.exit.Interrupted {
		delete(p.failedMainRunIndexes, r)
		r.retryIndex++
		r.completedRunCount = 0
		// A retry by TestMain does not consume one of gpurun's retries.
		r.MaxRetryCount++
		if root.Status != testoutput.Failed {
			r.markRetriedByTestMain(p.placement.ProcessIndex)
		}
	}
	if root.Status == testoutput.Failed {
		p.failedMainRunIndexes[r] = root.MainRunIndex
	}
}

// markRetriedByTestMain makes the failures in the process with processIndex flaky, because go test would pass. This
// includes failures of subtests that the retry skipped or named differently.
func (r *record) markRetriedByTestMain(processIndex int) {
	r.cloneResultsIfPublished()
	for _, result := range r.results {
		for i, attempt := range result.Attempts {
			if attempt.ProcessIndex == processIndex && attempt.Outcome == report.Fail {
				result.Attempts[i].isRetriedByTestMain = true
			}
		}
	}
}

// wasRetriedByTestMain reports whether every test that failed in the process passed in a later call of m.Run.
func (p *process) wasRetriedByTestMain() bool {
	return p.testFailed && len(p.failedMainRunIndexes) == 0 && p.transcript.Trailer == testoutput.TrailerPass &&
		len(p.failedRepeats) == 0 && p.corruptionReason == nil
}
