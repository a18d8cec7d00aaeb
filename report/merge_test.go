package report

import (
	"fmt"
	"reflect"
	"testing"
	"time"
)

var testStartTime = time.Date(2025, time.March, 1, 12, 0, 0, 0, time.UTC)

func assertEqual[T any](t *testing.T, description string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", description, got, want)
	}
}

// newNamedReport returns a report whose host is called name and whose only target is cpu.
func newNamedReport(name string, results ...*Result) NamedReport {
	return NamedReport{Name: name + ".json", Report: &Report{
		StartTime: testStartTime,
		Hosts:     []Host{{Name: name, StartTime: testStartTime}},
		Targets:   []Target{{Name: "cpu", Backend: "cpu", IsSelected: true, IsAvailable: true}},
		Results:   results,
	}}
}

func newShardReport(name string, index, shardCount int, planDigest string) NamedReport {
	shardReport := newNamedReport(name)
	shardReport.Hosts[0].Shard = &Shard{Index: index, Count: shardCount, PlanDigest: planDigest}
	return shardReport
}

func newResult(target, test string, outcome Outcome) *Result {
	attempts := []Attempt{{Outcome: outcome}}
	return &Result{Target: target, Package: "m/p", Test: test, Outcome: outcome, Attempts: attempts}
}

func TestMergeValidatesShards(t *testing.T) {
	const mismatchFormat = "mismatched shards: %s was partitioned with different source code, targets, " +
		"timings or shard count than the other reports; its shard %s is missing"
	for _, c := range []struct {
		name    string
		reports []NamedReport
		want    []string
	}{
		{
			name:    "complete, in any order",
			reports: []NamedReport{newShardReport("b", 2, 2, "x"), newShardReport("a", 1, 2, "x")},
		},
		{
			name: "two complete partitions and an unsharded run",
			reports: []NamedReport{
				newShardReport("a", 1, 2, "x"), newShardReport("b", 1, 1, "y"), newShardReport("c", 2, 2, "x"),
				newNamedReport("d"),
			},
		},
		{
			name:    "missing shard",
			reports: []NamedReport{newShardReport("b", 2, 3, "x")},
			want:    []string{"shard 1, 3 of 3 is missing"},
		},
		{
			name: "duplicate shard",
			reports: []NamedReport{
				newShardReport("a", 1, 2, "x"), newShardReport("b", 1, 2, "x"), newShardReport("c", 2, 2, "x"),
			},
			want: []string{"shard 1/2 is duplicated: a.json and b.json"},
		},
		{
			name:    "different plan digest",
			reports: []NamedReport{newShardReport("a", 1, 2, "x"), newShardReport("b", 2, 2, "y")},
			want: []string{
				fmt.Sprintf(mismatchFormat, "a.json", "2 of 2"),
				fmt.Sprintf(mismatchFormat, "b.json", "1 of 2"),
			},
		},
		{
			name:    "different shard count",
			reports: []NamedReport{newShardReport("a", 1, 2, "x"), newShardReport("b", 2, 3, "x")},
			want: []string{
				fmt.Sprintf(mismatchFormat, "a.json", "2 of 2"),
				fmt.Sprintf(mismatchFormat, "b.json", "1, 3 of 3"),
			},
		},
		{
			name:    "duplicate unsharded run",
			reports: []NamedReport{newNamedReport("a"), {Name: "copy.json", Report: newNamedReport("a").Report}},
			want:    []string{"a.json and copy.json contain the same run"},
		},
	} {
		mergedReport := Merge(c.reports)
		mergedReport.Finalize()
		assertEqual(t, c.name, mergedReport.Errors, c.want)
		assertEqual(t, c.name+": OK", mergedReport.OK, c.want == nil)
	}
}

