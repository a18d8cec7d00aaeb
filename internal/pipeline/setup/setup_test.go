//go:build unix

package setup

import (
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/gpurun/gpurun/internal/base/environ"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/proc"
	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/store/cache"
)

// TestMain serves as the reaper, which a Supervisor starts from the current executable.
func TestMain(m *testing.M) {
	if len(os.Args) < 2 || os.Args[1] != proc.ReaperCommand {
		m.Run()
	}
}

type fixture struct {
	*testing.T
	dir   string
	cache cache.Cache
}

func newFixture(t *testing.T) fixture {
	f := fixture{T: t, dir: t.TempDir(), cache: cache.Cache{Dir: t.TempDir()}}
	f.writeFile("source", "1")
	return f
}

func (f fixture) writeFile(name, text string) {
	path := filepath.Join(f.dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		f.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
		f.Fatal(err)
	}
}

func (f fixture) assertFile(name, want string) {
	f.Helper()
	if got, _ := os.ReadFile(filepath.Join(f.dir, name)); string(got) != want {
		f.Errorf("%s has %q, want %q", name, got, want)
	}
}

func newGlobs(patterns ...string) []config.Glob {
	return lists.Map(patterns, func(pattern string) config.Glob { return config.Glob{Pattern: pattern} })
}

// runStep prepares a step that runs script with the input "source", as a new run would.
func (f fixture) runStep(script string, outputs ...string) (result Result, hasRun bool) {
	f.Helper()
	step := config.Step{Inputs: newGlobs("source"), Outputs: newGlobs(outputs...)}
	step.Command = []string{"sh", "-c", script}
	task := &Task{Step: step, Env: environ.Parse(os.Environ()), SettingsDigest: script}
	onNotice := func(text string) { hasRun = hasRun || strings.Contains(text, "finished") }
	runner := NewRunner(Options{Dir: f.dir, Cache: f.cache, OnNotice: onNotice})
	defer runner.Close()
	results, err := runner.Prepare(f.Context(), []*Task{task})
	if err != nil {
		f.Fatal(err)
	}
	return results[0], hasRun
}

func TestWildcardOutputPreservesUserFile(t *testing.T) {
	f := newFixture(t)
	f.writeFile("out/notes", "by the user")
	infoBefore, _ := os.Stat(filepath.Join(f.dir, "out/notes"))
	const script = "cp source out/$(cat source)"
	f.runStep(script, "out")
	f.writeFile("source", "2")
	result, _ := f.runStep(script, "out")
	if len(result.OutputFiles) != 1 || result.OutputFiles[0].Path != "out/2" {
		t.Errorf("got the outputs %v and the failure %v, want only out/2", result.OutputFiles, result.Failure)
	}
	f.assertFile("out/1", "")
	f.assertFile("out/notes", "by the user")
	if infoAfter, _ := os.Stat(filepath.Join(f.dir, "out/notes")); !infoAfter.ModTime().Equal(infoBefore.ModTime()) {
		t.Errorf("the modification time of the user's file changed to %v", infoAfter.ModTime())
	}

	f.writeFile("source", "1")
	if _, hasRun := f.runStep(script, "out"); hasRun {
		t.Error("the step ran, although its outputs were cached")
	}
	f.assertFile("out/1", "1")
	f.assertFile("out/2", "")
}

func TestSymbolicLinkOutputPreservesItsTarget(t *testing.T) {
	f := newFixture(t)
	f.writeFile("data/1", "first model")
	f.writeFile("data/2", "second model")
	const script = "[ -e data/$(cat source) ] && ln -s data/$(cat source) model"
	for _, c := range [][2]string{
		{"1", "first model"}, {"2", "second model"}, {"missing", "second model"}, {"1", "first model"},
	} {
		f.writeFile("source", c[0])
		f.runStep(script, "model")
		f.assertFile("model", c[1])
		f.assertFile("data/1", "first model")
		f.assertFile("data/2", "second model")
	}
}

func TestExistingOutputLooksOutdatedToMake(t *testing.T) {
	f := newFixture(t)
	f.writeFile("out/lib", "stale")
	f.runStep("[ out/lib -nt source ] || cp source out/lib", "out/*")
	f.assertFile("out/lib", "1")
}

