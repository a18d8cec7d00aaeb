package setup

import (
	"slices"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/config"
)

// GroupIntoPhases partitions targets so that the outputs of all targets in a phase can be in the checkout at the same
// time. results are those of Prepare for all the targets. There is always at least one phase.
func GroupIntoPhases(targets []string, results []Result) [][]string {
	listResults := func(target string) []Result {
		return lists.Filter(results, func(r Result) bool { return r.Target == target && r.Failure == nil })
	}
	phases := [][]string{nil}
	for _, target := range targets {
		hasConflict := func(otherTarget string) bool {
			return replacesOutput(listResults(target), listResults(otherTarget)) ||
				replacesOutput(listResults(otherTarget), listResults(target))
		}
		index := slices.IndexFunc(phases, func(phase []string) bool { return !slices.ContainsFunc(phase, hasConflict) })
		if index < 0 {
			index, phases = len(phases), append(phases, nil)
		}
		phases[index] = append(phases[index], target)
	}
	return phases
}

// replacesOutput reports whether preparing one target's results would modify or remove a file of otherResults.
func replacesOutput(results, otherResults []Result) bool {
	var globs []config.Glob
	isOwnOutput := map[File]bool{}
	for _, result := range results {
		globs = append(globs, result.Outputs...)
		for _, output := range result.OutputFiles {
			isOwnOutput[output] = true
		}
	}
	return slices.ContainsFunc(otherResults, func(otherResult Result) bool {
		return slices.ContainsFunc(otherResult.OutputFiles, func(output File) bool {
			return !isOwnOutput[output] && config.MatchesAnyGlob(globs, output.Path)
		})
	})
}
