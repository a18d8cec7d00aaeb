package digest

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"
)

func TestFileStampIsReliable(t *testing.T) {
	statTime := time.Unix(1_000_000, 0)
	newStampWithAge := func(age time.Duration) FileStamp {
		return FileStamp{ChangeTimeNanos: statTime.Add(-age).UnixNano()}
	}
	for name, c := range map[string]struct {
		stamp FileStamp
		want  bool
	}{
		"ctime older than the granularity": {newStampWithAge(3 * time.Second), true},
		"ctime within the granularity":     {newStampWithAge(2 * time.Second), false},
		"ctime after statTime":             {newStampWithAge(-time.Hour), false},
		"no ctime":                         {FileStamp{SizeBytes: 1, ModTimeNanos: 1}, false},
	} {
		t.Run(name, func(t *testing.T) {
			if got := c.stamp.IsReliable(statTime); got != c.want {
				t.Errorf("got %v", got)
			}
		})
	}
}

func TestFileStampDistinguishesFilesWithEqualSizeAndModTime(t *testing.T) {
	if runtime.GOOS != "linux" && runtime.GOOS != "darwin" {
		t.Skip("this system reports no inode or ctime")
	}
	modTime := time.Unix(1_000_000, 0)
	createBackdatedFile := func() FileStamp {
		path := filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(path, []byte("abc"), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := os.Chtimes(path, modTime, modTime); err != nil {
			t.Fatal(err)
		}
		info, err := os.Stat(path)
		if err != nil {
			t.Fatal(err)
		}
		return NewFileStamp(info)
	}
	firstStamp := createBackdatedFile()
	if firstStamp.SizeBytes != 3 || firstStamp.ModTimeNanos != modTime.UnixNano() ||
		firstStamp.ChangeTimeNanos <= firstStamp.ModTimeNanos {
		t.Errorf("got %+v", firstStamp)
	}
	if createBackdatedFile().Inode == firstStamp.Inode {
		t.Errorf("two files have the inode %d", firstStamp.Inode)
	}
}