func TestMergeKeepsMostSevereOutcome(t *testing.T) {
	outcomesBySeverity := []Outcome{Fail, NotRun, Flaky, XFail, Pass, Skip}
	for i, firstOutcome := range outcomesBySeverity {
		for j, secondOutcome := range outcomesBySeverity {
			a := newResult("cpu", "TestA", firstOutcome)
			a.Reason = string(firstOutcome)
			b := newResult("cpu", "TestA", secondOutcome)
			b.Reason = string(secondOutcome)
			mergedReport := Merge([]NamedReport{newNamedReport("a", a), newNamedReport("b", b)})
			wantOutcome := outcomesBySeverity[min(i, j)]
			want := newResult("cpu", "TestA", wantOutcome)
			want.Reason = string(wantOutcome)
			want.Attempts = []Attempt{{Outcome: firstOutcome}, {Outcome: secondOutcome, HostIndex: 1}}
			assertEqual(t, fmt.Sprint(firstOutcome, " and ", secondOutcome), mergedReport.Results, []*Result{want})
		}
	}
}

func TestMergeOffsetsHostAndProcessIndexes(t *testing.T) {
	a := newNamedReport("a", newResult("cpu", "TestA", Pass))
	a.Processes = []Process{{ExitStatus: "a0"}, {ExitStatus: "a1"}}
	// Report b is itself the merge of two hosts.
	b := newNamedReport("b", newResult("cpu", "TestB", Pass))
	b.Hosts = append(b.Hosts, Host{Name: "c"})
	b.Processes = []Process{{ExitStatus: "b0"}, {ExitStatus: "c0", HostIndex: 1}}
	b.Results[0].Attempts = []Attempt{
		{HostIndex: 0, ProcessIndex: 0}, {HostIndex: 1, ProcessIndex: 1}, {HostIndex: 0, ProcessIndex: -1},
	}

	mergedReport := Merge([]NamedReport{a, b})
	assertEqual(t, "last host name", mergedReport.Hosts[2].Name, "c")
	assertEqual(t, "processes", mergedReport.Processes,
		[]Process{
			{ExitStatus: "a0"}, {ExitStatus: "a1"}, {ExitStatus: "b0", HostIndex: 1}, {ExitStatus: "c0", HostIndex: 2},
		})
	assertEqual(t, "attempts of report a", mergedReport.Results[0].Attempts, []Attempt{{Outcome: Pass}})
	assertEqual(t, "attempts of report b", mergedReport.Results[1].Attempts,
		[]Attempt{{HostIndex: 1, ProcessIndex: 2}, {HostIndex: 2, ProcessIndex: 3}, {HostIndex: 1, ProcessIndex: -1}})
}

func TestMergeKeepsOnlyExcludedTestsWithoutResults(t *testing.T) {
	macOnlyTest := ExcludedTest{Package: "m/p", Test: "TestMetal"}
	unbuiltTest := ExcludedTest{Package: "m/p", Test: "TestHIP"}
	otherPackageTest := ExcludedTest{Package: "m/q", Test: "TestMetal"}
	linuxReport := newNamedReport("linux")
	linuxReport.ExcludedTests = []ExcludedTest{macOnlyTest, unbuiltTest, otherPackageTest}
	macReport := newNamedReport("mac", newResult("cpu", "TestMetal", Pass))
	macReport.ExcludedTests = []ExcludedTest{unbuiltTest}
	mergedReport := Merge([]NamedReport{linuxReport, macReport})
	assertEqual(t, "excluded", mergedReport.ExcludedTests, []ExcludedTest{unbuiltTest, otherPackageTest})
}

func TestMergeCombinesRunMetadata(t *testing.T) {
	lateReport := newNamedReport("late")
	lateReport.StartTime = testStartTime.Add(10 * time.Second)
	lateReport.Seconds = 5
	lateReport.Interrupted = true
	lateReport.Errors = []string{"broken"}
	lateReport.Notes = []string{"both", "late"}
	lateReport.Coverage = &Coverage{StatementCount: 2, CoveredCount: 1}
	earlyReport := newNamedReport("early")
	earlyReport.IsStrict = true
	earlyReport.Notes = []string{"both"}

	mergedReport := Merge([]NamedReport{lateReport, earlyReport})
	assertEqual(t, "start", mergedReport.StartTime, testStartTime)
	assertEqual(t, "seconds", mergedReport.Seconds, 15)
	assertEqual(t, "interrupted and strict", mergedReport.Interrupted && mergedReport.IsStrict, true)
	assertEqual(t, "errors", mergedReport.Errors, []string{"broken"})
	assertEqual(t, "notes", mergedReport.Notes, []string{"both", "late"})
	assertEqual(t, "coverage", mergedReport.Coverage, nil)
}

