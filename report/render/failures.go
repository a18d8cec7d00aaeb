package render

// This file writes the failures section of the terminal summary.

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/fatih/color"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/textfmt"
	"github.com/gpurun/gpurun/report"
)

// Limits on the failures section. The report files are not truncated.
const (
	maxFailureGroups = 100
	// Groups with several tests share totalTestNameLines equally, and each gets at least minTestNameLines.
	totalTestNameLines = 20
	minTestNameLines   = 3
	maxTestNamesWidth  = 120
	maxRerunLines      = 3
)

// fullListHint follows a truncated list.
const fullListHint = "see --report, --junitfile or --html for the full list"

func (s *summaryWriter) writeFailures() {
	groups := s.getFailureGroups()
	propagatedResults := map[report.ResultKey]*report.Result{}
	for result := range s.isPropagated {
		propagatedResults[result.Key()] = result
	}
	multiTestGroups := lists.Filter(groups, func(group *failureGroup) bool { return len(group.tests) > 1 })
	for _, group := range groups[:min(len(groups), maxFailureGroups)] {
		targetsText := s.describeFailingTargets(group)
		if passingTargets := group.listPassingTargets(); len(passingTargets) > 0 && len(group.tests) == 1 {
			targetsText += "; passes on " + strings.Join(passingTargets, ", ")
		} else if len(passingTargets) > 0 {
			targetsText += "; pass on " + strings.Join(passingTargets, ", ")
		}
		title := color.New(color.FgRed, color.Bold).Sprint("FAIL ") + textfmt.FormatBold(s.formatGroupTitle(group))
		s.writeLine("\n", title, "  ", textfmt.SanitizeLine(targetsText, textfmt.MaxReasonWidth))
		s.writeFailureDetails(group.getFirstFailure(), propagatedResults)
		if len(group.tests) > 1 {
			s.writeTestNames(s.formatTestNames(group), max(minTestNameLines, totalTestNameLines/len(multiTestGroups)))
		}
		for _, condition := range s.describeConditions(group.listFailures()...) {
			s.writeLine("  ", textfmt.FormatFaint("note: "), condition)
		}
		s.writeRerunCommands(group.tests)
	}
	if omittedCount := len(groups) - maxFailureGroups; omittedCount > 0 {
		s.writeLine("\n", color.RedString("and %d more failures; %s", omittedCount, fullListHint))
	}
}

// writeFailureDetails writes the output of result, preceded by any output of its ancestors that is not yet printed.
func (s *summaryWriter) writeFailureDetails(
	result *report.Result, propagatedResults map[report.ResultKey]*report.Result,
) {
	if result.Reason != "" {
		s.writeLine("  ", color.RedString("%s", textfmt.SanitizeLine(result.Reason, textfmt.MaxMessageWidth)))
	}
	for _, parent := range slices.Backward(findAncestors(propagatedResults, result)) {
		if output := parent.DecidingAttempt().Output; !s.printedOutputs[output] {
			s.writeOutput(output, logIndent)
		}
	}
	attempt := result.DecidingAttempt()
	if result.Test == "" {
		s.printedOutputs[attempt.Output] = true
		s.writeOutput(truncateLinkCommands(attempt.Output), "")
	} else {
		s.writeOutput(appendOmittedErrors(attempt), logIndent)
	}
	if attempt.ArtifactDir != "" {
		s.writeLine("  ", textfmt.FormatFaint("artifacts: "), textfmt.SanitizeLine(attempt.ArtifactDir, 4096))
	}
	if attempt.LogPath != "" {
		s.writeLine("  ", textfmt.FormatFaint("full log: "), textfmt.SanitizeLine(attempt.LogPath, 4096))
	}
}

// appendOmittedErrors returns attempt.Output, followed by attempt.ErrorOutput if truncation removed the first error.
func appendOmittedErrors(attempt report.Attempt) string {
	firstLine, _, _ := strings.Cut(attempt.ErrorOutput, "\n")
	if strings.Contains(attempt.Output, firstLine) {
		return attempt.Output
	}
	return textfmt.EnsureTrailingNewline(attempt.Output) + attempt.ErrorOutput
}

// logIndent is the prefix that package testing adds to a test's messages.
const logIndent = "    "

// writeOutput writes output with the prefix indent removed from each line.
func (s *summaryWriter) writeOutput(output, indent string) {
	s.printedOutputs[output] = true
	for line := range strings.Lines(textfmt.SanitizeText(stripRuntimeFrames(output))) {
		s.writeLine("  ", textfmt.FormatFaint("│ "), strings.TrimSuffix(strings.TrimPrefix(line, indent), "\n"))
	}
}

// writeTestNames writes as many names as fit in maxLines lines, and a count of the remainder.
func (s *summaryWriter) writeTestNames(names []string, maxLines int) {
	width := min(s.width, maxTestNamesWidth) - marginWidth
	for lineCount := 0; len(names) > 0; lineCount++ {
		if lineCount == maxLines {
			s.writeLine("  ", textfmt.FormatFaint(fmt.Sprintf("and %d more", len(names))))
			return
		}
		line := names[0]
		for names = names[1:]; len(names) > 0; names = names[1:] {
			extendedLine := line + ", " + names[0]
			if utf8.RuneCountInString(extendedLine) > width {
				line += ","
				break
			}
			line = extendedLine
		}
		s.writeLine("  ", line)
	}
}

// writeRerunCommands writes the commands for each of tests, or only for the first if there are more than maxRerunLines.
func (s *summaryWriter) writeRerunCommands(tests []*failedTest) {
	if len(tests) > maxRerunLines {
		tests = tests[:1]
	}
	for _, test := range tests {
		for _, command := range s.FormatRerunCommands(test.failures, s.packages[test.Package]) {
			s.writeLine("  ", textfmt.FormatFaint("rerun: "), command)
		}
	}
}

// boilerplatePattern matches output that consists only of the lines that package testing always prints.
var boilerplatePattern = regexp.MustCompile(`\A((coverage|goos|goarch|pkg|cpu): .*\n)*\z`)

// writePackageOutput writes the output that failed processes printed outside any test.
func (s *summaryWriter) writePackageOutput() {
	hasCountedFailure := map[int]bool{}
	for _, result := range s.filterByOutcome(report.Fail) {
		hasCountedFailure[result.DecidingAttempt().ProcessIndex] = true
	}
	for i, process := range s.Processes {
		isReplaced := process.WasRerunExclusively && !hasCountedFailure[i]
		if !isReplaced && !boilerplatePattern.MatchString(process.Output) && !s.printedOutputs[process.Output] {
			unitLabel := s.formatTestLabel(process.Package, "") + " on " +
				textfmt.SanitizeLine(process.Target, textfmt.MaxTargetWidth)
			s.writeLine("\n", textfmt.FormatBold("Printed outside any test"), " by ", unitLabel)
			s.writeOutput(process.Output, "")
		}
	}
}
