package render

import (
	"cmp"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/textfmt"
	"github.com/gpurun/gpurun/report"
)

//go:embed page
var htmlAssets embed.FS

// concatAssets concatenates the embedded files in names and removes carriage returns. A Windows checkout may have added
// those, and a browser normalizes line endings before it verifies the script's hash.
func concatAssets(names ...string) string {
	var text strings.Builder
	for _, name := range names {
		content, _ := htmlAssets.ReadFile("page/" + name)
		text.WriteString(strings.ReplaceAll(string(content), "\r", ""))
	}
	return text.String()
}

// htmlData is the input of the HTML report's script.
type htmlData struct {
	Passed       bool      `json:"passed"`
	VerdictLabel string    `json:"word"`
	Details      string    `json:"details"`
	StartTime    time.Time `json:"started,omitzero"`
	Problems     []string  `json:"problems"`
	Notes        []string  `json:"notes"`
	Statistics   []string  `json:"facts"`
	// Totals holds the headline's counts by outcome, plus the keys "nowhere" (unexecuted tests) and "uncompared".
	Totals     map[report.Outcome]int `json:"totals"`
	Cards      []targetCard           `json:"cards"`
	Columns    []string               `json:"columns"`
	Hosts      []report.Host          `json:"hosts"`
	Processes  []timelineProcess      `json:"processes"`
	Benchmarks textTable              `json:"benchmarks"`
	resultMatrix
}

// A targetCard summarizes one target, or the shared runs.
type targetCard struct {
	Name    string                 `json:"name"`
	Counts  map[report.Outcome]int `json:"counts"`
	Seconds float64                `json:"seconds"`
	Lines   []string               `json:"lines"`
	// UnavailableReason explains why the target did not run, and Fix how to correct that. IsMissing is true if the
	// target was required.
	UnavailableReason string `json:"trouble,omitempty"`
	Fix               string `json:"fix,omitempty"`
	IsMissing         bool   `json:"missing,omitempty"`
}

type timelineProcess struct {
	report.Process
	Label string `json:"label"`
	// OffsetSeconds is relative to the start of the run, which in a merge is the earliest report's.
	OffsetSeconds float64 `json:"offset"`
	// HasValueMismatch is true if a test failed because of values that it recorded in this process.
	HasValueMismatch bool `json:"values_differ,omitempty"`
}

// WriteHTML writes a self-contained HTML report, which needs no other file and no network access.
func (r *View) WriteHTML(w io.Writer) error {
	script := concatAssets("common.js", "header.js", "detail.js", "matrix.js", "timeaxis.js", "timeline.js",
		"sections.js", "navigation.js")
	hash := sha256.Sum256([]byte(script))
	template := strings.NewReplacer(
		"{{style}}", concatAssets("page.css"),
		"{{script}}", script,
		"{{hash}}", base64.StdEncoding.EncodeToString(hash[:]),
	).Replace(concatAssets("page.html"))
	prefix, suffix, _ := strings.Cut(template, "{{data}}")
	if _, err := io.WriteString(w, prefix); err != nil {
		return err
	}
	// encoding/json escapes < and >, so no string can close the script element. The Content-Security-Policy also
	// permits only the embedded script.
	if err := json.NewEncoder(w).Encode(r.buildHTMLData()); err != nil {
		return err
	}
	_, err := io.WriteString(w, suffix)
	return err
}

func (r *View) buildHTMLData() htmlData {
	data := htmlData{
		Passed: r.Verdict() == report.Passed, Problems: lists.Map(r.listRunProblems(), runProblem.String),
		Notes: r.listNotes(), Statistics: r.summarizeComparisons(), Totals: r.countOutcomes(),
		Cards:   r.buildTargetCards(),
		Columns: r.ListActiveTargets(), Hosts: r.Hosts, Benchmarks: r.buildBenchmarkTable(),
		resultMatrix: r.buildResultMatrix(),
		StartTime:    r.StartTime, Processes: r.buildTimelineProcesses(),
	}
	data.VerdictLabel, data.Details = r.formatHeadline()
	data.Totals["nowhere"] = len(r.unexecutedTests)
	data.Totals["uncompared"] = len(r.uncomparedSets)
	if r.Coverage != nil {
		data.Statistics = append(data.Statistics, r.Coverage.String())
	}
	return data
}

func (r *View) buildTimelineProcesses() []timelineProcess {
	processes := lists.Map(r.Processes, func(process report.Process) timelineProcess {
		if boilerplatePattern.MatchString(process.Output) {
			process.Output = ""
		}
		process.Output = textfmt.SanitizeFileOutput(process.Output)
		label := cmp.Or(r.packages[process.Package].Dir, process.Package)
		return timelineProcess{
			Process: process, Label: label, OffsetSeconds: process.StartTime.Sub(r.StartTime).Seconds(),
		}
	})
	// A test can fail after its process has passed, because its values are compared later, possibly in a merge.
	markFailed := func(attempt report.Attempt) {
		if index := attempt.ProcessIndex; index >= 0 && index < len(processes) {
			processes[index].Failed = true
			processes[index].HasValueMismatch = processes[index].HasValueMismatch || attempt.HasValueMismatch()
		}
	}
	for _, result := range r.Results {
		if result.Outcome != report.Fail || r.isPropagated[result] {
			continue
		}
		markFailed(result.DecidingAttempt())
		for _, attempt := range result.Attempts {
			if attempt.HasValueMismatch() {
				markFailed(attempt)
			}
		}
	}
	return processes
}

func (r *View) buildTargetCards() []targetCard {
	var cards []targetCard
	for _, stats := range r.computeTargetStats() {
		card := targetCard{Name: stats.name, Counts: stats.counts, Seconds: stats.seconds}
		if len(stats.sharingTargets) > 0 {
			card.Lines = []string{"ran once for " + strings.Join(stats.sharingTargets, ", ")}
			cards = append(cards, card)
			continue
		}
		target := r.Target(stats.name)
		card.Lines = []string{r.describeHardware(target)}
		if len(target.Tags) > 0 {
			card.Lines = append(card.Lines, "-tags "+strings.Join(target.Tags, ","))
		}
		cards = append(cards, card)
	}
	for _, target := range r.Targets {
		if !target.IsMissing && (target.IsActive() || !target.IsUsed) {
			continue
		}
		// In a merge, a target can have run on one host and be missing on another.
		index := slices.IndexFunc(cards, func(card targetCard) bool { return card.Name == target.Name })
		if index < 0 {
			index = len(cards)
			cards = append(cards, targetCard{Name: target.Name})
		}
		cards[index].UnavailableReason = fmt.Sprint("did not run: ", target.Reason)
		cards[index].Fix = target.Fix
		cards[index].IsMissing = target.IsMissing
	}
	return cards
}
