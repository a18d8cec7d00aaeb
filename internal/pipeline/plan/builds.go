package plan

import (
	"cmp"
	"slices"

	"github.com/gpurun/gpurun/internal/pipeline/catalog"
	"github.com/gpurun/gpurun/internal/pipeline/target"
)

// A Build is one package to compile, with one target's tags.
type Build struct {
	Target  *target.Target
	Package *catalog.Package
	// Units are the units that wait for this build. Several targets can share one binary.
	Units []*Unit
	// IsCoverageBaseline means that only the package's coverage blocks are needed, with zero counts, and no binary.
	// Without them, a package whose tests are all skipped would be missing from the coverage total.
	IsCoverageBaseline bool
}

// selectBuilderUnits maps each BinaryKey to the unit whose target builds that binary. The result must not depend on
// which units --changed omits, because the tags are embedded in the binary and --changed compares binaries.
func (p *Plan) selectBuilderUnits() map[string]*Unit {
	builderUnits := map[string]*Unit{}
	for _, u := range p.listUnitsCPUFirst() {
		if u.NeedsBuild && builderUnits[u.Package.BinaryKey] == nil {
			builderUnits[u.Package.BinaryKey] = u
		}
	}
	return builderUnits
}

func (p *Plan) addBuilds(o Options, builderUnits map[string]*Unit) {
	buildsByKey := map[string]*Build{}
	priorities := map[*Build]float64{}
	for _, u := range p.listUnitsCPUFirst() {
		if !u.NeedsBuild || u.Leader != nil {
			continue
		}
		build := buildsByKey[u.Package.BinaryKey]
		if build == nil {
			builderUnit := builderUnits[u.Package.BinaryKey]
			build = &Build{Target: builderUnit.Target, Package: builderUnit.Package}
			buildsByKey[u.Package.BinaryKey] = build
			p.Builds = append(p.Builds, build)
		}
		build.Units = append(build.Units, u)
		for _, job := range u.Jobs {
			priorities[build] = max(priorities[build], job.computeBuildPriority())
		}
	}
	slices.SortStableFunc(p.Builds, func(a, b *Build) int { return cmp.Compare(priorities[b], priorities[a]) })
	p.addCoverageBaselines(o)
}

// computeBuildPriority ranks device jobs above all other jobs, because devices are the scarce resource.
func (j *Job) computeBuildPriority() float64 {
	const devicePriorityOffset = 1e6
	if j.Process.DeviceCount > 0 {
		return j.Priority + devicePriorityOffset
	}
	return j.Priority
}

func (p *Plan) addCoverageBaselines(o Options) {
	if o.BuildOnly && !o.ForBundle {
		return
	}
	coveredDigests := map[string]bool{}
	for _, u := range p.Units {
		// Building a package that has no test files produces its coverage blocks.
		if u.Target.Args.IsCoverageEnabled() && (len(u.Jobs) > 0 || u.NeedsBuild && !u.Package.HasTestFiles) {
			coveredDigests[u.Package.CodeDigest] = true
		}
	}
	for _, u := range p.Units {
		needsBaseline := u.Target.Args.IsCoverageEnabled() && !u.IsBuildOnly && u.FailedStep == ""
		if needsBaseline && !coveredDigests[u.Package.CodeDigest] {
			p.Builds = append(p.Builds, &Build{Target: u.Target, Package: u.Package, IsCoverageBaseline: true})
			coveredDigests[u.Package.CodeDigest] = true
		}
	}
}
