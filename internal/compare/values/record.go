package values

// This file writes and reads the values directory of a process. It contains an index file with one line for each set,
// and a data file.

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/maphash"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
)

const indexFileName = "index"

// An Entry is a set that a test recorded.
type Entry struct {
	Test string
	Set
	Location
}

// NewSet returns the Set and the bytes of numbers. The caller sets Name, Tolerance and CallSite.
func NewSet[T Number](numbers []T) (set Set, data []byte) {
	elementType := reflect.TypeFor[T]()
	set = Set{Type: elementType.Kind().String(), ElementBytes: int(elementType.Size()), Count: int64(len(numbers))}
	if format, isDecoded := findFloatFormat[T](); isDecoded {
		set.Type, set.FloatTable = format.name, format.encodedTable
	}
	return set, viewAsBytes(numbers)
}

// A Recorder writes the sets of one process. It is safe for concurrent use.
type Recorder struct {
	indexFile, dataFile *os.File
	seed                maphash.Seed

	mu        sync.Mutex
	dataBytes int64
	// offsets deduplicates the written data, since under -count the same numbers are recorded repeatedly.
	offsets map[fingerprint]int64
}

type fingerprint struct {
	hash      uint64
	sizeBytes int
}

// NewRecorder opens the index and data files in dir, and never closes them. A test's child process may record in the
// same directory.
func NewRecorder(dir string) (*Recorder, error) {
	indexFile, err := os.OpenFile(filepath.Join(dir, indexFileName), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return nil, err
	}
	dataFile, err := os.CreateTemp(dir, "numbers")
	if err != nil {
		return nil, err
	}
	// A wrapper such as sudo may run the test as a different user from gpurun's.
	_ = dataFile.Chmod(0o644)
	return &Recorder{
		indexFile: indexFile, dataFile: dataFile, seed: maphash.MakeSeed(), offsets: map[fingerprint]int64{},
	}, nil
}

// Record writes set and data. The caller may modify data afterwards.
func (r *Recorder) Record(testName string, set Set, data []byte) error {
	if isBigEndian {
		data = slices.Clone(data)
		swapByteOrder(set, data)
	}
	key := fingerprint{hash: maphash.Bytes(r.seed, data), sizeBytes: len(data)}
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, isWritten := r.offsets[key]; !isWritten {
		if _, err := r.dataFile.WriteAt(data, r.dataBytes); err != nil {
			return err
		}
		r.offsets[key] = r.dataBytes
		r.dataBytes += int64(len(data))
	}
	location := Location{File: filepath.Base(r.dataFile.Name()), Offset: r.offsets[key]}
	return json.NewEncoder(r.indexFile).Encode(Entry{Test: testName, Set: set, Location: location})
}

// ReadEntries returns the entries that a process recorded in dir, in order.
func ReadEntries(dir string) ([]Entry, error) {
	indexData, err := os.ReadFile(filepath.Join(dir, indexFileName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var entries []Entry
	for line := range bytes.Lines(indexData) {
		if !bytes.HasSuffix(line, []byte("\n")) {
			// The process terminated during Record, so that test has not passed.
			break
		}
		var entry Entry
		if json.Unmarshal(line, &entry) != nil || !entry.IsValid() {
			return nil, fmt.Errorf("line %d of the values index is corrupt, or is from a newer gputest", len(entries)+1)
		}
		entry.File = filepath.Join(dir, filepath.Base(entry.File))
		entries = append(entries, entry)
	}
	return entries, err
}
