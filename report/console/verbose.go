package console

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/textfmt"
	"github.com/gpurun/gpurun/report"
	"github.com/gpurun/gpurun/report/gotestjson"
)

// verboseFormatter implements the standard-verbose format. As under go test -v, the output of units is not interleaved:
// one unit is streamed, and the others are buffered.
type verboseFormatter struct {
	out                io.Writer
	hasMultipleTargets bool
	units              map[unitKey]*verboseUnit // units that have not ended
	queue              []*verboseUnit           // units not yet fully printed; queue[0] is streamed
	lastTarget         string                   // the target of the last "target:" line
	spillFile          *os.File                 // buffered output in excess of maxBufferBytes per unit
	spillSize          int64
	err                error
}

type verboseUnit struct {
	target       string
	currentTest  string       // the test named by the last status line
	partialLine  []byte       // buffered because only a complete line can be sanitized
	spillExtents []extent     // older pending output, in spillFile
	buffer       bytes.Buffer // newer pending output
	hasEnded     bool
}

// An extent is a byte range of the spill file.
type extent struct{ offset, length int64 }

// maxBufferBytes limits the output that is buffered in memory per unit.
const maxBufferBytes = 64 << 10

func (v *verboseFormatter) handleEvent(event report.Event) {
	key := newUnitKey(event)
	hasBuildErrors := event.Kind == report.BuildOutput && event.Package != ""
	if v.units[key] == nil && (event.Kind == report.PackageStarted || hasBuildErrors) {
		v.units[key] = &verboseUnit{target: event.Target}
		v.queue = append(v.queue, v.units[key])
		if len(v.queue) == 1 {
			v.advanceQueue()
		}
	}
	unit := v.units[key]
	// A shared run is printed once, but each of its targets gets a package summary line.
	if unit == nil || (event.IsDuplicate && event.Kind != report.PackageEnded) {
		return
	}
	switch event.Kind {
	case report.StatusLine:
		unit.currentTest = event.Test
		v.addLine(unit, string(event.Text))
	case report.Output:
		v.addOutput(unit, event)
	case report.BuildOutput:
		v.addLine(unit, textfmt.EnsureTrailingNewline(event.Build.Text))
	case report.TestFinalized:
		v.addReason(unit, event)
	case report.PackageEnded:
		_, line := gotestjson.FormatPackageSummary(event.PackageResult, event.Package)
		v.addLine(unit, line+"\n")
		unit.hasEnded = true
		delete(v.units, key)
		v.advanceQueue()
	}
}

func (v *verboseFormatter) addOutput(unit *verboseUnit, event report.Event) {
	if event.Test != "" && event.Test != unit.currentTest && len(unit.partialLine) == 0 {
		unit.currentTest = event.Test
		v.addLine(unit, "=== NAME  "+event.Test+"\n")
	}
	unit.partialLine = append(unit.partialLine, event.Text...)
	if bytes.HasSuffix(event.Text, []byte("\n")) || len(unit.partialLine) > maxBufferBytes {
		v.addLine(unit, "")
	}
}

// addReason adds the Reason of event.Result, unless the test skipped itself and has already printed it.
func (v *verboseFormatter) addReason(unit *verboseUnit, event report.Event) {
	result := event.Result
	isSelfSkipped := result.Outcome == report.Skip && len(result.Attempts) > 0
	if result.Reason == "" || isSelfSkipped {
		return
	}
	outcome := strings.ToUpper(string(result.Outcome))
	v.addLine(unit, fmt.Sprintf("--- %s: %s: %s\n", outcome, cmp.Or(result.Test, event.Package), result.Reason))
}

// addLine terminates and adds unit.partialLine, if there is one, and then adds line.
func (v *verboseFormatter) addLine(unit *verboseUnit, line string) {
	text := textfmt.SanitizeText(textfmt.EnsureTrailingNewline(string(unit.partialLine)) + line)
	unit.partialLine = unit.partialLine[:0]
	if unit == v.queue[0] {
		_, _ = io.WriteString(v.out, text)
		return
	}
	unit.buffer.WriteString(text)
	if unit.buffer.Len() < maxBufferBytes {
		return
	}
	if v.err == nil {
		v.err = v.spillBuffer(unit)
	}
	unit.buffer.Reset()
}

// spillBuffer appends unit.buffer to the spill file.
func (v *verboseFormatter) spillBuffer(unit *verboseUnit) error {
	if v.spillFile == nil {
		file, err := os.CreateTemp("", "gpurun-verbose-")
		if err != nil {
			return err
		}
		_ = os.Remove(file.Name()) // Unlink early where the OS permits, so that a crash leaks no file.
		v.spillFile = file
	}
	byteCount, err := v.spillFile.WriteAt(unit.buffer.Bytes(), v.spillSize)
	unit.spillExtents = append(unit.spillExtents, extent{offset: v.spillSize, length: int64(byteCount)})
	v.spillSize += int64(byteCount)
	return err
}

// advanceQueue flushes queued units, ended ones first, until it reaches one that is still running.
func (v *verboseFormatter) advanceQueue() {
	for len(v.queue) > 0 {
		activeUnit := v.queue[0]
		v.flushUnit(activeUnit)
		if !activeUnit.hasEnded {
			return
		}
		v.queue = v.queue[1:]
		if index := slices.IndexFunc(v.queue, func(unit *verboseUnit) bool { return unit.hasEnded }); index > 0 {
			v.queue[0], v.queue[index] = v.queue[index], v.queue[0]
		}
	}
}

func (v *verboseFormatter) flushUnit(unit *verboseUnit) {
	if v.hasMultipleTargets && v.lastTarget != unit.target {
		v.lastTarget = unit.target
		_, _ = io.WriteString(v.out, "target: "+unit.target+"\n")
	}
	for _, spillExtent := range unit.spillExtents {
		_, err := io.Copy(v.out, io.NewSectionReader(v.spillFile, spillExtent.offset, spillExtent.length))
		v.err = cmp.Or(v.err, err)
	}
	unit.spillExtents = nil
	_, _ = unit.buffer.WriteTo(v.out)
}

func (v *verboseFormatter) close() error {
	if v.spillFile != nil {
		v.err = errors.Join(v.err, v.spillFile.Close())
		_ = os.Remove(v.spillFile.Name())
	}
	return v.err
}
