//go:build linux

package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"testing"
	"time"
)

func TestWatchRecompilesShader(t *testing.T) {
	t.Parallel()
	for _, component := range []string{"lavapipe", "vulkan-headers", "glslangValidator"} {
		requireComponent(t, component)
	}
	_, archive, _ := strings.Cut(readFile(t, joinRepoPath("testdata/compute_shader.txtar")), "\n\n")
	w := startWatch(t, archive, nil, "VK_ICD_FILENAMES="+findLavapipeManifest())
	w.expectRun("[2 4 6]")
	shader := w.read("shaders/double.comp")

	w.save("shaders/double.comp", strings.Replace(shader, "*= 2", "*= 3", 1))
	w.expectRun("[3 6 9]")
	w.expectOnScreen("FAIL ./compute TestDouble")

	w.save("shaders/double.comp", shader+"syntax error")
	w.expectRun()
	w.expectOnScreen("FAIL [setup] shaders")

	w.save("shaders/double.comp", shader)
	w.expectRun("[2 4 6]")
	w.press("q")
	w.must(w.wait())
	screen := w.readScreen()
	if lastRun := screen[strings.LastIndex(screen, "changed"):]; !strings.Contains(lastRun, "PASS 1 passed") ||
		strings.Count(screen, "Watching.") != 4 {
		t.Errorf("want 4 runs, of which the last passes:\n%s", screen)
	}
}

// variantProject has a step that writes its output in parts, and skips the work if the output exists. The test fails
// unless the output is complete, and is for the run's own variant and the current input, both before and after a delay.
const variantProject = `
-- gpurun.toml --
targets = ["cpu"]

[[setup]]
name = "kernels"
command = ["sh", "build.sh", "${env.VARIANT}"]
inputs = ["build.sh", "source"]
outputs = ["lib"]
-- build.sh --
[ -e lib ] && exit
echo $1 >> $STATE/builds
printf "$1 " > lib
sleep 0.05
cat source >> lib
-- source --
0
-- m_test.go --
package m

import (
	"os"
	"testing"
	"time"
)

func TestOutput(t *testing.T) {
	source, _ := os.ReadFile("source")
	for range 2 {
		if lib, _ := os.ReadFile("lib"); string(lib) != os.Getenv("VARIANT")+" "+string(source) {
			t.Fatalf("lib has %q", lib)
		}
		time.Sleep(25 * time.Millisecond)
	}
}
`

func TestConcurrentRunsUseTheirOwnSetupOutputs(t *testing.T) {
	t.Parallel()
	p := newProject(t, variantProject)
	var waitGroup sync.WaitGroup
	for _, variant := range []string{"a", "b", "a", "c", "a"} {
		waitGroup.Go(func() {
			command := p.newCommand("gpurun")
			command.Env = append(command.Environ(), "VARIANT="+variant)
			if output, err := command.CombinedOutput(); err != nil {
				t.Errorf("variant %s: %v\n%s", variant, err, output)
			}
		})
	}
	waitGroup.Wait()
	if builds := strings.Fields(p.read(".state/builds")); len(builds) != 3 {
		t.Errorf("the step ran for the variants %q, want once for each", builds)
	}
}

func TestKilledRunLeavesNoStaleSetupOutput(t *testing.T) {
	t.Parallel()
	p := newProject(t, variantProject, "VARIANT=a")
	// The first two runs are not killed. The duration of the second is the range of the kill times.
	var runDuration time.Duration
	for seed := range 2 + 2*uint64(*seedCount) {
		random := rand.New(rand.NewPCG(seed, 0))
		p.must(os.WriteFile(p.joinPath("source"), fmt.Appendln(nil, seed), 0o666))
		if seed >= 2 {
			command := p.newCommand("gpurun")
			p.start(command)
			time.Sleep(time.Duration(random.Float64() * float64(runDuration)))
			_ = command.Process.Kill()
			_ = command.Wait()
			if random.IntN(2) == 0 {
				p.must(os.WriteFile(p.joinPath("source"), fmt.Appendln(nil, seed-1), 0o666))
			}
		}
		startTime := time.Now()
		if output, status := p.run("gpurun"); status != 0 {
			t.Fatalf("seed %d: exit status %d\n%s", seed, status, output)
		}
		if seed == 1 {
			runDuration = time.Since(startTime)
		}
	}
}
