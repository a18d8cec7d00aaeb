package textfmt

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"
)

// checkExcerpt checks that excerpt consists of a prefix and a suffix of fullText, of at most maxBytes in total, and a
// marker with the correct omitted byte count. It returns the prefix and the suffix.
func checkExcerpt(t *testing.T, fullText, excerpt string, maxBytes int) (head, tail string) {
	t.Helper()
	head, afterHead, _ := strings.Cut(excerpt, "\n[... ")
	omittedBytes, tail, found := strings.Cut(afterHead, " bytes omitted ...]\n")
	retainedBytes := len(head) + len(tail)
	switch {
	case !found:
		t.Errorf("there is no marker in %.100q", excerpt)
	case !strings.HasPrefix(fullText, head) || !strings.HasSuffix(fullText, tail):
		t.Errorf("%.100q is not a prefix and a suffix of the input", excerpt)
	case omittedBytes != fmt.Sprint(len(fullText)-retainedBytes):
		t.Errorf("the marker reports %s bytes, want %d", omittedBytes, len(fullText)-retainedBytes)
	case retainedBytes > maxBytes:
		t.Errorf("%d bytes were retained, want at most %d", retainedBytes, maxBytes)
	case !utf8.ValidString(excerpt):
		t.Errorf("a rune was split with maxBytes = %d", maxBytes)
	}
	return head, tail
}

func TestShortOutputIsNotTruncated(t *testing.T) {
	for _, text := range []string{"", "one\n", "\xff", strings.Repeat("x", 2*excerptEndBytes)} {
		var buffer ExcerptBuffer
		_, _ = buffer.Write([]byte(text))
		if buffer.IsTruncated() || buffer.String() != text || buffer.Len() != len(text) {
			t.Errorf("ExcerptBuffer changed %.20q", text)
		}
		if TruncateMiddle(text, len(text)) != text {
			t.Errorf("TruncateMiddle changed %.20q", text)
		}
	}
}

func TestLongOutputIsTruncatedAtLineBoundaries(t *testing.T) {
	var buffer ExcerptBuffer
	var fullText strings.Builder
	for i := range 100_000 {
		_, _ = fmt.Fprintln(&buffer, "line", i)
		fmt.Fprintln(&fullText, "line", i)
	}
	if !buffer.IsTruncated() || buffer.Len() > 3*excerptEndBytes {
		t.Errorf("the buffer holds %d bytes", buffer.Len())
	}
	head, tail := checkExcerpt(t, fullText.String(), buffer.String(), 2*excerptEndBytes)
	if len(head) < excerptEndBytes-20 || len(tail) < excerptEndBytes-20 {
		t.Errorf("only %d and %d bytes were retained", len(head), len(tail))
	}
	if fullText.String()[len(head)] != '\n' || !strings.HasPrefix(tail, "line ") {
		t.Error("a line was split")
	}
	if TruncateMiddle(fullText.String(), 2*excerptEndBytes) != buffer.String() {
		t.Error("TruncateMiddle and ExcerptBuffer truncate the same output differently")
	}
	buffer.Shrink(100)
	checkExcerpt(t, fullText.String(), buffer.String(), 200)
}

func TestLongLinesAreTruncatedAtRuneBoundaries(t *testing.T) {
	for paddingLength := range 10 {
		paddingText := strings.Repeat("x", paddingLength)
		fullText := paddingText + strings.Repeat("aé世😀", 10_000) + paddingText
		var buffer ExcerptBuffer
		_, _ = buffer.Write([]byte(fullText))
		checkExcerpt(t, fullText, buffer.String(), 2*excerptEndBytes)
		for maxBytes := range 40 {
			head, tail := checkExcerpt(t, fullText, TruncateMiddle(fullText, maxBytes), maxBytes)
			if min(len(head), len(tail)) <= maxBytes/2-utf8.UTFMax {
				t.Errorf("maxBytes = %d retained only %q and %q", maxBytes, head, tail)
			}
		}
	}
}
