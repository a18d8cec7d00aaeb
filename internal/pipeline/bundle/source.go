package bundle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/digest"
	"github.com/gpurun/gpurun/internal/base/environ"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/pipeline/catalog"
	"github.com/gpurun/gpurun/internal/pipeline/project"
	"github.com/gpurun/gpurun/internal/pipeline/target"
	"github.com/gpurun/gpurun/report"
)

func (b *Bundle) listTargetNames() []string {
	return lists.Map(b.manifest.Targets, func(t targetEntry) string { return t.Name })
}

func (b *Bundle) findTarget(name string) (targetEntry, error) {
	t, found := lists.Find(b.manifest.Targets, func(t targetEntry) bool { return t.Name == name })
	if !found {
		targetList := strings.Join(b.listTargetNames(), ", ")
		return t, fmt.Errorf("the bundle has no target %s; it was built for %s", name, targetList)
	}
	return t, nil
}

// ListCandidates implements target.Source. The targets that were named when it was built are named again.
func (b *Bundle) ListCandidates() (targets []config.Target, defaultSelection config.Selection) {
	targets = lists.Filter(b.Config.Targets, func(t config.Target) bool {
		return slices.Contains(b.listTargetNames(), t.Name)
	})
	if b.manifest.IsAutomatic {
		return targets, nil
	}
	return targets, lists.Map(b.manifest.Targets, func(t targetEntry) string {
		if t.IsOptional {
			return t.Name + "?"
		}
		return t.Name
	})
}

// FindBackendUsage implements target.Source.
func (b *Bundle) FindBackendUsage(context.Context) project.BackendUsage {
	evidence := project.BackendUsage{}
	for _, t := range b.manifest.Targets {
		evidence.Add(t.Name, t.Evidence)
	}
	return evidence
}

// ReadGoSettings implements target.Source.
func (b *Bundle) ReadGoSettings(context.Context, environ.Variables) (gocmd.Settings, error) {
	return b.manifest.GoSettings, nil
}

// LookupModuleVersion implements target.Source.
func (b *Bundle) LookupModuleVersion(_ context.Context, path string) (string, bool) {
	version, found := b.manifest.ModuleVersions[formatModuleKey("", path)]
	return version, found
}

// ListConstraintTags implements target.Source. A bundle's tags are fixed at build time.
func (b *Bundle) ListConstraintTags() []string { return nil }

// LookupPrebuilt implements target.Source.
func (b *Bundle) LookupPrebuilt(name string) (*target.Prebuilt, error) {
	t, err := b.findTarget(name)
	return &target.Prebuilt{Tags: t.Tags, DeviceTags: t.DeviceTags, Args: b.parseBuildArgs()}, err
}

// parseBuildArgs returns the flags with which the bundle was built, such as -cover.
func (b *Bundle) parseBuildArgs() gocmd.Args {
	args, _ := gocmd.ParseArgs(b.manifest.GoFlags)
	return args
}

// validateArgs rejects flags that would require recompilation.
func (b *Bundle) validateArgs() error {
	listBuildFlags := func(args gocmd.Args) []string {
		return lists.SortUnique(args.WithoutFlags(gocmd.ProfileFlags...).FormatBuildFlags(args.Tags()))
	}
	if !slices.Equal(listBuildFlags(b.parseBuildArgs()), listBuildFlags(b.parseBuildArgs().Append(b.args))) {
		return errors.New("a bundle is already compiled; pass build flags and -cover to gpurun build")
	}
	return nil
}

