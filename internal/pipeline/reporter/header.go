package reporter

import (
	"maps"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/pipeline/catalog"
	"github.com/gpurun/gpurun/internal/pipeline/plan"
	"github.com/gpurun/gpurun/internal/pipeline/target"
	"github.com/gpurun/gpurun/probe"
	"github.com/gpurun/gpurun/report"
)

// A HeaderInput holds the inputs of NewHeader.
type HeaderInput struct {
	// Version is gpurun's version.
	Version    string
	StartTime  time.Time
	Host       *probe.Host
	Plan       *plan.Plan
	Sources    []catalog.Source
	IsStrict   bool
	Invocation Invocation
}

// NewHeader returns the initial report, which has the host, the targets and the packages but no results.
func NewHeader(input HeaderInput) *report.Report {
	host := report.Host{
		Name: input.Host.Name, Capabilities: input.Host.CollectCapabilities(), Devices: listDevices(input),
		StartTime: input.StartTime, Flags: input.Invocation.listRerunFlags(input.Plan.Targets),
		SelectionFlags: input.Invocation.Args.WithOnlyFlags("run", "bench").FormatFlags(), Shard: input.Plan.Shard,
	}
	header := &report.Report{
		Version: input.Version, StartTime: input.StartTime, IsStrict: input.IsStrict, Hosts: []report.Host{host},
		Packages: listPackages(input), ExcludedTests: input.Plan.ExcludedTests,
		UnselectedCount: input.Plan.UnselectedCount, ReferenceTarget: input.Plan.ReferenceTarget,
		Results: []*report.Result{},
	}
	for _, t := range input.Plan.Targets {
		entry := DescribeTarget(t, input.Plan.Targets)
		if t.SelectionReason == target.NotRequested || t.SelectionReason == target.ExcludedByName {
			// The target's availability is irrelevant, and its backend may not have been probed.
			entry.Reason = t.FormatSelectionReason()
			entry.Fix = ""
		}
		header.Targets = append(header.Targets, entry)
	}
	var notes []string
	for _, t := range target.FilterActive(input.Plan.Targets) {
		notes = append(notes, t.Warnings...)
	}
	header.Notes = lists.RemoveDuplicates(append(notes, lists.Map(input.Plan.Notes, plan.Note.String)...))
	return header
}

// DescribeTarget converts t, an element of allTargets, to its report representation.
func DescribeTarget(t *target.Target, allTargets []*target.Target) report.Target {
	entry := report.Target{
		Name: t.Name, Backend: t.Backend, IsSimulator: t.Spec.IsSimulator,
		IsAvailable: t.Unavailability == nil, IsSelected: t.IsSelected, IsMissing: t.IsMissing(),
		AllowFailure: t.Spec.AllowFailure,
		IsUsed:       t.Evidence.Exists() || t.IsOptional || t.SelectionReason == target.ExcludedByName,
		IsAutomatic:  t.IsAutomatic(), SelectionReason: t.FormatSelectionReason(), Tags: lists.SortUnique(t.Tags),
		Devices: t.DeviceIDs(),
	}
	if t.Unavailability != nil {
		entry.Reason = t.Unavailability.String()
		entry.Fix = t.Unavailability.Fix
		entry.IsDropped = t.Unavailability.Kind == target.DependencyMissing
	}
	if t.IsActive() {
		entry.HiddenBackends = t.ListHiddenBackends(allTargets)
	}
	return entry
}

// listDevices lists the devices that the run's jobs can lease.
func listDevices(input HeaderInput) []report.Device {
	devices := []report.Device{}
	for _, t := range target.FilterActive(input.Plan.Targets) {
		for _, d := range t.Devices {
			if slices.ContainsFunc(devices, func(entry report.Device) bool { return entry.ID == d.ID }) {
				continue
			}
			capabilities := map[string]string{}
			maps.Copy(capabilities, d.Capabilities)
			maps.Copy(capabilities, input.Host.LookupBackend(t.Backend).Capabilities)
			devices = append(devices, report.Device{
				ID: d.ID, Backend: d.Backend, Name: d.Name,
				MemoryBytes: d.MemoryBytes, IsSoftware: d.IsSoftware, Capabilities: capabilities,
			})
		}
	}
	return devices
}

func listPackages(input HeaderInput) []report.Package {
	usesSeed := map[string]bool{}
	for _, u := range input.Plan.Units {
		usesSeed[u.Package.Path] = usesSeed[u.Package.Path] || u.Package.UsesSeed
	}
	return lists.Map(input.Sources, func(source catalog.Source) report.Package {
		return report.Package{Path: source.Path, Dir: source.Pattern, UsesSeed: usesSeed[source.Path]}
	})
}
