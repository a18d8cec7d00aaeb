// Package gocmd is the interface to the go command: it parses the flags of go test, lists packages, and formats the
// flags that build test binaries.
package gocmd

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/base/fsutil"
)

// A Flag is one of go test's own flags.
type Flag struct{ Name, Value string }

func (f Flag) String() string { return "-" + f.Name + "=" + f.Value }

// Args is a parsed go test command line.
type Args struct {
	Packages     []string
	Flags        []Flag   // in order; for most flags, the last value takes effect
	CustomFlags  []string // flags that go test does not define, with their values
	VerbatimArgs []string // the arguments after -args
}

// ParseArgs parses the arguments that would follow "go test". Unlike go test, it accepts packages and flags in any
// order.
func ParseArgs(arguments []string) (Args, error) {
	var args Args
	isAfterArgsFlag := false
	for len(arguments) > 0 {
		argument := arguments[0]
		arguments = arguments[1:]
		name, value, hasValue := SplitFlag(argument)
		name, spec, isKnown := lookupFlag(name)
		switch {
		case argument == "--":
			args.VerbatimArgs = slices.Concat(args.VerbatimArgs, []string{argument}, arguments)
			return args, nil
		case name == "args" && !isAfterArgsFlag:
			// Flags that start with -test. are still parsed after -args, since they select the tests to run.
			isAfterArgsFlag = true
		case isAfterArgsFlag && (!isKnown || !strings.Contains(argument, "-test.")):
			args.VerbatimArgs = append(args.VerbatimArgs, argument)
		case name == "":
			args.Packages = append(args.Packages, argument)
		case !isKnown:
			args.CustomFlags = append(args.CustomFlags, argument)
			if !hasValue && len(arguments) > 0 && args.isCustomValue(arguments[0]) {
				args.CustomFlags = append(args.CustomFlags, arguments[0])
				arguments = arguments[1:]
			}
		default:
			if !hasValue && spec.isBool {
				value = "true"
			} else if !hasValue {
				if len(arguments) == 0 {
					return args, fmt.Errorf("flag %s needs a value", argument)
				}
				value = arguments[0]
				arguments = arguments[1:]
			}
			if spec.checkValue != nil {
				if err := spec.checkValue(value); err != nil {
					return args, fmt.Errorf("invalid value %q for -%s: %w", value, name, err)
				}
			}
			args.Flags = append(args.Flags, Flag{name, value})
		}
	}
	return args, nil
}

// isCustomValue is a heuristic for whether argument is the value of the preceding custom flag. Only the test binary
// knows whether that flag takes a value.
func (a Args) isCustomValue(argument string) bool {
	isPackagePattern := IsLocalPattern(argument) || strings.Contains(argument, "...")
	return !strings.HasPrefix(argument, "-") && (len(a.Packages) > 0 || !isPackagePattern)
}

// Append returns the flags of a followed by those of laterArgs, which take precedence. A flag that is repeated with the
// same value appears only in its last position.
func (a Args) Append(laterArgs Args) Args {
	var flags []Flag
	for _, flag := range slices.Concat(a.Flags, laterArgs.Flags) {
		flags = append(slices.DeleteFunc(flags, func(earlierFlag Flag) bool { return earlierFlag == flag }), flag)
	}
	return Args{
		Packages:     laterArgs.Packages,
		Flags:        flags,
		CustomFlags:  slices.Concat(a.CustomFlags, laterArgs.CustomFlags),
		VerbatimArgs: slices.Concat(a.VerbatimArgs, laterArgs.VerbatimArgs),
	}
}

// GetAll returns every value of the flag name, in order.
func (a Args) GetAll(name string) []string {
	var values []string
	for _, flag := range a.Flags {
		if flag.Name == name {
			values = append(values, flag.Value)
		}
	}
	return values
}

// Get returns the last value of the flag name, or "".
func (a Args) Get(name string) string {
	for _, flag := range slices.Backward(a.Flags) {
		if flag.Name == name {
			return flag.Value
		}
	}
	return ""
}

// GetBool reports whether the boolean flag name is true.
func (a Args) GetBool(name string) bool {
	isEnabled, _ := strconv.ParseBool(a.Get(name))
	return isEnabled
}

// GetInt returns the value of the integer flag name, or fallback if it is not set.
func (a Args) GetInt(name string, fallback int) int {
	if number, err := strconv.Atoi(a.Get(name)); err == nil {
		return number
	}
	return fallback
}

