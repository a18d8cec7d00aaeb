// Package console prints the events of a run to the terminal as they occur.
//
// It serves the gpurun command and is not a supported API: it may change in any release.
package console

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/fatih/color"
	"gotest.tools/gotestsum/testjson"

	"github.com/gpurun/gpurun/internal/base/textfmt"
	"github.com/gpurun/gpurun/report"
	"github.com/gpurun/gpurun/report/gotestjson"
)

// Formats lists the console formats. All except BriefFormat are gotestsum's.
var Formats = []string{
	BriefFormat, "pkgname", "pkgname-and-test-fails", "testname", "dots", "testdox",
	"standard-quiet", "standard-verbose", "github-actions", "none",
}

// A Console prints the events of a run in one of Formats.
type Console struct {
	screen   *Screen
	format   string
	targets  []string
	packages map[string]report.Package

	verboseFormatter    *verboseFormatter // nil unless the format is standard-verbose
	briefFilter         *briefFilter      // nil unless the format is BriefFormat
	units               map[unitKey]*consoleUnit
	formatterOutput     bytes.Buffer // buffered output of gotestsum's formatters
	lastBenchmarkTarget string       // the target of the last benchmark line
}

type unitKey struct{ target, pkg string }

func newUnitKey(event report.Event) unitKey { return unitKey{target: event.Target, pkg: event.Package} }

// A consoleUnit is gotestsum's state for one unit. If the targets of a package shared that state, a later pass would
// overwrite an earlier failure.
type consoleUnit struct {
	formatter       testjson.EventFormatter
	execution       *testjson.Execution
	name            string
	hasExecutedTest bool // at least one test was executed
}

// Event implements testjson.EventHandler.
func (u *consoleUnit) Event(event testjson.TestEvent, execution *testjson.Execution) error {
	// For a failed subtest, the Execution synthesizes a parent event with no package.
	if event.Package == "" {
		return nil
	}
	return u.formatter.Format(event, execution)
}

// Err implements testjson.EventHandler.
func (*consoleUnit) Err(string) error { return nil }

// getOrCreateUnit returns the state of the unit that event belongs to.
func (c *Console) getOrCreateUnit(event report.Event) *consoleUnit {
	key := newUnitKey(event)
	if c.units[key] == nil {
		c.units[key] = &consoleUnit{
			formatter: testjson.NewEventFormatter(&c.formatterOutput, c.format, testjson.FormatOptions{}),
			name:      c.formatPackageName(event),
		}
	}
	return c.units[key]
}

// New returns a Console for the run that r describes. format must be one of Formats.
func New(screen *Screen, format string, r *report.Report) *Console {
	c := &Console{
		screen:   screen,
		format:   format,
		targets:  r.ListActiveTargets(),
		packages: r.IndexPackages(),
		units:    map[unitKey]*consoleUnit{},
	}
	if format == BriefFormat {
		c.format = "pkgname"
		c.briefFilter = &briefFilter{statusByPackage: map[string]packageStatus{}, lastLineTime: time.Now()}
	}
	if format == "standard-verbose" {
		c.verboseFormatter = &verboseFormatter{
			out: screen, hasMultipleTargets: len(c.targets) > 1, units: map[unitKey]*verboseUnit{},
		}
	}
	return c
}

// Handle implements report.Sink.
func (c *Console) Handle(event report.Event) {
	switch {
	case event.Kind == report.Notice:
		c.screen.StartLine()
		notice := strings.TrimSpace(textfmt.SanitizeText(string(event.Text)))
		_, _ = fmt.Fprintln(c.screen, color.YellowString("gpurun:"), notice)
	case event.Kind == report.ProgressUpdated:
		c.screen.drawProgress(event.Progress)
	case c.verboseFormatter != nil:
		c.verboseFormatter.handleEvent(event)
	case c.format == "none":
	case event.Kind == report.Output && event.IsBenchmarkOrFuzz:
		c.writeBenchmarkOutput(event)
	case event.Kind == report.TestFinalized && event.Test != "":
		c.writeTestResult(event)
	case event.Kind == report.PackageEnded:
		c.writePackageResult(event)
	}
}

// Close erases the progress footer, prints the totals of BriefFormat, and returns any spill file error.
func (c *Console) Close() error {
	c.screen.drawProgress(nil)
	if c.verboseFormatter != nil {
		return c.verboseFormatter.close()
	}
	c.screen.StartLine()
	if c.briefFilter != nil {
		_, _ = fmt.Fprintln(c.screen, c.briefFilter.formatTotals())
	}
	return nil
}

// writeBenchmarkOutput writes benchmark lines without a prefix, after a "target:" line, so that benchstat can parse
// them.
func (c *Console) writeBenchmarkOutput(event report.Event) {
	if string(event.Text) == event.Test+"\n" {
		return
	}
	if c.lastBenchmarkTarget != event.Target {
		c.lastBenchmarkTarget = event.Target
		c.screen.StartLine()
		_, _ = fmt.Fprintln(c.screen, "target:", event.Target)
	}
	_, _ = io.WriteString(c.screen, textfmt.SanitizeText(string(event.Text)))
}

