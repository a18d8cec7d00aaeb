// Package configtemplate generates the initial gpurun.toml for gpurun init from a project's source files.
package configtemplate

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gpurun/gpurun/internal/base/fsutil"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/textfmt"
	"github.com/gpurun/gpurun/internal/config/expr"
	"github.com/gpurun/gpurun/internal/device/backend"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/pipeline/project"
	"github.com/gpurun/gpurun/internal/pipeline/target"
)

// Generate returns the config text for p. A setting that could exclude tests, or fail on a host with no GPU, is
// commented out.
func Generate(p *project.Project, usage project.BackendUsage) (string, error) {
	if len(p.Modules) == 0 {
		return "", fmt.Errorf("there is no go.mod in %s or above it", p.WorkDir)
	}
	scan := p.ScanSources()
	usedBackends := listUsedBackends(usage)
	unknownTags := lists.Filter(scan.Tags, func(tag string) bool { return !isKnownTag(tag) })
	negativeTags := lists.Filter(unknownTags, isNegativeTag)
	customTags := lists.Filter(unknownTags, func(tag string) bool { return !isNegativeTag(tag) })
	formatLocalPattern := func(dir string) string { return gocmd.FormatLocalPattern(p.WorkDir, dir) }

	var text strings.Builder
	writeLine := func(parts ...string) { text.WriteString(strings.Join(parts, "") + "\n") }
	writeLine("# Settings for gpurun. Every key is optional, and `gpurun list` shows their effect.\n")
	writeLine("# By default gpurun runs the targets that the host has. Name them to fail where one is missing.")
	writeLine("# cpu hides all devices, so omit it if the code has no CPU fallback.")
	writeLine("# targets = ", formatTOMLList(append([]string{backend.CPU}, usedBackends...)))
	if moduleDirs := listNestedModules(p); len(moduleDirs) > 0 {
		writeLine("\n# Nested modules, which ./... reaches only when they are named here.")
		writeLine("modules = ", formatTOMLList(lists.Map(moduleDirs, formatLocalPattern)))
	}
	if len(negativeTags) > 0 {
		writeLine("\n# These tags exclude the GPU code and its tests from the build.")
		writeLine("# [target.cpu]")
		writeLine("# tags = ", formatTOMLList(append([]string{backend.CPU}, negativeTags...)))
	}
	for _, name := range usedBackends {
		writeLine()
		if dirs := lists.SortUnique(lists.Map(scan.AlwaysLinkedDirs[name], formatLocalPattern)); len(dirs) > 0 {
			writeLine("# Linked in every build of ", strings.Join(dirs, ", "), ", so those run on ", name, " only.")
		}
		hasTag := slices.Contains(scan.Tags, name)
		if hasTag {
			writeLine("# The project's ", name, " tag is set on this target.")
		} else {
			writeLine("# ", name, " is here because ",
				textfmt.SanitizeLine(usage[name].String(), textfmt.MaxReasonWidth), ".")
		}
		writeLine("[target.", name, "]")
		if !hasTag && len(customTags) > 0 {
			writeLine("# tags = ", formatTOMLList(customTags), "  # keep those that choose ", name)
		}
	}
	if len(customTags) > 0 {
		writeLine("\n# No target sets these tags yet: ", strings.Join(customTags, ", "), ".")
	}
	writeLine("\n# Tests in a group never run concurrently. Directives such as //gpurun:group driver do the same.")
	writeLine("# [[rule]]\n# packages = [\"./...\"]\n# tests = \"^TestContext\"\n# group = \"driver\"")
	return text.String(), nil
}

// listUsedBackends returns the backends that have evidence in usage. A keyword or import path match counts only if no
// backend has stronger evidence, and the generic gpu tag implies cuda only if there is no other evidence.
func listUsedBackends(usage project.BackendUsage) []string {
	for _, isSufficient := range []func(project.Evidence) bool{
		func(evidence project.Evidence) bool { return evidence.Kind > project.GenericGPUTag },
		func(evidence project.Evidence) bool {
			return evidence.Exists() && evidence.Kind != project.GenericGPUTag
		},
		project.Evidence.Exists,
	} {
		usedBackends := lists.Filter(backend.ListNames(), func(name string) bool { return isSufficient(usage[name]) })
		if usedBackends != nil {
			return usedBackends
		}
	}
	return nil
}

// conventionalTagPattern matches the tags that the go command or convention defines, which are unrelated to devices.
var conventionalTagPattern = regexp.MustCompile(`^(go1\.\d+|goexperiment\..*|amd64\.v\d|ignore|tools|generate|` +
	`cgo|gc|gccgo|race|msan|asan|unix|purego|noasm|appengine|tinygo)$`)

// isKnownTag reports whether tag is conventional, or is set automatically by the go command or gpurun.
func isKnownTag(tag string) bool {
	_, osErr := expr.Parse("os=="+tag, nil)
	_, archErr := expr.Parse("arch=="+tag, nil)
	isBackendTag := func(name string) bool { return tag == name || target.ParseCapabilityTag(tag, name) != nil }
	return osErr == nil || archErr == nil || conventionalTagPattern.MatchString(tag) ||
		slices.ContainsFunc(backend.ListNames(), isBackendTag)
}

// isNegativeTag reports whether tag disables GPU code, as nogpu and no_cuda do.
func isNegativeTag(tag string) bool {
	suffix, isNegated := strings.CutPrefix(tag, "no")
	suffix = strings.TrimLeft(suffix, "_")
	return isNegated && (suffix == "gpu" || slices.Contains(backend.ListNames(), suffix))
}

// listNestedModules returns the directories of the modules under p.WorkDir that are not yet in p.Modules.
func listNestedModules(p *project.Project) []string {
	var moduleDirs []string
	for dirs := p.Tree().NestedModules; len(dirs) > 0; dirs = dirs[1:] {
		dir := dirs[0]
		if module, _ := p.FindModule(dir); module.Dir != dir && fsutil.IsWithin(p.WorkDir, dir) {
			moduleDirs = append(moduleDirs, dir)
			dirs = slices.Concat(dirs, project.ListNestedModules(dir))
		}
	}
	return lists.SortUnique(moduleDirs)
}

func formatTOMLList(items []string) string {
	return "[" + strings.Join(lists.Map(items, strconv.Quote), ", ") + "]"
}
