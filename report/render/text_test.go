package render

import (
	"encoding/xml"
	"os/exec"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/gpurun/gpurun/internal/base/textfmt"
	"github.com/gpurun/gpurun/report"
)

var injectionInputs = []string{
	// Workflow commands of a CI runner.
	"::error::x", " \t::stop-commands::x", "a\n::add-mask::x", "\x1b[0m::error::x", "a\r::error::x",
	"##[error]x", "#\x1b[0m#[error]x",
	// Terminal control sequences, and characters that XML forbids.
	"\x1b]52;c;x\a", "\u009b2J", "\x9b2J", "\u202eevil", "\x00\uffff\xff]]>",
	// Shell and Markdown metacharacters.
	"'; touch x; '", "$(x) `x` !x \\", "[a](b) | <b>", "",
}

func TestSanitizeRemovesControlSequences(t *testing.T) {
	for _, text := range injectionInputs {
		sanitizedText := textfmt.SanitizeText(text)
		for line := range strings.Lines(sanitizedText) {
			if strings.HasPrefix(strings.TrimSpace(line), "::") || strings.Contains(line, "##[") ||
				strings.ContainsAny(line, "\x00\x1b\a\r\u009b\u202e") || !utf8.ValidString(line) {
				t.Errorf("sanitized %q = %q, which contains a control sequence", text, sanitizedText)
			}
		}
	}
	if plainText := "std::vector<float> é 世界\n\tat 0x1f\n"; textfmt.SanitizeText(plainText) != plainText {
		t.Errorf("plain text was changed to %q", textfmt.SanitizeText(plainText))
	}
}

func TestFormatsEscapeInjectionInputs(t *testing.T) {
	for _, text := range injectionInputs {
		r := &report.Report{
			Targets: []report.Target{{Name: "cpu", IsSelected: true, IsAvailable: true}},
			Results: []*report.Result{{
				Target:   "cpu",
				Package:  text,
				Test:     "T" + text,
				Outcome:  report.Fail,
				Reason:   text,
				Attempts: []report.Attempt{{Outcome: report.Fail, Output: text}},
			}},
		}
		var junit, annotations strings.Builder
		if err := New(r).WriteJUnit(&junit); err != nil || xml.Unmarshal([]byte(junit.String()), new(struct{})) != nil {
			t.Errorf("%q produced invalid XML:\n%s", text, &junit)
		}
		New(r).WriteAnnotations(&annotations, ".")
		if strings.Count(annotations.String(), "\n") != 1 {
			t.Errorf("%q produced multiple workflow commands:\n%s", text, &annotations)
		}
		if strings.ContainsAny(escapeMarkdown(text), "[]<>|`\n") {
			t.Errorf("%q produced unescaped Markdown %s", text, escapeMarkdown(text))
		}
		// Markdown also treats a carriage return as a line ending.
		block := formatCodeBlock(text + "\r# heading\n```")
		for _, line := range strings.FieldsFunc(block, func(r rune) bool { return r == '\n' || r == '\r' }) {
			if !strings.HasPrefix(line, "    ") {
				t.Errorf("%q produced an unindented line in the code block: %q", text, block)
			}
		}
		if _, err := exec.LookPath("sh"); err == nil && !strings.Contains(text, "\x00") {
			shellOutput, _ := exec.Command("sh", "-c", "printf %s "+textfmt.QuoteShellArg(text)).Output()
			if string(shellOutput) != text {
				t.Errorf("shell-quoted %q expanded to %q", text, shellOutput)
			}
		}
	}
}
