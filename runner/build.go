package runner

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/gpurun/gpurun/internal/base/atomicfile"
	"github.com/gpurun/gpurun/internal/pipeline/build"
	"github.com/gpurun/gpurun/internal/pipeline/bundle"
	"github.com/gpurun/gpurun/internal/pipeline/execute"
	"github.com/gpurun/gpurun/internal/pipeline/plan"
	"github.com/gpurun/gpurun/internal/pipeline/reporter"
	"github.com/gpurun/gpurun/internal/pipeline/target"
)

// A BuildStatus is the result of building one package for one target.
type BuildStatus int

// The build statuses.
const (
	Built BuildStatus = iota
	// SkippedByRule means that the rules, or a failed setup step, exclude the package from the build.
	SkippedByRule
	// ToolkitMissing means that the package links the library of the target's backend, which this host does not have.
	ToolkitMissing
	BuildFailed
	// SetupFailed is the status of a failed setup step, whose BuildResult names the step instead of a package.
	SetupFailed
)

// A BuildResult is the outcome of Session.Build for one package on one target.
type BuildResult struct {
	Target, Package string
	Status          BuildStatus
	// Detail is the reason that the package was not built, or the output of the compiler, the linker or vet.
	Detail string
	// AllowFailure is copied from the target's config.
	AllowFailure bool
}

// IsFatal reports whether the package could not be built for a target that does not allow failures.
func (c BuildResult) IsFatal() bool {
	return !c.AllowFailure && c.Status != Built && c.Status != SkippedByRule
}

// Build compiles and vets the packages of planned. If bundlePath is set, no result is fatal and no target is missing,
// it writes a bundle to bundlePath.
func (s *Session) Build(ctx context.Context, planned *PlannedRun, bundlePath string) ([]BuildResult, error) {
	workspace, err := s.openWorkspace(planned)
	if err != nil {
		return nil, err
	}
	workspace.onBuildWarning = func(warning execute.BuildWarning) {
		s.notices.sendNotice(reporter.FormatBuildWarning(warning))
	}
	defer s.closeWorkspace(ctx, workspace)
	results, err := s.supplyInPhases(ctx, workspace, planned.Plan)
	if err != nil {
		return nil, err
	}

	var successfulResults []build.Result
	resultByUnit := map[*plan.Unit]build.Result{}
	for _, result := range results {
		if result.Status == build.Built {
			successfulResults = append(successfulResults, result)
		}
		for _, u := range result.Build.Units {
			resultByUnit[u] = result
		}
	}
	var buildResults []BuildResult
	for _, step := range planned.failedSteps {
		spec, _ := s.Config.LookupTarget(step.Target)
		buildResults = append(buildResults, BuildResult{
			Target: step.Target, Package: "setup step " + step.Name, Status: SetupFailed,
			Detail: step.Failure.Reason + "\n" + step.Failure.Output, AllowFailure: spec.AllowFailure,
		})
	}
	for _, u := range planned.Plan.Units {
		buildResults = append(buildResults, newBuildResult(u, resultByUnit[u]))
	}
	isIncomplete := slices.ContainsFunc(buildResults, BuildResult.IsFatal) ||
		slices.ContainsFunc(planned.Plan.Targets, (*target.Target).IsMissing)
	if bundlePath == "" || isIncomplete {
		return buildResults, joinSetupErrors(s.closeSetup())
	}
	contents := bundle.Contents{
		Version: s.options.Version, Checkout: s.checkout, Catalog: planned.catalog,
		Targets: target.FilterActive(planned.Plan.Targets), BuildResults: successfulResults,
		SetupResults: s.setup.results, GetOutputContentPath: s.setup.runner.GetContentPath,
	}
	err = atomicfile.WriteFile(bundlePath, func(w io.Writer) error { return bundle.Write(ctx, w, contents) })
	if err != nil {
		return buildResults, fmt.Errorf("writing %s: %w", bundlePath, err)
	}
	return buildResults, joinSetupErrors(s.closeSetup())
}

func newBuildResult(u *plan.Unit, result build.Result) BuildResult {
	buildResult := BuildResult{Target: u.Target.Name, Package: u.Package.Path, AllowFailure: u.Target.Spec.AllowFailure}
	switch {
	case u.FailedStep != "":
		buildResult.Status = SkippedByRule
		buildResult.Detail = "setup step " + u.FailedStep + " failed"
	case !u.NeedsBuild:
		buildResult.Status = SkippedByRule
		buildResult.Detail = u.Skip.String()
		if len(u.Tests) > 0 {
			buildResult.Detail = cmp.Or(buildResult.Detail, u.Tests[0].Skip.String())
		}
	case result.Status == build.Built:
	case u.Package.IsBackendLibraryMissing:
		buildResult.Status = ToolkitMissing
		buildResult.Detail = u.Package.UnlinkableReason
	default:
		buildResult.Status = BuildFailed
		buildResult.Detail = result.ErrorOutput
	}
	return buildResult
}
