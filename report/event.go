package report

import (
	"time"

	"github.com/gpurun/gpurun/internal/gotool/testoutput"
)

// EventKind is the type of an Event.
type EventKind int

// Event kinds. A test may have several TestStarted events. It has one TestFinalized event, plus any with IsRevision
// set.
const (
	PackageStarted EventKind = iota
	TestStarted
	TestPaused
	TestResumed
	StatusLine // Text is a line such as "=== RUN   TestX"
	Output
	TestFinalized
	PackageEnded
	Notice // Text is a message to print immediately
	ProgressUpdated
	BuildOutput // precedes PackageStarted; Package is empty for a warning
)

// An Event is one state change of a run. A Sink receives events serially and in order.
type Event struct {
	Kind              EventKind
	Target            string
	Package           string
	Test              string
	IsDuplicate       bool   // a copy of another target's event, from a shared run
	Text              []byte // valid only during the Handle call
	IsBenchmarkOrFuzz bool   // benchmark or fuzz Output, printed even on success
	IsRevision        bool   // Result replaces an earlier one: the test failed after it ended

	// OutputType specifies whether the Text of an Output event is part of an error message.
	OutputType testoutput.OutputType

	Build         *BuildMessage
	Result        *Result
	PackageResult *PackageResult
	Progress      *Progress
}

// UnitKey returns the target and package of the event.
func (e Event) UnitKey() UnitKey { return UnitKey{Target: e.Target, Package: e.Package} }

// A BuildMessage is the go command's build output for one package. ImportPath is in the format of go list.
type BuildMessage struct {
	ImportPath, Text string
	Failed           bool
}

// A PackageResult is the result of one unit.
type PackageResult struct {
	Failed         bool
	BuildFailed    bool
	HasNoTestFiles bool
	Seconds        float64
	Coverage       string // such as "coverage: 50.0% of statements"
}

// Progress is a snapshot of a run.
type Progress struct {
	CompletedCount, TotalCount int // top-level tests
	PendingBuildCount          int // packages
	Round                      int // the current --stress round, or 0
	RemainingTime              time.Duration
	Resources                  []ResourceStatus
}

// A ResourceStatus lists the jobs that are running on one device or on the CPU.
type ResourceStatus struct {
	Name        string
	RunningJobs []string
}

// A Sink receives events.
type Sink interface{ Handle(Event) }

// A MultiSink forwards each event to all of its elements.
type MultiSink []Sink

// Handle implements Sink.
func (s MultiSink) Handle(event Event) {
	for _, sink := range s {
		sink.Handle(event)
	}
}
