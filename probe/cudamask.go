package probe

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/device/backend"
	"github.com/gpurun/gpurun/internal/device/nvidia"
)

// usesPCIOrder reports whether the caller's CUDA_DEVICE_ORDER makes CUDA number GPUs in the same order as NVML.
func (p *Prober) usesPCIOrder() bool { return p.getenv(cudaOrderVariable) == cudaPCIOrder }

// CUDA documents the meaning of an index only under this setting. By default the fastest GPU is first and the order of
// the others is unspecified.
const (
	cudaOrderVariable = "CUDA_DEVICE_ORDER"
	cudaPCIOrder      = "PCI_BUS_ID"
)

// orderUnmaskedGPUs returns gpus with CUDA's default device first, for a caller that has no mask. It sets each
// callerEntry to the GPU's index, unless CUDA's indexes may differ from NVML's.
func orderUnmaskedGPUs(
	gpus []indexedGPU, isCUDAOrder bool, queryVisibleDevices func() nvidia.VisibleDevices,
) []indexedGPU {
	gpus = slices.Clone(gpus)
	if !slices.ContainsFunc(gpus, func(gpu indexedGPU) bool { return gpu.IsMIGEnabled || gpu.ErrorMessage != "" }) {
		for i := range gpus {
			gpus[i].callerEntry = strconv.Itoa(gpus[i].index)
			gpus[i].needsPCIOrder = !isCUDAOrder
		}
	}
	if isCUDAOrder || !hasMixedModels(gpus) {
		return gpus
	}
	uuids := queryVisibleDevices().UUIDs
	return lists.MoveMatchesToFront(gpus, func(gpu indexedGPU) bool {
		return len(uuids) > 0 && len(matchBareUUID(uuids[0], []indexedGPU{gpu})) > 0
	})
}

// matchBareUUID is matchUUID for a uuid in libcuda's format, which has no GPU- or MIG- prefix.
func matchBareUUID(uuid string, gpus []indexedGPU) []indexedGPU {
	return slices.Concat(matchUUID("GPU-"+uuid, gpus), matchUUID("MIG-"+uuid, gpus), matchUUID(uuid, gpus))
}

// documentedMaskPattern matches the masks whose semantics NVIDIA documents: only indexes, or only UUIDs.
var documentedMaskPattern = regexp.MustCompile(`^(|-?\d+(,-?\d+)*|(GPU|MIG)-[0-9a-f-]+(,(GPU|MIG)-[0-9a-f-]+)*)$`)

// applyCUDAMask filters gpus as CUDA would, because NVML ignores the mask. It calls queryVisibleDevices only if mask is
// ambiguous. isCUDAOrder reports that gpus is already in CUDA's order.
func applyCUDAMask(
	mask string, gpus []indexedGPU, isCUDAOrder bool, queryVisibleDevices func() nvidia.VisibleDevices,
) (visibleGPUs []indexedGPU, warnings []string) {
	visibleGPUs, hasDuplicate := parseCUDAMask(mask, gpus)
	// CUDA orders GPUs of different models fastest first, so only libcuda can resolve the indexes.
	isOrderAmbiguous := len(visibleGPUs) > 0 && !isUUID(mask) && !isCUDAOrder && hasMixedModels(gpus)
	if !isOrderAmbiguous && !hasDuplicate && documentedMaskPattern.MatchString(mask) {
		return visibleGPUs, nil
	}
	cudaDevices := queryVisibleDevices()
	if !cudaDevices.IsValid && isOrderAmbiguous {
		const warning = backend.CUDAVisibleDevices + " was read in PCI order, which CUDA may not use for " +
			"GPUs of different models; list them by UUID, or set CUDA_DEVICE_ORDER=PCI_BUS_ID"
		return visibleGPUs, []string{warning}
	}
	if !cudaDevices.IsValid {
		return visibleGPUs, nil
	}
	var reportedGPUs []indexedGPU
	for _, uuid := range cudaDevices.UUIDs {
		reportedGPUs = append(reportedGPUs, matchBareUUID(uuid, gpus)...)
	}
	// CUDA reports the GPUs in mask order, unless it omitted some.
	if len(reportedGPUs) == len(visibleGPUs) {
		for i := range reportedGPUs {
			reportedGPUs[i].callerEntry = visibleGPUs[i].callerEntry
		}
	}
	return reportedGPUs, nil
}

// hasMixedModels reports whether an accessible GPU differs from gpus[0] in name or compute capability.
func hasMixedModels(gpus []indexedGPU) bool {
	return slices.ContainsFunc(gpus, func(gpu indexedGPU) bool {
		firstGPU := gpus[0]
		if gpu.ErrorMessage != "" || firstGPU.ErrorMessage != "" {
			return false
		}
		return gpu.Name != firstGPU.Name || gpu.ComputeCapability != firstGPU.ComputeCapability
	})
}

// isUUID reports whether CUDA parses entry as a UUID. It parses a UUID without a prefix as a number.
func isUUID(entry string) bool {
	return strings.HasPrefix(entry, "GPU-") || strings.HasPrefix(entry, "MIG-")
}

var leadingNumberPattern = regexp.MustCompile(`^\+?\d+`)

// parseCUDAMask returns the GPUs that mask selects before its first invalid entry, each with callerEntry set. The first
// entry determines whether all entries are UUIDs or indexes, an index may have trailing text, and a duplicate GPU makes
// the result empty. NVIDIA does not document these three rules; they follow PyTorch's model of the driver.
func parseCUDAMask(mask string, gpus []indexedGPU) (visibleGPUs []indexedGPU, hasDuplicate bool) {
	for entry := range strings.SplitSeq(mask, ",") {
		entry = strings.TrimSpace(entry)
		var matches []indexedGPU
		index, err := strconv.Atoi(leadingNumberPattern.FindString(entry))
		switch usesUUIDs := isUUID(strings.TrimSpace(mask)); {
		case usesUUIDs && isUUID(entry):
			matches = matchUUID(entry, gpus)
		case !usesUUIDs && err == nil && index < len(gpus):
			matches = gpus[index : index+1]
		}
		if len(matches) != 1 {
			break
		}
		if slices.ContainsFunc(visibleGPUs, matches[0].isSameDevice) {
			return nil, true
		}
		gpu := matches[0]
		gpu.callerEntry = entry
		visibleGPUs = append(visibleGPUs, gpu)
	}
	return visibleGPUs, false
}

// isSameDevice reports whether gpu and other have the same index and the same MIG instances.
func (gpu indexedGPU) isSameDevice(other indexedGPU) bool {
	hasSameUUID := func(a, b nvidia.GPU) bool { return a.UUID == b.UUID }
	return gpu.index == other.index && slices.EqualFunc(gpu.Instances, other.Instances, hasSameUUID)
}

// matchUUID returns the GPUs and MIG instances whose UUID starts with prefix. A MIG instance is returned as its parent
// GPU, with only that instance in Instances.
func matchUUID(prefix string, gpus []indexedGPU) []indexedGPU {
	var matches []indexedGPU
	for _, gpu := range gpus {
		if strings.HasPrefix(gpu.UUID, prefix) {
			matches = append(matches, gpu)
		}
		for _, instance := range gpu.Instances {
			if strings.HasPrefix(instance.UUID, prefix) {
				parentGPU := gpu
				parentGPU.Instances = []nvidia.GPU{instance}
				matches = append(matches, parentGPU)
			}
		}
	}
	return matches
}
