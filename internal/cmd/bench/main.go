//go:build linux

// Command bench compares gpurun with the tools that it replaces, and prints the tables of docs/performance.md. Run it
// from the repository root on an idle machine.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
)

// fakeGPU is the FAKE_GPUS entry for one GPU: its memory in MiB and its compute capability.
const fakeGPU = "16384:9.0"

var (
	tableNames = flag.String("only", "speed,restored,sharing,devices,values,load,scale",
		"the tables to measure; standard is a subset of speed")
	roundsFlag  = flag.Int("rounds", 5, "number of timed runs of each command; the median is reported")
	projectDir  = flag.String("project", "", "an additional checkout to time, with -short and CGO_ENABLED=0")
	editedFiles = flag.String("edit", "", "for -only watch, the comma-separated Go files of -project to edit")

	tempDir string // the directory for all files that the benchmark writes
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	tempDir = must(os.MkdirTemp("", "gpurun-bench"))
	defer func() { panicOnError(os.RemoveAll(tempDir)) }()
	setUpEnvironment()
	tables := map[string]func(){
		"speed":    benchmarkSpeed,
		"standard": benchmarkStandardLibrary,
		"restored": benchmarkRestoredCaches,
		"sharing":  benchmarkSharing,
		"devices":  benchmarkDevices,
		"watch":    benchmarkWatch,
		"values":   benchmarkValues,
		"load":     benchmarkLoad,
		"scale":    benchmarkScale,
	}
	for name := range strings.SplitSeq(*tableNames, ",") {
		if tables[name] == nil {
			log.Panicf("unknown table %q in -only", name)
		}
		tables[name]()
	}
}

func panicOnError(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](value T, err error) T {
	panicOnError(err)
	return value
}

func joinTempPath(elements ...string) string {
	return filepath.Join(append([]string{tempDir}, elements...)...)
}

// setUpEnvironment builds the tools and the fake driver, and sets the environment so that every later command sees one
// simulated GPU and no other device.
func setUpEnvironment() {
	var repositoryShell shell
	repositoryShell.run("mkdir -p $0/bin $0/lib $0/empty $0/state")
	repositoryShell.run("go build -o $0/bin ./cmd/gpurun")
	repositoryShell.run("GOBIN=$0/bin go install gotest.tools/gotestsum@v1.13.0")
	repositoryShell.run("cc -shared -fPIC -w -O2 -o $0/lib/libnvidia-ml.so.1 testdata/fakegpu/nvml.c")
	environment := map[string]string{
		"PATH":             joinTempPath("bin") + ":" + os.Getenv("PATH"),
		"GPURUN_CACHE":     joinTempPath("cache"),
		"GPURUN_LOCK_DIR":  joinTempPath("locks"),
		"LD_LIBRARY_PATH":  joinTempPath("lib"),
		"FAKE_GPUS":        fakeGPU,
		"FAKE_GPU_STATE":   joinTempPath("state"),
		"OCL_ICD_VENDORS":  joinTempPath("empty"),
		"VK_ICD_FILENAMES": os.DevNull,
	}
	for name, value := range environment {
		panicOnError(os.Setenv(name, value))
	}
	fmt.Print(repositoryShell.run("go version; gpurun probe | head -1"))
}
