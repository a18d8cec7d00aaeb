package runner

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/store/history"
)

func TestRestoreOptionsRequiresEarlierRun(t *testing.T) {
	for _, hasFinishedRun := range []bool{false, true} {
		_, err := restoreOptions(Options{}, history.Outcomes{HasFinishedRun: hasFinishedRun})
		if (err == nil) != hasFinishedRun {
			t.Errorf("HasFinishedRun = %v: got error %v", hasFinishedRun, err)
		}
	}
}

func TestRestoreOptionsPrefersCommandLine(t *testing.T) {
	outcomes := history.Outcomes{Runs: []history.Run{{
		Seed: 7, ShuffleSeed: 8, Sanitize: "memcheck", Isolate: true,
		GoFlags: []string{"-count=2"}, Packages: []string{"m/a"},
	}}}
	got, err := restoreOptions(Options{Seed: 1}, outcomes)
	if err != nil || got.dataSeed != 7 || got.Seed != 8 || got.Plan.Sanitize != "memcheck" || !got.Plan.Isolate ||
		got.Plan.Args.Get("count") != "2" || !slices.Equal(got.Plan.Args.Packages, []string{"m/a"}) {
		t.Errorf("got seed %d, %+v and error %v, want the options of %+v", got.Seed, got.Plan, err, outcomes.Runs[0])
	}

	options := Options{Seed: 1, HasExplicitSeed: true}
	options.Plan.Sanitize = "racecheck"
	if options.Plan.Args, err = gocmd.ParseArgs([]string{"-count=3", "m/b"}); err != nil {
		t.Fatal(err)
	}
	got, err = restoreOptions(options, outcomes)
	if err != nil || got.Seed != 1 || got.Plan.Sanitize != "racecheck" ||
		got.Plan.Args.Get("count") != "3" || !slices.Equal(got.Plan.Args.Packages, []string{"m/b"}) {
		t.Errorf("got seed %d, %+v and error %v, want seed 1 and %+v", got.Seed, got.Plan, err, options.Plan)
	}
}

func TestRestoreOptionsOmitsRemovedPackages(t *testing.T) {
	dir := t.TempDir()
	existingPattern, removedPattern := filepath.Join(dir, "..."), filepath.Join(dir, "removed", "...")
	for _, c := range []struct{ packages, want []string }{
		{[]string{removedPattern, existingPattern, "m/a"}, []string{existingPattern, "m/a"}},
		// An empty list would select every package.
		{[]string{removedPattern}, []string{removedPattern}},
	} {
		got, err := restoreOptions(Options{}, history.Outcomes{Runs: []history.Run{{Packages: c.packages}}})
		if err != nil || !slices.Equal(got.Plan.Args.Packages, c.want) {
			t.Errorf("got %q and error %v, want %q", got.Plan.Args.Packages, err, c.want)
		}
	}
}
