package textfmt

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// excerptEndBytes is the size of the head, and of the tail, that an ExcerptBuffer retains.
const excerptEndBytes = 16 << 10

// An ExcerptBuffer retains the head and the tail of output of any length. The zero value is ready to use.
type ExcerptBuffer struct {
	head         []byte
	tail         []byte
	droppedBytes int64 // bytes discarded between head and tail
}

// Write implements io.Writer, and never fails.
func (b *ExcerptBuffer) Write(text []byte) (int, error) {
	headBytes := min(excerptEndBytes-len(b.head), len(text))
	b.head = append(b.head, text[:headBytes]...)
	b.tail = append(b.tail, text[headBytes:]...)
	// The tail is trimmed only at twice excerptEndBytes, so that the total cost of copying is linear.
	if excessBytes := len(b.tail) - excerptEndBytes; excessBytes > excerptEndBytes {
		b.tail = append(b.tail[:0], b.tail[excessBytes:]...)
		b.droppedBytes += int64(excessBytes)
	}
	return len(text), nil
}

// Len returns the number of bytes in memory.
func (b *ExcerptBuffer) Len() int { return len(b.head) + len(b.tail) }

// Shrink truncates the head and the tail to at most endBytes each. Write must not be called afterwards.
func (b *ExcerptBuffer) Shrink(endBytes int) {
	endBytes = min(endBytes, excerptEndBytes)
	if b.Len() <= 2*endBytes {
		return
	}
	content := slices.Concat(b.head, b.tail)
	b.head = bytes.Clone(content[:endBytes])
	b.tail = bytes.Clone(content[len(content)-endBytes:])
	b.droppedBytes += int64(len(content) - 2*endBytes)
}

// IsTruncated reports whether String omits part of the output.
func (b *ExcerptBuffer) IsTruncated() bool {
	return b.droppedBytes > 0 || len(b.tail) > excerptEndBytes
}

// String returns the output, with a truncation marker replacing the omitted bytes.
func (b *ExcerptBuffer) String() string {
	if !b.IsTruncated() {
		return string(b.head) + string(b.tail)
	}
	tail := b.tail[max(0, len(b.tail)-excerptEndBytes):]
	return joinWithMarker(string(b.head), string(tail), b.droppedBytes+int64(b.Len()))
}

// TruncateMiddle returns text unchanged if it has at most maxBytes bytes. Otherwise it returns a prefix and a suffix of
// at most maxBytes in total, separated by a truncation marker.
func TruncateMiddle(text string, maxBytes int) string {
	maxBytes = max(maxBytes, 0)
	if len(text) <= maxBytes {
		return text
	}
	endBytes := maxBytes / 2
	return joinWithMarker(text[:endBytes], text[len(text)-endBytes:], int64(len(text)))
}

// HasTruncationMarker reports whether text contains the marker that ExcerptBuffer and TruncateMiddle insert.
func HasTruncationMarker(text string) bool { return strings.Contains(text, " bytes omitted ...]\n") }

// joinWithMarker joins head and tail with a truncation marker. totalBytes is the length of the untruncated output.
func joinWithMarker(head, tail string, totalBytes int64) string {
	head = trimHead(head)
	tail = trimTail(tail)
	omittedBytes := totalBytes - int64(len(head)+len(tail))
	return fmt.Sprintf("%s\n[... %d bytes omitted ...]\n%s", head, omittedBytes, tail)
}

// trimHead truncates head at a line boundary if that removes less than half of it, and otherwise at a rune boundary.
func trimHead(head string) string {
	if end := strings.LastIndexByte(head, '\n'); end > len(head)/2 {
		return head[:end]
	}
	for start := len(head) - 1; start >= max(0, len(head)-utf8.UTFMax); start-- {
		if utf8.RuneStart(head[start]) && !utf8.FullRuneInString(head[start:]) {
			return head[:start]
		}
	}
	return head
}

// trimTail starts tail at a line boundary if that removes less than half of it, and otherwise at a rune boundary.
func trimTail(tail string) string {
	if end := strings.IndexByte(tail, '\n'); end >= 0 && end < len(tail)/2 {
		return tail[end+1:]
	}
	start := 0
	for start < min(len(tail), utf8.UTFMax-1) && !utf8.RuneStart(tail[start]) {
		start++
	}
	return tail[start:]
}
