package gocmd

import (
	"context"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

// A Package is one entry of the output of go list.
type Package struct {
	ImportPath string
	Name       string
	Dir        string
	Module     *Module
	Match      []string
	Standard   bool
	DepOnly    bool
	ForTest    string
	Imports    []string
	Error      *struct{ Err string }

	GoFiles, CgoFiles, TestGoFiles, XTestGoFiles, IgnoredGoFiles, InvalidGoFiles []string
	CFiles, CXXFiles, MFiles, HFiles, FFiles, SFiles, SysoFiles                  []string
	SwigFiles, SwigCXXFiles, EmbedFiles, TestEmbedFiles, XTestEmbedFiles         []string
	CgoCFLAGS, CgoCPPFLAGS, CgoCXXFLAGS, CgoFFLAGS, CgoLDFLAGS, CgoPkgConfig     []string
}

// A Listing is the packages that some patterns match, and the transitive imports of those packages and their tests.
type Listing struct {
	MatchedPackages []*Package
	Packages        []*Package // dependencies before their importers
	byPath          map[string]*Package
}

// ListPackages runs go list. It returns an error only if go list itself fails: an invalid package is returned with its
// Error set.
func (t Tool) ListPackages(ctx context.Context, args Args, tags, patterns []string) (*Listing, error) {
	var fields []string
	for _, field := range reflect.VisibleFields(reflect.TypeFor[Package]()) {
		fields = append(fields, field.Name)
	}
	command := []string{"list", "-e", "-deps", "-test", "-pgo=off", "-json=" + strings.Join(fields, ",")}
	output, err := t.runCommand(ctx, slices.Concat(command, args.FormatLoadFlags(tags), []string{"--"}, patterns))
	if err != nil {
		return nil, err
	}
	packages, err := decodeJSONStream[*Package](output)
	return NewListing(packages), err
}

// NewListing indexes the output of go list -deps -test.
func NewListing(packages []*Package) *Listing {
	listing := &Listing{Packages: packages, byPath: make(map[string]*Package, len(packages))}
	for _, pkg := range packages {
		listing.byPath[pkg.ImportPath] = pkg
		isUnresolved := pkg.Error != nil && !strings.HasSuffix(pkg.ImportPath, ".test")
		if !pkg.DepOnly && pkg.ForTest == "" && (len(pkg.Match) > 0 || isUnresolved) {
			listing.MatchedPackages = append(listing.MatchedPackages, pkg)
		}
	}
	return listing
}

// ListTestDependencies returns every package that is linked into the test binary of pkg, except the generated main
// package.
func (l *Listing) ListTestDependencies(pkg *Package) []*Package {
	var dependencies []*Package
	visitedPaths := map[string]bool{}
	var visitImports func(importPaths []string)
	visitImports = func(importPaths []string) {
		for _, importPath := range importPaths {
			if importedPackage := l.byPath[importPath]; importedPackage != nil && !visitedPaths[importPath] {
				visitedPaths[importPath] = true
				dependencies = append(dependencies, importedPackage)
				visitImports(importedPackage.Imports)
			}
		}
	}
	if testMain := l.byPath[pkg.ImportPath+".test"]; testMain != nil && pkg.HasTests() {
		visitImports(testMain.Imports)
	} else {
		visitImports([]string{pkg.ImportPath})
	}
	return dependencies
}

// HasTests reports whether the package has test files.
func (p *Package) HasTests() bool { return len(p.TestGoFiles)+len(p.XTestGoFiles) > 0 }

// IsExcluded reports whether build constraints exclude all of the package's Go files.
func (p *Package) IsExcluded() bool {
	return p.Error != nil && !p.hasGoFiles() && len(p.IgnoredGoFiles) > 0
}

func (p *Package) hasGoFiles() bool {
	return p.HasTests() || len(p.GoFiles)+len(p.CgoFiles)+len(p.InvalidGoFiles) > 0
}

// ListTestFiles lists the package's own test files, and then those of its external test package.
func (p *Package) ListTestFiles() []string { return slices.Concat(p.TestGoFiles, p.XTestGoFiles) }

// UsesCgo reports whether a C compiler takes part in building the package.
func (p *Package) UsesCgo() bool { return len(p.CgoFiles)+len(p.SwigFiles)+len(p.SwigCXXFiles) > 0 }

// IsMissing reports whether a pattern matched no Go source file.
func (p *Package) IsMissing() bool {
	return p.Error != nil && !p.hasGoFiles() && len(p.IgnoredGoFiles) == 0
}

// Path is the import path without the " [p.test]" of a test variant.
func (p *Package) Path() string { return TrimVariantSuffix(p.ImportPath) }

// TrimVariantSuffix strips the " [p.test]" from a test variant's import path.
func TrimVariantSuffix(importPath string) string {
	basePath, _, _ := strings.Cut(importPath, " ")
	return basePath
}

// ListNativeFiles lists the source files that are not pure Go.
func (p *Package) ListNativeFiles() []string {
	return slices.Concat(p.CgoFiles, p.CFiles, p.CXXFiles, p.MFiles, p.HFiles, p.FFiles, p.SFiles, p.SysoFiles,
		p.SwigFiles, p.SwigCXXFiles)
}

// ListInputFiles lists the files that the package is compiled from.
func (p *Package) ListInputFiles() []string {
	return slices.Concat(p.GoFiles, p.ListNativeFiles(), p.EmbedFiles)
}

var majorVersionRegexp = regexp.MustCompile(`^v([2-9]|[1-9]\d+)$`)

// BinaryName is the name, without any .exe suffix, under which go test -c -o DIR/ writes the package's test binary.
func (p *Package) BinaryName() string {
	parentPath, name := path.Split(p.ImportPath)
	switch {
	case p.ImportPath == "command-line-arguments":
		name = p.Name
	case parentPath != "" && (p.Module != nil || p.Standard) && majorVersionRegexp.MatchString(name):
		name = path.Base(parentPath)
	}
	return name + ".test"
}
