package probe

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/gpurun/gpurun/internal/device/backend"
)

// A CallerEnvironment is the part of the probing process's environment that Host.BuildMask needs. It is recorded
// regardless of which backends were probed.
type CallerEnvironment struct {
	// Masks maps each device-list variable that was set, even to "", to its value.
	Masks map[string]string
	// AMDGPUCount is the number of GPUs that remain visible to HIP after ROCR_VISIBLE_DEVICES is applied.
	AMDGPUCount int
}

// lookupHIPMask returns the device list that HIP applies: HIP_VISIBLE_DEVICES if set, otherwise CUDA_VISIBLE_DEVICES.
func (c CallerEnvironment) lookupHIPMask() (deviceList string, isSet bool) {
	if deviceList, isSet := c.Masks[backend.HIPVisibleDevices]; isSet {
		return deviceList, true
	}
	deviceList, isSet = c.Masks[backend.CUDAVisibleDevices]
	return deviceList, isSet
}

func (p *Prober) describeCaller() CallerEnvironment {
	caller := CallerEnvironment{Masks: map[string]string{}}
	for _, variable := range backend.ListMaskVariables() {
		if value, isSet := p.lookupEnv(variable); isSet && backend.IsDeviceList(variable) {
			caller.Masks[variable] = value
		}
	}
	// Opening a render node resumes its GPU, which a run that does not use that GPU must avoid. Overcounting is
	// harmless, because an invalid index only terminates HIP's list.
	gpus, _ := p.listKFDGPUs(checkExists)
	caller.AMDGPUCount = len(filterByROCRMask(gpus, caller.Masks))
	return caller
}

func filterByROCRMask(gpus []Device, masks map[string]string) []Device {
	if mask, isSet := masks[backend.ROCRVisibleDevices]; isSet {
		return selectByMask(gpus, mask, stopAtDuplicate)
	}
	return gpus
}

// A duplicatePolicy is a driver's behavior when its mask lists a device twice.
type duplicatePolicy int

const (
	stopAtDuplicate duplicatePolicy = iota
	skipDuplicate
)

// selectByMask returns the devices that mask, a list of indexes and IDs, selects before its first invalid entry. It
// sets CallerEntry on each device where that field is empty.
func selectByMask(devices []Device, mask string, policy duplicatePolicy) []Device {
	var selectedDevices []Device
	for entry := range strings.SplitSeq(mask, ",") {
		entry = strings.TrimSpace(entry)
		index, err := strconv.Atoi(entry)
		if err != nil {
			index = slices.IndexFunc(devices, func(d Device) bool { return strings.EqualFold(d.ID, entry) })
		}
		if index < 0 || index >= len(devices) {
			break
		}
		device := devices[index]
		if containsDevice(selectedDevices, device) {
			if policy == stopAtDuplicate {
				break
			}
			continue
		}
		device.CallerEntry = cmp.Or(device.CallerEntry, entry)
		selectedDevices = append(selectedDevices, device)
	}
	return selectedDevices
}

func containsDevice(devices []Device, device Device) bool {
	return slices.ContainsFunc(devices, func(d Device) bool { return d.ID == device.ID })
}

// filterByInheritedMasks removes from result the devices that the caller's CUDA or ROCm mask hides. It is for backends
// whose drivers may ignore those masks.
func (p *Prober) filterByInheritedMasks(ctx context.Context, result backendResult) backendResult {
	if !slices.ContainsFunc(result.Devices, func(d Device) bool { return d.PCI != "" }) {
		return result
	}
	maskedAddresses := p.probeROCm(ctx).MaskedAddresses
	if _, isSet := p.lookupEnv(backend.CUDAVisibleDevices); isSet {
		maskedAddresses = append(maskedAddresses, p.probeCUDA(ctx).MaskedAddresses...)
	}
	isMasked := func(d Device) bool { return slices.Contains(maskedAddresses, d.ResourceID()) }
	result.Devices = slices.DeleteFunc(result.Devices, isMasked)
	if len(result.Devices) == 0 {
		return newAbsentResult("an inherited device mask hides every device", "")
	}
	return result
}
