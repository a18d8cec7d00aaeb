package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/base/bytesize"
	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/config/expr"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/gotool/testsource"
	"github.com/gpurun/gpurun/probe"
)

// A Test is a top-level test on one target, with the settings from all rules that apply to it.
type Test struct {
	Func testsource.Func
	// RuleSources has the file:line of each rule that applies.
	RuleSources []string
	// RulesWithReason are the rules among them that have a Reason.
	RulesWithReason []*config.Rule
	// Skip is the reason that the test does not run on this target, or nil.
	Skip    *Skip
	Process ProcessSettings

	XFailSettings
	MustRun bool
	// MustRunReason has the reasons of the rules that set MustRun.
	MustRunReason string

	Requirement   expr.Expr
	Timeout       time.Duration
	MaxRetryCount int
	Labels        []string
	// Subtests has the settings from rules that match only some subtests.
	Subtests []SubtestSettings
	// IsBenchmarkOrFuzz means that the test runs under -bench or -fuzz.
	IsBenchmarkOrFuzz bool

	// hasExplicitDeviceCount means that a rule has the key devices.
	hasExplicitDeviceCount bool
	// isRequested means that a rule for the test lists the target in the key on, targets or requires.
	isRequested bool
}

// Name returns the name of the test function.
func (t *Test) Name() string { return t.Func.Name }

// ProcessSettings are the settings that must be equal for tests to share a process.
type ProcessSettings struct {
	Group          string
	Isolate, Split bool
	ThreadCount    int
	Env            []config.Variable
	Args           []string
	// HidesAllDevices means that a rule requests that no device be visible.
	HidesAllDevices bool
	// MayFault means that the test causes a kernel fault intentionally, so a fault that the driver reports is not a
	// failure.
	MayFault bool

	// DeviceCount is the number of devices to lease.
	DeviceCount int
	// EligibleDevices satisfy the rules. PreferredDevices, if not nil, restricts the lease to the eligible devices
	// that are equivalent to the one that go test would use: of the same model, or with the same results of xfail_if.
	EligibleDevices, PreferredDevices []probe.Device
	// HasExactMask means that only the leased devices are visible. Otherwise all EligibleDevices are, with the leased
	// ones first.
	HasExactMask bool
	MemoryBytes  int64
}

// ListLeasableDevices returns the devices that the lease may include.
func (s ProcessSettings) ListLeasableDevices() []probe.Device {
	if s.PreferredDevices != nil {
		return s.PreferredDevices
	}
	return s.EligibleDevices
}

// NeedsExclusiveDevices reports whether a rule requests devices without declaring MemoryBytes. MayFault also requires
// exclusive access, since its fault would be indistinguishable from that of a concurrent process.
func (s ProcessSettings) NeedsExclusiveDevices() bool {
	return s.HasExactMask && s.MemoryBytes == 0 || s.MayFault
}

// formatKey returns a string that is equal for tests that can share a process.
func (s ProcessSettings) formatKey() string {
	var key strings.Builder
	fmt.Fprint(&key, s.formatHostKey(), s.DeviceCount, s.HasExactMask, s.MemoryBytes, s.MayFault)
	for _, devices := range [][]probe.Device{s.EligibleDevices, s.PreferredDevices} {
		key.WriteByte(';')
		for i := range devices {
			key.WriteString(devices[i].ID)
		}
	}
	return key.String()
}

// formatHostKey encodes the settings that do not affect the lease. It returns "" for the defaults, as a fast path.
func (s ProcessSettings) formatHostKey() string {
	if s.Group == "" && !s.Isolate && !s.Split && s.ThreadCount == 0 &&
		s.Env == nil && s.Args == nil && !s.HidesAllDevices {
		return ""
	}
	return fmt.Sprintf("%s %t %t %d %q %q %t",
		s.Group, s.Isolate, s.Split, s.ThreadCount, s.Env, s.Args, s.HidesAllDevices)
}

// formatSignature returns a string that is equal on two targets if no rule distinguishes them for this test.
func (t *Test) formatSignature() string {
	reasons := t.XFailReason + t.MustRunReason
	for _, subtests := range t.Subtests {
		reasons += subtests.XFailReason + subtests.MustRunReason
	}
	return fmt.Sprint(t.Name(), "\x00", t.Skip.String(), "\x00", t.Process.formatHostKey(),
		t.XFail, t.MustRun, t.Timeout, t.MaxRetryCount, t.Process.MayFault, t.Subtests, reasons)
}

// RetryBlocksGroup reports whether a failure of t must be retried before the next member of its group starts.
func (t *Test) RetryBlocksGroup() bool {
	return t.Process.Group != "" && t.MaxRetryCount > 0 && !t.XFail
}

