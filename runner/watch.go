package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/base/atomicfile"
	"github.com/gpurun/gpurun/internal/base/fsutil"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/textfmt"
	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/runner/internal/watch"
)

// ErrSuperseded is the cause with which Watch cancels a run that an edit or a key press has made obsolete.
var ErrSuperseded = errors.New("superseded")

// A WatchFrontend connects Watch to the command line and the outputs. Every field must be set.
type WatchFrontend struct {
	// Stdin supplies key presses.
	Stdin *os.File
	// Stderr receives the prompts and run headings. Standard output may be reserved for -json events.
	Stderr io.Writer
	// ReloadOptions recomputes the options, since the config and its profile may have changed. isFailedOnly is true
	// for a run of the open failures, which ignores the profile's test selection.
	ReloadOptions func(isFailedOnly bool) (Options, error)
	// RunPlan runs planned in session, and writes its results unless ctx is canceled with ErrSuperseded. A test
	// failure is not an error.
	RunPlan func(ctx context.Context, session *Session, planned *PlannedRun) error
	// PrintNotice prints a warning, and PrintError an error that does not end the watch.
	PrintNotice func(string)
	PrintError  func(error)
	// SetCleanup receives the function that restores the terminal, for use if the process exits before Watch returns.
	SetCleanup func(cleanup func())
}

// A watchRequest is the next action of a watchLoop.
type watchRequest int

const (
	noRequest watchRequest = iota
	requestInitialRun
	requestChangedRun
	requestFullRun
	requestFailedRun
	requestQuit
)

var requestsByKey = map[rune]watchRequest{'a': requestFullRun, 'f': requestFailedRun, 'q': requestQuit}

// A watchLoop reruns tests as their files are edited.
type watchLoop struct {
	frontend      WatchFrontend
	options       Options
	session       *Session
	watcher       *watch.Watcher
	keys          <-chan rune
	outputTracker *watch.OutputTracker
	lastRuns      *LastRuns
	// config is the latest config that was valid.
	config *config.Config
	// rootDir is the root of the project's repository.
	rootDir string
	// promptTime is when the latest prompt was written.
	promptTime time.Time
	// createdPaths accumulates Edit.CreatedPaths during the current run.
	createdPaths map[string]string

	nextRequest watchRequest
	// editedPaths are the files that the user has saved since the last run started.
	editedPaths []string
	// canRenewSession is true if the session's package list is still valid, so that go list need not run again.
	canRenewSession bool
	// isShowingResults is true if the console output ends with a run's results, not with an error or a canceled run.
	isShowingResults bool
}

// Watch runs the tests, and then reruns those affected by each edit, until the user quits or ctx is canceled. It
// returns an error only if it cannot start or complete the first run. options must not specify a bundle.
func Watch(ctx context.Context, options Options, frontend WatchFrontend) error {
	watcher, err := watch.New()
	if err != nil {
		return err
	}
	w := &watchLoop{
		frontend: frontend, options: options, watcher: watcher,
		outputTracker: watch.NewOutputTracker(), lastRuns: &LastRuns{},
	}
	defer func() { w.session.Close() }()
	defer watcher.Close()
	keys, restoreTerminal := watch.ReadKeys(frontend.Stdin)
	defer restoreTerminal()
	frontend.SetCleanup(restoreTerminal)
	w.keys = keys

	// An error in the first run means an invalid command line. A later one comes from an edit, which the next edit may
	// fix.
	if err := w.handleRequest(ctx, requestInitialRun); err != nil {
		return err
	}
	for w.waitForRequest(ctx); w.nextRequest != requestQuit && ctx.Err() == nil; w.waitForRequest(ctx) {
		if err := w.handleRequest(ctx, w.nextRequest); err != nil && ctx.Err() == nil {
			frontend.PrintError(err)
			w.printPrompt()
		}
	}
	return nil
}

func (w *watchLoop) waitForRequest(ctx context.Context) {
	for w.nextRequest == noRequest && ctx.Err() == nil {
		select {
		case edit := <-w.watcher.Edits:
			edit = w.removeStepOutputs(edit)
			w.recordEdit(edit, lists.Filter(edit.Paths, w.recordIdleChange))
		case key := <-w.keys:
			w.nextRequest = requestsByKey[key]
		case <-ctx.Done():
		}
	}
}

// maxConsoleDelay is how long the prompt may take to reach a file that the console output is piped to.
const maxConsoleDelay = 500 * time.Millisecond

