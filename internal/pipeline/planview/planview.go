// Package planview formats a plan for gpurun list. Its JSON keys are a documented format.
package planview

import (
	"fmt"
	"strings"

	"github.com/gpurun/gpurun/internal/base/environ"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/pipeline/plan"
	"github.com/gpurun/gpurun/internal/pipeline/setup"
	"github.com/gpurun/gpurun/internal/pipeline/target"
	"github.com/gpurun/gpurun/internal/testenv"
	"github.com/gpurun/gpurun/report"
)

const schemaVersion = 1

// A View describes what a run would do.
type View struct {
	Schema          int                   `json:"schema"`
	Targets         []Target              `json:"targets"`
	OmittedPackages []OmittedPackage      `json:"left_out"`
	ExcludedTests   []report.ExcludedTest `json:"excluded"`
	Notes           []string              `json:"notes,omitempty"`
}

// A Target describes the environment and packages of one target.
type Target struct {
	report.Target
	Env      environ.Change `json:"env"`
	Flags    []string       `json:"flags,omitempty"`
	Wrapper  []string       `json:"wrapper,omitempty"`
	Steps    []Step         `json:"setup,omitempty"`
	Packages []Package      `json:"packages"`
}

// A Step is a setup step that a target needs.
type Step struct {
	Name     string   `json:"name"`
	Command  []string `json:"command"`
	Teardown []string `json:"teardown,omitempty"`
	Inputs   []string `json:"inputs,omitempty"`
	Outputs  []string `json:"outputs,omitempty"`
	// Error is the reason that the step cannot run on this host.
	Error string `json:"error,omitempty"`
}

// A Package is one package on one target.
type Package struct {
	report.Package
	SharedWith      string `json:"shared_with,omitempty"` // the target whose results it reuses
	IsBuilt         bool   `json:"built"`
	Reason          string `json:"reason,omitempty"` // the reason that IsBuilt is false
	ProcessCount    int    `json:"processes"`
	PeakMemoryBytes int64  `json:"measured_device_bytes,omitempty"`
	SuggestedMemory string `json:"suggested_memory,omitempty"`
	Tests           []Test `json:"tests"`
}

// A Test is one top-level test on one target.
type Test struct {
	Name     string   `json:"name"`
	WillRun  bool     `json:"runs"`
	Reason   string   `json:"reason,omitempty"`
	Settings []string `json:"settings,omitempty"` // in directive syntax
	Rules    []string `json:"rules,omitempty"`
	// RuleReasons maps each of Rules that has a reason to it.
	RuleReasons map[string]string `json:"rule_reasons,omitempty"`
}

// An OmittedPackage is a package that is excluded entirely from a target.
type OmittedPackage struct {
	Target  string `json:"target"`
	Package string `json:"package"`
	Reason  string `json:"reason"`
}

// New returns the view of p. header is the initial report for p, and callerEnv is the caller's environment.
func New(p *plan.Plan, header *report.Report, tasks []*setup.Task, callerEnv environ.Variables) View {
	view := View{
		Schema: schemaVersion, ExcludedTests: append([]report.ExcludedTest{}, p.ExcludedTests...), Notes: header.Notes,
	}
	view.OmittedPackages = lists.Map(p.ExcludedPackages, func(pkg plan.ExcludedPackage) OmittedPackage {
		return OmittedPackage{Target: pkg.Target, Package: pkg.Package, Reason: pkg.Reason}
	})
	patternByPath := map[string]string{}
	for _, pkg := range header.Packages {
		patternByPath[pkg.Path] = pkg.Dir
	}
	for i, t := range p.Targets {
		targetView := Target{Target: header.Targets[i], Flags: t.Spec.Flags, Wrapper: t.Wrapper, Packages: []Package{}}
		if t.IsActive() {
			targetView.Env = computeEnvChange(t, p.Targets, callerEnv)
		}
		for _, task := range tasks {
			if task.Target == t.Name {
				targetView.Steps = append(targetView.Steps, describeStep(task))
			}
		}
		for _, u := range p.Units {
			if u.Target == t && !u.IsBuildOnly {
				targetView.Packages = append(targetView.Packages, describeUnit(u, patternByPath[u.Package.Path]))
			}
		}
		view.Targets = append(view.Targets, targetView)
	}
	return view
}

// computeEnvChange returns the environment changes for a process of t with no rules. A list variable that only extends
// its value in callerEnv is abbreviated, as in "$PATH:/more".
func computeEnvChange(t *target.Target, allTargets []*target.Target, callerEnv environ.Variables) environ.Change {
	change := t.DiffEnv(t.MakeProcessEnv(target.Placement{View: t.MakeDefaultView(allTargets)}))
	delete(change.Set, testenv.SeedVariable)
	for name, value := range change.Set {
		suffix, hasPrefix := strings.CutPrefix(value, callerEnv[name])
		if hasPrefix && callerEnv[name] != "" && strings.IndexAny(suffix, " :;") == 0 {
			change.Set[name] = "$" + name + suffix
		}
	}
	return change
}

func describeStep(task *setup.Task) Step {
	getPattern := func(glob config.Glob) string { return glob.Pattern }
	step := Step{
		Name: task.Name, Command: task.Command, Teardown: task.Teardown,
		Inputs: lists.Map(task.Inputs, getPattern), Outputs: lists.Map(task.Outputs, getPattern),
	}
	if task.Err != nil && task.BundledOutputs == nil {
		step.Error = task.Err.Error()
	}
	return step
}

func describeUnit(u *plan.Unit, pattern string) Package {
	pkg := Package{
		Path: u.Package.Path, Dir: pattern,
		IsBuilt: u.NeedsBuild, Reason: u.Skip.String(), ProcessCount: len(u.Jobs),
	}
	pkg.Tests = lists.Map(u.Tests, func(test *plan.Test) Test {
		ruleReasons := map[string]string{}
		for _, rule := range test.RulesWithReason {
			ruleReasons[rule.Source] = rule.Reason
		}
		return Test{
			Name: test.Name(), WillRun: test.Skip == nil, Reason: test.Skip.String(),
			Settings: test.FormatSettings(), Rules: test.RuleSources, RuleReasons: ruleReasons,
		}
	})
	if u.Leader != nil {
		pkg.SharedWith = u.Leader.Target.Name
	} else if peakBytes := u.Measurements.Device.PeakBytes; peakBytes > 0 {
		pkg.PeakMemoryBytes = peakBytes
		pkg.SuggestedMemory = suggestMemory(peakBytes)
	}
	return pkg
}

// suggestMemory returns peakBytes plus 25%, rounded up to a multiple of stepMiB. The margin allows for a short peak
// between samples.
func suggestMemory(peakBytes int64) string {
	const stepMiB = 256
	const stepBytes = stepMiB << 20
	stepCount := (peakBytes*5/4 + stepBytes - 1) / stepBytes
	return fmt.Sprint(stepCount*stepMiB, "MiB")
}
