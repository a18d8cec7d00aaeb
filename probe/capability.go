package probe

import (
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/gpurun/gpurun/internal/base/fsutil"
	"github.com/gpurun/gpurun/internal/base/toolversion"
	"github.com/gpurun/gpurun/internal/device/backend"
	"github.com/gpurun/gpurun/internal/device/sharedlib"
	"github.com/gpurun/gpurun/internal/device/toolkit"
)

// A Check defines how to detect the capability Name. Exactly one of Env, Library, Tool and Command must be set.
type Check struct {
	Name    string
	Env     string   // an environment variable that must be non-empty
	Library string   // a library that must exist, by linker name
	Tool    string   // an executable that must exist
	Command []string // a command that must exit with status 0
	Dir     string   // the working directory of Command

	outputPattern string // must match Command's output; its groups form the version
	fix           string
	// backendName and isVerboseOnly are copied to Capability.Backend and Capability.IsVerboseOnly.
	backendName   string
	isVerboseOnly bool
}

const cudaReleasePattern = `release (\d+)\.(\d+)`

var builtInChecks = []Check{
	{Name: "cudnn", Library: "cudnn", fix: "install cuDNN", backendName: backend.CUDA},
	{Name: "cublas", Library: "cublas", fix: "install cuBLAS", backendName: backend.CUDA},
	{Name: "nccl", Library: "nccl", fix: "install NCCL", backendName: backend.CUDA},
	{Name: "cudadevrt", Library: "cudadevrt", fix: "install the CUDA runtime's development files", isVerboseOnly: true},
	{
		Name: "nvcc", Command: []string{"nvcc", "--version"}, outputPattern: cudaReleasePattern,
		fix: "install the CUDA compiler", backendName: backend.CUDA,
	},
	{
		Name: "nvdisasm", Command: []string{"nvdisasm", "--version"}, outputPattern: cudaReleasePattern,
		fix: "install the CUDA binary utilities", isVerboseOnly: true,
	},
	{
		Name: "compute-sanitizer", Command: []string{"compute-sanitizer", "--version"},
		fix: "install the CUDA sanitizer", backendName: backend.CUDA,
	},
	{Name: "hipcc", Command: []string{"hipcc", "--version"}, fix: "install ROCm's HIP SDK", backendName: backend.ROCm},
	{Name: "mpi", Command: []string{"mpiexec", "--version"}, fix: "install Open MPI or MPICH", isVerboseOnly: true},
	{Name: "llvm", Command: []string{"llvm-config", "--version"}, fix: "install LLVM", isVerboseOnly: true},
	{
		Name: "nvptx", Command: []string{"llvm-config", "--targets-built"}, outputPattern: `\bNVPTX\b`,
		fix: "install an LLVM that has the NVPTX back end", isVerboseOnly: true,
	},
	{
		Name: "hexagon", Env: "HEXAGON_TOOLCHAIN",
		fix: "install the Hexagon SDK and set HEXAGON_TOOLCHAIN", isVerboseOnly: true,
	},
	{Name: "ethosn", Library: "EthosNSupport", fix: "install the Ethos-N driver stack", isVerboseOnly: true},
	{Name: "corstone300", Tool: "arm-none-eabi-gcc", fix: "install the Arm embedded toolchain", isVerboseOnly: true},
}

func (p *Prober) findCapabilities(ctx context.Context, toolkits []Toolkit) []Capability {
	checks := slices.Concat(builtInChecks, p.Checks)
	paths := p.newSearchPaths(toolkits)
	checkResults := make([]Capability, len(checks))
	var waitGroup sync.WaitGroup
	for i, check := range checks {
		waitGroup.Go(func() {
			checkResults[i] = p.runCheck(ctx, check, paths)
		})
	}
	waitGroup.Wait()

	var capabilities []Capability
	for _, capability := range slices.Concat(listToolkitCapabilities(toolkits), listCPUFeatures(), checkResults) {
		// Prober.Checks come last, so they override built-in checks of the same name.
		capabilities = slices.DeleteFunc(capabilities, func(c Capability) bool { return c.Name == capability.Name })
		capabilities = append(capabilities, capability)
	}
	return capabilities
}

