package console

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/fatih/color"

	"github.com/gpurun/gpurun/internal/base/textfmt"
	"github.com/gpurun/gpurun/report"
)

// ANSI escape sequences.
const (
	eraseLinesFormat    = "\x1b[%dA\x1b[J"
	disableWrapSequence = "\x1b[?7l"
	enableWrapSequence  = "\x1b[?7h"
)

// A Screen is the buffered output of a Console. On a terminal it maintains a progress footer below the output.
type Screen struct {
	out            *bufio.Writer
	getSize        func() (columnCount, rowCount int)
	startTime      time.Time
	footerHeight   int // lines of footer currently displayed
	hasPartialLine bool
}

// NewScreen returns a Screen that writes to out. getSize must be nil unless out is a terminal.
func NewScreen(out io.Writer, getSize func() (columnCount, rowCount int)) *Screen {
	return &Screen{out: bufio.NewWriterSize(out, 64<<10), getSize: getSize, startTime: time.Now()}
}

// Width returns the number of columns available for a line without wrapping.
func (s *Screen) Width() int {
	if s.getSize == nil {
		return 200
	}
	columnCount, _ := s.getSize()
	return max(columnCount, 40)
}

// Write buffers text until the next progress event, or Flush.
func (s *Screen) Write(text []byte) (int, error) {
	if len(text) > 0 {
		s.eraseFooter()
		s.hasPartialLine = text[len(text)-1] != '\n'
	}
	return s.out.Write(text)
}

// StartLine writes a newline if the last write did not end with one.
func (s *Screen) StartLine() {
	if s.hasPartialLine {
		_, _ = s.Write([]byte("\n"))
	}
}

// Flush writes the buffered output and returns the first write error.
func (s *Screen) Flush() error { return s.out.Flush() }

func (s *Screen) eraseFooter() {
	if s.footerHeight > 0 {
		_, _ = fmt.Fprintf(s.out, eraseLinesFormat, s.footerHeight)
		s.footerHeight = 0
	}
}

// drawProgress redraws the footer, or erases it if progress is nil.
func (s *Screen) drawProgress(progress *report.Progress) {
	s.eraseFooter()
	if progress != nil && s.getSize != nil && !s.hasPartialLine {
		columnCount, rowCount := s.getSize()
		lines := formatFooter(progress, time.Since(s.startTime), columnCount-1, rowCount/2)
		// Disable wrapping, so that wide characters cannot invalidate footerHeight.
		_, _ = fmt.Fprint(s.out, disableWrapSequence, strings.Join(lines, "\n"), enableWrapSequence, "\n")
		s.footerHeight = len(lines)
	}
	_ = s.out.Flush()
}

func formatFooter(progress *report.Progress, elapsedTime time.Duration, width, height int) []string {
	const barWidth = 20
	filledWidth := min(barWidth, barWidth*progress.CompletedCount/max(1, progress.TotalCount))
	status := fmt.Sprintf(" %d/%d tests, %s",
		progress.CompletedCount, progress.TotalCount, elapsedTime.Round(time.Second))
	if progress.Round > 0 {
		status = fmt.Sprintf(" round %d,%s", progress.Round, status)
	}
	if remainingTime := progress.RemainingTime.Round(time.Second); remainingTime > 0 {
		status += fmt.Sprintf(", about %s left", remainingTime)
	}
	if progress.PendingBuildCount > 0 {
		status += fmt.Sprintf(", %d to build", progress.PendingBuildCount)
	}
	bar := color.CyanString(strings.Repeat("━", filledWidth)) +
		textfmt.FormatFaint(strings.Repeat("─", barWidth-filledWidth))
	lines := []string{"", bar + textfmt.SanitizeLine(status, width-barWidth)}
	nameWidth := 0
	for _, resource := range progress.Resources {
		nameWidth = max(nameWidth, len(resource.Name))
	}
	for i, resource := range progress.Resources {
		if len(lines) >= height && i < len(progress.Resources)-1 {
			return append(lines, textfmt.FormatFaint(fmt.Sprintf("  and %d more", len(progress.Resources)-i)))
		}
		jobsText := textfmt.FormatFaint("idle")
		if len(resource.RunningJobs) > 0 {
			jobsText = textfmt.SanitizeLine(strings.Join(resource.RunningJobs, ", "), width-nameWidth-4)
		}
		lines = append(lines, fmt.Sprintf("  %-*s  %s", nameWidth, resource.Name, jobsText))
	}
	return lines
}
