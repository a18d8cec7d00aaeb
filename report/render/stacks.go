package render

// This file removes irrelevant detail from goroutine dumps and linker output.

import (
	"regexp"
	"strings"

	"github.com/gpurun/gpurun/internal/base/textfmt"
)

var (
	// goroutineHeaderPattern accepts the goroutine's pprof labels, which Go 1.27 prints in braces.
	goroutineHeaderPattern = regexp.MustCompile(`(?m)^goroutine \d+ .*\]( \{.*\})?:$`)
	// runtimeCallPattern matches a call in the Go runtime, package testing or the generated main function.
	runtimeCallPattern = regexp.MustCompile(
		`^(created by )?(runtime[./]|testing\.|internal/|os/signal\.|main\.main\(|panic\()`)
	registerDumpPattern = regexp.MustCompile(`\A(\w+ +0x[0-9a-f]+\n*)+\z`)
)

// cutStacks splits output before the first goroutine stack.
func cutStacks(output string) (message, stacks string) {
	if !strings.Contains(output, "goroutine ") {
		return output, ""
	}
	start := goroutineHeaderPattern.FindStringIndex(output)
	if start == nil {
		return output, ""
	}
	return output[:start[0]], output[start[0]:]
}

// findInnermostFrame returns the file and line of the first call for which isRelevant is true, or "". Each frame has
// two lines, of which the second is indented.
func findInnermostFrame(stacks string, isRelevant func(call string) bool) string {
	call := ""
	for line := range strings.Lines(stacks) {
		if location, isLocation := strings.CutPrefix(line, "\t"); isLocation && isRelevant(call) {
			location, _, _ = strings.Cut(location, " +0x")
			return strings.TrimSpace(location)
		}
		call = line
	}
	return ""
}

// findCrashLocation returns the innermost frame outside the standard library, in which unrelated tests often crash or
// hang in the same function. Like the go command, it treats a path as standard if its first element has no dot, unless
// importPath has the same first element.
func findCrashLocation(stacks, importPath string) string {
	rootElement, _, _ := strings.Cut(importPath, "/")
	return findInnermostFrame(stacks, func(call string) bool {
		firstElement, _, hasSlash := strings.Cut(call, "/")
		if !hasSlash {
			firstElement, _, _ = strings.Cut(call, ".")
		}
		return strings.TrimSuffix(firstElement, "_test") == rootElement ||
			hasSlash && strings.Contains(firstElement, ".")
	})
}

// stripRuntimeFrames removes from output the register dump, the frames that match runtimeCallPattern, and the
// goroutines that have no other frames. It keeps the first goroutine, which is the one that crashed, unless that is
// goroutine 0 (the scheduler).
func stripRuntimeFrames(output string) string {
	message, stacks := cutStacks(output)
	if stacks == "" {
		return output
	}
	var paragraphs []string
	omittedCount := 0
	for i, paragraph := range strings.Split(stacks, "\n\n") {
		isStack := strings.HasPrefix(paragraph, "goroutine ")
		switch {
		case isStack && findInnermostFrame(paragraph, isUserCall) != "":
			paragraphs = append(paragraphs, filterUserFrames(paragraph))
		case isStack && (i > 0 || strings.HasPrefix(paragraph, "goroutine 0 ")):
			omittedCount++
		case !registerDumpPattern.MatchString(paragraph):
			paragraphs = append(paragraphs, paragraph)
		}
	}
	output = message + strings.Join(paragraphs, "\n\n")
	if omittedCount > 0 {
		marker := "[" + textfmt.FormatCount(omittedCount, "runtime goroutine") + " omitted]\n"
		output = textfmt.EnsureTrailingNewline(output) + marker
	}
	return output
}

func isUserCall(call string) bool { return !runtimeCallPattern.MatchString(call) }

func filterUserFrames(stack string) string {
	var userFrames strings.Builder
	isRuntimeFrame := false
	for line := range strings.Lines(stack) {
		if !strings.HasPrefix(line, "\t") {
			isRuntimeFrame = runtimeCallPattern.MatchString(line)
		}
		if !isRuntimeFrame {
			userFrames.WriteString(line)
		}
	}
	return strings.TrimSuffix(userFrames.String(), "\n")
}

// isLinkCommand reports whether line is the linker command, with all object files, that go prints if linking fails.
func isLinkCommand(line string) bool { return strings.Contains(line, "go.o ") }

// truncateLinkCommands truncates each linker command in the build output to 100 columns.
func truncateLinkCommands(output string) string {
	var text strings.Builder
	for line := range strings.Lines(output) {
		if isLinkCommand(line) {
			line = textfmt.SanitizeLine(line, 100) + "\n"
		}
		text.WriteString(line)
	}
	return text.String()
}