// recordIdleChange records that path changed between runs, and reports whether the change is a save by the user.
func (w *watchLoop) recordIdleChange(path string) bool {
	isConsoleLog := w.outputTracker.IsOutput(path) && !watch.IsTestdata(path) &&
		time.Since(w.promptTime) < maxConsoleDelay
	if isConsoleLog || w.isGpurunOutput(path) {
		return false
	}
	w.outputTracker.RecordSave(path)
	return true
}

// isGpurunOutput reports whether path is one of gpurun's output files, or its standard output or standard error.
func (w *watchLoop) isGpurunOutput(path string) bool {
	return slices.Contains(w.options.OutputPaths, path) ||
		atomicfile.IsSameFile(path, os.Stdout) || atomicfile.IsSameFile(path, os.Stderr)
}

// recordEdit requests a run for savedPaths, which are the paths of edit that the user saved.
func (w *watchLoop) recordEdit(edit watch.Edit, savedPaths []string) {
	if edit.Err != nil {
		w.frontend.PrintNotice(edit.Err.Error())
	}
	w.editedPaths = append(w.editedPaths, savedPaths...)
	if len(savedPaths) > 0 {
		w.canRenewSession = w.canRenewSession && !edit.ChangesPackageGraph
		w.nextRequest = cmp.Or(w.nextRequest, requestChangedRun)
	}
}

// handleRequest plans and executes the run for request.
func (w *watchLoop) handleRequest(ctx context.Context, request watchRequest) error {
	editedPaths := w.editedPaths
	w.nextRequest = noRequest
	w.editedPaths = nil
	w.lastRuns.RecordEdits(w.rootDir, lists.Filter(editedPaths, w.watcher.IsInTree))
	if request == requestFailedRun && len(editedPaths) > 0 {
		// A run of the failures does not test the edits, so they stay pending.
		w.recordEdit(watch.Edit{}, editedPaths)
	}
	wasShowingResults := w.isShowingResults
	w.isShowingResults = false
	planned, err := w.createPlan(ctx, request)
	if w.session != nil {
		// If no run follows, the steps' servers and locks must not remain until the next edit.
		defer w.session.closeSetupWithNotice()
	}
	if err != nil {
		return err
	}
	inputs := watch.CollectInputs(planned.Plan, w.getConfigPath())
	for _, dir := range planned.listInputDirs() {
		err = cmp.Or(err, w.watcher.AddTree(dir))
	}
	if err := cmp.Or(err, w.watcher.AddDirectories(inputs.ListDirectories())); err != nil {
		return err
	}
	if request == requestChangedRun && len(planned.Plan.Units) == 0 && len(planned.failedSteps) == 0 {
		if !wasShowingResults {
			w.printLine("\n" + w.formatHeading(request, editedPaths) + ", but no package needs to be rerun")
			w.printPrompt()
		}
		w.isShowingResults = true
		return nil
	}
	if request != requestInitialRun {
		w.printLine("\n" + w.formatHeading(request, editedPaths))
	}
	w.options.OutputPaths = slices.Concat(w.options.OutputPaths, planned.CoverProfiles)
	if err := w.runPlan(ctx, planned, inputs); err != nil {
		return err
	}
	w.isShowingResults = w.nextRequest == noRequest
	if w.isShowingResults && ctx.Err() == nil {
		w.printPrompt()
	}
	return nil
}

func (w *watchLoop) createPlan(ctx context.Context, request watchRequest) (*PlannedRun, error) {
	isRenewed := w.canRenewSession && request == requestChangedRun && w.session.renew()
	w.canRenewSession = false
	if !isRenewed {
		if err := w.openSession(ctx, request); err != nil {
			return nil, err
		}
	}
	if err := w.runSteps(ctx); err != nil {
		return nil, err
	}
	planned, err := w.session.Plan(ctx)
	// --failed restores the options of an earlier run, so its session cannot be reused.
	w.canRenewSession = err == nil && !w.options.Plan.FailedOnly && w.nextRequest == noRequest
	return planned, err
}

func (w *watchLoop) openSession(ctx context.Context, request watchRequest) (err error) {
	w.session.Close()
	w.session = nil
	if request != requestInitialRun {
		options, err := w.frontend.ReloadOptions(request == requestFailedRun)
		if err != nil {
			return err
		}
		options.Plan.ChangedOnly = request == requestChangedRun
		options.Plan.FailedOnly = request == requestFailedRun
		w.options = options
	}
	if request == requestFullRun {
		w.lastRuns = &LastRuns{}
	}
	w.options.LastRuns = w.lastRuns
	if w.options.Plan.FailedOnly {
		// A run of some of a package's tests must not be recorded as a run of the package.
		w.options.LastRuns = nil
	}
	if w.session, err = Open(ctx, w.options); err != nil {
		return err
	}
	w.session.Project().Files.IsTestOutput = w.outputTracker.IsOutput
	w.rootDir = w.session.Project().RepositoryRoot
	w.config = w.session.Config
	w.watcher.Exclude(w.session.listStateDirs())
	return cmp.Or(w.watcher.AddTree(w.rootDir), w.watchStepInputs())
}

