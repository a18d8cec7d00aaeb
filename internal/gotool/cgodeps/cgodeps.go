// Package cgodeps finds the build inputs of a package's C code. Go's build cache tracks only the files in the package
// directory, so it misses a change to an external header, a library or the output of pkg-config. This package queries
// the C compiler and the linker for their lists of inputs, and hashes the content of those files.
package cgodeps

import (
	"cmp"
	"context"
	"crypto/rand"
	"path/filepath"
	"slices"

	"github.com/gpurun/gpurun/internal/base/digest"
	"github.com/gpurun/gpurun/internal/base/environ"
	"github.com/gpurun/gpurun/internal/base/parallel"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
)

// A Toolchain is the go command, settings and flags with which packages are built.
type Toolchain struct {
	Go       gocmd.Tool
	Settings gocmd.Settings
	Args     gocmd.Args
	Tags     []string
	// ResolveOverlay returns the file that replaces the source file path under -overlay, or path itself.
	ResolveOverlay func(path string) string
}

// splitSetting returns the fields of a setting such as CC or CGO_CFLAGS. t.Go.Env has gpurun's additions, and
// t.Settings the defaults.
func (t Toolchain) splitSetting(name string) []string {
	args, _ := gocmd.SplitQuoted(cmp.Or(environ.Parse(t.Go.Env)[name], t.Settings[name]))
	return args
}

// getCompilerCommand returns the command that go uses for C ("CC") or C++ ("CXX"), with the flags that select the
// platform.
func (t Toolchain) getCompilerCommand(name string) []string {
	return slices.Concat(t.splitSetting(name), t.splitSetting("GOGCCFLAGS"))
}

// Inputs describes the inputs of one test binary that go does not track.
type Inputs struct {
	// PackageDigests has a digest of the headers and the pkg-config flags, for each package that has any.
	PackageDigests []PackageDigest
	// LinkDigest is a digest of the files that the linker reads.
	LinkDigest string
	// LibraryPaths are the paths of those files.
	LibraryPaths []string
	// MissingDependencies lists the headers and libraries that the tools could not find.
	MissingDependencies []MissingDependency
	// IsIncomplete is true if a tool could not list its inputs. The digests then match those of no other run.
	IsIncomplete bool

	scans []dependencyScan
}

// A PackageDigest is a digest of the compile inputs of one package.
type PackageDigest struct {
	Package *gocmd.Package
	Digest  string
}

// ComputeDigest returns one digest of all the inputs.
func (inputs Inputs) ComputeDigest() string {
	parts := []string{inputs.LinkDigest}
	for _, packageDigest := range inputs.PackageDigests {
		parts = append(parts, packageDigest.Package.Path(), packageDigest.Digest)
	}
	return digest.HashStrings(parts...)
}

// ListHeaders returns the paths of the files that the compiler reads.
func (inputs Inputs) ListHeaders() []string {
	var paths []string
	// The last scan is the linker's.
	for _, scan := range inputs.scans[:max(0, len(inputs.scans)-1)] {
		for _, f := range scan.Files {
			paths = append(paths, f.Path)
		}
	}
	return paths
}

// A Scanner runs each scan at most once in a run, and caches the results on disk for later runs. It is safe for
// concurrent use.
type Scanner struct {
	dir string
	// nonce is added to the digest of every incomplete scan, to make it unique to this run.
	nonce string

	scanCache            parallel.Memo[string, dependencyScan]
	pkgConfigCache       parallel.Memo[string, pkgConfigResult]
	contentDigestCache   parallel.Memo[inputFile, contentDigest]
	directoryDigestCache parallel.Memo[string, string]
	objectPathCache      parallel.Memo[string, string]
	flagCheckCache       parallel.Memo[string, bool]
}

// CacheSubdirectory is the name of the Scanner's directory in the cache.
const CacheSubdirectory = "native"

// NewScanner returns a Scanner that caches its scans under cacheDir.
func NewScanner(cacheDir string) *Scanner {
	return &Scanner{dir: filepath.Join(cacheDir, CacheSubdirectory), nonce: rand.Text()}
}

// Scan finds the inputs of the test binary of pkg. dependencies lists all the packages that are linked into it.
func (s *Scanner) Scan(
	ctx context.Context, toolchain Toolchain, pkg *gocmd.Package, dependencies []*gocmd.Package,
) Inputs {
	var nativePackages, cgoPackages []*gocmd.Package
	for _, dependency := range dependencies {
		if dependency.Standard {
			continue
		}
		if dependency.UsesCgo() {
			cgoPackages = append(cgoPackages, dependency)
		}
		if dependency.UsesCgo() || len(dependency.SFiles) > 0 {
			nativePackages = append(nativePackages, dependency)
		}
	}
	_, linkFlags := toolchain.Args.GetExternalLinker(pkg, toolchain.Go.Dir)
	if len(nativePackages) == 0 && len(linkFlags) == 0 {
		return Inputs{}
	}
	linkResult := make(chan dependencyScan, 1)
	go func() { linkResult <- s.scanLibraries(ctx, toolchain, pkg, cgoPackages) }()
	scans := parallel.Map(nativePackages, func(dependency *gocmd.Package) dependencyScan {
		if dependency.UsesCgo() {
			return s.scanHeaders(ctx, toolchain, dependency)
		}
		return s.scanAssembly(toolchain, dependency)
	})

	linkScan := <-linkResult
	inputs := Inputs{LinkDigest: linkScan.Digest, scans: append(scans, linkScan)}
	for _, library := range linkScan.Files {
		inputs.LibraryPaths = append(inputs.LibraryPaths, library.Path)
	}
	for i, dependency := range nativePackages {
		if scans[i].Digest != "" {
			inputs.PackageDigests = append(inputs.PackageDigests,
				PackageDigest{Package: dependency, Digest: scans[i].Digest})
		}
	}
	for _, scan := range inputs.scans {
		inputs.MissingDependencies = append(inputs.MissingDependencies, scan.missingDependencies...)
		inputs.IsIncomplete = inputs.IsIncomplete || scan.isIncomplete
	}
	return inputs
}

// VerifyUnchanged must be called after a build, and reports whether inputs are unchanged since the scan. If a file
// changed during the build, go may have cached the new content under the old digest, so that digest is invalidated.
func (s *Scanner) VerifyUnchanged(inputs Inputs) bool {
	isUnchanged := true
	for _, scan := range inputs.scans {
		if slices.ContainsFunc(scan.Files, func(f inputFile) bool { return f.hasChanged() }) {
			s.invalidateDigest(scan.Digest)
			isUnchanged = false
		}
	}
	return isUnchanged
}
