package catalog

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/gotool/cgodeps"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/pipeline/project"
)

// scanNativeInputs determines the backends that pkg links, and all the inputs of its C code.
func (r targetReader) scanNativeInputs(ctx context.Context, pkg *Package) {
	buildSpec := pkg.BuildSpec
	// The toolchain depends on the linked backends, so those are found first, with only the target's toolkit.
	buildSpec.Toolchain = r.newToolchain(buildSpec.Query, nil)
	links := r.findBackendLinks(ctx, buildSpec.Toolchain, buildSpec.Dependencies)
	if len(links) > 0 {
		pkg.Backends = lists.SortUnique(lists.Map(links, func(link project.Link) string { return link.Backend }))
		buildSpec.Toolchain = r.newToolchain(buildSpec.Query, pkg.Backends)
	}
	buildSpec.NativeInputs = r.checkout.Scanner.Scan(ctx,
		buildSpec.Toolchain, buildSpec.ListedPackage, buildSpec.Dependencies)
	missingInputs := buildSpec.NativeInputs.MissingDependencies
	pkg.MissingDependencies = lists.Filter(missingInputs, func(missingDependency cgodeps.MissingDependency) bool {
		return r.target.SuggestToolkit(missingDependency) != "" || !r.belongsToProject(missingDependency, pkg)
	})

	for _, link := range links {
		reason := r.formatLinkError(link, buildSpec.NativeInputs)
		if reason != "" && r.isLinkedUnconditionally(ctx, buildSpec, link) {
			pkg.UnlinkableReason = reason
			pkg.IsBackendLibraryMissing = link.Backend == r.target.Backend
			return
		}
	}
}

func (r targetReader) newToolchain(query *project.Query, linkedBackends []string) cgodeps.Toolchain {
	t := r.target
	tool := r.checkout.newGoTool(t.MakeBuildEnv(linkedBackends), query)
	return cgodeps.Toolchain{
		Go: tool, Settings: t.GoSettings, Args: t.Args, Tags: t.Tags, ResolveOverlay: r.files.ResolveOverlay,
	}
}

func (r targetReader) findBackendLinks(
	ctx context.Context, toolchain cgodeps.Toolchain, dependencies []*gocmd.Package,
) []project.Link {
	var links []project.Link
	for _, dependency := range dependencies {
		if !dependency.Standard && dependency.UsesCgo() {
			linkFlags := r.checkout.Scanner.ResolveLinkFlags(ctx, toolchain, dependency)
			links = append(links, project.ParseLinkFlags(linkFlags)...)
		}
	}
	return lists.RemoveDuplicates(links)
}

// formatLinkError returns a message if the linker's inputs show that link.Library is missing or unloadable, or "".
func (r targetReader) formatLinkError(link project.Link, inputs cgodeps.Inputs) string {
	library := cgodeps.MissingDependency{Kind: cgodeps.Library, Name: link.Library}
	if slices.Contains(inputs.MissingDependencies, library) {
		return fmt.Sprintf("links -l%s, and there is no %s toolkit that has it", link.Library, link.Backend)
	}
	// With a toolkit's stub library, a program links but cannot start without the driver.
	stubSuffix := "/stubs/lib" + link.Library + ".so"
	isStub := func(path string) bool { return strings.HasSuffix(filepath.ToSlash(path), stubSuffix) }
	if !r.isBuildOnly && slices.ContainsFunc(inputs.LibraryPaths, isStub) && !r.target.CanLoadLibrary(link.Library) {
		return fmt.Sprintf("links -l%s, which needs the %s driver", link.Library, link.Backend)
	}
	return ""
}

// isLinkedUnconditionally reports whether the package links link.Library with no build tags. If a tag adds the library,
// the user requested it, and its absence is a build failure.
func (r targetReader) isLinkedUnconditionally(ctx context.Context, buildSpec *BuildSpec, link project.Link) bool {
	untaggedListing, err := r.checkout.listPackages(ctx, r.target, buildSpec.Query, nil)
	if err != nil {
		return false
	}
	dependencies := untaggedListing.ListTestDependencies(buildSpec.ListedPackage)
	return slices.Contains(r.findBackendLinks(ctx, buildSpec.Toolchain, dependencies), link)
}
