package cache

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

// binaryContent is larger than the read buffer of ComputeChecksum.
var binaryContent = bytes.Repeat([]byte("program "), 40_000)

func openBinaryCache(t *testing.T, c Cache) *BinaryCache {
	t.Helper()
	b, err := c.OpenBinaryCache()
	requireNoError(t, err)
	return b
}

// storeBinary stores a binary with an old modification time under "key", and returns its path in the cache.
func storeBinary(t *testing.T, b *BinaryCache, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "a.test")
	requireNoError(t, os.WriteFile(path, content, 0o700))
	buildTime := time.Now().Add(-99 * day)
	requireNoError(t, os.Chtimes(path, buildTime, buildTime))
	checksum, err := ComputeChecksum(path)
	requireNoError(t, err)
	b.Store("key", path, checksum)
	return b.getPath("key", checksum)
}

// moveOutBinary returns the content of the binary under "key", or nil if it is missing or corrupt.
func moveOutBinary(t *testing.T, b *BinaryCache) []byte {
	t.Helper()
	path := filepath.Join(t.TempDir(), "a.test")
	checksum, found := b.MoveOut("key", path)
	actualChecksum, err := ComputeChecksum(path)
	if found != (err == nil) || checksum != actualChecksum {
		t.Errorf("MoveOut = %d, %v, but the checksum of the file is %d (%v)", checksum, found, actualChecksum, err)
	}
	content, _ := os.ReadFile(path)
	return content
}

func TestMoveOutSucceedsForOnlyOneRun(t *testing.T) {
	c := Cache{Dir: t.TempDir()}
	storeBinary(t, openBinaryCache(t, c), binaryContent)
	firstRun := openBinaryCache(t, c)
	secondRun := openBinaryCache(t, c)
	if !firstRun.Has("key") || firstRun.Has("other") {
		t.Errorf("checksums = %v", firstRun.checksums)
	}
	if !bytes.Equal(moveOutBinary(t, firstRun), binaryContent) {
		t.Error("MoveOut did not return the binary to the first run")
	}
	if moveOutBinary(t, secondRun) != nil || moveOutBinary(t, openBinaryCache(t, c)) != nil {
		t.Error("MoveOut returned the binary to a second run")
	}
}

func TestMoveOutRemovesCorruptBinary(t *testing.T) {
	lastIndex := len(binaryContent) - 1
	for name, corruptContent := range map[string][]byte{
		"first byte modified": slices.Concat([]byte("x"), binaryContent[1:]),
		"last byte modified":  slices.Concat(binaryContent[:lastIndex], []byte("x")),
		"tail zeroed":         slices.Concat(binaryContent[:4096], make([]byte, len(binaryContent)-4096)),
		"truncated":           binaryContent[:lastIndex],
		"empty":               nil,
		"byte appended":       slices.Concat(binaryContent, []byte{0}),
	} {
		t.Run(name, func(t *testing.T) {
			c := Cache{Dir: t.TempDir()}
			requireNoError(t, os.WriteFile(storeBinary(t, openBinaryCache(t, c), binaryContent), corruptContent, 0o700))
			if moveOutBinary(t, openBinaryCache(t, c)) != nil {
				t.Error("MoveOut returned a corrupt binary")
			}
			assertFiles(t, c, "")
		})
	}
}

func TestOpenBinaryCacheRemovesDuplicateKey(t *testing.T) {
	c := Cache{Dir: t.TempDir()}
	firstRun := openBinaryCache(t, c)
	secondRun := openBinaryCache(t, c)
	storeBinary(t, firstRun, []byte("one"))
	storeBinary(t, secondRun, []byte("two"))
	if got := string(moveOutBinary(t, openBinaryCache(t, c))); got != "one" && got != "two" {
		t.Errorf("got %q", got)
	}
	assertFiles(t, c, "")
}

func TestOpenBinaryCacheRemovesMalformedNames(t *testing.T) {
	c := newPopulatedCache(t, fileAges{
		"bin/a": 0, "bin/b-": 0, "bin/c-x": 0, fmt.Sprint("bin/d-", int64(1<<32)): 0, "bin/e-1": 0,
	})
	if b := openBinaryCache(t, c); len(b.checksums) != 1 {
		t.Errorf("checksums = %v", b.checksums)
	}
	assertFiles(t, c, "bin/e-1")
}

func TestStoreUpdatesModTime(t *testing.T) {
	c := Cache{Dir: t.TempDir()}
	storeBinary(t, openBinaryCache(t, c), binaryContent)
	c.Trim(true)
	if !openBinaryCache(t, c).Has("key") {
		t.Error("the binary was trimmed")
	}
}
