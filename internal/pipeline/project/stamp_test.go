package project

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"
)

func TestStampFilesSeparatesGoAndDataFiles(t *testing.T) {
	dir, externalDir := t.TempDir(), t.TempDir()
	for link, target := range map[string]string{"linked": externalDir, "loop": dir} {
		if err := os.Symlink(target, filepath.Join(dir, link)); err != nil {
			t.Skip(err)
		}
	}
	isExcluded := func(path string) bool { return filepath.Base(path) == "report.json" }
	futureTime := time.Now().Add(time.Hour)
	for name, want := range map[string][2]bool{
		"a/a.go": {true, false}, "kernels/a.cl": {false, true}, ".env": {false, true}, "linked/a.cl": {false, true},
		".build/a.ptx": {false, true}, "_kernels/a.go": {false, true}, ".git/index": {}, "report.json": {},
	} {
		oldGoDigest, oldDataDigest := StampFiles(dir, futureTime, isExcluded)
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, nil, 0o600)); err != nil {
			t.Fatal(err)
		}
		newGoDigest, newDataDigest := StampFiles(dir, futureTime, isExcluded)
		if got := [2]bool{oldGoDigest != newGoDigest, oldDataDigest != newDataDigest}; got != want {
			t.Errorf("%s: [Go digest changed, data digest changed] = %v, want %v", name, got, want)
		}
	}
	goDigest, dataDigest := StampFiles(dir, time.Unix(1, 0), isExcluded)
	if runtime.GOOS == "linux" && goDigest+dataDigest != "" {
		t.Error("got a digest for files that changed after startTime, want none")
	}
}

func TestFindRepositoryRootStopsBelowHomeDirectory(t *testing.T) {
	homeDir := t.TempDir()
	t.Setenv("HOME", homeDir)
	t.Setenv("USERPROFILE", homeDir)
	for _, dir := range []string{".git", "tracked/.git"} {
		if err := os.MkdirAll(filepath.Join(homeDir, dir), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	for module, want := range map[string]string{"tracked/go": "tracked", "untracked/go": "untracked/go"} {
		if got := findRepositoryRoot(filepath.Join(homeDir, module)); got != filepath.Join(homeDir, want) {
			t.Errorf("findRepositoryRoot(%s) = %s, want %s", module, got, want)
		}
	}
}
