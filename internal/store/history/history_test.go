package history

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"testing"
)

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestUnfinishedRunCountsAsFailed(t *testing.T) {
	store := Open(t.TempDir(), "/project", "example.com/m")
	requireNoError(t, store.FinishRun(Result{
		Passes: map[string]Pass{"cpu a": {InputDigest: "1"}, "cpu b": {InputDigest: "2"}},
	}))
	pendingFailures := []Failure{{Target: "cpu", Package: "a"}}
	requireNoError(t, store.BeginRun(Run{ID: "killed", Failures: pendingFailures}))
	h := store.Load()
	if !slices.Equal(MergeRuns(h.Runs).Failures, pendingFailures) || len(h.Passes) != 1 ||
		h.Passes["cpu b"].InputDigest != "2" {
		t.Errorf("Runs = %v, Passes = %v", h.Runs, h.Passes)
	}
}

func TestFinishRunPreservesFailuresRecordedAfterStart(t *testing.T) {
	store := Open(t.TempDir(), "/project", "example.com/m")
	unitFailure, testFailure := Failure{
		Target: "cpu", Package: "a"}, Failure{Target: "cpu", Package: "a", Test: "TestA"}
	requireNoError(t, store.BeginRun(Run{ID: "failing", Failures: []Failure{unitFailure}}))
	requireNoError(t, store.BeginRun(Run{ID: "slow", Failures: []Failure{unitFailure}}))
	requireNoError(t, store.FinishRun(Result{Run: Run{ID: "failing", Failures: []Failure{unitFailure, testFailure}}}))
	requireNoError(t, store.FinishRun(Result{
		Run: Run{ID: "slow"}, ResolvedFailures: map[string][]Failure{"failing": {unitFailure}},
		Passes: map[string]Pass{"cpu a": {}},
	}))
	h := store.Load()
	if !slices.Equal(MergeRuns(h.Runs).Failures, []Failure{unitFailure, testFailure}) || len(h.Passes) > 0 {
		t.Errorf("Runs = %v, Passes = %v", h.Runs, h.Passes)
	}
}

func TestConcurrentRunsPreserveAllFailures(t *testing.T) {
	store := Open(t.TempDir(), "/project", "example.com/m")
	const runCount = 20
	var waitGroup sync.WaitGroup
	for i := range runCount {
		waitGroup.Go(func() {
			run := Run{ID: fmt.Sprint(i), Failures: []Failure{{Target: "cpu", Package: fmt.Sprint(i)}}}
			if err := errors.Join(store.BeginRun(run), store.FinishRun(Result{Run: run})); err != nil {
				t.Error(err)
			}
		})
	}
	waitGroup.Wait()
	if got := store.CountFailures(); got != runCount {
		t.Errorf("got %d failures, want %d", got, runCount)
	}
}

func TestPartialRunPreservesOtherDurations(t *testing.T) {
	store := Open(t.TempDir(), "/project", "example.com/m")
	initialMeasurements := Measurements{TestSeconds: map[string]float64{"A": 1, "B": 2}}
	requireNoError(t, store.FinishRun(Result{Measurements: map[string]Measurements{"cpu a": initialMeasurements}}))
	requireNoError(t, store.FinishRun(Result{
		Measurements: map[string]Measurements{"cpu a": {TestSeconds: map[string]float64{"B": 3}}},
	}))
	got := store.Load().Measurements["cpu a"]
	if !maps.Equal(got.TestSeconds, map[string]float64{"A": 1, "B": 3}) {
		t.Errorf("got %+v", got)
	}
}

func TestLoadIgnoresCorruptFileAndOtherProject(t *testing.T) {
	dir := t.TempDir()
	store := Open(dir, "/project", "example.com/m")
	requireNoError(t, store.FinishRun(Result{Passes: map[string]Pass{"cpu a": {InputDigest: "1"}}}))
	if h := Open(dir, "/other", "example.com/m").Load(); h.HasFinishedRun || len(h.Passes) > 0 {
		t.Errorf("history of another project = %+v, want empty", h)
	}
	requireNoError(t, os.WriteFile(store.outcomesPath, []byte(`{"Passed":{"cpu a":{"Inputs":"1"}},"Runs":7}`), 0o600))
	if h := store.Load(); h.HasFinishedRun || len(h.Passes) > 0 {
		t.Errorf("history from a corrupt file = %+v, want empty", h)
	}
}

func TestMeasurementsAreSharedAcrossCheckouts(t *testing.T) {
	dir := t.TempDir()
	measurements := map[string]Measurements{"cuda a": {Device: DeviceRecord{PeakBytes: 7}}}
	requireNoError(t, Open(dir, "/job1", "example.com/m").FinishRun(Result{Measurements: measurements}))
	sameModuleMeasurements := Open(dir, "/job2", "example.com/m").Load().Measurements
	otherModuleMeasurements := Open(dir, "/job1", "example.com/other").Load().Measurements
	if sameModuleMeasurements["cuda a"].Device.PeakBytes != 7 || len(otherModuleMeasurements) > 0 {
		t.Errorf("same module: %+v, other module: %+v", sameModuleMeasurements, otherModuleMeasurements)
	}
}

// The keys differ from the field names, and existing history files depend on them.
func TestStoredJSONKeysAreStable(t *testing.T) {
	for text, value := range map[string]any{
		`{"Seconds":{"A":1},"Startup":2,"Device":{"Peak":3,"TooLittle":4,"Ran":true,"Unused":true,"Mishap":true},` +
			`"Content":"c"}`: &Measurements{},
		`{"Passed":{"cpu a":{"Inputs":"i","Binary":1,"Reads":{"Variables":["V"],"Opened":["o"],"Checked":["c"],` +
			`"Digest":"d"},"Unlogged":{"Environment":"e","DataFiles":"d","GoFiles":"g"}}},"Runs":[{"ID":"1",` +
			`"Failures":[{"Target":"cpu","Package":"a","Test":"A"}],"Targets":[],"Packages":[],"GoFlags":[],` +
			`"Labels":[],"Sanitize":"","TestTimeout":0,"Seed":0,"ConfigPath":"","JobsPerDevice":0,"FailFlaky":false,` +
			`"Isolate":false,"Split":false,"NoShare":false,"IsPlain":true,"Platforms":{"cpu":"p"},` +
			`"CodeAfterOthers":{"cpu a A":"c"}}],"HasFinishedRun":true}`: &Outcomes{},
	} {
		requireNoError(t, json.Unmarshal([]byte(text), value))
		if got, err := json.Marshal(value); err != nil || string(got) != text {
			t.Errorf("got %s (%v), want %s", got, err, text)
		}
	}
}
