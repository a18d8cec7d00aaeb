package gocmd

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestOverrideGOFLAGSResetsNonTestFlags(t *testing.T) {
	const ignoredFlags = "-u -w -changed -m -f={{.Dir}} -find -deps -test -export -compiled -versions " +
		"-retracted -reuse=x"
	if args, err := ParseGOFLAGS(ignoredFlags + " -short"); err != nil || len(args.Flags) != 1 {
		t.Errorf("got %v (%v), want only -short", args.Flags, err)
	}
	for query, want := range map[string]string{"env GOFLAGS": ignoredFlags, "list fmt": "fmt"} {
		command := exec.Command("go", overrideGOFLAGS(strings.Fields(query))...)
		command.Env = append(os.Environ(), "GOFLAGS="+ignoredFlags, "GOENV=off", "GOPROXY=off")
		output, err := command.CombinedOutput()
		if got := strings.TrimSpace(string(output)); err != nil || got != want {
			t.Errorf("go %s: got %q (%v), want %q", query, got, err, want)
		}
	}
}

func TestToolQueriesIgnoreOtherCommandsGOFLAGS(t *testing.T) {
	tool, err := FindTool(t.TempDir(), append(os.Environ(), "GOFLAGS=-u -find", "GOPROXY=off"))
	if err != nil {
		t.Fatal(err)
	}
	if settings, err := tool.ReadSettings(t.Context()); err != nil || settings["GOFLAGS"] != "-u -find" {
		t.Errorf("got the settings %v (%v)", settings, err)
	}
	listing, err := tool.ListPackages(t.Context(), Args{}, nil, []string{"errors"})
	if err != nil || len(listing.MatchedPackages) != 1 {
		t.Errorf("go list errors: %v", err)
	}
}
