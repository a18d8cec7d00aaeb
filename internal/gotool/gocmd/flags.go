package gocmd

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A flagStage is the stage of go test that a flag applies to.
type flagStage int

const (
	loadStage   flagStage = iota // selects a package's source files, so go list needs it too
	buildStage                   // only for go test -c
	runStage                     // for the test binary, with the prefix "test."
	driverStage                  // for go test itself, which gpurun replaces
)

type flagSpec struct {
	stage      flagStage
	isBool     bool
	checkValue func(value string) error
}

var flagSpecs = func() map[string]flagSpec {
	specs := map[string]flagSpec{}
	addSpecs := func(spec flagSpec, names string) {
		for name := range strings.FieldsSeq(names) {
			specs[name] = spec
		}
	}
	addSpecs(flagSpec{loadStage, true, checkBool}, "race msan asan modcacherw linkshared")
	addSpecs(flagSpec{loadStage, false, nil}, "mod modfile overlay compiler")
	addSpecs(flagSpec{buildStage, true, checkBool}, "a x work trimpath cover")
	addSpecs(flagSpec{buildStage, true, nil}, "buildvcs")
	addSpecs(flagSpec{buildStage, false, nil},
		"asmflags buildmode gccgoflags gcflags installsuffix pgo pkgdir toolexec "+
			"covermode coverpkg vet debug-actiongraph debug-runtime-trace debug-trace")
	addSpecs(flagSpec{runStage, true, checkBool}, "artifacts benchmem failfast fullpath short")
	addSpecs(flagSpec{runStage, false, nil}, "blockprofile cpuprofile memprofile mutexprofile trace outputdir list")
	addSpecs(flagSpec{runStage, false, checkInteger}, "blockprofilerate memprofilerate mutexprofilefraction")
	addSpecs(flagSpec{runStage, false, checkDurationOrCount}, "benchtime fuzztime fuzzminimizetime")
	addSpecs(flagSpec{runStage, false, checkPattern}, "run skip bench fuzz")
	addSpecs(flagSpec{runStage, false, newMinimumCheck(0)}, "count")
	addSpecs(flagSpec{runStage, false, newMinimumCheck(1)}, "parallel")
	addSpecs(flagSpec{runStage, false, checkCPUList}, "cpu")
	addSpecs(flagSpec{runStage, false, checkDuration}, "timeout")
	addSpecs(flagSpec{runStage, false, checkShuffle}, "shuffle")
	addSpecs(flagSpec{driverStage, true, checkBool}, "c n json")
	addSpecs(flagSpec{driverStage, true, nil}, "v")
	addSpecs(flagSpec{driverStage, false, nil}, "C o exec tags ldflags coverprofile")
	addSpecs(flagSpec{driverStage, false, newMinimumCheck(1)}, "p")
	return specs
}()

// ListFlagNames lists the flags of go test, each with a leading dash.
func ListFlagNames() []string {
	var names []string
	for _, name := range slices.Sorted(maps.Keys(flagSpecs)) {
		names = append(names, "-"+name)
	}
	return names
}

// SplitFlag parses "-name=value" or "--name". name is "" if argument is not a flag.
func SplitFlag(argument string) (name, value string, hasValue bool) {
	if !strings.HasPrefix(argument, "-") {
		return "", "", false
	}
	return strings.Cut(strings.TrimPrefix(argument[1:], "-"), "=")
}

func lookupFlag(name string) (string, flagSpec, bool) {
	if unprefixedName, hasPrefix := strings.CutPrefix(name, "test."); hasPrefix {
		spec, isKnown := flagSpecs[unprefixedName]
		isBinaryFlag := spec.stage == runStage || unprefixedName == "v" || unprefixedName == "coverprofile"
		return unprefixedName, spec, isKnown && isBinaryFlag
	}
	spec, isKnown := flagSpecs[name]
	return name, spec, isKnown
}

// IsFlag reports whether go test has a flag of that name.
func IsFlag(name string) bool {
	_, _, isKnown := lookupFlag(name)
	return isKnown
}

// TakesValue reports whether argument is a go test flag whose value is the next argument.
func TakesValue(argument string) bool {
	name, _, hasValue := SplitFlag(argument)
	_, spec, isKnown := lookupFlag(name)
	return isKnown && !spec.isBool && !hasValue
}

func checkBool(value string) error {
	if _, err := strconv.ParseBool(value); err != nil {
		return errors.New("expected true or false")
	}
	return nil
}

func checkInteger(value string) error {
	if _, err := strconv.Atoi(value); err != nil {
		return errors.New("expected an integer")
	}
	return nil
}

func newMinimumCheck(minimum int) func(string) error {
	return func(value string) error {
		if number, err := strconv.Atoi(value); err != nil || number < minimum {
			return fmt.Errorf("expected an integer, %d or more", minimum)
		}
		return nil
	}
}

func checkCPUList(value string) error {
	for entry := range strings.FieldsSeq(strings.ReplaceAll(value, ",", " ")) {
		if newMinimumCheck(1)(entry) != nil {
			return errors.New("expected a list such as 1,2,4")
		}
	}
	return nil
}

func checkDuration(value string) error {
	if _, err := time.ParseDuration(value); err != nil {
		return errors.New("expected a duration such as 30s")
	}
	return nil
}

func checkDurationOrCount(value string) error {
	if count, isCount := strings.CutSuffix(value, "x"); isCount {
		return newMinimumCheck(0)(count)
	}
	return checkDuration(value)
}

func checkShuffle(value string) error {
	if value != "on" && value != "off" && checkInteger(value) != nil {
		return errors.New("expected on, off or a seed")
	}
	return nil
}

func checkPattern(value string) error {
	_, err := ParseTestPattern(value)
	return err
}
