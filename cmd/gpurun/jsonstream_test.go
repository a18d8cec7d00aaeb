//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// variableTextPattern matches the parts of a line that differ between runs: durations, addresses and temporary names.
var variableTextPattern = regexp.MustCompile(`\d+\.\d+s|0x[0-9a-f]+|/\d{3,}\b`)

// summarizeEvents returns the events of a stream in a form that is equal for equivalent runs. Each has its action, the
// names of its fields, and the values of those that do not vary. Output with no type is omitted, unless a test logged
// it.
func summarizeEvents(t *testing.T, stream string) map[string]bool {
	t.Helper()
	summaries := map[string]bool{}
	for line := range strings.Lines(stream) {
		var event map[string]any
		if json.Unmarshal([]byte(line), &event) != nil {
			// Standard error is in the same text.
			continue
		}
		delete(event, "Target")
		delete(event, "Outcome")
		output, _ := event["Output"].(string)
		// A benchmark's measurements are indented too, if go test happens to read them apart from its name.
		isLogged := strings.HasPrefix(output, "    ") && !strings.HasPrefix(output, "    gpurun: ") &&
			!strings.Contains(output, " ns/op")
		if event["Action"] == "output" && event["OutputType"] == nil && !isLogged {
			continue
		}
		if name, _ := event["Test"].(string); strings.HasPrefix(name, "Benchmark") {
			// Only gpurun gives the duration of a benchmark.
			delete(event, "Elapsed")
			event["Output"], _, _ = strings.Cut(strings.TrimSuffix(output, "\n"), " (")
		}
		for _, field := range []string{"Time", "Elapsed"} {
			if _, isPresent := event[field]; isPresent {
				event[field] = "present"
			}
		}
		summaries[variableTextPattern.ReplaceAllString(fmt.Sprintf("%q", event), "N")] = true
	}
	return summaries
}

// addedEventPattern matches the documented additions: NAME lines, the closing event of a benchmark that passed, the
// events of a test that was not built, and the closing line of a package that crashed.
var addedEventPattern = regexp.MustCompile(
	`=== NAME |"pass".*"Test":"Benchmark|--- PASS: Benchmark|"Test":"TestFormat"|"FAIL\\n".*m/panics`)

func TestJSONEventsMatchGoTest(t *testing.T) {
	t.Parallel()
	p := loadProject(t, "testing_features.txtar", goFlagsWithVet)
	var goStream, stream string
	// Under -bench, go test fails every package if one does not build, so the benchmarks run separately.
	for _, args := range [][]string{{"-bench=.", "-benchtime=1x", "./benchmarks"}, {"-artifacts", "./..."}} {
		output, _ := p.run("go", append([]string{"test", "-json", "-count=1"}, args...)...)
		goStream += output
		output, _ = p.run("gpurun", append([]string{"-json", "--targets=cpu", "--report=r.json"}, args...)...)
		stream += output
	}
	want, got := summarizeEvents(t, goStream), summarizeEvents(t, stream)
	for _, kind := range []string{
		"start", "run", "pause", "cont", "pass", "fail", "skip", "attr", "artifacts", "build-output", "build-fail",
		"frame", "error", "error-continue", "FailedBuild",
	} {
		if !strings.Contains(goStream, `"`+kind+`"`) {
			t.Errorf("the module does not make go test write %q", kind)
		}
	}
	for _, event := range slices.Sorted(maps.Keys(want)) {
		if !got[event] {
			t.Errorf("missing event: %s", event)
		}
	}
	for _, event := range slices.Sorted(maps.Keys(got)) {
		if !want[event] && !addedEventPattern.MatchString(event) {
			t.Errorf("extra event: %s", event)
		}
	}

	p.run("gpurun", "merge", "--jsonfile=replayed.json", "r.json")
	replayedEvents := summarizeEvents(t, p.read("replayed.json"))
	storedEventPattern := regexp.MustCompile(`"(error|error-continue|artifacts|build-fail|FailedBuild)"`)
	for _, event := range slices.Sorted(maps.Keys(want)) {
		if storedEventPattern.MatchString(event) && !strings.Contains(event, "Benchmark") && !replayedEvents[event] {
			t.Errorf("missing event after a merge: %s", event)
		}
	}
}
