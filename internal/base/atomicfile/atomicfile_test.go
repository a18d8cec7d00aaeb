//go:build unix

package atomicfile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
)

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeText(path, text string) error {
	return WriteFile(path, func(w io.Writer) error {
		_, err := io.WriteString(w, text)
		return err
	})
}

func assertFileContent(t *testing.T, path, want string) {
	t.Helper()
	got, err := os.ReadFile(path)
	if err != nil || string(got) != want {
		t.Errorf("%s contains %q (%v), want %q", path, got, err, want)
	}
}

func assertFileType(t *testing.T, path string, want fs.FileMode) {
	t.Helper()
	info, err := os.Lstat(path)
	requireNoError(t, err)
	if info.Mode().Type() != want {
		t.Errorf("%s has the mode %v, want %v", path, info.Mode(), want)
	}
}

func assertNotExist(t *testing.T, path string) {
	t.Helper()
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%s still exists (%v)", path, err)
	}
}

func TestWriteFilePreservesExistingFileOnError(t *testing.T) {
	t.Chdir(t.TempDir())
	requireNoError(t, writeText("out/report", "old"))
	err := WriteFile("out/report", func(io.Writer) error { return io.ErrUnexpectedEOF })
	if !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v", err)
	}
	assertFileContent(t, "out/report", "old")
	if files, _ := os.ReadDir("out"); len(files) != 1 {
		t.Errorf("the directory contains %v", files)
	}
}

func TestWriteFileFollowsDanglingSymlink(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	requireNoError(t, os.MkdirAll("real/inner", 0o777))
	requireNoError(t, os.Symlink("real/inner", "shortcut"))
	requireNoError(t, os.Symlink("../new/report", "real/inner/relative"))
	requireNoError(t, os.Symlink(dir+"/shortcut/relative", "absolute"))
	requireNoError(t, writeText("absolute", "text"))
	assertFileContent(t, "real/new/report", "text")
	assertFileType(t, "absolute", fs.ModeSymlink)
	assertFileType(t, "real/inner/relative", fs.ModeSymlink)
}

func TestWriteFileRejectsSymlinkLoop(t *testing.T) {
	t.Chdir(t.TempDir())
	requireNoError(t, os.Symlink("loop", "loop"))
	if err := writeText("loop", "text"); !errors.Is(err, syscall.ELOOP) {
		t.Errorf("got %v", err)
	}
}

func assertEntryCount(t *testing.T, dir string, want int) {
	t.Helper()
	if entries, _ := os.ReadDir(dir); len(entries) != want {
		t.Errorf("%s has the entries %v, want %d", dir, entries, want)
	}
}

func TestResolvePathRejectsLoopThroughMissingDirectory(t *testing.T) {
	t.Chdir(t.TempDir())
	requireNoError(t, os.Symlink("missing/../loop", "loop"))
	if path, err := ResolvePath("loop"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %q and %v", path, err)
	}
}

func TestCheckWritableCreatesNoFiles(t *testing.T) {
	t.Chdir(t.TempDir())
	requireNoError(t, writeText("file", "text"))
	requireNoError(t, os.Mkdir("directory", 0o777))
	for path, want := range map[string]error{
		"file": nil, "new/deep/report": nil, os.DevNull: nil,
		"directory": syscall.EISDIR, "new/": syscall.EISDIR, "file/report": syscall.ENOTDIR,
	} {
		if got := CheckWritable(path); !errors.Is(got, want) {
			t.Errorf("CheckWritable(%q) = %v, want %v", path, got, want)
		}
	}
	assertEntryCount(t, ".", 2)
}

func TestBackupPreservesSymlinkAndInode(t *testing.T) {
	t.Chdir(t.TempDir())
	requireNoError(t, writeText("report", "old"))
	requireNoError(t, os.Symlink("report", "link"))
	originalInfo, err := os.Stat("report")
	requireNoError(t, err)
	backup, err := MoveToBackup("link")
	requireNoError(t, err)
	assertNotExist(t, "report")
	assertFileType(t, "link", fs.ModeSymlink)
	if paths := slices.Collect(FindAbandonedPaths(".")); paths != nil {
		t.Errorf("the backup is not locked: %v", paths)
	}
	requireNoError(t, backup.Restore())
	restoredInfo, err := os.Stat("report")
	if err != nil || !os.SameFile(originalInfo, restoredInfo) || !restoredInfo.ModTime().Equal(originalInfo.ModTime()) {
		t.Errorf("got %+v (%v), want %+v", restoredInfo, err, originalInfo)
	}

	backup, err = MoveToBackup("link")
	requireNoError(t, err)
	backup.Discard()
	assertEntryCount(t, ".", 1)
}

