package target

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gpurun/gpurun/internal/base/environ"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/config/expr"
	"github.com/gpurun/gpurun/internal/device/sharedlib"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/testenv"
	"github.com/gpurun/gpurun/probe"
)

// A Placement is the per-process part of a test process's environment.
type Placement struct {
	// View is the devices that are visible to the process.
	View probe.View
	// LinkedBackends are the backends whose libraries the package links.
	LinkedBackends []string
	// Env is the variables that rules set, and DynamicCapabilities has the dynamic names that they refer to.
	Env                 []config.Variable
	DynamicCapabilities expr.Capabilities
}

var goVariablePattern = regexp.MustCompile(`^(GO|CGO_|PKG_CONFIG|(CC|CXX|AR|FC|PATH|CPATH|LIBRARY_PATH)$)`)

// OverridesGoEnv reports whether the target sets or unsets a variable that could affect the go command's output.
func (t *Target) OverridesGoEnv() bool {
	return slices.ContainsFunc(listVariableNames(t.Spec), goVariablePattern.MatchString)
}

func listVariableNames(spec config.Target) []string {
	return slices.Concat(spec.UnsetVariables, lists.Map(spec.Env, func(v config.Variable) string { return v.Name }))
}

// DiffEnv returns the difference between env and the caller's environment.
func (t *Target) DiffEnv(env environ.Variables) environ.Change {
	return env.DiffFrom(t.resolver.options.Env)
}

// MakeGoEnv returns the caller's environment with the config's changes. References to device capabilities resolve to
// the target's first device.
func (t *Target) MakeGoEnv() environ.Variables {
	return t.makeConfiguredEnv(t.makeFirstDevicePlacement())
}

func (t *Target) makeFirstDevicePlacement() Placement {
	return Placement{View: probe.View{Devices: t.Devices[:min(1, len(t.Devices))]}}
}

// MakeBuildEnv returns the environment for compiling a package that links the libraries of linkedBackends.
func (t *Target) MakeBuildEnv(linkedBackends []string) environ.Variables {
	env := t.MakeGoEnv()
	t.addToolkitPaths(env, linkedBackends)
	return env
}

func (t *Target) makeConfiguredEnv(p Placement) environ.Variables {
	env := environ.Variables{}
	maps.Copy(env, t.resolver.options.Env)
	for _, name := range t.Spec.UnsetVariables {
		delete(env, environ.NormalizeName(name))
	}
	for _, variable := range slices.Concat(t.Spec.Env, p.Env) {
		env[environ.NormalizeName(variable.Name)] = variable.Expand(func(name string) string {
			return t.resolveReference(name, p)
		})
	}
	return env
}

// resolveReference returns the value of ${name} for placement p.
func (t *Target) resolveReference(name string, p Placement) string {
	cfg := t.resolver.options.Config
	if name == config.ProjectReference {
		return cfg.Dir
	}
	name, _ = expr.CanonicalizeName(name, cfg.ListCapabilityNames())
	value := t.collectAllCapabilities(p.DynamicCapabilities, p.View.Devices)[name]
	switch {
	case value == expr.AnyValue:
		return ""
	case name == "devices":
		return cmp.Or(value, "0")
	}
	return value
}

// ExpandArgument expands the references in an argument of a setup step. Device capabilities resolve to the target's
// first device. missingName is a capability other than env.NAME that has no value, or "".
func (t *Target) ExpandArgument(argument string) (value, missingName string) {
	placement := t.makeFirstDevicePlacement()
	value = config.Variable{Value: argument}.Expand(func(name string) string {
		referenceValue := t.resolveReference(name, placement)
		if referenceValue == "" && !strings.HasPrefix(strings.ToLower(name), "env.") {
			missingName = name
		}
		return referenceValue
	})
	return value, missingName
}

