//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gpurun/gpurun/internal/base/environ"
	"github.com/gpurun/gpurun/internal/base/lists"
)

// recorderFiles has a package that logs a test process's environment, and a sysroot with a TPU.
const recorderFiles = `
-- recorder/recorder.go --
package recorder

import (
	"encoding/json"
	"os"
)

func LogEnvironment() {
	file, _ := os.OpenFile(os.Getenv("STATE")+"/environments", os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	defer file.Close()
	json.NewEncoder(file).Encode(os.Environ())
}

func IsHidden(mask string) bool {
	value, isSet := os.LookupEnv(mask)
	return isSet && value == ""
}
-- _tpu/dev/vfio/0 --
-- _tpu/sys/bus/pci/devices/0000:00:04.0/vendor --
0x1ae0
-- _tpu/sys/bus/pci/devices/0000:00:04.0/device --
0x0063
`

// packageKinds has one file for each way in which a package can depend on its target. PKG is replaced with the package
// name.
var packageKinds = []string{
	"",
	"-- PKG/cuda.go --\n//go:build cuda\n\npackage PKG\n",
	"-- PKG/name.go --\npackage PKG\n\nconst targetVariable = \"GPURUN_TARGET\"\n",
	"-- PKG/link.go --\npackage PKG\n\n// #cgo LDFLAGS: -lcudart\nimport \"C\"\n",
	// An automatic run marks a device target unavailable if it builds this package.
	"-- PKG/blas.go --\n//go:build cuda || tpu\n\npackage PKG\n\n// #include <no_such_blas.h>\nimport \"C\"\n",
}

// failureConditions make each test's result depend on the device masks of its process.
var failureConditions = []string{
	`recorder.IsHidden("CUDA_VISIBLE_DEVICES")`, `!recorder.IsHidden("CUDA_VISIBLE_DEVICES")`,
	`recorder.IsHidden("TPU_VISIBLE_CHIPS")`, `!recorder.IsHidden("TPU_VISIBLE_CHIPS")`,
}

var generatedConfigs = []string{
	"",
	"[target.tpu]\nhide = ['cuda']\n",
	"[target.cuda]\nhide = ['tpu']\nenv = { MODE = 'device' }\n",
	"[[rule]]\ntests = 'TestKnownFailure'\nexclude = ['cuda']\n",
}

func TestTargetEnvironmentIsInvariant(t *testing.T) {
	t.Parallel()
	for seed := 1; seed <= *seedCount/2; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			checkTargetsOfGeneratedProject(t, rand.New(rand.NewPCG(uint64(seed), 1)))
		})
	}
}

func pickRandom[T any](random *rand.Rand, items []T) T { return items[random.IntN(len(items))] }

// generateTargetProject returns a project on a simulated host, and the targets that are available there.
func generateTargetProject(t *testing.T, random *rand.Rand) (*project, []string) {
	archive := recorderFiles + "-- gpurun.toml --\n" + pickRandom(random, generatedConfigs)
	for i, kind := range random.Perm(len(packageKinds))[:3] {
		archive += strings.ReplaceAll(packageKinds[kind]+fmt.Sprintf(`-- PKG/p_test.go --
package PKG

import (
	"testing"

	"example.com/m/recorder"
)

func TestDevices(t *testing.T) {
	if recorder.LogEnvironment(); %s {
		t.Fatal("wrong in PKG")
	}
}

func TestKnownFailure(t *testing.T) {}
`, pickRandom(random, failureConditions)), "PKG", fmt.Sprint("p", i))
	}
	gpuCount := random.IntN(4)
	p := newProject(t, archive, "FAKE_GPUS="+strings.Join(slices.Repeat([]string{"16384:9.0"}, gpuCount), ","))
	p.must(runCommand(nil, "ar", "rc", p.joinPath(".state/libcudart.a")))
	p.env = append(p.env, "LIBRARY_PATH="+p.joinPath(".state"))
	targets := []string{"cpu"}
	if gpuCount > 0 {
		targets = append(targets, "cuda")
	}
	if gpuCount == 3 && random.IntN(2) == 0 {
		p.env = append(p.env, "CUDA_VISIBLE_DEVICES=2,0")
	}
	if gpuCount == 0 || random.IntN(2) == 0 {
		targets = append(targets, "tpu")
		p.env = append(p.env, "GPURUN_SYSROOT="+p.joinPath("_tpu"))
	}
	return p, targets
}

