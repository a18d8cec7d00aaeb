//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/txtar"

	"github.com/gpurun/gpurun/internal/base/lists"
)

// A testInput is a dependency of one generated package's test. The test fails unless the function read in code returns
// "good".
type testInput struct {
	name, imports, code string
	// applyEdit sets variable if it is not empty. Otherwise it writes replacement to file, or by default replaces
	// "good" with "bad" there.
	file, replacement, variable string
}

const readKernelSource = `func load() string {
	text, _ := os.ReadFile("../kernels/NAME")
	return strings.TrimSpace(string(text))
}
`

var generatedInputs = []testInput{
	{name: "source", imports: "example.com/m/lib", code: "func read() string { return lib.Value }", file: "lib/lib.go"},
	{name: "intest", imports: "os strings", code: readKernelSource + "func read() string { return load() }"},
	{
		name: "testmain", imports: "os strings",
		code: readKernelSource + "var text string\nfunc TestMain(m *testing.M) { text = load(); m.Run() }\n" +
			"func read() string { return text }",
	},
	{
		name: "initializer", imports: "os strings",
		code: readKernelSource + "var text = load()\nfunc read() string { return text }",
	},
	{
		name: "replaced", imports: "example.com/shaders", file: "../shaders/a.comp",
		code: "func read() string { return shaders.Source }",
	},
	{name: "inc", imports: "example.com/m/loader", code: "func read() string { return loader.Read() }"},
	{
		name: "child", imports: "os/exec strings", file: "tool/main.go",
		code: `func read() string {
			text, _ := exec.Command("sed", "-n", "s|// ||p", "../tool/main.go").Output()
			return strings.TrimSpace(string(text))
		}`,
	},
	{
		name: "initenv", imports: "os cmp", variable: "KERNEL_MODE=bad",
		code: `var mode string
		func init() { mode = os.Getenv("KERNEL_MODE") }
		func read() string { return cmp.Or(mode, "good") }`,
	},
	{
		name: "gowork", file: "go.work", replacement: "go 1.27.0\n\nuse .\n\ngodebug panicnil=1\n",
		code: `func read() (text string) {
			defer func() { if recover() != nil { text = "good" } }()
			panic(nil)
		}`,
	},
	{
		name: "goenv", imports: "runtime/debug strings",
		variable: map[string]string{"amd64": "GOAMD64=v2", "arm64": "GOARM64=v8.1"}[runtime.GOARCH],
		code: `func read() string {
			if info, _ := debug.ReadBuildInfo(); strings.Contains(info.String(), "64=v2") ||
				strings.Contains(info.String(), "64=v8.1") { return "bad" }
			return "good"
		}`,
	},
}

const inputsProject = `
-- go.mod --
module example.com/m

go 1.27.0

require example.com/shaders v0.0.0

replace example.com/shaders => ../shaders
-- go.work --
go 1.27.0

use .
-- lib/lib.go --
package lib

const Value = "good"
-- tool/main.go --
// good
package main

func main() {}
-- loader/loader.go --
package loader

// #include <stdio.h>
// static char *load(void) { static char text[5]; return fgets(text, 5, fopen("../kernels/inc", "r")); }
import "C"

func Read() string { return C.GoString(C.load()) }
`

// shadersModule is written to a sibling directory of the project.
const shadersModule = `
-- go.mod --
module example.com/shaders
-- a.comp --
good
-- shaders.go --
package shaders

import "os"

var text, _ = os.ReadFile("../../shaders/a.comp")

var Source = string(text[:len(text)-1])
`

func (in testInput) generateFiles() string {
	imports := lists.Map(strings.Fields("testing "+in.imports), func(path string) string {
		return fmt.Sprintf("import %q\n", path)
	})
	return strings.ReplaceAll("-- kernels/NAME --\ngood\n-- NAME/p_test.go --\npackage p\n"+strings.Join(imports, "")+
		in.code+"\nfunc Test(t *testing.T) { if read() != \"good\" { t.Fail() } }\n", "NAME", in.name)
}

func (in testInput) applyEdit(p *project) {
	if in.variable != "" {
		p.env = append(p.env, in.variable)
		return
	}
	file := cmp.Or(in.file, "kernels/"+in.name)
	text := cmp.Or(in.replacement, strings.ReplaceAll(p.read(file), "good", "bad"))
	p.must(os.WriteFile(p.joinPath(file), []byte(text), 0o666))
}

func TestChangedMatchesFullRunFailures(t *testing.T) {
	t.Parallel()
	for seed := 1; seed <= max(1, *seedCount/8); seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			checkRandomEdits(t, rand.New(rand.NewPCG(uint64(seed), 2)))
		})
	}
}

func checkRandomEdits(t *testing.T, random *rand.Rand) {
	p := newProject(t, inputsProject+strings.Join(lists.Map(generatedInputs, testInput.generateFiles), ""))
	shaders, err := txtar.FS(txtar.Parse([]byte(shadersModule)))
	p.must(errors.Join(err, os.CopyFS(p.joinPath("../shaders"), shaders)))
	// listPackages runs args, and returns the packages that have results and those that failed.
	listPackages := func(args ...string) (ranPackages, failedPackages []string) {
		p.run("env", slices.Concat(args, []string{"--targets=cpu", "--report=r.json", "./..."})...)
		for _, result := range p.loadReport().Results {
			ranPackages = lists.AppendUnique(ranPackages, shortenPackagePath(result.Package))
			if result.Outcome.IsFailure() {
				failedPackages = lists.AppendUnique(failedPackages, shortenPackagePath(result.Package))
			}
		}
		return ranPackages, failedPackages
	}
	if _, failedPackages := listPackages("gpurun"); len(failedPackages) > 0 {
		t.Fatalf("%q fail before any edit", failedPackages)
	}
	if ranPackages, _ := listPackages("gpurun", "--changed"); len(ranPackages) > 0 {
		t.Fatalf("%q are selected before any edit", ranPackages)
	}
	fullRunCache := t.TempDir()
	for _, index := range random.Perm(len(generatedInputs)) {
		editedInput := generatedInputs[index]
		editedInput.applyEdit(p)
		ranPackages, got := listPackages("gpurun", "--changed")
		// The full run uses a separate cache, so that it does not update the history that --changed reads.
		_, want := listPackages("GPURUN_CACHE="+fullRunCache, "gpurun")
		if !slices.Equal(got, want) || !slices.Contains(want, editedInput.name) {
			t.Fatalf("after an edit for %s, --changed fails %q, but a full run fails %q", editedInput.name, got, want)
		}
		// The test log records every input of package intest, so only an edit that rebuilds it may select it.
		isRebuilt := strings.HasPrefix(editedInput.name, "go")
		if slices.Contains(ranPackages, "intest") && !slices.Contains(got, "intest") && !isRebuilt {
			t.Errorf("an edit for %s runs a package that does not depend on it", editedInput.name)
		}
	}
}
