package probe

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/device/backend"
)

// A View specifies which devices are visible to one process.
type View struct {
	// Devices are the visible devices, with the default device first. All belong to one backend. The slice may be
	// empty.
	Devices []Device
	// IsExact reports that a rule requested exactly these devices.
	IsExact bool
	// HiddenBackends names the backends whose devices must not be visible.
	HiddenBackends []string
}

// A Mask is the set of changes to the caller's environment that gives a process a View.
type Mask struct {
	SetVariables   map[string]string
	UnsetVariables []string
	// DeviceIDs has the ID of each of View.Devices, as numbered inside the process.
	DeviceIDs []string
}

// FilterUsableDevices returns the devices that one process can use together with devices[0]. All of devices must belong
// to one backend.
func FilterUsableDevices(devices []Device) []Device {
	if len(devices) == 0 {
		return nil
	}
	// Most drivers expose either one MIG instance or only whole GPUs to a process. A process locks every visible TPU
	// chip, even one that it does not use.
	if firstDevice := devices[0]; firstDevice.isMIGInstance() || firstDevice.Backend == backend.TPU {
		return []Device{firstDevice}
	}
	return slices.DeleteFunc(slices.Clone(devices), Device.isMIGInstance)
}

// BuildMask returns the changes to the caller's environment that give a process view. emptyDir must be the path of an
// empty directory. BuildMask reads only h and its arguments.
func (h *Host) BuildMask(view View, emptyDir string) Mask {
	m := maskBuilder{host: h, emptyDir: emptyDir, mask: Mask{SetVariables: map[string]string{}}}
	m.mask.DeviceIDs = lists.Map(view.Devices, func(device Device) string { return device.ID })
	viewBackend := ""
	if len(view.Devices) > 0 {
		viewBackend = view.Devices[0].Backend
		switch {
		case view.IsExact:
			m.setDeviceList(view.Devices, listMaskEntries(view.Devices))
		case !h.matchesCallerDevices(view.Devices):
			m.setDeviceListByIndex(view.Devices)
		}
	}
	for _, row := range backend.ListAll() {
		if row.Name != viewBackend && slices.Contains(view.HiddenBackends, row.Name) {
			m.hideBackend(row)
		}
	}
	switch viewBackend {
	case backend.OpenCL:
		m.selectOpenCLDevices(view)
	case backend.Vulkan:
		m.selectVulkanDevice(view)
	}
	m.preserveHIPVisibility()
	return m.mask
}

// matchesCallerDevices reports whether the caller's environment is guaranteed to expose exactly devices, in that order,
// for their backend.
func (h *Host) matchesCallerDevices(devices []Device) bool {
	name := devices[0].Backend
	hasSameID := func(a, b Device) bool { return a.ID == b.ID }
	return h.LookupBackend(name).MatchesCallerOrder && slices.EqualFunc(devices, h.ListDevices(name), hasSameID)
}

// A maskBuilder builds one Mask.
type maskBuilder struct {
	host     *Host
	emptyDir string
	mask     Mask
}

// setDeviceList sets the mask of the backend of devices to entries, which identify devices among all of the host's
// devices. It is a no-op for a backend that has no device list.
func (m *maskBuilder) setDeviceList(devices []Device, entries []string) {
	name := devices[0].Backend
	listVariables := backend.Lookup(name).Mask.DeviceLists
	if len(listVariables) == 0 {
		return
	}
	m.mask.SetVariables[listVariables[0]] = strings.Join(entries, ",")
	// Each later variable indexes into the devices that the first one selects.
	for _, variable := range listVariables[1:] {
		m.mask.SetVariables[variable] = formatIndexRange(len(devices))
	}
	if name == backend.TPU && len(devices) < len(m.host.ListDevices(name)) {
		m.setTPUBounds(len(devices))
	}
}

// setDeviceListByIndex identifies devices by CallerEntry (the caller's own mask entry, or an index) where possible,
// because code under test often parses the mask as integers.
func (m *maskBuilder) setDeviceListByIndex(devices []Device) {
	entries := lists.Map(devices, func(device Device) string { return device.CallerEntry })
	if slices.Contains(entries, "") {
		entries = listMaskEntries(devices)
	} else if devices[0].needsPCIOrder {
		m.mask.SetVariables[cudaOrderVariable] = cudaPCIOrder
	}
	m.setDeviceList(devices, entries)
}

// setTPUBounds sets the topology variables that libtpu needs to use a subset of chipCount chips.
func (m *maskBuilder) setTPUBounds(chipCount int) {
	switch chipCount {
	case 1:
		m.mask.SetVariables[backend.TPUChipsPerHostBounds] = "1,1,1"
	case 2:
		m.mask.SetVariables[backend.TPUChipsPerHostBounds] = "1,2,1"
	default:
		return
	}
	m.mask.SetVariables[backend.TPUHostBounds] = "1,1,1"
}

// hideBackend hides all devices of hiddenBackend, to the extent that its mask variables allow.
func (m *maskBuilder) hideBackend(hiddenBackend backend.Backend) {
	for _, variable := range hiddenBackend.Mask.DeviceLists {
		m.mask.SetVariables[variable] = m.formatEmptyDeviceList()
	}
	for _, variable := range hiddenBackend.Mask.DriverDirectories {
		m.mask.SetVariables[variable] = m.emptyDir
	}
	for _, variable := range hiddenBackend.Mask.DriverManifests {
		m.mask.SetVariables[variable] = os.DevNull
	}
	m.mask.UnsetVariables = append(m.mask.UnsetVariables, hiddenBackend.Mask.ExtraDrivers...)
}

// formatEmptyDeviceList returns a device list that selects no device. Windows treats an empty variable as unset, so
// there the list is an invalid index.
func (m *maskBuilder) formatEmptyDeviceList() string {
	if m.host.OS == "windows" {
		return "-1"
	}
	return ""
}

// preserveHIPVisibility prevents a change to CUDA_VISIBLE_DEVICES from affecting AMD GPUs. HIP falls back to that
// variable when HIP_VISIBLE_DEVICES is unset, so the latter is set to the caller's visible devices.
func (m *maskBuilder) preserveHIPVisibility() {
	caller := m.host.Caller
	_, setsCUDAMask := m.mask.SetVariables[backend.CUDAVisibleDevices]
	_, setsHIPMask := m.mask.SetVariables[backend.HIPVisibleDevices]
	_, hasInheritedHIPMask := caller.Masks[backend.HIPVisibleDevices]
	if !setsCUDAMask || setsHIPMask || hasInheritedHIPMask || caller.AMDGPUCount == 0 {
		return
	}
	deviceList, hasMask := caller.lookupHIPMask()
	if !hasMask {
		deviceList = formatIndexRange(caller.AMDGPUCount)
	} else if deviceList == "" {
		deviceList = m.formatEmptyDeviceList()
	}
	m.mask.SetVariables[backend.HIPVisibleDevices] = deviceList
}

func listMaskEntries(devices []Device) []string {
	return lists.Map(devices, func(device Device) string { return device.MaskEntry })
}

// formatIndexRange returns the indexes below count as a list: "0,1,2" if count is 3.
func formatIndexRange(count int) string {
	indexes := make([]string, count)
	for i := range indexes {
		indexes[i] = strconv.Itoa(i)
	}
	return strings.Join(indexes, ",")
}
