//go:build linux || darwin

package cgodeps

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// A fakeTool lists one header in one directory, and counts its invocations.
type fakeTool struct {
	cacheDir, dir string
	env           []string
	shouldFail    bool
	callCount     int
}

func newFakeTool(t *testing.T) *fakeTool {
	t.Helper()
	f := &fakeTool{cacheDir: t.TempDir(), dir: t.TempDir()}
	writeTestFile(t, f.getHeaderPath(), "one")
	return f
}

func (f *fakeTool) getHeaderPath() string { return filepath.Join(f.dir, "a.h") }

func (f *fakeTool) getCachePath() string {
	return filepath.Join(f.cacheDir, CacheSubdirectory, "key.json")
}

// runScan uses a new Scanner, as a new run of gpurun would.
func (f *fakeTool) runScan() dependencyScan {
	return NewScanner(f.cacheDir).loadOrScan("key", f.env, func() toolListing {
		f.callCount++
		return toolListing{files: []string{f.getHeaderPath()}, directories: []string{f.dir}, failed: f.shouldFail}
	})
}

// advanceScanTime caches scan with a ScanTime one hour later, so that its file stamps are reliable without a delay.
func (f *fakeTool) advanceScanTime(t *testing.T, scan dependencyScan) {
	t.Helper()
	scan.ScanTime = scan.ScanTime.Add(time.Hour)
	text, err := json.Marshal(scan)
	if err != nil {
		t.Fatal(err)
	}
	writeTestFile(t, f.getCachePath(), string(text))
}

func TestLoadOrScanRescansOnlyAfterRelevantChange(t *testing.T) {
	newFileChange := func(name, text string) func(*testing.T, *fakeTool) {
		return func(t *testing.T, f *fakeTool) { writeTestFile(t, filepath.Join(f.dir, name), text) }
	}
	newEnvChange := func(entries ...string) func(*testing.T, *fakeTool) {
		return func(_ *testing.T, f *fakeTool) { f.env = entries }
	}
	touchHeader := func(t *testing.T, f *fakeTool) {
		if err := os.Chtimes(f.getHeaderPath(), time.Unix(1, 0), time.Unix(1, 0)); err != nil {
			t.Fatal(err)
		}
	}
	corruptCache := func(t *testing.T, f *fakeTool) { writeTestFile(t, f.getCachePath(), `{"Asked":`) }
	for name, c := range map[string]struct {
		applyChange               func(*testing.T, *fakeTool)
		wantRescan, wantNewDigest bool
	}{
		"no change":       {applyChange: newEnvChange()},
		"shell variables": {applyChange: newEnvChange("PWD=/a", "_=b", "SHLVL=2", "GPURUN_SEED=1")},
		"new Go file":     {applyChange: newFileChange("a.go", "")},
		"new hidden file": {applyChange: newFileChange(".a.h.swp", "")},
		"other variable":  {applyChange: newEnvChange("CPATH=/a"), wantRescan: true},
		"new header":      {applyChange: newFileChange("b.h", ""), wantRescan: true},
		"new mtime":       {applyChange: touchHeader, wantRescan: true},
		"corrupt cache":   {applyChange: corruptCache, wantRescan: true},
		"new content":     {applyChange: newFileChange("a.h", "other"), wantRescan: true, wantNewDigest: true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFakeTool(t)
			initialScan := f.runScan()
			f.advanceScanTime(t, initialScan)
			c.applyChange(t, f)
			nextScan := f.runScan()
			if (f.callCount == 2) != c.wantRescan || (nextScan.Digest != initialScan.Digest) != c.wantNewDigest {
				t.Errorf("%d tool calls; digest %s, then %s", f.callCount, initialScan.Digest, nextScan.Digest)
			}
		})
	}
}

func TestUnreliableStampForcesRehash(t *testing.T) {
	f := newFakeTool(t)
	scan := f.runScan()
	// Simulate a second write within the timestamp granularity: the same stamp with different content.
	scan.Files[0].ContentDigest = "stale"
	scan.ScanTime = time.Unix(0, scan.Files[0].Stamp.ChangeTimeNanos)
	s := NewScanner(f.cacheDir)
	if s.isUpToDate(scan) {
		t.Error("the scan is reported as up to date")
	}
	if s.hashListing(toolListing{files: []string{f.getHeaderPath()}}, scan).Files[0].ContentDigest == "stale" {
		t.Error("the stale content digest is reused")
	}
}

func TestLoadOrScanCachesOnlyCompleteScans(t *testing.T) {
	for name, c := range map[string]struct {
		content                string
		shouldFail, isComplete bool
	}{
		"plain header":             {content: "int a;", isComplete: true},
		".incbin in a binary file": {content: "\x00.incbin", isComplete: true},
		"tool failure":             {content: "int a;", shouldFail: true},
		"thin archive":             {content: "!<thin>\n"},
		".incbin directive":        {content: `asm(".incbin \"kernel\"");`},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFakeTool(t)
			f.shouldFail = c.shouldFail
			writeTestFile(t, f.getHeaderPath(), c.content)
			firstScan := f.runScan()
			_, err := os.Stat(f.getCachePath())
			isStable := f.runScan().Digest == firstScan.Digest
			if firstScan.isIncomplete == c.isComplete || (err == nil) != c.isComplete || isStable != c.isComplete {
				t.Errorf("incomplete: %v, cached: %v, stable digest: %v", firstScan.isIncomplete, err == nil, isStable)
			}
		})
	}
}

func TestVerifyUnchangedInvalidatesDigestOfModifiedInput(t *testing.T) {
	f := newFakeTool(t)
	seenDigests := map[string]bool{}
	for range 3 {
		writeTestFile(t, f.getHeaderPath(), "one")
		scan := f.runScan()
		if seenDigests[scan.Digest] {
			t.Fatalf("the invalidated digest %s is reused", scan.Digest)
		}
		seenDigests[scan.Digest] = true
		inputs := Inputs{scans: []dependencyScan{scan}}
		if !NewScanner(f.cacheDir).VerifyUnchanged(inputs) || f.runScan().Digest != scan.Digest {
			t.Fatal("unchanged inputs fail verification, or get a new digest")
		}
		writeTestFile(t, f.getHeaderPath(), "edited during the build")
		if NewScanner(f.cacheDir).VerifyUnchanged(inputs) {
			t.Fatal("changed inputs pass verification")
		}
	}
}

func TestParseIncludePathIncludesNonexistentDirectories(t *testing.T) {
	got := parseIncludePath(`ignoring nonexistent directory "/absent"
 /usr/libexec/cc1 -E
#include "..." search starts here:
 quoted
#include <...> search starts here:
 /usr/include
 /Frameworks (framework directory)
End of search list.
 /after
`, "/pkg")
	assertStrings(t, got, "/Frameworks", "/absent", "/pkg/quoted", "/usr/include")
}

func TestListSearchDirectoriesIncludesSubdirectoryOfEveryRoot(t *testing.T) {
	got := listSearchDirectories([]string{"/a", "/b"}, []string{"/b/sys/types.h", "/c/own.h"})
	assertStrings(t, got, "/a", "/a/sys/", "/b", "/b/sys/", "/c/")
}
