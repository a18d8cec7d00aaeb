package render

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/fatih/color"

	"github.com/gpurun/gpurun/internal/base/bytesize"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/textfmt"
	"github.com/gpurun/gpurun/report"
)

// Limits on the sections of the terminal summary. The report files are not truncated.
const (
	maxListedEntries     = 10
	maxReasons           = 5
	maxFlakyTests        = 100
	maxSlowestTests      = 3
	maxDevices           = 64
	slowThresholdSeconds = 1
)

// marginWidth is the number of columns reserved in a section's line for indentation, the separator and the right
// margin.
const marginWidth = 5

type summaryWriter struct {
	*View
	out   io.Writer
	width int
	// printedOutputs is the set of outputs that are already printed.
	printedOutputs map[string]bool
}

// WriteSummary writes the final summary for a terminal that is width columns wide.
func (r *View) WriteSummary(out io.Writer, width int) {
	s := &summaryWriter{View: r, out: out, width: width, printedOutputs: map[string]bool{}}
	s.writeFailures()
	s.writePackageOutput()
	s.writeReasonCounts(color.RedString("Not run"), extractReasons(s.filterByOutcome(report.NotRun)))
	s.writeReasonCounts(textfmt.FormatBold("Skipped"), extractReasons(s.listSkipsOfExecutedTests()))
	s.writeReasonEntries("Known to fail", s.listKnownFailureEntries())
	s.writeFlakyTests()
	s.writeDiscardedAttempts()
	s.writeSlowestTests()
	s.writeDevices()
	s.writeBenchmarks()
	s.writeReasonEntries("Ran on no target", r.listUnexecutedEntries())
	s.writeReasonEntries("Not compared", r.listUncomparedEntries())
	s.writeTargetStats()
	s.writeVerdict()
}

func (s *summaryWriter) writeLine(parts ...string) {
	_, _ = io.WriteString(s.out, strings.Join(parts, "")+"\n")
}

// writeSection writes title and lines, or nothing if lines is empty. It truncates lines to maxLines if that removes at
// least two.
func (s *summaryWriter) writeSection(title string, lines []string, maxLines int) {
	if len(lines) == 0 {
		return
	}
	s.writeLine("\n", title)
	if len(lines) > maxLines+1 {
		lines = append(lines[:maxLines], textfmt.FormatFaint(fmt.Sprintf("and %d more", len(lines)-maxLines)))
	}
	for _, line := range lines {
		s.writeLine("  ", line)
	}
}

// appendExplanation appends explanation to text in faint style, truncated to the remaining width.
func (s *summaryWriter) appendExplanation(text, explanation string) string {
	if explanation == "" {
		return text
	}
	maxWidth := max(30, s.width-len([]rune(text))-marginWidth)
	return text + "  " + textfmt.FormatFaint(textfmt.SanitizeLine(explanation, maxWidth))
}

// writeReasonEntries lists entries, or counts them by reason if there are more than maxListedEntries.
func (s *summaryWriter) writeReasonEntries(title string, entries []reasonEntry) {
	if len(entries) > maxListedEntries {
		s.writeReasonCounts(color.YellowString(title), entries)
		return
	}
	lines := lists.Map(entries, func(entry reasonEntry) string {
		return s.appendExplanation(entry.label, entry.reason)
	})
	s.writeSection(color.YellowString(title), lines, maxListedEntries)
}

