//go:build linux

package main

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gpurun/gpurun/internal/base/lists"
)

// statePackage replaces fx, whose imports would make its importers depend on every file of the project.
const statePackage = `
-- state/state.go --
package state

import (
	"fmt"
	"os"
	"time"
)

func Log(values ...any) {
	file, _ := os.OpenFile(os.Getenv("STATE")+"/log", os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	defer file.Close()
	fmt.Fprintln(file, values...)
}

// Block creates the file blocked, and waits until it is removed.
func Block() {
	path := os.Getenv("STATE") + "/blocked"
	for err := os.WriteFile(path, nil, 0o666); err == nil; _, err = os.Stat(path) {
		time.Sleep(5 * time.Millisecond)
	}
}
`

const watchedProject = `
-- gpurun.toml --
[profile.default]
args = ["--report=r.json"]
-- lib/lib.go --
package lib

const Value = 1
-- user/user_test.go --
package user

import (
	"testing"

	"example.com/m/lib"
	"example.com/m/state"
)

func TestUser(t *testing.T) {
	if lib.Value == 99 {
		state.Block()
	}
	state.Log("user", lib.Value)
}
-- native/native.go --
package native

// #include "../include/value.h"
// int twice(void);
import "C"

import _ "embed"

//go:embed kernel.cl
var kernel string

func value() int { return int(C.VALUE + C.twice()) }
-- native/twice.c --
int twice(void) { return 10; }
-- native/kernel.cl --
first
-- include/value.h --
#define VALUE 1
-- native/native_test.go --
package native

import (
	"strings"
	"testing"

	"example.com/m/state"
)

func TestNative(t *testing.T) { state.Log("native", value(), strings.TrimSpace(kernel)) }
-- data/testdata/input --
bad
-- data/data_test.go --
package data

import (
	"os"
	"strings"
	"testing"

	"example.com/m/state"
)

func TestData(t *testing.T) {
	text, _ := os.ReadFile("testdata/input")
	state.Log("data", strings.TrimSpace(string(text)))
	if err := os.WriteFile("output.txt", text, 0o666); err != nil || string(text) == "bad\n" {
		t.Fail()
	}
}
`

// A watchedSession is a project in which gpurun --watch is running.
type watchedSession struct {
	*project
	stateDir string
	stdin    io.Writer
	wait     func() error
	// promptCount is the number of completed runs.
	promptCount int
}

func startWatch(t *testing.T, archive string, links map[string]string, env ...string) *watchedSession {
	// stateDir is outside the project, where the log would count as an input of the tests.
	stateDir := t.TempDir()
	p := newProject(t, statePackage+archive, append(env, "STATE="+stateDir)...)
	for link, target := range links {
		p.must(os.Symlink(target, p.joinPath(link)))
	}
	command := p.newCommand("gpurun", "--watch")
	screen, err := os.Create(p.joinPath(".state/screen"))
	p.must(err)
	t.Cleanup(func() { _ = screen.Close() })
	command.Stdout = screen
	command.Stderr = screen
	stdin, err := command.StdinPipe()
	p.must(err)
	p.start(command)
	return &watchedSession{project: p, stateDir: stateDir, stdin: stdin, wait: command.Wait}
}

func (w *watchedSession) readScreen() string { return w.read(".state/screen") }

// save atomically replaces the file name, as most editors do.
func (w *watchedSession) save(name, text string) {
	w.must(os.MkdirAll(filepath.Dir(w.joinPath(name)), 0o777))
	w.must(os.WriteFile(w.joinPath(name+"~"), []byte(text), 0o666))
	w.must(os.Rename(w.joinPath(name+"~"), w.joinPath(name)))
}

func (w *watchedSession) press(key string) {
	_, err := io.WriteString(w.stdin, key)
	w.must(err)
}

