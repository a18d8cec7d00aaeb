package report

import (
	"strings"
	"testing"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/textfmt"
)

// formatRerunLines returns the rerun commands for the failures in r, which must have only one test.
func formatRerunLines(r *Report) string {
	failures := lists.Filter(r.Results, r.FailsRun)
	return strings.Join(r.FormatRerunCommands(failures, r.IndexPackages()["m/p"]), "\n")
}

func TestRerunSpecifiesTargetsExceptAutomaticCPU(t *testing.T) {
	for _, c := range []struct {
		isAutomatic bool
		cuda, cpu   Outcome
		want        string
	}{
		{isAutomatic: false, cuda: Pass, cpu: Fail, want: "gpurun --targets=cpu"},
		{isAutomatic: false, cuda: Fail, cpu: Fail, want: "gpurun --targets=cuda,cpu"},
		{isAutomatic: true, cuda: Fail, cpu: Pass, want: "gpurun --targets=cuda"},
		{isAutomatic: true, cuda: Pass, cpu: Fail, want: "gpurun --targets=cpu"},
		{isAutomatic: true, cuda: Fail, cpu: Fail, want: "gpurun --targets=cuda,cpu"},
	} {
		r := newNamedReport("host", newResult("cuda", "TestA", c.cuda), newResult("cpu", "TestA", c.cpu)).Report
		r.Targets = []Target{
			{Name: "cuda", Backend: "cuda", IsSelected: true, IsAvailable: true, IsAutomatic: c.isAutomatic},
			{Name: "cpu", Backend: "cpu", IsSelected: true, IsAvailable: true, IsAutomatic: c.isAutomatic},
		}
		r.Hosts[0].Devices = []Device{{ID: "GPU-0"}}
		assertEqual(t, "rerun", formatRerunLines(r), c.want+" -run '^TestA$' m/p")
	}
	r := newNamedReport("host", newResult("cpu", "TestA", Fail)).Report
	r.Targets = []Target{{Name: "cpu", Backend: "cpu", IsSelected: true, IsAvailable: true, IsAutomatic: true}}
	assertEqual(t, "rerun with no device target", formatRerunLines(r), "gpurun -run '^TestA$' m/p")
}

func TestRerunIncludesTestPatternAndFlags(t *testing.T) {
	overlongName := "TestA/" + strings.Repeat("x", textfmt.MaxNameWidth)
	for test, selectionFlags := range map[string]string{
		"":           "",
		"TestA/b":    "-run '^TestA$/^b$' ",
		"BenchmarkA": "-run '^$' -bench '^BenchmarkA$' ",
		overlongName: "-run '^TestA$' ",
	} {
		r := newNamedReport("host", newResult("cpu", test, Fail)).Report
		r.Packages = []Package{{Path: "m/p", Dir: "./p", UsesSeed: true}}
		r.Hosts[0].Seed = 7
		r.Hosts[0].Flags = []string{"-race"}
		assertEqual(t, "rerun", formatRerunLines(r), "gpurun --targets=cpu --seed=7 "+selectionFlags+"./p -race")
	}
}
