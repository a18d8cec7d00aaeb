package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"

	"github.com/fatih/color"
	"golang.org/x/term"

	"github.com/gpurun/gpurun/internal/base/asyncwriter"
	"github.com/gpurun/gpurun/internal/base/atomicfile"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/report"
	"github.com/gpurun/gpurun/report/console"
	"github.com/gpurun/gpurun/report/gotestjson"
	"github.com/gpurun/gpurun/report/render"
)

// newTerminalSizeFunc returns a function that queries the size of the terminal file, or nil if file is not a terminal
// that supports redrawing.
func newTerminalSizeFunc(file *os.File) func() (columns, rows int) {
	descriptor := int(file.Fd())
	if !term.IsTerminal(descriptor) || os.Getenv("TERM") == "dumb" {
		return nil
	}
	return func() (int, int) {
		columns, rows, _ := term.GetSize(descriptor)
		return cmp.Or(columns, 80), cmp.Or(rows, 24)
	}
}

// An outputSet holds all the output destinations of a run. Writes made while tests run are asynchronous, so that a slow
// reader blocks no test.
type outputSet struct {
	flags     outputFlags
	sinks     report.MultiSink
	isVerbose bool

	console           *console.Console
	screen            *console.Screen
	screenFile        *os.File
	screenAsyncWriter *asyncwriter.Writer
	stdoutStream      *eventStream
	fileStream        *eventStream
	fileStreamFile    *atomicfile.File
}

// An eventStream is one destination of events in the format of go test -json.
type eventStream struct {
	buffer *bufio.Writer
	// asyncWriter is nil if the destination is the screen, which is already asynchronous.
	asyncWriter *asyncwriter.Writer
}

func (o *outputSet) addStream(destination io.Writer, header *report.Report, isLive bool) *eventStream {
	stream := &eventStream{}
	if _, isScreen := destination.(*screenWriter); !isScreen {
		stream.asyncWriter = asyncwriter.New(destination)
		destination = stream.asyncWriter
	}
	stream.buffer = bufio.NewWriterSize(destination, 64<<10)
	o.sinks = append(o.sinks, gotestjson.NewStream(stream.buffer, len(header.ListActiveTargets()), isLive))
	return stream
}

// close flushes the stream and waits for pending writes. s may be nil.
func (s *eventStream) close(ctx context.Context) error {
	switch {
	case s == nil:
		return nil
	case s.asyncWriter == nil:
		return s.buffer.Flush()
	}
	return cmp.Or(s.buffer.Flush(), s.asyncWriter.Close(ctx))
}

// A screenWriter writes an output that has the same destination as the console, such as /dev/stdout. It passes only
// complete lines to the screen, so that the two outputs never interleave within a line.
type screenWriter struct {
	screen      *console.Screen
	partialLine []byte
}

func (w *screenWriter) Write(text []byte) (int, error) {
	endIndex := bytes.LastIndexByte(text, '\n') + 1
	if endIndex > 0 {
		w.screen.StartLine()
		_, _ = w.screen.Write(append(w.partialLine, text[:endIndex]...))
		w.partialLine = nil
	}
	w.partialLine = append(w.partialLine, text[endIndex:]...)
	return len(text), w.screen.Flush()
}

// openOutputs opens the console and the event streams. The console uses defaultFormat unless a flag overrides it.
func (a *app) openOutputs(header *report.Report, goFlags gocmd.Args, defaultFormat string) (*outputSet, error) {
	o := &outputSet{flags: a.outputs, screenFile: a.stdout}
	o.isVerbose = goFlags.GetBool("v") || goFlags.Get("v") == "test2json" || o.flags.format == "standard-verbose"
	getSize := newTerminalSizeFunc(a.stdout)
	switch {
	case goFlags.GetBool("json"):
		// With -json, standard output carries only events.
		o.stdoutStream = o.addStream(a.stdout, header, true)
		defaultFormat = "none"
		o.screenFile = a.stderr
		getSize = nil
		color.NoColor = color.NoColor || newTerminalSizeFunc(a.stderr) == nil
	case o.isVerbose:
		defaultFormat = "standard-verbose"
	}
	o.screenAsyncWriter = asyncwriter.New(o.screenFile)
	o.screen = console.NewScreen(o.screenAsyncWriter, getSize)

	switch path := o.flags.eventsPath; {
	case path == "", o.stdoutStream != nil && atomicfile.IsSameFile(path, a.stdout):
	case atomicfile.IsSameFile(path, o.screenFile):
		o.fileStream = o.addStream(&screenWriter{screen: o.screen}, header, true)
	default:
		file, err := atomicfile.Create(path)
		if err != nil {
			return nil, exitError{status: exitFailed, cause: fmt.Errorf("%s cannot be written: %w", path, err)}
		}
		o.fileStreamFile = file
		o.fileStream = o.addStream(file, header, file.IsDirect())
	}
	o.console = console.New(o.screen, cmp.Or(o.flags.format, defaultFormat), header)
	o.sinks = append(o.sinks, o.console)
	return o, nil
}

