//go:build linux

package main

import (
	"cmp"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/gpurun/gpurun/report"
)

// TestScripts runs the gpurun binary end to end, with the real go command.
func TestScripts(t *testing.T) { runScripts(t, "testdata/script") }

// TestCases has a script for each way in which a test runner can misreport a result.
func TestCases(t *testing.T) { runScripts(t, "testdata/cases") }

func runScripts(t *testing.T, dir string) {
	t.Parallel()
	raceLogDir := ""
	if os.Getenv("GPURUN_TEST_RACE") != "" {
		raceLogDir = setUpRaceLogs(t)
	}
	testscript.Run(t, testscript.Params{
		Dir:                 joinRepoPath(dir),
		UpdateScripts:       *update,
		ContinueOnError:     *continueOnError,
		RequireExplicitExec: true,
		RequireUniqueNames:  true,
		Setup: func(env *testscript.Env) error {
			variables, err := prepareProject(env.WorkDir)
			env.Vars = append(env.Vars, variables...)
			if raceLogDir != "" {
				useRaceBuild(env, raceLogDir)
			}
			return err
		},
		Condition: func(name string) (bool, error) {
			if name == "nocgo" {
				return true, buildWithoutCgo()
			}
			return isInstalled(name)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"await":      waitForFile,
			"exits":      checkExitStatus,
			"field":      printField,
			"outcomes":   printOutcomes,
			"result":     checkResult,
			"results":    printResults,
			"wellformed": checkWellFormedXML,
		},
	})
}

// setUpRaceLogs builds gpurun with the race detector, and returns a directory for the detector's reports. Any report
// there fails t after the scripts have completed. The exit status is not sufficient: scripts often expect a failure,
// and do not observe the status of gpurun's helper processes.
func setUpRaceLogs(t *testing.T) string {
	if err := buildWithRace(); err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	t.Cleanup(func() {
		logs, err := os.ReadDir(dir)
		if err != nil {
			t.Error(err)
		}
		for _, log := range logs {
			t.Errorf("gpurun has a data race in %s:\n%s", log.Name(), readFile(t, filepath.Join(dir, log.Name())))
		}
	})
	return dir
}

// useRaceBuild puts the race-enabled gpurun first on a script's PATH, and disables the detector's one-second sleep at
// exit. Test binaries inherit GORACE, so a script whose tests race deliberately must override it.
func useRaceBuild(env *testscript.Env, logDir string) {
	env.Setenv("PATH", joinFixturePath("race")+":"+env.Getenv("PATH"))
	env.Setenv("GORACE", "atexit_sleep_ms=0 log_path="+filepath.Join(logDir, filepath.Base(env.WorkDir)))
}

// checkExitStatus implements "exits STATUS COMMAND...", which runs COMMAND and checks its exact exit status.
func checkExitStatus(ts *testscript.TestScript, _ bool, args []string) {
	status := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}

func shortenPackagePath(path string) string {
	if path == "example.com/m" {
		return "."
	}
	return strings.TrimPrefix(path, "example.com/m/")
}

func loadReport(ts *testscript.TestScript, name string) *report.Report {
	r, err := report.Load(ts.MkAbs(name))
	ts.Check(err)
	return r
}

// checkResult implements "result REPORT TARGET PACKAGE TEST OUTCOME [REASON]". REASON is a regular expression.
func checkResult(ts *testscript.TestScript, _ bool, args []string) {
	var matches []*report.Result
	for _, result := range loadReport(ts, args[0]).Results {
		if result.Target == args[1] && shortenPackagePath(result.Package) == args[2] && result.Test == args[3] {
			matches = append(matches, result)
		}
	}
	if len(matches) != 1 {
		ts.Fatalf("%d matching results, want 1", len(matches))
	}
	result := matches[0]
	reasonMatches := len(args) < 6 || regexp.MustCompile(args[5]).MatchString(result.Reason)
	if string(result.Outcome) != args[4] || !reasonMatches {
		ts.Fatalf("the outcome is %s, with reason %q", result.Outcome, result.Reason)
	}
}

// printResults implements "results REPORT", which prints one line for each result.
func printResults(ts *testscript.TestScript, _ bool, args []string) {
	_, _ = io.WriteString(ts.Stdout(), "")
	for _, result := range loadReport(ts, args[0]).Results {
		pkg := shortenPackagePath(result.Package)
		line := fmt.Sprint(result.Target, " ", pkg, " ", result.Test, " ", result.Outcome)
		if result.IsShared {
			line += " shared"
		}
		_, _ = fmt.Fprintln(ts.Stdout(), strings.TrimSuffix(line+": "+result.Reason, ": "))
	}
}

// printOutcomes implements "outcomes REPORT", which prints one line for each result, sorted and without the reason. A
// package-level result has "-" as its test name.
func printOutcomes(ts *testscript.TestScript, _ bool, args []string) {
	var lines []string
	for _, result := range loadReport(ts, args[0]).Results {
		test := cmp.Or(result.Test, "-")
		lines = append(lines, fmt.Sprintln(result.Target, shortenPackagePath(result.Package), test, result.Outcome))
	}
	slices.Sort(lines)
	_, _ = io.WriteString(ts.Stdout(), strings.Join(lines, ""))
}

// printField implements "field FILE PATH", which prints the JSON values at a path such as results/attempts/devices, one
// per line. An array expands to its elements.
func printField(ts *testscript.TestScript, _ bool, args []string) {
	text := ts.ReadFile(args[0])
	_, _ = io.WriteString(ts.Stdout(), "")
	var walk func(value json.RawMessage, path []string)
	walk = func(value json.RawMessage, path []string) {
		var items []json.RawMessage
		var fields map[string]json.RawMessage
		switch {
		case value == nil:
		case json.Unmarshal(value, &items) == nil:
			for _, item := range items {
				walk(item, path)
			}
		case len(path) == 0:
			_, _ = fmt.Fprintln(ts.Stdout(), strings.Trim(string(value), `"`))
		default:
			ts.Check(json.Unmarshal(value, &fields))
			walk(fields[path[0]], path[1:])
		}
	}
	walk(json.RawMessage(text), strings.Split(args[1], "/"))
}

// waitForFile implements "await FILE [TEXT]", which waits until FILE exists and contains TEXT.
func waitForFile(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(waitUntil(args[0], func() bool {
		text, err := os.ReadFile(ts.MkAbs(args[0]))
		return err == nil && strings.Contains(string(text), strings.Join(args[1:], " "))
	}))
}

func waitUntil(description string, isDone func() bool) error {
	for deadline := time.Now().Add(2 * time.Minute); !isDone(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			return fmt.Errorf("timed out waiting for %s", description)
		}
	}
	return nil
}

// checkWellFormedXML implements "wellformed FILE", which checks that FILE is well-formed XML 1.0.
func checkWellFormedXML(ts *testscript.TestScript, _ bool, args []string) {
	decoder := xml.NewDecoder(strings.NewReader(ts.ReadFile(args[0])))
	for {
		_, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return
		}
		ts.Check(err)
	}
}
