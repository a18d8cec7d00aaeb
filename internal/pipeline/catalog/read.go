package catalog

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/fsutil"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/parallel"
	"github.com/gpurun/gpurun/internal/base/suggest"
	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/gotool/testsource"
	"github.com/gpurun/gpurun/internal/pipeline/project"
	"github.com/gpurun/gpurun/internal/pipeline/target"
	"github.com/gpurun/gpurun/internal/testenv"
	"github.com/gpurun/gpurun/report"
)

const gputestPath = "github.com/gpurun/gpurun/gputest"

// A targetReader lists the packages of one target.
type targetReader struct {
	checkout *Checkout
	target   *target.Target
	files    *project.FileCache
	// comparesTargets and isBuildOnly are copied from the Request.
	comparesTargets, isBuildOnly bool
	hasMultipleTargets           bool
}

// A targetListing is the result of readPackages.
type targetListing struct {
	packages     []*Package
	unbuiltTests []report.ExcludedTest
	// matchedPatterns has the original command-line patterns that match at least one package.
	matchedPatterns []string
}

// ReadCatalog lists the packages that the command-line patterns match.
func (c *Checkout) ReadCatalog(ctx context.Context, request Request) (*Catalog, error) {
	// The file tree is needed below, and can be read concurrently with go list.
	go c.Project.Tree()
	listings, err := parallel.TryMap(request.Targets, func(t *target.Target) (targetListing, error) {
		overlay, err := project.ReadOverlay(t.Args.Get("overlay"), c.Project.WorkDir)
		if err != nil {
			return targetListing{}, err
		}
		r := targetReader{
			checkout: c, target: t, comparesTargets: request.ComparesTargets, isBuildOnly: request.BuildOnly,
		}
		r.hasMultipleTargets = len(request.Targets) > 1
		r.files = c.Project.Files.WithOverlay(overlay)
		return r.readPackages(ctx)
	})
	if err != nil {
		return nil, err
	}
	catalog := &Catalog{Packages: map[string][]*Package{}, UnbuiltTests: map[string][]report.ExcludedTest{}}
	c.lastCatalog = catalog
	var allPackages []*Package
	var matchedPatterns []string
	for i, t := range request.Targets {
		catalog.Packages[t.Name] = listings[i].packages
		catalog.UnbuiltTests[t.Name] = listings[i].unbuiltTests
		allPackages = append(allPackages, listings[i].packages...)
		matchedPatterns = append(matchedPatterns, listings[i].matchedPatterns...)
	}
	if len(request.Targets) > 0 {
		if err := c.checkCommandLine(matchedPatterns, allPackages); err != nil {
			return nil, err
		}
	}
	catalog.Sources = c.listSources(allPackages)
	isMatch := c.Project.CompilePackagePatterns(c.Args.Patterns())
	catalog.MatchesPatterns = func(importPath string) bool {
		return isMatch(importPath, c.Project.ResolveImportPath(importPath))
	}
	catalog.UnmatchedRules = c.findUnmatchedRules(catalog.Sources)
	if request.NeedsRevision {
		catalog.Revision = c.computeRevision(allPackages)
	}
	findModule := func(pkg *Package, path string) (string, bool) {
		return c.lookupModuleVersionInDir(ctx, pkg.BuildSpec.Query.Dir, path)
	}
	return catalog, catalog.ReadRules(ctx, c.Config, request.Targets, findModule)
}

func (r targetReader) readPackages(ctx context.Context) (result targetListing, err error) {
	for _, query := range r.checkout.Project.RoutePatterns(r.checkout.Args.Patterns()) {
		listing, err := r.checkout.listPackages(ctx, r.target, query, r.target.Tags)
		if err != nil {
			return result, err
		}
		for _, listedPackage := range listing.MatchedPackages {
			if listedPackage.IsMissing() {
				pattern := findOriginalPattern(query, listedPackage)
				return result, r.checkout.newUnknownPackageError(pattern, listedPackage.Error.Err)
			}
			for _, pattern := range listedPackage.Match {
				result.matchedPatterns = append(result.matchedPatterns, query.OriginalPatterns[pattern])
			}
		}
		includedPackages := lists.Filter(listing.MatchedPackages, func(listedPackage *gocmd.Package) bool {
			return !listedPackage.IsExcluded()
		})
		packages, err := parallel.TryMap(includedPackages, func(listedPackage *gocmd.Package) (*Package, error) {
			dependencies := listing.ListTestDependencies(listedPackage)
			buildSpec := &BuildSpec{Query: query, ListedPackage: listedPackage, Dependencies: dependencies}
			return r.readPackage(ctx, buildSpec)
		})
		if err != nil {
			return result, err
		}
		result.packages = append(result.packages, packages...)
	}
	result.unbuiltTests, err = r.listUnbuiltTests(result.packages)
	return result, err
}

// findOriginalPattern returns the command-line pattern that matched listedPackage.
func findOriginalPattern(query *project.Query, listedPackage *gocmd.Package) string {
	pattern := listedPackage.ImportPath
	if len(listedPackage.Match) > 0 {
		pattern = listedPackage.Match[0]
	}
	if originalPattern := query.OriginalPatterns[pattern]; originalPattern != "" {
		return originalPattern
	}
	return listedPackage.ImportPath
}

