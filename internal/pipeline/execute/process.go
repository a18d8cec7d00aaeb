package execute

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/gpurun/gpurun/internal/base/environ"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/proc"
	"github.com/gpurun/gpurun/internal/compare/values"
	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/device/monitor"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/pipeline/plan"
	"github.com/gpurun/gpurun/internal/pipeline/target"
	"github.com/gpurun/gpurun/internal/pipeline/verdict"
	"github.com/gpurun/gpurun/internal/testenv"
	"github.com/gpurun/gpurun/probe"
)

// A processSpec holds the inputs that determine the command line and the environment of one test process.
type processSpec struct {
	job         *plan.Job
	batch       verdict.Batch
	binaryPath  string
	lease       Lease
	directories Directories
	seed        uint64
	// processIndex is 0-based within the run, and ordinalInUnit is 1-based within the unit.
	processIndex, ordinalInUnit int
	hasMultipleTargets          bool
}

func (s processSpec) target() *target.Target { return s.job.Unit.Target }

// A processSetup holds the parts of a test process's command that a processHook can extend.
type processSetup struct {
	processSpec
	// wrapper lists the programs under which the binary runs, with their arguments, outermost first.
	wrapper []string
	flags   binaryFlags
	env     environ.Variables
	// tempPaths lists the files and directories to remove after the process has exited.
	tempPaths []string
}

// addTempPath returns a path in RunDir that is unique to the process, and schedules its removal.
func (s *processSetup) addTempPath(prefix string) string {
	path := filepath.Join(s.directories.RunDir, prefix+strconv.Itoa(s.processIndex))
	s.tempPaths = append(s.tempPaths, path)
	return path
}

// prepareCommand creates the process's directories and applies hooks. The caller must remove tempPaths, even on error.
func (s processSpec) prepareCommand(hooks []processHook) (command proc.Command, tempPaths []string, err error) {
	t := s.target()
	setup := processSetup{processSpec: s, wrapper: slices.Clone(t.Wrapper), flags: s.buildFlags()}
	setup.env = s.buildEnvironment()
	if s.job.Process.Isolate {
		setup.tempPaths = append(setup.tempPaths, s.getTempDir())
		err = os.MkdirAll(s.getTempDir(), 0o755)
	}
	for _, hook := range hooks {
		err = cmp.Or(err, hook.prepare(&setup))
	}
	args := slices.Concat(setup.wrapper, t.ExecCommand, []string{s.binaryPath}, setup.flags,
		s.job.Process.Args, t.Args.CustomFlags, t.Args.VerbatimArgs)
	return proc.Command{Args: args, Dir: s.job.Unit.Package.Dir, Env: setup.env.ListEntries()}, setup.tempPaths, err
}

func (s processSpec) getTempDir() string {
	return filepath.Join(s.directories.TempDir, strconv.Itoa(s.processIndex))
}

// buildDeviceView returns the devices that are visible to the process. Without a rule these are all eligible devices,
// with the leased devices first.
func (s processSpec) buildDeviceView() probe.View {
	view := probe.View{
		Devices: s.lease.Devices, IsExact: s.job.Process.HasExactMask, HiddenBackends: s.job.HiddenBackends,
	}
	if !view.IsExact {
		view.Devices = probe.FilterUsableDevices(slices.Concat(s.lease.Devices, s.lease.SpareDevices))
	}
	return view
}

func (s processSpec) buildEnvironment() environ.Variables {
	t := s.target()
	pkg := s.job.Unit.Package
	process := s.job.Process
	env := t.MakeProcessEnv(target.Placement{
		View: s.buildDeviceView(), LinkedBackends: pkg.Backends, Env: process.Env,
		DynamicCapabilities: pkg.DynamicCapabilities,
	})
	s.lease.ExportID(env)
	env["PWD"] = pkg.Dir
	env[testenv.RunnerVariable] = "1"
	env[testenv.SeedVariable] = strconv.FormatUint(s.seed, 10)
	// A nested gpurun must not pass on the values directory of the enclosing run.
	delete(env, values.DirectoryVariable)
	// As under go test, a test that runs go finds the toolchain that built it.
	if root := t.GoSettings["GOROOT"]; root != "" {
		env["PATH"] = filepath.Join(root, "bin") + string(os.PathListSeparator) + env["PATH"]
	}
	configuredNames := lists.Map(slices.Concat(t.Spec.Env, process.Env), func(v config.Variable) string {
		return v.Name
	})
	for _, name := range listTempDirVariables() {
		if process.Isolate && !slices.Contains(configuredNames, name) {
			env[name] = s.getTempDir()
		}
	}
	if process.ThreadCount > 0 {
		env["GOMAXPROCS"] = strconv.Itoa(process.ThreadCount)
		env["OMP_NUM_THREADS"] = strconv.Itoa(process.ThreadCount)
	}
	return env
}