func (c *Console) formatPackageName(event report.Event) string {
	name := event.Package
	if dir := c.packages[name].Dir; dir != "" && c.format != "standard-quiet" {
		name = strings.TrimPrefix(dir, "./")
		// gotestsum would strip the module path from a directory name that starts with it.
		if testjson.RelativePackagePath(name) != name {
			name = dir
		}
	}
	if len(c.targets) > 1 && c.format == "dots" {
		name = event.Target + " " + name
	}
	return textfmt.SanitizeLine(name, textfmt.MaxNameWidth)
}

func (c *Console) writeTestResult(event report.Event) {
	result := event.Result
	unit := c.getOrCreateUnit(event)
	unit.hasExecutedTest = unit.hasExecutedTest || result.Outcome.WasExecuted()
	// These formats print nothing per test. They need only the first result, which marks the package as non-empty.
	if unit.execution != nil && (c.format == "pkgname" || c.format == "standard-quiet") {
		return
	}
	test := textfmt.SanitizeLine(result.Test, textfmt.MaxNameWidth)
	resultEvent := testjson.TestEvent{
		Action:  gotestjson.MapOutcomeToAction(result.Outcome),
		Package: unit.name,
		Test:    test,
		Elapsed: result.Seconds,
	}
	showsOutput := c.format == "testname" || c.format == "github-actions" || c.format == "pkgname-and-test-fails"
	// An Execution retains every event, and each skip makes it slower. The formats need it only for failures and to
	// mark the package as non-empty.
	if unit.execution != nil && (result.Outcome != report.Fail || !showsOutput) {
		_ = unit.formatter.Format(resultEvent, unit.execution)
		c.flushFormatterOutput(event.Target)
		return
	}
	events := []testjson.TestEvent{{Action: testjson.ActionRun, Package: unit.name, Test: test}}
	if result.Outcome == report.Fail {
		outputEvent := testjson.TestEvent{Action: testjson.ActionOutput, Package: unit.name, Test: test}
		for chunk := range textfmt.SplitChunks(formatFailureOutput(result), textfmt.MaxEventOutputBytes) {
			outputEvent.Output = chunk
			events = append(events, outputEvent)
		}
	}
	unit.scanEvents(append(events, resultEvent))
	c.flushFormatterOutput(event.Target)
}

// formatFailureOutput returns the output of the deciding attempt, followed by result.Reason if it is set.
func formatFailureOutput(result *report.Result) string {
	output := textfmt.EnsureTrailingNewline(textfmt.SanitizeText(result.DecidingAttempt().Output))
	if result.Reason != "" {
		output += "    gpurun: " + textfmt.SanitizeLine(result.Reason, textfmt.MaxMessageWidth) + "\n"
	}
	return output
}

func (c *Console) writePackageResult(event report.Event) {
	unit := c.getOrCreateUnit(event)
	defer delete(c.units, newUnitKey(event))
	if c.briefFilter != nil && !c.briefFilter.recordPackageResult(event, unit.hasExecutedTest) {
		return
	}
	action, line := gotestjson.FormatPackageSummary(event.PackageResult, unit.name)
	if action == testjson.ActionPass && !unit.hasExecutedTest && event.PackageResult.Coverage == "" {
		action = testjson.ActionSkip
	}
	unit.scanEvents([]testjson.TestEvent{
		{Action: testjson.ActionOutput, Package: unit.name, Output: line + "\n"},
		{Action: action, Package: unit.name, Elapsed: event.PackageResult.Seconds},
	})
	c.flushFormatterOutput(event.Target)
}

// scanEvents passes events to the unit's Execution, which accepts only JSON input.
func (u *consoleUnit) scanEvents(events []testjson.TestEvent) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	for _, event := range events {
		_ = encoder.Encode(event)
	}
	u.execution, _ = testjson.ScanTestOutput(testjson.ScanConfig{Stdout: &text, Execution: u.execution, Handler: u})
}

// flushFormatterOutput writes formatterOutput to the screen. With multiple targets, it prefixes each line with target.
func (c *Console) flushFormatterOutput(target string) {
	defer c.formatterOutput.Reset()
	if c.formatterOutput.Len() == 0 {
		return
	}
	if len(c.targets) < 2 || c.format == "dots" {
		_, _ = c.screen.Write(c.formatterOutput.Bytes())
		return
	}
	prefix := color.CyanString("%-*s ", textfmt.ComputeMaxWidth(c.targets), target)
	for line := range strings.Lines(c.formatterOutput.String()) {
		if title, opensGroup := strings.CutPrefix(line, "::group::"); opensGroup {
			line = "::group::" + prefix + title
		} else if line != "\n" && line != "::endgroup::\n" {
			line = prefix + line
		}
		_, _ = io.WriteString(c.screen, line)
	}
}
