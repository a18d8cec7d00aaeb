package build

import (
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/digest"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/pipeline/plan"
)

// A batchKey holds the properties that all builds of one go command share.
type batchKey struct {
	target, dir, envDigest string
	// hasNativeInputs is true if the packages have inputs that go does not track, and usesCgo if they contain C code.
	// Each requires flags that must not be applied to other packages.
	hasNativeInputs, usesCgo bool
	mode                     buildMode
}

// A buildMode selects the output of a go command.
type buildMode int

const (
	// modeCompileTests runs go test -c.
	modeCompileTests buildMode = iota
	// modeCheckOnly runs go test on packages without test files, which compiles and vets them and reports their
	// coverage blocks.
	modeCheckOnly
	// modeBaseline is modeCheckOnly with the test files hidden by an overlay.
	modeBaseline
)

// A batch is the set of builds that one go command performs.
type batch struct {
	key    batchKey
	builds []*plan.Build
	// binaryNames is needed because go test -c -o DIR/ rejects two packages with the same binary name.
	binaryNames map[string]bool
	argBytes    int
}

// nativeFlagBytes is the approximate command-line length of the flags for one package with C code.
const nativeFlagBytes = 250

func groupIntoBatches(builds []*plan.Build) []*batch {
	var batches []*batch
	batchesByKey := map[batchKey][]*batch{}
	// Packages without test files come last, so that they can join existing batches.
	for _, build := range lists.MoveMatchesToFront(builds, func(b *plan.Build) bool { return b.Package.HasTestFiles }) {
		binaryName := strings.ToLower(build.Package.BuildSpec.ListedPackage.BinaryName())
		hasCapacity := func(b *batch) bool {
			return b.argBytes < gocmd.GetMaxArgBytes() && (b.key.mode != modeCompileTests || !b.binaryNames[binaryName])
		}
		key := newBatchKey(build)
		needsNoBinary := key.mode == modeCompileTests && !build.Package.HasTestFiles
		if needsNoBinary &&
			(build.Target.Args.IsCoverageEnabled() || !slices.ContainsFunc(batchesByKey[key], hasCapacity)) {
			key.mode = modeCheckOnly
		}
		selectedBatch, found := lists.Find(batchesByKey[key], hasCapacity)
		if !found {
			selectedBatch = &batch{key: key, binaryNames: map[string]bool{}}
			batchesByKey[key] = append(batchesByKey[key], selectedBatch)
			batches = append(batches, selectedBatch)
		}
		selectedBatch.builds = append(selectedBatch.builds, build)
		selectedBatch.binaryNames[binaryName] = true
		selectedBatch.argBytes += len(build.Package.Path) + 1
		if key.hasNativeInputs {
			selectedBatch.argBytes += nativeFlagBytes
		}
	}
	return batches
}

func newBatchKey(build *plan.Build) batchKey {
	spec := build.Package.BuildSpec
	key := batchKey{
		target:          build.Target.Name,
		dir:             spec.Toolchain.Go.Dir,
		envDigest:       digest.HashStrings(spec.Toolchain.Go.Env...),
		hasNativeInputs: len(spec.NativeInputs.PackageDigests) > 0,
		usesCgo:         spec.UsesCgo(),
	}
	if build.IsCoverageBaseline {
		key.mode = modeBaseline
	}
	return key
}
