// Package verdict classifies each test from the output and exit status of its process, and decides what to run next.
//
// A Job is a pure state machine: it starts no process, reads no clock and writes no file. The caller repeats Next,
// HandleStart, any number of HandleOutput and Tick calls, and HandleExit, until Next returns false. It collects events
// with DrainEvents.
package verdict

import (
	"time"

	"github.com/gpurun/gpurun/internal/device/monitor"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/gotool/testoutput"
	"github.com/gpurun/gpurun/report"
)

// A Spec is the complete configuration of a Job.
type Spec struct {
	Tests []Test
	// HasTest reports whether the binary declares a top-level test with the given name.
	HasTest func(name string) bool
	// AllSelected is true if Tests is exactly what the go test flags select, so that -run need not list them.
	AllSelected bool
	// MaxNameBytes limits the total length of the test names that are passed to one process.
	MaxNameBytes int

	HasTestMain                        bool
	UsesRaceDetector, CollectsCoverage bool
	// FailFast is the -failfast flag of go test.
	FailFast bool
	// MarksErrors is true if the binary's package testing marks the messages of t.Error and t.Fatal.
	MarksErrors bool
	// FailFlaky reports a test that passes only on retry as failed.
	FailFlaky bool
	// IsGrouped is true if the tests are members of a group. RetryBlocksGroup is true if a failed member must be
	// retried before the next one starts.
	IsGrouped, RetryBlocksGroup bool
	// Backend is the target's backend, which determines the patterns of sticky errors.
	Backend string
	// Sanitizer is the compute-sanitizer tool for processes with a device, or "".
	Sanitizer string

	// Timeout applies to each process. SlowThreshold is the running time at which a test first gets a SlowTest event.
	// Zero disables either.
	Timeout, SlowThreshold time.Duration
}

// A Test is a top-level test.
type Test struct {
	Name string
	// RunCount is how many times one process runs the test, as determined by -count and -cpu.
	RunCount          int
	IsBenchmarkOrFuzz bool
	XFail, MustRun    bool
	// IsCompared is true if a comparison with the reference target may fail the test after the job has ended.
	IsCompared    bool
	MaxRetryCount int
	Timeout       time.Duration
	// XFailSubtests and MustRunSubtests apply XFail and MustRun to the matching subtests.
	XFailSubtests, MustRunSubtests []gocmd.SubtestPattern
	// RuleReasons has the reasons of the rules for the whole test, and SubtestReasons those of the rules for subtests.
	RuleReasons    RuleReasons
	SubtestReasons []SubtestReasons
	// RequiredSubtests are the must_run patterns that the flags select. A skip of their ancestor is a failure.
	RequiredSubtests []gocmd.SubtestPattern
	// ExcludedResults has the results of the subtests that are excluded by a rule.
	ExcludedResults []Result
}

// RuleReasons are the user's reasons for xfail and must_run. Either may be "".
type RuleReasons struct{ XFail, MustRun string }

// SubtestReasons are the RuleReasons of the subtests that match Pattern.
type SubtestReasons struct {
	Pattern gocmd.SubtestPattern
	RuleReasons
}

// A Batch is the tests and options for one process.
type Batch struct {
	// Tests are in the binary's order. If AllSelected is true, -run need not list them.
	Tests       []string
	AllSelected bool
	// SubtestFilter selects the subtests to skip, such as one that crashed an earlier process or is known to fail.
	SubtestFilter gocmd.SubtestFilter
	// RunCount is the number of remaining runs, or 0 to use the count from the flags.
	RunCount int
	// DisablesParallelism sets -test.parallel=1, to identify the subtest that crashes.
	DisablesParallelism bool
	// ForcesFailFast enables -test.failfast, and IgnoresFailFast disables it.
	ForcesFailFast, IgnoresFailFast bool
	// NeedsExclusiveAccess is true if the process must not share its devices.
	NeedsExclusiveAccess bool
}

// A Placement is the start time and the device access of a process.
type Placement struct {
	// ProcessIndex identifies the process within the run.
	ProcessIndex int
	StartTime    time.Time
	// HasDevice is true if the process has a device lease, and SharesDevice if other processes may use that device too.
	HasDevice, SharesDevice bool
}

