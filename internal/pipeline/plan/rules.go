package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/config/expr"
	"github.com/gpurun/gpurun/internal/device/backend"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/gotool/testsource"
	"github.com/gpurun/gpurun/internal/pipeline/catalog"
	"github.com/gpurun/gpurun/internal/pipeline/target"
	"github.com/gpurun/gpurun/probe"
)

// A ruleEvaluator applies the config's rules and the directives to tests.
type ruleEvaluator struct {
	config     *config.Config
	directives catalog.Directives
	options    Options
	// matchers has the compiled package patterns of each entry of config.Rules.
	matchers []gocmd.PackageMatcher
	// assignmentCache avoids repeating device matching for the thousands of tests that can have the same rules.
	assignmentCache map[deviceQuery]deviceAssignment
}

type deviceQuery struct {
	target      *target.Target
	deviceCount int
	memoryBytes int64
	requirement string
	// pkg is set if the requirement has a dynamic name, whose value may differ between packages.
	pkg *catalog.Package
}

// A deviceAssignment is the devices that a test can run on, or the reason that there are none.
type deviceAssignment struct {
	eligibleDevices, preferredDevices []probe.Device
	deviceCount                       int
	skip                              *Skip
}

func newRuleEvaluator(in Input) *ruleEvaluator {
	evaluator := &ruleEvaluator{config: in.Config, directives: in.Catalog.Directives, options: in.Options}
	evaluator.assignmentCache = map[deviceQuery]deviceAssignment{}
	for _, rule := range in.Config.Rules {
		evaluator.matchers = append(evaluator.matchers, in.Config.CompilePackagePatterns(rule.Packages))
	}
	return evaluator
}

// listMatchingRules returns the config's rules that apply to the package importPath on the target spec.
func (e *ruleEvaluator) listMatchingRules(spec config.Target, importPath, dir string) []config.Rule {
	var rules []config.Rule
	for i, rule := range e.config.Rules {
		if (rule.OnTargets == nil || spec.MatchesAny(rule.OnTargets)) && e.matchers[i](importPath, dir) {
			rules = append(rules, rule)
		}
	}
	return rules
}

// A ruleScope selects which rules to apply to a test.
type ruleScope int

const (
	allRules ruleScope = iota
	// packageAndFileRules selects the rules that apply to a whole package or file.
	packageAndFileRules
	// allAndSubtestRules also applies the rules that match only some subtests, as if they matched the whole test.
	allAndSubtestRules
)

// applyRules returns the settings of function after applying rules and then its directives, limited to scope.
func (e *ruleEvaluator) applyRules(
	spec config.Target, rules []config.Rule, function testsource.Func, scope ruleScope,
) *Test {
	test := &Test{Func: function, Timeout: e.options.TestTimeout, MaxRetryCount: e.options.MaxRetryCount}
	test.Process = ProcessSettings{DeviceCount: 1, Isolate: e.options.Isolate, Split: e.options.Split}
	for _, rule := range rules {
		matchesTest := scope == allRules && rule.Tests.MatchesWholeTest(function.Name) ||
			scope == allAndSubtestRules && rule.Tests.MatchesTopLevel(function.Name)
		if rule.Tests == nil || matchesTest {
			test.applyRule(rule, spec)
		}
	}
	for _, directive := range function.Directives {
		if scope != packageAndFileRules || directive.IsFileWide {
			test.applyRule(e.directives[directive.Source], spec)
		}
	}
	return test
}

// resolveTest determines whether function runs on u.Target, and on which devices.
func (e *ruleEvaluator) resolveTest(u *Unit, rules []config.Rule, function testsource.Func, scope ruleScope) *Test {
	settings := e.applyRules(u.Target.Spec, rules, function, scope)
	test := e.resolveSkipAndDevices(u, *settings)
	if groups := groupSubtestRules(rules, function.Name); len(groups) > 0 && scope == allRules {
		test = e.resolveSkipAndDevices(u, e.applySubtestRules(u, *settings, groups))
	}
	test.resolveXFail(u)
	return test
}

