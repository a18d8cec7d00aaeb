// Package fsutil provides file system helpers: path manipulation, file and executable lookup, and text file decoding. A
// function that returns no error treats an unreadable file as nonexistent.
package fsutil

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Glob returns the paths in dir that match pattern. Metacharacters in dir are not interpreted.
func Glob(dir, pattern string) []string {
	matches, _ := fs.Glob(os.DirFS(dir), pattern)
	for i, match := range matches {
		matches[i] = filepath.Join(dir, match)
	}
	return matches
}

// Exists reports whether a file of any type exists at path.
func Exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// ReadTrimmedText returns the content of path without leading and trailing white space, or "" if it cannot be read.
func ReadTrimmedText(path string) string {
	text, _ := os.ReadFile(path)
	return strings.TrimSpace(string(text))
}

// ResolveSymlinks returns path with its symbolic links resolved, or the cleaned path if that fails.
func ResolveSymlinks(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return filepath.Clean(path)
}

// FindFile returns the path of name in the first of dirs that contains it, or "".
func FindFile(dirs []string, name string) string {
	for _, dir := range dirs {
		if path := filepath.Join(dir, name); Exists(path) {
			return path
		}
	}
	return ""
}

// FindExecutable returns the path of the executable name in dirs, or "". It skips relative directories, as
// exec.LookPath does.
func FindExecutable(dirs []string, name string) string {
	for _, dir := range dirs {
		if path := filepath.Join(dir, name); name != "" && filepath.IsAbs(path) {
			if executablePath, err := exec.LookPath(path); err == nil {
				return executablePath
			}
		}
	}
	return ""
}
