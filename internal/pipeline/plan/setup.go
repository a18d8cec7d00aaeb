package plan

// This file applies the results of the setup steps, and divides a plan that cannot be executed all at once.

import (
	"cmp"
	"slices"

	"github.com/gpurun/gpurun/internal/base/digest"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/pipeline/target"
)

// SetupStatus is the result of one target's setup steps.
type SetupStatus struct {
	// Digests has, for the name of each step that succeeded, a digest of its command, inputs and outputs.
	Digests map[string]string
	// FailedStep is the name of the step that failed, or "". The steps after it have not run.
	FailedStep string
}

// applySetupStatus prevents the build of u if it needs a step that has not succeeded.
func (u *Unit) applySetupStatus(status SetupStatus) {
	stepDigests := lists.Map(u.Package.SetupSteps, func(name string) string { return status.Digests[name] })
	u.setupDigest = digest.HashStrings(stepDigests...)
	if status.FailedStep != "" && u.NeedsBuild && slices.Contains(stepDigests, "") {
		u.FailedStep, u.NeedsBuild = status.FailedStep, false
	}
}

// removeCompletedUnits removes the units that have the key of one of completedUnits.
func (p *Plan) removeCompletedUnits(completedUnits []*Unit) {
	isCompleted := map[string]bool{}
	for _, u := range completedUnits {
		isCompleted[u.Key()] = true
	}
	p.Units = slices.DeleteFunc(p.Units, func(u *Unit) bool { return isCompleted[u.Key()] })
}

// addCompletedUnits adds completedUnits, which have no entry in p.Builds.
func (p *Plan) addCompletedUnits(completedUnits []*Unit) {
	if len(completedUnits) == 0 {
		return
	}
	getTargetIndex := func(u *Unit) int {
		return slices.IndexFunc(p.Targets, func(t *target.Target) bool { return t.Name == u.Target.Name })
	}
	p.Units = append(p.Units, completedUnits...)
	slices.SortStableFunc(p.Units, func(a, b *Unit) int {
		return cmp.Or(cmp.Compare(getTargetIndex(a), getTargetIndex(b)), cmp.Compare(a.Package.Path, b.Package.Path))
	})
}

// Subset returns a copy of p with only the units for which isIncluded is true, and their builds. A unit that shares
// another's run is included with its Leader. includesBaseline selects coverage baselines by target, and may be nil
// for none.
func (p *Plan) Subset(isIncluded func(*Unit) bool, includesBaseline func(*target.Target) bool) *Plan {
	subset := *p
	subset.Units = lists.Filter(p.Units, func(u *Unit) bool { return isIncluded(cmp.Or(u.Leader, u)) })
	subset.Builds = nil
	for _, build := range p.Builds {
		buildCopy := *build
		buildCopy.Units = lists.Filter(build.Units, isIncluded)
		isIncludedBaseline := build.IsCoverageBaseline && includesBaseline != nil && includesBaseline(build.Target)
		if len(buildCopy.Units) > 0 || isIncludedBaseline {
			subset.Builds = append(subset.Builds, &buildCopy)
		}
	}
	return &subset
}
