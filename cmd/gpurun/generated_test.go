//go:build linux

package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/txtar"

	"github.com/gpurun/gpurun/report"
)

var seedCount = flag.Int("seeds", 4, "number of seeds for TestGeneratedModules; slower tests use a fraction of it")

// TestGeneratedModules checks that, with no rules, each test has the same outcome as under go test, which runs once for
// each target. To repeat seed 37 and print its module, pass -seeds=37 -run=Generated/37$.
func TestGeneratedModules(t *testing.T) {
	t.Parallel()
	for seed := 1; seed <= *seedCount; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			compareWithGoTest(t, generateModule(seed))
		})
	}
}

func compareWithGoTest(t *testing.T, m generatedModule) {
	gpus := strings.Join(slices.Repeat([]string{"16384:9.0"}, m.gpuCount), ",")
	p := newProject(t, m.archive, "FAKE_GPUS="+gpus)
	p.must(os.WriteFile(p.joinPath(".tmp/caller-file"), nil, 0o666))
	args := []string{"--report=r.json", "./..."}
	if m.hasExplicitTargets {
		args = append(args, "--targets=cuda,cpu")
	}
	output, status := p.run("gpurun", args...)
	r := p.loadReport()

	wantStatus := 0
	for _, target := range []string{"cuda", "cpu"} {
		want := p.runReferenceTests(target)
		if len(want.tests) == 0 {
			t.Errorf("go test ran no test on %s", target)
		}
		got := extractVerdicts(r, target)
		if target == "cpu" && !m.hasExplicitTargets {
			want.removePackages(func(pkg string) bool { return ranOnlyOnCUDA(r, pkg) && !m.dependsOnTarget(pkg) })
		}
		if len(want.failedPackages) > 0 {
			wantStatus = 1
		}
		for _, difference := range listDifferences(got, want) {
			t.Errorf("on %s, %s", target, difference)
		}
	}
	if status != wantStatus {
		t.Errorf("gpurun exits %d, want %d", status, wantStatus)
	}
	if t.Failed() {
		t.Logf("gpurun %s, on %d GPUs, printed\n%s\nThe module is\n%s", args, m.gpuCount, output, m.archive)
	}
}

// verdicts has one runner's results for a module on one target.
type verdicts struct {
	tests          map[string]report.Outcome // The key is the package, a space and the test.
	failedPackages map[string]bool
}

func (v verdicts) removePackages(matches func(pkg string) bool) {
	maps.DeleteFunc(v.failedPackages, func(pkg string, _ bool) bool { return matches(pkg) })
	maps.DeleteFunc(v.tests, func(key string, _ report.Outcome) bool { return matches(strings.Fields(key)[0]) })
}

func ranOnlyOnCUDA(r *report.Report, pkg string) bool {
	return !slices.ContainsFunc(r.Results, func(result *report.Result) bool {
		return result.Package == pkg && result.Target != "cuda"
	})
}

// dependsOnTarget reports whether pkg has a build constraint, or imports fx, which reads the target name.
func (m generatedModule) dependsOnTarget(pkg string) bool {
	return slices.ContainsFunc(txtar.Parse([]byte(m.archive)).Files, func(file txtar.File) bool {
		text := string(file.Data)
		return path.Dir(file.Name) == path.Base(pkg) &&
			(strings.Contains(text, "//go:build") || strings.Contains(text, `import "fx"`))
	})
}

func (p *project) runReferenceTests(target string) verdicts {
	env := slices.Clone(p.env)
	if target == "cpu" {
		env = append(env, "CUDA_VISIBLE_DEVICES=")
	}
	targetProject := &project{p.T, p.dir, env}
	stream, status := targetProject.run("go", "test", "-json", "-count=1", "-tags", target, "./...")
	v := verdicts{tests: parseGoTestOutcomes(stream), failedPackages: map[string]bool{}}
	// As in gpurun, a failed test fails its package even if TestMain exits with status 0.
	for line := range strings.Lines(stream) {
		var event struct{ Action, Package string }
		p.must(json.Unmarshal([]byte(line), &event))
		if event.Action == "fail" {
			v.failedPackages[event.Package] = true
		}
	}
	if status != 0 && len(v.failedPackages) == 0 {
		p.Fatalf("go test exits %d, and no package failed:\n%s", status, stream)
	}
	return v
}

