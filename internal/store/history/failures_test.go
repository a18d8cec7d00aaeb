package history

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/gpurun/gpurun/internal/base/lists"
)

func TestCanReproduceComparesFlags(t *testing.T) {
	for _, c := range []struct {
		earlierFlags, currentFlags string
		want                       bool
	}{
		{"", "", true},
		{"-v -p=2 -failfast -run=TestA", "-run=TestB", true},
		{"", "-race -count=5 -trimpath", true},
		{"-tags=a -tags=b -cpu=1 -cpu=2", "-cpu=2 -tags=b,a", true},
		{"", "-tags=purego", false},
		{"", "-args -quick", false},
		{"-short", "", true},
		{"", "-short", false},
		{"-race", "", false},
		{"-tags=a,b", "-tags=a", false},
		{"-count=2", "", false},
		{"", "-count=0", false},
		{"", "-cpu=1", false},
		{"", "-parallel=1", false},
		{"-shuffle=7", "-shuffle=8", false},
		{"-plugin=cuda", "", false},
		{"", "-run=TestA/one", false},
		{"-skip=TestA/one", "-skip=TestA/one", true},
	} {
		currentRun, earlierRun := Run{
			GoFlags: strings.Fields(c.currentFlags)}, Run{GoFlags: strings.Fields(c.earlierFlags)}
		if got := currentRun.CanReproduce(Failure{Target: "cpu"}, earlierRun); got != c.want {
			t.Errorf("failed with %q, run with %q: got %t", c.earlierFlags, c.currentFlags, got)
		}
	}
}

func TestCanReproduceRequiresSameDeviceVisibility(t *testing.T) {
	if (Run{}).CanReproduce(Failure{Target: "cpu"}, Run{IsAutomaticCPUOnly: true}) {
		t.Error("CanReproduce = true for runs that differ in IsAutomaticCPUOnly")
	}
}

// Without this property, repeated --failed runs could never resolve all failures.
func TestMergeRunsCanReproduceLatestFailures(t *testing.T) {
	flags := strings.Fields("-short -race -tags=a -tags=b -cpu=1 -parallel=2 -count=3 -shuffle=1 -shuffle=2 " +
		"-run=TestA/x -skip=TestB -plugin=cuda -plugin=cpu -timeout=1s")
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		generateBool := func() bool { return random.IntN(2) == 0 }
		runs := make([]Run, 1+random.IntN(4))
		for i := range runs {
			runs[i] = Run{
				GoFlags: lists.Filter(flags, func(string) bool { return random.IntN(4) == 0 }),
				Seed:    random.Uint64(), Isolate: generateBool(), FailFlaky: generateBool(),
				IsAutomaticCPUOnly: generateBool(), Failures: []Failure{{Target: "cpu", Package: "a"}},
			}
			if !runs[i].IsAutomaticCPUOnly {
				runs[i].Targets = []string{"cpu"}
			}
		}
		mergedRun, latestRun := MergeRuns(runs), runs[len(runs)-1]
		if !mergedRun.CanReproduce(latestRun.Failures[0], latestRun) || !mergedRun.HasSameSeed(latestRun, true) {
			t.Fatalf("seed %d: %+v cannot reproduce the failures of %+v", seed, mergedRun, latestRun)
		}
	}
}