// ReadCatalog lists the bundle's packages that the command line names.
func (b *Bundle) ReadCatalog(ctx context.Context, request catalog.Request) (*catalog.Catalog, error) {
	if err := b.validateArgs(); err != nil {
		return nil, err
	}
	sources, err := b.selectSources()
	if err != nil {
		return nil, err
	}
	c := &catalog.Catalog{Sources: sources, Revision: b.computeRevision()}
	c.MatchesPatterns = func(string) bool { return len(b.args.Packages) == 0 }
	c.Packages = map[string][]*catalog.Package{}
	c.UnbuiltTests = map[string][]report.ExcludedTest{}
	isSelected := map[string]bool{}
	for _, source := range sources {
		isSelected[source.Path] = true
	}
	// unbuiltTests lists the tests that are missing from any target. The plan retains those that no running target has.
	unbuiltTests := lists.Filter(b.manifest.UnbuiltTests, func(test report.ExcludedTest) bool {
		return isSelected[test.Package]
	})
	for _, t := range request.Targets {
		c.UnbuiltTests[t.Name] = unbuiltTests
		entry, _ := b.findTarget(t.Name)
		for _, pkg := range entry.Packages {
			if isSelected[pkg.Path] {
				c.Packages[t.Name] = append(c.Packages[t.Name], b.decodePackage(pkg, c.Revision))
			}
		}
	}
	findModule := func(pkg *catalog.Package, path string) (string, bool) {
		version, found := b.manifest.ModuleVersions[formatModuleKey(pkg.Path, path)]
		return version, found
	}
	return c, c.ReadRules(ctx, b.Config, request.Targets, findModule)
}

func (b *Bundle) selectSources() ([]catalog.Source, error) {
	workDir := b.resolvePath(b.manifest.WorkDir)
	sources := lists.Map(b.manifest.Sources, func(entry sourceEntry) catalog.Source {
		dir := b.resolvePath(entry.Dir)
		pattern := gocmd.FormatLocalPattern(workDir, dir)
		return catalog.Source{Path: entry.Path, Dir: dir, Pattern: pattern, Tests: entry.Tests}
	})
	filterSources := func(patterns ...string) []catalog.Source {
		if slices.Contains(patterns, "work") || slices.Contains(patterns, "all") {
			return sources
		}
		matchesPattern := gocmd.CompilePackagePatterns(patterns, workDir)
		return lists.Filter(sources, func(source catalog.Source) bool {
			return matchesPattern(source.Path, source.Dir)
		})
	}
	for _, pattern := range b.args.Packages {
		if len(filterSources(pattern)) == 0 {
			return nil, &catalog.UnknownPackageError{Pattern: pattern, Message: "the bundle has no package " + pattern}
		}
	}
	if len(b.args.Packages) == 0 {
		return sources, nil
	}
	return filterSources(b.args.Packages...), nil
}

// computeRevision returns the manifest's Revision or, if that is empty, a digest of the entries' checksums.
func (b *Bundle) computeRevision() string {
	if b.manifest.Revision != "" {
		return b.manifest.Revision
	}
	var entries []string
	for _, entry := range b.archive.File {
		entries = append(entries, fmt.Sprint(entry.Name, " ", entry.CRC32))
	}
	return digest.HashStrings(entries...)
}

func (b *Bundle) decodePackage(entry packageEntry, revision string) *catalog.Package {
	return &catalog.Package{
		Path: entry.Path, Dir: b.resolvePath(entry.Dir), Tests: entry.Tests, FileDirectives: entry.FileDirectives,
		HasTestFiles: entry.HasTestFiles, HasTestMain: entry.HasTestMain, UsesSeed: entry.UsesSeed,
		MayCallAgree: entry.MayCallAgree, IgnoresTargetName: entry.IgnoresTargetName,
		Backends: entry.Backends, UnlinkableReason: entry.UnlinkableReason,
		IsTargetIndependent: entry.IsTargetIndependent,
		// An older manifest has no CodeDigest. Targets that share a binary have the same code, so BinaryKey
		// substitutes for it.
		CodeDigest: cmp.Or(entry.CodeDigest, entry.BinaryKey),
		BinaryKey:  entry.BinaryKey, ContentDigest: entry.ContentDigest, TestdataDigest: revision,
		SetupSteps: entry.SetupSteps,
	}
}
