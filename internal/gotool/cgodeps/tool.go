package cgodeps

import (
	"context"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/base/environ"
	"github.com/gpurun/gpurun/internal/base/lists"
)

// A DependencyKind is the category of a MissingDependency.
type DependencyKind int

// The values of DependencyKind.
const (
	Header DependencyKind = iota
	Library
	PkgConfigPackage
)

// A MissingDependency is a header, library or package that the compiler, the linker or pkg-config could not find.
type MissingDependency struct {
	Kind DependencyKind
	Name string
}

func (m MissingDependency) String() string {
	switch m.Kind {
	case Header:
		return "the header " + m.Name
	case Library:
		return "the library " + m.Name
	}
	return "the pkg-config package " + m.Name
}

// notFoundPatterns match the errors of GCC, Clang, GNU ld, gold, lld, Apple's ld and pkg-config for a missing file.
var notFoundPatterns = []struct {
	kind    DependencyKind
	message *regexp.Regexp
}{
	{Header, regexp.MustCompile(`:\d+: fatal error: (.+): No such file or directory`)},
	{Header, regexp.MustCompile(`fatal error: '(.+)' file not found`)},
	{Library, regexp.MustCompile(`(?:cannot find|unable to find library|library not found for) -l:?([^\s:]+)`)},
	{Library, regexp.MustCompile(`ld: library '(.+)' not found`)},
	{Library, regexp.MustCompile(`(?:cannot find|error:) (/.+\.(?:a|so[.\d]*)): No such file or directory`)},
	{Library, regexp.MustCompile(`no such file or directory: '(/.+\.(?:a|so[.\d]*|dylib))'`)},
	{PkgConfigPackage, regexp.MustCompile(`Package '?([^\s']+)'?,? (?:was not found|required by .* not found)`)},
}

func parseMissingDependencies(stderr string) []MissingDependency {
	var missingDependencies []MissingDependency
	for _, pattern := range notFoundPatterns {
		for _, match := range pattern.message.FindAllStringSubmatch(stderr, -1) {
			missingDependencies = append(missingDependencies, MissingDependency{Kind: pattern.kind, Name: match[1]})
		}
	}
	return lists.RemoveDuplicates(missingDependencies)
}

// A toolResult is the output of a compiler, a linker or pkg-config.
type toolResult struct {
	stdout, stderr string
	failed         bool
}

func runTool(ctx context.Context, dir string, env, command []string) toolResult {
	if len(command) == 0 {
		return toolResult{failed: true}
	}
	program := command[0]
	if filepath.Base(program) == program {
		// If LookPath fails, program is "", and starting the command fails.
		program, _ = environ.Parse(env).LookPath(program)
	}
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, program, command[1:]...)
	cmd.Dir = dir
	// stderr is parsed, so it must not be localized.
	cmd.Env = append(slices.Clip(env), "LC_ALL=C", "PWD="+dir)
	cmd.Stderr = &stderr
	cmd.WaitDelay = time.Second
	output, err := cmd.Output()
	return toolResult{stdout: string(output), stderr: stderr.String(), failed: err != nil}
}

var makeUnescaper = strings.NewReplacer(`\ `, " ", `\#`, "#", "$$", "$")

// parsePrerequisites parses a dependency makefile that has an empty rule for each prerequisite, as -MP writes it. Those
// rules have one name per line, so a name with spaces is unambiguous even from GNU ld, which does not escape it.
func parsePrerequisites(makefile, dir string) []string {
	var paths []string
	for line := range strings.Lines(makefile) {
		name, isEmptyRule := strings.CutSuffix(strings.TrimRight(line, "\r\n"), ":")
		if isEmptyRule {
			paths = append(paths, joinWithoutClean(dir, makeUnescaper.Replace(name)))
		}
	}
	return lists.RemoveDuplicates(paths)
}

// joinWithoutClean resolves path against dir without cleaning it, since ".." after a symbolic link does not resolve to
// the link's directory.
func joinWithoutClean(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return dir + string(filepath.Separator) + path
}
