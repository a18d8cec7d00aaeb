package catalog

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/gpurun/gpurun/internal/base/digest"
	"github.com/gpurun/gpurun/internal/base/environ"
	"github.com/gpurun/gpurun/internal/base/parallel"
	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/gotool/cgodeps"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/pipeline/project"
	"github.com/gpurun/gpurun/internal/pipeline/target"
)

// A Checkout is a project's source tree and the go command that lists it. It implements target.Source.
type Checkout struct {
	Project *project.Project
	Config  *config.Config
	// GoTool has an empty Path on a host without the go command.
	GoTool gocmd.Tool
	// Settings are the go command's settings in the caller's environment.
	Settings gocmd.Settings
	// Args is the command line, with the package patterns.
	Args    gocmd.Args
	Scanner *cgodeps.Scanner

	// getInitialListings returns the package listings for the first target, resolved without probing.
	getInitialListings func() []*gocmd.Listing

	// lastCatalog is the most recent catalog, and uneditedPackages are its packages that InvalidateEdited found
	// unchanged.
	lastCatalog      *Catalog
	uneditedPackages map[targetPackage]*Package
	// hasListError means that go list reported an error, which an edit to any part of a file may fix.
	hasListError atomic.Bool

	settingsCache parallel.Memo[string, gocmd.Settings]
	// stepMatcherCache is keyed by the index in Config.Steps.
	stepMatcherCache  parallel.Memo[int, gocmd.PackageMatcher]
	listingCache      parallel.Memo[string, *gocmd.Listing]
	moduleCache       parallel.Memo[moduleKey, gocmd.Module]
	fingerprintCache  parallel.Memo[fingerprintKey, packageFingerprint]
	targetAccessCache parallel.Memo[string, targetAccess]
	unloggedReadCache parallel.Memo[*gocmd.Package, UnloggedReads]
	// targetNameReadCache is keyed by source file path.
	targetNameReadCache parallel.Memo[string, bool]
}

type targetPackage struct {
	targetName    string
	listedPackage *gocmd.Package
}

// ListCandidates implements target.Source.
func (c *Checkout) ListCandidates() (allTargets []config.Target, defaultSelection config.Selection) {
	return c.Config.Targets, c.Config.DefaultTargets
}

// LookupPrebuilt implements target.Source. It returns nil, since a checkout has no compiled binaries.
func (c *Checkout) LookupPrebuilt(string) (*target.Prebuilt, error) { return nil, nil }

// ListConstraintTags implements target.Source.
func (c *Checkout) ListConstraintTags() []string { return c.Project.ScanSources().Tags }

// ReadGoSettings implements target.Source.
func (c *Checkout) ReadGoSettings(ctx context.Context, env environ.Variables) (gocmd.Settings, error) {
	if env == nil || c.Settings == nil {
		return c.Settings, nil
	}
	tool := c.newGoTool(env, &project.Query{Dir: c.Project.WorkDir})
	key := digest.HashStrings(tool.Env...)
	return c.settingsCache.TryGet(key, func() (gocmd.Settings, error) { return tool.ReadSettings(ctx) })
}

// PrepareListing sets the target whose imports FindBackendUsage reads, and returns a function that starts go list for
// that target in the background. Calling it before the probe saves time, since the listing is nearly always reused.
func (c *Checkout) PrepareListing(
	ctx context.Context, getFirstTarget func() (*target.Target, error),
) (startListing func()) {
	c.getInitialListings = sync.OnceValue(func() []*gocmd.Listing {
		t, err := getFirstTarget()
		if err != nil || c.Settings == nil {
			return nil
		}
		var listings []*gocmd.Listing
		for _, query := range c.Project.RoutePatterns(c.Args.Patterns()) {
			// ReadCatalog gets the same error and reports it.
			if listing, err := c.listPackages(ctx, t, query, t.Tags); err == nil {
				listings = append(listings, listing)
			}
		}
		return listings
	})
	return func() { go c.getInitialListings() }
}

