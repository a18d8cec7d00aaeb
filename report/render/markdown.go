package render

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/textfmt"
	"github.com/gpurun/gpurun/report"
)

// Limits on each table and on the failure list, because GitHub rejects a step summary over 1 MiB.
const (
	maxMarkdownRows          = 200
	maxMarkdownFailureGroups = 20
)

var outcomeLabels = map[report.Outcome]string{
	report.Pass:   "✅ pass",
	report.Fail:   "❌ fail",
	report.Skip:   "➖ skip",
	report.XFail:  "☑️ xfail",
	report.Flaky:  "⚠️ flaky",
	report.NotRun: "🚫 notrun",
}

// WriteStepSummary writes the results as a GitHub Actions step summary, in Markdown.
func (r *View) WriteStepSummary(w io.Writer) error {
	writer := &markdownWriter{View: r}
	verdictLabel, details := r.formatHeadline()
	fmt.Fprintf(&writer.text, "### gpurun: %s\n\n%s\n\n", verdictLabel, details)
	for _, problem := range r.listRunProblems() {
		fmt.Fprintf(&writer.text, "- ❌ %s\n", escapeMarkdown(problem.String()))
	}
	for _, note := range r.listNotes() {
		fmt.Fprintf(&writer.text, "- ⚠️ %s\n", escapeMarkdown(note))
	}
	for _, line := range r.summarizeComparisons() {
		fmt.Fprintf(&writer.text, "- %s\n", escapeMarkdown(line))
	}
	if r.Coverage != nil {
		fmt.Fprintf(&writer.text, "- %s\n", escapeMarkdown(r.Coverage.String()))
	}
	writer.writeTargetStats(r.computeTargetStats())
	writer.writeFailureGroups(r.getFailureGroups())
	writer.writeTests(r.buildTestRows(), r.ListActiveTargets())
	writer.writeReasonCounts("Skipped", extractReasons(r.listSkipsOfExecutedTests()))
	writer.writeReasonEntries("Known to fail", r.listKnownFailureEntries())
	writer.writeReasonEntries("Discarded attempts", r.listDiscardedEntries())
	writer.writeReasonEntries("Ran on no target", r.listUnexecutedEntries())
	writer.writeReasonEntries("Not compared", r.listUncomparedEntries())
	writer.writeTable(r.buildBenchmarkTable())
	_, err := io.WriteString(w, writer.text.String()+"\n")
	return err
}

type markdownWriter struct {
	text strings.Builder
	*View
}

func (m *markdownWriter) writeTableRow(cells ...string) {
	m.text.WriteString("| " + strings.Join(cells, " | ") + " |\n")
}

func (m *markdownWriter) writeTableHeader(cells ...string) {
	m.text.WriteString("\n")
	m.writeTableRow(cells...)
	m.text.WriteString(strings.Repeat("|---", len(cells)) + "|\n")
}

func (m *markdownWriter) writeTargetStats(allStats []*targetStats) {
	header := []string{"Target"}
	for _, outcome := range selectOutcomeColumns(allStats) {
		header = append(header, string(outcome))
	}
	m.writeTableHeader(append(header, "Time")...)
	for _, stats := range allStats {
		cells := []string{escapeMarkdown(stats.name)}
		for _, outcome := range selectOutcomeColumns(allStats) {
			cells = append(cells, strconv.Itoa(stats.counts[outcome]))
		}
		m.writeTableRow(append(cells, textfmt.FormatSeconds(stats.seconds))...)
	}
}

func (m *markdownWriter) writeFailureGroups(groups []*failureGroup) {
	for _, group := range groups[:min(len(groups), maxMarkdownFailureGroups)] {
		heading := escapeMarkdown(m.formatGroupTitle(group)) + " " + escapeMarkdown(m.describeFailingTargets(group))
		fmt.Fprintf(&m.text, "\n#### %s\n\n%s", heading, formatCodeBlock(m.formatGroupMessage(group)))
	}
	if len(groups) > maxMarkdownFailureGroups {
		fmt.Fprintf(&m.text, "\nThe first %d of %d failure groups.\n", maxMarkdownFailureGroups, len(groups))
	}
}

func (m *markdownWriter) writeTests(rows []*testRow, targets []string) {
	header := []string{"Test"}
	for _, target := range targets {
		header = append(header, escapeMarkdown(target))
	}
	m.writeTableHeader(header...)
	for _, row := range rows[:min(len(rows), maxMarkdownRows)] {
		cells := make([]string, len(header))
		cells[0] = escapeMarkdown(m.formatTestLabel(row.Package, row.Test))
		for _, result := range row.results {
			if column := slices.Index(targets, result.Target); column >= 0 {
				cells[1+column] = outcomeLabels[result.Outcome]
				if m.isPropagated[result] {
					cells[1+column] = "see its subtests"
				} else if rateText := result.FormatFailureRate(); rateText != "" {
					cells[1+column] = "❌ " + rateText
				}
			}
		}
		m.writeTableRow(cells...)
	}
	if len(rows) > maxMarkdownRows {
		fmt.Fprintf(&m.text, "\nThe %d most severe of %d tests.\n", maxMarkdownRows, len(rows))
	}
}

func (m *markdownWriter) writeReasonEntries(title string, entries []reasonEntry) {
	table := textTable{{title, "Reason"}}
	for _, entry := range entries {
		table = append(table, []string{entry.label, entry.reason})
	}
	m.writeTable(table)
}

func (m *markdownWriter) writeReasonCounts(title string, entries []reasonEntry) {
	table := textTable{{title, "Reason", "Targets"}}
	for _, c := range countReasons(entries) {
		table = append(table, []string{strconv.Itoa(c.count), c.reason, strings.Join(c.targets, ", ")})
	}
	m.writeTable(table)
}

// writeTable writes table, unless it has only a header.
func (m *markdownWriter) writeTable(table textTable) {
	if len(table) < 2 {
		return
	}
	m.writeTableHeader(lists.Map(table[0], escapeMarkdown)...)
	rows := table[1:]
	for _, cells := range rows[:min(len(rows), maxMarkdownRows)] {
		m.writeTableRow(lists.Map(cells, escapeMarkdown)...)
	}
	if len(rows) > maxMarkdownRows {
		fmt.Fprintf(&m.text, "\nThe first %d of %d.\n", maxMarkdownRows, len(rows))
	}
}

// escapeMarkdown returns text on one line, with every Markdown metacharacter replaced by a character reference.
func escapeMarkdown(text string) string {
	var escapedText strings.Builder
	for _, r := range textfmt.SanitizeLine(text, textfmt.MaxNameWidth) {
		if strings.ContainsRune("\\`*_[]<>|&~!#$@:\"'", r) {
			fmt.Fprintf(&escapedText, "&#%d;", r)
		} else {
			escapedText.WriteRune(r)
		}
	}
	return escapedText.String()
}

// formatCodeBlock returns text as an indented code block. Unlike a fence, indentation is safe for any content. It also
// needs no escaping, so GitHub can still recognize and mask secrets.
func formatCodeBlock(text string) string {
	const indent = "    "
	return indent + strings.ReplaceAll(textfmt.SanitizeText(text), "\n", "\n"+indent) + "\n"
}