// applyRule merges rule into the settings from earlier rules.
func (t *Test) applyRule(rule config.Rule, target config.Target) {
	t.RuleSources = append(t.RuleSources, rule.Source)
	if rule.Reason != "" {
		t.RulesWithReason = append(slices.Clip(t.RulesWithReason), new(rule))
	}
	if rule.Targets != nil && target.MatchesAny(rule.Targets) {
		t.Skip = nil
	} else if rule.Targets != nil {
		t.Skip = &Skip{Kind: OnlyOnOtherTargets, Names: rule.Targets, RuleReason: rule.Reason}
	}
	if target.MatchesAny(rule.ExcludedTargets) {
		t.Skip = &Skip{Kind: ExcludedOnTarget, Names: rule.ExcludedTargets, RuleReason: rule.Reason}
	}
	// XFail and MustRun accumulate, so each rule can list different targets. An empty list means false and resets them.
	if target.MatchesAny(rule.XFailTargets) {
		t.xfailRules = append(slices.Clip(t.xfailRules), xfailRule{reason: rule.Reason})
	} else if rule.XFailTargets != nil && len(rule.XFailTargets) == 0 {
		t.xfailRules = nil
	}
	if rule.XFailCondition != nil {
		t.xfailRules = append(slices.Clip(t.xfailRules), xfailRule{condition: rule.XFailCondition, reason: rule.Reason})
	}
	if target.MatchesAny(rule.MustRunTargets) {
		t.MustRun, t.MustRunReason = true, joinReasons([]string{t.MustRunReason, rule.Reason})
	} else if rule.MustRunTargets != nil && len(rule.MustRunTargets) == 0 {
		t.MustRun, t.MustRunReason = false, ""
	}
	t.isRequested = t.isRequested ||
		target.MatchesAny(slices.Concat(rule.OnTargets, rule.Targets, rule.Requirement.ListNames()))
	t.Requirement = slices.Concat(t.Requirement, rule.Requirement)
	t.Labels = slices.Concat(t.Labels, rule.Labels)
	t.hasExplicitDeviceCount = t.hasExplicitDeviceCount || rule.DeviceCount != nil
	overrideIfSet(&t.MaxRetryCount, rule.MaxRetryCount)
	overrideIfSet(&t.Timeout, rule.Timeout)

	process := &t.Process
	process.Env = slices.Concat(process.Env, rule.Env)
	process.Args = slices.Concat(process.Args, rule.Args)
	process.Group = cmp.Or(rule.Group, process.Group)
	process.MemoryBytes = cmp.Or(rule.MemoryBytes, process.MemoryBytes)
	overrideIfSet(&process.Isolate, rule.Isolate)
	overrideIfSet(&process.MayFault, rule.MayFault)
	overrideIfSet(&process.Split, rule.Split)
	overrideIfSet(&process.DeviceCount, rule.DeviceCount)
	overrideIfSet(&process.ThreadCount, rule.ThreadCount)
	// The members of a group run serially.
	process.Split = process.Split && process.Group == ""
}

func overrideIfSet[T bool | int | time.Duration](setting, value *T) {
	if value != nil {
		*setting = *value
	}
}

// FormatSettings lists the non-default settings in directive syntax.
func (t *Test) FormatSettings() []string {
	var settings []string
	addSetting := func(isNonDefault bool, text string) {
		if isNonDefault {
			settings = append(settings, text)
		}
	}
	process := t.Process
	addSetting(len(t.Requirement) > 0 && t.Skip == nil, "requires "+t.Requirement.String())
	addSetting(process.Group != "", "group "+process.Group)
	addSetting(process.Isolate, "isolate")
	addSetting(process.Split, "split")
	addSetting(process.MayFault, "may_fault")
	addSetting(t.Skip == nil && (t.hasExplicitDeviceCount || process.DeviceCount > 1),
		fmt.Sprint("devices ", process.DeviceCount))
	addSetting(process.MemoryBytes > 0, "memory "+bytesize.Format(process.MemoryBytes))
	addSetting(process.ThreadCount > 0, fmt.Sprint("threads ", process.ThreadCount))
	addSetting(t.Timeout > 0, "timeout "+t.Timeout.String())
	addSetting(t.MaxRetryCount > 0, fmt.Sprint("retries ", t.MaxRetryCount))
	addSetting(len(t.Labels) > 0, "label "+strings.Join(t.Labels, ","))
	settings = append(settings, t.formatXFailSettings()...)
	addSetting(t.MustRun, "must_run")
	addSetting(len(process.Args) > 0, "args "+strings.Join(process.Args, " "))
	for _, subtests := range t.Subtests {
		addSetting(subtests.String() != "", subtests.String())
	}
	for _, variable := range process.Env {
		settings = append(settings, "env "+variable.Name+"="+variable.Value)
	}
	return settings
}

// A Selection is the test selection that go test's flags specify.
type Selection struct {
	Run, Skip, Bench, Fuzz gocmd.TestPattern
	isCountZero            bool
}

// ParseSelection reads the test selection flags in args, which have already been validated.
func ParseSelection(args gocmd.Args) Selection {
	parsePattern := func(name string) gocmd.TestPattern {
		pattern, _ := gocmd.ParseTestPattern(args.Get(name))
		return pattern
	}
	return Selection{
		Run: parsePattern("run"), Skip: parsePattern("skip"), Bench: parsePattern("bench"), Fuzz: parsePattern("fuzz"),
		isCountZero: args.GetInt("count", 1) == 0,
	}
}

func (s Selection) contains(test testsource.Func) bool {
	switch {
	case s.Skip.SkipsWholeTest(test.Name), s.isCountZero && test.Kind != testsource.Example:
		return false
	case test.Kind == testsource.Benchmark:
		return s.Bench.MatchesTopLevel(test.Name)
	}
	return s.Run == nil || s.Run.MatchesTopLevel(test.Name) || s.isBenchmarkOrFuzz(test)
}

func (s Selection) isBenchmarkOrFuzz(test testsource.Func) bool {
	return test.Kind == testsource.Benchmark || test.Kind == testsource.Fuzz && s.Fuzz.MatchesTopLevel(test.Name)
}
