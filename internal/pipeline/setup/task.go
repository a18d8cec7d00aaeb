package setup

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/digest"
	"github.com/gpurun/gpurun/internal/base/environ"
	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/device/backend"
	"github.com/gpurun/gpurun/internal/pipeline/target"
	"github.com/gpurun/gpurun/internal/testenv"
)

// A Task is one step for one target.
type Task struct {
	// Step has the references in its commands expanded.
	config.Step
	Target string
	Env    environ.Variables
	// SettingsDigest covers the command, the output patterns and the variables that can affect the outputs. It does not
	// depend on the checkout's path.
	SettingsDigest string
	// Err is the reason that the commands could not be expanded, or nil.
	Err error
	// BundledOutputs are the outputs that a bundle carries. If it is not nil, they replace the command.
	BundledOutputs []File
}

func (t *Task) String() string { return "setup step " + t.Name + " on " + t.Target }

// buildVariablePattern matches the inherited variables that compilers and build tools conventionally read. The others
// are not compared, because a CI system changes some in every job.
var buildVariablePattern = regexp.MustCompile(`^(CC|CXX|CPP|FC|AR|AS|LD|GOOS|GOARCH|PATH|CPATH)$|FLAGS$|` +
	`(INCLUDE|LIBRARY|PKG_CONFIG)_PATH$|^(CGO_|CMAKE_|CUDA|NVCC|ROCM|HIP|AMDGPU_|VULKAN_)`)

// NewTask returns the task for step on t. targets are all the targets of the run, and dir is the config's directory.
func NewTask(step config.Step, t *target.Target, targets []*target.Target, dir string) *Task {
	task := &Task{Step: step, Target: t.Name, Env: t.MakeCommandEnv(t.MakeDefaultView(targets))}
	// The outputs must not depend on the run's seed.
	delete(task.Env, testenv.SeedVariable)
	expandArguments := func(args []string) []string {
		args = slices.Clone(args)
		for i, arg := range args {
			var missingName string
			if args[i], missingName = t.ExpandArgument(arg); missingName != "" {
				task.Err = cmp.Or(task.Err, fmt.Errorf("${%s} has no value on target %s on this host "+
					"(to build for another host's device, use gpurun build --probe)", missingName, t.Name))
			}
		}
		return args
	}
	task.Command, task.Teardown = expandArguments(step.Command), expandArguments(step.Teardown)

	settings := slices.Clone(task.Command)
	for _, output := range step.Outputs {
		settings = append(settings, "output "+output.Pattern)
	}
	for _, entry := range task.Env.ListEntries() {
		if name, _, _ := strings.Cut(entry, "="); affectsOutputs(name, t) {
			settings = append(settings, entry)
		}
	}
	task.SettingsDigest = digest.HashStrings(strings.ReplaceAll(strings.Join(settings, "\x00"), dir, "${project}"))
	return task
}

// affectsOutputs reports whether a change to the variable name must rerun the steps of t.
func affectsOutputs(name string, t *target.Target) bool {
	isConfigured := slices.ContainsFunc(t.Spec.Env, func(v config.Variable) bool {
		return environ.NormalizeName(v.Name) == name
	})
	// A mask identifies particular devices. Their models are in the capabilities.
	return isConfigured || name == testenv.TargetVariable || name == testenv.CapabilitiesVariable ||
		buildVariablePattern.MatchString(name) && !slices.Contains(backend.ListMaskVariables(), name)
}