// listTempDirVariables returns the environment variables that select the temporary directory. testing.T.TempDir prefers
// GOTMPDIR to the system's variable.
func listTempDirVariables() []string {
	if runtime.GOOS == "windows" {
		return []string{"TMP", "TEMP", "GOTMPDIR"}
	}
	return []string{"TMPDIR", "GOTMPDIR"}
}

// binaryFlags collects the flags of a test binary. If a flag is repeated, the last value applies.
type binaryFlags []string

func (f *binaryFlags) set(name, value string) { *f = append(*f, "-test."+name+"="+value) }

// buildFlags returns the flags that go test would pass to the binary, restricted to the batch's tests.
func (s processSpec) buildFlags() []string {
	t := s.target()
	args := t.Args
	flags := binaryFlags{"-test.paniconexit0", "-test.v=test2json"}
	flags.set("timeout", args.Timeout().String())
	forwardedArgs := args.WithoutFlags("timeout", "outputdir").WithoutFlags(gocmd.ProfileFlags...)
	flags = append(flags, forwardedArgs.FormatBinaryFlags()...)
	if args.Get("outputdir") != "" || args.GetBool("artifacts") {
		flags.set("outputdir", args.ResolveOutputPath(s.directories.WorkDir, "."))
	}
	for _, name := range gocmd.ProfileFlags {
		if file := args.Get(name); file != "" {
			flags.set(name, s.resolveProfilePath(file))
		}
	}
	if args.Get("fuzz") != "" {
		cacheDir := cmp.Or(t.GoSettings["GOCACHE"], filepath.Dir(s.directories.LogDir))
		flags.set("fuzzcachedir", filepath.Join(cacheDir, "fuzz", s.job.Unit.Package.Path))
	}
	s.addBatchFlags(&flags)
	if s.job.Process.Group != "" {
		flags.set("shuffle", "off")
	}
	return flags
}

// resolveProfilePath returns the output path for the profile name. Processes cannot share a profile file, so the path
// includes the target's name if the run has several targets, and ordinalInUnit if that exceeds 1.
func (s processSpec) resolveProfilePath(name string) string {
	path := s.target().Args.ResolveOutputPath(s.directories.WorkDir, name)
	extension := filepath.Ext(path)
	stem := strings.TrimSuffix(path, extension)
	if s.hasMultipleTargets {
		stem += "." + s.target().Name
	}
	if s.ordinalInUnit > 1 {
		stem += fmt.Sprint(".", s.ordinalInUnit)
	}
	return stem + extension
}

func (s processSpec) listRenamedProfiles() []string {
	var paths []string
	for _, flag := range gocmd.ProfileFlags {
		if name := s.target().Args.Get(flag); name != "" && (s.hasMultipleTargets || s.ordinalInUnit > 1) {
			paths = append(paths, gocmd.FormatLocalPattern(s.directories.WorkDir, s.resolveProfilePath(name)))
		}
	}
	return paths
}

func (s processSpec) buildAllocation() monitor.Allocation {
	t := s.target()
	isSpare := func(device probe.Device) bool {
		return !slices.Contains(target.ListDeviceIDs(s.lease.Devices), device.ID)
	}
	return monitor.Allocation{
		LeasedDevices: s.lease.Devices, UnleasedDevices: lists.Filter(s.buildDeviceView().Devices, isSpare),
		IsShared: s.lease.IsShared, ReservedBytes: s.lease.ReservedBytes, DeclaredBytes: s.job.Process.MemoryBytes,
		IsWrapped: len(t.Wrapper) > 0 || t.Args.Get("exec") != "",
	}
}
