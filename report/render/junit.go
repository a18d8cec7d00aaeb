package render

import (
	"bufio"
	"cmp"
	"encoding/xml"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/textfmt"
	"github.com/gpurun/gpurun/report"
)

// A junitKind is the name of the element that holds a test case's outcome, or "" if it passed.
type junitKind string

const (
	junitFailure junitKind = "failure"
	junitError   junitKind = "error"
	junitSkipped junitKind = "skipped"
)

func (r *View) getJUnitKind(result *report.Result) junitKind {
	switch {
	case result.Outcome == report.Pass, result.Outcome == report.Flaky:
		return ""
	case !r.FailsRun(result):
		// This includes allowed failures, because a failure element would make a CI system fail the build.
		return junitSkipped
	case result.Outcome == report.NotRun, result.Test == "":
		return junitError
	}
	return junitFailure
}

type junitWriter struct {
	*View
	xmlWriter
	// startTimes holds the start time of each unit's first process.
	startTimes map[report.UnitKey]time.Time
}

// WriteJUnit writes JUnit XML, with a testsuite element for each unit.
func (r *View) WriteJUnit(w io.Writer) error {
	j := &junitWriter{View: r, startTimes: map[report.UnitKey]time.Time{}}
	j.out = bufio.NewWriterSize(w, 64<<10)
	for _, process := range slices.Backward(r.Processes) {
		j.startTimes[report.UnitKey{Target: process.Target, Package: process.Package}] = process.StartTime
	}
	units := r.GroupByUnit()
	if runUnit := r.buildRunUnit(); len(runUnit.Results) > 0 {
		units = append(units, runUnit)
	}
	j.write(xml.Header)
	j.startElement("testsuites", "name", "gpurun")
	j.addCounts(units...)
	j.addAttributes("time", formatJUnitTime(r.Seconds))
	for _, unit := range units {
		j.writeSuite(unit)
	}
	j.endElement()
	return j.out.Flush()
}

// buildRunUnit converts run-level problems to results, so that a failed run is also a failure in the XML. Warnings,
// which would fail the run under --strict, become skips.
func (r *View) buildRunUnit() *report.Unit {
	unit := &report.Unit{Target: "run", Package: "gpurun"}
	addResult := func(name string, outcome report.Outcome, reason string) {
		unit.Results = append(unit.Results, &report.Result{Test: name, Outcome: outcome, Reason: reason})
	}
	for _, problem := range r.listRunProblems() {
		addResult(problem.name, report.NotRun, problem.reason)
	}
	for _, warning := range r.listRunWarnings() {
		addResult(warning.name, report.Skip, warning.reason)
	}
	return unit
}

func formatJUnitTime(seconds float64) string { return strconv.FormatFloat(seconds, 'f', 3, 64) }

// addCounts adds the attributes common to testsuite and testsuites, and returns the number of skipped cases.
func (j *junitWriter) addCounts(units ...*report.Unit) (skippedCount int) {
	testCount := 0
	kindCounts := map[junitKind]int{}
	for _, unit := range units {
		for _, result := range unit.Results {
			if j.isPropagated[result] {
				continue
			}
			testCount++
			if kind := j.getJUnitKind(result); kind != "" {
				kindCounts[kind]++
			}
		}
	}
	j.addAttributes("tests", strconv.Itoa(testCount), "failures", strconv.Itoa(kindCounts[junitFailure]))
	j.addAttributes("errors", strconv.Itoa(kindCounts[junitError]))
	return kindCounts[junitSkipped]
}

func (j *junitWriter) writeSuite(unit *report.Unit) {
	j.startElement("testsuite", "name", unit.Package+"@"+unit.Target)
	skippedCount := j.addCounts(unit)
	startTime := cmp.Or(j.startTimes[unit.UnitKey], j.StartTime)
	j.addAttributes("skipped", strconv.Itoa(skippedCount), "time", formatJUnitTime(unit.Seconds),
		"timestamp", startTime.UTC().Format(time.RFC3339))
	j.writeProperties(j.buildSuiteProperties(unit))

	// Jenkins treats everything before the last dot of a class name as the package.
	className := escapeAttribute(unit.Package + "." + strings.ReplaceAll(unit.Target, ".", "_"))
	// locationAttributes holds the escaped file and line attributes of the current top-level test and its subtests.
	locationAttributes := ""
	// The subtests of an omitted parent inherit its output and attributes.
	omittedParents := map[report.ResultKey]*report.Result{}
	for _, result := range unit.Results {
		if !strings.Contains(result.Test, "/") {
			locationAttributes = j.formatLocationAttributes(result)
			clear(omittedParents)
		}
		if j.isPropagated[result] {
			omittedParents[result.Key()] = result
			continue
		}
		j.startElement("testcase", "name", cmp.Or(result.Test, "[package]"))
		j.write(` classname="`, className, `" time="`, formatJUnitTime(result.Seconds), `"`, locationAttributes)
		j.writeCase(result, findAncestors(omittedParents, result))
		j.endElement()
	}
	j.endElement()
}

func (r *View) formatLocationAttributes(topLevelResult *report.Result) string {
	if topLevelResult.File == "" {
		return ""
	}
	location := r.getDeclaration(topLevelResult)
	return fmt.Sprintf(` file="%s" line="%d"`, escapeAttribute(filepath.ToSlash(location.file)), location.line)
}

