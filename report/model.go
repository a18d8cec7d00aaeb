package report

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/config/expr"
)

// Schema is the version of the stored format.
const Schema = 1

// An Outcome is the final status of a test or of an attempt.
type Outcome string

// Outcome values.
const (
	Pass   Outcome = "pass"
	Fail   Outcome = "fail"
	Skip   Outcome = "skip"
	XFail  Outcome = "xfail"  // failed as expected
	Flaky  Outcome = "flaky"  // failed, then passed a retry
	NotRun Outcome = "notrun" // aborted before it had a result
)

// outcomesBySeverityRank lists every outcome, most severe first.
var outcomesBySeverityRank = []Outcome{Fail, NotRun, Flaky, XFail, Pass, Skip}

// WasExecuted reports whether o is neither Skip nor NotRun.
func (o Outcome) WasExecuted() bool { return o != Skip && o != NotRun }

// SeverityRank returns 0 for the most severe outcome, Fail, and larger numbers for less severe ones.
func (o Outcome) SeverityRank() int { return slices.Index(outcomesBySeverityRank, o) }

// IsFailure reports whether o is Fail or NotRun, the outcomes that fail a run.
func (o Outcome) IsFailure() bool { return o == Fail || o == NotRun }

// A Report is the record of one run, or of several merged runs.
type Report struct {
	Schema          int       `json:"schema"`
	OK              bool      `json:"ok"`
	Version         string    `json:"gpurun"`
	StartTime       time.Time `json:"started"`
	Seconds         float64   `json:"seconds"`
	Interrupted     bool      `json:"interrupted,omitempty"`
	IsStrict        bool      `json:"strict,omitempty"`
	Errors          []string  `json:"errors,omitempty"` // errors outside any test, which fail the run
	Notes           []string  `json:"notes,omitempty"`
	UnselectedCount int       `json:"not_selected,omitempty"` // tests filtered out by --changed or --failed
	Coverage        *Coverage `json:"coverage,omitempty"`
	// ReferenceTarget is the target that supplies the expected values for gputest.Agree. It is "" if no test can call
	// that function.
	ReferenceTarget string `json:"reference,omitempty"`

	Hosts         []Host         `json:"hosts"`
	Targets       []Target       `json:"targets"`
	Packages      []Package      `json:"packages"`
	ExcludedTests []ExcludedTest `json:"excluded,omitempty"`
	Benchmarks    []Benchmark    `json:"benchmarks,omitempty"`
	Processes     []Process      `json:"processes"`
	Results       []*Result      `json:"results"`
}

// A Benchmark is one metric of one benchmark, such as sec/op, with one sample per run.
type Benchmark struct {
	HostIndex int    `json:"host"`
	Target    string `json:"target"`
	Package   string `json:"package"`
	// Name is in benchstat's format, such as "Gemm/f16-8".
	Name    string    `json:"name"`
	Unit    string    `json:"unit"`
	Samples []float64 `json:"samples"`
}

// A Host describes a machine and the gpurun invocation on it.
type Host struct {
	Name           string            `json:"name"`
	Capabilities   expr.Capabilities `json:"capabilities"`
	Devices        []Device          `json:"devices"`
	StartTime      time.Time         `json:"started"`
	Seconds        float64           `json:"seconds"`
	Flags          []string          `json:"flags,omitempty"`     // flags needed to reproduce a result
	SelectionFlags []string          `json:"selection,omitempty"` // -run and -bench, verbatim
	RoundCount     int               `json:"rounds,omitempty"`    // --stress rounds
	Seed           uint64            `json:"seed,string"`
	RoundSeeds     []uint64          `json:"round_seeds,omitempty"` // the seed of each --stress round
	Shard          *Shard            `json:"shard,omitempty"`
}

// GetRoundSeed returns the seed of gputest's random data in the 0-based round roundIndex.
func (h Host) GetRoundSeed(roundIndex int) uint64 {
	if roundIndex < 0 || roundIndex >= len(h.RoundSeeds) {
		return h.Seed
	}
	return h.RoundSeeds[roundIndex]
}

// A Shard identifies one part of a sharded run.
type Shard struct {
	Index      int    `json:"index"` // 1-based
	Count      int    `json:"total"`
	PlanDigest string `json:"plan"` // equal for shards that partitioned the same plan
}

// A Device is a GPU or software device that the host's jobs could lease.
type Device struct {
	ID            string            `json:"id"`
	Backend       string            `json:"backend"`
	Name          string            `json:"name"`
	MemoryBytes   int64             `json:"memory_bytes"`
	IsSoftware    bool              `json:"software"`
	Capabilities  expr.Capabilities `json:"capabilities,omitempty"`
	FailureReason string            `json:"failed,omitempty"` // why it was disabled during the run
}

// A Package maps an import path to its source directory.
type Package struct {
	Path     string `json:"path"`
	Dir      string `json:"dir,omitempty"`    // pattern relative to the working directory; project packages only
	UsesSeed bool   `json:"seeded,omitempty"` // imports gputest, so results depend on the seed
}

