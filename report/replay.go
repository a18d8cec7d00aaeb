package report

import (
	"iter"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/gotool/testoutput"
)

// Replay reconstructs the events of the run from r.Results and sends them to sink.
func (r *Report) Replay(sink Sink) {
	for _, unit := range r.GroupByUnit() {
		unit.replay(sink)
	}
}

func (u *Unit) replay(sink Sink) {
	sendEvent := func(event Event) {
		event.Target = u.Target
		event.Package = u.Package
		sink.Handle(event)
	}
	packageResult := PackageResult{Seconds: u.Seconds}
	for _, result := range u.Results {
		if attempt := result.DecidingAttempt(); attempt.FailedBuildPath != "" {
			packageResult.BuildFailed = true
			message := BuildMessage{ImportPath: attempt.FailedBuildPath, Text: attempt.Output, Failed: true}
			sendEvent(Event{Kind: BuildOutput, Build: &message})
		}
	}
	sendEvent(Event{Kind: PackageStarted})
	for _, result := range u.Results {
		if result.Test != "" {
			sendEvent(Event{Kind: TestStarted, Test: result.Test})
		}
	}
	for _, result := range SortPostOrder(u.Results) {
		if attempt := result.DecidingAttempt(); attempt.FailedBuildPath == "" {
			for text, outputType := range attempt.ClassifyOutput() {
				sendEvent(Event{Kind: Output, Test: result.Test, Text: []byte(text), OutputType: outputType})
			}
		}
		sendEvent(Event{Kind: TestFinalized, Test: result.Test, Result: result})
		packageResult.Failed = packageResult.Failed || result.Outcome.IsFailure()
	}
	sendEvent(Event{Kind: PackageEnded, PackageResult: &packageResult})
}

// ClassifyOutput yields each line of a.Output with its type, which it derives from a.ErrorOutput.
func (a Attempt) ClassifyOutput() iter.Seq2[string, testoutput.OutputType] {
	return func(yield func(string, testoutput.OutputType) bool) {
		isErrorLine := map[string]bool{}
		for line := range strings.Lines(a.ErrorOutput) {
			isErrorLine[line] = true
		}
		outputType := testoutput.PlainOutput
		for line := range strings.Lines(a.Output) {
			// An error message can start mid-line, after output without a trailing newline.
			if start := strings.Index(line, "    "); start > 0 && isErrorLine[line[start:]] {
				if !yield(line[:start], testoutput.PlainOutput) {
					return
				}
				line = line[start:]
			}
			// Package testing indents the continuation lines of a message by two levels.
			switch isFirstLine := !strings.HasPrefix(line, "        "); {
			case isErrorLine[line] && isFirstLine:
				outputType = testoutput.ErrorStart
			case isErrorLine[line] && outputType != testoutput.PlainOutput:
				outputType = testoutput.ErrorContinuation
			default:
				outputType = testoutput.PlainOutput
			}
			if !yield(line, outputType) {
				return
			}
		}
	}
}

// SortPostOrder takes results in start order and returns them in the order that go test reports them: each test after
// its subtests.
func SortPostOrder(results []*Result) []*Result {
	sortedResults := make([]*Result, 0, len(results))
	var ancestorStack []*Result // the latest result and its ancestors, outermost first
	for _, result := range results {
		for len(ancestorStack) > 0 {
			stackTop := ancestorStack[len(ancestorStack)-1]
			if suffix, found := strings.CutPrefix(result.Test, stackTop.Test); found && strings.HasPrefix(suffix, "/") {
				break
			}
			sortedResults = append(sortedResults, stackTop)
			ancestorStack = ancestorStack[:len(ancestorStack)-1]
		}
		ancestorStack = append(ancestorStack, result)
	}
	slices.Reverse(ancestorStack)
	return append(sortedResults, ancestorStack...)
}
