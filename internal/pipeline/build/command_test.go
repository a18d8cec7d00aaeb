package build

import (
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/gpurun/gpurun/internal/base/proc"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/pipeline/plan"
)

// newCommand returns the prepared command for builds, which must fit in one batch.
func newCommand(t *testing.T, builds ...*plan.Build) *command {
	t.Helper()
	batches := groupIntoBatches(builds)
	if len(batches) != 1 {
		t.Fatalf("batches = %q, want one", formatBatches(batches))
	}
	c := &command{batch: batches[0], dir: t.TempDir()}
	c.prepare()
	return c
}

func TestPrepareArgsFormatsCommandLine(t *testing.T) {
	for name, c := range map[string]struct {
		goFlags []string
		modify  func(*plan.Build)
		// wantSuffix is the end of the command line, with DIR for the command's directory.
		wantSuffix string
	}{
		"test binary": {wantSuffix: " -c -o DIR/ m/a"},
		"-p is limited to the CPU count": {
			goFlags: []string{"-p=100000"}, wantSuffix: fmt.Sprintf(" -p=%d -c -o DIR/ m/a", runtime.NumCPU()),
		},
		"package without tests under -cover": {
			goFlags: []string{"-cover"}, modify: func(b *plan.Build) { b.Package.HasTestFiles = false },
			wantSuffix: " -coverprofile=DIR/cover.out m/a",
		},
		"coverage baseline": {
			goFlags: []string{"-cover"}, modify: func(b *plan.Build) { b.IsCoverageBaseline = true },
			wantSuffix: " -coverprofile=DIR/cover.out -overlay=DIR/overlay.json -vet=off m/a",
		},
		"package outside a module": {
			modify: func(b *plan.Build) { b.Package.Path = "_/src/m/a" }, wantSuffix: " -c -o DIR/ ./m/a",
		},
		"native inputs": {
			modify:     func(b *plan.Build) { addNativeInputs(b, "123") },
			wantSuffix: "-D=gpurun_123 " + strings.Join(gocmd.RecompileFlagsTerminator, " ") + " -c -o DIR/ m/a",
		},
	} {
		t.Run(name, func(t *testing.T) {
			build := newBuild(t, "m/a", c.goFlags...)
			if c.modify != nil {
				c.modify(build)
			}
			cmd := newCommand(t, build)
			args, err := cmd.prepareArgs(t.Context())
			requireNoError(t, err)
			got := filepath.ToSlash(strings.ReplaceAll(strings.Join(args, " "), cmd.dir, "DIR"))
			if !strings.HasPrefix(got, "go test -json ") || !strings.HasSuffix(got, c.wantSuffix) {
				t.Errorf("got %q, want go test -json with suffix %q", got, c.wantSuffix)
			}
		})
	}
}

func TestSendRemainingResultsAttributesFailures(t *testing.T) {
	const (
		failureEvents = `{"Action":"build-output","ImportPath":"m/dep","Output":"dep error\n"}
{"Action":"build-fail","ImportPath":"m/dep"}
{"Action":"build-output","ImportPath":"m/other","Output":"other error\n"}
{"Action":"build-fail","ImportPath":"m/other"}
`
		warningEvent = `{"Action":"build-output","ImportPath":"m/c","Output":"warning\n"}` + "\n"
	)
	exit := proc.ExitStatus{Code: 1}
	for name, c := range map[string]struct {
		dependency, output           string
		wantErrorOutput, wantWarning string
		wantFailureCount             int
	}{
		"failed dependency": {
			dependency: "m/dep", output: failureEvents + warningEvent,
			wantErrorOutput: "dep error\n", wantWarning: "warning\n", wantFailureCount: 1,
		},
		"no failed dependency": {
			dependency: "fmt", output: failureEvents + warningEvent,
			wantErrorOutput: "dep error\nother error\nwarning\n", wantFailureCount: 2,
		},
		"no output": {dependency: "fmt", wantErrorOutput: "go test -c: " + exit.String()},
	} {
		t.Run(name, func(t *testing.T) {
			build := newBuild(t, "m/a")
			build.Package.BuildSpec.Dependencies = []*gocmd.Package{{ImportPath: c.dependency}}
			cmd := newCommand(t, build)
			var results []Result
			var warning string
			cmd.sendResult = func(result Result) { results = append(results, result) }
			cmd.options.OnWarning = func(_, text string) { warning += text }
			cmd.sendRemainingResults(gocmd.ParseBuildOutput([]byte(c.output)), exit)
			if len(results) != 1 || results[0].Status != Failed || results[0].ErrorOutput != c.wantErrorOutput ||
				len(results[0].Failures) != c.wantFailureCount || warning != c.wantWarning {
				t.Errorf("results = %+v, warning = %q", results, warning)
			}
		})
	}
}
