package reporter

import (
	"github.com/gpurun/gpurun/internal/base/textfmt"
	"github.com/gpurun/gpurun/internal/pipeline/execute"
	"github.com/gpurun/gpurun/internal/pipeline/verdict"
)

// maxPassedOutputBytes limits the stored output of one attempt that did not fail.
const maxPassedOutputBytes = 4 << 10

// An outputBudget limits the total size of the test output in a report.
type outputBudget struct {
	failedBytes, passedBytes int
	overflowLog              *execute.Spool
	// wroteLog is true if the run has written a log file to the cache.
	wroteLog bool
}

// limitFailedOutput returns the part of a failure's output that fits the budget. If it truncates output, the file at
// logPath has the complete text.
func (b *outputBudget) limitFailedOutput(output string) (retainedOutput, logPath string) {
	b.failedBytes += len(output)
	if b.failedBytes <= verdict.MaxFailedOutputBytes || len(output) <= verdict.TruncatedOutputBytes {
		return output, ""
	}
	b.overflowLog.Add([]byte(output))
	b.wroteLog = true
	return textfmt.TruncateMiddle(output, verdict.TruncatedOutputBytes), b.overflowLog.Path()
}

// limitErrorOutput truncates a failure's error messages once the budget is exceeded. The failure's output also contains
// them.
func (b *outputBudget) limitErrorOutput(messages string) string {
	if b.failedBytes > verdict.MaxFailedOutputBytes {
		return textfmt.TruncateMiddle(messages, verdict.TruncatedOutputBytes/2)
	}
	return messages
}

func (b *outputBudget) limitPassedOutput(output string) string {
	output = textfmt.TruncateMiddle(output, maxPassedOutputBytes)
	b.passedBytes += len(output)
	if b.passedBytes > verdict.MaxPassedOutputBytes {
		return ""
	}
	return output
}

func (b *outputBudget) close() error {
	return b.overflowLog.Close(b.failedBytes > verdict.MaxFailedOutputBytes)
}
