package runner

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/gpurun/gpurun/internal/base/fsutil"
	"github.com/gpurun/gpurun/internal/base/proc"
	"github.com/gpurun/gpurun/internal/pipeline/build"
	"github.com/gpurun/gpurun/internal/pipeline/execute"
	"github.com/gpurun/gpurun/internal/pipeline/plan"
	"github.com/gpurun/gpurun/internal/store/cache"
)

// A workspace has the resources that Run and Build share: a directory, a process supervisor and a supplier of binaries.
type workspace struct {
	dir        string
	supervisor *proc.Supervisor
	supplier   build.Supplier

	// isolationTempDir holds the temporary files of isolated tests, or is "".
	isolationTempDir string
	// valuesDir holds the values recorded by gputest.Agree, or is "". It exists until the session is closed.
	valuesDir string
	// onBuildWarning receives the go command's output for successful builds. It may be called from any goroutine.
	onBuildWarning func(execute.BuildWarning)
	roundCount     int

	cache cache.Cache
	// hasNewCacheFiles is true if a file other than a binary was added to the cache.
	hasNewCacheFiles bool
}

// openWorkspace returns a workspace, which the caller must pass to closeWorkspace.
func (s *Session) openWorkspace(planned *PlannedRun) (*workspace, error) {
	w := &workspace{cache: s.options.Cache}
	w.cache.RemoveAbandoned()
	cachedBinaries, err := w.cache.OpenBinaryCache()
	if err != nil {
		return nil, err
	}
	// The plan that replaces a provisional one may need directories that this one does not.
	isProvisional := len(planned.earlyUnits) > 0
	isIsolated := func(job *plan.Job) bool { return job.Process.Isolate }
	if isProvisional || slices.ContainsFunc(planned.Plan.ListJobs(), isIsolated) {
		if w.isolationTempDir, err = s.createIsolationTempDir(); err != nil {
			return nil, err
		}
		// The journal is removed after the directory that it lists, by Close or by the reaper.
		s.tempDirs = append(s.tempDirs, w.cache.WriteJournal(cache.Journal{TempDirs: []string{w.isolationTempDir}}))
	}
	w.dir, err = s.newRunDir()
	if err == nil && (planned.Plan.ReferenceTarget != "" || isProvisional) {
		w.valuesDir, err = s.newRunDir()
	}
	if err != nil {
		return nil, err
	}
	w.supervisor, err = proc.NewSupervisor(s.tempDirs...)
	if err != nil {
		return nil, err
	}
	if s.bundle != nil {
		w.supplier = s.bundle
		return w, nil
	}
	w.supplier = build.New(build.Options{
		Dir: w.dir, BinaryCache: cachedBinaries, Scanner: s.checkout.Scanner, Supervisor: w.supervisor,
		MaxConcurrentCommands: planned.slotCount,
		OnWarning: func(target, text string) {
			w.onBuildWarning(execute.BuildWarning{Target: target, Text: text})
		},
	})
	return w, nil
}

// closeWorkspace releases w, except for its supervisor, which Session.Close closes. Closing the supervisor removes
// valuesDir, which is needed until the report has been written.
func (s *Session) closeWorkspace(ctx context.Context, w *workspace) {
	hasNewBinaries := w.supplier.Close()
	proc.RemoveTree(w.dir)
	isOrderly := ctx.Err() == nil
	s.closeSupervisor = sync.OnceFunc(func() { w.supervisor.Close(isOrderly) })
	w.cache.Trim(hasNewBinaries || w.hasNewCacheFiles)
}

// supplyInPhases builds p without running it. Each build has its own target's setup outputs.
func (s *Session) supplyInPhases(ctx context.Context, w *workspace, p *plan.Plan) ([]build.Result, error) {
	var allResults []build.Result
	for index, part := range s.setup.splitByPhase(p, nil) {
		if len(part.Builds) == 0 {
			continue
		}
		if err := s.setup.enterPhase(ctx, index); err != nil {
			return nil, err
		}
		results := make(chan build.Result, len(part.Builds))
		w.supplier.Supply(ctx, part.Builds, results)
		close(results)
		for result := range results {
			allResults = append(allResults, result)
		}
	}
	return allResults, ctx.Err()
}

// createIsolationTempDir creates the temporary directory for isolated tests. The name is short because a Unix socket
// path is limited to about 100 bytes.
func (s *Session) createIsolationTempDir() (string, error) {
	dir, err := os.MkdirTemp(fsutil.JoinIfRelative(s.options.WorkDir, os.TempDir()), "gpurun")
	if err != nil {
		return "", fmt.Errorf("creating a temporary directory: %w", err)
	}
	s.tempDirs = append(s.tempDirs, dir)
	return dir, os.Chmod(dir, 0o711)
}
