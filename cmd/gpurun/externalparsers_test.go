//go:build linux

package main

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/gpurun/gpurun/report"
)

func runFailingProject(t *testing.T, flags ...string) *project {
	t.Helper()
	p := loadProject(t, "all_outcomes.txtar", "FAKE_GPUS=16384:9.0,16384:9.0")
	flags = append(flags, "--targets=cuda,cpu", "--retries=1")
	flags = append(flags, "--report=r.json", "--jsonfile=events.json", "--junitfile=junit.xml", "--html=r.html")
	if output, status := p.run("gpurun", flags...); status != 1 {
		t.Fatalf("exit status %d, with\n%s", status, output)
	}
	return p
}

func TestExternalParsersMatchReportCounts(t *testing.T) {
	t.Parallel()
	p := runFailingProject(t)
	p.run("gpurun", "merge", "--jsonfile=replayed.json", "r.json")
	r := p.loadReport()
	counts := map[report.Outcome]int{}
	for _, result := range r.Results {
		counts[result.Outcome]++
	}
	if len(counts) != 5 {
		t.Fatal("the project should have five outcomes:", counts)
	}
	totalCount := len(r.Results)
	failedCount := counts[report.Fail]
	skippedCount := counts[report.Skip] + counts[report.XFail]

	for _, stream := range []string{"events.json", "replayed.json"} {
		checkTool := func(tool string, verify func(*project)) {
			t.Run(tool+" "+stream, func(t *testing.T) {
				requireComponent(t, tool)
				verify(&project{t, p.dir, append(os.Environ(), "NO_COLOR=1", "GITHUB_ACTIONS=")})
			})
		}
		expectContains := func(p *project, output, want string) {
			if !strings.Contains(output, want) {
				p.Errorf("want %q in\n%s", want, output)
			}
		}
		checkTool("gotestsum", func(p *project) {
			output, _ := p.run("gotestsum", "--raw-command", "--", "cat", stream)
			expectContains(p, output,
				fmt.Sprintf("DONE %d tests, %d skipped, %d failures", totalCount, skippedCount, failedCount))
			output, _ = p.run("gotestsum", "tool", "slowest", "--threshold=90ms", "--jsonfile", stream)
			expectContains(p, output, "example.com/m/stream@cpu TestOverlap")
		})
		checkTool("go-junit-report", func(p *project) {
			output, _ := p.run("go-junit-report", "-parser", "gojson", "-in", stream)
			const header = `<testsuites tests="%d" failures="%d" skipped="%d">`
			expectContains(p, output, fmt.Sprintf(header, totalCount, failedCount, skippedCount))
		})
		checkTool("tparse", func(p *project) {
			output, _ := p.run("tparse", "-format", "markdown", "-file", stream)
			var sums [3]int
			tableRow := regexp.MustCompile(`(?m)\| +(\d+) +\| +(\d+) +\| +(\d+) +\|$`)
			for _, row := range tableRow.FindAllStringSubmatch(output, -1) {
				for i := range sums {
					count, _ := strconv.Atoi(row[i+1])
					sums[i] += count
				}
			}
			if want := [3]int{totalCount - failedCount - skippedCount, failedCount, skippedCount}; sums != want {
				p.Errorf("pass, fail and skip are %v, want %v, in\n%s", sums, want, output)
			}
		})
	}
}

func TestJUnitIsValid(t *testing.T) {
	t.Parallel()
	requireComponent(t, "xmllint")
	p := runFailingProject(t, "-v")
	p.must(os.WriteFile(p.joinPath("shape/broken.go"), []byte("package shape\nvar _ = missing\n"), 0o666))
	p.run("gpurun", "--targets=rocm,cpu", "--strict", "--junitfile=broken.xml")
	for file, expectedFragments := range map[string][]string{
		"junit.xml": {
			`<testsuite name="example.com/m/blas@cuda"`,
			`<testsuite name="example.com/m/blas@cpu"`,
			`<flakyFailure message="stream_test.go:`,
			`<rerunFailure`,
			`<system-out>`,
			`<property name="devices" value="GPU-`,
			`<property name="host"`,
		},
		"broken.xml": {`<error message="build failed"`, "undefined: missing", `<testcase name="target rocm"`},
	} {
		if _, status := p.run("xmllint", "--noout", "--schema", joinRepoPath("testdata/junit.xsd"), file); status != 0 {
			t.Errorf("%s is not valid", file)
		}
		for _, want := range expectedFragments {
			if !strings.Contains(p.read(file), want) {
				t.Errorf("%s lacks %s", file, want)
			}
		}
	}
}

func TestBenchstatReadsEachTarget(t *testing.T) {
	t.Parallel()
	requireComponent(t, "benchstat")
	p := newProject(t, `
-- m_test.go --
package m

import "testing"

func BenchmarkLoop(b *testing.B) {
	for b.Loop() {
	}
}`, "FAKE_GPUS=1024:9.0")
	output, _ := p.run("gpurun", "--targets=cuda,cpu", "-bench=.", "-benchtime=10x", "-count=2")
	p.must(os.WriteFile(p.joinPath("bench.txt"), []byte(output), 0o666))
	table, _ := p.run("benchstat", "-col=target", "bench.txt")
	if !regexp.MustCompile(`│ +cuda +│ +cpu +│\n.*\nLoop`).MatchString(table) {
		t.Errorf("from\n%s\nbenchstat printed\n%s", output, table)
	}
}