func TestPartialOutputIsNeverCurrent(t *testing.T) {
	f := newFixture(t)
	f.runStep("mkdir out; echo partial > out/a; exit 1", "out")
	result, _ := f.runStep("[ -e out/a ] || cp source out/a; cp source out/b", "out")
	if result.Failure == nil || !strings.Contains(result.Failure.Reason, "did not rewrite out/a") {
		t.Errorf("got the failure %v, want one that names out/a", result.Failure)
	}
}

func TestEditDuringStepPreventsCaching(t *testing.T) {
	f := newFixture(t)
	const script = "[ -e edited ] || { touch edited; printf 2 > new; mv new source; }; cp source lib; printf 1 > source"
	f.runStep(script, "lib")
	f.assertFile("lib", "2")
	f.runStep(script, "lib")
	f.assertFile("lib", "1")
}

func TestCachedOutputIsRestoredInOtherCheckout(t *testing.T) {
	for script, wantRun := range map[string]bool{
		"cp source tool; chmod +x tool": false,
		"pwd -P > tool; chmod +x tool":  true, // The output contains the first checkout's path.
	} {
		f := newFixture(t)
		f.runStep(script, "tool")
		f.dir = t.TempDir()
		f.writeFile("source", "1")
		_, hasRun := f.runStep(script, "tool")
		if _, err := exec.LookPath(filepath.Join(f.dir, "tool")); hasRun != wantRun || err != nil {
			t.Errorf("%s: got hasRun = %v and the error %v, want %v and an executable", script, hasRun, err, wantRun)
		}
	}
}

func TestCorruptCacheEntryRerunsStep(t *testing.T) {
	f := newFixture(t)
	result, _ := f.runStep("cp source lib", "lib")
	entryPath := filepath.Join(f.cache.SetupDir(), result.OutputFiles[0].Digest)
	if err := os.WriteFile(entryPath, []byte("x"), 0o666); err != nil {
		t.Fatal(err)
	}
	f.dir = t.TempDir()
	f.writeFile("source", "1")
	f.runStep("cp source lib", "lib")
	f.assertFile("lib", "1")
}

func TestMakeIsIncrementalOnlyAfterOrdinaryEdit(t *testing.T) {
	f := newFixture(t)
	const script = `echo "$MAKEFLAGS" > flags; ! grep -q error source && cp source lib`
	t.Setenv("MAKEFLAGS", "")
	for i, c := range []struct {
		source, scriptSuffix string
		hasOldTime, wantAll  bool
	}{
		{source: "first run", wantAll: true},
		{source: "edit"},
		{source: "error"},
		{source: "edit after an error"},
		{source: "older file", hasOldTime: true, wantAll: true},
		{source: "error with other settings", scriptSuffix: " ", wantAll: true},
		{source: "original settings", wantAll: true},
	} {
		f.writeFile("source", c.source)
		if c.hasOldTime {
			_ = os.Chtimes(filepath.Join(f.dir, "source"), outdatedTime, outdatedTime)
		}
		f.runStep(script+c.scriptSuffix, "lib")
		flags, _ := os.ReadFile(filepath.Join(f.dir, "flags"))
		if strings.Contains(string(flags), "always") != c.wantAll {
			t.Errorf("run %d (%s): MAKEFLAGS is %q, want a full rebuild = %v", i, c.source, flags, c.wantAll)
		}
	}
}

func TestGroupIntoPhases(t *testing.T) {
	newResult := func(target, pattern, path, digest string) Result {
		task := &Task{Step: config.Step{Outputs: newGlobs(pattern)}, Target: target}
		return Result{Task: task, OutputFiles: []File{{Path: path, Digest: digest}}}
	}
	got := GroupIntoPhases([]string{"a", "equal", "different", "none", "wildcard"}, []Result{
		newResult("a", "out/lib", "out/lib", "1"),
		newResult("equal", "out/lib", "out/lib", "1"),
		newResult("different", "out/lib", "out/lib", "2"),
		newResult("wildcard", "out/*", "out/other", "3"),
	})
	if want := [][]string{{"a", "equal", "none"}, {"different"}, {"wildcard"}}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
