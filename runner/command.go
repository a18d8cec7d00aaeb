package runner

import (
	"cmp"
	"context"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/gpurun/gpurun/internal/base/environ"
	"github.com/gpurun/gpurun/internal/device/backend"
	"github.com/gpurun/gpurun/internal/pipeline/execute"
	"github.com/gpurun/gpurun/internal/pipeline/target"
	"github.com/gpurun/gpurun/probe"
)

// An Invocation is a program to run in a target's environment, without a plan.
type Invocation struct {
	Target *target.Target
	Args   []string
	// Dir is "" for the working directory. Env lists variables to add to the target's environment.
	Dir string
	Env []string
	// DeviceCount is the number of devices to lease, or config.AllDevices.
	DeviceCount int
}

// PrepareCommand runs the target's setup steps, acquires the lease for invocation, and returns the command to run. The
// caller must call release after the command exits; it returns the errors of the teardowns.
func (s *Session) PrepareCommand(
	ctx context.Context, selection TargetSelection, invocation Invocation,
) (command *exec.Cmd, release func() error, err error) {
	if err := s.options.Cache.Create(); err != nil {
		return nil, nil, err
	}
	t := invocation.Target
	if err := s.prepareTarget(ctx, t, selection.Targets); err != nil {
		return nil, nil, err
	}
	lease, releaseLease, err := execute.AcquireLease(ctx, s.makeLeaseOptions(selection, 1), execute.CommandRequest{
		Description: t.Name + " exec " + filepath.Base(invocation.Args[0]),
		DeviceCount: invocation.DeviceCount, EligibleDevices: t.Devices,
		OnLongWait: func(wait execute.WaitingForLease) { s.notices.sendNotice(wait.String()) },
	})
	if err != nil {
		return nil, nil, err
	}
	view := probe.View{Devices: lease.Devices, IsExact: true, HiddenBackends: t.ListHiddenBackends(selection.Targets)}
	if invocation.DeviceCount == 0 {
		view.HiddenBackends = backend.ListMaskable()
	}
	env := t.MakeCommandEnv(view)
	lease.ExportID(env)

	// The target's PATH includes the toolkit's programs.
	program := invocation.Args[0]
	if filepath.Base(program) == program {
		program = cmp.Or(t.FindToolPath(program), program)
	}
	command = exec.Command(program, invocation.Args[1:]...)
	command.Env = append(env.ListEntries(), invocation.Env...)
	command.Dir = cmp.Or(invocation.Dir, s.options.WorkDir)
	return command, func() error {
		releaseLease()
		return joinSetupErrors(s.closeSetup())
	}, nil
}

// ComputeEnvChange returns the variables that a shell must set and unset to have the environment of t, with all of its
// devices.
func (s *Session) ComputeEnvChange(selection TargetSelection, t *target.Target) (environ.Change, error) {
	// The variables may refer to a directory in the cache, so the cache must exist.
	return t.DiffEnv(t.MakeCommandEnv(t.MakeDefaultView(selection.Targets))), s.options.Cache.Create()
}

// ListGoTestInvocations returns the plain go test commands for t. They serve the go test modes whose output is not test
// results, such as -list and -c.
func (s *Session) ListGoTestInvocations(t *target.Target, deviceCount int) []Invocation {
	args := s.checkout.Args
	flags := t.ParseConfigArgs().Append(args).WithoutFlags("tags", "C").FormatFlags()
	var invocations []Invocation
	for _, query := range s.checkout.Project.RoutePatterns(args.Patterns()) {
		invocation := Invocation{Target: t, Dir: query.Dir, DeviceCount: deviceCount}
		invocation.Args = slices.Concat([]string{"go", "test"}, query.Patterns, flags)
		if query.IsStandalone {
			invocation.Env = []string{"GOWORK=off"}
		}
		invocations = append(invocations, invocation)
	}
	return invocations
}
