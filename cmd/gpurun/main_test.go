//go:build linux

package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

var (
	update          = flag.Bool("update", false, "rewrite the expected files inside the scripts")
	continueOnError = flag.Bool("continue", false, "continue a script after one of its commands fails")
)

// fixture is shared by the end-to-end tests. dir contains the gpurun binary and the simulated libraries.
var fixture struct {
	repo, dir string
	goEnv     map[string]string
}

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "gpurun-test")
	if err != nil {
		log.Fatal(err)
	}
	if err := prepareFixture(dir); err != nil {
		_ = os.RemoveAll(dir)
		log.Fatal(err)
	}
	m.Run()
	_ = os.RemoveAll(dir)
}

func runCommand(env []string, args ...string) error {
	command := exec.Command(args[0], args[1:]...)
	command.Env = append(os.Environ(), env...)
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", strings.Join(args, " "), err, output)
	}
	return nil
}

func joinFixturePath(elements ...string) string {
	return filepath.Join(append([]string{fixture.dir}, elements...)...)
}

func joinRepoPath(elements ...string) string {
	return filepath.Join(append([]string{fixture.repo}, elements...)...)
}

func prepareFixture(dir string) error {
	repo, err := filepath.Abs("../..")
	if err != nil {
		return err
	}
	fixture.repo = repo
	fixture.dir = dir
	settings, err := exec.Command("go", "env", "-json", "GOCACHE", "GOMODCACHE", "GOROOT").Output()
	if err != nil {
		return err
	}
	if err := json.Unmarshal(settings, &fixture.goEnv); err != nil {
		return err
	}
	if err := os.Chmod(fixture.dir, 0o755); err != nil {
		return err
	}
	for _, name := range []string{"bin", "race", "nvml", "driver", "empty"} {
		if err := os.Mkdir(joinFixturePath(name), 0o755); err != nil {
			return err
		}
	}
	if err := buildFakeLibrary("nvml.c", joinFixturePath("nvml", "libnvidia-ml.so.1")); err != nil {
		return err
	}
	if err := buildFakeLibrary("cuda.c", joinFixturePath("driver", "libcuda.so.1")); err != nil {
		return err
	}
	// Omitting DWARF shortens the link.
	if err := runCommand(nil, "go", "build", "-ldflags=-w", "-o", joinFixturePath("bin", "gpurun"), "."); err != nil {
		return err
	}
	return warmBuildCache()
}

const (
	// goFlagsWithVet lets GOCACHE serve the same source in any directory.
	goFlagsWithVet = "GOFLAGS=-trimpath"
	// defaultGoFlags also disables vet, which costs each go test call a cache lookup for every imported package.
	defaultGoFlags = goFlagsWithVet + " -vet=off"
)

// warmBuildCache compiles the standard packages that nearly every project imports. With an empty GOCACHE the first
// tests would otherwise compile them concurrently, which can exceed the timeout of waitUntil.
func warmBuildCache() error {
	return runCommand(nil, "go", "list", "-trimpath", "-export", "-deps", "-test", joinRepoPath("gputest/..."))
}

func buildFakeLibrary(source, library string) error {
	return runCommand(nil, "cc", "-shared", "-fPIC", "-w", "-o", library, joinRepoPath("testdata/fakegpu", source))
}

var buildWithoutCgo = sync.OnceValue(func() error {
	return runCommand([]string{"CGO_ENABLED=0"}, "go", "build", "-o", joinFixturePath("bin", "gpurun-nocgo"), ".")
})

var buildWithRace = sync.OnceValue(func() error {
	return runCommand(nil, "go", "build", "-race", "-o", joinFixturePath("race", "gpurun"), ".")
})

// defaultGoMod is the format of go.mod for a project that has none. Its arguments are the directories of fx and gpurun.
const defaultGoMod = `module example.com/m

go 1.27.0

require (
	fx v0.0.0
	github.com/gpurun/gpurun v0.0.0
)

replace fx => %q

replace github.com/gpurun/gpurun => %q
`

// prepareProject makes dir a module, and returns an environment that hides every real device of this machine. Setting
// FAKE_GPUS adds simulated GPUs.
func prepareProject(dir string) ([]string, error) {
	stateDir := filepath.Join(dir, ".state")
	tempDir := filepath.Join(dir, ".tmp")
	for _, subdirectory := range []string{stateDir, tempDir} {
		if err := os.MkdirAll(subdirectory, 0o777); err != nil {
			return nil, err
		}
	}
	goModPath := filepath.Join(dir, "go.mod")
	if !pathExists(goModPath) {
		text := fmt.Sprintf(defaultGoMod, joinRepoPath("testdata/fx"), fixture.repo)
		if err := os.WriteFile(goModPath, []byte(text), 0o666); err != nil {
			return nil, err
		}
	}
	binDirs := []string{joinFixturePath("bin"), filepath.Join(fixture.goEnv["GOROOT"], "bin"), "/usr/bin", "/bin"}
	return []string{
		"PATH=" + strings.Join(binDirs, ":"),
		"HOME=" + filepath.Join(dir, ".home"),
		"TMPDIR=" + tempDir,
		"GOCACHE=" + fixture.goEnv["GOCACHE"],
		"GOMODCACHE=" + fixture.goEnv["GOMODCACHE"],
		defaultGoFlags,
		"GOPROXY=off",
		"GOTOOLCHAIN=local",
		"GPURUN_CACHE=" + filepath.Join(dir, ".cache"),
		"GPURUN_LOCK_DIR=" + filepath.Join(dir, ".locks"),
		"GPURUN_SYSROOT=" + joinFixturePath("empty"),
		"LD_LIBRARY_PATH=" + joinFixturePath("nvml"),
		"OCL_ICD_VENDORS=" + joinFixturePath("empty"),
		"VK_ICD_FILENAMES=/dev/null",
		"STATE=" + stateDir,
		"FAKE_GPU_STATE=" + stateDir,
		"FAKE_DRIVER=" + joinFixturePath("driver"),
		"REPO=" + fixture.repo,
	}, nil
}

func pathExists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// isInstalled reports whether an external component is installed. A missing component that GPURUN_TEST_REQUIRE lists is
// an error, so that CI cannot pass by skipping its tests.
func isInstalled(component string) (bool, error) {
	isPresent := false
	switch component {
	case "pocl":
		// Debian's PoCL package does not depend on the ICD loader.
		loaders, _ := filepath.Glob("/usr/lib/*/libOpenCL.so.1")
		isPresent = pathExists("/etc/OpenCL/vendors/pocl.icd") && len(loaders) > 0
	case "lavapipe":
		isPresent = findLavapipeManifest() != ""
	case "vulkan-headers":
		isPresent = pathExists("/usr/include/vulkan/vulkan.h")
	default:
		_, err := exec.LookPath(component)
		isPresent = err == nil
	}
	if !isPresent && slices.Contains(strings.Split(os.Getenv("GPURUN_TEST_REQUIRE"), ","), component) {
		return false, fmt.Errorf("%s is required, and is not installed", component)
	}
	return isPresent, nil
}

func findLavapipeManifest() string {
	manifests, _ := filepath.Glob("/usr/share/vulkan/icd.d/lvp_icd*.json")
	return strings.Join(manifests, ":")
}

func requireComponent(t *testing.T, component string) {
	t.Helper()
	isPresent, err := isInstalled(component)
	if err != nil {
		t.Fatal(err)
	}
	if !isPresent {
		t.Skipf("%s is not installed; .ci/run shows how to get it", component)
	}
}