// addToolkitPaths adds the toolkit and driver directories of t.Backend and linkedBackends to the compiler and loader
// search paths in env.
func (t *Target) addToolkitPaths(env environ.Variables, linkedBackends []string) {
	addFlags := func(name, option string, dirs []string) {
		if len(dirs) > 0 {
			// Setting the variable overrides the go command's default, so the default is copied first.
			env[name] = cmp.Or(env[name], t.GoSettings[name])
			env.Append(name, " ", lists.Map(dirs, func(dir string) string { return gocmd.QuoteField(option + dir) })...)
		}
	}
	for _, toolkit := range t.resolver.host.Toolkits {
		env.AppendDirs("PATH", toolkit.ToolDirs)
		if toolkit.Backend != t.Backend && !slices.Contains(linkedBackends, toolkit.Backend) {
			continue
		}
		addFlags("CGO_CFLAGS", "-I", toolkit.IncludeDirs)
		addFlags("CGO_CXXFLAGS", "-I", toolkit.IncludeDirs)
		addFlags("CGO_LDFLAGS", "-L", slices.Concat(toolkit.LibraryDirs, toolkit.StubDirs))
		env.AppendDirs(sharedlib.FallbackPathVariable(), toolkit.LibraryDirs)
	}
	for _, name := range append([]string{t.Backend}, linkedBackends...) {
		if dir := t.resolver.host.LookupBackend(name).DriverDir; dir != "" {
			env.AppendDirs(sharedlib.FallbackPathVariable(), []string{dir})
		}
	}
}

// MakeProcessEnv returns the environment of a test process.
func (t *Target) MakeProcessEnv(p Placement) environ.Variables {
	o := t.resolver.options
	env := t.makeConfiguredEnv(p)
	t.addToolkitPaths(env, p.LinkedBackends)
	env[testenv.TargetVariable] = t.Name
	mask := t.resolver.host.BuildMask(p.View, o.EmptyDir)
	env[testenv.DevicesVariable] = strings.Join(mask.DeviceIDs, ",")
	env[testenv.CapabilitiesVariable] = t.collectCapabilities(p.View.Devices).Encode(o.Config.ListCapabilityNames())
	env[testenv.SeedVariable] = strconv.FormatUint(o.Seed, 10)
	maps.Copy(env, mask.SetVariables)
	for _, name := range mask.UnsetVariables {
		delete(env, name)
	}
	if o.Sanitize == poisonSanitizer {
		enableMemoryPoisoning(env)
	}
	return env
}

// enableMemoryPoisoning makes the allocators overwrite new and freed memory, so that code that assumes zeros fails.
func enableMemoryPoisoning(env environ.Variables) {
	env["MALLOC_PERTURB_"] = "165"
	env["MallocPreScribble"] = "1"
	env["MallocScribble"] = "1"
	// glibc's per-thread cache bypasses MALLOC_PERTURB_.
	env.Append("GLIBC_TUNABLES", ":", "glibc.malloc.tcache_count=0")
	env.Append("GODEBUG", ",", "clobberfree=1")
}

// MakeCommandEnv is MakeProcessEnv with the target's tags and flags in GOFLAGS, for a command that may invoke go.
func (t *Target) MakeCommandEnv(view probe.View) environ.Variables {
	env := t.MakeProcessEnv(Placement{View: view})
	flags, _ := gocmd.SplitQuoted(cmp.Or(env["GOFLAGS"], t.GoSettings["GOFLAGS"]))
	flags = append(flags, lists.Map(t.ParseConfigArgs().Flags, gocmd.Flag.String)...)
	flags = slices.DeleteFunc(flags, func(flag string) bool {
		name, _, _ := gocmd.SplitFlag(flag)
		return name == "tags"
	})
	env["GOFLAGS"] = gocmd.JoinQuoted(append(flags, "-tags="+strings.Join(t.Tags, ",")))
	return env
}

// MakeDefaultView returns the view of a process that has no rule, before the scheduler moves its leased device first.
func (t *Target) MakeDefaultView(targets []*Target) probe.View {
	return probe.View{Devices: probe.FilterUsableDevices(t.Devices), HiddenBackends: t.ListHiddenBackends(targets)}
}
