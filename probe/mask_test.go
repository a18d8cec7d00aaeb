package probe

import (
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/gpurun/gpurun/internal/device/backend"
	"github.com/gpurun/gpurun/internal/device/nvidia"
)

const (
	cudaMaskVariable = backend.CUDAVisibleDevices
	rocrMaskVariable = backend.ROCRVisibleDevices
	hipMaskVariable  = backend.HIPVisibleDevices
	tpuMaskVariable  = backend.TPUVisibleChips
)

type envMap = map[string]string

func newTestProber(env envMap) *Prober {
	return &Prober{LookupEnv: func(name string) (string, bool) {
		value, isSet := env[name]
		return value, isSet
	}}
}

// newIdenticalGPUs returns count GPUs of one model, with the UUIDs GPU-a, GPU-b and so on.
func newIdenticalGPUs(count int) []nvidia.GPU {
	var gpus []nvidia.GPU
	for i := range count {
		gpus = append(gpus, nvidia.GPU{UUID: fmt.Sprintf("GPU-%c", 'a'+i), Name: "H100", PCI: fmt.Sprint("nvidia", i)})
	}
	return gpus
}

func withMIG(gpu nvidia.GPU, uuids ...string) nvidia.GPU {
	gpu.IsMIGEnabled = true
	for _, uuid := range uuids {
		gpu.Instances = append(gpu.Instances, nvidia.GPU{UUID: uuid})
	}
	return gpu
}

// A hostFixture is the hardware and caller environment from which a test builds a Host.
type hostFixture struct {
	env          envMap
	nvidiaGPUs   []nvidia.GPU
	cudaOrder    []string // the UUIDs that libcuda reports
	amdGPUCount  int      // their IDs are rocm:0, rocm:1 and so on
	otherDevices []Device
}

func (m hostFixture) newHost() *Host {
	prober := newTestProber(m.env)
	host := &Host{OS: "linux", Caller: CallerEnvironment{Masks: m.env}}
	if m.nvidiaGPUs != nil {
		queryVisibleDevices := func() nvidia.VisibleDevices {
			return nvidia.VisibleDevices{IsValid: m.cudaOrder != nil, UUIDs: m.cudaOrder}
		}
		host.addBackend("cuda", prober.evaluateCUDADriver(nvidia.Driver{GPUs: m.nvidiaGPUs}, queryVisibleDevices))
	}
	var amdDevices []Device
	for i := range m.amdGPUCount {
		device := Device{ID: fmt.Sprint("rocm:", i), MaskEntry: fmt.Sprint(i), PCI: fmt.Sprint("amd", i)}
		amdDevices = append(amdDevices, device)
	}
	if amdDevices != nil {
		host.Caller.AMDGPUCount = len(filterByROCRMask(amdDevices, m.env))
		visibleDevices, _ := prober.applyROCmMasks(amdDevices)
		host.addBackend("rocm", backendResult{MatchesCallerOrder: true, Devices: visibleDevices})
	}
	for _, device := range m.otherDevices {
		if !host.IsProbed(device.Backend) {
			host.addBackend(device.Backend, backendResult{MatchesCallerOrder: true})
		}
		host.Devices = append(host.Devices, device)
	}
	return host
}

type maskCase struct {
	name           string
	fixture        hostFixture
	deviceIDs      []string // the IDs of View.Devices
	isExact        bool
	hiddenBackends []string
	wantSet        envMap
	wantUnset      []string
}

func checkMasks(t *testing.T, cases []maskCase) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			host := c.fixture.newHost()
			view := View{IsExact: c.isExact, HiddenBackends: c.hiddenBackends}
			for _, id := range c.deviceIDs {
				index := slices.IndexFunc(host.Devices, func(d Device) bool { return d.ID == id })
				if index < 0 {
					t.Fatalf("the host has no device %s", id)
				}
				view.Devices = append(view.Devices, host.Devices[index])
			}
			mask := host.BuildMask(view, "/empty")
			if !maps.Equal(mask.SetVariables, c.wantSet) || !slices.Equal(mask.UnsetVariables, c.wantUnset) {
				t.Errorf("got %q and unset %q, want %q and unset %q",
					mask.SetVariables, mask.UnsetVariables, c.wantSet, c.wantUnset)
			}
		})
	}
}

