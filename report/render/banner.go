package render

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/fatih/color"

	"github.com/gpurun/gpurun/internal/base/bytesize"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/textfmt"
	"github.com/gpurun/gpurun/internal/device/backend"
	"github.com/gpurun/gpurun/report"
)

// WriteBanner writes the selected targets with their devices, and the other targets with the reason for each.
func (r *View) WriteBanner(w io.Writer) {
	nameWidth := 0
	for _, target := range r.Targets {
		nameWidth = max(nameWidth, len(target.Name))
	}
	// Selected targets are listed first.
	var selectedLines, unselectedLines, unusedNames []string
	for _, target := range r.Targets {
		name := fmt.Sprintf(" %-*s  ", nameWidth, target.Name)
		reason := textfmt.SanitizeLine(target.Reason, textfmt.MaxReasonWidth)
		switch {
		case target.IsMissing:
			selectedLines = append(selectedLines, color.RedString("✖")+name+"unavailable: "+reason)
			if target.Fix != "" {
				indent := strings.Repeat(" ", 1+len(name))
				fix := textfmt.SanitizeLine(target.Fix, textfmt.MaxReasonWidth)
				selectedLines = append(selectedLines, indent+"fix: "+fix)
			}
		case target.IsDropped:
			unselectedLines = append(unselectedLines, color.YellowString("○%sunavailable: %s", name, reason))
		case target.IsSelected:
			selectedLines = append(selectedLines,
				color.GreenString("●")+name+r.describeHardware(target)+formatTagsFlag(target))
		case target.IsUsed || target.Name == "cuda" || target.Name != target.Backend:
			unselectedLines = append(unselectedLines, textfmt.FormatFaint("○"+name+reason))
		default:
			unusedNames = append(unusedNames, target.Name)
		}
	}
	if len(unusedNames) > 0 {
		unselectedLines = append(unselectedLines,
			textfmt.FormatFaint("○ "+strings.Join(unusedNames, ", ")+": not used by this project"))
	}
	lines := slices.Concat(selectedLines, unselectedLines, []string{""})
	_, _ = fmt.Fprintln(w, strings.Join(lines, "\n"))
}

func formatTagsFlag(target report.Target) string {
	if len(target.Tags) == 0 {
		return ""
	}
	tags := textfmt.SanitizeLine(strings.Join(target.Tags, ","), textfmt.MaxReasonWidth)
	return textfmt.FormatFaint("  -tags " + tags)
}

// describeHardware describes the devices of target and the backends that it hides.
func (r *View) describeHardware(target report.Target) string {
	hiddenBackends := textfmt.SanitizeLine(strings.Join(target.HiddenBackends, ", "), textfmt.MaxReasonWidth)
	isMacOS := func(host report.Host) bool { return host.Capabilities["os"] == "darwin" }
	switch {
	case target.IsSimulator:
		return "simulator of " + textfmt.SanitizeLine(target.Backend, 20) + ", no device"
	case target.Backend != "cpu" && hiddenBackends != "":
		return r.describeDevices(target.Devices) + ", hiding " + hiddenBackends
	case target.Backend != "cpu":
		return r.describeDevices(target.Devices)
	case target.IsAutomatic && hiddenBackends == "":
		return "no device hidden"
	case hiddenBackends != "" && len(target.HiddenBackends) < len(backend.ListMaskable()):
		return "devices hidden (" + hiddenBackends + ")"
	case slices.ContainsFunc(r.Hosts, isMacOS):
		return "devices hidden, except Metal's"
	}
	return "devices hidden"
}

// describeDevices counts the devices in ids by model, as in "2 × NVIDIA L4 (22.5GiB)".
func (r *View) describeDevices(ids []string) string {
	var models []string
	counts := map[string]int{}
	seenDevices := map[deviceKey]bool{} // Shards that ran on one host list the same devices.
	for _, host := range r.Hosts {
		for _, device := range host.Devices {
			key := deviceKey{host: host.Name, id: device.ID}
			if seenDevices[key] || !slices.Contains(ids, device.ID) {
				continue
			}
			seenDevices[key] = true
			model := describeDevice(device)
			models = lists.AppendUnique(models, model)
			counts[model]++
		}
	}
	for i, model := range models {
		if counts[model] > 1 {
			models[i] = fmt.Sprint(counts[model], " × ", model)
		}
	}
	return strings.Join(models, ", ")
}

func describeDevice(device report.Device) string {
	name := textfmt.SanitizeLine(device.Name, 60)
	switch {
	case device.IsSoftware:
		return name + " (software)"
	case device.MemoryBytes > 0:
		return fmt.Sprintf("%s (%s)", name, bytesize.Format(device.MemoryBytes))
	}
	return name
}
