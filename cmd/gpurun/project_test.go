//go:build linux

package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"golang.org/x/tools/txtar"

	"github.com/gpurun/gpurun/report"
)

// A project is a module in a temporary directory, for tests that a script cannot express.
type project struct {
	*testing.T
	dir string
	env []string
}

func newProject(t *testing.T, archive string, env ...string) *project {
	t.Helper()
	p := &project{T: t, dir: t.TempDir()}
	files, err := txtar.FS(txtar.Parse([]byte(archive)))
	p.must(err)
	p.must(os.CopyFS(p.dir, files))
	p.env, err = prepareProject(p.dir)
	p.must(err)
	p.env = append(p.env, env...)
	return p
}

func loadProject(t *testing.T, file string, env ...string) *project {
	t.Helper()
	return newProject(t, readFile(t, joinRepoPath("testdata", file)), env...)
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func (p *project) must(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

func (p *project) newCommand(program string, args ...string) *exec.Cmd {
	if program == "gpurun" {
		program = joinFixturePath("bin", program)
	}
	command := exec.Command(program, args...)
	command.Dir = p.dir
	command.Env = p.env
	return command
}

// start starts command, and kills it during cleanup if it is still running.
func (p *project) start(command *exec.Cmd) {
	p.Helper()
	p.must(command.Start())
	p.Cleanup(func() { _ = command.Process.Kill() })
}

// waitForStateFile waits for a file that a test creates with fx.CreateMarker or fx.WriteState.
func (p *project) waitForStateFile(name string) {
	p.Helper()
	p.must(waitUntil(name, func() bool { return pathExists(p.joinPath(".state/" + name)) }))
}

// run returns a command's standard output and exit status.
func (p *project) run(program string, args ...string) (string, int) {
	p.Helper()
	command := p.newCommand(program, args...)
	output, err := command.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		if len(exit.Stderr) > 0 {
			p.Logf("%s: %s", program, exit.Stderr)
		}
	} else {
		p.must(err)
	}
	return string(output), command.ProcessState.ExitCode()
}

func (p *project) joinPath(name string) string { return filepath.Join(p.dir, name) }

func (p *project) read(name string) string {
	p.Helper()
	return readFile(p.T, p.joinPath(name))
}

// loadReport reads the output of --report=r.json.
func (p *project) loadReport() *report.Report {
	p.Helper()
	r, err := report.Load(p.joinPath("r.json"))
	p.must(err)
	return r
}

func collectOutcomes(r *report.Report) map[string]report.Outcome {
	outcomes := map[string]report.Outcome{}
	for _, result := range r.Results {
		outcomes[result.Package+" "+result.Test] = result.Outcome
	}
	return outcomes
}
