// Package testlog parses the log in which a test binary records the environment variables and files that its tests
// accessed. The result cache of go test uses the same log; gpurun uses it to find additional inputs for --changed.
package testlog

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/base/digest"
	"github.com/gpurun/gpurun/internal/base/environ"
	"github.com/gpurun/gpurun/internal/base/fsutil"
	"github.com/gpurun/gpurun/internal/base/lists"
)

// Reads lists the environment variables and the absolute paths that tests accessed. The history stores it, so its JSON
// keys must not change.
type Reads struct {
	Variables []string `json:",omitempty"`
	// OpenedPaths lists the files and directories that were opened, and StatPaths those that were passed to stat.
	OpenedPaths []string `json:"Opened,omitempty"`
	StatPaths   []string `json:"Checked,omitempty"`
}

// bufferSize is the size in bytes of the test binary's log buffer. The binary flushes the buffer when it is full and
// when m.Run returns.
const bufferSize = 4096

// Parse reads the log of a binary whose initial working directory was dir. isComplete is true if the binary finished
// its tests. The log has one line per call, so a call in a loop can make it very large.
func Parse(log io.Reader, dir string) (reads Reads, isComplete bool) {
	totalBytes := 0
	seenLines := map[string]bool{}
	for reader := bufio.NewReaderSize(log, 16<<10); ; {
		line, err := reader.ReadSlice('\n')
		totalBytes += len(line)
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return reads.deduplicate(), totalBytes%bufferSize != 0
		}
		if seenLines[string(line)] {
			continue
		}
		seenLines[string(line)] = true
		operation, name, _ := strings.Cut(strings.TrimSuffix(string(line), "\n"), " ")
		switch operation {
		case "getenv":
			// gpurun always sets PWD to the package's directory, so the caller's value is not an input.
			if name != "PWD" {
				reads.Variables = append(reads.Variables, name)
			}
		case "chdir":
			dir = name
			// Relative paths that were already seen now refer to other files.
			clear(seenLines)
		case "open":
			reads.OpenedPaths = append(reads.OpenedPaths, fsutil.JoinIfRelative(dir, name))
		case "stat":
			reads.StatPaths = append(reads.StatPaths, fsutil.JoinIfRelative(dir, name))
		}
	}
}

// Add appends the reads of another process. TakeSnapshot removes the duplicates, because a package can have thousands
// of processes.
func (r *Reads) Add(other Reads) {
	r.Variables = append(r.Variables, other.Variables...)
	r.OpenedPaths = append(r.OpenedPaths, other.OpenedPaths...)
	r.StatPaths = append(r.StatPaths, other.StatPaths...)
}

// deduplicate returns the reads sorted and without duplicates.
func (r Reads) deduplicate() Reads {
	return Reads{
		Variables:   lists.SortUnique(r.Variables),
		OpenedPaths: lists.SortUnique(r.OpenedPaths),
		StatPaths:   lists.SortUnique(r.StatPaths),
	}
}

// A Snapshot holds Reads and a digest of the state of those inputs.
type Snapshot struct {
	Reads
	// Digest is "" if the state is unknown.
	Digest string
}

// TakeSnapshot returns a snapshot of the reads of tests that started at startTime. It tracks only the paths under dirs,
// because other paths are mostly temporary files and system files.
func TakeSnapshot(reads Reads, dirs []string, env environ.Variables, startTime time.Time) Snapshot {
	// A test may access a directory through its path with symbolic links resolved.
	dirs = slices.Concat(dirs, lists.Map(dirs, fsutil.ResolveSymlinks))
	isInProject := func(path string) bool {
		return slices.ContainsFunc(dirs, func(dir string) bool { return fsutil.IsWithin(dir, path) })
	}
	reads = reads.deduplicate()
	reads.OpenedPaths = lists.Filter(reads.OpenedPaths, isInProject)
	reads.StatPaths = lists.Filter(reads.StatPaths, isInProject)
	stateDigest, lastChangeTime := reads.computeDigest(env)
	if lastChangeTime.After(startTime) {
		// The tests may have read the file before it changed.
		stateDigest = ""
	}
	return Snapshot{Reads: reads, Digest: stateDigest}
}

// IsCurrent reports whether the variables in env and the files still match Digest.
func (s Snapshot) IsCurrent(env environ.Variables) bool {
	stateDigest, _ := s.computeDigest(env)
	return stateDigest == s.Digest
}

// runtimeVariables lists the variables that the runtime and the standard library read without logging them.
var runtimeVariables = []string{"GODEBUG", "GOMAXPROCS", "GOGC", "GOMEMLIMIT", "GORACE", "TZ", "ZONEINFO"}

// computeDigest returns a digest of the current state of the inputs, and the latest change time of the files.
func (r Reads) computeDigest(env environ.Variables) (stateDigest string, lastChangeTime time.Time) {
	var parts []string
	recordChangeTime := func(path string) {
		if info, err := os.Stat(path); err == nil {
			stamp := digest.NewFileStamp(info)
			changeTime := time.Unix(0, max(stamp.ModTimeNanos, stamp.ChangeTimeNanos))
			if changeTime.After(lastChangeTime) {
				lastChangeTime = changeTime
			}
		}
	}
	for _, name := range slices.Concat(runtimeVariables, r.Variables) {
		value, isSet := env[environ.NormalizeName(name)]
		parts = append(parts, fmt.Sprint(isSet), value)
	}
	for _, path := range lists.SortUnique(r.OpenedPaths, r.StatPaths) {
		info, err := os.Stat(path)
		switch {
		case err != nil:
			parts = append(parts, "missing")
			// The parent directory's change time reveals a recent removal.
			recordChangeTime(filepath.Dir(path))
		case info.Mode().IsRegular():
			parts = append(parts, fmt.Sprint(digest.NewFileStamp(info)))
			recordChangeTime(path)
		default:
			parts = append(parts, "present")
		}
	}
	for _, path := range r.OpenedPaths {
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			entries, _ := os.ReadDir(path)
			parts = append(parts, strings.Join(lists.Map(entries, os.DirEntry.Name), string(filepath.Separator)))
			recordChangeTime(path)
		}
	}
	return digest.HashStrings(parts...), lastChangeTime
}
