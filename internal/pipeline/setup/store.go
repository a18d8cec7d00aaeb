package setup

// This file stores the outputs of steps in the cache. All writes are optional: after a lost entry, the step runs again.

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/base/atomicfile"
	"github.com/gpurun/gpurun/internal/base/digest"
	"github.com/gpurun/gpurun/internal/base/fsutil"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/store/cache"
)

// A store is a directory with the output list of each step key, their content by digest, and each checkout's state.
type store struct{ cache cache.Cache }

func (s store) getDir() string { return s.cache.SetupDir() }

func (s store) getPath(name string) string { return filepath.Join(s.getDir(), name) }

func (s store) readJSON(name string, value any) bool {
	text, err := os.ReadFile(s.getPath(name))
	return err == nil && json.Unmarshal(text, value) == nil
}

func (s store) writeJSON(name string, value any) {
	_ = atomicfile.WriteFile(s.getPath(name), func(w io.Writer) error { return json.NewEncoder(w).Encode(value) })
}

// markAsUsed postpones the eviction of an entry.
func (s store) markAsUsed(name string) { _ = os.Chtimes(s.getPath(name), time.Time{}, time.Now()) }

func formatStateName(dir string) string {
	return "checkout-" + digest.HashStrings(fsutil.ResolveSymlinks(dir))
}

func (s store) loadState(dir string) *checkoutState {
	state := newCheckoutState(dir)
	if !s.readJSON(formatStateName(dir), state) {
		state = newCheckoutState(dir)
	}
	identity := state.readStamp(config.FileName)
	state.isSameCheckout = state.Identity == identity
	if !state.isSameCheckout {
		clear(state.LastAttempts)
		// The outputs that a new checkout lacks were not deleted by the user.
		maps.DeleteFunc(state.WrittenDigests, func(name, _ string) bool { return !state.isWritten(name) })
		maps.DeleteFunc(state.CachedDigests, func(name string, entry cachedDigest) bool {
			return state.readStamp(name) != entry.Stamp
		})
	}
	state.Identity = identity
	return state
}

func (s store) saveState(state *checkoutState) { s.writeJSON(formatStateName(state.dir), state) }

// formatListName returns the name of the output list for key. dir is "" if the outputs are valid in any checkout.
func formatListName(key, dir string) string { return "outputs-" + digest.HashStrings(key, dir) }

// loadOutputs returns the outputs that were saved under key, if they are valid for the checkout dir.
func (s store) loadOutputs(key, dir string) (outputs []File, found bool) {
	for _, name := range []string{formatListName(key, dir), formatListName(key, "")} {
		if s.readJSON(name, &outputs) && len(outputs) > 0 {
			s.markAsUsed(name)
			for _, output := range outputs {
				s.markAsUsed(output.Digest)
			}
			return outputs, true
		}
	}
	return nil, false
}

// saveOutputs saves the outputs in dir under key. It omits the content of a file that would take over a quarter of the
// cache.
func (s store) saveOutputs(key, dir string, outputs []File) {
	requiredDir := ""
	dirSpellings := lists.RemoveDuplicates([]string{dir, fsutil.ResolveSymlinks(dir)})
	for _, output := range outputs {
		path := filepath.Join(dir, filepath.FromSlash(output.Path))
		// An output that contains the checkout's path, as in an rpath, would refer to this checkout from any other.
		isInOutput := func(text string) bool { return containsText(path, text) }
		if requiredDir == "" && slices.ContainsFunc(dirSpellings, isInOutput) {
			requiredDir = dir
		}
		if info, err := os.Stat(path); err == nil && info.Size() <= cmp.Or(s.cache.MaxBytes, cache.DefaultMaxBytes)/4 {
			_ = copyFile(path, s.getPath(output.Digest), output)
		}
	}
	_ = os.Remove(s.getPath(formatListName(key, dir)))
	s.writeJSON(formatListName(key, requiredDir), outputs)
	s.cache.Trim(true)
}

// containsText reports whether the file at path contains text or cannot be read.
func containsText(path, text string) bool {
	file, err := os.Open(path)
	if err != nil {
		return true
	}
	defer func() { _ = file.Close() }()
	const chunkBytes = 256 << 10
	buffer := make([]byte, chunkBytes+len(text))
	for offset := int64(0); ; offset += chunkBytes {
		byteCount, err := file.ReadAt(buffer, offset)
		if found := bytes.Contains(buffer[:byteCount], []byte(text)); found || err != nil {
			return found || !errors.Is(err, io.EOF)
		}
	}
}

// copyFile atomically copies sourcePath to destinationPath, unless its content differs from expected.
func copyFile(sourcePath, destinationPath string, expected File) error {
	source, err := os.Open(sourcePath)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	err = atomicfile.WriteFile(destinationPath, func(w io.Writer) error {
		actualDigest, err := digest.HashReader(io.TeeReader(source, w))
		if err == nil && actualDigest != expected.Digest {
			err = fmt.Errorf("%s does not have the expected content of %s", sourcePath, expected.Path)
		}
		return err
	})
	if err != nil {
		return err
	}
	info, err := os.Stat(destinationPath)
	if err != nil {
		return err
	}
	// Whoever may read an executable output may execute it.
	mode := info.Mode() &^ fs.FileMode(0o111)
	if expected.IsExecutable {
		mode |= mode & 0o444 >> 2
	}
	return os.Chmod(destinationPath, mode)
}
