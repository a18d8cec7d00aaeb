package runner

// This file derives the seeds of gputest's random data.

import (
	"hash/crc32"
	"slices"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/pipeline/project"
)

// resolveDataSeed sets options.dataSeed, unless --failed has restored it.
func (s *Session) resolveDataSeed() {
	switch {
	case s.options.HasExplicitSeed:
		s.options.dataSeed = s.options.Seed
	case s.isFailedRerun():
	case s.bundle != nil:
		s.options.dataSeed = deriveDefaultSeed(s.bundle.ListModulePaths())
	default:
		getPath := func(module project.Module) string { return module.Path }
		s.options.dataSeed = deriveDefaultSeed(lists.Map(s.Project().Modules, getPath))
	}
}

// deriveDefaultSeed hashes the first of modulePaths in lexical order, so adding a nested module does not change the
// result. Unlike a commit hash, a module path is available without .git. The algorithm must not change, because hosts
// with different releases of gpurun need the same seed.
func deriveDefaultSeed(modulePaths []string) uint64 {
	if len(modulePaths) == 0 {
		return 0
	}
	return uint64(crc32.ChecksumIEEE([]byte(slices.Min(modulePaths))))
}

// computeRoundSeed returns the data seed of the 0-based round roundIndex. It is deterministic, so that a merge can pair
// the rounds of different hosts.
func (o Options) computeRoundSeed(roundIndex int) uint64 {
	if roundIndex == 0 || o.HasExplicitSeed {
		return o.dataSeed
	}
	// The increment of this Weyl sequence is odd, so its period is 2^32.
	const increment = 0x9e3779b9
	return uint64(uint32(o.dataSeed) + uint32(roundIndex)*increment)
}
