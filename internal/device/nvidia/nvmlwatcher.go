//go:build linux && cgo

package nvidia

import (
	"math"
	"slices"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// An nvmlWatcher samples the state of devices. It keeps NVML initialized between samples, because an Xid event is
// delivered only to event sets that were registered before it occurred.
type nvmlWatcher struct {
	library nvmlLibrary
	started bool
	events  nvml.EventSet             // nil if the driver does not support events
	devices map[string]*watchedDevice // by UUID or PCI address
	// registeredGPUs are the GPUs whose Xid events are delivered to events.
	registeredGPUs []nvml.Device
}

// anyGPUInstance is NVML's GPU instance id for an event that is not attributable to one instance.
const anyGPUInstance = math.MaxUint32

// A watchedDevice is a whole GPU or a MIG instance.
type watchedDevice struct {
	handle nvml.Device
	// gpu is handle, or the parent of a MIG instance. NVML delivers events only through a whole GPU's handle.
	gpu nvml.Device
	// gpuInstanceID is anyGPUInstance for a whole GPU.
	gpuInstanceID uint32
	xids          []int
}

// isAffectedBy ignores the event's compute instance ID, because the compute instances of one GPU instance are leased as
// one resource.
func (d *watchedDevice) isAffectedBy(event nvml.EventData) bool {
	return event.Device == d.gpu && (event.GpuInstanceId == d.gpuInstanceID ||
		event.GpuInstanceId == anyGPUInstance || d.gpuInstanceID == anyGPUInstance)
}

func newNVMLWatcher(library nvmlLibrary) *nvmlWatcher {
	return &nvmlWatcher{library: library, devices: map[string]*watchedDevice{}}
}

// sampleDevices returns the Usage of each device in ids, or nil if NVML fails to initialize.
func (w *nvmlWatcher) sampleDevices(ids []string) []Usage {
	if !w.started {
		w.start()
	}
	if !w.started {
		return nil
	}
	w.collectXids()
	usages := make([]Usage, len(ids))
	for i, id := range ids {
		usages[i] = w.readUsage(id)
	}
	return usages
}

func (w *nvmlWatcher) start() {
	code := w.library.Init()
	w.started = code == nvml.SUCCESS
	if !w.started {
		return
	}
	events, code := w.library.EventSetCreate()
	if code == nvml.SUCCESS {
		w.events = events
	}
}

func (w *nvmlWatcher) collectXids() {
	if w.events == nil {
		return
	}
	// The limit bounds the duration of a sample when a failing GPU generates events continuously.
	const maxEventCount = 1000
	for range maxEventCount {
		event, code := w.events.Wait(0)
		if code != nvml.SUCCESS {
			return
		}
		for _, device := range w.devices {
			if device.isAffectedBy(event) {
				device.xids = append(device.xids, int(event.EventData))
			}
		}
	}
}

// watchDevice returns the device with the UUID or PCI address id. The first call registers for its Xid events.
func (w *nvmlWatcher) watchDevice(id string) (*watchedDevice, nvml.Return) {
	if device, found := w.devices[id]; found {
		return device, nvml.SUCCESS
	}
	findDevice := findByUUID
	if isPCIAddress := strings.Contains(id, ":"); isPCIAddress {
		findDevice = findByPCIAddress
	}
	device, code := findDevice(w.library, id)
	if code != nvml.SUCCESS {
		return nil, code
	}
	w.devices[id] = device
	if w.events != nil && !slices.Contains(w.registeredGPUs, device.gpu) {
		w.registeredGPUs = append(w.registeredGPUs, device.gpu)
		// A GPU that does not support events can still be sampled.
		_ = device.gpu.RegisterEvents(nvml.EventTypeXidCriticalError, w.events)
	}
	return device, nvml.SUCCESS
}

func findByPCIAddress(library nvmlLibrary, address string) (*watchedDevice, nvml.Return) {
	gpu, code := library.DeviceGetHandleByPciBusId(address)
	return &watchedDevice{handle: gpu, gpu: gpu, gpuInstanceID: anyGPUInstance}, code
}

// findByUUID searches the GPUs by index, because nvmlDeviceGetHandleByUUID fails for every UUID once any GPU is lost.
// If no accessible GPU has uuid, it returns the error code of a lost GPU, or ERROR_NOT_FOUND if none is lost.
func findByUUID(library nvmlLibrary, uuid string) (*watchedDevice, nvml.Return) {
	gpuCount, code := library.DeviceGetCount()
	if code != nvml.SUCCESS {
		return nil, code
	}
	failureCode := nvml.ERROR_NOT_FOUND
	for index := range gpuCount {
		var gpuUUID string
		gpu, code := library.DeviceGetHandleByIndex(index)
		if code == nvml.SUCCESS {
			gpuUUID, code = gpu.GetUUID()
		}
		switch {
		case isLostDuringRun(code):
			failureCode = code
		case code != nvml.SUCCESS:
		case gpuUUID == uuid:
			return &watchedDevice{handle: gpu, gpu: gpu, gpuInstanceID: anyGPUInstance}, nvml.SUCCESS
		default:
			if instance := findInstance(gpu, uuid); instance != nil {
				return instance, nvml.SUCCESS
			}
		}
	}
	return nil, failureCode
}

// findInstance returns the MIG instance of gpu that has uuid, or nil.
func findInstance(gpu nvml.Device, uuid string) *watchedDevice {
	for _, handle := range listInstanceHandles(gpu) {
		if instanceUUID, _ := handle.GetUUID(); instanceUUID != uuid {
			continue
		}
		instance := &watchedDevice{handle: handle, gpu: gpu, gpuInstanceID: anyGPUInstance}
		if id, code := handle.GetGpuInstanceId(); code == nvml.SUCCESS {
			instance.gpuInstanceID = uint32(id)
		}
		return instance
	}
	return nil
}

// isLostDuringRun includes ERROR_UNKNOWN, which a GPU that has fallen off the bus often returns.
func isLostDuringRun(code nvml.Return) bool { return isLost(code) || code == nvml.ERROR_UNKNOWN }

func (w *nvmlWatcher) readUsage(id string) Usage {
	usage := Usage{ID: id}
	device, code := w.watchDevice(id)
	if code == nvml.SUCCESS {
		usage.Xids = device.xids
		readProcesses(device.handle, &usage)
		code = readMemoryUsage(device.handle, &usage)
	}
	if isLostDuringRun(code) {
		usage.LostReason = describeNVMLError(code)
	}
	return usage
}

func readMemoryUsage(device nvml.Device, usage *Usage) nvml.Return {
	memory, code := device.GetMemoryInfo()
	if code == nvml.SUCCESS {
		usage.TotalBytes = int64(memory.Total)
		usage.FreeBytes = int64(memory.Free)
	}
	return code
}

// readProcesses merges the driver's three process lists: compute, MPS clients, and graphics (which includes Vulkan). A
// process may appear in several lists, each of which reports its total memory.
func readProcesses(device nvml.Device, usage *Usage) {
	computeProcesses, code := device.GetComputeRunningProcesses()
	usage.HasProcessList = code == nvml.SUCCESS
	mpsClients, _ := device.GetMPSComputeRunningProcesses()
	graphicsProcesses, _ := device.GetGraphicsRunningProcesses()
	for _, process := range slices.Concat(computeProcesses, mpsClients, graphicsProcesses) {
		pid := int(process.Pid)
		if !slices.ContainsFunc(usage.Processes, func(entry ProcessUsage) bool { return entry.PID == pid }) {
			// NVML encodes "not available" as the maximum uint64, which converts to -1.
			usedBytes := max(0, int64(process.UsedGpuMemory))
			usage.Processes = append(usage.Processes, ProcessUsage{PID: pid, Bytes: usedBytes})
		}
	}
}
