package gotestjson

// This file writes the build events of go test -json, which "go help buildjson" describes.

import (
	"strings"

	"github.com/gpurun/gpurun/internal/base/textfmt"
	"github.com/gpurun/gpurun/report"
)

type buildEvent struct {
	ImportPath string
	Action     string
	Output     string `json:",omitempty"`
	Target     string
}

// writeBuildMessage writes message once per target, although every importer of a failed package repeats it.
func (s *Stream) writeBuildMessage(target string, message report.BuildMessage) {
	key := buildMessageKey{target: target, BuildMessage: message}
	if s.writtenBuildMessages[key] {
		return
	}
	s.writtenBuildMessages[key] = true
	event := buildEvent{ImportPath: s.qualifyPath(message.ImportPath, target), Action: "build-output", Target: target}
	for line := range strings.Lines(message.Text) {
		for chunk := range textfmt.SplitChunks(line, textfmt.MaxEventOutputBytes) {
			event.Output = chunk
			_ = s.encoder.Encode(event)
		}
	}
	if message.Failed {
		event.Action, event.Output = "build-fail", ""
		_ = s.encoder.Encode(event)
	}
}

type buildMessageKey struct {
	target string
	report.BuildMessage
}

// qualifyPath appends "@target" to importPath if the stream has multiple targets.
func (s *Stream) qualifyPath(importPath, target string) string {
	if !s.hasMultipleTargets || importPath == "" {
		return importPath
	}
	return importPath + "@" + target
}
