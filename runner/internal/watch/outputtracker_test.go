package watch

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// countRunsUntilOutput applies one change per run, and returns the number of the first run whose change tracker
// classifies as output.
func countRunsUntilOutput(
	t *testing.T, tracker *OutputTracker, getChange func(run int) (name, content string, isCreated bool),
) int {
	dir := t.TempDir()
	for run := 1; run < 100; run++ {
		tracker.BeginRun()
		name, content, isCreated := getChange(run)
		path, existingAncestor := filepath.Join(dir, name), ""
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if isCreated {
			existingAncestor = dir
		}
		if isOutput, _ := tracker.RecordChange(path, existingAncestor); isOutput {
			if !tracker.IsOutput(path) {
				t.Errorf("IsOutput(%s) = false after RecordChange classified it as output", name)
			}
			if tracker.RecordSave(path); tracker.IsOutput(path) {
				t.Errorf("IsOutput(%s) = true after RecordSave", name)
			}
			return run
		}
	}
	t.Fatal("no change was classified as output in 99 runs")
	return 0
}

func TestRecordChangeClassifiesOutputAtRunLimit(t *testing.T) {
	for _, c := range []struct {
		name          string
		priorRunCount int
		getChange     func(run int) (string, string, bool)
		want          int
	}{
		{"unchanged content", 0, func(int) (string, string, bool) { return "out.png", "", false }, 2},
		{"log file", 0, func(run int) (string, string, bool) { return "log", fmt.Sprint(run), false }, 3},
		{"new file in each run", 1, func(run int) (string, string, bool) { return fmt.Sprint(run), "", true }, 3},
		{"kernel source", 0, func(run int) (string, string, bool) { return "a.cl", fmt.Sprint(run), false }, 10},
		{"new source file", 0, func(run int) (string, string, bool) { return fmt.Sprint(run, ".cl"), "", true }, 10},
		{"data file unchanged in the first run", 1, func(run int) (string, string, bool) {
			return "data", fmt.Sprint(run), false
		}, 10},
	} {
		t.Run(c.name, func(t *testing.T) {
			tracker := NewOutputTracker()
			for range c.priorRunCount {
				tracker.BeginRun()
			}
			if got := countRunsUntilOutput(t, tracker, c.getChange); got != c.want {
				t.Errorf("got %d runs, want %d", got, c.want)
			}
		})
	}
}

func TestRecordChangeIgnoresNonconsecutiveRuns(t *testing.T) {
	tracker, path := NewOutputTracker(), filepath.Join(t.TempDir(), "data")
	for run := range 30 {
		tracker.BeginRun()
		if err := os.WriteFile(path, fmt.Append(nil, run), 0o600); err != nil {
			t.Fatal(err)
		}
		if isOutput, _ := tracker.RecordChange(path, ""); isOutput {
			t.Fatalf("save %d was classified as output", run)
		}
		tracker.BeginRun()
	}
}

func TestRecordSaveDetectsChangedContent(t *testing.T) {
	tracker, path := NewOutputTracker(), filepath.Join(t.TempDir(), "kernel.ptx")
	var got []bool
	for _, content := range []string{"a", "a", "b", "a"} {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		got = append(got, tracker.RecordSave(path))
	}
	if want := []bool{true, false, true, true}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
