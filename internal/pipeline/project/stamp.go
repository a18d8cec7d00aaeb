package project

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/base/digest"
)

// maxStampedFiles bounds the time that StampFiles takes in a project with a large data set.
const maxStampedFiles = 100_000

// toolDirectories belong to version control, editors and package managers.
var toolDirectories = strings.Fields(
	".git .hg .svn .jj .idea .vscode .vs .cache .direnv .venv .pixi .conda .tox node_modules")

// IsToolDirectory reports whether name is one of toolDirectories, which contain no project files.
func IsToolDirectory(name string) bool { return slices.Contains(toolDirectories, name) }

// IsPackageSource reports whether the relative path is a Go file that the go command does not skip. Any other Go file
// is data, such as kernel source.
func IsPackageSource(path string) bool {
	isSkipped := func(name string) bool { return name == "testdata" || strings.IndexAny(name, "._") == 0 }
	return filepath.Ext(path) == ".go" && !slices.ContainsFunc(strings.Split(filepath.ToSlash(path), "/"), isSkipped)
}

// StampFiles returns one metadata digest for the Go files below root, and one for all other files. Both are "" if the
// file count exceeds maxStampedFiles, and each is "" if one of its files changed after startTime. It skips tool
// directories, and each path below root for which isExcluded returns true.
func StampFiles(
	root string, startTime time.Time, isExcluded func(path string) bool,
) (goFilesDigest, dataFilesDigest string) {
	s := stamper{root: root, startTimeNanos: startTime.UnixNano(), isExcluded: isExcluded}
	s.addPath(root, nil)
	if len(s.goFiles.entries)+len(s.dataFiles.entries) > maxStampedFiles {
		return "", ""
	}
	return s.goFiles.computeDigest(), s.dataFiles.computeDigest()
}

type stamper struct {
	root               string
	startTimeNanos     int64
	isExcluded         func(path string) bool
	goFiles, dataFiles stampList
}

type stampList struct {
	entries    []string
	hasChanged bool
}

func (l stampList) computeDigest() string {
	if l.hasChanged {
		return ""
	}
	return digest.HashStrings(l.entries...)
}

// addPath follows symbolic links, as a test would. The ancestors of path are used to detect link cycles.
func (s *stamper) addPath(path string, ancestors []fs.FileInfo) {
	if len(s.goFiles.entries)+len(s.dataFiles.entries) > maxStampedFiles {
		return
	}
	if path != s.root && (IsToolDirectory(filepath.Base(path)) || s.isExcluded(path)) {
		return
	}
	info, err := os.Stat(path)
	switch {
	case err != nil:
	case info.Mode().IsRegular():
		list := &s.dataFiles
		if IsPackageSource(strings.TrimPrefix(path, s.root)) {
			list = &s.goFiles
		}
		stamp := digest.NewFileStamp(info)
		list.entries = append(list.entries, fmt.Sprint(path, stamp))
		list.hasChanged = list.hasChanged || stamp.ChangeTimeNanos > s.startTimeNanos
	case !info.IsDir():
	case !slices.ContainsFunc(ancestors, func(ancestor fs.FileInfo) bool { return os.SameFile(ancestor, info) }):
		entries, _ := os.ReadDir(path)
		for _, entry := range entries {
			s.addPath(filepath.Join(path, entry.Name()), append(ancestors, info))
		}
	}
}