func TestRestorePreservesNewerFile(t *testing.T) {
	t.Chdir(t.TempDir())
	requireNoError(t, writeText("report", "old"))
	backup, err := MoveToBackup("report")
	requireNoError(t, err)
	requireNoError(t, writeText("report", "new"))
	requireNoError(t, backup.Restore())
	assertFileContent(t, "report", "new")
	assertEntryCount(t, ".", 1)
}

func TestMoveToBackupMovesOnlyRegularFiles(t *testing.T) {
	t.Chdir(t.TempDir())
	requireNoError(t, syscall.Mkfifo("pipe", 0o666))
	requireNoError(t, os.Symlink("pipe", "link"))
	requireNoError(t, os.Mkdir("directory", 0o777))
	for _, path := range []string{"pipe", "link", "directory", "missing", "missing/report", "pipe/report"} {
		if backup, err := MoveToBackup(path); backup != nil || err != nil {
			t.Errorf("MoveToBackup(%q) = %v, %v", path, backup, err)
		}
	}
}

func TestWriteFileSharesInheritedDescriptorOffset(t *testing.T) {
	t.Chdir(t.TempDir())
	logFile, err := os.Create("log")
	requireNoError(t, err)
	defer func() { _ = logFile.Close() }()
	if err := CheckWritable(fmt.Sprint("/dev/fd/", logFile.Fd())); err == nil {
		t.Error("CheckWritable accepted a descriptor that was not inherited")
	}
	// Like an inherited descriptor, the result of dup is not close-on-exec.
	descriptor, err := syscall.Dup(int(logFile.Fd()))
	requireNoError(t, err)
	defer func() { _ = syscall.Close(descriptor) }()
	path := fmt.Sprint("/dev/fd/", descriptor)

	_, _ = logFile.WriteString("before ")
	if backup, err := MoveToBackup(path); backup != nil || err != nil {
		t.Errorf("MoveToBackup(%q) = %v, %v", path, backup, err)
	}
	requireNoError(t, writeText(path, "report"))
	_, _ = logFile.WriteString(" after")
	assertFileContent(t, "log", "before report after")
}

func TestFindAbandonedPathsYieldsOnlyUnlockedLocalPaths(t *testing.T) {
	dir := t.TempDir()
	liveDir, err := MkdirTemp(dir)
	requireNoError(t, err)
	defer UnlockTempPath(liveDir)
	liveFile, err := Create(filepath.Join(dir, "report"))
	requireNoError(t, err)
	defer liveFile.Discard()
	abandonedDir, err := MkdirTemp(dir)
	requireNoError(t, err)
	UnlockTempPath(abandonedDir)

	hostID, bootID := getHostIDs()
	const otherID, randomSuffix = "01234567", "0123456789"
	want := []string{abandonedDir}
	for name, isAbandoned := range map[string]bool{
		filePrefix + hostID + otherID + randomSuffix:        true, // before a reboot
		filePrefix + otherID + bootID + randomSuffix:        true, // in another container
		filePrefix + otherID + otherID + randomSuffix:       false,
		filePrefix + hostID + bootID + randomSuffix + ".go": false,
		"gpurun-locks": false,
	} {
		requireNoError(t, os.WriteFile(filepath.Join(dir, name), nil, 0o666))
		if isAbandoned {
			want = append(want, filepath.Join(dir, name))
		}
	}
	requireNoError(t, os.Symlink("gpurun-locks", filepath.Join(dir, newTempName(directoryPrefix))))
	slices.Sort(want)
	if got := slices.Collect(FindAbandonedPaths(dir)); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestWriteFileSucceedsDuringConcurrentCleanup(t *testing.T) {
	dir := t.TempDir()
	ctx, cancel := context.WithCancel(t.Context())
	var cleanupGroup sync.WaitGroup
	defer cleanupGroup.Wait()
	defer cancel()
	cleanupGroup.Go(func() {
		for ctx.Err() == nil {
			for path := range FindAbandonedPaths(dir) {
				_ = os.Remove(path)
			}
		}
	})
	for range 500 {
		requireNoError(t, writeText(filepath.Join(dir, "report"), "text"))
	}
	assertFileContent(t, filepath.Join(dir, "report"), "text")
}
