package reporter

// This file reports the errors and warnings of builds.

import (
	"fmt"
	"strings"

	"github.com/gpurun/gpurun/internal/base/textfmt"
	"github.com/gpurun/gpurun/internal/pipeline/build"
	"github.com/gpurun/gpurun/internal/pipeline/execute"
	"github.com/gpurun/gpurun/internal/pipeline/verdict"
	"github.com/gpurun/gpurun/report"
)

// FormatBuildWarning formats the go command's output for builds that succeeded.
func FormatBuildWarning(event execute.BuildWarning) string {
	return fmt.Sprintf("building for %s:\n%s", event.Target, event.Text)
}

// handleBuildWarning sends each package's warnings, which go prints after the heading "# IMPORT_PATH".
func (r *Reporter) handleBuildWarning(event execute.BuildWarning) {
	r.sendNotice(FormatBuildWarning(event))
	var message report.BuildMessage
	sendMessage := func() {
		if message.Text != "" {
			r.sink.Handle(report.Event{Kind: report.BuildOutput, Target: event.Target, Build: new(message)})
		}
	}
	offset := 0
	for line := range strings.Lines(event.Text) {
		if importPath, isHeading := strings.CutPrefix(line, "# "); isHeading {
			sendMessage()
			offset += len(message.Text)
			message = report.BuildMessage{ImportPath: strings.TrimSpace(importPath)}
		}
		message.Text = event.Text[offset : offset+len(message.Text)+len(line)]
	}
	sendMessage()
}

const maxBuildOutputBytes = 32 << 10

func (r *Reporter) handleBuildEnded(result build.Result) {
	if result.Coverage != nil {
		r.coverage.Add(result.Coverage)
	}
	r.isCoverageIncomplete = r.isCoverageIncomplete || result.Build.IsCoverageBaseline && result.Status != build.Built
	for _, u := range result.Build.Units {
		record := r.units[u]
		record.binaryPath, record.checksum = result.BinaryPath, result.Checksum
		if result.Coverage != nil {
			record.coverage.Add(result.Coverage)
		}
		if result.Status == build.Failed {
			record.buildErrors = listBuildErrors(result, u.Package.Path)
			record.addFailure(report.Attempt{
				Outcome: report.Fail, Reason: verdict.NewReason(verdict.BuildFailed).String(),
				ProcessIndex: verdict.NoProcess, Devices: []string{},
				Output:          textfmt.TruncateMiddle(result.ErrorOutput, maxBuildOutputBytes),
				FailedBuildPath: record.buildErrors[0].ImportPath,
			})
		}
	}
}

// listBuildErrors returns at least one message. Text that go attributed to no failed package is attributed to
// importPath.
func listBuildErrors(result build.Result, importPath string) []report.BuildMessage {
	var messages []report.BuildMessage
	unattributedText := result.ErrorOutput
	for _, failure := range result.Failures {
		unattributedText = strings.TrimPrefix(unattributedText, failure.Text)
		message := report.BuildMessage{ImportPath: failure.ImportPath, Text: failure.Text, Failed: true}
		messages = append(messages, message)
	}
	if unattributedText != "" || len(messages) == 0 {
		message := report.BuildMessage{ImportPath: importPath, Text: unattributedText, Failed: len(messages) == 0}
		messages = append(messages, message)
	}
	return messages
}
