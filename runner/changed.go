package runner

// This file determines which units --changed may omit.

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/gpurun/gpurun/internal/base/atomicfile"
	"github.com/gpurun/gpurun/internal/base/digest"
	"github.com/gpurun/gpurun/internal/base/environ"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/pipeline/build"
	"github.com/gpurun/gpurun/internal/pipeline/catalog"
	"github.com/gpurun/gpurun/internal/pipeline/execute"
	"github.com/gpurun/gpurun/internal/pipeline/plan"
	"github.com/gpurun/gpurun/internal/pipeline/project"
	"github.com/gpurun/gpurun/internal/store/history"
)

// shellVariables are environment variables that change between commands and that no test depends on.
var shellVariables = []string{"_", "PWD", "OLDPWD", "SHLVL", "COLUMNS", "LINES"}

// An inputHasher computes the digests of the inputs that a test can read without an entry in its test log.
type inputHasher struct {
	environmentDigest string
	// digestsByDir maps each input directory to a function that returns the digests of its files.
	digestsByDir map[string]func() history.UnloggedInputs
}

// startHashingInputs starts computing the digests in the background. outputPaths are the files that the run writes,
// which are excluded from the digests.
func (s *Session) startHashingInputs(packageCatalog *catalog.Catalog, outputPaths []string) *inputHasher {
	env := environ.Parse(s.options.Env)
	maps.DeleteFunc(env, func(name, _ string) bool { return slices.Contains(shellVariables, name) })
	hasher := &inputHasher{
		environmentDigest: digest.HashStrings(env.ListEntries()...),
		digestsByDir:      map[string]func() history.UnloggedInputs{},
	}
	if s.checkout == nil {
		return hasher
	}
	files, startTime := s.Project().Files, time.Now()
	excludedPaths := slices.Concat(outputPaths, s.listStateDirs())
	isExcluded := func(path string) bool {
		return slices.Contains(excludedPaths, path) || atomicfile.IsTempFile(path) ||
			files.IsTestOutput != nil && files.IsTestOutput(path)
	}
	for _, pkg := range slices.Concat(slices.Collect(maps.Values(packageCatalog.Packages))...) {
		for _, dir := range s.listInputDirs(pkg) {
			if hasher.digestsByDir[dir] != nil {
				continue
			}
			hasher.digestsByDir[dir] = sync.OnceValue(func() (inputs history.UnloggedInputs) {
				inputs.GoFiles, inputs.DataFiles = project.StampFiles(dir, startTime, isExcluded)
				return inputs
			})
			go hasher.digestsByDir[dir]()
		}
	}
	return hasher
}

// listStateDirs returns the directories that change in every run. CI jobs often put them inside the checkout.
func (s *Session) listStateDirs() []string {
	options, settings := s.options, s.checkout.Settings
	homeDir, _ := os.UserHomeDir()
	dirs := []string{
		options.Cache.Dir, options.LockDir, settings["GOCACHE"], settings["GOMODCACHE"], os.TempDir(), homeDir,
	}
	return lists.Map(dirs, filepath.Clean)
}

// waitForDigests returns the combined digests for a package whose input directories are dirs.
func (s *inputHasher) waitForDigests(dirs []string) history.UnloggedInputs {
	var goFileDigests, dataFileDigests []string
	for _, dir := range dirs {
		if getDigests := s.digestsByDir[dir]; getDigests != nil {
			goFileDigests = append(goFileDigests, getDigests().GoFiles)
			dataFileDigests = append(dataFileDigests, getDigests().DataFiles)
		}
	}
	combineDigests := func(digests []string) string {
		if slices.Contains(digests, "") {
			return ""
		}
		return digest.HashStrings(digests...)
	}
	return history.UnloggedInputs{
		Environment: s.environmentDigest,
		DataFiles:   combineDigests(dataFileDigests),
		GoFiles:     combineDigests(goFileDigests),
	}
}

