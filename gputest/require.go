package gputest

import (
	"context"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/gpurun/gpurun/internal/base/toolversion"
	"github.com/gpurun/gpurun/internal/config/expr"
	"github.com/gpurun/gpurun/internal/device/sharedlib"
	"github.com/gpurun/gpurun/internal/testenv"
)

// Require skips the test unless requirement, such as "cuda.cc>=8.0 && cudnn", is met. A requirement that cannot be
// parsed fails the test.
func Require(t testing.TB, requirement string) {
	t.Helper()
	reason, err := evaluateRequirement(requirement)
	if err != nil {
		t.Fatal(err)
	}
	if reason != "" {
		t.Skip(reason)
	}
}

// Has reports whether requirement is known to be met. It panics if requirement cannot be parsed, so that a typo is not
// mistaken for a missing device.
func Has(requirement string) bool {
	reason, err := evaluateRequirement(requirement)
	if err != nil {
		panic("gputest: " + err.Error())
	}
	return reason == ""
}

var nameRegexp = regexp.MustCompile(`[\w.-]+`)

const probeHint = `, which needs the device probe: run with gpurun or gpurun exec, ` +
	`or after eval "$(gpurun probe --format env)"`

// evaluateRequirement returns the reason why the requirement in text is not met, or "".
func evaluateRequirement(text string) (reason string, err error) {
	encodedCapabilities, wasProbed := os.LookupEnv(testenv.CapabilitiesVariable)
	capabilities, customNames := expr.DecodeCapabilities(encodedCapabilities)
	if !wasProbed {
		capabilities = getRuntimeCapabilities()
		// The config has not been read, so any name may be a custom capability.
		customNames = nameRegexp.FindAllString(strings.ToLower(text), -1)
		customNames = slices.DeleteFunc(customNames, expr.IsDynamicName)
	}
	requirement, err := expr.Parse(text, customNames)
	if err != nil {
		return "", err
	}
	maps.Copy(capabilities, processResolver.Resolve(requirement))

	isUnknown := func(name string) bool { return !wasProbed && needsProbe(name) }
	unmetClauses, unknownClauses := requirement.EvaluatePartially(capabilities, isUnknown)
	switch {
	case len(unmetClauses) > 0:
		return unmetClauses.FormatSkipReason(), nil
	case len(unknownClauses) > 0:
		return unknownClauses.FormatSkipReason() + probeHint, nil
	}
	return "", nil
}

// getRuntimeCapabilities returns the capabilities that are known without a probe, under plain go test.
func getRuntimeCapabilities() expr.Capabilities {
	return expr.Capabilities{
		"os":   runtime.GOOS,
		"arch": runtime.GOARCH,
		"go":   strings.TrimPrefix(runtime.Version(), "go"),
	}
}

// needsProbe reports whether the capability name cannot be evaluated under plain go test.
func needsProbe(name string) bool {
	switch name {
	case "os", "arch", "go":
		return false
	case "simulator", "sanitizer":
		// Only gpurun provides these two, so they are known to be absent.
		return false
	}
	return !expr.IsDynamicName(name)
}

// processResolver looks up variables, tools, libraries and modules in the test process's own environment.
var processResolver = expr.Resolver{
	LookupVariable: os.Getenv,
	LookupTool:     findToolVersion,
	LookupLibrary:  findLibraryVersion,
	LookupModule:   findModuleVersion,
}

func findToolVersion(name string, needsVersion bool) (version string, found bool) {
	path, err := exec.LookPath(name)
	if err != nil {
		return "", false
	}
	if needsVersion {
		version = toolversion.QueryVersion(context.Background(), path)
	}
	return version, true
}

func findLibraryVersion(name string) (version string, found bool) {
	path, version := sharedlib.NewIndex(sharedlib.ListSearchDirs("", os.Getenv)).Find(name)
	return version, path != ""
}

// findModuleVersion checks the test binary's build information first. That lists at most the linked modules, so any
// other path is queried with go list.
func findModuleVersion(path string) (string, bool) {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range info.Deps {
			if module.Path == path {
				return module.Version, true
			}
		}
	}
	output, err := exec.Command("go", "list", "-m", "-f", "{{.Version}}", "--", path).Output()
	return strings.TrimSpace(string(output)), err == nil
}