// FindBackendUsage implements target.Source. PrepareListing must have been called.
func (c *Checkout) FindBackendUsage(context.Context) project.BackendUsage {
	usage := project.BackendUsage{}
	usage.Merge(c.Project.ScanSources().Usage)
	for _, listing := range c.getInitialListings() {
		usage.Merge(project.FindImportedUsage(listing))
	}
	return usage
}

type moduleKey struct{ dir, path string }

// LookupModuleVersion implements target.Source.
func (c *Checkout) LookupModuleVersion(ctx context.Context, path string) (string, bool) {
	return c.lookupModuleVersionInDir(ctx, c.Project.WorkDir, path)
}

func (c *Checkout) lookupModuleVersionInDir(ctx context.Context, dir, path string) (string, bool) {
	module := c.moduleCache.Get(moduleKey{dir, path}, func() gocmd.Module {
		tool := c.GoTool
		tool.Dir = dir
		if modules, _ := tool.ListModules(ctx, path); len(modules) == 1 {
			return modules[0]
		}
		return gocmd.Module{}
	})
	return module.Version, module.Version != "" || module.Main
}

// newGoTool returns the go command for the packages of query. It may modify env.
func (c *Checkout) newGoTool(env environ.Variables, query *project.Query) gocmd.Tool {
	if query.IsStandalone {
		env["GOWORK"] = "off"
	}
	// A target's PATH may resolve to a different go command than the caller's.
	path, _ := env.LookPath("go")
	return gocmd.Tool{Path: cmp.Or(path, c.GoTool.Path), Dir: query.Dir, Env: env.ListEntries()}
}

func (c *Checkout) listPackages(
	ctx context.Context, t *target.Target, q *project.Query, tags []string,
) (*gocmd.Listing, error) {
	tool := c.newGoTool(t.MakeGoEnv(), q)
	key := digest.HashStrings(slices.Concat([]string{q.Dir}, q.Patterns, t.Args.FormatLoadFlags(tags), tool.Env)...)
	return c.listingCache.TryGet(key, func() (*gocmd.Listing, error) {
		listing, err := tool.ListPackages(ctx, t.Args, tags, q.Patterns)
		hasError := func(pkg *gocmd.Package) bool { return pkg.Error != nil }
		if err != nil || slices.ContainsFunc(listing.Packages, hasError) {
			c.hasListError.Store(true)
		}
		return listing, err
	})
}

// InvalidateEdited prepares c for another ReadCatalog, after edits that changed no package's file list or imports. It
// retains the cached go list output, and reports whether that output is safe to reuse.
func (c *Checkout) InvalidateEdited(scanner *cgodeps.Scanner) bool {
	c.Scanner = scanner
	editedPaths := c.Project.Files.InvalidateEdited()
	hasEditedFile := func(pkg *gocmd.Package) bool {
		return slices.ContainsFunc(editedPaths, func(path string) bool {
			name, isInPackageDir := strings.CutPrefix(path, pkg.Dir+string(filepath.Separator))
			return isInPackageDir && slices.Contains(listSourceFiles(pkg), filepath.ToSlash(name))
		})
	}
	c.uneditedPackages = map[targetPackage]*Package{}
	for name, packages := range c.lastCatalog.Packages {
		for _, pkg := range packages {
			// The native inputs of a cgo package are always rescanned.
			if !pkg.BuildSpec.UsesCgo() && !slices.ContainsFunc(pkg.BuildSpec.Dependencies, hasEditedFile) {
				c.uneditedPackages[targetPackage{name, pkg.BuildSpec.ListedPackage}] = pkg
			}
		}
	}
	c.fingerprintCache.Clear()
	c.targetAccessCache.Clear()
	c.unloggedReadCache.Clear()
	c.targetNameReadCache.Clear()
	return !c.hasListError.Load()
}
