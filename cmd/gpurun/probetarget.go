package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/environ"
	"github.com/gpurun/gpurun/internal/base/textfmt"
)

// describeTarget prints one target's build tags or environment, for a shell or an editor.
func (a *app) describeTarget(ctx context.Context, format string) error {
	isEditorFormat := format == "vscode" || format == "dotenv"
	selection, t, err := a.selectSingleTarget(ctx)
	if isEditorFormat && t != nil && t.IsMissing() {
		// Editor settings are useful even on a host that cannot run the target.
		a.printNotice(fmt.Sprintf("these settings serve only for editing, since %s cannot run here: %s",
			t.Name, t.Unavailability))
		err = nil
	}
	if err != nil {
		return err
	}
	out := lineWriter{bufio.NewWriter(a.stdout)}
	tags := strings.Join(t.Tags, ",")
	if format == "tags" {
		out.writeLine(tags)
		return out.Flush()
	}
	change, err := a.session.ComputeEnvChange(selection, t)
	if err != nil {
		return err
	}
	switch format {
	case "env":
		out.writeShellCommands(change)
	case "dotenv":
		out.writeDotenv(convertToAssignments(change))
	case "vscode":
		env := convertToAssignments(change)
		err = writeJSON(out, vscodeSettings{BuildTags: tags, ToolsEnv: env, TestEnv: env})
	}
	return cmp.Or(err, out.Flush())
}

// vscodeSettings are settings of the Go extension for Visual Studio Code. It passes BuildTags and ToolsEnv to gopls and
// Delve.
type vscodeSettings struct {
	BuildTags string            `json:"go.buildTags"`
	ToolsEnv  map[string]string `json:"go.toolsEnvVars"`
	TestEnv   map[string]string `json:"go.testEnvVars"`
}

// convertToAssignments returns change as assignments. Editors cannot unset a variable, so it is set to "" instead.
func convertToAssignments(change environ.Change) map[string]string {
	assignments := maps.Clone(change.Set)
	for _, name := range change.Unset {
		assignments[name] = ""
	}
	return assignments
}

func (w lineWriter) writeShellCommands(change environ.Change) {
	for _, name := range slices.Sorted(maps.Keys(change.Set)) {
		w.writeLine("export ", textfmt.QuoteShellArg(name), "=", textfmt.QuoteShellArg(change.Set[name]))
	}
	for _, name := range change.Unset {
		w.writeLine("unset ", textfmt.QuoteShellArg(name))
	}
}

var doubleQuoteEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "\n", `\n`, "\r", `\r`)

// writeDotenv writes assignments in dotenv format. It prefers single quotes, since parsers differ on the escapes within
// double quotes.
func (w lineWriter) writeDotenv(assignments map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(assignments)) {
		value := assignments[name]
		switch {
		case strings.ContainsAny(value, "'\n\r"):
			w.writeLine(name, `="`, doubleQuoteEscaper.Replace(value), `"`)
		case value == "":
			w.writeLine(name, "=")
		default:
			w.writeLine(name, "=", textfmt.QuoteShellArg(value))
		}
	}
}
