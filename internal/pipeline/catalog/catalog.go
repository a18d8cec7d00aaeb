// Package catalog lists each target's packages and their tests, and determines the inputs of each test binary. It runs
// no test code, since listing a binary's tests would run its init functions and TestMain.
package catalog

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/config/expr"
	"github.com/gpurun/gpurun/internal/gotool/cgodeps"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/gotool/testsource"
	"github.com/gpurun/gpurun/internal/pipeline/project"
	"github.com/gpurun/gpurun/internal/pipeline/target"
	"github.com/gpurun/gpurun/report"
)

// A Catalog lists the packages of every active target.
type Catalog struct {
	// Packages maps each target name to its packages, in go list's order.
	Packages map[string][]*Package
	// Sources has every package that the patterns match, sorted by path. It is the same on every host.
	Sources []Source
	// MatchesPatterns reports whether the command-line patterns match importPath, which need not exist.
	MatchesPatterns func(importPath string) bool
	// UnbuiltTests maps each target name to the tests in files that its build constraints exclude.
	UnbuiltTests map[string][]report.ExcludedTest
	// Directives has the parsed rule for every directive in those packages.
	Directives Directives
	// UnmatchedRules has the file:line of each config rule that matches no test, on any target or platform.
	UnmatchedRules []string
	// Revision is a content digest of the source. It is set only if Request.NeedsRevision is true.
	Revision string
}

// CopyTargets replaces the packages of the targets in names with those in other, which was read from the same project
// with other generated files.
func (c *Catalog) CopyTargets(other *Catalog, names []string) {
	for _, name := range names {
		c.Packages[name], c.UnbuiltTests[name] = other.Packages[name], other.UnbuiltTests[name]
	}
	comparePaths := func(a, b Source) int { return cmp.Compare(a.Path, b.Path) }
	for _, source := range other.Sources {
		if index, found := slices.BinarySearchFunc(c.Sources, source, comparePaths); !found {
			c.Sources = slices.Insert(c.Sources, index, source)
		}
	}
	maps.Copy(c.Directives, other.Directives)
	c.UnmatchedRules = lists.Filter(c.UnmatchedRules, func(rule string) bool {
		return slices.Contains(other.UnmatchedRules, rule)
	})
}

// A Source is a package with all its tests, regardless of build constraints.
type Source struct {
	Path, Dir string
	// Pattern is Dir relative to the working directory, or "" if the package is outside the project.
	Pattern string
	Tests   []testsource.Func
}

// A Package is one package as built for one target.
type Package struct {
	Path, Dir string
	Tests     []testsource.Func
	// FileDirectives are the directives above the package clauses of the test files.
	FileDirectives []testsource.Directive
	HasTestFiles   bool
	HasTestMain    bool
	// UsesSeed means that the test binary imports gputest, so the run's seed can affect it.
	UsesSeed bool
	// MayCallAgree means that the package may call gputest.Agree. False positives are possible.
	MayCallAgree bool
	// DynamicCapabilities has the dynamic names, such as module.PATH, that the package's rules refer to.
	DynamicCapabilities expr.Capabilities

	// SetupSteps has the names of the setup steps that it needs on this target.
	SetupSteps []string

	// Backends are the backends whose libraries the package links.
	Backends []string
	// UnlinkableReason is the message for a package that links a backend's library in every build, on a host without
	// that library. It is "" for any other package.
	UnlinkableReason string
	// IsBackendLibraryMissing means that the library in UnlinkableReason belongs to the target's backend.
	IsBackendLibraryMissing bool
	// MissingDependencies lists the headers and libraries that the build does not find, except the project's own.
	MissingDependencies []cgodeps.MissingDependency

	// IgnoresTargetName means that neither the package nor its imports use gputest or a variable that identifies the
	// target.
	IgnoresTargetName bool
	// IsTargetIndependent means that no code in the test binary can distinguish one target from another.
	IsTargetIndependent bool
	// CodeDigest is equal for targets that select the same files for the package and its imports.
	CodeDigest string
	// BinaryKey is equal for targets that can share the test binary.
	BinaryKey string
	// ContentDigest changes with any input file of the build, and TestdataDigest with any testdata file.
	ContentDigest, TestdataDigest string

	// BuildSpec describes how to build the package. It is nil for a package from a bundle.
	BuildSpec *BuildSpec
}

