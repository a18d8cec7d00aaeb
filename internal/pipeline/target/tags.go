package target

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/config/expr"
	"github.com/gpurun/gpurun/internal/device/backend"
	"github.com/gpurun/gpurun/probe"
)

// releaseSuffix follows a backend name to form the capability that a version tag such as cuda_12 is compared with.
const releaseSuffix = ".release"

// addCapabilityTags adds to t.Tags each of the project's capability tags that all of t.Devices satisfy.
func (t *Target) addCapabilityTags(listConstraintTags func() []string) {
	if !t.NeedsDevice() || t.Unavailability != nil {
		return
	}
	devices := t.Devices
	if len(devices) == 0 {
		// Without devices, as in a build-only run, a GPU with no specific capabilities is assumed.
		devices = []probe.Device{{}}
	}
	for _, tag := range listConstraintTags() {
		requirement := ParseCapabilityTag(tag, t.Backend)
		isUnsatisfied := func(d probe.Device) bool { return !t.isTagSatisfied(requirement, d) }
		if requirement == nil || slices.ContainsFunc(devices, isUnsatisfied) {
			continue
		}
		t.Tags = lists.SortUnique(t.Tags, []string{tag})
		if !t.isToolkitCapability(requirement.ListNames()[0]) {
			t.DeviceTags = append(t.DeviceTags, tag)
		}
	}
}

// isToolkitCapability reports whether name describes the build host, and so is valid wherever the binary runs.
func (t *Target) isToolkitCapability(name string) bool {
	return strings.HasSuffix(name, releaseSuffix) ||
		slices.ContainsFunc(t.resolver.host.Capabilities, func(c probe.Capability) bool { return c.Name == name })
}

// applyPrebuiltTags copies the tags of prebuiltConfig to t, and removes the devices that do not satisfy them.
func (t *Target) applyPrebuiltTags(prebuiltConfig *Prebuilt) {
	t.Tags = prebuiltConfig.Tags
	t.DeviceTags = prebuiltConfig.DeviceTags
	for _, tag := range prebuiltConfig.DeviceTags {
		requirement := ParseCapabilityTag(tag, t.Backend)
		matchingDevices := lists.Filter(t.Devices, func(d probe.Device) bool {
			return t.isTagSatisfied(requirement, d)
		})
		if len(t.Devices) > 0 && len(matchingDevices) == 0 {
			fix := "build it with --probe and this host's gpurun probe --format json"
			t.Unavailability = &Unavailability{Kind: BuiltForOtherDevices, Name: tag, Fix: fix}
		}
		t.Devices = matchingDevices
	}
}

func (t *Target) isTagSatisfied(requirement expr.Expr, device probe.Device) bool {
	capabilities := t.collectCapabilities([]probe.Device{device})
	// Code compiles against the toolkit version. Without a toolkit, the tag refers to the driver version.
	toolkitVersion := capabilities[t.Backend+".toolkit"]
	capabilities[t.Backend+releaseSuffix] = cmp.Or(toolkitVersion, capabilities[t.Backend+".version"])
	return len(requirement.FindUnmetClauses(capabilities)) == 0
}

// ParseCapabilityTag returns the requirement that a tag such as cuda_sm80 represents, or nil if tag is not a capability
// tag of backendName.
func ParseCapabilityTag(tag, backendName string) expr.Expr {
	name, hasBackendPrefix := strings.CutPrefix(tag, backendName+"_")
	// Every device has a vendor, so a tag such as cuda_vendor has a meaning of the project's own.
	if !hasBackendPrefix && tag != "gpu" || name == "vendor" {
		return nil
	}
	computeCapability, _ := strconv.Atoi(strings.TrimPrefix(name, "sm"))
	text := strings.ReplaceAll(name, "_", "-")
	switch {
	case backendName == backend.CUDA && strings.HasPrefix(name, "sm") && computeCapability > 0:
		text = fmt.Sprintf("cuda.cc>=%d.%d", computeCapability/10, computeCapability%10)
	case strings.HasPrefix(name, "gfx") && expr.IsBuiltIn(backendName+".gfx"):
		text = backendName + ".gfx==" + name
	case name != "" && name[0] >= '0' && name[0] <= '9':
		text = backendName + releaseSuffix + "==" + strings.ReplaceAll(name, "_", ".")
	case expr.IsBuiltIn(backendName + "." + name):
		text = backendName + "." + name
	}
	requirement, _ := expr.Parse(text, []string{backendName + releaseSuffix})
	return requirement
}
