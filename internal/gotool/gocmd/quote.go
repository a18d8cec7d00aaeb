package gocmd

import (
	"fmt"
	"runtime"
	"strings"

	"github.com/gpurun/gpurun/internal/base/lists"
)

// SplitQuoted splits text at white space, as the go command splits GOFLAGS and -exec: a field may be enclosed in single
// or double quotes, and there are no escape sequences.
func SplitQuoted(text string) ([]string, error) {
	const whitespace = " \t\r\n"
	var fields []string
	for {
		text = strings.TrimLeft(text, whitespace)
		if text == "" {
			return fields, nil
		}
		if quote := text[:1]; quote == `"` || quote == "'" {
			field, remainingText, isTerminated := strings.Cut(text[1:], quote)
			if !isTerminated {
				return nil, fmt.Errorf("unterminated %s in %s", quote, text)
			}
			fields = append(fields, field)
			text = remainingText
			continue
		}
		end := strings.IndexAny(text+" ", whitespace)
		fields = append(fields, text[:end])
		text = text[end:]
	}
}

// QuoteField quotes text as one field for SplitQuoted.
func QuoteField(text string) string {
	switch {
	case text != "" && !strings.ContainsAny(text, " \t\r\n"):
		return text
	case strings.Contains(text, "'"):
		return `"` + text + `"`
	}
	return "'" + text + "'"
}

// JoinQuoted is the inverse of SplitQuoted.
func JoinQuoted(fields []string) string {
	return strings.Join(lists.Map(fields, QuoteField), " ")
}

// GetMaxArgBytes returns a size for a command line, or one argument of it, that is within the operating system's limit.
func GetMaxArgBytes() int {
	if runtime.GOOS == "windows" {
		return 24 << 10
	}
	return 100 << 10
}
