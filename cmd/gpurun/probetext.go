package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fatih/color"

	"github.com/gpurun/gpurun/internal/base/bytesize"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/textfmt"
	"github.com/gpurun/gpurun/internal/config/expr"
	"github.com/gpurun/gpurun/probe"
	"github.com/gpurun/gpurun/report"
)

// A probeView selects the parts of a probe to print.
type probeView struct {
	// isSingleTarget omits the capabilities that the host lacks. showsAll includes every capability, even rarely used
	// ones.
	isSingleTarget, showsAll bool
}

func (v probeView) isVisible(capability probe.Capability, host *probe.Host) bool {
	isRelevantIfAbsent := !v.isSingleTarget &&
		(capability.Backend == "" || host.LookupBackend(capability.Backend).State != probe.Absent)
	return v.showsAll || !capability.IsVerboseOnly && (capability.IsPresent || isRelevantIfAbsent)
}

func (w lineWriter) writeProbe(probeData savedProbe, view probeView) {
	cpuName := textfmt.FormatFaint(textfmt.SanitizeText(probeData.CPUName))
	w.writeLine(textfmt.FormatBold("Host"), "  ", probeData.OS, "/", probeData.Arch, ", ",
		textfmt.FormatCount(probeData.CPUCount, "CPU"), "  ", cpuName)

	w.writeLine("\n", textfmt.FormatBold("Targets"))
	nameWidth := 0
	for _, t := range probeData.Targets {
		nameWidth = max(nameWidth, len(t.Name))
	}
	for _, t := range probeData.Targets {
		w.writeProbedTarget(probeData.Host, t, nameWidth, view)
	}

	if len(probeData.Toolkits) > 0 {
		w.writeLine("\n", textfmt.FormatBold("Toolkits"))
	}
	for _, toolkit := range probeData.Toolkits {
		w.writeToolkit(toolkit)
	}

	w.writeLine("\n", textfmt.FormatBold("Capabilities"))
	visibleCapabilities := lists.Filter(probeData.Capabilities, func(capability probe.Capability) bool {
		return view.isVisible(capability, probeData.Host)
	})
	for _, capability := range visibleCapabilities {
		if capability.IsPresent {
			path := textfmt.FormatFaint(textfmt.SanitizeText(capability.Path))
			detail := strings.TrimLeft(capability.Version+"  "+path, " ")
			w.writeLine("  ", color.GreenString("●"), formatCapabilityColumn(capability), detail)
		}
	}
	for _, capability := range visibleCapabilities {
		if !capability.IsPresent {
			detail := strings.TrimSuffix(capability.Evidence+"; "+capability.Fix, "; ")
			w.writeLine("  ", textfmt.FormatFaint("○"+formatCapabilityColumn(capability)+detail))
		}
	}
	if hiddenCount := len(probeData.Capabilities) - len(visibleCapabilities); hiddenCount > 0 {
		w.writeLine("  ", textfmt.FormatFaint(fmt.Sprintf("--all shows %d more", hiddenCount)))
	}
}

func formatCapabilityColumn(capability probe.Capability) string {
	return fmt.Sprintf(" %-18s ", capability.Name)
}