func (w *watchLoop) getConfigPath() string {
	return fsutil.JoinIfRelative(w.options.WorkDir, cmp.Or(w.config.Path, config.FileName))
}

// runPlan runs planned until it ends, or until a key press or an edit to inputs supersedes it.
func (w *watchLoop) runPlan(ctx context.Context, planned *PlannedRun, inputs watch.Inputs) error {
	runCtx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	w.outputTracker.BeginRun()
	w.createdPaths = map[string]string{}
	runResult := make(chan error, 1)
	go func() { runResult <- w.frontend.RunPlan(runCtx, w.session, planned) }()
	for {
		select {
		case edit := <-w.watcher.Edits:
			if w.recordEditDuringRun(edit, inputs) {
				cancel(ErrSuperseded)
			}
		case key := <-w.keys:
			if request, ok := requestsByKey[key]; ok {
				w.nextRequest = request
				cancel(ErrSuperseded)
			}
		case err := <-runResult:
			w.recordEditDuringRun(w.watcher.FlushPendingEdit(), inputs)
			w.discardTemporaryFileEdits()
			return err
		}
	}
}

// recordEditDuringRun records edit, and reports whether it supersedes the run by changing one of inputs. Any other
// save triggers a separate run afterward.
func (w *watchLoop) recordEditDuringRun(edit watch.Edit, inputs watch.Inputs) (supersedesRun bool) {
	edit = w.removeStepOutputs(edit)
	maps.Copy(w.createdPaths, edit.CreatedPaths)
	savedPaths := lists.Filter(edit.Paths, func(path string) bool {
		if inputs.IsBuildInput(path) || w.isStepInput(path) {
			return w.outputTracker.RecordSave(path)
		}
		if w.isGpurunOutput(path) {
			return false
		}
		isOutput, isNew := w.outputTracker.RecordChange(path, edit.CreatedPaths[path])
		if isNew {
			w.frontend.PrintNotice("the tests seem to write " + w.formatRelativePath(path) +
				", so changes to it during a run will not start another")
		}
		return !isOutput
	})
	w.recordEdit(edit, savedPaths)
	supersedesRun = slices.ContainsFunc(savedPaths, inputs.Contains) || slices.ContainsFunc(savedPaths, w.isStepInput)
	if supersedesRun {
		// The canceled run must be repeated, even if the saved file turns out to be temporary.
		clear(w.createdPaths)
	}
	return supersedesRun
}

// discardTemporaryFileEdits removes from editedPaths the files that were both created and deleted during the run.
func (w *watchLoop) discardTemporaryFileEdits() {
	w.editedPaths = slices.DeleteFunc(w.editedPaths, func(path string) bool {
		return w.createdPaths[path] != "" && !fsutil.Exists(path)
	})
	if len(w.editedPaths) == 0 && w.nextRequest == requestChangedRun {
		w.nextRequest = noRequest
	}
}

func (w *watchLoop) formatRelativePath(path string) string {
	return filepath.Clean(gocmd.FormatLocalPattern(w.options.WorkDir, path))
}

// formatHeading returns the line that precedes the run for request. editedPaths must not be empty for
// requestChangedRun.
func (w *watchLoop) formatHeading(request watchRequest, editedPaths []string) string {
	if request == requestFullRun {
		return textfmt.FormatBold("Running all")
	}
	if request == requestFailedRun {
		return textfmt.FormatBold("Running the failures")
	}
	editedPaths = lists.SortUnique(editedPaths)
	fileList := textfmt.SanitizeLine(w.formatRelativePath(editedPaths[0]), textfmt.MaxNameWidth)
	if len(editedPaths) > 1 {
		fileList += " and " + textfmt.FormatCount(len(editedPaths)-1, "other file")
	}
	return textfmt.FormatBold(fileList + " changed")
}

func (w *watchLoop) printPrompt() {
	failuresLabel := "failures"
	if failureCount := w.session.countOpenFailures(); failureCount > 0 {
		failuresLabel = fmt.Sprintf("failures (%d)", failureCount)
	}
	w.promptTime = time.Now()
	w.printLine(textfmt.FormatFaint("Watching. Press a for all, f for " + failuresLabel + ", q to quit."))
}

func (w *watchLoop) printLine(text string) { _, _ = fmt.Fprintln(w.frontend.Stderr, text) }
