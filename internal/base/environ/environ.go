// Package environ edits the environment variables of a child process.
package environ

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/fsutil"
)

// Variables maps names, normalized by NormalizeName, to values.
type Variables map[string]string

// NormalizeName returns the canonical form of name. Names are case-insensitive on Windows.
func NormalizeName(name string) string {
	if runtime.GOOS == "windows" {
		return strings.ToUpper(name)
	}
	return name
}

// Parse parses entries of the form NAME=VALUE.
func Parse(entries []string) Variables {
	variables := Variables{}
	for _, entry := range entries {
		name, value, _ := strings.Cut(entry, "=")
		if name != "" {
			variables[NormalizeName(name)] = value
		}
	}
	return variables
}

// Lookup is like os.LookupEnv.
func (v Variables) Lookup(name string) (string, bool) {
	value, isSet := v[NormalizeName(name)]
	return value, isSet
}

// ListEntries returns entries of the form NAME=VALUE, sorted by name.
func (v Variables) ListEntries() []string {
	entries := make([]string, 0, len(v))
	for _, name := range slices.Sorted(maps.Keys(v)) {
		entries = append(entries, name+"="+v[name])
	}
	return entries
}

// Append appends items to the variable name, whose value is a list delimited by separator.
func (v Variables) Append(name, separator string, items ...string) {
	if len(items) == 0 {
		return
	}
	if v[name] != "" {
		items = append([]string{v[name]}, items...)
	}
	v[name] = strings.Join(items, separator)
}

// AppendDirs appends each of dirs to the search path in the variable name, unless it is already listed.
func (v Variables) AppendDirs(name string, dirs []string) {
	for _, dir := range dirs {
		if !slices.Contains(filepath.SplitList(v[name]), dir) {
			v.Append(name, string(os.PathListSeparator), dir)
		}
	}
}

// LookPath finds program as exec.LookPath would in a process with the environment v.
func (v Variables) LookPath(program string) (string, error) {
	if filepath.Base(program) != program {
		return exec.LookPath(program)
	}
	if path := fsutil.FindExecutable(filepath.SplitList(v["PATH"]), program); path != "" {
		return path, nil
	}
	return "", &exec.Error{Name: program, Err: exec.ErrNotFound}
}

// A Change is the difference between two environments.
type Change struct {
	Set   map[string]string `json:"set"`
	Unset []string          `json:"unset,omitempty"`
}

// DiffFrom returns the change that transforms baseVariables into v.
func (v Variables) DiffFrom(baseVariables Variables) Change {
	change := Change{Set: map[string]string{}}
	for name, value := range v {
		oldValue, wasSet := baseVariables[name]
		if !wasSet || oldValue != value {
			change.Set[name] = value
		}
	}
	for name := range baseVariables {
		if _, isSet := v[name]; !isSet {
			change.Unset = append(change.Unset, name)
		}
	}
	slices.Sort(change.Unset)
	return change
}
