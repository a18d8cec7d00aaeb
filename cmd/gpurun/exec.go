package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/proc"
	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/pipeline/execute"
	"github.com/gpurun/gpurun/internal/pipeline/target"
	"github.com/gpurun/gpurun/internal/testenv"
	"github.com/gpurun/gpurun/runner"
)

func (a *app) newExecCommand() *cobra.Command {
	var devicesFlag string
	command := &cobra.Command{
		Use:   "exec [--target NAME] -- COMMAND [ARG...]",
		Short: "Run a command with a target's build tags, environment and device",
		Long: `Exec runs a command with a target's environment variables, its build tags in GOFLAGS, and a lease on
a device. It runs the target's setup steps first, waits until the device is available, and exits with
the command's exit status.`,
		Example: `  gpurun exec --target cuda -- go vet ./...
  gpurun exec --target cuda -- dlv test ./blas`,
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("exec needs a command, as in: gpurun exec --target cuda -- go vet ./blas")
			}
			deviceCount, err := parseDeviceCount(devicesFlag)
			if err != nil {
				return err
			}
			selection, t, err := a.selectSingleTarget(command.Context())
			if err != nil {
				return err
			}
			invocation := runner.Invocation{Target: t, Args: args, DeviceCount: deviceCount}
			status, err := a.runInForeground(command.Context(), selection, invocation)
			if err != nil {
				return err
			}
			return exitError{status: status}
		},
	}
	command.Flags().SetInterspersed(false)
	a.addHostFlags(command, "use the target `NAME` (default: the first target that a run would select)")
	command.Flags().StringVar(&devicesFlag, "devices", "1", "lease `N` devices, or every device if N is all")
	return command
}

func parseDeviceCount(text string) (int, error) {
	if strings.EqualFold(text, "all") {
		return config.AllDevices, nil
	}
	deviceCount, err := strconv.Atoi(text)
	if err != nil || deviceCount < 0 {
		return 0, fmt.Errorf("--devices must be a number or all, not %q", text)
	}
	return deviceCount, nil
}

// selectSingleTarget selects the target for exec or probe. The default is the first target that a run would select.
func (a *app) selectSingleTarget(ctx context.Context) (runner.TargetSelection, *target.Target, error) {
	// An empty name, as from an unset shell variable, is the same as no name.
	a.selection.targets = splitNames(a.selection.targets)
	if err := cmp.Or(a.readEnvironment(ctx), a.readTargets()); err != nil {
		return runner.TargetSelection{}, nil, err
	}
	flagTargets := config.Selection(a.selection.targets)
	if requiredNames := lists.Filter(flagTargets.ListNames(), flagTargets.IsRequired); len(requiredNames) > 1 {
		nameList := strings.Join(requiredNames, ", ")
		return runner.TargetSelection{}, nil, fmt.Errorf("this command uses a single target; choose among %s", nameList)
	}
	if seed, err := strconv.ParseUint(os.Getenv(testenv.SeedVariable), 10, 64); err == nil {
		a.options.Seed, a.options.HasExplicitSeed = seed, true
	}
	if err := a.openHost(ctx); err != nil {
		return runner.TargetSelection{}, nil, err
	}
	selection, err := a.session.SelectTargets(ctx)
	if err != nil {
		return selection, nil, err
	}
	t, _ := lists.Find(selection.Targets, func(t *target.Target) bool { return t.IsSelected })
	if t.IsMissing() {
		return selection, t, exitError{status: exitUnavailable, cause: newUnavailableError(t)}
	}
	return selection, t, nil
}

func newUnavailableError(t *target.Target) error {
	message := fmt.Sprintf("target %s is unavailable: %s", t.Name, t.Unavailability)
	if t.Unavailability.Fix != "" {
		message += "\nfix: " + t.Unavailability.Fix
	}
	return errors.New(message)
}

// runInForeground runs invocation under a lease, with gpurun's standard streams, and returns its exit status.
func (a *app) runInForeground(
	ctx context.Context, selection runner.TargetSelection, invocation runner.Invocation,
) (status int, err error) {
	command, release, err := a.session.PrepareCommand(ctx, selection, invocation)
	if errors.Is(err, execute.ErrTooFewDevices) {
		return 0, exitError{status: exitUnavailable, cause: err}
	}
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, release()) }()
	command.Stdin = os.Stdin
	command.Stdout = a.stdout
	command.Stderr = a.stderr
	proc.SetParentDeathSignal(command)
	if err := a.signals.startInForeground(ctx, command); err != nil {
		return 0, err
	}
	_ = command.Wait()
	a.signals.clearForegroundProcess()
	return proc.GetShellExitCode(command.ProcessState), nil
}