func TestBuildMaskForCUDA(t *testing.T) {
	oneGPU := newIdenticalGPUs(1)
	twoGPUs := newIdenticalGPUs(2)
	mixedGPUs := []nvidia.GPU{twoGPUs[0], {UUID: "GPU-b", Name: "B200", PCI: "nvidia1"}}
	lostGPU := nvidia.GPU{Name: "GPU 1", ErrorMessage: "lost"}
	deniedGPU := nvidia.GPU{Name: "GPU 1", ErrorMessage: "no permission", IsDenied: true}
	checkMasks(t, []maskCase{
		{
			name:      "exact view uses UUIDs regardless of the inherited mask",
			fixture:   hostFixture{nvidiaGPUs: twoGPUs, env: envMap{cudaMaskVariable: "1"}},
			deviceIDs: []string{"GPU-b"},
			isExact:   true,
			wantSet:   envMap{cudaMaskVariable: "GPU-b"},
		},
		{
			name:      "single GPU needs no mask",
			fixture:   hostFixture{nvidiaGPUs: oneGPU},
			deviceIDs: []string{"GPU-a"},
		},
		{
			name:      "denied GPU needs no mask",
			fixture:   hostFixture{nvidiaGPUs: []nvidia.GPU{oneGPU[0], deniedGPU}},
			deviceIDs: []string{"GPU-a"},
		},
		{
			name:      "lost GPU is masked",
			fixture:   hostFixture{nvidiaGPUs: []nvidia.GPU{oneGPU[0], lostGPU}},
			deviceIDs: []string{"GPU-a"},
			wantSet:   envMap{cudaMaskVariable: "GPU-a"},
		},
		{
			name:      "default CUDA order is replaced by PCI order",
			fixture:   hostFixture{nvidiaGPUs: twoGPUs},
			deviceIDs: []string{"GPU-a", "GPU-b"},
			wantSet:   envMap{cudaMaskVariable: "0,1", cudaOrderVariable: cudaPCIOrder},
		},
		{
			name:      "mixed models use PCI indexes",
			fixture:   hostFixture{nvidiaGPUs: mixedGPUs, cudaOrder: []string{"b", "a"}},
			deviceIDs: []string{"GPU-b", "GPU-a"},
			wantSet:   envMap{cudaMaskVariable: "1,0", cudaOrderVariable: cudaPCIOrder},
		},
		{
			name:      "inherited UUIDs are preserved",
			fixture:   hostFixture{nvidiaGPUs: twoGPUs, env: envMap{cudaMaskVariable: "GPU-a,GPU-b"}},
			deviceIDs: []string{"GPU-b", "GPU-a"},
			wantSet:   envMap{cudaMaskVariable: "GPU-b,GPU-a"},
		},
		{
			name:      "inherited PCI order needs no mask",
			fixture:   hostFixture{nvidiaGPUs: twoGPUs, env: envMap{"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}},
			deviceIDs: []string{"GPU-a", "GPU-b"},
		},
		{
			name:      "inherited mask in the requested order is unchanged",
			fixture:   hostFixture{nvidiaGPUs: newIdenticalGPUs(3), env: envMap{cudaMaskVariable: "2, 0,-1"}},
			deviceIDs: []string{"GPU-c", "GPU-a"},
		},
		{
			name:      "reordering reuses the inherited entries",
			fixture:   hostFixture{nvidiaGPUs: newIdenticalGPUs(3), env: envMap{cudaMaskVariable: "2, 0,-1"}},
			deviceIDs: []string{"GPU-a", "GPU-c"},
			wantSet:   envMap{cudaMaskVariable: "0,2"},
		},
		{
			name: "indexes of mixed models are resolved by libcuda",
			fixture: hostFixture{
				nvidiaGPUs: mixedGPUs, env: envMap{cudaMaskVariable: "0,1"}, cudaOrder: []string{"b", "a"},
			},
			deviceIDs: []string{"GPU-a", "GPU-b"},
			wantSet:   envMap{cudaMaskVariable: "1,0"},
		},
		{
			name: "one of several MIG instances is selected by UUID",
			fixture: hostFixture{
				nvidiaGPUs: []nvidia.GPU{withMIG(oneGPU[0], "MIG-x", "MIG-y")}, env: envMap{cudaMaskVariable: "0"},
			},
			deviceIDs: []string{"MIG-y"},
			wantSet:   envMap{cudaMaskVariable: "MIG-y"},
		},
	})
}

func TestDefaultCUDADeviceIsListedFirst(t *testing.T) {
	mixedGPUs := []nvidia.GPU{{UUID: "GPU-a", Name: "T4"}, {UUID: "GPU-b", Name: "B200"}}
	for want, fixture := range map[string]hostFixture{
		"GPU-b from the libcuda query":     {nvidiaGPUs: mixedGPUs, cudaOrder: []string{"b", "a"}},
		"GPU-a if the libcuda query fails": {nvidiaGPUs: mixedGPUs},
		"GPU-a in PCI order": {
			nvidiaGPUs: mixedGPUs, cudaOrder: []string{"b", "a"}, env: envMap{cudaOrderVariable: cudaPCIOrder},
		},
	} {
		if got := fixture.newHost().Devices[0].ID; !strings.HasPrefix(want, got) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestBuildMaskForROCm(t *testing.T) {
	checkMasks(t, []maskCase{
		{
			name:      "exact view preserves the inherited CUDA mask",
			fixture:   hostFixture{amdGPUCount: 3, env: envMap{cudaMaskVariable: "2,1"}},
			deviceIDs: []string{"rocm:1", "rocm:2"},
			isExact:   true,
			wantSet:   envMap{rocrMaskVariable: "1,2", hipMaskVariable: "0,1"},
		},
		{
			name:      "default order needs no mask",
			fixture:   hostFixture{amdGPUCount: 2},
			deviceIDs: []string{"rocm:0", "rocm:1"},
		},
		{
			name:      "reordering sets the ROCR mask",
			fixture:   hostFixture{amdGPUCount: 3, env: envMap{rocrMaskVariable: "1,2"}},
			deviceIDs: []string{"rocm:2", "rocm:1"},
			wantSet:   envMap{rocrMaskVariable: "2,1", hipMaskVariable: "0,1"},
		},
		{
			name:      "inherited HIP entries index into the ROCR mask",
			fixture:   hostFixture{amdGPUCount: 4, env: envMap{rocrMaskVariable: "1,2,3", hipMaskVariable: "0,2"}},
			deviceIDs: []string{"rocm:3", "rocm:1"},
			wantSet:   envMap{rocrMaskVariable: "3,1", hipMaskVariable: "0,1"},
		},
	})
}

func TestBuildMaskPreservesHIPVisibility(t *testing.T) {
	cudaOnly := []string{"cuda"}
	checkMasks(t, []maskCase{
		{
			name:           "only the ROCR mask is inherited",
			fixture:        hostFixture{amdGPUCount: 3, env: envMap{rocrMaskVariable: "2,1"}},
			deviceIDs:      []string{"rocm:2", "rocm:1"},
			hiddenBackends: cudaOnly,
			wantSet:        envMap{cudaMaskVariable: "", hipMaskVariable: "0,1"},
		},
		{
			name:           "inherited CUDA mask selects AMD GPUs",
			fixture:        hostFixture{amdGPUCount: 2, env: envMap{cudaMaskVariable: "1"}},
			deviceIDs:      []string{"rocm:1"},
			hiddenBackends: cudaOnly,
			wantSet:        envMap{cudaMaskVariable: "", hipMaskVariable: "1"},
		},
		{
			name:           "HIP mask is inherited",
			fixture:        hostFixture{amdGPUCount: 2, env: envMap{hipMaskVariable: "1"}},
			deviceIDs:      []string{"rocm:1"},
			hiddenBackends: cudaOnly,
			wantSet:        envMap{cudaMaskVariable: ""},
		},
		{
			name:           "view without devices preserves a backend that is not hidden",
			fixture:        hostFixture{amdGPUCount: 1},
			hiddenBackends: cudaOnly,
			wantSet:        envMap{cudaMaskVariable: "", hipMaskVariable: "0"},
		},
		{
			name: "reordering NVIDIA GPUs exposes no additional AMD GPU",
			fixture: hostFixture{
				nvidiaGPUs: newIdenticalGPUs(2), amdGPUCount: 1, env: envMap{cudaMaskVariable: "1,0"},
			},
			deviceIDs: []string{"GPU-a", "GPU-b"},
			wantSet:   envMap{cudaMaskVariable: "0,1", hipMaskVariable: "1,0"},
		},
	})
}

func TestBuildMaskForTPU(t *testing.T) {
	var chips []Device
	for i := range 4 {
		chips = append(chips, Device{ID: fmt.Sprint("tpu:", i), Backend: "tpu", MaskEntry: fmt.Sprint(i)})
	}
	const chipBoundsVariable = backend.TPUChipsPerHostBounds
	checkMasks(t, []maskCase{
		{
			name:      "one chip of several",
			fixture:   hostFixture{otherDevices: chips},
			deviceIDs: []string{"tpu:2"},
			wantSet:   envMap{tpuMaskVariable: "2", chipBoundsVariable: "1,1,1", backend.TPUHostBounds: "1,1,1"},
		},
		{
			name:      "exactly two chips",
			fixture:   hostFixture{otherDevices: chips},
			deviceIDs: []string{"tpu:0", "tpu:1"},
			isExact:   true,
			wantSet:   envMap{tpuMaskVariable: "0,1", chipBoundsVariable: "1,2,1", backend.TPUHostBounds: "1,1,1"},
		},
		{
			name:      "selecting all chips sets no bounds",
			fixture:   hostFixture{otherDevices: chips[:2]},
			deviceIDs: []string{"tpu:0", "tpu:1"},
			isExact:   true,
			wantSet:   envMap{tpuMaskVariable: "0,1"},
		},
	})
}

func TestBuildMaskHidesBackends(t *testing.T) {
	poclDevice := Device{ID: "opencl:pocl", Backend: "opencl", IsSoftware: true}
	openCLOnly := []string{"opencl"}
	checkMasks(t, []maskCase{
		{
			name:           "backends that were never probed",
			hiddenBackends: backend.ListNames(),
			wantSet: envMap{
				cudaMaskVariable: "", rocrMaskVariable: "", hipMaskVariable: "", tpuMaskVariable: "",
				"OCL_ICD_VENDORS": "/empty", "VK_DRIVER_FILES": os.DevNull, "VK_ICD_FILENAMES": os.DevNull,
			},
			wantUnset: []string{"OCL_ICD_FILENAMES", "VK_ADD_DRIVER_FILES"},
		},
		{
			name:           "backend of the view is never hidden",
			fixture:        hostFixture{otherDevices: []Device{poclDevice}},
			deviceIDs:      []string{poclDevice.ID},
			hiddenBackends: openCLOnly,
		},
		{
			name: "all devices of a hidden backend are hidden",
			fixture: hostFixture{
				nvidiaGPUs: newIdenticalGPUs(1), otherDevices: []Device{{Backend: "opencl", PCI: "nvidia0"}},
			},
			deviceIDs:      []string{"GPU-a"},
			hiddenBackends: openCLOnly,
			wantSet:        envMap{"OCL_ICD_VENDORS": "/empty"},
			wantUnset:      []string{"OCL_ICD_FILENAMES"},
		},
	})
}

func TestBuildMaskHidesWithInvalidIndexOnWindows(t *testing.T) {
	host := &Host{OS: "windows"}
	if mask := host.BuildMask(View{HiddenBackends: []string{"cuda"}}, ""); mask.SetVariables[cudaMaskVariable] != "-1" {
		t.Errorf("got %q", mask.SetVariables)
	}
}

func TestFilterUsableDevices(t *testing.T) {
	gpuA := Device{ID: "a", Backend: "cuda"}
	gpuB := Device{ID: "b", Backend: "cuda"}
	instance := Device{ID: "mig", Backend: "cuda", MIGParent: "c"}
	chip := Device{ID: "chip", Backend: "tpu"}
	for _, c := range []struct{ devices, want []Device }{
		{nil, nil},
		{[]Device{gpuB, instance, gpuA}, []Device{gpuB, gpuA}},
		{[]Device{instance, instance, gpuA}, []Device{instance}},
		{[]Device{chip, chip}, []Device{chip}},
	} {
		if got := FilterUsableDevices(c.devices); !reflect.DeepEqual(got, c.want) {
			t.Errorf("got %v, want %v", got, c.want)
		}
	}
}