func TestMergeCombinesTargetRecords(t *testing.T) {
	activeTarget := Target{
		IsSelected: true, IsAvailable: true, IsUsed: true, IsAutomatic: true, SelectionReason: "it is used",
	}
	unavailableTarget := Target{Reason: "no driver", SelectionReason: "it has no device"}
	missingTarget := Target{
		IsSelected: true, IsMissing: true, Reason: "broken driver", Fix: "reboot", SelectionReason: "it was named",
	}
	droppedTarget := Target{
		IsDropped: true, IsUsed: true, IsAutomatic: true, Reason: "no cl.h", SelectionReason: "it is used",
	}
	unmaskedTarget := Target{IsSelected: true, IsAvailable: true, IsAutomatic: true}
	maskedTarget := Target{IsSelected: true, IsAvailable: true, IsAutomatic: true, HiddenBackends: []string{"cuda"}}
	explicitTarget := Target{IsSelected: true, IsAvailable: true}
	explicitMaskedTarget := Target{IsSelected: true, IsAvailable: true, HiddenBackends: maskedTarget.HiddenBackends}
	partlyMissingTarget := missingTarget
	partlyMissingTarget.IsAvailable = true
	partlyMissingTarget.IsUsed = true
	for _, c := range []struct {
		name       string
		a, b, want Target
	}{
		{name: "active and unavailable", a: activeTarget, b: unavailableTarget, want: activeTarget},
		{name: "active and missing", a: activeTarget, b: missingTarget, want: partlyMissingTarget},
		{name: "active and dropped", a: activeTarget, b: droppedTarget, want: activeTarget},
		{name: "dropped and unavailable", a: droppedTarget, b: unavailableTarget, want: droppedTarget},
		{name: "dropped and unselected", a: droppedTarget, b: Target{IsAvailable: true}, want: droppedTarget},
		{name: "both automatic", a: maskedTarget, b: unmaskedTarget, want: maskedTarget},
		{name: "automatic and unselected", a: maskedTarget, b: Target{IsAvailable: true}, want: maskedTarget},
		{name: "automatic and explicit", a: maskedTarget, b: explicitTarget, want: explicitMaskedTarget},
	} {
		assertEqual(t, c.name, mergeTargetPair(c.a, c.b).Targets, []Target{c.want})
		assertEqual(t, c.name+", reversed", mergeTargetPair(c.b, c.a).Targets, []Target{c.want})
	}
}

func mergeTargetPair(firstTarget, secondTarget Target) *Report {
	a := newNamedReport("a")
	a.Targets = []Target{firstTarget}
	b := newNamedReport("b")
	b.Targets = []Target{secondTarget}
	return Merge([]NamedReport{a, b})
}

func TestMergeListsEveryTargetAndDevice(t *testing.T) {
	mergedReport := mergeTargetPair(Target{Name: "cuda"}, Target{Name: "metal"})
	assertEqual(t, "targets", mergedReport.Targets, []Target{{Name: "cuda"}, {Name: "metal"}})
	mergedReport = mergeTargetPair(Target{Devices: []string{"0", "1"}}, Target{Devices: []string{"1", "2"}})
	assertEqual(t, "devices", mergedReport.Targets[0].Devices, []string{"0", "1", "2"})
}

func TestMergeAddsNoteForPartiallyDroppedTarget(t *testing.T) {
	activeTarget := Target{Name: "opencl", IsSelected: true, IsAvailable: true, IsAutomatic: true}
	droppedTarget := Target{Name: "opencl", IsDropped: true, IsUsed: true, IsAutomatic: true, Reason: "no cl.h"}
	assertEqual(t, "dropped in one report", mergeTargetPair(activeTarget, droppedTarget).Notes,
		[]string{"opencl was unavailable in b.json: no cl.h"})
	assertEqual(t, "dropped in both reports", mergeTargetPair(droppedTarget, droppedTarget).Notes, nil)
}
