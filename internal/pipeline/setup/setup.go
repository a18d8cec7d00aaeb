// Package setup runs the config's setup steps, such as the compilation of kernels, and skips those whose outputs are
// current.
//
// The outputs are files in the user's checkout, which all targets and all concurrent runs share. A run therefore holds
// a shared lock while it uses them and an exclusive lock while it replaces them, and targets that need different
// content in one file run in separate phases.
package setup

import (
	"context"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/base/digest"
	"github.com/gpurun/gpurun/internal/base/proc"
	"github.com/gpurun/gpurun/internal/store/cache"
)

// A Result is the outcome of a Task.
type Result struct {
	*Task
	// Digest changes with the task's settings and with the content of its inputs and outputs.
	Digest      string
	OutputFiles []File
	// Failure is nil if the task succeeded.
	Failure *Failure
}

// A Failure describes a command that failed.
type Failure struct {
	Reason string
	// Output is the start and the end of what the command printed. LogPath has all of it, if Output is incomplete.
	Output, LogPath string
	Duration        time.Duration
	// IsTeardown is true if the command was the step's teardown.
	IsTeardown bool
	// wasKilled is true if the command did not exit by itself.
	wasKilled bool
}

// Options configures a Runner.
type Options struct {
	// Dir is the config's directory, in which the commands run.
	Dir   string
	Cache cache.Cache
	// LockDir is the host's lock directory, or "" if no other run can access Dir.
	LockDir string
	// BundleDir has the content of each file in Task.BundledOutputs, named by its digest.
	BundleDir string
	// StartTime is when the caller began to read the checkout.
	StartTime time.Time
	// OnNotice receives progress messages.
	OnNotice func(text string)
}

// A Runner runs the steps of one gpurun run. It must be closed, and is not safe for concurrent use.
type Runner struct {
	options    Options
	store      store
	state      *checkoutState
	locks      checkoutLocks
	supervisor *proc.Supervisor
	// teardowns are the tasks whose teardown is pending, in the order in which they started.
	teardowns []teardown
	// completedTasks are the tasks without outputs that have run. They run only once, since they may start a server.
	completedTasks []*Task
	// HasModifiedFiles is set if the checkout may have changed since Options.StartTime. The caller may reset it.
	HasModifiedFiles bool
}

// NewRunner returns a Runner that has run nothing.
func NewRunner(options Options) *Runner {
	return &Runner{options: options, store: store{options.Cache}}
}

// Prepare brings the outputs of tasks up to date in order, and keeps other runs from replacing them until the next
// call or Close. After a task fails, the later tasks of its target are omitted from the results.
func (r *Runner) Prepare(ctx context.Context, tasks []*Task) ([]Result, error) {
	if err := r.options.Cache.Create(); err != nil {
		return nil, err
	}
	if err := r.locks.beginUpdate(ctx, r.options); err != nil {
		return nil, err
	}
	defer r.locks.endUpdate()
	if r.options.BundleDir == "" {
		r.state = r.store.loadState(r.options.Dir)
		defer r.store.saveState(r.state)
	} else if r.state == nil {
		r.state = newCheckoutState(r.options.Dir)
	}
	var results []Result
	failedTargets := map[string]bool{}
	for _, task := range tasks {
		if failedTargets[task.Target] {
			continue
		}
		result, err := r.prepareTask(ctx, task)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if err != nil {
			result.Failure = &Failure{Reason: err.Error()}
		}
		failedTargets[task.Target] = result.Failure != nil
		results = append(results, result)
	}
	return results, nil
}

func (r *Runner) prepareTask(ctx context.Context, task *Task) (Result, error) {
	result := Result{Task: task}
	if task.Teardown != nil && !slices.ContainsFunc(r.teardowns, func(t teardown) bool { return t.task == task }) {
		r.teardowns = append(r.teardowns, teardown{task: task})
	}
	if task.BundledOutputs != nil {
		result.OutputFiles, result.Digest = task.BundledOutputs, digest.HashValue(task.BundledOutputs)
		return result, r.installOutputs(task, task.BundledOutputs, r.options.BundleDir)
	}
	if task.Err != nil {
		return result, task.Err
	}
	inputs, err := r.state.hashInputs(task)
	if err != nil {
		return result, err
	}
	key := digest.HashStrings(task.SettingsDigest, digest.HashValue(inputs.files))
	switch outputs, isCached := r.store.loadOutputs(key, r.options.Dir); {
	case slices.Contains(r.completedTasks, task):
	case len(task.Outputs) == 0:
		result.Failure = r.runCommand(ctx, task, task.Env)
		r.completedTasks = append(r.completedTasks, task)
	case isCached && r.reuseOutputs(ctx, task, outputs):
		result.OutputFiles = outputs
	default:
		result.OutputFiles, result.Failure, err = r.rebuildOutputs(ctx, task, inputs)
		if err != nil || result.Failure != nil {
			return result, err
		}
		// If an input changed while the command ran, the outputs may be from either version.
		if r.state.areInputsUnchanged(task, inputs) {
			r.store.saveOutputs(key, r.options.Dir, result.OutputFiles)
		}
	}
	result.Digest = digest.HashStrings(key, digest.HashValue(result.OutputFiles))
	return result, nil
}

// reuseOutputs reports whether outputs are in place, after restoring them from the cache if necessary. It does not
// restore a file that the user has deleted or modified, so that cleaning the project forces the step to run.
func (r *Runner) reuseOutputs(ctx context.Context, task *Task, outputs []File) bool {
	if r.state.hasOutputs(task, outputs) {
		r.state.markAsWritten(outputs)
		// Another run may have just written them.
		r.HasModifiedFiles = r.HasModifiedFiles || slices.ContainsFunc(outputs, func(output File) bool {
			return !r.state.readStamp(output.Path).IsReliable(r.options.StartTime)
		})
		return true
	}
	if slices.ContainsFunc(outputs, r.state.isModifiedByUser) || r.locks.acquireWriteAccess(ctx) != nil {
		return false
	}
	return r.installOutputs(task, outputs, r.store.getDir()) == nil
}

// GetContentPath returns the path of a file that has the content of output.
func (r *Runner) GetContentPath(output File) string {
	if r.state.hasFile(output) {
		return r.state.resolvePath(output.Path)
	}
	return r.store.getPath(output.Digest)
}

// Close runs the pending teardown commands in reverse order, releases the locks, and returns the teardowns that
// failed. It can be called again.
func (r *Runner) Close() (failedTeardowns []Result) {
	for _, pending := range slices.Backward(r.teardowns) {
		if failure := r.runTeardown(pending); failure != nil {
			failure.Reason, failure.IsTeardown = "teardown: "+failure.Reason, true
			failedTeardowns = append(failedTeardowns, Result{Task: pending.task, Failure: failure})
		}
	}
	r.teardowns = nil
	if r.supervisor != nil {
		r.supervisor.Close(true)
		r.supervisor = nil
	}
	r.locks.close()
	return failedTeardowns
}