// An ExcludedTest is a test in the source code that no target builds or, in ListUnexecutedTests, that none executes.
type ExcludedTest struct {
	Package string `json:"package"`
	Test    string `json:"test"`
	Reason  string `json:"reason"`
}

// A Process is one execution of a test binary.
type Process struct {
	HostIndex     int           `json:"host"`
	Target        string        `json:"target"`
	Package       string        `json:"package"`
	StartTime     time.Time     `json:"started"`
	Seconds       float64       `json:"seconds"`
	ExitStatus    string        `json:"exit"`
	Failed        bool          `json:"failed,omitempty"`
	ShuffleSeed   string        `json:"shuffle,omitempty"` // the -shuffle seed
	PeakHostBytes int64         `json:"peak_host_bytes,omitempty"`
	Devices       []DeviceUsage `json:"devices,omitempty"`
	Output        string        `json:"output,omitempty"` // output outside any test; stored only on failure
	UsageEvidence

	// UsesSharedDevice is true if other processes may have used the device concurrently.
	UsesSharedDevice bool `json:"shared_device,omitempty"`
	// WasRerunExclusively is true if the process failed or skipped a test on a shared device and was rerun with
	// exclusive access. If it ran out of memory, InsufficientBytes of the rerun is the amount that was too small.
	WasRerunExclusively bool  `json:"set_aside,omitempty"`
	InsufficientBytes   int64 `json:"needs_more_than_bytes,omitempty"`
}

// DeviceUsage is the usage of one device by one process. The byte counts are zero if the device does not report them.
type DeviceUsage struct {
	ID              string `json:"id"`
	TotalBytes      int64  `json:"total_bytes,omitempty"`
	FreeBeforeBytes int64  `json:"free_before_bytes,omitempty"`
	FreeAfterBytes  int64  `json:"free_after_bytes,omitempty"`
	PeakBytes       int64  `json:"peak_bytes,omitempty"`
	// ConcurrentProcessBytes is the peak usage of concurrent test processes
	ConcurrentProcessBytes int64 `json:"neighbours_bytes,omitempty"`
	LeakedBytes            int64 `json:"left_held_bytes,omitempty"`
	Xids                   []int `json:"xids,omitempty"`
}

// SetupPackage is the Package of the result of a failed setup step, whose Test is the step's name. It is not a valid
// import path.
const SetupPackage = "[setup]"

// A Result is the outcome of one test on one target. Test is "" for a package-level failure.
type Result struct {
	Target   string  `json:"target"`
	Package  string  `json:"package"`
	Test     string  `json:"test"`
	Outcome  Outcome `json:"outcome"`
	Reason   string  `json:"reason"`
	Seconds  float64 `json:"seconds"`
	IsShared bool    `json:"shared,omitempty"` // one run is shared by several targets
	IsOptIn  bool    `json:"opt_in,omitempty"` // skipped because its label was not requested
	File     string  `json:"file,omitempty"`   // top-level tests only; relative to the package directory
	Line     int     `json:"line,omitempty"`
	// Ancestors lists the tests that enclose a subtest, innermost first. It is set only if a prefix of Test names a
	// subtest that is not an ancestor, as "TestGemm/f16" is a prefix of its sibling "TestGemm/f16/batched".
	Ancestors []string `json:"ancestors,omitempty"`
	// IsExcludedByRule marks a placeholder for the subtests that a rule excluded. No matching subtest needs to exist.
	IsExcludedByRule bool `json:"left_out,omitempty"`
	// ExpectsFailure marks an xfail test whose process passed, so its values must differ from the reference target's.
	ExpectsFailure bool `json:"expects_failure,omitempty"`
	// XFailReason is the reason of the rule that set ExpectsFailure.
	XFailReason string      `json:"xfail_reason,omitempty"`
	FailureRate FailureRate `json:"rate,omitzero"`
	Attempts    []Attempt   `json:"attempts"`
}

// An Attempt is the execution of a test in one process.
type Attempt struct {
	Outcome Outcome `json:"outcome"`
	Reason  string  `json:"reason,omitempty"`
	// Ignored marks an attempt that does not affect the outcome, such as a failure in a device context that another
	// test corrupted.
	Ignored      bool              `json:"discounted,omitempty"`
	RetryIndex   int               `json:"retry,omitempty"`
	RoundIndex   int               `json:"round,omitempty"` // the 0-based --stress round
	RunCount     int               `json:"runs,omitempty"`  // set if -count or -cpu makes it exceed 1
	Seconds      float64           `json:"seconds"`
	HostIndex    int               `json:"host"`
	ProcessIndex int               `json:"process"` // index into Report.Processes, or -1
	Devices      []string          `json:"devices"`
	Output       string            `json:"output,omitempty"`
	LogPath      string            `json:"log,omitempty"` // the complete output, if Output is truncated
	Attributes   map[string]string `json:"attributes,omitempty"`
	// IsOrderDependent marks a failure that occurs only if other tests of the package also run.
	IsOrderDependent bool `json:"in_company,omitempty"`
	// ErrorOutput holds the t.Error and t.Fatal messages in a failed attempt's Output. It is empty before Go 1.27.
	ErrorOutput string `json:"error_output,omitempty"`
	// ArtifactDir is the test's directory under -artifacts. It is also stored in Attributes[ArtifactsAttribute], unless
	// the test set that attribute.
	ArtifactDir string `json:"artifact_dir,omitempty"`
	// FailedBuildPath is the import path of the first package that failed to build, in the format of go list.
	FailedBuildPath string `json:"failed_build,omitempty"`
	// HasOnlyLogs marks a failure that has log messages, but none from t.Error or t.Fatal.
	HasOnlyLogs bool        `json:"only_logs,omitempty"`
	Values      []*ValueSet `json:"values,omitempty"`
}