// Timeout returns -timeout, with go test's default.
func (a Args) Timeout() time.Duration {
	if timeout, err := time.ParseDuration(a.Get("timeout")); err == nil {
		return timeout
	}
	return 10 * time.Minute
}

// CountCPUValues counts the entries of -cpu. Each test runs once for each entry.
func (a Args) CountCPUValues() int {
	return max(1, len(strings.Fields(strings.ReplaceAll(a.Get("cpu"), ",", " "))))
}

// Tags merges every -tags, where go test would keep only the last.
func (a Args) Tags() []string {
	return strings.Fields(strings.NewReplacer(",", " ", "'", " ").Replace(strings.Join(a.GetAll("tags"), ",")))
}

// Patterns returns the package patterns, or "./..." if there are none.
func (a Args) Patterns() []string {
	if len(a.Packages) == 0 {
		return []string{"./..."}
	}
	return a.Packages
}

// IsCoverageEnabled reports whether any flag enables coverage.
func (a Args) IsCoverageEnabled() bool {
	return a.GetBool("cover") || a.Get("coverprofile") != "" || a.Get("covermode") != "" || a.Get("coverpkg") != ""
}

// CoverMode returns -covermode, with go test's default.
func (a Args) CoverMode() string {
	if a.GetBool("race") {
		return cmp.Or(a.Get("covermode"), "atomic")
	}
	return cmp.Or(a.Get("covermode"), "set")
}

// ProfileFlags are the flags that name a file for one process to write.
var ProfileFlags = []string{"blockprofile", "cpuprofile", "memprofile", "mutexprofile", "trace"}

// FindProfileFlag returns the first of ProfileFlags that is set, or "".
func (a Args) FindProfileFlag() string {
	for _, name := range ProfileFlags {
		if a.Get(name) != "" {
			return name
		}
	}
	return ""
}

// IsBenchmarkOrFuzz reports whether -bench or -fuzz is set.
func (a Args) IsBenchmarkOrFuzz() bool { return a.Get("bench") != "" || a.Get("fuzz") != "" }

// ResolveOutputPath returns the path at which go test, run in workDir, would write the output file name.
func (a Args) ResolveOutputPath(workDir, name string) string {
	return fsutil.JoinIfRelative(fsutil.JoinIfRelative(workDir, a.Get("outputdir")), name)
}

// WithoutFlags returns a copy of a without the flags in names.
func (a Args) WithoutFlags(names ...string) Args {
	a.Flags = slices.DeleteFunc(slices.Clone(a.Flags), func(f Flag) bool { return slices.Contains(names, f.Name) })
	return a
}

// WithoutOutputFlags returns a copy of a without the flags that control a run's output or its termination, and not
// which tests fail.
func (a Args) WithoutOutputFlags() Args {
	return a.WithoutFlags("fuzz", "fuzztime", "json", "v", "coverprofile", "failfast").WithoutFlags(ProfileFlags...)
}

// WithOnlyFlags returns an Args that contains only the flags of a that are in names.
func (a Args) WithOnlyFlags(names ...string) Args {
	isOtherFlag := func(f Flag) bool { return !slices.Contains(names, f.Name) }
	return Args{Flags: slices.DeleteFunc(slices.Clone(a.Flags), isOtherFlag)}
}

// FormatFlags returns the flags as arguments for go test, without the packages.
func (a Args) FormatFlags() []string {
	var arguments []string
	for _, flag := range a.Flags {
		if flagSpecs[flag.Name].isBool && flag.Value == "true" {
			arguments = append(arguments, "-"+flag.Name)
		} else {
			arguments = append(arguments, flag.String())
		}
	}
	arguments = append(arguments, a.CustomFlags...)
	if len(a.VerbatimArgs) > 0 {
		arguments = append(append(arguments, "-args"), a.VerbatimArgs...)
	}
	return arguments
}

func (a Args) formatStageFlags(stage flagStage) []string {
	var arguments []string
	for _, flag := range a.Flags {
		if flagSpecs[flag.Name].stage == stage {
			arguments = append(arguments, flag.String())
		}
	}
	return arguments
}

// FormatBinaryFlags returns the flags for the test binary, with the prefix "-test.".
func (a Args) FormatBinaryFlags() []string {
	arguments := a.formatStageFlags(runStage)
	for i, argument := range arguments {
		arguments[i] = "-test." + argument[1:]
	}
	return arguments
}