var rerunCommandPattern = regexp.MustCompile(`(?m)^ *rerun: (gpurun .*)$`)

func checkTargetsOfGeneratedProject(t *testing.T, random *rand.Rand) {
	p, targets := generateTargetProject(t, random)
	commands := []string{
		"gpurun ./...",
		"gpurun --targets=" + strings.Join(targets, ",") + " ./...",
		fmt.Sprintf("gpurun --targets=-%s ./...", pickRandom(random, targets[1:])),
		fmt.Sprintf("gpurun --targets=%s ./p%d", pickRandom(random, targets), random.IntN(3)),
		fmt.Sprintf("gpurun ./p%d", random.IntN(3)),
	}
	environments := map[string]environ.Variables{"cpu with no device target": nil}
	// runAndCompare returns the rerun commands that a command prints, and its exit status.
	runAndCompare := func(command string) ([]string, int) {
		output, status := p.run("sh", "-c", `: > "$STATE/environments"; `+command)
		hidesNoDevice := strings.Contains(output, "no device hidden")
		if hidesNoDevice && strings.Count(output, "● ") != 1 {
			t.Errorf("%s: cpu hides no device in a run with a device target:\n%s", command, output)
		}
		for line := range strings.Lines(p.read(".state/environments")) {
			env := parseLoggedEnvironment(t, line)
			name := env["GPURUN_TARGET"]
			if _, hidesTPU := env["TPU_VISIBLE_CHIPS"]; name == "cpu" && hidesTPU == hidesNoDevice {
				t.Errorf("%s: the banner of cpu does not match its environment:\n%s", command, output)
			}
			if hidesNoDevice {
				name = "cpu with no device target"
			}
			if environments[name] == nil {
				environments[name] = env
			}
			if change := env.DiffFrom(environments[name]); len(change.Set)+len(change.Unset) > 0 {
				t.Errorf("%s: %s differs from an earlier process by %+v", command, name, change)
			}
		}
		matches := rerunCommandPattern.FindAllStringSubmatch(output, -1)
		return lists.Map(matches, func(match []string) string { return match[1] }), status
	}
	var rerunCommands []string
	for _, command := range commands {
		printedCommands, _ := runAndCompare(command)
		rerunCommands = lists.AppendUnique(rerunCommands, printedCommands...)
	}
	if len(rerunCommands) == 0 || len(environments) < 3 {
		t.Errorf("only %d rerun commands, and %d targets", len(rerunCommands), len(environments)-1)
	}
	for _, command := range rerunCommands {
		if _, status := runAndCompare(command); status != 1 {
			t.Errorf("the rerun command exits %d: %s", status, command)
		}
	}
}

// parseLoggedEnvironment decodes line. It removes the per-process variables, and sorts the device lists, whose order
// depends on the lease.
func parseLoggedEnvironment(t *testing.T, line string) environ.Variables {
	var entries []string
	if err := json.Unmarshal([]byte(line), &entries); err != nil {
		t.Fatal(err)
	}
	env := environ.Parse(entries)
	for _, name := range []string{"PWD", "_", "GPURUN_SEED", "GPURUN_RUN", "GPURUN_LEASES"} {
		delete(env, name)
	}
	for _, name := range []string{"CUDA_VISIBLE_DEVICES", "GPURUN_DEVICES"} {
		if list, isSet := env[name]; isSet {
			env[name] = strings.Join(lists.SortUnique(strings.Split(list, ",")), ",")
		}
	}
	return env
}
