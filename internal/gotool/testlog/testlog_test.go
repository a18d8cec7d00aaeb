package testlog

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/gpurun/gpurun/internal/base/environ"
)

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
		t.Fatal(err)
	}
}

func TestSnapshotIsStaleAfterInputChange(t *testing.T) {
	for changedInput, wantCurrent := range map[string]bool{
		"root/pkg/kernel.cl":     false,
		"root/shaders/new.wgsl":  false,
		"root/shaders/optional":  false,
		"root/pkg/unread.txt":    true,
		"outside/elsewhere.conf": true,
		"$PRECISION":             false,
		"$GODEBUG":               false,
		"$GOMAXPROCS":            false,
		"$UNREAD":                true,
	} {
		baseDir := t.TempDir()
		root := filepath.Join(baseDir, "root")
		writeFile(t, filepath.Join(root, "pkg/kernel.cl"), "old")
		writeFile(t, filepath.Join(root, "shaders/a.wgsl"), "old")
		log := "# test log\ngetenv PRECISION\nopen kernel.cl\nopen ../../outside/elsewhere.conf\n" +
			"chdir " + root + "\nopen shaders\nstat shaders/optional\n"
		reads, _ := Parse(strings.NewReader(log), filepath.Join(root, "pkg"))
		env := environ.Variables{}
		snapshot := TakeSnapshot(reads, []string{root}, env, time.Now().Add(time.Hour))

		if name, isVariable := strings.CutPrefix(changedInput, "$"); isVariable {
			env[name] = ""
		} else {
			writeFile(t, filepath.Join(baseDir, changedInput), "edited")
		}
		if snapshot.IsCurrent(env) != wantCurrent {
			t.Errorf("after a change to %s, IsCurrent = %t", changedInput, !wantCurrent)
		}
	}
}

func TestSnapshotIsStaleAfterChangeDuringRun(t *testing.T) {
	root := t.TempDir()
	writeFile(t, filepath.Join(root, "kernel.cl"), "text")
	for _, line := range []string{"open kernel.cl", "open .", "stat removed.cl"} {
		reads, _ := Parse(strings.NewReader(line+"\n"), root)
		if TakeSnapshot(reads, []string{root}, nil, time.Now().Add(-time.Hour)).IsCurrent(nil) {
			t.Errorf("snapshot of %q is current, want stale", line)
		}
	}
}

func TestParseDetectsUnflushedLog(t *testing.T) {
	for text, want := range map[string]bool{"": false, "# test log\n": true, strings.Repeat("x", bufferSize): false} {
		if _, isComplete := Parse(strings.NewReader(text), "/"); isComplete != want {
			t.Errorf("with %d bytes, isComplete = %t", len(text), isComplete)
		}
	}
}

func TestTakeSnapshotDeduplicatesReadsAcrossProcesses(t *testing.T) {
	root := t.TempDir()
	var reads Reads
	for _, log := range []string{"getenv B\nopen b\nstat c\n", "getenv A\ngetenv B\nopen a\nopen b\nstat c\n"} {
		processReads, _ := Parse(strings.NewReader(log), root)
		reads.Add(processReads)
	}
	want := Reads{
		Variables:   []string{"A", "B"},
		OpenedPaths: []string{filepath.Join(root, "a"), filepath.Join(root, "b")},
		StatPaths:   []string{filepath.Join(root, "c")},
	}
	if got := TakeSnapshot(reads, []string{root}, nil, time.Now()).Reads; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestParseDeduplicatesRepeatedLines(t *testing.T) {
	log := strings.Repeat("getenv TARGET\nopen a\n", 100_000) + "chdir /b\nopen a\n"
	var reads Reads
	allocationCount := testing.AllocsPerRun(1, func() { reads, _ = Parse(strings.NewReader(log), "/") })
	if allocationCount > 100 || len(reads.Variables) != 1 || len(reads.OpenedPaths) != 2 {
		t.Errorf("%v, with %v allocations", reads, allocationCount)
	}
}
