package testoutput

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/device/backend"
)

// outOfMemoryErrorNames are the vendors' error names for insufficient device memory.
var outOfMemoryErrorNames = []string{
	"CUDA_ERROR_OUT_OF_MEMORY", "cudaErrorMemoryAllocation", "hipErrorOutOfMemory",
	"CUBLAS_STATUS_ALLOC_FAILED", "CUDNN_STATUS_ALLOC_FAILED",
	"VK_ERROR_OUT_OF_DEVICE_MEMORY", "CL_MEM_OBJECT_ALLOCATION_FAILURE",
}

// A vendorErrorMatcher matches error phrases as whole words, or error codes after the vendor's name. A binding prints
// the code when it has no error string.
type vendorErrorMatcher struct {
	phrases    []string
	getPattern func() *regexp.Regexp
}

// newVendorErrorMatcher returns a matcher for phrases and codePattern, a regular expression for the numeric codes.
// codePattern is "" for backends other than CUDA and HIP.
func newVendorErrorMatcher(phrases []string, codePattern string) vendorErrorMatcher {
	alternatives := lists.Map(phrases, regexp.QuoteMeta)
	if codePattern != "" {
		alternatives = append(alternatives, `(?i:(cuda|hip) ?(error|result|status)( code)?)[ :=(]+(`+codePattern+`)`)
	}
	compilePattern := func() *regexp.Regexp {
		return regexp.MustCompile(`\b(` + strings.Join(alternatives, "|") + `)\b`)
	}
	return vendorErrorMatcher{phrases: phrases, getPattern: sync.OnceValue(compilePattern)}
}

func (m vendorErrorMatcher) matchOutput(output string) bool {
	// Check for substrings first, because the regular expression is slow and most output cannot match.
	lowercaseOutput := strings.ToLower(output)
	containsPhrase := func(phrase string) bool { return strings.Contains(output, phrase) }
	hasVendorName := strings.Contains(lowercaseOutput, "cuda") || strings.Contains(lowercaseOutput, "hip")
	mayMatch := len(m.phrases) > 0 && hasVendorName || slices.ContainsFunc(m.phrases, containsPhrase)
	return mayMatch && m.getPattern().MatchString(output)
}

var getStickyErrorMatchers = sync.OnceValue(func() map[string]vendorErrorMatcher {
	byBackend := map[string]vendorErrorMatcher{}
	for _, backendInfo := range backend.ListAll() {
		byBackend[backendInfo.Name] = newVendorErrorMatcher(backendInfo.StickyErrors, backendInfo.StickyCodePattern)
	}
	return byBackend
})

// HasStickyError reports whether output has an error of backendName that corrupts the device context.
func HasStickyError(backendName, output string) bool {
	return getStickyErrorMatchers()[backendName].matchOutput(output)
}

var getOutOfMemoryMatcher = sync.OnceValue(func() vendorErrorMatcher {
	return newVendorErrorMatcher(outOfMemoryErrorNames, "2")
})

var (
	// outOfMemoryPattern matches the error string of CUDA and HIP, and XLA's errors. The phrase "out of memory" is
	// common, so it matches only as a complete error string, or after the vendor's name.
	outOfMemoryPattern = regexp.MustCompile(`(?m)(^\s*|[:=] ?|[("'])out of memory(\s*$|[.,:;)"']| \()|` +
		`\b(CUDA|HIP|cuda|hip) out of memory|Out of memory while trying to allocate|` +
		`RESOURCE_EXHAUSTED: .*(memory|allocat)`)
	// hostOutOfMemoryPattern matches the Go runtime's errors, which refer to host memory.
	hostOutOfMemoryPattern = regexp.MustCompile(`(runtime|fatal error): out of memory`)
)

// HasOutOfMemoryError reports whether output has a vendor's error for insufficient device memory.
func HasOutOfMemoryError(output string) bool {
	mayHaveText := strings.Contains(output, "ut of memory") || strings.Contains(output, "RESOURCE_EXHAUSTED")
	return mayHaveText && outOfMemoryPattern.MatchString(hostOutOfMemoryPattern.ReplaceAllString(output, "")) ||
		getOutOfMemoryMatcher().matchOutput(output)
}

// HasRaceError reports whether output shows that the race detector failed a test.
func HasRaceError(output string) bool {
	return strings.Contains(output, "race detected during execution of test")
}

// HasRaceOutsideTests reports whether output has a data race that was detected outside any test.
func HasRaceOutsideTests(output string) bool {
	return strings.Contains(output, "race detected outside of test execution")
}

// HasLeakError reports whether output has an error from gputest's leak check, after which the process starts no more
// tests.
func HasLeakError(output string) bool { return strings.Contains(output, "gputest: leak: ") }

