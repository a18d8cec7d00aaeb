// Package plan determines which tests run on which targets and in which processes. New is a pure function from the
// targets, their packages, the rules and the history to a Plan: it reads no file and starts no program.
package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/pipeline/catalog"
	"github.com/gpurun/gpurun/internal/pipeline/target"
	"github.com/gpurun/gpurun/internal/store/history"
	"github.com/gpurun/gpurun/report"
)

// Input is all the data that a plan depends on.
type Input struct {
	Config *config.Config
	// Targets includes the unselected and unavailable targets.
	Targets []*target.Target
	Catalog *catalog.Catalog
	// Measurements has the history's measurements, by unit key.
	Measurements map[string]history.Measurements
	// Failures are the failures that Options.FailedOnly reruns.
	Failures []history.Failure
	// UnchangedUnits has the keys of the units that Options.ChangedOnly may omit.
	UnchangedUnits map[string]bool
	// Setup has the status of the setup steps by target name. It is nil if they have not run.
	Setup map[string]SetupStatus
	// CompletedUnits ran under an earlier plan of the same run. They replace the units that have the same keys.
	CompletedUnits []*Unit
	Options
}

// Options are the command-line options that affect a plan.
type Options struct {
	// Args is the command line's go test flags and packages.
	Args gocmd.Args
	// BuildOnly plans builds and no jobs. ForBundle also requests the coverage blocks of every package, since the host
	// that runs the bundle may skip any of them.
	BuildOnly, ForBundle bool

	IncludeLabels, OnlyLabels []string
	FailedOnly, ChangedOnly   bool
	IsStrict                  bool
	Shard                     report.Shard
	// Timings is a report whose durations override those in the history.
	Timings *report.Report

	// SlotCount is the maximum number of concurrent processes that use no device.
	SlotCount, JobsPerDevice int
	MaxRetryCount            int
	TestTimeout              time.Duration
	Isolate, Split, NoShare  bool
	// FailFlaky means that a passing retry does not clear a failure.
	FailFlaky bool
	Sanitize  string
}

// A Plan lists the builds and jobs of a run.
type Plan struct {
	// Targets is Input.Targets, with each unbuildable target replaced by an unavailable copy.
	Targets []*target.Target
	// Units are ordered by target, and then in go list's order.
	Units []*Unit
	// Builds are in descending order of priority.
	Builds           []*Build
	ExcludedPackages []ExcludedPackage
	// ExcludedTests lists the selected tests that are in no unit.
	ExcludedTests []report.ExcludedTest
	// UnselectedCount is the number of tests that --failed and --changed filtered out.
	UnselectedCount int
	// FilteredTargets is true for the name of each target that contributed to UnselectedCount.
	FilteredTargets map[string]bool
	// Shard is nil unless --shard is set.
	Shard *report.Shard
	Notes []Note
	// FailFlaky is a copy of Options.FailFlaky.
	FailFlaky bool
	// ReferenceTarget is the target that provides the reference values, or "" if no package may call gputest.Agree.
	ReferenceTarget string
}

// A Unit is one package on one target.
type Unit struct {
	Target  *target.Target
	Package *catalog.Package
	// Tests are the selected tests, including the skipped ones.
	Tests []*Test
	Jobs  []*Job
	// Skip is the reason that package-level rules prevent the unit from running, or nil.
	Skip *Skip
	// FailedStep is the name of the failed setup step that prevents the unit from running, or "".
	FailedStep string
	// NeedsBuild is false if rules skip the package's build, or FailedStep is set.
	NeedsBuild bool
	// IsBuildOnly means that --only or --failed removed all tests. The unit is still built, to report compile errors.
	IsBuildOnly bool
	// IsPartial means that a gpurun filter, and not only go test's flags, removed some tests.
	IsPartial bool
	// MissingTests are the tests that --failed should run and that no longer exist.
	MissingTests []string

	// Leader is the unit whose run this unit shares. Followers are the units whose Leader is this unit.
	Leader    *Unit
	Followers []*Unit

	// RecordsValues means that the package may call gputest.Agree on some target. IsCompared then means that Target is
	// not the reference target. ReferenceUnit is the same package on the reference target, if the plan has it.
	RecordsValues, IsCompared bool
	ReferenceUnit             *Unit

	// InputDigest covers all the inputs that --changed can compare without building or running the unit.
	InputDigest string
	// Measurements are from earlier runs of the unit.
	Measurements history.Measurements

	// defaults has the settings from package-level rules.
	defaults *Test
	// setupDigest covers the setup steps that the package needs.
	setupDigest string
}

