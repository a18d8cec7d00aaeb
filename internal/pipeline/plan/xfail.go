package plan

// This file decides which failures are expected. A condition can depend on the device, so the lease is restricted to
// devices on which every condition has the same result. The decision then holds for each rerun and retry too.

import (
	"slices"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/config/expr"
	"github.com/gpurun/gpurun/probe"
)

// An xfailRule is a rule with the key xfail_if or, if condition is empty, with an xfail that matches the target.
type xfailRule struct {
	condition expr.Expr
	reason    string
}

// XFailSettings specify whether a test or subtest is expected to fail.
type XFailSettings struct {
	XFail bool
	// XFailReason has the reasons of the rules that set XFail.
	XFailReason string

	xfailRules []xfailRule
}

// evaluateRules sets XFail and XFailReason.
func (s *XFailSettings) evaluateRules(isSatisfied func(xfailRule) bool) {
	satisfiedRules := lists.Filter(s.xfailRules, isSatisfied)
	s.XFail = len(satisfiedRules) > 0
	s.XFailReason = joinReasons(lists.Map(satisfiedRules, func(rule xfailRule) string { return rule.reason }))
}

// formatXFailSettings lists the conditions in directive syntax, and then "xfail" if a failure is expected.
func (s XFailSettings) formatXFailSettings() []string {
	var settings []string
	for _, rule := range s.xfailRules {
		if len(rule.condition) > 0 {
			settings = append(settings, "xfail_if "+rule.condition.String())
		}
	}
	if s.XFail {
		settings = append(settings, "xfail")
	}
	return settings
}

// resolveXFail evaluates the xfail rules of t and its subtests. t.Process must already have its devices.
func (t *Test) resolveXFail(u *Unit) {
	allSettings := []*XFailSettings{&t.XFailSettings}
	for i := range t.Subtests {
		allSettings = append(allSettings, &t.Subtests[i].XFailSettings)
	}
	var rules []xfailRule
	for _, settings := range allSettings {
		rules = append(rules, settings.xfailRules...)
	}
	if len(rules) == 0 || t.Skip != nil {
		return
	}
	isSatisfiedOn := func(devices []probe.Device) func(xfailRule) bool {
		return func(rule xfailRule) bool {
			return len(u.Target.FindUnmetClauses(rule.condition, u.Package.DynamicCapabilities, devices)) == 0
		}
	}
	var visibleDevices []probe.Device
	if process := &t.Process; process.DeviceCount > 0 {
		process.restrictLease(func(device probe.Device) []bool {
			return lists.Map(rules, isSatisfiedOn(process.listVisibleDevices(device)))
		})
		visibleDevices = process.listVisibleDevices(process.ListLeasableDevices()[0])
	}
	for _, settings := range allSettings {
		settings.evaluateRules(isSatisfiedOn(visibleDevices))
	}
}

// listVisibleDevices returns devices with the capabilities of a process whose lease starts with leasedDevice: the first
// device and the count are exact.
func (s *ProcessSettings) listVisibleDevices(leasedDevice probe.Device) []probe.Device {
	// If two drivers list one GPU, its lease has the first of them.
	isSameResource := func(d probe.Device) bool { return d.ResourceID() == leasedDevice.ResourceID() }
	devices := lists.MoveMatchesToFront(s.EligibleDevices, isSameResource)
	if s.HasExactMask {
		return devices[:s.DeviceCount]
	}
	return probe.FilterUsableDevices(devices)
}

// restrictLease ensures that evaluateConditions has the same result for the first device of every possible lease as for
// the first leasable device.
func (s *ProcessSettings) restrictLease(evaluateConditions func(probe.Device) []bool) {
	devices := s.ListLeasableDevices()
	expectedResults := evaluateConditions(devices[0])
	equivalentDevices := lists.Filter(devices, func(d probe.Device) bool {
		return slices.Equal(evaluateConditions(d), expectedResults)
	})
	switch {
	case len(equivalentDevices) == len(devices):
	case len(equivalentDevices) >= s.DeviceCount:
		s.PreferredDevices = equivalentDevices
	default:
		// A lease lists its devices in order, so this one starts with devices[0].
		s.PreferredDevices = devices[:s.DeviceCount]
	}
}
