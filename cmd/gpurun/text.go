package main

import (
	"bufio"
	"encoding/json"
	"io"
	"strings"

	"github.com/fatih/color"

	"github.com/gpurun/gpurun/internal/base/textfmt"
	"github.com/gpurun/gpurun/internal/pipeline/planview"
)

// A lineWriter writes the text output of the commands that run no tests. Flush returns the first write error.
type lineWriter struct{ *bufio.Writer }

func (w lineWriter) writeLine(parts ...string) {
	_, _ = w.WriteString(strings.TrimRight(strings.Join(parts, ""), " ") + "\n")
}

func (w lineWriter) writeNotes(notes []string) {
	for _, note := range notes {
		w.writeLine(color.YellowString("note: "), textfmt.SanitizeText(note))
	}
}

func writeJSON[T savedProbe | vscodeSettings | planview.View](w io.Writer, value T) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
