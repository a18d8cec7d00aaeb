//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/cover"

	"github.com/gpurun/gpurun/report"
)

// parseGoTestOutcomes returns each test's outcome in a go test -json stream. If a test ran several times, fail
// overrides pass, and pass overrides skip.
func parseGoTestOutcomes(stream string) map[string]report.Outcome {
	precedence := []report.Outcome{report.Skip, report.Pass, report.Fail}
	outcomes := map[string]report.Outcome{}
	for line := range strings.Lines(stream) {
		var event struct{ Action, Package, Test string }
		_ = json.Unmarshal([]byte(line), &event)
		key := event.Package + " " + event.Test
		outcome := report.Outcome(event.Action)
		if event.Test != "" && slices.Index(precedence, outcome) > slices.Index(precedence, outcomes[key]) {
			outcomes[key] = outcome
		}
	}
	return outcomes
}

func (p *project) formatCoverage(name string) string {
	p.Helper()
	profiles, err := cover.ParseProfiles(p.joinPath(name))
	p.must(err)
	var text strings.Builder
	for _, profile := range profiles {
		fmt.Fprintln(&text, profile.Mode, profile.FileName, profile.Blocks)
	}
	return text.String()
}

func TestResultsMatchGoTest(t *testing.T) {
	t.Parallel()
	p := loadProject(t, "plain.txtar", goFlagsWithVet)
	for _, flags := range [][]string{
		{},
		{"-short", "-tags=extra"},
		{"-run", "Abs"},
		{"-run", "/pos"},
		{"-run", "Abs/neg|Parallel/pos|^Example"},
		{"-run", "Abs/with space/deep"},
		{"-run", "Abs|Parallel", "-skip", "/pos|Fuzz"},
		{"-skip", "Fails"},
		{"-skip", "Fails/no"},
		{"-run", "^$"},
		{"-count=3", "-shuffle=42"},
		{"-count=0"},
		{"-cpu=1,3", "-parallel=1"},
		{"-timeout=0", "-fullpath"},
		{"-race", "-skip=Fails"},
		{"-vet=all", "-skip=Fails"},
		{"-mode", "fast", "-args", "one", "-two"},
		{"-args", "-test.run=Long", "-test.short"},
		{"-gcflags=-N -l", "-ldflags=-w", "-exec=env", "-p=1"},
		{"-coverprofile=FILE"},
		{"-coverprofile=FILE", "-covermode=count", "-count=2"},
		{"-coverprofile=FILE", "-coverpkg=./...", "-run=Abs/neg"},
		{"-coverprofile=FILE", "-race"},
	} {
		t.Run(strings.Join(flags, " "), func(t *testing.T) {
			p := &project{t, p.dir, p.env}
			goArgs := []string{"test", "-json", "-count=1", "./..."}
			gpurunArgs := []string{"--targets=cpu", "--report=r.json", "./..."}
			for _, flag := range flags {
				goArgs = append(goArgs, strings.ReplaceAll(flag, "FILE", "go.out"))
				gpurunArgs = append(gpurunArgs, strings.ReplaceAll(flag, "FILE", "gpurun.out"))
			}
			stream, wantStatus := p.run("go", goArgs...)
			_, status := p.run("gpurun", gpurunArgs...)
			// go test has no test event for a package-level failure, or for the tests that did not run because of it.
			got := collectOutcomes(p.loadReport())
			maps.DeleteFunc(got, func(key string, outcome report.Outcome) bool {
				return outcome == report.NotRun || strings.HasSuffix(key, " ")
			})
			if want := parseGoTestOutcomes(stream); status != wantStatus || !maps.Equal(got, want) {
				t.Errorf("gpurun exits %d with\n%v\ngo test exits %d with\n%v", status, got, wantStatus, want)
			}
			if slices.Contains(flags, "-coverprofile=FILE") {
				got := p.formatCoverage("gpurun.out")
				want := p.formatCoverage("go.out")
				if got != want || got == "" {
					t.Errorf("gpurun's coverage is\n%sgo test's is\n%s", got, want)
				}
			}
		})
	}
}

func TestCoverageIsMergedAcrossTargets(t *testing.T) {
	t.Parallel()
	p := newProject(t, `
-- m.go --
package m

func OnDevice() int { return 1 }
func OnHost() int   { return 2 }
-- m_test.go --
package m

import (
	"fx"
	"testing"
)

func Test(t *testing.T) {
	if len(fx.ListDevices()) > 0 {
		OnDevice()
	} else {
		OnHost()
	}
}`, "FAKE_GPUS=1024:9.0")
	output, _ := p.run("gpurun", "--targets=cuda,cpu", "-coverprofile=cover.out")
	const totalLine = "\ncoverage: 100.0% of statements\n"
	if strings.Count(output, "coverage: 50.0%") != 2 || !strings.Contains(output, totalLine) {
		t.Error(output)
	}
	if functions, _ := p.run("go", "tool", "cover", "-func=cover.out"); strings.Count(functions, "100.0%") != 3 {
		t.Error(functions)
	}
}