// An Exit describes the termination of a process.
type Exit struct {
	Time time.Time
	// Code is -1 after a signal.
	Code int
	// Signal is a description such as "SIGKILL (killed)", or "". Aborted is true for SIGABRT.
	Signal  string
	Aborted bool
	// Interrupted is true if the user interrupted the run.
	Interrupted bool
	// HardwareFailure describes a device failure during the process, or is "".
	HardwareFailure string
	// HadConcurrentProcesses is true if other test processes may have used its devices, and MemoryContended if they may
	// have caused a memory shortage. HadExternalProcesses is true if a process outside this run may have used them.
	HadConcurrentProcesses, MemoryContended, HadExternalProcesses bool
	// MemoryTimelines has one entry for each leased device.
	MemoryTimelines []monitor.MemoryTimeline
	// Fault is an application fault that the driver reported on one of the devices, such as "Xid 31", or "". The report
	// identifies no process. FaultTime is when it was first sampled.
	Fault     string
	FaultTime time.Time
	// HasRecordedStatus is true if a sanitizer is known to have run the binary, and Code is the binary's exit status.
	// SanitizerFailed is true if the sanitizer exited with SanitizerExitCode.
	HasRecordedStatus, SanitizerFailed bool
	// WroteCoverage is true if the process wrote a coverage profile.
	WroteCoverage bool
	// RanAllTests is true if m.Run is known to have returned, regardless of the output.
	RanAllTests bool
}

// A Summary is the process-level result of one process.
type Summary struct {
	// Failed is true after any kind of failure. Output then has the output outside any test.
	Failed bool
	Output string
	// TestSeconds is the time that the process spent in tests.
	TestSeconds float64
	// NeedsLog is true if the output in any result is incomplete.
	NeedsLog bool
	// LostCoverage is true if the process ran tests, and exited before it wrote their coverage data.
	LostCoverage bool
	// NeedsExclusiveRerun is true if the process is rerun with exclusive access. Only its memory usage is then valid.
	NeedsExclusiveRerun bool
	// InsufficientBytes is set for the exclusive rerun if the first process ran out of memory. It is the memory that
	// was available to the first process.
	InsufficientBytes int64
}

// A Result is the verdict of a test or a subtest.
type Result struct {
	Test     string
	Outcome  report.Outcome
	Reason   *Reason
	Seconds  float64
	Attempts []Attempt
	// Ancestors has the same meaning as in report.Result.
	Ancestors []string
	// ExcludedByRule marks a placeholder for the subtests that a rule excluded. IsOptIn is true if a label excluded
	// them.
	ExcludedByRule, IsOptIn bool
	// ExpectsFailure marks an xfail test that has passed so far, and whose values have not been compared yet.
	ExpectsFailure bool
	// XFailReason is the reason of the rule that set ExpectsFailure.
	XFailReason string
}

// NoProcess is the ProcessIndex of an attempt that has no process.
const NoProcess = -1

// An Attempt is the execution of a test in one process.
type Attempt struct {
	Outcome report.Outcome
	Reason  *Reason
	// Ignored marks an attempt that does not affect the verdict, such as one interrupted by another test's crash.
	Ignored bool
	// Truncated is true if Output is incomplete.
	Truncated bool
	// RetryIndex is 0 for the initial round. RunCount is set if the attempt represents more than one run.
	RetryIndex, RunCount int
	ProcessIndex         int
	Seconds              float64
	Output               string
	Attributes           map[string]string
	// ErrorOutput, ArtifactDir and HasOnlyLogs are copied to report.Attempt, which documents them.
	ErrorOutput, ArtifactDir string
	HasOnlyLogs              bool
	// isRetriedByTestMain marks a failure whose top-level test did not fail when TestMain called m.Run again.
	isRetriedByTestMain bool
}

// An EventKind is the type of an Event.
type EventKind uint8

// The kinds of event.
const (
	TestStarted EventKind = iota
	TestPaused
	TestResumed
	// StatusLine has a line such as "=== RUN TestX" in Text. Output has any other output.
	StatusLine
	Output
	// RepeatedOutput is from a test that already has a result and is rerun. It is only for the log.
	RepeatedOutput
	// Finished is emitted once for each top-level test, when it first ends or is finalized.
	Finished
	// Finalized has the Results of a top-level test, followed by its subtests. It is emitted again only if the test
	// fails after it has ended.
	Finalized
	// PackageFailed has a failed Attempt that is attributed to no test.
	PackageFailed
	// SlowTest has a Test that has been running for longer than Reason.Duration.
	SlowTest
	// Note has a Reason to include in the report's notes.
	Note
	// FaultAttributed indicates that the job has attributed a driver-reported fault to a test or to the package.
	FaultAttributed
)

// An Event is an output of a Job. The data that it references is immutable.
type Event struct {
	Kind EventKind
	// IsBenchmarkOrFuzz is true for the output of a benchmark or a fuzz test.
	IsBenchmarkOrFuzz bool
	OutputType        testoutput.OutputType
	Test              string
	Text              []byte
	Results           []Result
	Attempt           *Attempt
	Reason            *Reason
}

// IsProgressEvent reports whether no result depends on e. It is false for benchmark and fuzz output.
func (e *Event) IsProgressEvent() bool {
	switch e.Kind {
	case TestStarted, TestPaused, TestResumed, StatusLine, RepeatedOutput:
		return true
	}
	return e.Kind == Output && !e.IsBenchmarkOrFuzz
}