// resolveSkipAndDevices returns a copy of settings with devices assigned or with Skip set.
func (e *ruleEvaluator) resolveSkipAndDevices(u *Unit, settings Test) *Test {
	test := &settings
	label, isDisabled := lists.Find(test.Labels, e.isLabelDisabled)
	switch {
	case test.Skip != nil:
		test.MustRun = false
	case isDisabled && !e.options.BuildOnly:
		test.Skip = &Skip{Kind: LabelDisabled, Names: []string{label}}
		test.MustRun = false
	case u.isUnlinkable():
		test.Skip = &Skip{Kind: CannotLink, UnlinkableReason: u.Package.UnlinkableReason}
	default:
		e.assignDevices(u, test)
	}
	test.Skip = test.Skip.withRuleReasons(test.RulesWithReason)
	return test
}

func (e *ruleEvaluator) isLabelDisabled(label string) bool {
	isRequested := slices.Contains(e.options.IncludeLabels, label) || slices.Contains(e.options.OnlyLabels, label)
	return slices.Contains(e.config.OptInLabels, label) && !isRequested
}

func (e *ruleEvaluator) assignDevices(u *Unit, test *Test) {
	process := &test.Process
	names := test.Requirement.ListNames()
	query := deviceQuery{target: u.Target, deviceCount: process.DeviceCount, memoryBytes: process.MemoryBytes}
	if len(names) > 0 {
		query.requirement = fmt.Sprint(test.Requirement)
	}
	if slices.ContainsFunc(names, expr.IsDynamicName) {
		query.pkg = u.Package
	}
	assignment, isCached := e.assignmentCache[query]
	if !isCached {
		assignment = e.selectDevices(u, test)
		e.assignmentCache[query] = assignment
	}
	// A target that was requested by name and needs no device already hides every device.
	process.HidesAllDevices = process.DeviceCount == 0 && (u.Target.NeedsDevice() || u.Target.IsAutomatic())
	test.Skip = assignment.skip
	process.PreferredDevices = assignment.preferredDevices
	process.EligibleDevices = assignment.eligibleDevices
	process.DeviceCount = assignment.deviceCount
	if process.DeviceCount == 0 {
		process.MemoryBytes = 0
	} else {
		process.HasExactMask = test.hasExplicitDeviceCount || process.MemoryBytes > 0 ||
			slices.Contains(names, "devices")
	}
}

func (e *ruleEvaluator) selectDevices(u *Unit, test *Test) deviceAssignment {
	t := u.Target
	requirement := test.Requirement
	requestedCount := test.Process.DeviceCount
	switch {
	case e.options.BuildOnly:
		requirement = lists.Filter(requirement.SplitConjunctions(), isEvaluableAtBuildTime)
	case t.Backend == backend.CPU && !t.Spec.IsSimulator && requestedCount > 1:
		requirement = slices.Concat(requirement, target.RequireDeviceCount(requestedCount))
	case t.NeedsDevice() && requestedCount != 0:
		return matchDevices(u, test)
	}
	unmetClauses := t.FindUnmetClauses(requirement, u.Package.DynamicCapabilities, nil)
	return deviceAssignment{skip: newRequirementSkip(unmetClauses)}
}

func newRequirementSkip(unmetClauses expr.Expr) *Skip {
	if len(unmetClauses) == 0 {
		return nil
	}
	return &Skip{Kind: RequirementUnmet, UnmetClauses: unmetClauses}
}

