package catalog

import (
	"bytes"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/gotool/testsource"
	"github.com/gpurun/gpurun/internal/pipeline/project"
)

// checkCommandLine rejects a pattern that matches no package, and a flag that no package defines.
func (c *Checkout) checkCommandLine(matchedPatterns []string, packages []*Package) error {
	for _, pattern := range c.Args.Patterns() {
		if !slices.Contains(matchedPatterns, pattern) && len(c.Project.ListMatchingDirs([]string{pattern})) == 0 {
			return c.newUnknownPackageError(pattern, "it matches no packages")
		}
	}
	for _, arg := range c.Args.CustomFlags {
		name, _, _ := gocmd.SplitFlag(arg)
		_, parseErr := strconv.ParseFloat(arg, 64)
		if name != "" && parseErr != nil && len(packages) > 0 && !c.isFlagInSource(packages, name) {
			flag, _, _ := strings.Cut(arg, "=")
			return &UnknownFlagError{Flag: flag}
		}
	}
	return nil
}

// isFlagInSource distinguishes a package-defined flag from a misspelled one: it reports whether name occurs in a string
// literal in packages or their dependencies.
func (c *Checkout) isFlagInSource(packages []*Package, name string) bool {
	// Frameworks add a prefix to the name, as in -ginkgo.focus.
	name = name[strings.LastIndexByte(name, '.')+1:]
	visitedPackages := map[*gocmd.Package]bool{}
	for _, pkg := range packages {
		for _, dependency := range pkg.BuildSpec.Dependencies {
			if visitedPackages[dependency] || dependency.Standard && dependency.Dir != pkg.Dir {
				continue
			}
			visitedPackages[dependency] = true
			for _, file := range slices.Concat(dependency.GoFiles, dependency.CgoFiles) {
				text := c.Project.Files.Read(filepath.Join(dependency.Dir, file))
				if bytes.Contains(text, []byte(`"`+name+`"`)) || bytes.Contains(text, []byte("."+name+`"`)) {
					return true
				}
			}
		}
	}
	return false
}

// findUnmatchedRules returns the file:line of each config rule that matches no test in sources or elsewhere in the
// project.
func (c *Checkout) findUnmatchedRules(sources []Source) []string {
	var ruleLocations []string
	for _, rule := range c.Config.Rules {
		matchesPackage := c.Config.CompilePackagePatterns(rule.Packages)
		matchesTest := func(test testsource.Func) bool { return rule.Tests.MatchesTopLevel(test.Name) }
		matchesSource := func(source Source) bool {
			return matchesPackage(source.Path, source.Dir) &&
				(rule.Tests == nil || slices.ContainsFunc(source.Tests, matchesTest))
		}
		matchesDirectory := func(packageDir project.PackageDir) bool {
			return matchesPackage(packageDir.ImportPath, packageDir.Dir) &&
				(rule.Tests == nil || slices.ContainsFunc(c.Project.Files.ListAllTests(packageDir), matchesTest))
		}
		hasMatch := slices.ContainsFunc(sources, matchesSource) ||
			slices.ContainsFunc(c.Project.Tree().Packages, matchesDirectory)
		if !hasMatch {
			ruleLocations = append(ruleLocations, rule.Source)
		}
	}
	return ruleLocations
}
