package probe

import (
	"reflect"
	"strings"
	"testing"

	"github.com/gpurun/gpurun/internal/device/nvidia"
)

// formatMaskEntries formats each device as ID=CallerEntry.
func formatMaskEntries(devices []Device) string {
	var entries []string
	for _, device := range devices {
		entries = append(entries, device.ID+"="+device.CallerEntry)
	}
	return strings.Join(entries, " ")
}

func TestParseCUDAMask(t *testing.T) {
	gpus := listPermittedGPUs(nvidia.Driver{GPUs: []nvidia.GPU{
		{UUID: "GPU-aa"}, {UUID: "GPU-ab"}, withMIG(nvidia.GPU{UUID: "GPU-c"}, "MIG-x", "MIG-y"),
	}})
	for mask, want := range map[string]string{
		"":            "",
		"-1":          "",
		"1, 0":        "GPU-ab=1 GPU-aa=0",
		"0,3,1":       "GPU-aa=0",
		"0,GPU-aa,1":  "GPU-aa=0",
		"GPU-ab":      "GPU-ab=GPU-ab",
		"GPU-a":       "",
		"aa":          "",
		"2":           "MIG-x= MIG-y=",
		"MIG-y,MIG-x": "MIG-y=MIG-y MIG-x=MIG-x",
		"MIG-y,MIG-y": "",
		"0,1,0":       "",
		"1abc,+0":     "GPU-ab=1abc GPU-aa=+0",
		"1,GPU-aa":    "GPU-ab=1",
		"GPU-aa,1":    "GPU-aa=GPU-aa",
	} {
		var devices []Device
		visibleGPUs, _ := parseCUDAMask(mask, gpus)
		for _, gpu := range visibleGPUs {
			devices = append(devices, gpu.listDevices()...)
		}
		if got := formatMaskEntries(devices); got != want {
			t.Errorf("%q: got %q, want %q", mask, got, want)
		}
	}
}

func TestUndocumentedMaskIsResolvedByLibcuda(t *testing.T) {
	// The fake libcuda reports the second GPU for every mask.
	for mask, want := range map[string]string{"0": "GPU-a", "GPU-a": "GPU-a", "0,0": "GPU-b", "gpu-B": "GPU-b"} {
		env := envMap{cudaMaskVariable: mask}
		host := hostFixture{env: env, nvidiaGPUs: newIdenticalGPUs(2), cudaOrder: []string{"b"}}.newHost()
		if len(host.Devices) != 1 || host.Devices[0].ID != want {
			t.Errorf("%q: got %v, want %s", mask, host.Devices, want)
		}
	}
}

func TestSelectByMask(t *testing.T) {
	devices := []Device{{ID: "GPU-ab"}, {ID: "second"}}
	for _, c := range []struct {
		mask   string
		policy duplicatePolicy
		want   string
	}{
		{"", stopAtDuplicate, ""},
		{"1, gpu-AB", stopAtDuplicate, "second=1 GPU-ab=gpu-AB"},
		{"0,2,1", stopAtDuplicate, "GPU-ab=0"},
		{"0,-1,1", skipDuplicate, "GPU-ab=0"},
		{"0,0,1", stopAtDuplicate, "GPU-ab=0"},
		{"0,0,1", skipDuplicate, "GPU-ab=0 second=1"},
	} {
		if got := formatMaskEntries(selectByMask(devices, c.mask, c.policy)); got != c.want {
			t.Errorf("%q: got %q, want %q", c.mask, got, c.want)
		}
	}
}

func TestDescribeCallerDoesNotProbeROCm(t *testing.T) {
	const nodesDir = "sys/class/kfd/kfd/topology/nodes/"
	prober := newTestProber(envMap{rocrMaskVariable: "1,2", cudaMaskVariable: "", "OCL_ICD_VENDORS": "/icd"})
	prober.Root = t.TempDir()
	writeFiles(t, prober.Root, []string{
		nodesDir + "0/properties=simd_count 0",
		nodesDir + "1/properties=simd_count 8\ndrm_render_minor 128",
		nodesDir + "2/properties=simd_count 8\ndrm_render_minor 129",
		nodesDir + "3/properties=simd_count 8\ndrm_render_minor 130",
		"dev/dri/renderD128",
		"dev/dri/renderD130",
	})
	want := CallerEnvironment{Masks: envMap{rocrMaskVariable: "1,2", cudaMaskVariable: ""}, AMDGPUCount: 1}
	if got := prober.describeCaller(); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