func extractVerdicts(r *report.Report, target string) verdicts {
	v := verdicts{tests: map[string]report.Outcome{}, failedPackages: map[string]bool{}}
	for _, result := range r.Results {
		if result.Target != target {
			continue
		}
		if result.Outcome == report.Fail || result.Outcome == report.NotRun {
			v.failedPackages[result.Package] = true
		}
		// go test has no result for a test that never started, whereas gpurun reports it with a reason.
		isSkippedByMain := result.Outcome == report.Skip && strings.Contains(result.Reason, "TestMain")
		if result.Test != "" && result.Outcome != report.NotRun && !isSkippedByMain {
			v.tests[result.Package+" "+result.Test] = result.Outcome
		}
	}
	return v
}

func listDifferences(got, want verdicts) []string {
	var differences []string
	tests := maps.Clone(got.tests)
	maps.Copy(tests, want.tests)
	for _, test := range slices.Sorted(maps.Keys(tests)) {
		if got.tests[test] != want.tests[test] {
			differences = append(differences, fmt.Sprintf("%s is %q, want %q", test, got.tests[test], want.tests[test]))
		}
	}
	if !maps.Equal(got.failedPackages, want.failedPackages) {
		differences = append(differences, fmt.Sprintf("the failed packages are %v, want %v",
			slices.Sorted(maps.Keys(got.failedPackages)), slices.Sorted(maps.Keys(want.failedPackages))))
	}
	return differences
}

// A generatedModule is a generated project, with the simulated host and the gpurun flags to test it with.
type generatedModule struct {
	archive            string
	gpuCount           int
	hasExplicitTargets bool
}

// A snippet is a fragment of Go source for generated packages.
type snippet struct {
	source  string
	mayFail bool // The snippet can fail a package, so it is never picked if mustPass is set.
}

// testBodies may use the package's variable counter, and its constant backend, which comes from a tagged file.
var testBodies = []snippet{
	{source: `t.Log("fine")`},
	{source: `t.Skip("unsupported")`},
	{source: `t.Error("wrong sum")`, mayFail: true},
	{source: `t.Error("wrong sum")
	t.Skip("skipped after the error")`, mayFail: true},
	{source: `t.Run("add", func(t *testing.T) {})
	t.Run("fp8", func(t *testing.T) { t.Skip("not implemented") })`},
	{source: `t.Run("outer", func(t *testing.T) {
		t.Run("bad", func(t *testing.T) { t.Fatal("wrong") })
		t.Run("good", func(t *testing.T) {})
	})`, mayFail: true},
	{source: `t.Parallel()
	t.Run("inner", func(t *testing.T) { t.Parallel() })`},
	{source: `t.Parallel()
	t.Error("wrong in parallel")`, mayFail: true},

	// These share counter, so their results depend on the preceding tests in the same process.
	{source: `counter++`},
	{source: `counter++
	t.Run(fmt.Sprint("number", counter), func(t *testing.T) {})`},
	{source: `counter++
	t.Run(fmt.Sprint("number", counter), func(t *testing.T) { t.Skip("no device") })`},
	{source: `if counter > 0 {
		t.Error("a buffer is still allocated")
	}`, mayFail: true},

	// These depend on the target and its devices.
	{source: `t.Run(backend, func(t *testing.T) {})`},
	{source: `if backend == "cuda" {
		t.Error("wrong on the device")
	}`, mayFail: true},
	{source: `t.Run(fmt.Sprint("gpus", len(fx.ListDevices())), func(t *testing.T) {})`},
	{source: `if len(fx.ListDevices()) < 2 {
		t.Skip("needs two GPUs")
	}
	counter++`},

	// These depend on the working directory and the temporary directory.
	{source: `if err := os.Mkdir("output", 0o777); err != nil {
		t.Fatal(err)
	}
	defer os.Remove("output")
	time.Sleep(30 * time.Millisecond)`},
	{source: `if _, err := os.Stat(os.TempDir() + "/caller-file"); err != nil {
		t.Error(err)
	}`},

	// A vendor's error message must be ignored on cpu, and a message that only resembles one on every target.
	{source: `counter++
	if backend == "cpu" {
		t.Error("an illegal memory access was encountered")
	}`, mayFail: true},
	{source: `counter++
	t.Error("error asserting shape: the launch failed")`, mayFail: true},
}