// Key returns the unit's key in the history.
func (u *Unit) Key() string { return history.FormatUnitKey(u.Target.Name, u.Package.Path) }

// AllowsFailure reports whether the targets of u and of all its Followers have AllowFailure set.
func (u *Unit) AllowsFailure() bool {
	return u.Target.Spec.AllowFailure &&
		!slices.ContainsFunc(u.Followers, func(f *Unit) bool { return !f.AllowsFailure() })
}

// New returns the plan for in. An error means that the command line is invalid or selects nothing to test.
func New(in Input) (*Plan, error) {
	if err := checkFlags(in); err != nil {
		return nil, err
	}
	evaluator := newRuleEvaluator(in)
	p := &Plan{Targets: in.Targets, FilteredTargets: map[string]bool{}, FailFlaky: in.FailFlaky}
	for _, t := range target.FilterActive(in.Targets) {
		p.addUnits(evaluator, t, in.Catalog.Packages[t.Name])
	}
	for _, u := range p.Units {
		u.applySetupStatus(in.Setup[u.Target.Name])
	}
	p.disableUnbuildableTargets()
	if in.FailedOnly {
		p.requireFailedTargets(in.Failures)
	}
	if err := p.checkNotEmpty(in); err != nil && (!in.FailedOnly || len(in.Failures) > 0) {
		return nil, err
	}
	p.removeRedundantUnits(in)
	p.recordExcludedTests(in.Catalog)
	for _, source := range in.Catalog.UnmatchedRules {
		p.Notes = append(p.Notes, Note{Kind: UnmatchedRule, Subject: source})
	}
	p.reportUnmatchedPattern(in)
	p.markValueRecordingUnits(in.Config.ReferenceTarget)
	p.applyFilters(in, evaluator)
	builderUnits := p.selectBuilderUnits()
	if in.ChangedOnly {
		p.filterByChanges(in)
	}
	p.removeCompletedUnits(in.CompletedUnits)
	p.linkReferenceUnits()
	if !in.BuildOnly {
		p.shareRuns(in.Options)
		p.makeJobs(in)
	}
	p.addBuilds(in.Options, builderUnits)
	p.addCompletedUnits(in.CompletedUnits)
	return p, nil
}

// checkFlags rejects the flag combinations that go test rejects.
func checkFlags(in Input) error {
	for _, t := range target.FilterActive(in.Targets) {
		isFuzzing := t.Args.Get("fuzz") != ""
		singlePackageFlag := t.Args.FindProfileFlag()
		if singlePackageFlag == "" && isFuzzing {
			singlePackageFlag = "fuzz"
		}
		if singlePackageFlag != "" && len(in.Catalog.Packages[t.Name]) > 1 {
			return fmt.Errorf("cannot use -%s with more than one package", singlePackageFlag)
		}
		if isFuzzing && (t.Args.Get("coverprofile") != "" || t.Args.FindProfileFlag() != "") {
			return errors.New("cannot use -fuzz with a profile")
		}
	}
	return nil
}

func (p *Plan) checkNotEmpty(in Input) error {
	activeTargets := target.FilterActive(p.Targets)
	hasPackages := func(t *target.Target) bool { return len(in.Catalog.Packages[t.Name]) > 0 }
	if slices.ContainsFunc(activeTargets, hasPackages) || slices.ContainsFunc(p.Targets, (*target.Target).IsMissing) {
		return nil
	}
	// A step that failed may have been going to generate the packages.
	if slices.ContainsFunc(activeTargets, func(t *target.Target) bool { return in.Setup[t.Name].FailedStep != "" }) {
		return nil
	}
	if unavailableTarget, found := lists.Find(p.Targets, hasPackages); found {
		return fmt.Errorf("nothing to test: target %s is unavailable: %s",
			unavailableTarget.Name, unavailableTarget.Unavailability)
	}
	names := lists.Map(activeTargets, func(t *target.Target) string { return t.Name })
	return fmt.Errorf("nothing to test: on %s, build constraints exclude all of %s",
		strings.Join(names, " and "), strings.Join(in.Args.Patterns(), " "))
}
