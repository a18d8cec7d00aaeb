package render

import (
	"cmp"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gpurun/gpurun/internal/base/textfmt"
	"github.com/gpurun/gpurun/internal/gotool/testoutput"
	"github.com/gpurun/gpurun/report"
)

var (
	dataEscaper        = strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A")
	propertyEscaper    = strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A", ":", "%3A", ",", "%2C")
	logLocationPattern = regexp.MustCompile(`(?m)^(    )?([^\s:]+\.go):(\d+):`)
)

// WriteAnnotations writes GitHub Actions annotations. GitHub displays only the first ten of each level, so run-level
// problems come first, followed by one annotation per failure group. workDir is the run's working directory, relative
// to the repository root.
func (r *View) WriteAnnotations(w io.Writer, workDir string) {
	writeAnnotation := func(level, properties, title, message string) {
		properties += "title=" + escapeCommandProperty(title)
		_, _ = fmt.Fprintf(w, "::%s %s::%s\n", level, properties, escapeCommandMessage(message))
	}
	for _, problem := range r.listRunProblems() {
		writeAnnotation("error", "", "gpurun", problem.String())
	}
	for _, warning := range r.listRunWarnings() {
		writeAnnotation("warning", "", "gpurun", warning.String())
	}
	if len(r.unexecutedTests) > 0 && !r.IsStrict {
		writeAnnotation("warning", "", "gpurun",
			textfmt.FormatCount(len(r.unexecutedTests), "test")+" ran on no target")
	}
	groups := r.getFailureGroups()
	declarations := r.indexDeclarations()
	for _, group := range groups[:min(len(groups), maxFailureGroups)] {
		result := group.getFirstFailure()
		pkg := r.packages[result.Package]
		location, found := findErrorLocation(result.DecidingAttempt(), pkg)
		if !found {
			location, found = declarations[result.TestKey().TopLevelKey()]
		}
		properties := ""
		if found && pkg.Dir != "" {
			file := filepath.ToSlash(filepath.Join(workDir, location.file))
			properties = fmt.Sprintf("file=%s,line=%d,", escapeCommandProperty(file), location.line)
		}
		level := "warning"
		if r.FailsRun(result) {
			level = "error"
		}
		title := r.formatGroupTitle(group) + " " + r.describeFailingTargets(group)
		writeAnnotation(level, properties, title, r.formatGroupMessage(group))
	}
}

// maxAnnotationBytes keeps a message within the 4,096 characters at which GitHub's runner truncates it.
const maxAnnotationBytes = 4096

// sanitizeAndTruncate returns text in its printable form, in at most maxBytes.
func sanitizeAndTruncate(text string, maxBytes int) string {
	// markerBytes is an upper bound on the length of the truncation marker.
	const markerBytes = 64
	if text = textfmt.SanitizeText(text); len(text) <= maxBytes {
		return text
	}
	return textfmt.TruncateMiddle(text, maxBytes-markerBytes)
}

// formatGroupMessage returns the reason, output, conditions and test names of group, in at most maxAnnotationBytes. If
// the output exceeds that limit, only its error messages are included.
func (r *View) formatGroupMessage(group *failureGroup) string {
	const maxPartBytes = 1000
	result := group.getFirstFailure()
	reason := textfmt.EnsureTrailingNewline(sanitizeAndTruncate(result.Reason, maxPartBytes))
	footer := ""
	if conditions := r.describeConditions(group.listFailures()...); len(conditions) > 0 {
		footer = "\n\n" + sanitizeAndTruncate(strings.Join(conditions, "\n"), maxPartBytes/2)
	}
	if len(group.tests) > 1 {
		footer += "\n\n" + sanitizeAndTruncate(strings.Join(r.formatTestNames(group), ", "), maxPartBytes)
	}
	attempt := result.DecidingAttempt()
	maxOutputBytes := maxAnnotationBytes - len(reason) - len(footer)
	output := stripRuntimeFrames(attempt.Output)
	if _, stacks := cutStacks(output); len(output) > maxOutputBytes && stacks == "" {
		output = cmp.Or(attempt.ErrorOutput, output)
	}
	return cmp.Or(strings.TrimSpace(reason+sanitizeAndTruncate(output, maxOutputBytes)), "failed") + footer
}

// A sourceLocation is a file, relative to the working directory, and a line number.
type sourceLocation struct {
	file string
	line int
}

// indexDeclarations returns the source location of each top-level test.
func (r *View) indexDeclarations() map[report.TestKey]sourceLocation {
	locations := map[report.TestKey]sourceLocation{}
	for _, result := range r.Results {
		if result.File != "" {
			locations[result.TestKey()] = r.getDeclaration(result)
		}
	}
	return locations
}

func (r *View) getDeclaration(result *report.Result) sourceLocation {
	return sourceLocation{file: filepath.Join(r.packages[result.Package].Dir, result.File), line: result.Line}
}

// findErrorLocation returns the call site of the first mismatched value set, or else the location of the first error.
// If attempt.ErrorOutput is empty it uses the first message, unless that is a log message before a crash.
func findErrorLocation(attempt report.Attempt, pkg report.Package) (sourceLocation, bool) {
	output := cmp.Or(attempt.ErrorOutput, attempt.Output)
	if _, stacks := cutStacks(attempt.Output); attempt.HasOnlyLogs && stacks != "" {
		return sourceLocation{}, false
	}
	isMismatched := func(v *report.ValueSet) bool { return v.Difference != "" }
	if index := slices.IndexFunc(attempt.Values, isMismatched); index >= 0 {
		output = "    " + attempt.Values[index].CallSite + ":"
	}
	match := logLocationPattern.FindStringSubmatch(output)
	// Package testing reports a data race with a location in testing.go.
	if match == nil || filepath.IsAbs(match[2]) || match[2] == "testing.go" && testoutput.HasRaceError(output) {
		return sourceLocation{}, false
	}
	file := match[2]
	// t.Log indents its message and prints a path relative to the package. The compiler does not indent, and prints a
	// path relative to the working directory.
	if isIndented := match[1] != ""; isIndented {
		file = filepath.Join(pkg.Dir, file)
	}
	line, _ := strconv.Atoi(match[3])
	return sourceLocation{file: file, line: line}, true
}

func escapeCommandMessage(text string) string {
	return dataEscaper.Replace(sanitizeAndTruncate(text, maxAnnotationBytes))
}

func escapeCommandProperty(text string) string {
	return propertyEscaper.Replace(textfmt.SanitizeText(text))
}