// mainBodies are the bodies of TestMain.
var mainBodies = []snippet{
	{source: `m.Run()`},
	{source: `os.Exit(m.Run())`},
	{source: `first := m.Run()
	counter += 100
	os.Exit(max(first, m.Run()))`},
	{source: `if backend == "cuda" {
		m.Run()
	}`},
	{source: `m.Run()
	os.Exit(0)`},
	{source: `m.Run()
	os.Exit(3)`, mayFail: true},
	{source: `os.Exit(1)`, mayFail: true},
	{source: `if m.Run() != 0 || counter > 1 {
		os.Exit(1)
	}`, mayFail: true},
}

// extraFiles are optional files of a package. PKG is replaced with the package name.
var extraFiles = []snippet{
	{source: `-- PKG/c.go --
package PKG

// #include <stdio.h>
// static int add(int a, int b) { return printf("adding\n") > 0 ? a + b : 0; }
import "C"

func add(a, b int) int { return int(C.add(C.int(a), C.int(b))) }
-- PKG/c_test.go --
package PKG

import "testing"

func TestC(t *testing.T) {
	if add(2, 1) != 3 {
		t.Error("wrong sum")
	}
}`},
	{source: `-- PKG/example_test.go --
package PKG_test

import "fmt"

func Example() {
	fmt.Println("four")
	// Output: four
}`},
	{source: `-- PKG/wrong_test.go --
package PKG_test

import "fmt"

func Example_wrong() {
	fmt.Println("five")
	// Output: four
}`, mayFail: true},
	{source: `-- PKG/device_test.go --
//go:build cuda

package PKG

import "testing"

func TestDeviceOnly(t *testing.T) { counter++ }`},
	{source: `-- PKG/host_test.go --
//go:build !cuda

package PKG

import "testing"

func TestHostOnly(t *testing.T) { t.Skip("too slow") }`},
	{source: `-- PKG/broken.go --
package PKG

var _ = missing`, mayFail: true},
	{source: `-- PKG/broken_cuda.go --
//go:build cuda

package PKG

var _ = renamed`, mayFail: true},
}

// backendFiles define the constant backend in a package.
const backendFiles = `-- PKG/backend_cuda.go --
//go:build cuda

package PKG

const backend = "cuda"
-- PKG/backend_other.go --
//go:build !cuda

package PKG

const backend = "cpu"
`

func generateModule(seed int) generatedModule {
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	// One failure is enough for exit status 1, so every third module has none, and tests status 0.
	mustPass := seed%3 == 0
	var archive strings.Builder
	for i := range 5 {
		// The first package always passes, so that there are results to compare.
		files := generatePackage(random, mustPass || i == 0, i > 0)
		archive.WriteString(strings.ReplaceAll(files, "PKG", fmt.Sprint("p", i)))
	}
	return generatedModule{
		archive: archive.String(), gpuCount: 1 + random.IntN(3), hasExplicitTargets: random.IntN(2) == 0,
	}
}

func generatePackage(random *rand.Rand, mustPass, mayHaveMain bool) string {
	pickSource := func(snippets []snippet) string {
		for {
			if candidate := snippets[random.IntN(len(snippets))]; !mustPass || !candidate.mayFail {
				return candidate.source
			}
		}
	}
	var functions strings.Builder
	if mayHaveMain && random.IntN(2) == 0 {
		fmt.Fprintf(&functions, "\nfunc TestMain(m *testing.M) {\n\t%s\n}\n", pickSource(mainBodies))
	}
	for i := range 2 + random.IntN(7) {
		fmt.Fprintf(&functions, "\nfunc Test%d(t *testing.T) {\n\t%s\n}\n", i, pickSource(testBodies))
	}
	tests := functions.String()

	// A package has only the imports and files that it uses, so that some are identical on both targets and share one
	// run.
	var files strings.Builder
	files.WriteString("-- PKG/main_test.go --\npackage PKG\n\n")
	for _, name := range []string{"fmt", "fx", "os", "testing", "time"} {
		if strings.Contains(tests, name+".") {
			fmt.Fprintf(&files, "import %q\n", name)
		}
	}
	files.WriteString("\nvar counter int\n" + tests)
	if strings.Contains(tests, "backend") {
		files.WriteString(backendFiles)
	}
	if random.IntN(3) > 0 {
		files.WriteString(pickSource(extraFiles) + "\n")
	}
	return files.String()
}