// buildSuiteProperties returns the target, hosts and devices of unit.
func (r *View) buildSuiteProperties(unit *report.Unit) map[string]string {
	var hostIndexes []int
	var deviceIDs []string
	for _, result := range unit.Results {
		for i := range result.Attempts {
			hostIndexes = lists.AppendUnique(hostIndexes, result.Attempts[i].HostIndex)
			deviceIDs = lists.AppendUnique(deviceIDs, result.Attempts[i].Devices...)
		}
	}
	hostNames := lists.RemoveDuplicates(lists.Map(hostIndexes, func(host int) string { return r.Host(host).Name }))
	properties := map[string]string{
		"target":     unit.Target,
		"host":       cmp.Or(strings.Join(hostNames, ","), r.Host(0).Name),
		"devices":    strings.Join(deviceIDs, ","),
		"device_use": string(r.Target(unit.Target).UsageStatus),
	}
	for _, host := range r.Hosts {
		for _, device := range host.Devices {
			if slices.Contains(deviceIDs, device.ID) {
				properties["device."+device.ID] = device.Name
			}
		}
	}
	maps.DeleteFunc(properties, func(_, value string) bool { return value == "" })
	return properties
}

func (j *junitWriter) writeProperties(properties map[string]string) {
	if len(properties) == 0 {
		return
	}
	j.startElement("properties")
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		j.startElement("property", "name", name, "value", properties[name])
		j.endElement()
	}
	j.endElement()
}

// writeCase writes the children of a testcase element, in the order of Surefire's schema.
func (j *junitWriter) writeCase(result *report.Result, parents []*report.Result) {
	properties := result.DecidingAttempt().Attributes
	output := ""
	for _, parent := range parents {
		if inheritedProperties := maps.Clone(parent.DecidingAttempt().Attributes); inheritedProperties != nil {
			maps.Copy(inheritedProperties, properties)
			properties = inheritedProperties
		}
		if result.Outcome == parent.Outcome {
			output = parent.DecidingAttempt().Output + output
		}
	}
	output = j.formatDiscardedAttempts(result) + output
	j.writeProperties(properties)
	j.writeOutcome(result)
	if j.Verbose && !j.FailsRun(result) && len(result.Attempts) > 0 {
		output += result.Attempts[len(result.Attempts)-1].Output
	}
	if output != "" {
		j.startElement("system-out")
		j.endElementWithText(output)
	}
}

func (j *junitWriter) writeOutcome(result *report.Result) {
	if result.Outcome == report.Pass {
		return
	}
	decidingAttempt := result.DecidingAttempt()
	message := formatJUnitMessage(result.FormatExplanation(), decidingAttempt)
	failures := lists.Filter(result.Attempts, func(a report.Attempt) bool {
		return a.Outcome == report.Fail && !a.Ignored
	})
	switch kind := j.getJUnitKind(result); {
	case result.Outcome == report.Flaky:
		j.writeFailedAttempts("flakyFailure", failures)
	case j.IsAllowedFailure(result):
		j.startElement(string(kind), "message", "allowed to fail: "+message)
		j.endElement()
	case kind == junitSkipped:
		j.startElement(string(kind), "message", textfmt.SanitizeLine(result.Reason, textfmt.MaxReasonWidth))
		j.endElement()
	default:
		j.startElement(string(kind), "message", message, "type", string(result.Outcome))
		j.endElementWithText(includeMessage(message, j.formatFailure(result)))
		// The deciding attempt is the failure itself, and the others are its reruns.
		index := slices.IndexFunc(failures, func(a report.Attempt) bool {
			return a.HasValueMismatch() == decidingAttempt.HasValueMismatch()
		})
		if kind == junitFailure && index >= 0 {
			j.writeFailedAttempts("rerunFailure", slices.Delete(failures, index, index+1))
		}
	}
}

func (j *junitWriter) writeFailedAttempts(element string, attempts []report.Attempt) {
	for _, attempt := range attempts {
		message := formatJUnitMessage(attempt.Reason, attempt)
		j.startElement(element, "message", message, "type", string(report.Fail))
		j.startElement("stackTrace")
		j.endElementWithText(includeMessage(message, attempt.Output))
		j.endElement()
	}
}

// includeMessage prepends message to text unless text contains it. GitLab displays an element's text, but not its
// attributes.
func includeMessage(message, text string) string {
	if strings.Contains(text, message) {
		return text
	}
	return message + "\n" + text
}

// formatFailure returns the text of a failure element.
func (j *junitWriter) formatFailure(result *report.Result) string {
	text := appendOmittedErrors(result.DecidingAttempt())
	if result.Outcome == report.Fail {
		for _, condition := range j.describeConditions(result) {
			text = textfmt.EnsureTrailingNewline(text) + "gpurun: " + condition + "\n"
		}
	}
	return text
}

// formatJUnitMessage returns reason on one line, or the message of attempt if reason is empty.
func formatJUnitMessage(reason string, attempt report.Attempt) string {
	if reason == "" {
		return findMessage(attempt)
	}
	return textfmt.SanitizeLine(reason, textfmt.MaxReasonWidth)
}

// findMessage returns the first line of attempt.ErrorOutput. If that is empty it uses the first log message, or else
// the first line of output.
func findMessage(attempt report.Attempt) string {
	output := cmp.Or(attempt.ErrorOutput, attempt.Output)
	if start := logLocationPattern.FindStringIndex(output); start != nil {
		output = output[start[0]:]
	}
	line, remainingLines, _ := strings.Cut(strings.TrimSpace(output), "\n")
	if line = strings.TrimSpace(line); line != "" && line == logLocationPattern.FindString(line) {
		// The message starts with a newline, as testify's do.
		line = strings.Join(append([]string{line}, strings.Fields(remainingLines)...), " ")
	}
	return textfmt.SanitizeLine(cmp.Or(line, "the test printed no message"), textfmt.MaxReasonWidth)
}
