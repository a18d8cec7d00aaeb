package catalog

import (
	"path/filepath"
	"slices"

	"github.com/gpurun/gpurun/internal/base/digest"
	"github.com/gpurun/gpurun/internal/base/environ"
	"github.com/gpurun/gpurun/internal/base/fsutil"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/pipeline/project"
)

// binaryIdentity must be equal on two targets for them to share a package's test binary.
type binaryIdentity struct {
	queryDir, importPath string
	goVersion            string
	codeDigest           string
	flags                []string
	// env is empty for a package whose build no variable can affect.
	env          environ.Change
	nativeDigest string
	// targetName is set when the binary must not be shared, as when it can read its build tags.
	targetName string
}

// contentIdentity is all the inputs of a package's test binary, except flags and variables.
type contentIdentity struct {
	goVersion, filesDigest, nativeDigest string
}

// A packageFingerprint is the contribution of one dependency to the identity of a binary.
type packageFingerprint struct {
	// codeDigest covers the file names and cgo flags, and contentDigest also covers the content of those files.
	codeDigest, contentDigest string
	targetAccess              targetAccess
}

type fingerprintKey struct {
	pkg         *gocmd.Package
	files       *project.FileCache
	readsSource bool
}

// setFingerprints sets CodeDigest, BinaryKey, ContentDigest and IsTargetIndependent on pkg.
func (r targetReader) setFingerprints(pkg *Package) {
	t := r.target
	buildSpec := pkg.BuildSpec
	var codeDigests, contentDigests []string
	var combinedAccess targetAccess
	for _, dependency := range buildSpec.Dependencies {
		// A standard package changes only with the Go version, so its source is read only if it is under test.
		fingerprint := r.computeFingerprint(dependency, !dependency.Standard || dependency.Dir == pkg.Dir)
		codeDigests = append(codeDigests, fingerprint.codeDigest)
		contentDigests = append(contentDigests, fingerprint.contentDigest)
		combinedAccess = combinedAccess.merge(fingerprint.targetAccess)
	}
	// A file that go cannot classify, such as one with an invalid //go:build line, appears only in ListedPackage.
	contentDigests = append(contentDigests, r.computeFingerprint(buildSpec.ListedPackage, true).contentDigest)
	pkg.CodeDigest = digest.HashStrings(codeDigests...)
	pkg.IsTargetIndependent = r.comparesTargets && !combinedAccess.readsEnvironment && !combinedAccess.readsBuildInfo
	pkg.ContentDigest = digest.HashValue(contentIdentity{
		goVersion:    t.GoSettings["GOVERSION"],
		filesDigest:  digest.HashStrings(contentDigests...),
		nativeDigest: buildSpec.NativeInputs.ComputeDigest(),
	})

	identity := binaryIdentity{
		queryDir: buildSpec.Query.Dir, importPath: pkg.Path, goVersion: t.GoSettings["GOVERSION"],
		codeDigest: pkg.CodeDigest, flags: t.Args.FormatBuildFlags(nil),
		nativeDigest: buildSpec.NativeInputs.ComputeDigest(),
	}
	if buildSpec.UsesCgo() {
		identity.env = t.DiffEnv(t.MakeBuildEnv(pkg.Backends))
	} else if t.OverridesGoEnv() {
		identity.env = t.DiffEnv(t.MakeGoEnv())
	}
	if !r.comparesTargets || combinedAccess.readsBuildInfo {
		identity.targetName = t.Name
	}
	pkg.BinaryKey = digest.HashValue(identity)
}

func (r targetReader) computeFingerprint(pkg *gocmd.Package, readsSource bool) packageFingerprint {
	return r.checkout.fingerprintCache.Get(fingerprintKey{pkg, r.files, readsSource}, func() packageFingerprint {
		parts := append([]string{pkg.ImportPath, pkg.Dir}, pkg.ListInputFiles()...)
		cgoFlags := [][]string{
			pkg.CgoCFLAGS, pkg.CgoCPPFLAGS, pkg.CgoCXXFLAGS, pkg.CgoFFLAGS, pkg.CgoLDFLAGS, pkg.CgoPkgConfig,
		}
		for _, flags := range cgoFlags {
			// Each list is hashed separately, so that moving a flag from one tool to another changes the digest.
			parts = append(parts, digest.HashStrings(flags...))
		}
		fingerprint := packageFingerprint{codeDigest: digest.HashStrings(parts...)}
		if !readsSource {
			return fingerprint
		}
		fingerprint.contentDigest = r.hashContent(pkg, fingerprint.codeDigest)
		if r.comparesTargets {
			fingerprint.targetAccess = r.findTargetAccess(pkg)
		}
		return fingerprint
	})
}

func (r targetReader) hashContent(pkg *gocmd.Package, codeDigest string) string {
	parts := []string{codeDigest}
	if pkg.Error != nil {
		parts = append(parts, pkg.Error.Err)
	}
	// The module cache is immutable, and pkg.Dir includes the module version.
	if fsutil.IsWithin(r.target.GoSettings["GOMODCACHE"], pkg.Dir) {
		return digest.HashStrings(parts...)
	}
	for _, name := range listSourceFiles(pkg) {
		parts = append(parts, r.files.HashFile(filepath.Join(pkg.Dir, name)))
	}
	if pkg.Module != nil {
		parts = append(parts, r.files.HashFile(pkg.Module.GoMod))
	}
	return digest.HashStrings(parts...)
}

// listSourceFiles lists all the files that the go command reads for pkg or its tests.
func listSourceFiles(pkg *gocmd.Package) []string {
	return slices.Concat(pkg.ListInputFiles(), pkg.InvalidGoFiles, pkg.TestEmbedFiles, pkg.XTestEmbedFiles)
}
