package runner

import (
	"context"

	"github.com/gpurun/gpurun/internal/base/environ"
	"github.com/gpurun/gpurun/internal/device/backend"
	"github.com/gpurun/gpurun/internal/pipeline/project"
	"github.com/gpurun/gpurun/internal/pipeline/target"
	"github.com/gpurun/gpurun/probe"
)

// A TargetSelection is a probed host and its candidate targets, both selected and unselected.
type TargetSelection struct {
	Host    *probe.Host
	Targets []*target.Target
}

// SelectTargets determines which targets run. It probes only the backends needed for that.
func (s *Session) SelectTargets(ctx context.Context) (TargetSelection, error) {
	options, _ := s.makeTargetOptions(ctx)
	host, targets, err := target.SelectTargets(ctx, options)
	return TargetSelection{Host: host, Targets: targets}, err
}

// DescribeTargets probes every backend, and returns every target of the config.
func (s *Session) DescribeTargets(ctx context.Context) (TargetSelection, error) {
	options, _ := s.makeTargetOptions(ctx)
	host, targets, err := target.DescribeTargets(ctx, options)
	return TargetSelection{Host: host, Targets: targets}, err
}

// makeTargetOptions returns the options for package target, and a function that starts listing the packages
// concurrently with the probe.
func (s *Session) makeTargetOptions(ctx context.Context) (options target.Options, startListing func()) {
	o := s.options
	prober := o.Prober
	for _, capability := range s.Config.Capabilities {
		prober.Checks = append(prober.Checks, probe.Check{
			Name: capability.Name, Env: capability.Env, Tool: capability.Tool, Library: capability.Library,
			Command: capability.Command, Dir: s.Config.Dir,
		})
	}
	newProber := func(env environ.Variables) target.Prober {
		envProber := prober
		if env != nil {
			envProber.LookupEnv = env.Lookup
			envProber.Env = env.ListEntries()
		}
		return &envProber
	}
	options = target.Options{
		Source: s.source, Config: s.Config, NewProber: newProber, Env: environ.Parse(o.Env),
		Args: o.Plan.Args, Names: o.Targets, BuildOnly: o.Plan.BuildOnly, DeviceHost: o.DeviceHost,
		Sanitize: o.Plan.Sanitize, Seed: o.Seed, EmptyDir: o.Cache.EmptyDir(),
	}
	if s.checkout == nil {
		return options, func() {}
	}
	firstName := append(options.Selection().ListNames(), backend.CPU)[0]
	newFirstTarget := func() (*target.Target, error) { return target.NewUnprobed(ctx, options, firstName) }
	return options, s.checkout.PrepareListing(ctx, newFirstTarget)
}

// DetectBackendUses returns the evidence for each backend that the project or its imports use.
func (s *Session) DetectBackendUses(ctx context.Context) project.BackendUsage {
	s.makeTargetOptions(ctx)
	return s.source.FindBackendUsage(ctx)
}