// expectRun waits for the next run to complete, and checks the lines logged since the previous run against want.
func (w *watchedSession) expectRun(want ...string) {
	w.Helper()
	w.promptCount++
	hasEnded := func() bool { return strings.Count(w.readScreen(), "Watching.") >= w.promptCount }
	if err := waitUntil("a run", hasEnded); err != nil {
		w.Fatalf("%v:\n%s", err, w.readScreen())
	}
	log, _ := os.ReadFile(filepath.Join(w.stateDir, "log"))
	_ = os.Remove(filepath.Join(w.stateDir, "log"))
	got := strings.FieldsFunc(string(log), func(r rune) bool { return r == '\n' })
	// A test logs twice if its run started before gpurun received the file event, and was restarted.
	if !slices.Equal(lists.SortUnique(got), want) {
		w.Fatalf("the tests logged %q, want %q:\n%s", got, want, w.readScreen())
	}
}

func (w *watchedSession) waitUntilBlocked() {
	w.must(waitUntil("the test", func() bool { return pathExists(filepath.Join(w.stateDir, "blocked")) }))
}

func (w *watchedSession) expectOnScreen(text string) {
	w.Helper()
	if !strings.Contains(w.readScreen(), text) {
		w.Fatalf("the screen lacks %q:\n%s", text, w.readScreen())
	}
}

func TestWatchRerunsDependentPackages(t *testing.T) {
	t.Parallel()
	w := startWatch(t, watchedProject, nil)
	w.expectRun("data bad", "native 11 first", "user 1")
	w.expectOnScreen("f for failures (1)")

	// The package that failed does not depend on any of these.
	w.save("lib/lib.go", "package lib\n\nconst Value = 2\n")
	w.expectRun("user 2")
	w.expectOnScreen("lib/lib.go changed")
	w.save("native/twice.c", "int twice(void) { return 20; }\n")
	w.expectRun("native 21 first")
	w.save("include/value.h", "#define VALUE 2\n")
	w.expectRun("native 22 first")
	w.save("native/kernel.cl", "second\n")
	w.expectRun("native 22 second")

	w.press("f")
	w.expectRun("data bad")
	w.save("data/testdata/input", "good\n")
	// The test log does not record the files that C code reads.
	w.expectRun("data good", "native 22 second")
	w.press("a")
	w.expectRun("data good", "native 22 second", "user 2")

	// A new package and a new import are detected.
	w.save("more/deep/a_test.go", `package deep
		import ("example.com/m/state"; "testing"); func TestA(*testing.T) { state.Log("deep") }`)
	w.expectRun("deep")
	w.save("base/base.go", "package base\n\nconst Value = 3\n")
	w.expectRun()
	w.save("lib/lib.go", "package lib\n\nimport \"example.com/m/base\"\n\nconst Value = base.Value\n")
	w.expectRun("user 3")
	w.save("base/base.go", "package base\n\nconst Value = 4\n")
	w.expectRun("user 4")

	// A build error or an invalid config does not end watch mode.
	w.save("base/base.go", "package base\n\nconst Value = \n")
	w.expectRun()
	w.expectOnScreen("build failed")
	w.save("base/base.go", "package base\n\nconst Value = 5\n")
	w.expectRun("user 5")
	w.save("gpurun.toml", "[profil.default]\n")
	w.expectRun()
	w.expectOnScreen(`did you mean "profile"`)
	w.save("gpurun.toml", "[profile.default]\nargs = ['-short', './user']\n")
	w.expectRun("user 5")

	w.press("q")
	w.must(w.wait())
}

func TestWatchCancelsStaleRun(t *testing.T) {
	t.Parallel()
	w := startWatch(t, watchedProject, nil)
	w.expectRun("data bad", "native 11 first", "user 1")
	w.save("lib/lib.go", "package lib\n\nconst Value = 99\n")
	w.waitUntilBlocked()
	w.save("lib/lib.go", "package lib\n\nconst Value = 2\n")
	w.expectRun("user 2")
	w.expectOnScreen("the run was canceled")
	if r := w.loadReport(); !r.OK {
		t.Errorf("the report is not that of the last run: %v", collectOutcomes(r))
	}
}

