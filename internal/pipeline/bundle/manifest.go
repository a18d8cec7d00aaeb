// Package bundle writes and reads bundles. A bundle replaces a checkout and the go command: it supplies the targets,
// the catalog and the binaries on a host that has neither.
//
// A bundle is a zip file with a manifest, test binaries under bin/, their data files under files/, setup outputs under
// setup/, and coverage blocks under cover/.
//
// The format is persistent, so the JSON keys of the types in this file must not change.
package bundle

import (
	"path"
	"strings"

	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/gotool/testsource"
	"github.com/gpurun/gpurun/internal/pipeline/project"
	"github.com/gpurun/gpurun/internal/pipeline/setup"
	"github.com/gpurun/gpurun/report"
)

const (
	schemaVersion = 1
	manifestName  = "gpurun-bundle.json"
)

// A manifest holds the inputs of planning on a host without the source. Its directories are slash-separated and
// relative to files/.
type manifest struct {
	Schema     int            `json:"schema"`
	Version    string         `json:"gpurun"`
	GoSettings gocmd.Settings `json:"go"`
	GoFlags    []string       `json:"go_flags"`
	ConfigName string         `json:"config_name"`
	ConfigDir  string         `json:"config_dir"`
	ConfigText string         `json:"config"`
	WorkDir    string         `json:"work_dir"`
	// ModuleVersions holds the module versions that rules reference, keyed by formatModuleKey.
	ModuleVersions map[string]string     `json:"modules,omitempty"`
	Targets        []targetEntry         `json:"targets"`
	Sources        []sourceEntry         `json:"sources"`
	UnbuiltTests   []report.ExcludedTest `json:"unbuilt,omitempty"`
	// ModulePaths lists the project's own modules, from which the default seed is derived.
	ModulePaths []string `json:"project_modules,omitempty"`
	// Revision identifies the source from which the bundle was built.
	Revision string `json:"revision,omitempty"`
	// IsAutomatic is true if the targets were not named explicitly. The host that runs the bundle then selects among
	// them.
	IsAutomatic bool `json:"automatic,omitempty"`
}

type targetEntry struct {
	Name string   `json:"name"`
	OS   string   `json:"os"`
	Arch string   `json:"arch"`
	Tags []string `json:"tags"`
	// DeviceTags lists the build tags that the target's devices must support.
	DeviceTags []string       `json:"device_tags,omitempty"`
	Packages   []packageEntry `json:"packages"`
	// IsOptional is true if the target was named with a "?" suffix.
	IsOptional bool `json:"optional,omitempty"`
	// Evidence shows why an automatic target was built.
	Evidence project.Evidence `json:"use,omitzero"`
	// SetupOutputs has the outputs of each setup step, by its name.
	SetupOutputs map[string][]setup.File `json:"setup_outputs,omitempty"`
}

type sourceEntry struct {
	Path  string            `json:"path"`
	Dir   string            `json:"dir"`
	Tests []testsource.Func `json:"tests"`
}

type packageEntry struct {
	Path                string                 `json:"path"`
	Dir                 string                 `json:"dir"`
	Tests               []testsource.Func      `json:"tests"`
	FileDirectives      []testsource.Directive `json:"directives,omitempty"`
	HasTestFiles        bool                   `json:"has_test_files"`
	HasTestMain         bool                   `json:"has_test_main,omitempty"`
	UsesSeed            bool                   `json:"seeded,omitempty"`
	MayCallAgree        bool                   `json:"may_agree,omitempty"`
	Backends            []string               `json:"backends,omitempty"`
	UnlinkableReason    string                 `json:"unlinkable,omitempty"`
	IsTargetIndependent bool                   `json:"blind,omitempty"`
	IgnoresTargetName   bool                   `json:"ignores_target_name,omitempty"`
	CodeDigest          string                 `json:"code,omitempty"`
	BinaryKey           string                 `json:"build"`
	ContentDigest       string                 `json:"source"`
	SetupSteps          []string               `json:"setup_steps,omitempty"`
}

// formatModuleKey returns "IMPORT_PATH MODULE", or only the module path if importPath is "".
func formatModuleKey(importPath, module string) string {
	return strings.TrimSpace(importPath + " " + module)
}

// formatBinaryEntryName returns the archive entry name of a package's test binary.
func formatBinaryEntryName(importPath, binaryKey string) string {
	return "bin/" + binaryKey + "/" + strings.ReplaceAll(path.Base(importPath), "..", "_") + ".test"
}

// formatCoverEntryName returns the archive entry name of a package's coverage blocks.
func formatCoverEntryName(codeDigest string) string { return "cover/" + codeDigest + ".out" }
