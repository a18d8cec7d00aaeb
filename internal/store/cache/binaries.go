package cache

import (
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"
)

// A BinaryCache stores test binaries between runs. A run moves the binaries that it needs into its own directory, lets
// go update them there, and moves them back when it ends. Runs therefore share no file and need no lock, and a killed
// run leaves no partial file in the cache.
type BinaryCache struct {
	dir string
	// checksums maps each key to the checksum of its binary when it was stored. The file name is KEY-CHECKSUM.
	checksums map[string]Checksum
}

// A Checksum detects a corrupt binary. The go command reads only the start of a binary to decide whether it is up to
// date.
type Checksum uint32

// OpenBinaryCache indexes the cached binaries, and removes those with a malformed name or a duplicate key.
func (c Cache) OpenBinaryCache() (*BinaryCache, error) {
	b := &BinaryCache{dir: filepath.Join(c.Dir, binDir), checksums: map[string]Checksum{}}
	if err := os.MkdirAll(b.dir, 0o700); err != nil {
		return nil, c.wrapWriteError(err)
	}
	entries, err := os.ReadDir(b.dir)
	for _, entry := range entries {
		key, checksumText, _ := strings.Cut(entry.Name(), "-")
		checksum, parseErr := strconv.ParseUint(checksumText, 10, 32)
		// Two concurrent runs can each store a binary under the same key.
		if b.Has(key) || parseErr != nil {
			_ = os.Remove(filepath.Join(b.dir, entry.Name()))
		} else {
			b.checksums[key] = Checksum(checksum)
		}
	}
	return b, err
}

// Has reports whether a binary was cached under key when the cache was opened.
func (b *BinaryCache) Has(key string) bool {
	_, found := b.checksums[key]
	return found
}

func (b *BinaryCache) getPath(key string, checksum Checksum) string {
	return filepath.Join(b.dir, fmt.Sprint(key, "-", checksum))
}

// MoveOut moves the binary cached under key to path, and reports whether it exists and matches its checksum. It removes
// a corrupt binary.
func (b *BinaryCache) MoveOut(key, path string) (Checksum, bool) {
	expectedChecksum, found := b.checksums[key]
	if !found || os.Rename(b.getPath(key, expectedChecksum), path) != nil {
		return 0, false
	}
	checksum, err := ComputeChecksum(path)
	if err != nil || checksum != expectedChecksum || os.Chmod(path, 0o755) != nil {
		_ = os.Remove(path)
		return 0, false
	}
	return expectedChecksum, true
}

// Store moves the binary at path into the cache. checksum must have been computed while the binary was known to be
// intact.
func (b *BinaryCache) Store(key, path string, checksum Checksum) {
	now := time.Now()
	_ = os.Chtimes(path, now, now)
	_ = os.Rename(path, b.getPath(key, checksum))
}

// CPUs have an instruction for this polynomial, so a checksum costs little more than reading the file.
var castagnoliTable = crc32.MakeTable(crc32.Castagnoli)

// A 128 KiB buffer fits in the CPU cache.
var bufferPool = sync.Pool{New: func() any { return new([128 << 10]byte) }}

// ComputeChecksum returns the CRC-32C of the file at path.
func ComputeChecksum(path string) (Checksum, error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer func() { _ = file.Close() }()
	buffer := bufferPool.Get().(*[128 << 10]byte)
	defer bufferPool.Put(buffer)
	hash := crc32.New(castagnoliTable)
	// The wrapper hides the file's WriteTo, which would not use the buffer.
	_, err = io.CopyBuffer(hash, struct{ io.Reader }{file}, buffer[:])
	return Checksum(hash.Sum32()), err
}
