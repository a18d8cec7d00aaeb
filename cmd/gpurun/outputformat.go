package main

import (
	"errors"
	"go/build"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/fsutil"
	"github.com/gpurun/gpurun/internal/config"
)

// This file decides which existing files an output may replace.

// An outputFormat is a kind of file that gpurun, or a test binary, writes.
type outputFormat struct {
	// description completes "it is not ...".
	description string
	// signature matches the first signatureSize bytes of such a file.
	signature  *regexp.Regexp
	extensions []string
}

const signatureSize = 1024

func newOutputFormat(description, signature string, extensions ...string) *outputFormat {
	return &outputFormat{description: description, signature: regexp.MustCompile(signature), extensions: extensions}
}

var (
	reportFormat   = newOutputFormat("a JSON report", `^\{\s*"schema":\s*\d+,\s*"ok"`, ".json")
	junitFormat    = newOutputFormat("JUnit XML", `^(<\?xml[^>]*>\s*)?<testsuites?\b`, ".xml")
	eventsFormat   = newOutputFormat("a stream of events", `^\{"(Time|Action|ImportPath)":`, ".json", ".jsonl")
	htmlFormat     = newOutputFormat("an HTML report", `(?s)^<!doctype html>.*<title>gpurun`, ".html")
	bundleFormat   = newOutputFormat("a bundle", `(?s)^PK\x03\x04.{0,26}gpurun-bundle\.json`, ".zip")
	coverageFormat = newOutputFormat("a coverage profile", `^mode: \w+\s`, ".out", ".cov")
	// A pprof profile has gzip's header. Package regexp reads the invalid UTF-8 byte 0x8b as U+FFFD.
	profileFormat = newOutputFormat("a profile", `^(\x1f\x{FFFD}\x08|go 1\.\d+ trace)`, ".out", ".prof", ".pprof")

	// storedDataSignature matches a JSON report or a saved probe, which gpurun reads as inputs.
	storedDataSignature = regexp.MustCompile(`^\{\s*"schema":\s*\d+,\s*"(ok|host)"`)
)

// The go command, or gpurun, reads a file with one of these names or extensions as source.
var (
	sourceNames      = []string{"go.mod", "go.sum", "go.work", "go.work.sum", config.FileName}
	sourceExtensions = strings.Fields(".go .c .cc .cpp .cxx .m .h .hh .hpp .hxx .f .F .for .f90 .s .S .sx " +
		".swig .swigcxx .syso")
)

var errSourceName = errors.New("it has the name of a source file")

func hasSourceName(path string) bool {
	return slices.Contains(sourceNames, filepath.Base(path)) || slices.Contains(sourceExtensions, filepath.Ext(path))
}

// checkReplaceable returns an error unless an output of this format may be written to path, which is absolute and has
// no symbolic links. An existing file may be replaced if it has this format, or is empty and not part of the project.
// Any other file must have the format's extension, and be neither an input of the command (isInput) nor part of the
// project.
func (f *outputFormat) checkReplaceable(path string, isInput bool) error {
	if hasSourceName(path) {
		return errSourceName
	}
	prefix, err := readFilePrefix(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case f.signature.Match(prefix), len(prefix) == 0 && !isProjectFile(path):
		return nil
	case isInput:
		return errors.New("it is an input of this command")
	case !slices.Contains(f.extensions, filepath.Ext(path)) || storedDataSignature.Match(prefix) || isProjectFile(path):
		return errors.New("it exists and is not " + f.description + "; delete it, or choose another name")
	}
	return nil
}

func readFilePrefix(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(io.LimitReader(file, signatureSize))
}

// isProjectFile reports whether the file at the absolute path is tracked by git, is in a module's testdata, or is
// embedded by a package.
func isProjectFile(path string) bool {
	gitCommand := exec.Command("git", "--literal-pathspecs", "ls-files", "--error-unmatch", "--", filepath.Base(path))
	gitCommand.Dir = filepath.Dir(path)
	if gitCommand.Run() == nil {
		return true
	}
	isUsed := false
	for dir := filepath.Dir(path); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		relativePath, _ := filepath.Rel(dir, path)
		relativePath = filepath.ToSlash(relativePath)
		isUsed = isUsed || strings.HasPrefix(relativePath, "testdata/") || isEmbedded(dir, relativePath)
		if fsutil.Exists(filepath.Join(dir, "go.mod")) {
			return isUsed
		}
	}
	return false
}

// isEmbedded reports whether a //go:embed line of the package in dir matches relativePath, under any build tags.
func isEmbedded(dir, relativePath string) bool {
	buildContext := build.Default
	buildContext.UseAllFiles = true
	buildContext.CgoEnabled = true
	pkg, _ := buildContext.ImportDir(dir, 0)
	for _, pattern := range slices.Concat(pkg.EmbedPatterns, pkg.TestEmbedPatterns, pkg.XTestEmbedPatterns) {
		for name := relativePath; name != "."; name = path.Dir(name) {
			if matches, _ := path.Match(strings.TrimPrefix(pattern, "all:"), name); matches {
				return true
			}
		}
	}
	return false
}
