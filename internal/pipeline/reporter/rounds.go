package reporter

import (
	"fmt"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/pipeline/setup"
	"github.com/gpurun/gpurun/report"
)

// Stress specifies the number of rounds or the duration for which a run is repeated. The zero value means a single run.
type Stress struct {
	RoundCount int
	Duration   time.Duration
}

// ShouldContinue reports whether another round follows after roundCount rounds that took elapsed.
func (s Stress) ShouldContinue(roundCount int, elapsed time.Duration) bool {
	return roundCount < s.RoundCount || elapsed < s.Duration
}

// A RoundAggregator merges the rounds of one plan under --stress. It is the sink of each round and forwards only
// notices, progress and first failures, because no result is final until the last round ends.
type RoundAggregator struct {
	sink       report.Sink
	aggregate  Outcome
	roundCount int
	// retainsValues is true if the gputest.Agree values of every round are needed for a later merge.
	retainsValues bool
	// isFailureReported has the tests whose first failure has been sent as a notice.
	isFailureReported map[string]bool
}

// NewRoundAggregator returns an empty aggregator that writes to sink.
func NewRoundAggregator(sink report.Sink, retainsValues bool) *RoundAggregator {
	return &RoundAggregator{sink: sink, retainsValues: retainsValues, isFailureReported: map[string]bool{}}
}

// Handle implements report.Sink.
func (r *RoundAggregator) Handle(event report.Event) {
	switch {
	case event.Kind == report.Notice:
		r.sink.Handle(event)
	case event.Kind == report.ProgressUpdated:
		event.Progress.Round = r.roundCount + 1
		r.sink.Handle(event)
	case event.Kind == report.TestFinalized && event.Result.Outcome == report.Fail &&
		!strings.Contains(event.Test, "/"):
		message := strings.TrimSpace(event.Package+" "+event.Test) + " failed on " + event.Target
		if !r.isFailureReported[message] {
			r.isFailureReported[message] = true
			r.sink.Handle(report.Event{
				Kind: report.Notice, Text: fmt.Appendf(nil, "%s in round %d", message, r.roundCount+1),
			})
		}
	}
}

// Add merges the outcome of one round. It returns false if no process ran, the run had an error or was interrupted, or
// -failfast applies.
func (r *RoundAggregator) Add(round Outcome) (shouldRepeat bool) {
	r.roundCount++
	shouldRepeat = len(round.Report.Processes) > 0 && len(round.Report.Errors) == 0 && !round.Report.Interrupted
	for u, outcome := range round.Units {
		if outcome.Failed && u.Target.Args.GetBool("failfast") && !u.AllowsFailure() {
			shouldRepeat = false
		}
	}
	if r.roundCount == 1 {
		r.aggregate = round
		return shouldRepeat
	}
	var retainedPackages []string
	for u := range round.Units {
		if u.RecordsValues && r.retainsValues {
			retainedPackages = append(retainedPackages, u.Package.Path)
		}
	}
	round.releaseValues(r.retainsValues)
	r.aggregate.Report.AddRound(round.Report, retainedPackages...)
	r.aggregate.Coverage.Add(round.Coverage)
	r.aggregate.WroteLogs = r.aggregate.WroteLogs || round.WroteLogs
	for u, outcome := range round.Units {
		unitAggregate := r.aggregate.Units[u]
		unitAggregate.Failed = unitAggregate.Failed || outcome.Failed
		r.aggregate.Units[u] = unitAggregate
	}
	return shouldRepeat
}

// Finish sends the merged results of all rounds, and failedTeardowns, to the sink, and returns them.
func (r *RoundAggregator) Finish(failedTeardowns []setup.Result) Outcome {
	aggregateReport := r.aggregate.Report
	aggregateReport.Results = append(aggregateReport.Results, lists.Map(failedTeardowns, newSetupResult)...)
	if aggregateReport.Coverage != nil {
		aggregateReport.Coverage = report.NewCoverage(r.aggregate.Coverage, aggregateReport.Coverage.IsIncomplete)
	}
	aggregateReport.Finalize()
	aggregateReport.Replay(r.sink)
	return r.aggregate
}