func listToolkitCapabilities(toolkits []Toolkit) []Capability {
	host := Host{Toolkits: toolkits}
	var capabilities []Capability
	for _, row := range backend.ListAll() {
		if row.Toolkit == nil {
			continue
		}
		capability := Capability{Name: row.Name + ".toolkit", Backend: row.Name}
		if toolkit := host.LookupToolkit(row.Name); toolkit.Root != "" {
			capability.IsPresent = true
			capability.Version = toolkit.Version
			capability.Path = toolkit.Root
			capability.Evidence = toolkit.Evidence
			capability.IsVerboseOnly = true // The toolkit is already listed separately.
		} else {
			capability.Evidence = "no " + row.Toolkit.Headers[0]
			capability.Fix = row.Toolkit.Fix
		}
		capabilities = append(capabilities, capability)
	}
	return append(capabilities, Capability{
		Name:          "cuda.conda",
		IsPresent:     host.LookupToolkit(backend.CUDA).Layout == toolkit.CondaLayout,
		Evidence:      "whether the CUDA toolkit is conda's",
		IsVerboseOnly: true,
	})
}

func (p *Prober) runCheck(ctx context.Context, check Check, paths searchPaths) Capability {
	var capability Capability
	switch {
	case check.Env != "":
		capability = p.checkVariable(check.Env)
	case check.Library != "":
		capability = checkLibrary(check.Library, paths.loadLibraryIndex())
	case check.Tool != "":
		capability = checkTool(check.Tool, check.Dir, paths.toolDirs)
	case len(check.Command) > 0:
		capability = checkCommand(ctx, check, paths.toolDirs)
	default:
		capability.Evidence = "the check sets none of Env, Library, Tool and Command"
	}
	capability.Name = check.Name
	capability.Backend = check.backendName
	capability.IsVerboseOnly = check.isVerboseOnly
	if !capability.IsPresent {
		capability.Fix = check.fix
	}
	return capability
}

// checkVariable does not record the variable's value, which may be a secret.
func (p *Prober) checkVariable(name string) Capability {
	if p.getenv(name) == "" {
		return Capability{Evidence: name + " is not set"}
	}
	return Capability{IsPresent: true, Evidence: name + " is set"}
}

// checkLibrary accepts a file name such as libnccl.so.2 as well as a linker name.
func checkLibrary(library string, index *sharedlib.Index) Capability {
	name, _, _ := strings.Cut(strings.TrimPrefix(library, "lib"), ".so")
	path, version := index.Find(name)
	if path == "" {
		return Capability{Evidence: "no lib" + name}
	}
	return Capability{IsPresent: true, Version: version, Path: path, Evidence: "library"}
}

// checkTool searches toolDirs if program is a bare name, and resolves a relative path against workDir.
func checkTool(program, workDir string, toolDirs []string) Capability {
	if filepath.IsAbs(program) {
		toolDirs = []string{""}
	} else if filepath.Base(program) != program {
		toolDirs = []string{workDir}
	}
	path := fsutil.FindExecutable(toolDirs, program)
	if path == "" {
		return Capability{Evidence: "no " + program + " on PATH"}
	}
	return Capability{IsPresent: true, Path: path, Evidence: program}
}

func checkCommand(ctx context.Context, check Check, toolDirs []string) Capability {
	tool := checkTool(check.Command[0], check.Dir, toolDirs)
	if !tool.IsPresent {
		return tool
	}
	commandLine := strings.Join(check.Command, " ")
	output, err := toolversion.RunCommand(ctx, check.Dir, tool.Path, check.Command[1:]...)
	if err != nil {
		return Capability{Path: tool.Path, Evidence: fmt.Sprintf("%s failed: %v", commandLine, err)}
	}
	version := toolversion.ExtractVersion(output)
	if check.outputPattern != "" {
		if !regexp.MustCompile(check.outputPattern).MatchString(output) {
			evidence := fmt.Sprintf("the output of %s does not match %s", commandLine, check.outputPattern)
			return Capability{Path: tool.Path, Evidence: evidence}
		}
		version = toolversion.MatchVersion(check.outputPattern, output)
	}
	return Capability{IsPresent: true, Version: version, Path: tool.Path, Evidence: commandLine}
}
