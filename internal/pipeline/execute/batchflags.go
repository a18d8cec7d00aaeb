package execute

import (
	"strconv"

	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/gotool/testsource"
	"github.com/gpurun/gpurun/internal/pipeline/plan"
)

// addBatchFlags adds the flags that select the batch's tests and control how they run.
func (s processSpec) addBatchFlags(flags *binaryFlags) {
	args := s.target().Args
	isInBatch := map[string]bool{}
	for _, name := range s.batch.Tests {
		isInBatch[name] = true
	}
	var tests, benchmarks, fuzzTargets []string
	var skipPatterns []string
	if pattern := s.batch.SubtestFilter.FormatPattern(); pattern != "" {
		skipPatterns = append(skipPatterns, pattern)
	}
	for _, test := range s.job.Tests {
		for _, subtests := range test.Subtests {
			if subtests.Skip != nil && isInBatch[test.Name()] {
				skipPatterns = append(skipPatterns, gocmd.FormatTestPattern([]string{test.Name()}, subtests.Pattern))
			}
		}
		switch {
		case !isInBatch[test.Name()]:
		case test.Func.Kind == testsource.Benchmark:
			benchmarks = append(benchmarks, test.Name())
		case test.IsBenchmarkOrFuzz:
			fuzzTargets = append(fuzzTargets, test.Name())
		default:
			tests = append(tests, test.Name())
		}
	}
	if !s.batch.AllSelected {
		selection := plan.ParseSelection(args)
		flags.set("run", selection.Run.RestrictToTests(tests))
		flags.set("bench", narrowOrDisable(selection.Bench, benchmarks))
		flags.set("fuzz", narrowOrDisable(selection.Fuzz, fuzzTargets))
	}
	if len(skipPatterns) > 0 {
		flags.set("skip", gocmd.JoinSkipPatterns(append(skipPatterns, args.Get("skip"))))
	}
	// Each unit of -count runs a test once per entry of -cpu.
	runCount := (s.batch.RunCount + args.CountCPUValues() - 1) / args.CountCPUValues()
	if len(benchmarks) == 0 && runCount > 0 && runCount < args.GetInt("count", 1) {
		flags.set("count", strconv.Itoa(runCount))
	}
	if s.batch.DisablesParallelism {
		flags.set("parallel", "1")
	}
	if s.batch.ForcesFailFast || s.batch.IgnoresFailFast {
		flags.set("failfast", strconv.FormatBool(s.batch.ForcesFailFast))
	}
}

// narrowOrDisable restricts pattern to names. It returns "" if names is empty, because only an empty pattern disables
// -bench and -fuzz.
func narrowOrDisable(pattern gocmd.TestPattern, names []string) string {
	if len(names) == 0 {
		return ""
	}
	return pattern.RestrictToTests(names)
}
