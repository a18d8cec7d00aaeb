package testoutput

import "bytes"

// Control bytes that package testing inserts into its output under -test.v=test2json. The last three were added in Go
// 1.27.
const (
	frameMark      = 0x16
	errorBeginMark = 0x0f
	errorEndMark   = 0x0e
	escapeMark     = 0x1b
)

const (
	// maxTextBytes is the length at which an unterminated line is split into chunks.
	maxTextBytes = 32 << 10
	// MaxFrameBytes limits the length of a status line, and therefore of a test name.
	MaxFrameBytes = 1 << 20
)

// A scanner splits a byte stream into chunks, each of which ends at a newline, a frame mark or a size limit. The chunk
// boundaries depend only on the bytes, and not on the sizes of the writes.
type scanner struct {
	emitChunk    func(chunk []byte, isMarked bool)
	pendingChunk []byte
	isMarked     bool // pendingChunk follows a frame mark
}

func (s *scanner) writeData(data []byte) {
	for len(data) > 0 {
		line := data
		if newlineIndex := bytes.IndexByte(data, '\n'); newlineIndex >= 0 {
			line = data[:newlineIndex+1]
		}
		data = data[len(line):]
		for len(line) > 0 {
			line = s.scanChunk(line)
		}
	}
}

// scanChunk consumes line up to the next chunk boundary, and returns the remainder.
func (s *scanner) scanChunk(line []byte) []byte {
	remainingBytes := maxTextBytes - len(s.pendingChunk)
	if s.isMarked {
		remainingBytes = MaxFrameBytes - len(s.pendingChunk)
	}
	prefix := line[:min(len(line), remainingBytes)]
	markIndex := bytes.IndexByte(prefix, frameMark)
	switch {
	case markIndex >= 0:
		s.pendingChunk = append(s.pendingChunk, prefix[:markIndex]...)
		if endsInEscape(s.pendingChunk) {
			s.pendingChunk = append(s.pendingChunk, frameMark)
			s.flushChunk(nil)
		} else {
			s.flushChunk(nil)
			s.isMarked = true
		}
		return line[markIndex+1:]
	case len(prefix) == remainingBytes || prefix[len(prefix)-1] == '\n':
		s.flushChunk(prefix)
	default:
		s.pendingChunk = append(s.pendingChunk, prefix...)
	}
	return line[len(prefix):]
}

// flushChunk emits pendingChunk followed by suffix.
func (s *scanner) flushChunk(suffix []byte) {
	chunk := suffix
	if len(s.pendingChunk) > 0 {
		s.pendingChunk = append(s.pendingChunk, suffix...)
		chunk = s.pendingChunk
	}
	if len(chunk) > 0 {
		s.emitChunk(chunk, s.isMarked)
	}
	s.pendingChunk = s.pendingChunk[:0]
	s.isMarked = false
}

// endsInEscape reports whether text is a log line whose last byte escapes the next byte.
func endsInEscape(text []byte) bool {
	escapeCount := len(text) - len(bytes.TrimRight(text, "\x1b"))
	return escapeCount%2 == 1 && bytes.HasPrefix(bytes.TrimPrefix(text, []byte{errorBeginMark}), []byte("    "))
}

// hasMarks reports whether appendUnmarked could change text.
func hasMarks(text []byte) bool {
	return bytes.IndexByte(text, errorBeginMark) >= 0 ||
		bytes.IndexByte(text, errorEndMark) >= 0 ||
		bytes.IndexByte(text, escapeMark) >= 0
}

func isMark(b byte) bool {
	return b == frameMark || b == errorBeginMark || b == errorEndMark || b == escapeMark
}

// appendUnmarked appends text to dst, without its error marks and escapes.
func appendUnmarked(dst, text []byte) []byte {
	for i := 0; i < len(text); i++ {
		switch {
		case text[i] == errorBeginMark || text[i] == errorEndMark:
			continue
		case text[i] == escapeMark && i+1 < len(text) && isMark(text[i+1]):
			i++
		}
		dst = append(dst, text[i])
	}
	return dst
}
