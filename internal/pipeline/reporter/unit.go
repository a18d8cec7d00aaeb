package reporter

import (
	"slices"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/compare/values"
	"github.com/gpurun/gpurun/internal/gotool/coverage"
	"github.com/gpurun/gpurun/internal/gotool/testlog"
	"github.com/gpurun/gpurun/internal/pipeline/execute"
	"github.com/gpurun/gpurun/internal/pipeline/plan"
	"github.com/gpurun/gpurun/internal/store/cache"
	"github.com/gpurun/gpurun/internal/store/history"
	"github.com/gpurun/gpurun/report"
)

// A unitRecord accumulates the events of a unit. Units that share a run share one record.
type unitRecord struct {
	unit *plan.Unit
	// hasStarted is true once the package's start event has been sent.
	hasStarted bool
	// results maps each top-level test to its own result, followed by those of its subtests.
	results map[string][]*report.Result
	// runCount is the number of runs per test that -count and -cpu request.
	runCount int
	// packageFailure is the package-level failure, or nil.
	packageFailure *report.Result
	// buildErrors is empty unless the unit's build failed.
	buildErrors  []report.BuildMessage
	isIncomplete bool

	// hasEnded is true after UnitEnded. awaitsReference is true while finalizeUnit is deferred until the reference unit
	// ends.
	hasEnded, awaitsReference bool
	// deferredTests lists the top-level tests whose results are sent after the value comparison, in order of
	// finalization.
	deferredTests []string
	// values maps each process index to the value sets that the process passed to gputest.Agree.
	values          map[int][]values.Entry
	benchmarkOutput benchmarkOutput

	binaryPath   string
	checksum     cache.Checksum
	seconds      float64
	coverage     coverage.Profile
	measurements history.Measurements
	reads        testlog.Reads
}

func newUnitRecord(u *plan.Unit) *unitRecord {
	runCount := u.Target.Args.GetInt("count", 1) * u.Target.Args.CountCPUValues()
	return &unitRecord{
		unit: u, runCount: runCount, results: make(map[string][]*report.Result, len(u.Tests)),
		values: map[int][]values.Entry{},
	}
}

func (u *unitRecord) addFailure(attempt report.Attempt) {
	if u.packageFailure == nil {
		u.packageFailure = &report.Result{Outcome: report.Fail, Reason: attempt.Reason}
	}
	u.packageFailure.Attempts = append(u.packageFailure.Attempts, attempt)
}

// minStartupSeconds is the lower bound of StartupSeconds, in which zero means unknown.
const minStartupSeconds = 0.001

func (u *unitRecord) addProcess(event execute.ProcessEnded, entry report.Process) {
	u.seconds += event.Seconds
	u.reads.Add(event.Reads)
	if len(event.Values) > 0 {
		u.values[event.ProcessIndex] = event.Values
	}
	u.measurements.Device = u.measurements.Device.WithProcess(entry)
	if event.Summary.NeedsExclusiveRerun {
		return
	}
	u.coverage.Add(event.Coverage)
	if !event.Summary.Failed {
		u.measurements.StartupSeconds = max(minStartupSeconds, event.Seconds-event.Summary.TestSeconds)
	}
}

func (u *unitRecord) hasFailed() bool {
	isFailure := func(result *report.Result) bool { return result.Outcome.IsFailure() }
	for _, results := range u.results {
		if slices.ContainsFunc(results, isFailure) {
			return true
		}
	}
	return u.packageFailure != nil || u.isIncomplete
}

// listResults returns the results in source order, labeled with the target and package of member, which is one of the
// units that share the run.
func (u *unitRecord) listResults(member *plan.Unit) []*report.Result {
	var results []*report.Result
	if u.packageFailure != nil {
		results = append(results, u.packageFailure)
	}
	for _, test := range u.unit.Tests {
		testResults := u.results[test.Name()]
		if len(testResults) > 0 {
			testResults[0].File = test.Func.File
			testResults[0].Line = test.Func.Line
		}
		results = append(results, testResults...)
	}
	for _, name := range u.unit.MissingTests {
		results = append(results, u.results[name]...)
	}
	return lists.Map(results, func(result *report.Result) *report.Result {
		if member != u.unit {
			clone := *result
			result = &clone
		}
		result.Target = member.Target.Name
		result.Package = member.Package.Path
		result.IsShared = len(u.unit.Followers) > 0
		return result
	})
}

// A UnitOutcome holds a unit's status and measurements, without its test results.
type UnitOutcome struct {
	// Failed is true if the unit has a failing result or IsIncomplete is true. IsIncomplete is true if some of its work
	// did not run.
	Failed, IsIncomplete bool
	// BinaryPath is the path of the test binary, or "".
	BinaryPath   string
	Checksum     cache.Checksum
	Measurements history.Measurements
	Reads        testlog.Reads
}

func (u *unitRecord) buildOutcome() UnitOutcome {
	measurements := u.measurements
	measurements.TestSeconds = make(map[string]float64, len(u.results))
	for name, results := range u.results {
		if results[0].Outcome.WasExecuted() {
			measurements.TestSeconds[name] = results[0].Seconds
		}
		measurements.Device.HadFailureOrSkip = measurements.Device.HadFailureOrSkip ||
			slices.ContainsFunc(results, history.HasFailureOrSkip)
	}
	measurements.Device = u.mergeDeviceHistory(measurements.Device)
	measurements.ContentDigest = u.unit.Package.ContentDigest
	return UnitOutcome{
		Failed: u.hasFailed() || u.unit.FailedStep != "", IsIncomplete: u.isIncomplete,
		BinaryPath: u.binaryPath, Checksum: u.checksum, Measurements: measurements, Reads: u.reads,
	}
}

// mergeDeviceHistory merges the unit's stored device record into deviceRecord, unless this run supersedes the stored
// record.
func (u *unitRecord) mergeDeviceHistory(deviceRecord history.DeviceRecord) history.DeviceRecord {
	storedMeasurements := u.unit.Measurements
	args := u.unit.Target.Args
	ranAllTests := !u.unit.IsPartial && args.Get("run") == "" && args.Get("skip") == "" && !args.GetBool("short")
	isMeasured := deviceRecord.PeakBytes > 0 || deviceRecord.IsUnused
	if !ranAllTests || u.hasFailed() || !isMeasured {
		hadFailureOrSkip := deviceRecord.HadFailureOrSkip
		deviceRecord = deviceRecord.Merge(storedMeasurements.Device)
		deviceRecord.HadFailureOrSkip = hadFailureOrSkip || deviceRecord.HadFailureOrSkip && !ranAllTests
		return deviceRecord
	}
	// The scheduler never reserves less than InsufficientBytes, so no run can lower it. It is reset when the package's
	// content digest changes.
	if storedMeasurements.ContentDigest == u.unit.Package.ContentDigest {
		storedBytes := storedMeasurements.Device.InsufficientBytes
		deviceRecord.InsufficientBytes = max(deviceRecord.InsufficientBytes, storedBytes)
	}
	return deviceRecord
}
