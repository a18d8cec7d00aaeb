package probe

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/config/expr"
	"github.com/gpurun/gpurun/internal/device/nvidia"
)

// The samples use the keys that system_profiler prints on Apple silicon and on Intel Macs.
func TestParseSystemProfilerOutput(t *testing.T) {
	const appleSiliconOutput = `{"SPDisplaysDataType": [
		{"_name": "kHW_AppleM1Item", "sppci_model": "Apple M2", "spdisplays_mtlgpufamilysupport": "spdisplays_metal3",
			"spdisplays_ndrvs": [{"_name": "Color LCD"}], "sppci_cores": "10"}]}`
	const intelMacOutput = `a warning
	{"SPDisplaysDataType": [
		{"sppci_model": "Radeon Pro", "spdisplays_vram": "4 GB",
			"spdisplays_metalfamily": "spdisplays_mtlgpufamilymac2"},
		{"sppci_model": "Old", "spdisplays_metal": "spdisplays_notsupported"}]}`
	for output, want := range map[string]string{
		appleSiliconOutput:          "Apple M2 0 3;",
		intelMacOutput:              "Radeon Pro 4294967296 ;",
		`{"SPDisplaysDataType":[]}`: "absent",
		`Segmentation fault`:        "broken",
	} {
		result := parseSystemProfilerOutput(output)
		got := string(result.State)
		for _, device := range result.Devices {
			got += fmt.Sprint(device.Name, " ", device.MemoryBytes, " ", device.Capabilities["metal.version"], ";")
		}
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestNumericFormatsByComputeCapability(t *testing.T) {
	for _, c := range []struct{ name, computeCapability, want string }{
		{"Tesla P100", "6.0", "fp16"},
		{"Tesla T4", "7.5", "fp16,tensorcore"},
		{"NVIDIA GeForce GTX 1660", "7.5", "fp16"},
		{"NVIDIA RTX A4000", "8.6", "bf16,fp16,tensorcore"},
		{"NVIDIA B200", "10.0", "bf16,fp16,fp8,tensorcore"},
	} {
		capabilities := indexedGPU{Name: c.name, ComputeCapability: c.computeCapability}.listDevices()[0].Capabilities
		delete(capabilities, "cuda.cc")
		delete(capabilities, "cuda.memory")
		if got := capabilities.Encode(nil); got != c.want {
			t.Errorf("%s has %s, want %s", c.name, got, c.want)
		}
	}
}

func TestUnusableGPUSetsBackendStateOnlyWithoutUsableGPU(t *testing.T) {
	for _, c := range []struct {
		gpu                nvidia.GPU
		wantWarningCount   int
		wantSingleGPUState State
	}{
		{nvidia.GPU{ErrorMessage: "lost"}, 1, Broken},
		{nvidia.GPU{ComputeMode: nvidia.ProhibitedMode}, 1, Broken},
		{nvidia.GPU{IsMIGEnabled: true}, 1, Broken},
		{nvidia.GPU{ErrorMessage: "no permission", IsDenied: true}, 0, Absent},
	} {
		evaluateGPUs := func(gpus ...nvidia.GPU) backendResult {
			return newTestProber(nil).evaluateCUDADriver(nvidia.Driver{GPUs: gpus}, nil)
		}
		result := evaluateGPUs(c.gpu, nvidia.GPU{UUID: "GPU-usable"})
		hasOnlyUsableGPU := len(result.Devices) == 1 && result.Devices[0].ID == "GPU-usable"
		if !hasOnlyUsableGPU || len(result.Warnings) != c.wantWarningCount ||
			evaluateGPUs(c.gpu).State != c.wantSingleGPUState {
			t.Errorf("%+v: got %+v, and as the only GPU the state %q", c.gpu, result, evaluateGPUs(c.gpu).State)
		}
		if result.Devices[0].Capabilities["cuda.memory"] != expr.AnyValue {
			t.Error("cuda.memory is not expr.AnyValue for an unknown memory size")
		}
	}
}

func TestResourceIDIsSharedWithinGPUInstance(t *testing.T) {
	gpu := indexedGPU{UUID: "GPU-a", PCI: "0000:83:00.0", IsMIGEnabled: true, Instances: []nvidia.GPU{
		{UUID: "MIG-0", GPUInstance: "2"}, {UUID: "MIG-1", GPUInstance: "2"}, {UUID: "MIG-2", GPUInstance: "3"},
	}}
	got := lists.Map(gpu.listDevices(), Device.ResourceID)
	if got[0] != got[1] || got[0] == got[2] {
		t.Errorf("got %q", got)
	}
}

func TestQueryMetalListsFrameworkDevices(t *testing.T) {
	framework := filepath.Join(t.TempDir(), "Metal")
	compileCommand := exec.Command("cc", "-shared", "-fPIC", "-o", framework, "../testdata/fakegpu/metal.c")
	if output, err := compileCommand.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	got := lists.Map(queryMetal(framework).Devices, func(d Device) string {
		return fmt.Sprintln(d.ID, d.Name, d.IsIntegrated, d.MemoryBytes, d.Capabilities["metal.version"])
	})
	want := []string{"metal:0 Apple Paravirtual device true 0 \n", "metal:1 AMD Radeon Pro 5500M false 4294967296 3\n"}
	if !slices.Equal(got, want) || len(queryMetal(framework+".missing").Devices) > 0 {
		t.Errorf("got %q", got)
	}
}
