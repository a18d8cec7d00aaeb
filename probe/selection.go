package probe

// This file implements device selection for OpenCL and Vulkan, which have no device list variable. Their device IDs
// follow the enumeration order inside a process, so a selection also changes Mask.DeviceIDs.

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/parallel"
	"github.com/gpurun/gpurun/internal/device/backend"
)

// A vulkanSelection is a set of environment variables that is verified to make a Vulkan device the first one.
type vulkanSelection struct {
	variables map[string]string
	// visibleDevices are the devices that a process enumerates under variables.
	visibleDevices []Device
}

// A selectionKey requests that deviceID be the first device or, if hidesOthers is true, the only one.
type selectionKey struct {
	deviceID    string
	hidesOthers bool
}

// buildVulkanSelectionVariables returns the selection variables of the Vulkan loader and of Mesa's device-select layer.
// Which of them take effect depends on the installed versions.
func buildVulkanSelectionVariables(device Device, hidesOthers bool) map[string]string {
	vendorID, modelID, _ := strings.Cut(device.ModelID, ":")
	variables := map[string]string{"VK_LOADER_DEVICE_SELECT": "0x" + vendorID + ":0x" + modelID}
	if device.PCI == "" {
		variables["MESA_VK_DEVICE_SELECT"] = device.ModelID
	} else {
		// Only DRI_PRIME distinguishes two GPUs of the same model.
		variables["DRI_PRIME"] = "pci-" + strings.NewReplacer(":", "_", ".", "_").Replace(device.PCI)
	}
	if hidesOthers {
		variables["VK_LOADER_VENDOR_ID_FILTER"] = "0x" + vendorID
		variables["VK_LOADER_DEVICE_ID_FILTER"] = "0x" + modelID
		variables["MESA_VK_DEVICE_SELECT_FORCE_DEFAULT_DEVICE"] = "1"
	}
	return variables
}

// ProbeDeviceSelection determines how a process can be directed to each of devices, and records that in host for
// Host.BuildMask. devices must be devices of one backend of host. It does no work if devices contains only the
// backend's default device.
func (p *Prober) ProbeDeviceSelection(ctx context.Context, host *Host, devices []Device) {
	if len(devices) == 0 {
		return
	}
	isDefault := devices[0].ID == host.ListDevices(devices[0].Backend)[0].ID && !host.ignoresInheritedMask(devices[0])
	if len(devices) == 1 && isDefault {
		return
	}
	deviceBackend := backend.Lookup(devices[0].Backend)
	p.AddBackends(ctx, host, deviceBackend.Mask.MaskBackends)
	if deviceBackend.Name != backend.Vulkan {
		return
	}
	var keys []selectionKey
	devicesByID := map[string]Device{}
	for _, device := range devices {
		devicesByID[device.ID] = device
		keys = append(keys, selectionKey{deviceID: device.ID}, selectionKey{deviceID: device.ID, hidesOthers: true})
	}
	hostDevices := host.ListDevices(deviceBackend.Name)
	selections := parallel.Map(keys, func(key selectionKey) *vulkanSelection {
		return p.verifyVulkanSelection(ctx, devicesByID[key.deviceID], key, hostDevices)
	})
	if host.vulkanSelections == nil {
		host.vulkanSelections = map[selectionKey]*vulkanSelection{}
	}
	for i, key := range keys {
		host.vulkanSelections[key] = selections[i]
	}
}

// verifyVulkanSelection returns nil if the selection variables are ineffective on this host, or unnecessary.
func (p *Prober) verifyVulkanSelection(
	ctx context.Context, device Device, key selectionKey, hostDevices []Device,
) *vulkanSelection {
	isAmbiguous := len(lists.Filter(hostDevices, device.hasSameNameAndAddress)) > 1
	if isAmbiguous || !key.hidesOthers && hostDevices[0].ID == device.ID {
		return nil
	}
	variables := buildVulkanSelectionVariables(device, key.hidesOthers)
	for name := range variables {
		if _, isInherited := p.lookupEnv(name); isInherited {
			return nil
		}
	}
	req := request{Kind: requestVulkan, LoaderPaths: p.listVulkanLoaders(), Variables: variables}
	resp, err := p.callHelper(ctx, req)
	visibleDevices := resp.Result.Devices
	if err != nil || len(visibleDevices) == 0 || !device.hasSameNameAndAddress(visibleDevices[0]) {
		return nil
	}
	return &vulkanSelection{variables: variables, visibleDevices: visibleDevices}
}

