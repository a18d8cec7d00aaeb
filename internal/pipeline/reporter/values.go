package reporter

// This file handles the packages that may call gputest.Agree. A value mismatch changes a result after its process has
// exited, so the results of such a package are sent only after the reference target has run it too.

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/compare/agree"
	"github.com/gpurun/gpurun/internal/compare/values"
	"github.com/gpurun/gpurun/internal/pipeline/plan"
	"github.com/gpurun/gpurun/report"
)

// compareWhenReady is called when a unit ends. If the package's reference unit has ended, it compares and finalizes
// each unit of the package that awaits it.
func (r *Reporter) compareWhenReady(endedRecord *unitRecord) {
	r.attachValues(endedRecord)
	endedRecord.awaitsReference = true
	reference := endedRecord.unit.ReferenceUnit
	var referenceResults []*report.Result
	if reference != nil {
		if !r.units[reference].hasEnded {
			return
		}
		referenceResults = r.units[reference].listResults(reference)
	}
	for _, u := range r.plan.Units {
		record := r.units[u]
		if !record.awaitsReference || u.Package.Path != endedRecord.unit.Package.Path {
			continue
		}
		record.awaitsReference = false
		if u.IsCompared {
			r.compareUnit(record, referenceResults)
		}
		r.finalizeUnit(record)
	}
}

func (r *Reporter) compareUnit(record *unitRecord, referenceResults []*report.Result) {
	addedOutput := r.compareValues(slices.Concat(record.listResults(record.unit), referenceResults))
	for _, test := range record.deferredTests {
		for _, result := range record.results[test] {
			if text := addedOutput[result]; text != "" {
				r.sendUnitEvent(record, report.Event{Kind: report.Output, Test: result.Test, Text: []byte(text)})
			}
		}
		r.sendResults(record, record.results[test])
	}
}

func (r *Reporter) compareValues(results []*report.Result) map[*report.Result]string {
	addedOutput, err := agree.CompareResults(r.report, results)
	if err != nil {
		r.addError(err.Error())
	}
	return addedOutput
}

// attachValues adds each recorded value set to the attempt that produced it. A test that was rerun only to reproduce
// another test's failure has no attempt in that process, and its values are discarded.
func (r *Reporter) attachValues(record *unitRecord) {
	if len(record.values) == 0 {
		return
	}
	type attemptKey struct {
		processIndex int
		test         string
	}
	results := record.listResults(record.unit)
	attempts := map[attemptKey]*report.Attempt{}
	topLevelTestsByProcess := map[int][]string{}
	for _, result := range results {
		for i := range result.Attempts {
			attempt := &result.Attempts[i]
			attempts[attemptKey{attempt.ProcessIndex, result.Test}] = attempt
			// Two names suffice to tell whether the process ran one top-level test or several.
			if tests := topLevelTestsByProcess[attempt.ProcessIndex]; result.IsTopLevel() && len(tests) < 2 {
				topLevelTestsByProcess[attempt.ProcessIndex] = lists.AppendUnique(tests, result.Test)
			}
		}
	}
	declaresTest := record.unit.Package.NewTestLookup()
	for processIndex, entries := range record.values {
		topLevelTests := topLevelTestsByProcess[processIndex]
		for _, entry := range entries {
			attempt := attempts[attemptKey{processIndex, entry.Test}]
			topLevelName, _, _ := strings.Cut(entry.Test, "/")
			if !declaresTest(topLevelName) && len(topLevelTests) > 0 {
				// A framework such as Ginkgo uses its own test names, and runs them all within one Go test.
				if len(topLevelTests) > 1 {
					r.addError(formatUnknownTestError(record.unit, entry))
					continue
				}
				attempt = attempts[attemptKey{processIndex, topLevelTests[0]}]
				entry.Name = entry.Test + ": " + entry.Name
			}
			if attempt != nil {
				attempt.Values = append(attempt.Values, &report.ValueSet{Set: entry.Set, DataLocation: entry.Location})
			}
		}
	}
	clear(record.values)
	for _, result := range results {
		agree.DropUnusableValues(result)
	}
}

func formatUnknownTestError(u *plan.Unit, entry values.Entry) string {
	return fmt.Sprintf("%s called gputest.Agree for %q, which is not the name of a Go test; use --isolate, "+
		"so that each process runs one test to which the values are attributed", u.Package.Path, entry.Test)
}

// releaseValues deletes the value files of a round. If retainsValues is true, it keeps those that a merge could need.
func (o Outcome) releaseValues(retainsValues bool) {
	isReferenced := map[string]bool{}
	for _, v := range report.AllValueSets(o.Report.Results...) {
		if !retainsValues {
			v.DataLocation = values.Location{}
		}
		isReferenced[v.DataLocation.File] = true
	}
	for file := range o.valueFiles {
		if !isReferenced[file] {
			_ = os.Remove(file)
		}
	}
}
