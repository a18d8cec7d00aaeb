//go:build linux && cgo

package nvidia

import (
	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// A fakeNVML is an nvmlLibrary that reports gpus. Its error codes default to nvml.SUCCESS.
type fakeNVML struct {
	gpus           []*fakeGPU
	initCode       nvml.Return
	countCode      nvml.Return
	eventsDisabled bool
	events         fakeEventSet
}

func (f *fakeNVML) Init() nvml.Return                  { return f.initCode }
func (f *fakeNVML) DeviceGetCount() (int, nvml.Return) { return len(f.gpus), f.countCode }

func (f *fakeNVML) SystemGetDriverVersion() (string, nvml.Return)  { return "580.65", nvml.SUCCESS }
func (f *fakeNVML) SystemGetCudaDriverVersion() (int, nvml.Return) { return 13020, nvml.SUCCESS }

func (f *fakeNVML) EventSetCreate() (nvml.EventSet, nvml.Return) {
	if f.eventsDisabled {
		return nil, nvml.ERROR_FUNCTION_NOT_FOUND
	}
	return &f.events, nvml.SUCCESS
}

func (f *fakeNVML) DeviceGetHandleByIndex(index int) (nvml.Device, nvml.Return) {
	return f.gpus[index], f.gpus[index].handleCode
}

//nolint:staticcheck // The name is go-nvml's.
func (f *fakeNVML) DeviceGetHandleByPciBusId(address string) (nvml.Device, nvml.Return) {
	for _, gpu := range f.gpus {
		if formatPCIAddress(0, gpu.bus, 0) == address {
			return gpu, gpu.handleCode
		}
	}
	return nil, nvml.ERROR_NOT_FOUND
}

// fakeEventSet is a queue of Xid events.
type fakeEventSet struct {
	nvml.EventSet
	queue []nvml.EventData
}

func (e *fakeEventSet) Wait(uint32) (nvml.EventData, nvml.Return) {
	if len(e.queue) == 0 {
		return nvml.EventData{}, nvml.ERROR_TIMEOUT
	}
	event := e.queue[0]
	e.queue = e.queue[1:]
	return event, nvml.SUCCESS
}

// A fakeGPU is a GPU or a MIG instance. Calling an unimplemented method panics.
type fakeGPU struct {
	nvml.Device

	uuid              string
	bus               uint32
	memory            nvml.Memory
	mode              nvml.ComputeMode
	slots             []*fakeGPU // for MIG; an empty slot is nil
	computeProcesses  []nvml.ProcessInfo
	graphicsProcesses []nvml.ProcessInfo
	mpsClients        []nvml.ProcessInfo
	instanceID        int
	handleCode        nvml.Return
	memoryCode        nvml.Return
	eventSet          *fakeEventSet
}

func (g *fakeGPU) GetUUID() (string, nvml.Return)                    { return g.uuid, nvml.SUCCESS }
func (g *fakeGPU) GetName() (string, nvml.Return)                    { return "Fake", nvml.SUCCESS }
func (g *fakeGPU) GetMemoryInfo() (nvml.Memory, nvml.Return)         { return g.memory, g.memoryCode }
func (g *fakeGPU) GetCudaComputeCapability() (int, int, nvml.Return) { return 9, 0, nvml.SUCCESS }
func (g *fakeGPU) GetComputeMode() (nvml.ComputeMode, nvml.Return)   { return g.mode, nvml.SUCCESS }
func (g *fakeGPU) GetMaxMigDeviceCount() (int, nvml.Return)          { return len(g.slots), nvml.SUCCESS }

//nolint:staticcheck // The name is go-nvml's.
func (g *fakeGPU) GetGpuInstanceId() (int, nvml.Return) { return g.instanceID, nvml.SUCCESS }

func (g *fakeGPU) GetPciInfo() (nvml.PciInfo, nvml.Return) {
	return nvml.PciInfo{Bus: g.bus}, nvml.SUCCESS
}

func (g *fakeGPU) GetComputeRunningProcesses() ([]nvml.ProcessInfo, nvml.Return) {
	return g.computeProcesses, nvml.SUCCESS
}

func (g *fakeGPU) GetMPSComputeRunningProcesses() ([]nvml.ProcessInfo, nvml.Return) {
	return g.mpsClients, nvml.SUCCESS
}

func (g *fakeGPU) GetGraphicsRunningProcesses() ([]nvml.ProcessInfo, nvml.Return) {
	return g.graphicsProcesses, nvml.SUCCESS
}

func (g *fakeGPU) GetMigMode() (currentMode, pendingMode int, code nvml.Return) {
	if g.slots == nil {
		return 0, 0, nvml.ERROR_NOT_SUPPORTED
	}
	return nvml.DEVICE_MIG_ENABLE, nvml.DEVICE_MIG_ENABLE, nvml.SUCCESS
}

func (g *fakeGPU) GetMigDeviceHandleByIndex(slot int) (nvml.Device, nvml.Return) {
	if g.slots[slot] == nil {
		return nil, nvml.ERROR_NOT_FOUND
	}
	return g.slots[slot], nvml.SUCCESS
}

func (g *fakeGPU) RegisterEvents(_ uint64, events nvml.EventSet) nvml.Return {
	g.eventSet = events.(*fakeEventSet)
	return nvml.SUCCESS
}

// raiseXid queues an Xid event for the registered event set, if there is one.
func (g *fakeGPU) raiseXid(xid uint64, gpuInstanceID uint32) {
	if g.eventSet != nil {
		event := nvml.EventData{Device: g, EventData: xid, GpuInstanceId: gpuInstanceID}
		g.eventSet.queue = append(g.eventSet.queue, event)
	}
}
