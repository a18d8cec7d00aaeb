package render

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/textfmt"
	"github.com/gpurun/gpurun/report"
)

// This file derives the run-level errors, warnings and notes that several formats print.

// A runProblem is an error or warning that belongs to no test.
type runProblem struct{ name, reason string }

func (p runProblem) String() string { return p.name + ": " + p.reason }

func (r *View) listRunProblems() []runProblem {
	var problems []runProblem
	addProblem := func(name, reason string) { problems = append(problems, runProblem{name: name, reason: reason}) }
	for _, target := range r.Targets {
		if target.IsMissing {
			addProblem("target "+target.Name, "unavailable: "+target.Reason)
		}
	}
	for i, problem := range r.Errors {
		addProblem(fmt.Sprint("error ", i+1), problem)
	}
	if r.IsStrict {
		if len(r.unexecutedTests) > 0 {
			addProblem("strict", textfmt.FormatCount(len(r.unexecutedTests), "test")+" ran on no target")
		}
		if uncomparedSets := r.ListStrictUncomparedSets(); len(uncomparedSets) > 0 {
			addProblem("values", formatUncomparedWarning(uncomparedSets))
		}
		for _, name := range lists.Filter(r.ListUnusedTargets(), r.FailsForUnusedDevice) {
			addProblem("target "+name, unusedDeviceMessage)
		}
	}
	return problems
}

// listRunWarnings returns the problems that do not fail this run, but would under --strict.
func (r *View) listRunWarnings() []runProblem {
	var warnings []runProblem
	for _, name := range slices.DeleteFunc(r.ListUnusedTargets(), r.FailsForUnusedDevice) {
		warnings = append(warnings, runProblem{name: "target " + name, reason: unusedDeviceMessage})
	}
	if r.IsStrict {
		return warnings
	}
	if len(r.uncomparedSets) > 0 {
		warnings = append(warnings, runProblem{name: "values", reason: formatUncomparedWarning(r.uncomparedSets)})
	}
	return warnings
}

var verdictLabels = map[report.Verdict]string{
	report.Passed:        "PASS",
	report.Failed:        "FAIL",
	report.TargetMissing: "INCOMPLETE",
	report.Interrupted:   "INTERRUPTED",
}

// formatHeadline returns the verdict label and a one-line summary of the counts.
func (r *View) formatHeadline() (verdictLabel, details string) {
	counts := r.countOutcomes()
	parts := []string{fmt.Sprint(counts[report.Pass], " passed")}
	addCount := func(count int, text string) {
		if count > 0 {
			parts = append(parts, fmt.Sprint(count, " ", text))
		}
	}
	addCount(counts[report.Fail], "failed")
	addCount(counts[report.NotRun], "not run")
	addCount(counts[allowedFailure], "allowed to fail")
	addCount(counts[report.Flaky], "flaky")
	addCount(counts[report.XFail], "xfail")
	addCount(counts[report.Skip], "skipped")
	addCount(r.UnselectedCount, "not selected")
	strictSuffix := ""
	if r.IsStrict {
		strictSuffix = " (--strict)"
	}
	addCount(len(r.unexecutedTests), "ran on no target"+strictSuffix)
	addCount(len(r.uncomparedSets), "not compared"+strictSuffix)
	details = strings.Join(parts, ", ") + " in " + textfmt.FormatSeconds(r.Seconds)
	if len(r.Hosts) == 1 && r.Hosts[0].RoundCount > 1 {
		details += fmt.Sprintf(", over %d rounds", r.Hosts[0].RoundCount)
	}
	return verdictLabels[r.Verdict()], details
}

// listNotes returns r.Notes, followed by the notes on device usage.
func (r *View) listNotes() []string { return slices.Concat(r.Notes, r.listDeviceUsageNotes()) }

const unusedDeviceMessage = "no process opened its device, so nothing was tested on it"

// listDeviceUsageNotes returns a note for each target whose device usage was not detected. Under --strict, an unused
// device is reported by listRunProblems instead.
func (r *View) listDeviceUsageNotes() []string {
	toleratedTargets := slices.DeleteFunc(r.ListUnusedTargets(), r.FailsForUnusedDevice)
	notes := lists.Map(toleratedTargets, func(name string) string { return name + ": " + unusedDeviceMessage })
	for _, target := range r.Targets {
		hasUnknownUsage := func(p report.Process) bool {
			return p.Target == target.Name && p.UsageStatus == report.UsageUnknown
		}
		process, found := lists.Find(r.Processes, hasUnknownUsage)
		if found && target.UsageStatus == report.UsageUnknown {
			notes = append(notes, fmt.Sprintf("%s: whether any process used its device is unknown; of %s, %s",
				target.Name, process.Package, process.Evidence))
		}
	}
	return notes
}