// discard closes the outputs of a run that never started or was superseded, and deletes the incomplete event file.
func (o *outputSet) discard(ctx context.Context) {
	_ = cmp.Or(o.console.Close(), o.screen.Flush())
	_ = cmp.Or(o.fileStream.close(ctx), o.stdoutStream.close(ctx), o.screenAsyncWriter.Close(ctx))
	if o.fileStreamFile != nil {
		o.fileStreamFile.Discard()
	}
}

// finish writes the files and then the summary, so that the summary can include write errors.
func (o *outputSet) finish(ctx context.Context, finalReport *report.Report) error {
	recordError := func(outputName string, err error) {
		if err != nil {
			finalReport.Errors = append(finalReport.Errors, fmt.Sprintf("writing %s: %v", outputName, err))
			finalReport.OK = false
		}
	}
	recordError("the console output", o.console.Close())
	recordError("standard output", o.stdoutStream.close(ctx))
	recordError(o.flags.eventsPath, o.closeFileStream(ctx))
	view := render.New(finalReport)
	view.Verbose = o.isVerbose
	files := []struct {
		path  string
		write func(io.Writer) error
	}{
		{o.flags.junitPath, view.WriteJUnit},
		{o.flags.htmlPath, view.WriteHTML},
		{o.flags.reportPath, finalReport.WriteJSON},
	}
	for _, file := range files {
		if file.path != "" {
			recordError(file.path, o.writeFile(file.path, file.write))
		}
	}
	if os.Getenv("GITHUB_ACTIONS") == "true" {
		o.writeGitHubOutputs(view)
	}
	view.WriteSummary(o.screen, o.screen.Width())
	err := cmp.Or(o.screen.Flush(), o.screenAsyncWriter.Close(ctx))
	switch {
	case err != nil && ctx.Err() != nil:
		// Standard error may be blocked too, so print no message.
		return exitError{status: exitInterrupted}
	case err != nil:
		return exitError{status: exitFailed, cause: fmt.Errorf("writing the console output: %w", err)}
	}
	return newExitError(finalReport.Verdict())
}

// writeFile writes a complete output to path. If path is the console's destination, the output follows the console's
// earlier lines.
func (o *outputSet) writeFile(path string, write func(io.Writer) error) error {
	if !atomicfile.IsSameFile(path, o.screenFile) {
		return atomicfile.WriteFile(path, write)
	}
	o.screen.StartLine()
	defer o.screen.StartLine()
	return write(o.screen)
}

func (o *outputSet) closeFileStream(ctx context.Context) error {
	err := o.fileStream.close(ctx)
	switch {
	case o.fileStreamFile == nil:
		return err
	case err != nil:
		o.fileStreamFile.Discard()
		return err
	}
	return o.fileStreamFile.Commit()
}

func (o *outputSet) writeGitHubOutputs(view *render.View) {
	workDir, _ := os.Getwd()
	view.WriteAnnotations(o.screen, gocmd.FormatLocalPattern(cmp.Or(os.Getenv("GITHUB_WORKSPACE"), workDir), workDir))
	if err := appendStepSummary(os.Getenv("GITHUB_STEP_SUMMARY"), view); err != nil {
		// This is only a note: the user did not request the file, and it is often inaccessible from a container.
		view.Notes = append(view.Notes, "the step summary was not written: "+err.Error())
	}
}

func appendStepSummary(path string, view *render.View) error {
	if path == "" {
		return nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	return cmp.Or(view.WriteStepSummary(file), file.Close())
}
