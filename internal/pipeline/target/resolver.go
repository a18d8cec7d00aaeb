package target

import (
	"context"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/digest"
	"github.com/gpurun/gpurun/internal/base/environ"
	"github.com/gpurun/gpurun/internal/base/parallel"
	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/config/expr"
	"github.com/gpurun/gpurun/internal/device/backend"
	"github.com/gpurun/gpurun/probe"
)

// A resolver resolves configured targets against the probe results for one environment.
type resolver struct {
	options      Options
	prober       Prober
	host         *probe.Host
	hostResolver probe.Resolver
	toolCache    parallel.Memo[toolQuery, toolInfo]
	// variantsByEnv has the resolvers for targets that override probe variables, keyed by environment digest.
	variantsByEnv parallel.Memo[string, *resolver]
}

// newResolver probes the host's toolkits and capabilities, and the devices of backends. A nil env means the caller's
// environment.
func newResolver(ctx context.Context, o Options, env environ.Variables, backends []string) (*resolver, error) {
	settings, err := o.Source.ReadGoSettings(ctx, env)
	if err != nil {
		return nil, err
	}
	r := &resolver{options: o, prober: o.NewProber(env)}
	r.host = r.prober.Probe(ctx, backends)
	if version := strings.TrimPrefix(settings.Version(), "go"); version != "" {
		goCapability := probe.Capability{Name: "go", IsPresent: true, Version: version, Evidence: "go env"}
		if root := settings["GOROOT"]; root != "" {
			goCapability.Path = filepath.Join(root, "bin", "go")
		}
		r.host.Capabilities = append(r.host.Capabilities, goCapability)
	}
	r.hostResolver = r.prober.NewResolver(r.host)
	return r, nil
}

// newUnprobedTarget returns a target with no devices. Its only capabilities are the env.NAME references in spec.Env.
func (r *resolver) newUnprobedTarget(spec config.Target) *Target {
	t := &Target{Name: spec.Name, Backend: spec.Backend, Spec: spec, resolver: r}
	references := CollectReferences(r.options.Config, spec.Env)
	t.DynamicCapabilities = expr.Resolver{LookupVariable: t.lookupVariable}.Resolve(references)
	return t
}

// probeVariablePattern matches the search paths, and the variables of the vendors' drivers, loaders and toolkits.
var probeVariablePattern = regexp.MustCompile(
	`PATH$|^(CUDA|NVIDIA_|ROC|HIP_|HSA_|GPU_|OCL_|OPENCL_|POCL_|RUSTICL_|VK_|VULKAN_|MESA_|TPU_)`)

// overridesProbeEnv reports whether spec sets or unsets a variable that could affect the probe results.
func overridesProbeEnv(spec config.Target) bool {
	return slices.ContainsFunc(listVariableNames(spec), probeVariablePattern.MatchString)
}

// selectVariant returns the resolver for the environment of spec's processes. That resolver probes spec.Backend if this
// one has probed it.
func (r *resolver) selectVariant(ctx context.Context, spec config.Target) (*resolver, error) {
	if !overridesProbeEnv(spec) {
		return r, nil
	}
	env := r.newUnprobedTarget(spec).MakeGoEnv()
	variant, err := r.variantsByEnv.TryGet(digest.HashStrings(env.ListEntries()...), func() (*resolver, error) {
		return newResolver(ctx, r.options, env, nil)
	})
	if err == nil && !spec.IsSimulator && r.host.IsProbed(spec.Backend) {
		variant.prober.AddBackends(ctx, variant.host, []string{spec.Backend})
	}
	return variant, err
}

// ProbeLinkedDriver probes cuda if linkedBackends includes it. The driver can be outside the loader's search path, and
// the variables that add its directory must not depend on whether the run also has a cuda target.
func (t *Target) ProbeLinkedDriver(ctx context.Context, linkedBackends []string) {
	if slices.Contains(linkedBackends, backend.CUDA) {
		t.resolver.prober.AddBackends(ctx, t.resolver.host, []string{backend.CUDA})
	}
}
