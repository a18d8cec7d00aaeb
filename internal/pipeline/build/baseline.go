package build

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/pipeline/plan"
	"github.com/gpurun/gpurun/internal/pipeline/project"
)

// prepareBaselineArgs writes an overlay that hides the packages' test files, and returns the arguments that apply it.
// The go command then reports their coverage blocks without running any of their code.
func (c *command) prepareBaselineArgs() ([]string, error) {
	overlay, err := project.ReadOverlay(c.toolchain.Args.Get("overlay"), c.toolchain.Go.Dir)
	if err != nil {
		return nil, err
	}
	imports := c.listCoveredImports()
	listedPackages := lists.Map(c.batch.builds, func(build *plan.Build) *gocmd.Package {
		return build.Package.BuildSpec.ListedPackage
	})
	for _, pkg := range slices.Concat(listedPackages, imports) {
		for _, name := range pkg.ListTestFiles() {
			overlay.Replace[filepath.Join(pkg.Dir, name)] = ""
		}
	}
	text, err := json.Marshal(overlay)
	path := filepath.Join(c.dir, "overlay.json")
	importPaths := lists.SortUnique(lists.Map(imports, (*gocmd.Package).Path))
	args := append([]string{"-overlay=" + path, "-vet=off"}, importPaths...)
	return args, cmp.Or(err, os.WriteFile(path, text, 0o600))
}

// listCoveredImports returns the dependencies of the test binaries that match -coverpkg.
func (c *command) listCoveredImports() []*gocmd.Package {
	patterns := c.toolchain.Args.Get("coverpkg")
	if patterns == "" {
		return nil
	}
	matchesPattern := gocmd.CompilePerPackagePatterns(strings.Split(patterns, ","), c.toolchain.Go.Dir)
	var coveredPackages []*gocmd.Package
	for _, build := range c.batch.builds {
		for _, dependency := range build.Package.BuildSpec.Dependencies {
			// The package's directory also contains its external test package, which is not a valid argument to go
			// test.
			if dependency.Dir != build.Package.Dir && matchesPattern(dependency) {
				coveredPackages = append(coveredPackages, dependency)
			}
		}
	}
	return coveredPackages
}
