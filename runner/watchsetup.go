package runner

// This file keeps the files that setup steps write from triggering runs under --watch.

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/gpurun/gpurun/internal/base/fsutil"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/runner/internal/watch"
)

// matchesStepFile reports whether path matches one of the globs that getGlobs returns for the steps of cfg.
func matchesStepFile(cfg *config.Config, path string, getGlobs func(config.Step) []config.Glob) bool {
	if cfg == nil {
		return false
	}
	name, err := filepath.Rel(cfg.Dir, path)
	return err == nil && slices.ContainsFunc(cfg.Steps, func(step config.Step) bool {
		return config.MatchesAnyGlob(getGlobs(step), filepath.ToSlash(name))
	})
}

func (w *watchLoop) isStepOutput(path string) bool {
	return matchesStepFile(w.config, path, func(step config.Step) []config.Glob { return step.Outputs })
}

func (w *watchLoop) isStepInput(path string) bool {
	return matchesStepFile(w.config, path, func(step config.Step) []config.Glob { return step.Inputs })
}

// removeStepOutputs returns edit without the outputs of steps. They may be Go files, so the session is not renewed.
func (w *watchLoop) removeStepOutputs(edit watch.Edit) watch.Edit {
	pathCount := len(edit.Paths)
	edit.Paths = slices.DeleteFunc(edit.Paths, w.isStepOutput)
	w.canRenewSession = w.canRenewSession && len(edit.Paths) == pathCount
	return edit
}

// watchStepInputs watches the inputs that are outside the repository.
func (w *watchLoop) watchStepInputs() error {
	for _, step := range w.config.Steps {
		for _, input := range step.Inputs {
			base, _ := doublestar.SplitPattern(input.Pattern)
			if dir := filepath.Join(w.config.Dir, filepath.FromSlash(base)); !fsutil.IsWithin(w.rootDir, dir) {
				if err := w.watcher.AddTree(dir); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// runSteps runs the session's setup steps. The files that change meanwhile, such as the steps' intermediate files, are
// tested by the run that follows, so only an edit to the config or to a step's inputs requests another.
func (w *watchLoop) runSteps(ctx context.Context) error {
	if err := w.session.runSetup(ctx); err != nil || len(w.session.setup.tasks) == 0 {
		return err
	}
	// A server that a step started may write continuously, so the loop is bounded.
	const maxEditCount = 10
	hasEdits := false
	for range maxEditCount {
		edit := w.watcher.FlushPendingEdit()
		if len(edit.Paths) == 0 {
			break
		}
		hasEdits = true
		paths := slices.DeleteFunc(slices.DeleteFunc(edit.Paths, w.isStepOutput), w.isGpurunOutput)
		w.lastRuns.RecordEdits(w.rootDir, lists.Filter(paths, w.watcher.IsInTree))
		w.recordEdit(edit, lists.Filter(paths, func(path string) bool {
			return (w.isStepInput(path) || path == w.getConfigPath()) && w.outputTracker.RecordSave(path)
		}))
	}
	if !hasEdits {
		return nil
	}
	return w.session.reloadCheckout(ctx)
}