func (w lineWriter) writeProbedTarget(host *probe.Host, t report.Target, nameWidth int, view probeView) {
	backendInfo := host.LookupBackend(t.Backend)
	name := fmt.Sprintf(" %-*s  ", nameWidth, t.Name)
	switch {
	case t.IsAvailable:
		tags := cmp.Or(strings.Join(t.Tags, ","), `""`)
		w.writeLine("  ", color.GreenString("●"), name, "-tags ", tags, "  ",
			textfmt.FormatFaint(formatCapabilities(backendInfo.Capabilities)))
	case backendInfo.State == probe.Broken:
		w.writeLine("  ", color.RedString("✖"), name, color.RedString("broken: "), textfmt.SanitizeText(t.Reason))
	default:
		w.writeLine("  ", textfmt.FormatFaint("○"), name, textfmt.SanitizeText(t.Reason))
	}
	indent := strings.Repeat(" ", len("  x")+len(name))
	if t.Fix != "" {
		w.writeLine(indent, textfmt.FormatFaint("fix: "+t.Fix))
	}
	if t.IsAvailable || t.IsSelected {
		w.writeLine(indent, textfmt.FormatFaint(textfmt.SanitizeText(t.SelectionReason)))
	}
	// A variant of a backend uses a subset of its devices, which need not be listed twice.
	includesDevices := t.Name == t.Backend || view.isSingleTarget
	for _, device := range host.Devices {
		if includesDevices && slices.Contains(t.Devices, device.ID) {
			w.writeLine(indent, textfmt.SanitizeText(device.ID+"  "+describeDevice(device)))
			w.writeLine(indent, "  ", textfmt.FormatFaint(formatCapabilities(device.Capabilities)))
			for _, line := range view.formatExtensions(device.Capabilities) {
				w.writeLine(indent, "  ", textfmt.FormatFaint(line))
			}
		} else if t.Name == device.Backend && t.IsAvailable {
			description := textfmt.SanitizeText(device.ID + "  " + describeDevice(device))
			w.writeLine(indent, textfmt.FormatFaint(description+"; not used by this target"))
		}
	}
	if t.Name == t.Backend && t.IsAvailable {
		for _, warning := range backendInfo.Warnings {
			w.writeLine(indent, color.YellowString("warning: "), textfmt.SanitizeText(warning))
		}
	}
}

func (w lineWriter) writeToolkit(toolkit probe.Toolkit) {
	name := strings.TrimSpace(toolkit.Backend + " " + toolkit.Version)
	w.writeLine("  ", name, "  ", toolkit.Root, "  ",
		textfmt.FormatFaint(toolkit.Layout+" layout, found by "+toolkit.Evidence))
	w.writeLine("    headers: ", cmp.Or(toolkit.Header, color.YellowString("none")))
	w.writeLine("    link library: ", cmp.Or(toolkit.LinkLibrary, color.YellowString("none")))
	for _, warning := range toolkit.Warnings {
		w.writeLine("    ", color.YellowString("warning: "), warning)
	}
}

func describeDevice(device probe.Device) string {
	parts := []string{device.Name}
	if device.IsSoftware {
		parts = append(parts, "software")
	}
	if device.IsIntegrated {
		parts = append(parts, "integrated")
	}
	if device.MemoryBytes > 0 {
		parts = append(parts, bytesize.Format(device.MemoryBytes))
	} else {
		parts = append(parts, "memory unknown or shared with the host")
	}
	if device.IsExclusive() {
		parts = append(parts, device.ComputeMode)
	}
	return strings.Join(parts, ", ")
}

// formatExtensions returns the lines that list the extensions in capabilities. A Vulkan device has hundreds, so the
// list is truncated unless v.showsAll is true.
func (v probeView) formatExtensions(capabilities expr.Capabilities) []string {
	const namesPerLine, maxNameCount = 2, 12
	names := lists.Filter(slices.Sorted(maps.Keys(capabilities)), expr.IsExtensionName)
	visibleCount := len(names)
	if !v.showsAll {
		visibleCount = min(visibleCount, maxNameCount)
	}
	var lines []string
	for lineNames := range slices.Chunk(names[:visibleCount], namesPerLine) {
		lines = append(lines, strings.Join(lineNames, " "))
	}
	if hiddenCount := len(names) - visibleCount; hiddenCount > 0 {
		lines = append(lines, "--all shows "+textfmt.FormatCount(hiddenCount, "more extension"))
	}
	return lines
}

// formatCapabilities formats capabilities, except those that describeDevice and formatExtensions print.
func formatCapabilities(capabilities expr.Capabilities) string {
	capabilities = maps.Clone(capabilities)
	maps.DeleteFunc(capabilities, func(name, _ string) bool {
		return strings.HasSuffix(name, ".memory") || expr.IsExtensionName(name)
	})
	delete(capabilities, "integrated")
	delete(capabilities, "device.name")
	return strings.ReplaceAll(capabilities.Encode(nil), ",", " ")
}
