package gocmd

import (
	"slices"
	"strings"
)

// FormatLoadFlags returns the flags that select a package's source files.
func (a Args) FormatLoadFlags(tags []string) []string {
	return append([]string{"-tags=" + strings.Join(tags, ",")}, a.formatStageFlags(loadStage)...)
}

// FormatBuildFlags returns the flags that determine the output of go test -c. objects are C object files to add to
// every link.
func (a Args) FormatBuildFlags(tags []string, objects ...string) []string {
	flags := slices.Concat(a.FormatLoadFlags(tags), a.formatStageFlags(buildStage))
	if a.IsCoverageEnabled() {
		flags = append(flags, "-cover")
	}
	if fuzzPattern := a.Get("fuzz"); fuzzPattern != "" {
		flags = append(flags, "-fuzz="+fuzzPattern)
	}
	// Only the last -ldflags that matches a package takes effect, so each one needs the additions.
	for _, value := range append([]string{""}, a.GetAll("ldflags")...) {
		pattern, linkerFlags := splitPerPackageValue(value)
		// Unlike plain go test, go test -c keeps the debug information, which doubles the link time.
		if a.FindProfileFlag() == "" {
			linkerFlags = "-s -w " + linkerFlags
		}
		if len(objects) > 0 {
			externalFlags := slices.Concat(findLinkerOption(linkerFlags, "extldflags"), objects)
			linkerFlags += " " + QuoteField("-extldflags="+JoinQuoted(externalFlags))
		}
		flags = append(flags, "-ldflags="+joinPerPackageValue(pattern, linkerFlags))
	}
	return flags
}

// GetExternalLinker returns the values of -extld and -extldflags in the -ldflags for pkg. Either may be empty.
func (a Args) GetExternalLinker(pkg *Package, workDir string) (linker, flags []string) {
	linkerFlags := a.getPerPackageValue("ldflags", pkg, workDir)
	return findLinkerOption(linkerFlags, "extld"), findLinkerOption(linkerFlags, "extldflags")
}

// FormatRecompileFlags returns flags that make go recompile pkg whenever inputDigest changes. They define an unused
// name, and preserve the user's flags for that package.
func (a Args) FormatRecompileFlags(pkg *Package, workDir, inputDigest string) []string {
	var flags []string
	for _, name := range []string{"gcflags", "asmflags"} {
		value := a.getPerPackageValue(name, pkg, workDir) + " -D=gpurun_" + inputDigest
		flags = append(flags, "-"+name+"="+joinPerPackageValue(pkg.Path(), value))
	}
	return flags
}

// RecompileFlagsTerminator must follow all results of FormatRecompileFlags. Go records the last -gcflags and -asmflags
// in every binary, so unless those are constant, a binary would be relinked whenever it was built with a different set
// of packages.
var RecompileFlagsTerminator = []string{"-gcflags=gpurun.invalid=", "-asmflags=gpurun.invalid="}

// getPerPackageValue returns the arguments for pkg from the flag name, whose values have the form [pattern=]arguments.
// As in go, the last match takes effect.
func (a Args) getPerPackageValue(name string, pkg *Package, workDir string) string {
	for _, value := range slices.Backward(a.GetAll(name)) {
		pattern, arguments := splitPerPackageValue(value)
		// A value without a pattern applies to the packages named on the command line.
		if pattern == "" && len(pkg.Match) > 0 ||
			pattern != "" && CompilePerPackagePatterns([]string{pattern}, workDir)(pkg) {
			return arguments
		}
	}
	return ""
}

// CompilePerPackagePatterns compiles the patterns of a flag such as -gcflags or -coverpkg. As in the go command, "all"
// in such a flag matches every package.
func CompilePerPackagePatterns(patterns []string, workDir string) func(*Package) bool {
	matches := CompilePackagePatterns(patterns, workDir)
	return func(pkg *Package) bool {
		return slices.Contains(patterns, "all") ||
			slices.Contains(patterns, "std") && pkg.Standard ||
			slices.Contains(patterns, "cmd") && pkg.Standard && strings.HasPrefix(pkg.Path(), "cmd/") ||
			slices.Contains(patterns, "work") && pkg.Module != nil && pkg.Module.Main ||
			matches(pkg.Path(), pkg.Dir)
	}
}

func splitPerPackageValue(value string) (pattern, arguments string) {
	value = strings.TrimSpace(value)
	if strings.HasPrefix(value, "-") || !strings.Contains(value, "=") {
		return "", value
	}
	pattern, arguments, _ = strings.Cut(value, "=")
	return strings.TrimSpace(pattern), arguments
}

func joinPerPackageValue(pattern, arguments string) string {
	if pattern == "" {
		return strings.TrimSpace(arguments)
	}
	return pattern + "=" + strings.TrimSpace(arguments)
}

// findLinkerOption returns the fields of the last value of option in linkerFlags.
func findLinkerOption(linkerFlags, option string) []string {
	fields, _ := SplitQuoted(linkerFlags)
	lastValue := ""
	for i, argument := range fields {
		name, value, hasValue := SplitFlag(argument)
		if name == option && hasValue {
			lastValue = value
		} else if name == option && i+1 < len(fields) {
			lastValue = fields[i+1]
		}
	}
	values, _ := SplitQuoted(lastValue)
	return values
}