// writeReasonCounts writes the number of entries per reason, most frequent first.
func (s *summaryWriter) writeReasonCounts(title string, entries []reasonEntry) {
	counts := countReasons(entries)
	if len(counts) > maxReasons+1 {
		remainder := &reasonCount{
			reason: fmt.Sprintf("for %d other reasons, which --html shows", len(counts)-maxReasons),
		}
		for _, c := range counts[maxReasons:] {
			remainder.count += c.count
		}
		counts = append(counts[:maxReasons], remainder)
	}
	numberWidth := textfmt.ComputeMaxWidth(lists.Map(counts, func(c *reasonCount) string {
		return fmt.Sprint(c.count)
	}))
	lines := lists.Map(counts, func(c *reasonCount) string {
		targetsText := ""
		if len(c.targets) > 0 {
			targetsText = "(" + strings.Join(c.targets, ", ") + ")"
		}
		reasonWidth := max(40, s.width-len(targetsText)-numberWidth-2-marginWidth)
		text := fmt.Sprintf("%*d  %s", numberWidth, c.count, textfmt.SanitizeLine(c.reason, reasonWidth))
		return s.appendExplanation(text, targetsText)
	})
	s.writeSection(title, lines, len(lines))
}

func (s *summaryWriter) writeFlakyTests() {
	lines := lists.Map(s.filterByOutcome(report.Flaky), func(result *report.Result) string {
		label := s.formatTestLabel(result.Package, result.Test)
		return s.appendExplanation(label, "on "+result.Target+": "+result.Reason)
	})
	s.writeSection(color.YellowString("Flaky"), lines, maxFlakyTests)
}

func (s *summaryWriter) writeSlowestTests() {
	slowResults := lists.Filter(s.Results, func(result *report.Result) bool {
		return result.Seconds >= slowThresholdSeconds && result.IsTopLevel()
	})
	slices.SortStableFunc(slowResults, func(a, b *report.Result) int { return cmp.Compare(b.Seconds, a.Seconds) })
	var lines []string
	var listedTests []report.TestKey
	for _, result := range slowResults {
		if len(listedTests) < maxSlowestTests && !slices.Contains(listedTests, result.TestKey()) {
			listedTests = append(listedTests, result.TestKey())
			label := s.formatTestLabel(result.Package, result.Test)
			line := fmt.Sprintf("%6s  %s", textfmt.FormatSeconds(result.Seconds), label)
			lines = append(lines, s.appendExplanation(line, "on "+result.Target))
		}
	}
	s.writeSection(textfmt.FormatBold("Slowest"), lines, maxSlowestTests)
}

func (s *summaryWriter) writeDevices() {
	var lines []string
	utilizations := s.computeDeviceUtilization()
	hasMultipleHosts := slices.ContainsFunc(utilizations, func(utilization *deviceUtilization) bool {
		return utilization.host != utilizations[0].host
	})
	names := make([]string, len(utilizations))
	for i, utilization := range utilizations {
		names[i] = textfmt.SanitizeLine(report.AbbreviateDeviceID(utilization.id), 80)
		if hasMultipleHosts {
			names[i] = textfmt.SanitizeLine(utilization.host, 80) + " " + names[i]
		}
	}
	width := textfmt.ComputeMaxWidth(names)
	for i, utilization := range utilizations {
		processCountText := textfmt.FormatCount(utilization.processCount, "process")
		line := fmt.Sprintf("%-*s  busy %.0f%%, %s",
			width, names[i], utilization.computeBusyPercent(), processCountText)
		if utilization.peakBytes > 0 {
			line += ", peak " + bytesize.Format(utilization.peakBytes)
		}
		if utilization.failureReason != "" {
			line += ", " + color.RedString("hardware failed: %s", textfmt.SanitizeLine(utilization.failureReason, 200))
		}
		lines = append(lines, line)
	}
	s.writeSection(textfmt.FormatBold("Devices"), lines, maxDevices)
}

// writeBenchmarks indents the rows, so that benchstat does not parse them as results.
func (s *summaryWriter) writeBenchmarks() {
	table := s.buildBenchmarkTable()
	if table == nil {
		return
	}
	var text strings.Builder
	tabWriter := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	for i, cells := range table {
		if i > 0 {
			cells[0] = "  " + cells[0]
		}
		_, _ = fmt.Fprintln(tabWriter, strings.Join(cells, "\t"))
	}
	_ = tabWriter.Flush()
	heading, rows, _ := strings.Cut(text.String(), "\n")
	s.writeLine("\n", textfmt.FormatBold(heading))
	for line := range strings.Lines(rows) {
		s.writeLine(strings.TrimRight(line, " \n"))
	}
}

