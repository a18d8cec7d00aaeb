package probe

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/gpurun/gpurun/internal/base/environ"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/parallel"
	"github.com/gpurun/gpurun/internal/config/expr"
	"github.com/gpurun/gpurun/internal/device/backend"
	"github.com/gpurun/gpurun/internal/device/toolkit"
	"github.com/gpurun/gpurun/probe/internal/pci"
)

// DefaultTimeout is long enough for a large host whose driver must initialize every GPU.
const DefaultTimeout = 15 * time.Second

// A Prober probes the local host. The zero value is ready to use, with this process's environment and DefaultTimeout.
type Prober struct {
	// Root is the directory that contains /sys, /dev and /usr, or "" for the real root.
	Root string
	// LookupEnv reads the caller's environment. If it is nil, Env is read.
	LookupEnv func(name string) (string, bool)
	// Env is the environment of the helper processes, or nil for this process's environment.
	Env []string
	// Timeout limits each request to a vendor library. Zero means DefaultTimeout.
	Timeout time.Duration
	// Checks define additional capabilities. A check overrides a built-in check of the same name.
	Checks []Check
}

// A backendResult is the probe result for a backend, with its devices.
type backendResult struct {
	Backend
	Devices         []Device
	MaskedAddresses []string // the PCI addresses of the GPUs that the caller's mask hides
}

func newAbsentResult(reason, fix string) backendResult {
	return backendResult{State: Absent, Reason: reason, Fix: fix}
}

func newBrokenResult(reason, fix string) backendResult {
	return backendResult{State: Broken, Reason: reason, Fix: fix}
}

// backendProbes maps each backend name to the function that probes it.
var backendProbes = map[string]func(*Prober, context.Context) backendResult{
	"cpu":    (*Prober).probeCPU,
	"cuda":   (*Prober).probeCUDA,
	"rocm":   (*Prober).probeROCm,
	"opencl": (*Prober).probeOpenCL,
	"vulkan": (*Prober).probeVulkan,
	"metal":  (*Prober).probeMetal,
	"tpu":    (*Prober).probeTPU,
}

// ListBackendNames returns the name of every backend that Prober.Probe accepts, such as "cuda" and "vulkan".
func ListBackendNames() []string { return backend.ListNames() }

// Probe detects the host's toolkits and capabilities, and the devices of backends. It ignores names that
// ListBackendNames does not return. A failure is reported in Backend.State and Backend.Reason.
func (p *Prober) Probe(ctx context.Context, backends []string) *Host {
	hostname, _ := os.Hostname()
	host := &Host{
		Name:     hostname,
		OS:       runtime.GOOS,
		Arch:     runtime.GOARCH,
		CPUCount: runtime.NumCPU(),
		CPUName:  p.readCPUName(),
		Devices:  []Device{},
		Caller:   p.describeCaller(),
	}
	var waitGroup sync.WaitGroup
	waitGroup.Go(func() {
		host.Toolkits = toolkit.Finder{Root: p.Root, Getenv: p.getenv}.FindAll()
		host.Capabilities = p.findCapabilities(ctx, host.Toolkits)
	})
	p.AddBackends(ctx, host, append([]string{backend.CPU}, backends...))
	waitGroup.Wait()
	return host
}

// AddBackends probes each of backends that host has no result for, and adds the results to host.
func (p *Prober) AddBackends(ctx context.Context, host *Host, backends []string) {
	orderedNames := backend.ListNames()
	isMissing := func(name string) bool { return slices.Contains(backends, name) && !host.IsProbed(name) }
	missingNames := lists.Filter(orderedNames, isMissing)
	results := parallel.Map(missingNames, func(name string) backendResult { return backendProbes[name](p, ctx) })
	for i, name := range missingNames {
		host.addBackend(name, results[i])
	}
	slices.SortFunc(host.Backends, func(a, b Backend) int {
		return slices.Index(orderedNames, a.Name) - slices.Index(orderedNames, b.Name)
	})
}

// addBackend records result under name. An empty result.State means Ready.
func (h *Host) addBackend(name string, result backendResult) {
	result.Name = name
	result.State = cmp.Or(result.State, Ready)
	h.Backends = append(h.Backends, result.Backend)
	if result.State != Ready {
		return
	}
	for _, device := range result.Devices {
		device.Backend = name
		device.addDerivedCapabilities()
		h.Devices = append(h.Devices, device)
	}
}

func (p *Prober) timeout() time.Duration { return cmp.Or(p.Timeout, DefaultTimeout) }

func (p *Prober) pciBus() pci.Bus { return pci.Bus{Root: p.Root} }

// resolvePath joins elements, an absolute path on the host, to p.Root.
func (p *Prober) resolvePath(elements ...string) string {
	return filepath.Join(append([]string{p.Root}, elements...)...)
}

func (p *Prober) lookupEnv(name string) (value string, isSet bool) {
	switch {
	case p.LookupEnv != nil:
		return p.LookupEnv(name)
	case p.Env != nil:
		return environ.Parse(p.Env).Lookup(name)
	}
	return os.LookupEnv(name)
}

func (p *Prober) getenv(name string) string {
	value, _ := p.lookupEnv(name)
	return value
}

// newDeviceCapabilities returns the memory capability of a device and each of flags that is true. If memoryBytes is 0
// (unknown), the capability satisfies every comparison.
func newDeviceCapabilities(backendName string, memoryBytes int64, flags map[string]bool) expr.Capabilities {
	capabilities := expr.Capabilities{backendName + ".memory": expr.AnyValue}
	if memoryBytes > 0 {
		capabilities[backendName+".memory"] = strconv.FormatInt(memoryBytes, 10)
	}
	for name, isSupported := range flags {
		if isSupported {
			capabilities[name] = ""
		}
	}
	return capabilities
}