func matchDevices(u *Unit, test *Test) deviceAssignment {
	memoryBytes := test.Process.MemoryBytes
	requestedCount := test.Process.DeviceCount
	// A device with an unknown memory size is assumed to have enough.
	hasEnoughMemory := func(d probe.Device) bool { return d.MemoryBytes == 0 || d.MemoryBytes >= memoryBytes }
	devices := lists.Filter(u.Target.Devices, hasEnoughMemory)
	if len(devices) == 0 {
		compareMemory := func(a, b probe.Device) int { return cmp.Compare(a.MemoryBytes, b.MemoryBytes) }
		largestDevice := slices.MaxFunc(u.Target.Devices, compareMemory)
		skip := &Skip{Kind: NeedsMoreMemory, RequiredBytes: memoryBytes, LargestDeviceBytes: largestDevice.MemoryBytes}
		return deviceAssignment{skip: skip}
	}
	match := u.Target.MatchDevices(test.Requirement, u.Package.DynamicCapabilities, devices, requestedCount)

	// CUDA exposes at most one MIG instance to a process, and then no other device, so a multi-device lease must
	// consist of physical GPUs.
	physicalGPUs := lists.Filter(devices, func(d probe.Device) bool { return d.MIGParent == "" })
	switch {
	case match.DeviceCount <= 1 || len(physicalGPUs) == len(devices):
	case len(physicalGPUs) > 0:
		match = u.Target.MatchDevices(test.Requirement, u.Package.DynamicCapabilities, physicalGPUs, requestedCount)
	default:
		match = u.Target.MatchDevices(test.Requirement, u.Package.DynamicCapabilities, devices, 1)
		if requestedCount != config.AllDevices || match.DeviceCount > 1 {
			unmetClauses := target.RequireDeviceCount(max(2, requestedCount))
			return deviceAssignment{skip: &Skip{Kind: NeedsSeveralMIGInstances, UnmetClauses: unmetClauses}}
		}
	}
	assignment := deviceAssignment{
		eligibleDevices: match.EligibleDevices,
		deviceCount:     match.DeviceCount,
		skip:            newRequirementSkip(match.UnmetClauses),
	}
	// go test would use the first device. Other models are allowed only if a rule constrains the device's properties.
	constrainsDevice := memoryBytes > 0 ||
		hasDeviceCapabilityTerm(slices.Concat(u.Target.Spec.Requirement, test.Requirement), devices)
	sameModelDevices := lists.Filter(match.EligibleDevices, func(d probe.Device) bool {
		return d.IsSameModel(match.EligibleDevices[0])
	})
	if !constrainsDevice && len(sameModelDevices) >= match.DeviceCount {
		assignment.preferredDevices = sameModelDevices
	}
	return assignment
}

// hasDeviceCapabilityTerm reports whether requirement refers to a capability of one of devices, such as cuda.cc.
func hasDeviceCapabilityTerm(requirement expr.Expr, devices []probe.Device) bool {
	return slices.ContainsFunc(requirement.ListNames(), func(name string) bool {
		return slices.ContainsFunc(devices, func(device probe.Device) bool {
			_, hasCapability := device.Capabilities.Lookup(name)
			return hasCapability
		})
	})
}

// buildCapabilities are fixed at build time, so they are valid on any host that runs the binary.
var buildCapabilities = append(
	[]string{"target", "simulator", "os", "arch", "go", "cudnn", "cublas", "nccl", "cudadevrt"},
	backend.ListNames()...)

// isEvaluableAtBuildTime reports whether a build-only host can evaluate clause.
func isEvaluableAtBuildTime(clause expr.Clause) bool {
	isEvaluable := true
	clause.VisitTerms(func(term expr.Term, isNegated bool) {
		// A required library must be on the build host. A negated one may still be absent on the host that runs the
		// test.
		isLibraryTerm := strings.HasSuffix(term.Name, ".toolkit") || strings.HasPrefix(term.Name, "lib.")
		isBuildDependency := isLibraryTerm && !isNegated
		isModuleTerm := strings.HasPrefix(term.Name, "module.")
		if !isBuildDependency && !slices.Contains(buildCapabilities, term.Name) && !isModuleTerm {
			isEvaluable = false
		}
	})
	return isEvaluable
}
