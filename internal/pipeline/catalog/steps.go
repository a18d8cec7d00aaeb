package catalog

// This file determines which setup steps a package or a command line needs.

import (
	"context"
	"slices"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/pipeline/project"
	"github.com/gpurun/gpurun/internal/pipeline/target"
)

// ListNeededSteps returns the setup steps that the command line's packages need on t. It can be called before the steps
// have generated any files.
func (c *Checkout) ListNeededSteps(ctx context.Context, t *target.Target) []config.Step {
	return lists.Filter(c.Config.Steps, func(step config.Step) bool {
		return step.AppliesTo(t.Spec) && (step.Packages == nil || c.usesStepPackages(ctx, t, step))
	})
}

// usesStepPackages reports whether the run tests or imports any of step.Packages on t.
func (c *Checkout) usesStepPackages(ctx context.Context, t *target.Target, step config.Step) bool {
	matchesStep := c.Config.CompilePackagePatterns(step.Packages)
	matchesDir := func(dir project.PackageDir) bool { return matchesStep(dir.ImportPath, dir.Dir) }
	// If the step has yet to generate its packages, it is unknown whether the command line matches them.
	if !slices.ContainsFunc(c.Project.Tree().Packages, matchesDir) ||
		slices.ContainsFunc(c.Project.ListMatchingDirs(c.Args.Patterns()), matchesDir) {
		return true
	}
	return slices.ContainsFunc(c.Project.RoutePatterns(c.Args.Patterns()), func(query *project.Query) bool {
		listing, err := c.listPackages(ctx, t, query, t.Tags)
		return err != nil || c.matchesAnyPackage(matchesStep, listing.Packages)
	})
}

func (c *Checkout) matchesAnyPackage(matches gocmd.PackageMatcher, packages []*gocmd.Package) bool {
	return slices.ContainsFunc(packages, func(pkg *gocmd.Package) bool {
		if pkg.Dir == "" {
			return matches(pkg.Path(), c.Project.ResolveImportPath(pkg.Path()))
		}
		return !pkg.Standard && matches(pkg.Path(), pkg.Dir)
	})
}

// listStepNames returns the names of the setup steps that the package of buildSpec or one of its imports needs.
func (r targetReader) listStepNames(buildSpec *BuildSpec) (names []string) {
	c := r.checkout
	for i, step := range c.Config.Steps {
		matchesStep := c.stepMatcherCache.Get(i, func() gocmd.PackageMatcher {
			return c.Config.CompilePackagePatterns(step.Packages)
		})
		if step.AppliesTo(r.target.Spec) && (matchesStep(buildSpec.ListedPackage.Path(), buildSpec.ListedPackage.Dir) ||
			c.matchesAnyPackage(matchesStep, buildSpec.Dependencies)) {
			names = append(names, step.Name)
		}
	}
	return names
}
