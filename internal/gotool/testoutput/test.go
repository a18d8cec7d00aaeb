package testoutput

import (
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/base/textfmt"
)

// Status is the execution state of a test.
type Status uint8

// A test is unfinished while it is Running or Paused.
const (
	Running Status = iota
	Paused
	Passed
	Failed
	Skipped
)

// A Test is one run of a test, subtest, example or benchmark.
type Test struct {
	Name        string
	Parent      *Test
	Root        *Test     // the top-level test, which is its own Root
	Subtests    []*Test   // top-level tests only: all descendants, in start order
	StartTime   time.Time // when the test last started or resumed
	EndTime     time.Time // when the result was read
	Elapsed     time.Duration
	Output      textfmt.ExcerptBuffer
	Errors      *textfmt.ExcerptBuffer // the part of Output that is from t.Error and t.Fatal, or nil
	ArtifactDir string                 // set if the test called t.ArtifactDir under -artifacts
	Attributes  map[string]string
	Status      Status
	Overlapped  bool // top-level tests only: another test ran concurrently

	// StartIndex and EndIndex are sequence numbers for StartTime and EndTime, which can be equal for different tests.
	// EndIndex is 0 while the test is unfinished.
	StartIndex, EndIndex int32
	// MainRunIndex is the number of calls of m.Run that had returned when the test started.
	MainRunIndex int32

	isInError           bool   // an error message has started and not ended
	benchmarkResult     Status // the status that a benchmark will have when it ends
	runningSubtestCount int32  // direct subtests only
	pausedSubtestCount  int32  // direct subtests only
	shadowedTest        *Test  // an earlier unfinished test with the same name
}

// IsUnfinished reports whether the test has started and has no result.
func (t *Test) IsUnfinished() bool { return t.Status == Running || t.Status == Paused }

// EndedBefore reports whether t ended before other last started or resumed.
func (t *Test) EndedBefore(otherTest *Test) bool {
	return !t.IsUnfinished() && t.EndIndex < otherTest.StartIndex
}

// IsWaitingForSubtests reports whether the test has paused subtests and no running ones, so that it may be idle.
func (t *Test) IsWaitingForSubtests() bool {
	return t.runningSubtestCount == 0 && t.pausedSubtestCount > 0
}

func (t *Test) isLeaf() bool { return t.Status == Running && t.runningSubtestCount == 0 }

func (t *Test) isBenchmark() bool { return strings.HasPrefix(t.Root.Name, "Benchmark") }

func (t *Test) setAttribute(key, value string) {
	if t.Attributes == nil {
		t.Attributes = map[string]string{}
	}
	t.Attributes[key] = value
}

// adjustSubtestCount adds delta to the number of direct subtests that have status.
func (t *Test) adjustSubtestCount(status Status, delta int32) {
	switch status {
	case Running:
		t.runningSubtestCount += delta
	case Paused:
		t.pausedSubtestCount += delta
	}
}