func TestWatchIgnoresTestdataWrittenByTests(t *testing.T) {
	t.Parallel()
	w := startWatch(t, `
-- writer/testdata/output --
-- writer/a_test.go --
package writer

import (
	"os"
	"testing"

	"example.com/m/state"
)

func TestA(t *testing.T) {
	state.Log("writer")
	if _, err := os.CreateTemp("testdata", ""); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile("testdata/output", []byte("written"), 0o666); err != nil {
		t.Fatal(err)
	}
}
`, nil)
	w.must(waitUntil("the notice, and the end of the run", func() bool {
		_, outputAfterNotice, found := strings.Cut(w.readScreen(), "the tests seem to write writer/testdata/")
		return found && strings.Contains(outputAfterNotice, "Watching.")
	}))
	w.promptCount = strings.Count(w.readScreen(), "Watching.")
	// This is the first run whose inputs exclude the files that the test writes.
	w.press("a")
	w.expectRun("writer")

	// The files that the test wrote do not select it after an unrelated edit, but a user's edit to them does.
	w.save("other/a_test.go", `package other
		import ("example.com/m/state"; "testing"); func TestA(*testing.T) { state.Log("other") }`)
	w.expectRun("other")
	w.save("writer/testdata/output", "edited")
	w.expectRun("writer")
	w.press("q")
	w.must(w.wait())
}

func TestWatchRerunsAfterEachEditDuringRun(t *testing.T) {
	t.Parallel()
	w := startWatch(t, `
-- kernels/scale.cl --
0
-- a_test.go --
package m

import (
	"os"
	"testing"

	"example.com/m/state"
)

var kernel, _ = os.ReadFile("kernels/scale.cl")

func TestA(t *testing.T) {
	if state.Log(string(kernel[0])); kernel[0] < '4' {
		state.Block()
	}
}
`, nil)
	for _, text := range []string{"1", "2", "3", "4"} {
		w.waitUntilBlocked()
		w.save("kernels/scale.cl", text)
		w.must(os.Remove(filepath.Join(w.stateDir, "blocked")))
	}
	w.expectRun("0", "1", "2", "3", "4")
}

func TestWatchFollowsSymbolicLinks(t *testing.T) {
	t.Parallel()
	externalDir := t.TempDir()
	writeFile := func(name, text string) {
		if err := os.WriteFile(filepath.Join(externalDir, name), []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	writeFile("value.go", "package m\n\nconst value = 1\n")
	if err := os.Mkdir(filepath.Join(externalDir, "kernels"), 0o777); err != nil {
		t.Fatal(err)
	}
	writeFile("kernels/scale.cl", "first")
	w := startWatch(t, `
-- a_test.go --
package m

import (
	"os"
	"testing"

	"example.com/m/state"
)

func TestA(t *testing.T) {
	kernel, _ := os.ReadFile("kernels/scale.cl")
	state.Log(value, string(kernel))
}
`, map[string]string{
		"value.go": filepath.Join(externalDir, "value.go"), "kernels": filepath.Join(externalDir, "kernels"),
	})
	w.expectRun("1 first")
	writeFile("value.go~", "package m\n\nconst value = 2\n")
	w.must(os.Rename(filepath.Join(externalDir, "value.go~"), filepath.Join(externalDir, "value.go")))
	w.expectRun("2 first")
	writeFile("kernels/scale.cl~", "second")
	w.must(os.Rename(filepath.Join(externalDir, "kernels/scale.cl~"), filepath.Join(externalDir, "kernels/scale.cl")))
	w.expectRun("2 second")
	w.must(os.Rename(filepath.Join(externalDir, "kernels"), filepath.Join(externalDir, "previous")))
	w.expectRun("2 ")
	writeFile("previous/scale.cl", "third")
	w.must(os.Rename(filepath.Join(externalDir, "previous"), filepath.Join(externalDir, "kernels")))
	w.expectRun("2 third")
}
