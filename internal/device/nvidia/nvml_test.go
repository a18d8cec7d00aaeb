//go:build linux && cgo

package nvidia

import (
	"reflect"
	"slices"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

func TestQueryNVMLDescribesGPU(t *testing.T) {
	gpu := &fakeGPU{uuid: "GPU-a", bus: 0x3b, memory: nvml.Memory{Total: 80}, mode: nvml.COMPUTEMODE_EXCLUSIVE_PROCESS}
	want := Driver{
		Version:     "580.65",
		CUDAVersion: "13.2",
		GPUs: []GPU{{
			UUID:              "GPU-a",
			Name:              "Fake",
			PCI:               "0000:3b:00.0",
			MemoryBytes:       80,
			ComputeCapability: "9.0",
			ComputeMode:       ExclusiveMode,
		}},
	}
	if got := queryNVML(&fakeNVML{gpus: []*fakeGPU{gpu}}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestQueryNVMLPreservesErrorCodes(t *testing.T) {
	for want, library := range map[int]*fakeNVML{
		VersionMismatch: {initCode: nvml.ERROR_LIB_RM_VERSION_MISMATCH},
		NotLoaded:       {initCode: nvml.ERROR_DRIVER_NOT_LOADED},
		NoPermission:    {countCode: nvml.ERROR_NO_PERMISSION},
	} {
		if driver := queryNVML(library); driver.Code != want || driver.Message == "" {
			t.Errorf("got %+v, want code %d and a message", driver, want)
		}
	}
}

func TestQueryNVMLIsolatesGPUErrors(t *testing.T) {
	for _, c := range []struct {
		gpu                   fakeGPU
		wantError, wantDenied bool
	}{
		{fakeGPU{handleCode: nvml.ERROR_GPU_IS_LOST}, true, false},
		{fakeGPU{memoryCode: nvml.ERROR_RESET_REQUIRED}, true, false},
		{fakeGPU{handleCode: nvml.ERROR_NO_PERMISSION}, true, true},
		{fakeGPU{handleCode: nvml.ERROR_OPERATING_SYSTEM}, true, true},
		{fakeGPU{memoryCode: nvml.ERROR_NOT_SUPPORTED}, false, false},
	} {
		gpus := queryNVML(&fakeNVML{gpus: []*fakeGPU{&c.gpu, {uuid: "GPU-healthy"}}}).GPUs
		if (gpus[0].ErrorMessage != "") != c.wantError || gpus[0].IsDenied != c.wantDenied ||
			gpus[1].ErrorMessage != "" {
			t.Errorf("%+v: got %+v", c.gpu, gpus)
		}
	}
}

func TestQueryNVMLListsUsableMIGInstances(t *testing.T) {
	library := &fakeNVML{gpus: []*fakeGPU{{
		uuid:       "GPU-a",
		memoryCode: nvml.ERROR_NO_PERMISSION,
		slots: []*fakeGPU{
			nil,
			{uuid: "MIG-lost", memoryCode: nvml.ERROR_GPU_IS_LOST},
			{uuid: "MIG-x", memory: nvml.Memory{Total: 10}, instanceID: 3},
		},
	}}}
	want := []GPU{{UUID: "MIG-x", Name: "Fake", MemoryBytes: 10, GPUInstance: "3"}}
	if got := queryNVML(library).GPUs[0]; !got.IsMIGEnabled || !reflect.DeepEqual(got.Instances, want) {
		t.Errorf("got %+v", got)
	}
}

func TestWatcherReadsMemoryAndProcesses(t *testing.T) {
	const notAvailable = 1<<64 - 1
	watcher := newNVMLWatcher(&fakeNVML{gpus: []*fakeGPU{
		{
			uuid:              "GPU-a",
			memory:            nvml.Memory{Total: 80, Free: 50},
			computeProcesses:  []nvml.ProcessInfo{{Pid: 7, UsedGpuMemory: 30}, {Pid: 8, UsedGpuMemory: notAvailable}},
			graphicsProcesses: []nvml.ProcessInfo{{Pid: 7, UsedGpuMemory: 30}, {Pid: 9, UsedGpuMemory: 5}},
		},
		{uuid: "GPU-integrated", memoryCode: nvml.ERROR_NOT_SUPPORTED},
		{uuid: "GPU-under-vulkan", bus: 3, memory: nvml.Memory{Total: 6, Free: 6}},
	}})
	want := []Usage{
		{ID: "GPU-integrated", HasProcessList: true},
		{
			ID: "GPU-a", TotalBytes: 80, FreeBytes: 50, HasProcessList: true,
			Processes: []ProcessUsage{{7, 30}, {8, 0}, {9, 5}},
		},
		{ID: "GPU-unknown"},
		{ID: "0000:03:00.0", TotalBytes: 6, FreeBytes: 6, HasProcessList: true},
	}
	ids := []string{"GPU-integrated", "GPU-a", "GPU-unknown", "0000:03:00.0"}
	if got := watcher.sampleDevices(ids); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestWatcherDetectsLostGPU(t *testing.T) {
	for _, code := range []nvml.Return{nvml.ERROR_GPU_IS_LOST, nvml.ERROR_RESET_REQUIRED, nvml.ERROR_UNKNOWN} {
		failingGPU := &fakeGPU{uuid: "GPU-failing"}
		lostGPU := &fakeGPU{uuid: "GPU-lost", handleCode: code}
		watcher := newNVMLWatcher(&fakeNVML{gpus: []*fakeGPU{failingGPU, lostGPU}})
		ids := []string{failingGPU.uuid, lostGPU.uuid}
		if usages := watcher.sampleDevices(ids); usages[0].LostReason != "" || usages[1].LostReason == "" {
			t.Errorf("%v: first sample: got %+v", code, usages)
		}
		failingGPU.memoryCode = code
		if usages := watcher.sampleDevices(ids); usages[0].LostReason == "" {
			t.Errorf("%v: after the failure, got %+v", code, usages)
		}
	}
}

func TestWatcherAccumulatesXidsPerDevice(t *testing.T) {
	healthyGPU := &fakeGPU{uuid: "GPU-healthy"}
	faultyGPU := &fakeGPU{uuid: "GPU-faulty"}
	watcher := newNVMLWatcher(&fakeNVML{gpus: []*fakeGPU{healthyGPU, faultyGPU}})
	ids := []string{healthyGPU.uuid, faultyGPU.uuid}
	watcher.sampleDevices(ids)
	faultyGPU.raiseXid(13, anyGPUInstance)
	watcher.sampleDevices(ids)
	faultyGPU.raiseXid(79, anyGPUInstance)
	if usages := watcher.sampleDevices(ids); usages[0].Xids != nil || !slices.Equal(usages[1].Xids, []int{13, 79}) {
		t.Errorf("got %+v", usages)
	}
}

func TestWatcherAttributesXidsToMIGInstances(t *testing.T) {
	parent := &fakeGPU{uuid: "GPU-a", slots: []*fakeGPU{
		{uuid: "MIG-1", instanceID: 1}, nil, {uuid: "MIG-2", instanceID: 2},
	}}
	otherParent := &fakeGPU{uuid: "GPU-b", slots: []*fakeGPU{{uuid: "MIG-3", instanceID: 2}}}
	watcher := newNVMLWatcher(&fakeNVML{gpus: []*fakeGPU{parent, otherParent}})
	ids := []string{"MIG-1", "MIG-2", "MIG-3"}
	watcher.sampleDevices(ids)
	parent.raiseXid(31, 2)
	parent.raiseXid(13, 5)
	parent.raiseXid(48, anyGPUInstance)
	usages := watcher.sampleDevices(ids)
	for i, want := range [][]int{{48}, {31, 48}, nil} {
		if got := usages[i].Xids; !slices.Equal(got, want) {
			t.Errorf("%s has the Xids %v, want %v", ids[i], got, want)
		}
	}
}

func TestWatcherFindsHealthyDevicesAfterLostGPU(t *testing.T) {
	memory := nvml.Memory{Total: 80}
	watcher := newNVMLWatcher(&fakeNVML{gpus: []*fakeGPU{
		{uuid: "GPU-lost", handleCode: nvml.ERROR_GPU_IS_LOST},
		{uuid: "GPU-denied", handleCode: nvml.ERROR_NO_PERMISSION},
		{uuid: "GPU-healthy", memory: memory},
		{uuid: "GPU-parent", slots: []*fakeGPU{{uuid: "MIG-healthy", memory: memory}}},
	}})
	for _, usage := range watcher.sampleDevices([]string{"GPU-healthy", "MIG-healthy"}) {
		if usage.LostReason != "" || usage.TotalBytes != 80 {
			t.Errorf("got %+v, want a healthy device with 80 bytes", usage)
		}
	}
}

func TestWatcherListsMPSClients(t *testing.T) {
	watcher := newNVMLWatcher(&fakeNVML{gpus: []*fakeGPU{{
		uuid:             "GPU-a",
		computeProcesses: []nvml.ProcessInfo{{Pid: 7, UsedGpuMemory: 30}},
		mpsClients:       []nvml.ProcessInfo{{Pid: 7, UsedGpuMemory: 30}, {Pid: 8, UsedGpuMemory: 500}},
	}}})
	got := watcher.sampleDevices([]string{"GPU-a"})[0].Processes
	if want := []ProcessUsage{{7, 30}, {8, 500}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestWatcherHandlesMissingDriverAndEventSupport(t *testing.T) {
	gpu := &fakeGPU{uuid: "GPU-a", memory: nvml.Memory{Total: 80}}
	library := &fakeNVML{
		gpus:           []*fakeGPU{gpu},
		initCode:       nvml.ERROR_DRIVER_NOT_LOADED,
		eventsDisabled: true,
	}
	watcher := newNVMLWatcher(library)
	if usages := watcher.sampleDevices([]string{gpu.uuid}); usages != nil {
		t.Errorf("with no driver, got %+v", usages)
	}
	library.initCode = nvml.SUCCESS
	if usages := watcher.sampleDevices([]string{gpu.uuid}); usages[0].TotalBytes != 80 || gpu.eventSet != nil {
		t.Errorf("with no events, got %+v and the event set %v", usages, gpu.eventSet)
	}
}