// hasSameNameAndAddress reports whether d and other, from two Vulkan enumerations, may be the same device.
func (d Device) hasSameNameAndAddress(other Device) bool {
	return d.Name == other.Name && d.PCI == other.PCI
}

// selectVulkanDevice makes view.Devices[0] the first device. It hides the other devices only if view has one device,
// and either view.IsExact is true or the process might prefer a device of higher rank.
func (m *maskBuilder) selectVulkanDevice(view View) {
	firstDevice := view.Devices[0]
	hasHigherRank := func(d Device) bool { return d.Rank() > firstDevice.Rank() }
	hasHigherRankedDevice := slices.ContainsFunc(m.host.ListDevices(firstDevice.Backend), hasHigherRank)
	hidesOthers := len(view.Devices) == 1 && (view.IsExact || hasHigherRankedDevice)
	selection := m.host.vulkanSelections[selectionKey{deviceID: firstDevice.ID, hidesOthers: hidesOthers}]
	if selection == nil {
		return
	}
	maps.Copy(m.mask.SetVariables, selection.variables)
	for i, device := range view.Devices {
		if visibleDevice, found := lists.Find(selection.visibleDevices, device.hasSameNameAndAddress); found {
			m.mask.DeviceIDs[i] = visibleDevice.ID
		}
	}
}

// selectOpenCLDevices sets the CUDA or ROCm mask that the OpenCL driver of view.Devices[0] applies.
func (m *maskBuilder) selectOpenCLDevices(view View) {
	platformID := parseOpenCLPlatformID(view.Devices[0])
	isOnPlatform := func(d Device) bool { return parseOpenCLPlatformID(d) == platformID }
	requestedDevices := lists.Filter(view.Devices, isOnPlatform)
	hasSameID := func(a, b Device) bool { return a.ID == b.ID }
	hostDevices := lists.Filter(m.host.ListDevices(view.Devices[0].Backend), isOnPlatform)
	if slices.EqualFunc(requestedDevices, hostDevices, hasSameID) && !m.host.ignoresInheritedMask(requestedDevices[0]) {
		return
	}
	var vendorDevices []Device
	for _, device := range requestedDevices {
		isVendorDevice := func(d Device) bool {
			return d.Backend == device.MaskBackend && d.ResourceID() == device.ResourceID()
		}
		vendorDevice, found := lists.Find(m.host.Devices, isVendorDevice)
		if !found {
			return
		}
		vendorDevices = append(vendorDevices, vendorDevice)
	}
	m.setDeviceListByIndex(vendorDevices)
	if vendorDevices[0].Backend == backend.ROCm {
		// AMD's OpenCL driver applies this list after ROCR_VISIBLE_DEVICES, so its indexes are now stale.
		m.mask.UnsetVariables = append(m.mask.UnsetVariables, "GPU_DEVICE_ORDINAL")
	}
	for i, device := range view.Devices {
		if index := slices.IndexFunc(requestedDevices, func(d Device) bool { return d.ID == device.ID }); index >= 0 {
			m.mask.DeviceIDs[i] = fmt.Sprint(platformID, ":", index)
		}
	}
}

// ignoresInheritedMask reports whether the driver of device enumerates GPUs that the caller has hidden. AMD's OpenCL
// driver applies ROCR_VISIBLE_DEVICES but not HIP_VISIBLE_DEVICES.
func (h *Host) ignoresInheritedMask(device Device) bool {
	_, hasHIPMask := h.Caller.lookupHIPMask()
	return hasHIPMask && device.MaskBackend == backend.ROCm
}

// parseOpenCLPlatformID returns the platform prefix of device.ID: "opencl:1" for "opencl:1:0".
func parseOpenCLPlatformID(device Device) string {
	platformID, _, _ := strings.CutLast(device.ID, ":")
	return platformID
}