// listInputDirs returns the input directories of pkg. It returns nil for a bundle, whose revision covers all of its
// files, and outside a module, where the working directory is unrelated to the tests.
func (s *Session) listInputDirs(pkg *catalog.Package) []string {
	if s.checkout == nil || len(s.Project().Modules) == 0 {
		return nil
	}
	return s.checkout.ListInputDirs(pkg)
}

// listInputDirs returns the directories whose files count as inputs of any of the packages.
func (p *PlannedRun) listInputDirs() []string {
	return slices.Sorted(maps.Keys(p.inputHasher.digestsByDir))
}

// findUnchangedUnits maps each unit's key to whether the unit has already passed with its current inputs. planned must
// contain both changed and unchanged units.
func (s *Session) findUnchangedUnits(ctx context.Context, planned *PlannedRun) (map[string]bool, error) {
	env := environ.Parse(s.options.Env)
	isUnchanged := map[string]bool{}
	passes := map[string]history.Pass{}
	for _, u := range planned.Plan.Units {
		pass, unloggedInputs, hasRunInWatch := s.options.LastRuns.lookup(u.Key())
		if !hasRunInWatch {
			pass = s.loadHistory().Passes[u.Key()]
			unloggedInputs = planned.inputHasher.waitForDigests(s.listInputDirs(u.Package))
		}
		passes[u.Key()] = pass
		isUnchanged[u.Key()] = pass.InputDigest == u.InputDigest && pass.Reads.IsCurrent(env) &&
			s.hasSameUnloggedInputs(u, pass.UnloggedInputs, unloggedInputs)
	}
	if s.checkout == nil || s.isRenewed {
		// A renewed session has received every edit made since the go command last checked the binaries.
		return isUnchanged, nil
	}
	return isUnchanged, s.compareBinaries(ctx, planned, passes, isUnchanged)
}

func (s *Session) hasSameUnloggedInputs(u *plan.Unit, previousInputs, currentInputs history.UnloggedInputs) bool {
	hasSameData := previousInputs.Environment == currentInputs.Environment &&
		previousInputs.DataFiles == currentInputs.DataFiles && currentInputs.DataFiles != ""
	hasSameSource := previousInputs.GoFiles == currentInputs.GoFiles && currentInputs.GoFiles != ""
	if hasSameData && hasSameSource || !u.Package.HasTestFiles {
		return true
	}
	readKind := catalog.MayReadData
	if u.Package.BuildSpec != nil {
		readKind = s.checkout.FindUnloggedReads(u.Package)
	}
	if !u.Target.WritesTestLog() {
		readKind = max(readKind, catalog.MayReadData)
	}
	return readKind == catalog.ReadsNothingUnlogged || readKind == catalog.MayReadData && hasSameData
}

// compareBinaries runs the go command to update the binaries of the unchanged units, and clears a unit's entry in
// isUnchanged unless its checksum equals the one in passes. Only the go command knows every input of a binary.
func (s *Session) compareBinaries(
	ctx context.Context, planned *PlannedRun, passes map[string]history.Pass, isUnchanged map[string]bool,
) error {
	listUnchangedUnits := func(b *plan.Build) (units []*plan.Unit) {
		for _, u := range b.Units {
			units = append(append(units, u), u.Followers...)
		}
		return lists.Filter(units, func(u *plan.Unit) bool { return isUnchanged[u.Key()] })
	}
	builds := lists.Filter(planned.Plan.Builds, func(b *plan.Build) bool { return len(listUnchangedUnits(b)) > 0 })
	if len(builds) == 0 {
		return nil
	}
	workspace, err := s.openWorkspace(planned)
	if err != nil {
		return err
	}
	defer func() {
		s.closeWorkspace(ctx, workspace)
		s.closeSupervisor()
	}()
	workspace.onBuildWarning = func(execute.BuildWarning) {}
	unchangedPlan := *planned.Plan
	unchangedPlan.Builds = builds
	results, err := s.supplyInPhases(ctx, workspace, &unchangedPlan)
	for _, result := range results {
		for _, u := range listUnchangedUnits(result.Build) {
			isUnchanged[u.Key()] = result.Status == build.Built &&
				uint32(result.Checksum) == passes[u.Key()].BinaryChecksum
		}
	}
	return err
}
