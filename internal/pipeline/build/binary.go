package build

import (
	"io/fs"
	"maps"
	"os"
	"time"

	"github.com/gpurun/gpurun/internal/base/digest"
	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/pipeline/plan"
	"github.com/gpurun/gpurun/internal/store/cache"
)

// A binaryKey selects the cached binary that is offered to the go command. The go command validates the inputs that it
// tracks, so the key needs only the untracked inputs, and those that would make runs overwrite each other's binaries.
// Its type and field names are part of the digest.
type binaryKey struct {
	dir, importPath string
	goSettings      gocmd.Settings
	env             []config.Variable
	unset           []string
	flags           []string
	backends        []string
	// native is a digest of the headers, the libraries and the output of pkg-config.
	native string
}

func computeCacheKey(build *plan.Build) string {
	t := build.Target
	pkg := build.Package
	key := binaryKey{
		importPath: pkg.Path, goSettings: maps.Clone(t.GoSettings), env: t.Spec.Env, unset: t.Spec.UnsetVariables,
		flags: t.Args.WithoutFlags("x").FormatBuildFlags(t.Tags), backends: pkg.Backends,
		native: pkg.BuildSpec.NativeInputs.ComputeDigest(),
	}
	// The cache and checkout paths can differ between CI jobs. A binary embeds its source paths, so it is valid for
	// another checkout only under -trimpath.
	for _, name := range []string{"GOCACHE", "GOMODCACHE", "GOENV", "GOMOD", "GOWORK", "GOROOT"} {
		delete(key.goSettings, name)
	}
	if !t.Args.GetBool("trimpath") {
		key.dir = pkg.Dir
	}
	return digest.HashValue(key)
}

// A binary is one test binary in the run directory.
type binary struct {
	build          *plan.Build
	cacheKey, path string

	// verifiedInfo describes the file at the time that checksum was computed, or is nil.
	verifiedInfo fs.FileInfo
	checksum     cache.Checksum
	// isSent is true once the binary's Result has been sent.
	isSent bool
	// wasLinked is true if go linked the binary in this run.
	wasLinked bool
	// isStale is true if one of the binary's C inputs changed during the build.
	isStale bool
}

// unverifiedModTime is the modification time of a cached binary that go has not yet checked. The go command sets it to
// the current time when it finds the binary up to date.
var unverifiedModTime = time.Unix(1e9, 0)

// restoreFromCache moves the cached binary, if there is one, to the go command's output path.
func (b *binary) restoreFromCache(binaryCache *cache.BinaryCache) {
	checksum, found := binaryCache.MoveOut(b.cacheKey, b.path)
	if !found {
		return
	}
	info, err := os.Stat(b.path)
	if err != nil || os.Chtimes(b.path, unverifiedModTime, unverifiedModTime) != nil {
		_ = os.Remove(b.path)
		return
	}
	b.verifiedInfo = info
	b.checksum = checksum
}

// checkReady reports whether go has written the binary or found it up to date, and updates its checksum. The go command
// does either only after vet has passed. mayBeCopied is true if go installs a binary by copying, which can reuse the
// inode of the previous binary.
func (b *binary) checkReady(mayBeCopied bool) bool {
	info, err := os.Stat(b.path)
	if err != nil || info.ModTime().Equal(unverifiedModTime) {
		return false
	}
	if b.isVerifiedFile(info) && !mayBeCopied {
		return true
	}
	checksum, err := cache.ComputeChecksum(b.path)
	if err != nil {
		return false
	}
	b.wasLinked = b.verifiedInfo == nil || checksum != b.checksum
	b.verifiedInfo = info
	b.checksum = checksum
	return true
}

func (b *binary) isVerifiedFile(info fs.FileInfo) bool {
	return b.verifiedInfo != nil && os.SameFile(b.verifiedInfo, info) && b.verifiedInfo.Size() == info.Size()
}

// isCacheable reports whether a later run could use the binary.
func (b *binary) isCacheable() bool {
	info, err := os.Stat(b.path)
	return err == nil && b.isVerifiedFile(info) && !b.isStale && !b.build.Package.BuildSpec.NativeInputs.IsIncomplete
}
