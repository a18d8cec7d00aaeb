// Package textfmt sanitizes, quotes, truncates and formats text for terminals, CI logs, shells and reports.
package textfmt

import (
	"fmt"
	"iter"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/fatih/color"
)

var (
	colorCodeRegexp = regexp.MustCompile(`\x1b\[[0-9;]*m`)
	// A CI runner executes "::command::" at the start of a line, and "##[command]" anywhere.
	workflowCommandRegexp = regexp.MustCompile(`(?m)^([\s\p{Z}]*):(:[\w-]+)|(#)(#\[)`)
)

// SanitizeText makes test output safe for a terminal or a CI log: it removes color codes, escapes other control
// characters, and disables workflow commands by inserting a backslash.
func SanitizeText(text string) string {
	if strings.Contains(text, "::") || strings.Contains(text, "##[") || strings.Contains(text, "\x1b[") {
		text = colorCodeRegexp.ReplaceAllString(text, "")
		text = workflowCommandRegexp.ReplaceAllString(strings.ReplaceAll(text, "\r\n", "\n"), `$1$3\$2$4`)
	}
	return EscapeUnsafeRunes(text)
}

// isUnsafe reports whether r must be escaped for a terminal or for XML 1.0.
func isUnsafe(r rune) bool {
	switch {
	case r == '\n' || r == '\t':
		return false
	case r >= utf8.RuneError && r <= 0xFFFF:
		return true // Invalid UTF-8, and the two code points that XML forbids.
	case r >= 0x202A:
		return unicode.Is(unicode.Bidi_Control, r) // These reorder the text around them.
	}
	return unicode.IsControl(r)
}

// isPrintableASCII is the fast path of EscapeUnsafeRunes, which most names take.
func isPrintableASCII(text string) bool {
	for i := range len(text) {
		if text[i] < ' ' || text[i] > '~' {
			return false
		}
	}
	return true
}

// EscapeUnsafeRunes replaces the unsafe runes in text with Go escape sequences.
func EscapeUnsafeRunes(text string) string {
	if isPrintableASCII(text) || !strings.ContainsFunc(text, isUnsafe) {
		return text
	}
	text = strings.ReplaceAll(text, "\r\n", "\n")
	var builder strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if isUnsafe(r) {
			builder.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		} else {
			builder.WriteString(text[:size])
		}
		text = text[size:]
	}
	return builder.String()
}

// SanitizeLine is SanitizeText for a name or a reason. It also escapes newlines, and truncates to maxWidth runes.
func SanitizeLine(text string, maxWidth int) string {
	text = strings.ReplaceAll(SanitizeText(text), "\n", `\n`)
	if utf8.RuneCountInString(text) > maxWidth {
		return string([]rune(text)[:max(0, maxWidth-1)]) + "…"
	}
	return text
}

// Values of maxWidth for SanitizeLine, for text that originates outside gpurun.
const (
	MaxTargetWidth  = 64
	MaxNameWidth    = 300
	MaxReasonWidth  = 500
	MaxMessageWidth = 1000
)

// SanitizeFileOutput sanitizes test output for a file that is not a CI log, so it does not alter workflow commands.
func SanitizeFileOutput(output string) string {
	return EscapeUnsafeRunes(colorCodeRegexp.ReplaceAllString(output, ""))
}

var shellSafeRegexp = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// QuoteShellArg quotes arg as one argument for a POSIX shell.
func QuoteShellArg(arg string) string {
	if shellSafeRegexp.MatchString(arg) {
		return arg
	}
	return "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
}

// FormatSeconds formats a duration with two decimal digits below 10 s, one below 60 s, and none from 60 s.
func FormatSeconds(seconds float64) string {
	if seconds >= 60 {
		return time.Duration(seconds * float64(time.Second)).Round(time.Second).String()
	}
	if seconds >= 10 {
		return fmt.Sprintf("%.1fs", seconds)
	}
	return fmt.Sprintf("%.2fs", seconds)
}

// FormatCount returns count followed by noun, pluralized unless count is 1: "1 test", "2 tests".
func FormatCount(count int, noun string) string {
	switch {
	case count == 1:
	case strings.HasSuffix(noun, "s"):
		noun += "es"
	default:
		noun += "s"
	}
	return fmt.Sprint(count, " ", noun)
}

// EnsureTrailingNewline appends a newline to text, unless text is empty or already ends with one.
func EnsureTrailingNewline(text string) string {
	if text == "" || strings.HasSuffix(text, "\n") {
		return text
	}
	return text + "\n"
}

// ComputeMaxWidth returns the length in bytes of the longest of names.
func ComputeMaxWidth(names []string) (width int) {
	for _, name := range names {
		width = max(width, len(name))
	}
	return width
}

// MaxEventOutputBytes is the maximum size of the output in one JSON event. gotestsum stops at an event over 64 KiB, and
// JSON escaping can grow text sixfold.
const MaxEventOutputBytes = 8 << 10

// SplitChunks splits text at rune boundaries into chunks of about chunkBytes.
func SplitChunks(text string, chunkBytes int) iter.Seq[string] {
	return func(yield func(string) bool) {
		for text != "" {
			end := min(chunkBytes, len(text))
			for end < len(text) && end < chunkBytes+utf8.UTFMax && !utf8.RuneStart(text[end]) {
				end++
			}
			if !yield(text[:end]) {
				return
			}
			text = text[end:]
		}
	}
}

// FormatFaint applies the terminal's faint attribute to text, unless color is disabled.
func FormatFaint(text string) string { return color.New(color.Faint).Sprint(text) }

// FormatBold applies the terminal's bold attribute to text, unless color is disabled.
func FormatBold(text string) string { return color.New(color.Bold).Sprint(text) }
