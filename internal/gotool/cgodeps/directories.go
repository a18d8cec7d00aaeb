package cgodeps

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/fsutil"
	"github.com/gpurun/gpurun/internal/base/lists"
)

// This file computes the directories in which a new file can shadow a header.

var (
	searchListRegexp     = regexp.MustCompile(`(?s)search starts here:\r?\n(.*?)End of search list`)
	nonexistentDirRegexp = regexp.MustCompile(`ignoring nonexistent directory "(.*)"`)
)

// parseIncludePath returns the directories that a compiler searches, including nonexistent ones, from stderr, the
// output of -v.
func parseIncludePath(stderr, dir string) []string {
	var directories []string
	for _, list := range searchListRegexp.FindAllStringSubmatch(stderr, -1) {
		for line := range strings.Lines(list[1]) {
			if strings.HasPrefix(line, " ") {
				searchDir := strings.TrimSuffix(strings.TrimSpace(line), " (framework directory)")
				directories = append(directories, joinWithoutClean(dir, searchDir))
			}
		}
	}
	for _, match := range nonexistentDirRegexp.FindAllStringSubmatch(stderr, -1) {
		directories = append(directories, joinWithoutClean(dir, match[1]))
	}
	return lists.SortUnique(directories)
}

// listSearchDirectories returns every directory in which a new file could shadow one of headers. A header that was
// found as sys/types.h could instead be found under any other directory of includePath. probedSubdirs lists additional
// subdirectories of that kind.
func listSearchDirectories(includePath, headers []string, probedSubdirs ...string) []string {
	var headerDirs []string
	for _, header := range headers {
		headerDir, _ := filepath.Split(header)
		headerDirs = append(headerDirs, headerDir)
	}
	headerDirs = lists.SortUnique(headerDirs)
	subdirs := []string{""}
	for _, headerDir := range headerDirs {
		for _, root := range includePath {
			if subdir, isUnderRoot := strings.CutPrefix(headerDir, root); isUnderRoot {
				subdirs = append(subdirs, subdir)
			}
		}
	}
	directories := slices.Clone(headerDirs)
	for _, subdir := range probedSubdirs {
		subdirs = append(subdirs, string(filepath.Separator)+subdir)
		// A quoted name is first resolved against the directory of the including file.
		for _, headerDir := range headerDirs {
			directories = append(directories, headerDir+subdir)
		}
	}
	for _, subdir := range lists.SortUnique(subdirs) {
		for _, root := range includePath {
			directories = append(directories, root+subdir)
		}
	}
	return lists.SortUnique(directories)
}

var hasIncludeDirRegexp = regexp.MustCompile(`__has_include(?:_next)?\s*\(\s*[<"]([^>"\n]*/)`)

// findProbedSubdirectories returns the subdirectories that __has_include searches, since a header may be created there
// later.
func findProbedSubdirectories(preambles, paths []string) []string {
	texts := slices.Concat(preambles, lists.Map(paths, fsutil.ReadTrimmedText))
	var subdirs []string
	for _, text := range texts {
		for _, match := range hasIncludeDirRegexp.FindAllStringSubmatch(text, -1) {
			subdirs = append(subdirs, match[1])
		}
	}
	return lists.SortUnique(subdirs)
}
