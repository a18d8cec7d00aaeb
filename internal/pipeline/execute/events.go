package execute

import (
	"time"

	"github.com/gpurun/gpurun/internal/base/proc"
	"github.com/gpurun/gpurun/internal/compare/values"
	"github.com/gpurun/gpurun/internal/device/monitor"
	"github.com/gpurun/gpurun/internal/gotool/coverage"
	"github.com/gpurun/gpurun/internal/gotool/testlog"
	"github.com/gpurun/gpurun/internal/pipeline/build"
	"github.com/gpurun/gpurun/internal/pipeline/plan"
	"github.com/gpurun/gpurun/internal/pipeline/verdict"
	"github.com/gpurun/gpurun/probe"
)

// An Event is one of the types in this file. The data that it references is immutable after it is sent.
type Event interface{ isEvent() }

// BuildEnded precedes every other event of the build's units.
type BuildEnded struct{ build.Result }

// BuildWarning holds the go command's output for builds that succeeded.
type BuildWarning struct{ Target, Text string }

// ProcessStarted precedes every other event with the same ProcessIndex.
type ProcessStarted struct {
	ProcessIndex int
	Unit         *plan.Unit
	// DeviceIDs identifies the leased devices.
	DeviceIDs []string
	// LogPath is the file that receives the complete output, if a result requires it.
	LogPath string
	// RenamedProfiles lists the profile paths that differ from those on the command line.
	RenamedProfiles []string
}

// TestEvents holds the next verdict events of one job of Unit.
type TestEvents struct {
	Unit   *plan.Unit
	Events []verdict.Event
}

// ProcessEnded follows the TestEvents that the process's exit caused.
type ProcessEnded struct {
	ProcessIndex int
	Unit         *plan.Unit
	PID          int
	StartTime    time.Time
	Seconds      float64
	Exit         proc.ExitStatus
	Summary      verdict.Summary
	Usage        monitor.UsageSummary
	Coverage     *coverage.Profile
	Reads        testlog.Reads
	// Values holds the value sets that the tests passed to gputest.Agree.
	Values []values.Entry
}

// UnitEnded is the last event of a unit.
type UnitEnded struct {
	Unit *plan.Unit
	// IsIncomplete is true if some of the unit's work did not run.
	IsIncomplete bool
}

// DeviceRetired reports that Device failed and is no longer leased to jobs.
type DeviceRetired struct {
	Device probe.Device
	Reason string
}

// MonitorFailed reports that device memory and health can no longer be sampled.
type MonitorFailed struct{ Err error }

// WaitingForLease reports that a request has been blocked by other runs on the host for at least waitNoticeDelay.
type WaitingForLease struct {
	// LockName is the group lock that the request needs, or "".
	LockName    string
	NeedsDevice bool
	Holders     []string
}

// WaitingForMemory reports that a job has waited longer than waitNoticeDelay for memory that external processes hold.
type WaitingForMemory struct {
	Unit     *plan.Unit
	Shortage MemoryShortage
	Timeout  time.Duration
}

// UnlistedMemoryIgnored reports that a job starts despite Shortage, because the used memory belongs to no process that
// the driver lists.
type UnlistedMemoryIgnored struct {
	Unit     *plan.Unit
	Shortage MemoryShortage
}

// An InternalError is a failure of gpurun's environment, such as a full disk. It stops the run.
type InternalError struct{ Err error }

// Progress is sent every progressInterval.
type Progress struct {
	PendingBuildCount int
	// RunningJobs lists the jobs that hold a lease. RemainingTime is the estimated time until the run ends, or 0 if
	// unknown. Both are set only if Options.HasLiveProgress is true.
	RunningJobs   []RunningJob
	RemainingTime time.Duration
}

// A RunningJob is a job that holds a lease.
type RunningJob struct {
	Unit      *plan.Unit
	Test      string
	DeviceIDs []string
}

func (BuildEnded) isEvent()            {}
func (BuildWarning) isEvent()          {}
func (ProcessStarted) isEvent()        {}
func (TestEvents) isEvent()            {}
func (ProcessEnded) isEvent()          {}
func (UnitEnded) isEvent()             {}
func (DeviceRetired) isEvent()         {}
func (MonitorFailed) isEvent()         {}
func (WaitingForLease) isEvent()       {}
func (WaitingForMemory) isEvent()      {}
func (UnlistedMemoryIgnored) isEvent() {}
func (InternalError) isEvent()         {}
func (Progress) isEvent()              {}
