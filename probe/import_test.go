//go:build linux

package probe

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/gpurun/gpurun/internal/device/nvidia"
)

// importerSource is a program that appends a line to $START_LOG from its init and main functions, and prints the CUDA
// devices. A helper process has the same environment, so it would append to the same file.
const importerSource = `package main

import (
	"context"
	"fmt"
	"os"

	"github.com/gpurun/gpurun/probe"
)

func logStart(function string) {
	file, err := os.OpenFile(os.Getenv("START_LOG"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o666)
	if err != nil {
		panic(err)
	}
	fmt.Fprintln(file, function)
	file.Close()
}

func init() { logStart("init") }

func main() {
	logStart("main")
	if len(os.Args) > 1 {
		return
	}
	prober := probe.Prober{Root: os.Getenv("FAKE_ROOT")}
	host := prober.Probe(context.Background(), []string{"cuda"})
	cuda := host.LookupBackend("cuda")
	fmt.Println(cuda.State, cuda.Reason)
	for _, device := range host.Devices {
		fmt.Println(device.MemoryBytes>>20, "MiB")
	}
}
`

const importerGoMod = `module example.com/importer

go 1.27.0

require github.com/gpurun/gpurun v0.0.0

replace github.com/gpurun/gpurun => %q
`

// fakeSMISource is an nvidia-smi that reports one GPU, or fails if it inherits the variable in its format argument.
const fakeSMISource = `#!/bin/sh
[ -z "$%s" ] || exit 1
echo "GPU-a, 00000000:01:00.0, 4096, 9.0, Default, Disabled, 580.65, Fake"
`

func runCommand(t *testing.T, dir string, env []string, name string, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), name, args...)
	command.Dir = dir
	command.Env = env
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command, err, output)
	}
	return string(output)
}

// buildImporter returns a directory with the executable importer, built in a separate module, the fake NVML and the
// fake nvidia-smi.
func buildImporter(t *testing.T) (dir string) {
	t.Helper()
	repositoryDir, err := filepath.Abs("..")
	if err != nil {
		t.Fatal(err)
	}
	goSum, err := os.ReadFile("../go.sum")
	if err != nil {
		t.Fatal(err)
	}
	dir = t.TempDir()
	writeFiles(t, dir, []string{
		"go.mod=" + fmt.Sprintf(importerGoMod, repositoryDir),
		"go.sum=" + string(goSum),
		"main.go=" + importerSource,
		"nvidia-smi=" + fmt.Sprintf(fakeSMISource, helperVariable),
	})
	buildEnv := append(os.Environ(), "GOPROXY=off", "GOWORK=off", "CGO_ENABLED=1")
	runCommand(t, dir, buildEnv, "go", "build", "-mod=mod", "-buildvcs=false", "-o", "importer", ".")
	nvmlSource := filepath.Join(repositoryDir, "testdata/fakegpu/nvml.c")
	runCommand(t, dir, nil, "cc", "-shared", "-fPIC", "-w", "-o", nvmlFileName, nvmlSource)
	return dir
}

func TestImportingModuleRunsMainOnce(t *testing.T) {
	dir := buildImporter(t)
	for _, c := range []struct {
		name       string
		env, args  []string
		wantOutput string
	}{
		{name: "helper responds", wantOutput: "ready \n16384 MiB\n"},
		{
			name:       "driver crash terminates only the helper",
			env:        []string{"FAKE_NVML_INIT=crash"},
			wantOutput: "broken the NVIDIA driver crashed the helper process (signal: killed)\n",
		},
		{
			name:       "child of the helper does not inherit helperVariable",
			env:        []string{fmt.Sprint("FAKE_NVML_INIT=", nvidia.NotLoaded)},
			wantOutput: "ready \n4096 MiB\n",
		},
		{
			name:       "helperVariable without helperArgument is ignored",
			env:        []string{helperVariable + "=1"},
			wantOutput: "ready \n16384 MiB\n",
		},
		{name: "helperArgument without helperVariable is ignored", args: []string{helperArgument}},
	} {
		t.Run(c.name, func(t *testing.T) {
			logPath := filepath.Join(t.TempDir(), "starts.log")
			env := []string{"START_LOG=" + logPath, "FAKE_ROOT=" + dir, "PATH=" + dir, "LD_LIBRARY_PATH=" + dir}
			env = append(env, "FAKE_GPUS=16384:9.0")
			env = append(env, c.env...)
			if got := runCommand(t, dir, env, filepath.Join(dir, "importer"), c.args...); got != c.wantOutput {
				t.Errorf("output = %q, want %q", got, c.wantOutput)
			}
			if got, err := os.ReadFile(logPath); string(got) != "init\nmain\n" {
				t.Errorf("start log = %q (error %v), want init and main once each", got, err)
			}
		})
	}
}