var (
	sanitizerFindingPattern = regexp.MustCompile(
		`(?m)^========= ((Invalid |Uninitialized |Barrier error|Error: |Program hit |` +
			`Leaked |Host API |Out-of-range |Misaligned |Illegal |Stack overflow|Malloc/Free |Potential |ERROR: |` +
			`(Warning|WARNING): (Race|.*Potential \w+ hazard)|Deadlock detected|Tensor Memory|` +
			`Internal Sanitizer Error).*)`)
	// racecheck counts warnings separately from errors, and exits with status 0 if there are only warnings.
	sanitizerSummaryPattern = regexp.MustCompile(
		`(?m)^========= ((ERROR SUMMARY: [1-9]|RACECHECK SUMMARY: .*(\(|, )[1-9]).*)`)
	// rethrowFramePattern matches the stack frame in which package testing panics again after failing the test.
	rethrowFramePattern       = regexp.MustCompile(`testing\.tRunner\.func\d+\.\d+\(`)
	timedOutTestPattern       = regexp.MustCompile(`(?m)^\t+(\S+) \(\S+\)$`)
	useAfterCompletionPattern = regexp.MustCompile(
		`^panic: (?:(?:Log|Fail) in goroutine|(?:Output|Write) called) after ([^/\s]+)\S* has completed`)
	benchmarkCallPattern = regexp.MustCompile(`(?m)^\S+?\.(Benchmark[^.(\s]*)[.(].*\n.*\ntesting\.\(\*B\)\.runN\(`)
	loaderErrorPattern   = regexp.MustCompile(`error while loading shared libraries: ([^:]+)`)
	logPrefixPattern     = regexp.MustCompile(`(?m)^ {4}\S+:\d+:(?: |$)`)
	measurementPattern   = regexp.MustCompile(`(?m)gputest: (\w+=.*)$`)
)

// extractFirstGroup returns the first capture group of pattern in text, or "".
func extractFirstGroup(pattern *regexp.Regexp, text string) string {
	if match := pattern.FindStringSubmatch(text); match != nil {
		return strings.Clone(match[1])
	}
	return ""
}

// ExtractSanitizerFinding returns the first compute-sanitizer finding in output, or "".
func ExtractSanitizerFinding(output string) string {
	return extractFirstGroup(sanitizerFindingPattern, output)
}

// ExtractSanitizerSummary returns the compute-sanitizer summary line in output if its count is nonzero, or "".
func ExtractSanitizerSummary(output string) string {
	return extractFirstGroup(sanitizerSummaryPattern, output)
}

// ExtractCompletedTestName returns the top-level test whose testing.T was used after completion according to
// crashMessage, or "".
func ExtractCompletedTestName(crashMessage string) string {
	return extractFirstGroup(useAfterCompletionPattern, crashMessage)
}

// ExtractPanickedBenchmark returns the top-level benchmark whose goroutine panicked in dump, or "".
func ExtractPanickedBenchmark(dump string) string {
	// The goroutine that panicked is listed first.
	_, stacks, _ := strings.Cut(dump, "\n\ngoroutine ")
	firstStack, _, _ := strings.Cut(stacks, "\n\n")
	return extractFirstGroup(benchmarkCallPattern, firstStack)
}

// ExtractMissingLibrary returns the shared library that the dynamic loader failed to load, or "".
func ExtractMissingLibrary(output string) string {
	return extractFirstGroup(loaderErrorPattern, output)
}

// HasRethrowFrame reports whether the panic in dump was recovered and rethrown by package testing.
func HasRethrowFrame(dump string) bool { return rethrowFramePattern.MatchString(dump) }

// ParseTestsAtTimeout returns the set of running tests that is listed at the start of a -timeout panic.
func ParseTestsAtTimeout(dump string) map[string]bool {
	testList, _, _ := strings.Cut(dump, "\n\n")
	testNames := map[string]bool{}
	for _, match := range timedOutTestPattern.FindAllStringSubmatch(testList, -1) {
		testNames[match[1]] = true
	}
	return testNames
}

// ExtractSkipMessage returns the first line of the last log message in output, or "".
func ExtractSkipMessage(output string) string {
	const maxMessageBytes = 300
	messages := logPrefixPattern.Split(output, -1)
	for _, message := range slices.Backward(messages[1:]) {
		line, _, _ := strings.Cut(strings.TrimSpace(message), "\n")
		if !IsMeasurement(line) {
			return strings.Clone(line[:min(len(line), maxMessageBytes)])
		}
	}
	return ""
}

// HasLogMessage reports whether output has a message from t.Log, t.Error or similar, excluding gputest's measurements.
func HasLogMessage(output string) bool {
	for line := range strings.Lines(output) {
		if logPrefixPattern.MatchString(line) && !IsMeasurement(line) {
			return true
		}
	}
	return false
}

// IsMeasurement reports whether line has the key=value pairs that gputest logs for the report.
func IsMeasurement(line string) bool {
	return strings.Contains(line, "gputest: ") && measurementPattern.MatchString(line)
}

// WithMeasurements returns attributes merged with the key=value pairs that gputest logged in output.
func WithMeasurements(attributes map[string]string, output string) map[string]string {
	if !strings.Contains(output, "gputest: ") {
		return attributes
	}
	mergedAttributes := map[string]string{}
	maps.Copy(mergedAttributes, attributes)
	for _, match := range measurementPattern.FindAllStringSubmatch(output, -1) {
		for pair := range strings.FieldsSeq(strings.Clone(match[1])) {
			key, value, _ := strings.Cut(pair, "=")
			mergedAttributes[key] = value
		}
	}
	return mergedAttributes
}
