package verdict

import (
	"slices"

	"github.com/gpurun/gpurun/internal/gotool/testoutput"
	"github.com/gpurun/gpurun/report"
)

// This file handles processes whose status lines are redirected or unmarked.

// wasStdoutRedirected reports whether a test permanently redirected standard output, so that later results were lost.
func (p *process) wasStdoutRedirected() bool {
	runningRoots := p.transcript.RunningRoots()
	// If the test has ended before, RanAllTests may refer to an earlier call of m.Run.
	mayHaveCrashed := func(test *testoutput.Test) bool {
		r := p.job.recordsByName[test.Name]
		return r == nil || p.hasEnded[r]
	}
	isNormalExitCode := p.exit.Code == 0 || p.exit.Code == 1
	return p.exit.RanAllTests && isNormalExitCode && len(runningRoots) > 0 &&
		!slices.ContainsFunc(runningRoots, mayHaveCrashed)
}

// classifyAfterRedirect classifies by the exit status, which is the only remaining indication of a failure.
func (p *process) classifyAfterRedirect() {
	runningRoots := p.transcript.RunningRoots()
	switch {
	case p.exit.Code != 0 && len(p.testSet) == 1:
		p.attributeCrash(NewReason(FailedAfterStdoutRedirect), endRound, p.listActiveLeaves(runningRoots[0])...)
	case p.exit.Code != 0:
		p.isolateCandidates(runningRoots, NewReason(UnattributedFailureAfterRedirect))
	default:
		// The running tests either passed or skipped. Skip is the conservative outcome.
		for _, root := range slices.Clone(runningRoots) {
			r := p.job.recordsByName[root.Name]
			p.recordAttempts(r, root, func(test *testoutput.Test) outcomeOverride {
				if test.IsUnfinished() {
					return outcomeOverride{outcome: report.Skip, reason: NewReason(ResultUnknownAfterRedirect)}
				}
				return outcomeOverride{}
			})
			r.completedRunCount = r.RunCount
			p.job.advanceTest(r)
		}
		p.madeProgress = true
	}
}

// maxRawOutputBytes limits the output that is buffered for reparsePlainOutput.
const maxRawOutputBytes = 16 << 20

// bufferRawOutput appends data to p.rawOutput until the first test starts.
func (p *process) bufferRawOutput(data []byte) {
	if p.hasStartedTest || !p.job.spec.HasTestMain {
		p.rawOutput = nil
	} else if len(p.rawOutput) < maxRawOutputBytes {
		p.rawOutput = append(p.rawOutput, data...)
	}
}

// reparsePlainOutput recovers the results of a process whose TestMain set -test.v, which disables the frame marks.
func (p *process) reparsePlainOutput() {
	if p.hasStartedTest || p.transcript.Trailer != testoutput.NoTrailer || len(p.rawOutput) >= maxRawOutputBytes {
		return
	}
	if markedOutput, found := testoutput.InsertFrameMarks(p.rawOutput); found {
		p.hasPlainOutput = true
		p.transcript = p.newTranscript()
		_, _ = p.transcript.Write(markedOutput)
	}
}