// readPackage parses the tests of buildSpec.ListedPackage, and analyzes its dependencies.
func (r targetReader) readPackage(ctx context.Context, buildSpec *BuildSpec) (*Package, error) {
	listedPackage := buildSpec.ListedPackage
	rootDir := listedPackage.Dir
	if listedPackage.Module != nil {
		rootDir = listedPackage.Module.Dir
	}
	testdataDigest := r.files.StampTestdata(listedPackage.Dir, rootDir)
	// With an overlay, the files that were checked for edits are not the ones that the go command reads.
	cachedPackage := r.checkout.uneditedPackages[targetPackage{r.target.Name, listedPackage}]
	if cachedPackage != nil && r.target.Args.Get("overlay") == "" {
		updatedPackage := *cachedPackage
		updatedPackage.TestdataDigest = testdataDigest
		return &updatedPackage, nil
	}
	pkg := &Package{
		Path: listedPackage.ImportPath, Dir: listedPackage.Dir, HasTestFiles: listedPackage.HasTests(),
		BuildSpec: buildSpec,
	}
	var files []testsource.File
	for _, name := range listedPackage.ListTestFiles() {
		file, err := r.files.ParseTestFile(filepath.Join(pkg.Dir, name))
		if err != nil {
			return nil, err
		}
		files = append(files, file)
		pkg.FileDirectives = append(pkg.FileDirectives, file.Directives...)
		pkg.HasTestMain = pkg.HasTestMain || file.HasTestMain
	}
	tests, err := testsource.MergeTests(files, r.parseHelperFiles(buildSpec, files))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", pkg.Path, err)
	}
	pkg.Tests = tests
	pkg.SetupSteps = r.listStepNames(buildSpec)
	pkg.UsesSeed = slices.ContainsFunc(buildSpec.Dependencies, func(p *gocmd.Package) bool {
		return p.ImportPath == gputestPath
	})
	pkg.MayCallAgree = pkg.UsesSeed && slices.ContainsFunc(buildSpec.Dependencies, r.referencesAgree)
	pkg.IgnoresTargetName = r.hasMultipleTargets && !pkg.UsesSeed &&
		!slices.ContainsFunc(buildSpec.Dependencies, r.readsTargetName)
	pkg.TestdataDigest = testdataDigest
	r.scanNativeInputs(ctx, pkg)
	r.setFingerprints(pkg)
	return pkg, nil
}

// referencesAgree reports whether pkg imports gputest and contains the text "Agree", as any caller of it must.
func (r targetReader) referencesAgree(pkg *gocmd.Package) bool {
	if !slices.Contains(pkg.Imports, gputestPath) {
		return false
	}
	return slices.ContainsFunc(slices.Concat(pkg.GoFiles, pkg.CgoFiles), func(name string) bool {
		return bytes.Contains(r.files.Read(filepath.Join(pkg.Dir, name)), []byte("Agree"))
	})
}

// readsTargetName reports whether the code of pkg contains the name of a variable that identifies the target.
func (r targetReader) readsTargetName(pkg *gocmd.Package) bool {
	if pkg.Standard {
		return false
	}
	return slices.ContainsFunc(slices.Concat(pkg.GoFiles, pkg.ListNativeFiles()), func(name string) bool {
		path := filepath.Join(pkg.Dir, name)
		return r.checkout.targetNameReadCache.Get(r.files.ResolveOverlay(path), func() bool {
			return r.files.HasKeywordInCode(path, testenv.TargetVariable, testenv.CapabilitiesVariable)
		})
	})
}

// parseHelperFiles parses the imported files that could call t.Parallel for a test. That affects only a group, whose
// members must not overlap, so it returns nil for a package that cannot be in a group.
func (r targetReader) parseHelperFiles(buildSpec *BuildSpec, testFiles []testsource.File) []testsource.File {
	mayBeGrouped := slices.ContainsFunc(r.checkout.Config.Rules, func(rule config.Rule) bool {
		return rule.Group != ""
	})
	for _, file := range testFiles {
		for _, directive := range collectDirectives(nil, file.Funcs) {
			mayBeGrouped = mayBeGrouped || strings.EqualFold(directive.Key, "group")
		}
	}
	var helperFiles []testsource.File
	for _, dependency := range buildSpec.Dependencies {
		if !mayBeGrouped || dependency.Standard || !slices.Contains(dependency.Imports, "testing") {
			continue
		}
		for _, name := range dependency.GoFiles {
			// Only file.Calls is needed, so an invalid directive in the helper is ignored.
			file, _ := r.files.ParseTestFile(filepath.Join(dependency.Dir, name))
			helperFiles = append(helperFiles, file)
		}
	}
	return helperFiles
}

