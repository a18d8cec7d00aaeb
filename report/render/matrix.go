package render

// This file builds the HTML report's matrix of tests by target.

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/textfmt"
	"github.com/gpurun/gpurun/report"
)

// A resultMatrix uses one-letter JSON keys and interned packages and locations, because it may have 100,000 rows.
type resultMatrix struct {
	Packages []string `json:"packages"`
	// Locations holds the distinct descriptions of an attempt's host, shard and devices.
	Locations []string    `json:"places"`
	Rows      []matrixRow `json:"rows"`
}

type matrixRow struct {
	PackageIndex int    `json:"p"`
	Test         string `json:"t"`
	// Cells has one element per active target, which is nil if the test has no result on it.
	Cells            []*matrixCell `json:"c"`
	UnexecutedReason string        `json:"n,omitempty"`
	RerunCommands    string        `json:"x,omitempty"`
}

type matrixCell struct {
	// Outcome is the value of classifyResult. IsPropagated is true if it only repeats a subtest's, and is not counted.
	Outcome             report.Outcome  `json:"o"`
	IsPropagated        bool            `json:"e,omitempty"`
	Seconds             float64         `json:"s,omitempty"`
	Reason              string          `json:"r,omitempty"`
	IsShared            bool            `json:"h,omitempty"`
	HasUncomparedValues bool            `json:"u,omitempty"`
	LocationIndexes     []int           `json:"w,omitempty"`
	Attempts            []matrixAttempt `json:"a,omitempty"`
}

type matrixAttempt struct {
	Outcome       report.Outcome `json:"outcome"`
	Ignored       bool           `json:"discounted,omitempty"`
	Reason        string         `json:"reason,omitempty"`
	LocationIndex int            `json:"place"`
	Details       []string       `json:"facts,omitempty"`
	Output        string         `json:"output,omitempty"`
}

// A stringTable assigns consecutive indexes to distinct strings.
type stringTable struct {
	entries []string
	indexes map[string]int
}

func (t *stringTable) intern(text string) int {
	index, found := t.indexes[text]
	if !found {
		index = len(t.entries)
		t.indexes[text] = index
		t.entries = append(t.entries, text)
	}
	return index
}

func (r *View) buildResultMatrix() resultMatrix {
	packages := &stringTable{indexes: map[string]int{}}
	locations := &stringTable{indexes: map[string]int{}}
	locationByProcess := map[[2]int]int{}
	internLocation := func(attempt report.Attempt) int {
		key := [2]int{attempt.HostIndex, attempt.ProcessIndex}
		if _, found := locationByProcess[key]; !found {
			locationByProcess[key] = locations.intern(r.describeLocation(attempt))
		}
		return locationByProcess[key]
	}
	unexecutedReasons := map[report.TestKey]string{}
	for _, test := range r.unexecutedTests {
		unexecutedReasons[test.TestKey()] = test.Reason
	}
	targets := r.ListActiveTargets()
	rows := lists.Map(r.buildTestRows(), func(row *testRow) matrixRow {
		encodedRow := matrixRow{
			PackageIndex: packages.intern(cmp.Or(r.packages[row.Package].Dir, row.Package)), Test: row.Test,
			Cells: make([]*matrixCell, len(targets)), UnexecutedReason: unexecutedReasons[row.TestKey],
		}
		failures := lists.Filter(row.results, func(result *report.Result) bool { return result.Outcome == report.Fail })
		encodedRow.RerunCommands = strings.Join(r.FormatRerunCommands(failures, r.packages[row.Package]), "\n")
		for _, result := range row.results {
			if column := slices.Index(targets, result.Target); column >= 0 {
				encodedRow.Cells[column] = r.buildCell(result, internLocation)
			}
		}
		return encodedRow
	})
	return resultMatrix{Packages: packages.entries, Locations: locations.entries, Rows: rows}
}

func (r *View) describeLocation(attempt report.Attempt) string {
	host := r.Host(attempt.HostIndex)
	parts := []string{host.Name}
	if host.Shard != nil {
		parts = append(parts, fmt.Sprintf("shard %d/%d", host.Shard.Index, host.Shard.Count))
	}
	for _, id := range attempt.Devices {
		device, _ := lists.Find(host.Devices, func(d report.Device) bool { return d.ID == id })
		parts = append(parts, strings.TrimSpace(device.Name+" "+report.AbbreviateDeviceID(id)))
	}
	return strings.Join(parts, ", ")
}

// buildCell includes the attempts of result only if there are several, or if they have output or details.
func (r *View) buildCell(result *report.Result, internLocation func(report.Attempt) int) *matrixCell {
	cell := &matrixCell{
		Outcome: r.classifyResult(result), IsPropagated: r.isPropagated[result], Seconds: result.Seconds,
		Reason: result.FormatExplanation(), IsShared: result.IsShared,
	}
	for _, attempt := range result.Attempts {
		encodedAttempt := matrixAttempt{
			Outcome: attempt.Outcome, Ignored: attempt.Ignored, Reason: attempt.Reason,
			LocationIndex: internLocation(attempt), Details: listAttemptDetails(attempt),
		}
		cell.LocationIndexes = lists.AppendUnique(cell.LocationIndexes, encodedAttempt.LocationIndex)
		if len(result.Attempts) > 1 || attempt.Output != "" || len(encodedAttempt.Details) > 0 {
			encodedAttempt.Output = textfmt.SanitizeFileOutput(attempt.Output)
			cell.Attempts = append(cell.Attempts, encodedAttempt)
		}
		isUncompared := func(v *report.ValueSet) bool { return v.NotComparedReason != "" }
		cell.HasUncomparedValues = cell.HasUncomparedValues || slices.ContainsFunc(attempt.Values, isUncompared)
	}
	return cell
}

func listAttemptDetails(attempt report.Attempt) []string {
	var details []string
	for name, value := range attempt.Attributes {
		details = append(details, name+" = "+value)
	}
	slices.Sort(details)
	// Under -count, every run repeats the same line.
	details = append(details, lists.RemoveDuplicates(lists.Map(attempt.Values, func(v *report.ValueSet) string {
		return v.Name + ": " + describeValueSet(v)
	}))...)
	if attempt.LogPath != "" {
		details = append(details, "full log: "+attempt.LogPath)
	}
	return details
}
