package target

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gpurun/gpurun/internal/base/environ"
	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/config/expr"
	"github.com/gpurun/gpurun/probe"
)

// collectCapabilities returns the capabilities of a process to which devices are visible. Device capabilities are those
// of devices[0], the process's default device.
func (t *Target) collectCapabilities(devices []probe.Device) expr.Capabilities {
	capabilities := expr.Capabilities{}
	maps.Copy(capabilities, t.Capabilities)
	if len(devices) == 0 {
		return capabilities
	}
	maps.Copy(capabilities, devices[0].Capabilities)
	capabilities["devices"] = strconv.Itoa(len(devices))
	if devices[0].IsSoftware {
		capabilities["software"] = ""
	} else {
		capabilities["gpu"] = ""
	}
	return capabilities
}

// collectAllCapabilities adds t.DynamicCapabilities and dynamicCapabilities to the result of collectCapabilities.
func (t *Target) collectAllCapabilities(
	dynamicCapabilities expr.Capabilities, devices []probe.Device,
) expr.Capabilities {
	capabilities := t.collectCapabilities(devices)
	maps.Copy(capabilities, t.DynamicCapabilities)
	maps.Copy(capabilities, dynamicCapabilities)
	return capabilities
}

type toolQuery struct {
	name         string
	needsVersion bool
}

type toolInfo struct {
	version   string
	isPresent bool
}

// ResolveDynamicCapabilities looks up the dynamic names in requirement, such as tool.NAME. That may run programs, so it
// is done before planning, which has no side effects.
func (t *Target) ResolveDynamicCapabilities(
	ctx context.Context, requirement expr.Expr, lookupModule func(string) (string, bool),
) expr.Capabilities {
	lookupTool := func(name string, needsVersion bool) (string, bool) {
		info := t.resolver.toolCache.Get(toolQuery{name, needsVersion}, func() toolInfo {
			version, isPresent := t.resolver.hostResolver.FindTool(ctx, name, needsVersion)
			return toolInfo{version, isPresent}
		})
		return info.version, info.isPresent
	}
	dynamicResolver := expr.Resolver{
		LookupVariable: t.lookupVariable,
		LookupTool:     lookupTool,
		LookupLibrary:  t.resolver.hostResolver.FindLibrary,
		LookupModule:   lookupModule,
	}
	return dynamicResolver.Resolve(requirement)
}

// CollectReferences returns a requirement with one comparison for each capability that variables refer to, so that
// resolving it yields their values.
func CollectReferences(cfg *config.Config, variables []config.Variable) expr.Expr {
	var requirement expr.Expr
	for _, variable := range variables {
		for _, reference := range variable.ListReferences() {
			if name, err := expr.CanonicalizeName(reference, cfg.ListCapabilityNames()); err == nil {
				requirement = append(requirement, expr.NewComparison(name, "==", ""))
			}
		}
	}
	return requirement
}

// lookupVariable returns the value of the variable name in the target's tests. For a self-referencing variable, as in
// PATH = "${env.PATH}:bin", it returns the caller's value.
func (t *Target) lookupVariable(name string) string {
	callerEnv := t.resolver.options.Env
	for _, variable := range slices.Backward(t.Spec.Env) {
		if variable.Name == name && !slices.Contains(variable.ListReferences(), "env."+name) {
			return variable.Expand(func(reference string) string {
				if variableName, isVariable := strings.CutPrefix(reference, "env."); isVariable {
					return callerEnv[environ.NormalizeName(variableName)]
				}
				return t.resolveReference(reference, Placement{})
			})
		}
	}
	if slices.Contains(t.Spec.UnsetVariables, name) {
		return ""
	}
	return callerEnv[environ.NormalizeName(name)]
}

// CanLoadLibrary reports whether the dynamic loader would find library, which is a name as in the linker's -l flag.
func (t *Target) CanLoadLibrary(library string) bool {
	_, isPresent := t.resolver.hostResolver.FindLibrary(library)
	return isPresent
}

// FindToolPath returns the path of the program name on PATH or in a toolkit, or "".
func (t *Target) FindToolPath(name string) string { return t.resolver.hostResolver.FindToolPath(name) }

// FindUnmetClauses returns the clauses of requirement that are false for a process to which devices are visible.
// dynamicCapabilities must be the result of ResolveDynamicCapabilities for requirement.
func (t *Target) FindUnmetClauses(
	requirement expr.Expr, dynamicCapabilities expr.Capabilities, devices []probe.Device,
) expr.Expr {
	if len(requirement) == 0 {
		return nil
	}
	return requirement.FindUnmetClauses(t.collectAllCapabilities(dynamicCapabilities, devices))
}

// A DeviceMatch describes a lease that satisfies a requirement, or else the unmet clauses of the closest candidate.
type DeviceMatch struct {
	// EligibleDevices are the devices that the lease may include, and DeviceCount is the size of the lease.
	EligibleDevices []probe.Device
	DeviceCount     int
	UnmetClauses    expr.Expr
}

// MatchDevices finds the smallest lease of at least requestedCount devices that satisfies requirement. If
// requestedCount is config.AllDevices, it finds the largest.
func (t *Target) MatchDevices(
	requirement expr.Expr, dynamicCapabilities expr.Capabilities, devices []probe.Device, requestedCount int,
) DeviceMatch {
	var leaseSizes []int
	for leaseSize := max(1, requestedCount); leaseSize <= len(devices); leaseSize++ {
		leaseSizes = append(leaseSizes, leaseSize)
	}
	if requestedCount == config.AllDevices {
		slices.Reverse(leaseSizes)
	}
	var fewestUnmetClauses expr.Expr
	for _, leaseSize := range leaseSizes {
		var eligibleDevices []probe.Device
		for _, device := range devices {
			leaseDevices := slices.Repeat([]probe.Device{device}, leaseSize)
			unmetClauses := t.FindUnmetClauses(requirement, dynamicCapabilities, leaseDevices)
			if len(unmetClauses) == 0 {
				eligibleDevices = append(eligibleDevices, device)
			} else if fewestUnmetClauses == nil || len(unmetClauses) < len(fewestUnmetClauses) {
				fewestUnmetClauses = unmetClauses
			}
		}
		if len(eligibleDevices) >= leaseSize {
			return DeviceMatch{EligibleDevices: eligibleDevices, DeviceCount: leaseSize}
		}
		if len(eligibleDevices) > 0 && requestedCount != config.AllDevices {
			// Some devices are eligible, so only the device count is insufficient.
			return DeviceMatch{UnmetClauses: RequireDeviceCount(leaseSize)}
		}
	}
	if fewestUnmetClauses == nil {
		return DeviceMatch{UnmetClauses: RequireDeviceCount(requestedCount)}
	}
	return DeviceMatch{UnmetClauses: fewestUnmetClauses}
}

// RequireDeviceCount returns the requirement "devices>=minCount".
func RequireDeviceCount(minCount int) expr.Expr {
	return expr.Expr{expr.NewComparison("devices", ">=", strconv.Itoa(minCount))}
}
