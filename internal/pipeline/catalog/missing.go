package catalog

// This file diagnoses a build that fails because a header or library is missing, or because cgo is disabled.

import (
	"fmt"
	"go/build"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/fsutil"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/suggest"
	"github.com/gpurun/gpurun/internal/gotool/cgodeps"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/pipeline/target"
)

// belongsToProject reports whether the project itself may be expected to provide missingDependency. In ambiguous cases
// it returns true, so that the build fails as it does under go test.
func (r targetReader) belongsToProject(missingDependency cgodeps.MissingDependency, pkg *Package) bool {
	dirs := r.checkout.ListInputDirs(pkg)
	isInProject := func(path string) bool {
		return slices.ContainsFunc(dirs, func(dir string) bool { return fsutil.IsWithin(dir, path) })
	}
	mentionsProject := func(flags ...string) bool {
		text := strings.Join(flags, " ")
		return slices.ContainsFunc(dirs, func(dir string) bool { return strings.Contains(text, dir) })
	}
	env := r.target.MakeGoEnv()
	compilerFlags := []string{
		env["CGO_CPPFLAGS"], env["CGO_CFLAGS"], env["CGO_CXXFLAGS"],
		env["CPATH"], env["C_INCLUDE_PATH"], env["CPLUS_INCLUDE_PATH"],
	}
	linkerFlags := []string{env["CGO_LDFLAGS"], env["LIBRARY_PATH"]}
	sourcePaths := slices.Clone(r.checkout.Project.Tree().NativeFiles)
	for _, dependency := range pkg.BuildSpec.Dependencies {
		if dependency.Standard || !isInProject(dependency.Dir) {
			continue
		}
		// go list has made the paths in these flags absolute.
		compilerFlags = slices.Concat(compilerFlags,
			dependency.CgoCPPFLAGS, dependency.CgoCFLAGS, dependency.CgoCXXFLAGS)
		linkerFlags = append(linkerFlags, dependency.CgoLDFLAGS...)
		for _, name := range dependency.ListNativeFiles() {
			sourcePaths = append(sourcePaths, filepath.Join(dependency.Dir, name))
		}
	}
	switch {
	case filepath.IsAbs(missingDependency.Name):
		return isInProject(missingDependency.Name)
	case missingDependency.Kind == cgodeps.Library:
		return mentionsProject(linkerFlags...)
	case missingDependency.Kind == cgodeps.PkgConfigPackage:
		return mentionsProject(env["PKG_CONFIG_PATH"])
	}
	headerNames := lists.Filter(lists.Map(sourcePaths, filepath.Base), isHeader)
	quotedIncludePattern := regexp.MustCompile(`#\s*include\s*"` + regexp.QuoteMeta(missingDependency.Name) + `"`)
	return mentionsProject(compilerFlags...) ||
		suggest.FindNearestName(path.Base(missingDependency.Name), headerNames) != "" ||
		slices.ContainsFunc(sourcePaths, func(source string) bool {
			return quotedIncludePattern.Match(r.files.Read(source))
		})
}

func isHeader(name string) bool { return strings.Contains(filepath.Ext(name), "h") }

// ExplainBuildFailure returns lines to append to the errors of a failed build, for causes that the errors omit.
func (r *BuildSpec) ExplainBuildFailure(t *target.Target) string {
	var lines []string
	for _, missingDependency := range r.NativeInputs.MissingDependencies {
		if fix := t.SuggestToolkit(missingDependency); fix != "" {
			lines = append(lines, fmt.Sprintf("gpurun found no toolkit that has %s: %s\n", missingDependency, fix))
			break
		}
	}
	if file := r.findIgnoredCgoFile(t); file != "" {
		lines = append(lines, fmt.Sprintf("cgo is disabled, so go ignores %s: "+
			"set CGO_ENABLED=1, and install a C compiler if there is none\n", file))
	}
	return strings.Join(lines, "")
}

// findIgnoredCgoFile returns a file that the go command ignores only because cgo is disabled, or "".
func (r *BuildSpec) findIgnoredCgoFile(t *target.Target) string {
	if t.GoSettings["CGO_ENABLED"] != "0" {
		return ""
	}
	cgoContext := build.Default
	cgoContext.GOOS, cgoContext.GOARCH = t.GoSettings["GOOS"], t.GoSettings["GOARCH"]
	cgoContext.BuildTags, cgoContext.CgoEnabled = t.Tags, true
	for _, pkg := range slices.Concat([]*gocmd.Package{r.ListedPackage}, r.Dependencies) {
		if pkg.Standard {
			continue
		}
		for _, name := range pkg.IgnoredGoFiles {
			if isMatch, _ := cgoContext.MatchFile(pkg.Dir, name); isMatch {
				return path.Join(pkg.Path(), name)
			}
		}
	}
	return ""
}
