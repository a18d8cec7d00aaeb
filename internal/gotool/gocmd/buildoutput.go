package gocmd

import (
	"bytes"
	"encoding/json"
	"strings"
)

// BuildOutput is the output of go test -c -json, keyed by import path in the format of go list. Text outside any event
// has the key "".
type BuildOutput struct {
	TextByImportPath  map[string]string
	ImportPaths       []string
	FailedImportPaths map[string]bool
	// FinalActions maps a package to its final action ("pass", "fail" or "skip"), if go test reported one.
	FinalActions map[string]string
}

// ParseBuildOutput parses the standard output and standard error of go test -c -json.
func ParseBuildOutput(output []byte) BuildOutput {
	buildOutput := BuildOutput{
		TextByImportPath: map[string]string{}, FailedImportPaths: map[string]bool{}, FinalActions: map[string]string{},
	}
	builders := map[string]*strings.Builder{}
	for line := range bytes.Lines(output) {
		var event struct{ Action, ImportPath, Package, Output string }
		if json.Unmarshal(line, &event) != nil {
			event.Action = "build-output"
			event.Output = string(line)
		}
		switch event.Action {
		case "build-output":
			if builders[event.ImportPath] == nil {
				builders[event.ImportPath] = &strings.Builder{}
				buildOutput.ImportPaths = append(buildOutput.ImportPaths, event.ImportPath)
			}
			builders[event.ImportPath].WriteString(event.Output)
		case "build-fail":
			buildOutput.FailedImportPaths[event.ImportPath] = true
		case "pass", "fail", "skip":
			buildOutput.FinalActions[event.Package] = event.Action
		}
	}
	for importPath, text := range builders {
		buildOutput.TextByImportPath[importPath] = text.String()
	}
	return buildOutput
}

// A BuildFailure is the output of one package that failed to build. ImportPath is in the format of go list.
type BuildFailure struct{ ImportPath, Text string }

// ListFailures returns the failed builds that the tests of packagePath depend on.
func (b BuildOutput) ListFailures(packagePath string, isImported func(importPath string) bool) []BuildFailure {
	var failures []BuildFailure
	for _, importPath := range b.ImportPaths {
		isOwnPackage := importPath == packagePath || importPath == packagePath+".test" ||
			strings.HasSuffix(importPath, " ["+packagePath+".test]")
		if b.FailedImportPaths[importPath] && (isOwnPackage || isImported(importPath)) {
			failures = append(failures, BuildFailure{ImportPath: importPath, Text: b.TextByImportPath[importPath]})
		}
	}
	return failures
}

// FormatWarnings returns the output of the builds that succeeded.
func (b BuildOutput) FormatWarnings() string {
	var text strings.Builder
	for _, importPath := range b.ImportPaths {
		if !b.FailedImportPaths[importPath] {
			text.WriteString(b.TextByImportPath[importPath])
		}
	}
	return text.String()
}