// NewTestLookup returns a function that reports whether name is a top-level test of p.
func (p *Package) NewTestLookup() func(name string) bool {
	// The set is built lazily, since most jobs of a large plan are queued for a long time.
	testNames := sync.OnceValue(func() map[string]bool {
		testNames := make(map[string]bool, len(p.Tests))
		for _, test := range p.Tests {
			testNames[test.Name] = true
		}
		return testNames
	})
	return func(name string) bool { return testNames()[name] }
}

// A BuildSpec is the builder's input for one package.
type BuildSpec struct {
	Query         *project.Query
	ListedPackage *gocmd.Package
	// Dependencies is every package that is compiled into the test binary.
	Dependencies []*gocmd.Package
	Toolchain    cgodeps.Toolchain
	NativeInputs cgodeps.Inputs
}

// UsesCgo reports whether any dependency outside the standard library uses cgo.
func (r *BuildSpec) UsesCgo() bool {
	return slices.ContainsFunc(r.Dependencies, func(pkg *gocmd.Package) bool { return !pkg.Standard && pkg.UsesCgo() })
}

// A Request specifies the contents of a catalog.
type Request struct {
	// Targets are the active targets.
	Targets []*target.Target
	// ComparesTargets enables the detection of packages that can share a binary or a run between targets.
	ComparesTargets bool
	// BuildOnly means that no test will run on this host, so no driver is needed.
	BuildOnly bool
	// NeedsRevision requests Catalog.Revision.
	NeedsRevision bool
}

// An UnknownPackageError reports a pattern that matches no package.
type UnknownPackageError struct{ Pattern, Message string }

func (e *UnknownPackageError) Error() string { return e.Message }

// An UnknownFlagError reports a flag that neither go test nor any package defines.
type UnknownFlagError struct{ Flag string }

func (e *UnknownFlagError) Error() string { return "unknown flag " + e.Flag }

// Directives maps the file:line of each directive to its parsed rule.
type Directives map[string]config.Rule

// Add parses fileDirectives and the directives of tests, and stores the rules in d.
func (d Directives) Add(cfg *config.Config, fileDirectives []testsource.Directive, tests []testsource.Func) error {
	for _, directive := range collectDirectives(fileDirectives, tests) {
		if _, isParsed := d[directive.Source]; isParsed {
			continue
		}
		rule, err := cfg.ParseDirective(directive.Source, directive.Key, directive.Value, directive.Reason)
		if err != nil {
			return err
		}
		d[directive.Source] = rule
	}
	return nil
}

func collectDirectives(fileDirectives []testsource.Directive, tests []testsource.Func) []testsource.Directive {
	directives := slices.Clone(fileDirectives)
	for _, test := range tests {
		directives = append(directives, test.Directives...)
	}
	return directives
}

// A ModuleLookup finds the module path in the requirements of the module that contains pkg.
type ModuleLookup func(pkg *Package, path string) (version string, isPresent bool)

// ReadRules is the last step in building a catalog. It parses every directive, including those in files that no target
// builds, and resolves the dynamic names that rules refer to.
func (c *Catalog) ReadRules(
	ctx context.Context, cfg *config.Config, targets []*target.Target, lookupModule ModuleLookup,
) error {
	c.Directives = Directives{}
	for _, source := range c.Sources {
		if err := c.Directives.Add(cfg, nil, source.Tests); err != nil {
			return err
		}
	}
	var configRequirement expr.Expr
	for _, rule := range cfg.Rules {
		configRequirement = slices.Concat(
			configRequirement, rule.Requirement, rule.XFailCondition, target.CollectReferences(cfg, rule.Env))
	}
	for _, t := range targets {
		for _, pkg := range c.Packages[t.Name] {
			if err := c.Directives.Add(cfg, pkg.FileDirectives, pkg.Tests); err != nil {
				return err
			}
			requirement := slices.Clone(configRequirement)
			for _, directive := range collectDirectives(nil, pkg.Tests) {
				rule := c.Directives[directive.Source]
				requirement = append(append(requirement, rule.Requirement...), rule.XFailCondition...)
			}
			lookupInPackage := func(path string) (string, bool) { return lookupModule(pkg, path) }
			pkg.DynamicCapabilities = t.ResolveDynamicCapabilities(ctx, requirement, lookupInPackage)
		}
	}
	return nil
}