// ArtifactsAttribute is the key of Attempt.ArtifactDir in Attempt.Attributes.
const ArtifactsAttribute = "artifacts"

// IsTopLevel reports whether r is the result of a top-level test, and not of a subtest or a package.
func (r *Result) IsTopLevel() bool { return r.Test != "" && !strings.Contains(r.Test, "/") }

// DecidingAttempt returns the attempt that determines the outcome: the first with a value mismatch, else the first
// failure that is not ignored, else the last attempt. A mismatch takes precedence because values are compared only if
// every earlier failure was tolerated. If r has no attempts, ProcessIndex is -1.
func (r *Result) DecidingAttempt() Attempt {
	if index := slices.IndexFunc(r.Attempts, func(a Attempt) bool { return a.HasValueMismatch() }); index >= 0 {
		return r.Attempts[index]
	}
	isCountedFailure := func(a Attempt) bool { return a.Outcome == Fail && !a.Ignored }
	if index := slices.IndexFunc(r.Attempts, isCountedFailure); index >= 0 {
		return r.Attempts[index]
	}
	if len(r.Attempts) == 0 {
		return Attempt{ProcessIndex: -1}
	}
	return r.Attempts[len(r.Attempts)-1]
}

// A Verdict is the overall status of a report. It determines the exit status.
type Verdict int

// Verdict values.
const (
	Passed Verdict = iota
	Failed
	TargetMissing
	Interrupted
)

// Verdict returns the overall status of r.
func (r *Report) Verdict() Verdict {
	switch {
	case r.Interrupted:
		return Interrupted
	case len(r.Errors) > 0, slices.ContainsFunc(r.Results, r.FailsRun):
		return Failed
	case r.IsStrict && len(r.ListUnexecutedTests())+len(r.ListStrictUncomparedSets()) > 0:
		return Failed
	case slices.ContainsFunc(r.ListUnusedTargets(), r.FailsForUnusedDevice):
		return Failed
	case slices.ContainsFunc(r.Targets, func(t Target) bool { return t.IsMissing }):
		return TargetMissing
	}
	return Passed
}

// IsAllowedFailure reports whether result is a failure on a target that has AllowFailure set.
func (r *Report) IsAllowedFailure(result *Result) bool {
	return result.Outcome.IsFailure() && r.Target(result.Target).AllowFailure
}

// FailsRun reports whether result is a failure on a target that does not have AllowFailure set.
func (r *Report) FailsRun(result *Result) bool {
	return result.Outcome.IsFailure() && !r.IsAllowedFailure(result)
}

// Finalize stably sorts r.Results by target and package, and sets r.Schema and r.OK.
func (r *Report) Finalize() {
	targetIndexes := map[string]int{}
	for i, target := range r.Targets {
		targetIndexes[target.Name] = i
	}
	slices.SortStableFunc(r.Results, func(a, b *Result) int {
		return cmp.Or(targetIndexes[a.Target]-targetIndexes[b.Target], strings.Compare(a.Package, b.Package))
	})
	r.Schema = Schema
	r.OK = r.Verdict() == Passed
}

// ListActiveTargets returns the names of the targets that ran.
func (r *Report) ListActiveTargets() []string {
	var names []string
	for _, target := range r.Targets {
		if target.IsActive() {
			names = append(names, target.Name)
		}
	}
	return names
}

// IndexPackages returns r.Packages keyed by import path.
func (r *Report) IndexPackages() map[string]Package {
	packages := make(map[string]Package, len(r.Packages))
	for _, pkg := range r.Packages {
		packages[pkg.Path] = pkg
	}
	return packages
}

// Host returns r.Hosts[index], or the zero Host if index is out of range, as it can be in a corrupt report.
func (r *Report) Host(index int) Host {
	if index < 0 || index >= len(r.Hosts) {
		return Host{}
	}
	return r.Hosts[index]
}

// Target returns the target called name, or the zero Target if there is none.
func (r *Report) Target(name string) Target {
	if index := r.findTargetIndex(name); index >= 0 {
		return r.Targets[index]
	}
	return Target{}
}

// findTargetIndex returns the index in r.Targets of the target called name, or -1.
func (r *Report) findTargetIndex(name string) int {
	return slices.IndexFunc(r.Targets, func(t Target) bool { return t.Name == name })
}

// SecondsToDuration converts the value of a Seconds field to a time.Duration.
func SecondsToDuration(seconds float64) time.Duration {
	return time.Duration(seconds * float64(time.Second))
}