// listUnbuiltTests returns the tests in the matched directories' files that the target does not compile.
func (r targetReader) listUnbuiltTests(packages []*Package) ([]report.ExcludedTest, error) {
	builtFiles := map[string]bool{}
	for _, pkg := range packages {
		for _, name := range pkg.BuildSpec.ListedPackage.ListTestFiles() {
			builtFiles[filepath.Join(pkg.Dir, name)] = true
		}
	}
	var unbuiltTests []report.ExcludedTest
	for _, packageDir := range r.checkout.Project.ListMatchingDirs(r.checkout.Args.Patterns()) {
		for _, name := range packageDir.GoFiles {
			path := filepath.Join(packageDir.Dir, name)
			if !strings.HasSuffix(name, "_test.go") || builtFiles[path] {
				continue
			}
			tests, err := r.parseUnbuiltFile(packageDir, path)
			if err != nil {
				return nil, err
			}
			unbuiltTests = append(unbuiltTests, tests...)
		}
	}
	return unbuiltTests, nil
}

func (r targetReader) parseUnbuiltFile(packageDir project.PackageDir, path string) ([]report.ExcludedTest, error) {
	constraint := project.ParseConstraint(r.files.Read(path)).Text
	if constraint == "ignore" {
		return nil, nil
	}
	file, err := r.files.ParseTestFile(path)
	if err != nil {
		return nil, err
	}
	if err := (Directives{}).Add(r.checkout.Config, file.Directives, nil); err != nil {
		return nil, err
	}
	reason := "//go:build " + constraint
	if constraint == "" {
		reason = filepath.Base(path) + " is for another platform"
	}
	var tests []report.ExcludedTest
	for _, test := range file.Funcs {
		if test.Kind != testsource.Benchmark {
			tests = append(tests, report.ExcludedTest{Package: packageDir.ImportPath, Test: test.Name, Reason: reason})
		}
	}
	return tests, nil
}

// listSources lists the matched packages with all their tests. Some may be outside the project, and some project
// packages may be in no target's listing.
func (c *Checkout) listSources(packages []*Package) []Source {
	packageDirs := map[string]project.PackageDir{}
	for _, pkg := range packages {
		listedPackage := pkg.BuildSpec.ListedPackage
		files := lists.SortUnique(listedPackage.ListTestFiles(), listedPackage.IgnoredGoFiles)
		packageDirs[pkg.Path] = project.PackageDir{ImportPath: pkg.Path, Dir: pkg.Dir, GoFiles: files}
	}
	for _, packageDir := range c.Project.ListMatchingDirs(c.Args.Patterns()) {
		packageDirs[packageDir.ImportPath] = packageDir
	}
	return lists.Map(slices.Sorted(maps.Keys(packageDirs)), func(path string) Source {
		packageDir := packageDirs[path]
		tests := c.Project.Files.ListAllTests(packageDir)
		pattern := c.Project.FormatLocalPattern(packageDir.Dir)
		return Source{Path: path, Dir: packageDir.Dir, Pattern: pattern, Tests: tests}
	})
}

// computeRevision hashes the project's files, the files that packages embed or include, and the files of local
// replacement modules.
func (c *Checkout) computeRevision(packages []*Package) string {
	visitedPackages := map[*gocmd.Package]bool{}
	var extraPaths []string
	for _, pkg := range packages {
		// Headers outside the project are omitted, since they are host-specific.
		isInProject := func(path string) bool { return fsutil.IsWithin(c.Project.Root, path) }
		headerPaths := lists.Map(pkg.BuildSpec.NativeInputs.ListHeaders(), filepath.Clean)
		extraPaths = append(extraPaths, lists.Filter(headerPaths, isInProject)...)
		for _, dependency := range pkg.BuildSpec.Dependencies {
			if visitedPackages[dependency] || dependency.Standard ||
				fsutil.IsWithin(c.Settings["GOMODCACHE"], dependency.Dir) {
				continue
			}
			visitedPackages[dependency] = true
			for _, name := range slices.Concat(listSourceFiles(dependency), dependency.IgnoredGoFiles) {
				extraPaths = append(extraPaths, filepath.Join(dependency.Dir, name))
			}
		}
	}
	return c.Project.ComputeRevision(extraPaths)
}

func (c *Checkout) newUnknownPackageError(pattern, cause string) error {
	var names []string
	for _, packageDir := range c.Project.Tree().Packages {
		localPattern := gocmd.FormatLocalPattern(c.Project.WorkDir, packageDir.Dir)
		names = append(names, localPattern, localPattern+"/...", packageDir.ImportPath, packageDir.ImportPath+"/...")
	}
	firstLine, _, _ := strings.Cut(cause, "\n")
	message := fmt.Sprintf("no package %s: %s", pattern, firstLine)
	if suggestion := suggest.FindNearestName(pattern, names); suggestion != "" && suggestion != pattern {
		message = fmt.Sprintf("no package %s; did you mean %s?", pattern, suggestion)
	} else if len(c.Project.Modules) == 0 && gocmd.IsLocalPattern(pattern) {
		message = fmt.Sprintf("no package %s: there is no go.mod in this directory or above it", pattern)
	}
	return &UnknownPackageError{Pattern: pattern, Message: message}
}
