package gocmd

import (
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestParseArgs(t *testing.T) {
	for line, want := range map[string]string{
		"-race ./a -run X ./b --count=2 -test.short": "[./a ./b] [-race=true -run=X -count=2 -short=true] [] []",
		"-update ./... -golden ./out -n=false":       "[./...] [-n=false] [-update -golden ./out] []",
		"-size 3 ./a":                                "[./a] [] [-size 3] []",
		"-run -v":                                    "[] [-run=-v] [] []",
		". -args -v x -test.count 2 -- -test.v":      "[.] [-count=2] [] [-v x -- -test.v]",
	} {
		args, err := ParseArgs(strings.Fields(line))
		got := fmt.Sprint(args.Packages, args.Flags, args.CustomFlags, args.VerbatimArgs)
		if err != nil || got != want {
			t.Errorf("%s: got %s, want %s (%v)", line, got, want, err)
		}
	}
}

// A go flag that is missing from flagSpecs would be passed to the test binary as a custom flag.
func TestFlagSpecsIncludeEveryDocumentedFlag(t *testing.T) {
	for _, topic := range []string{"testflag", "build", "test"} {
		helpText, err := exec.Command("go", "help", topic).Output()
		flags := regexp.MustCompile(`(?m)^\t-(\w+)( \S+)?.*$`).FindAllStringSubmatch(string(helpText), -1)
		if err != nil || len(flags) < 5 {
			t.Fatalf("go help %s lists %d flags (%v)", topic, len(flags), err)
		}
		for _, flag := range flags {
			_, _, isKnown := lookupFlag(flag[1])
			hasValue := flag[2] != ""
			if flag[1] != "args" && (!isKnown || TakesValue("-"+flag[1]) != hasValue) {
				t.Errorf("go help %s has%s", topic, flag[0])
			}
		}
	}
}

func TestAppendDeduplicatesFlags(t *testing.T) {
	earlierArgs, _ := ParseArgs([]string{"-race", "-short", "-count=2", "-race"})
	laterArgs, _ := ParseArgs([]string{"-count=3", "-short"})
	want := []string{"-count=2", "-race", "-count=3", "-short"}
	if got := earlierArgs.Append(laterArgs).FormatFlags(); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
