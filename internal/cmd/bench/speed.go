//go:build linux

package main

import "strings"

// standardPackages matches 24 standard library packages whose -short tests are fast.
const standardPackages = "container/... encoding/ascii85 encoding/base32 encoding/base64 encoding/binary " +
	"encoding/csv encoding/hex encoding/pem hash/adler32 hash/crc32 hash/crc64 hash/fnv " +
	"text/scanner text/tabwriter unicode/... html path errors cmp maps"

const (
	oneTarget  = "cpu"
	twoTargets = "cuda,cpu"
)

// Setup command lines, which run before each timed command.
const (
	clearBinaryCacheLine = `rm -rf "$GPURUN_CACHE"`
	clearAllCachesLine   = `rm -rf "$GPURUN_CACHE" "$GOCACHE"`
	editLeafPackageLine  = `printf 'package p001\n\nvar Edit = %s\n' "$(date +%s%N)" > p001/edit.go`
)

// A workload is a set of packages and the shell in which to test them.
type workload struct {
	name            string
	shell           shell
	packagePatterns string
}

func formatTargetLoop(targets, line string) string {
	return "for target in " + strings.ReplaceAll(targets, ",", " ") + "; do " + line + "; done"
}

func printComparisonHeader() {
	printHeader("Work", "gpurun", "gotestsum", "Ratio", "go test -count=1", "go test, cached")
}

// compareTools prints one row, with each tool's time for the workload.
func (w workload) compareTools(title, targets, setupLine string, roundCount int) {
	flags := " -tags=$target -short " + w.packagePatterns
	times := w.shell.measureMedianSeconds(roundCount, setupLine,
		"gpurun -short --targets="+targets+" "+w.packagePatterns,
		formatTargetLoop(targets, "gotestsum -- -count=1"+flags),
		formatTargetLoop(targets, "go test -count=1"+flags),
		formatTargetLoop(targets, "go test"+flags))
	printRow(title+", "+w.name, formatSeconds(times[0]), formatSeconds(times[1]), formatRatio(times[1], times[0]),
		formatSeconds(times[2]), formatSeconds(times[3]))
}

func (w workload) compareRerunsAndFirstRuns() {
	w.compareTools("Rerun, two targets", twoTargets, "", *roundsFlag)
	w.compareTools("Rerun, one target", oneTarget, "", *roundsFlag)
	w.compareTools("First run, two targets", twoTargets, clearBinaryCacheLine, *roundsFlag)
	w.compareTools("First run, one target", oneTarget, clearBinaryCacheLine, *roundsFlag)
}

func generateDefaultModule() shell { return generateModule("generated", 25, 20) }

// benchmarkStandardLibrary prints only the standard library rows of the speed table.
func benchmarkStandardLibrary() {
	printComparisonHeader()
	standardWorkload := workload{name: "standard", shell: generateDefaultModule(), packagePatterns: standardPackages}
	standardWorkload.compareRerunsAndFirstRuns()
}

func benchmarkSpeed() {
	benchmarkStandardLibrary()

	generatedWorkload := workload{name: "generated", shell: generateDefaultModule(), packagePatterns: "./..."}
	generatedWorkload.compareRerunsAndFirstRuns()
	generatedWorkload.compareTools("One leaf edited, two targets", twoTargets, editLeafPackageLine, *roundsFlag)

	coldCacheWorkload := generatedWorkload
	coldCacheWorkload.shell.env = []string{"GOCACHE=" + joinTempPath("gocache")}
	coldCacheWorkload.compareTools("Empty compile cache, one target", oneTarget, clearAllCachesLine, 1)

	cgoWorkload := workload{name: "cgo", shell: generateCgoModule("cgo", 10, 20), packagePatterns: "./..."}
	cgoWorkload.compareTools("Rerun, one target", oneTarget, "", *roundsFlag)

	if *projectDir != "" {
		projectShell := shell{dir: *projectDir, env: []string{"CGO_ENABLED=0"}}
		projectWorkload := workload{name: "your project", shell: projectShell, packagePatterns: "./..."}
		projectWorkload.compareTools("Rerun, two targets", twoTargets, "", *roundsFlag)
	}
	benchmarkOverheads(generatedWorkload.shell)
}

// restoreCacheScript simulates the start of a CI job: every file in the checkout and in both caches is a new copy.
const restoreCacheScript = `mkdir -p "$GPURUN_CACHE" "$GOCACHE"
for dir in "$GPURUN_CACHE" "$GOCACHE"; do cp -r "$dir" "$dir.new"; rm -rf "$dir"; mv "$dir.new" "$dir"; done
rm -rf ../job-*
cp -r . "../job-$JOB"
sync`

// benchmarkRestoredCaches times a CI job that has restored its caches.
func benchmarkRestoredCaches() {
	printHeader("Restored caches, one target", "gpurun", "gotestsum", "Ratio")
	compareTools := func(title string, module shell, jobID, flags string) {
		module.env = append(module.env, "GOCACHE="+joinTempPath("restored"), "GOFLAGS="+flags)
		// CI_JOB_ID has a different value in every job.
		const jobPrefix = `cd ../job-*; export CI_JOB_ID=$$; `
		times := module.measureMedianSeconds(*roundsFlag, "JOB="+jobID+"; "+restoreCacheScript,
			jobPrefix+"gpurun --targets=cpu", jobPrefix+"gotestsum -- -count=1 -tags=cpu ./...")
		printRow(title, formatSeconds(times[0]), formatSeconds(times[1]), formatRatio(times[1], times[0]))
	}
	compareTools("The same directory, generated", generateDefaultModule(), "same", "")
	compareTools("A new directory, with -trimpath, generated", generateDefaultModule(), "$$", "-trimpath")
	cgoModule := generateCgoModule("cgo", 10, 20)
	compareTools("The same directory, cgo", cgoModule, "same", "")
}

// benchmarkOverheads times gpurun's work other than building and running tests.
func benchmarkOverheads(module shell) {
	printHeader("Work", "Time")
	// Short durations have a higher variance, so they get more rounds.
	roundCount := *roundsFlag * 3
	for _, targets := range []string{oneTarget, twoTargets} {
		times := module.measureMedianSeconds(roundCount, "",
			"gpurun --changed --targets="+targets,
			formatTargetLoop(targets, "go test -tags=$target ./..."))
		printRow("`--changed` with nothing changed, on "+targets,
			formatMilliseconds(times[0])+" (cached go test: "+formatMilliseconds(times[1])+")")
	}

	probeTimes := module.measureMedianSeconds(roundCount, "",
		"LD_LIBRARY_PATH= gpurun probe",
		"env -u LD_LIBRARY_PATH -u OCL_ICD_VENDORS -u VK_ICD_FILENAMES gpurun probe")
	printRow("`gpurun probe`, no device", formatMilliseconds(probeTimes[0]))
	printRow("`gpurun probe`, this machine's OpenCL and Vulkan drivers", formatMilliseconds(probeTimes[1]))

	const extraProcessCount = 1000
	manyTestsModule := generateModule("many", 1, extraProcessCount+1)
	for _, target := range []string{"cpu", "cuda"} {
		line := "exec gpurun --targets=" + target
		manyTestsModule.run(line)
		isolatedSeconds := manyTestsModule.measureSelfCPUSeconds(line + " --isolate")
		singleProcessSeconds := manyTestsModule.measureSelfCPUSeconds(line)
		printRow("gpurun's own CPU time for each further process, on "+target,
			formatMilliseconds((isolatedSeconds-singleProcessSeconds)/extraProcessCount))
	}
}