var outcomeColors = map[report.Outcome]color.Attribute{
	report.Pass:    color.FgGreen,
	report.Fail:    color.FgRed,
	report.NotRun:  color.FgRed,
	report.Skip:    color.FgYellow,
	report.Flaky:   color.FgYellow,
	report.XFail:   color.FgYellow,
	allowedFailure: color.FgYellow,
}

func (s *summaryWriter) writeTargetStats() {
	allStats := s.computeTargetStats()
	names := []string{"target"}
	for _, target := range s.Targets {
		if target.IsSelected {
			names = append(names, target.Name)
		}
	}
	padName := func(name string) string {
		return fmt.Sprintf("%-*s", textfmt.ComputeMaxWidth(names), textfmt.SanitizeLine(name, textfmt.MaxTargetWidth))
	}
	header := padName("target")
	for _, outcome := range selectOutcomeColumns(allStats) {
		header += fmt.Sprintf(" %7s", outcome)
	}
	s.writeLine("\n", textfmt.FormatFaint(header+fmt.Sprintf(" %8s", "time")))
	for _, stats := range allStats {
		line := padName(stats.name)
		for _, outcome := range selectOutcomeColumns(allStats) {
			textColor := color.New(outcomeColors[outcome])
			if stats.counts[outcome] == 0 {
				textColor = color.New(color.Faint)
			}
			line += textColor.Sprintf(" %7d", stats.counts[outcome])
		}
		line += fmt.Sprintf(" %8s", textfmt.FormatSeconds(stats.seconds))
		if len(stats.sharingTargets) > 0 {
			sharingTargets := textfmt.SanitizeLine(strings.Join(stats.sharingTargets, ", "), textfmt.MaxReasonWidth)
			line += textfmt.FormatFaint("  ran once for " + sharingTargets)
		} else if s.Target(stats.name).AllowFailure {
			line += textfmt.FormatFaint("  may fail")
		}
		s.writeLine(line)
	}
	for _, target := range s.Targets {
		if !target.IsMissing {
			continue
		}
		reason := target.Reason
		if target.IsDropped {
			// The banner has already named the header or library.
			reason = "its build lacks a C header or library"
		}
		reason = textfmt.SanitizeLine(reason, textfmt.MaxReasonWidth)
		s.writeLine(padName(target.Name), " ", color.RedString("unavailable: %s", reason))
	}
}

func (s *summaryWriter) writeVerdict() {
	s.writeLine()
	if c := s.Coverage; c != nil && c.StatementCount > 0 {
		s.writeLine(c.String())
	}
	for _, line := range s.summarizeComparisons() {
		s.writeLine(textfmt.SanitizeLine(line, textfmt.MaxMessageWidth))
	}
	for _, note := range s.listNotes() {
		s.writeLine(color.YellowString("note: "), textfmt.SanitizeLine(note, textfmt.MaxMessageWidth))
	}
	for _, problem := range s.Errors {
		s.writeLine(color.RedString("error: "), textfmt.SanitizeLine(problem, textfmt.MaxMessageWidth))
	}
	for _, name := range lists.Filter(s.ListUnusedTargets(), s.FailsForUnusedDevice) {
		name = textfmt.SanitizeLine(name, textfmt.MaxTargetWidth)
		s.writeLine(color.RedString("error: "), name, ": ", unusedDeviceMessage, " (--strict)")
	}
	verdictLabel, details := s.formatHeadline()
	textColor := color.New(color.Bold, color.FgRed)
	if s.OK {
		textColor = color.New(color.Bold, color.FgGreen)
	}
	s.writeLine(textColor.Sprint(verdictLabel), " ", details)
}
