// Package backend defines the kinds of hardware that gpurun supports. To add one, add a row to backendTable and a
// function to backendProbes in package probe.
//
// It imports only the standard library, because users' tests link it through gputest.
package backend

import (
	"slices"
	"strings"
)

// Names of the backends that other packages special-case.
const (
	CPU    = "cpu"
	CUDA   = "cuda"
	ROCm   = "rocm"
	OpenCL = "opencl"
	Vulkan = "vulkan"
	Metal  = "metal"
	TPU    = "tpu"
)

// A Backend is one kind of hardware or one device API. Its slices are shared with backendTable, so callers must not
// modify them.
type Backend struct {
	Name string
	// IsDedicated reports that an automatic run selects the backend whenever the host has such a device. The other
	// backends are installed incidentally on many hosts, so they need evidence that the project uses them.
	IsDedicated bool
	// RequiredOS is the only GOOS that supports the backend, or "" for any.
	RequiredOS string

	// Tags are the backend's build tags, in addition to NAME and NAME_*.
	Tags []string
	// Libraries are the linker names of its libraries.
	Libraries []string
	// DriverFiles are file names that appear in string literals of code that loads the backend at run time.
	DriverFiles []string
	// Bindings are the import path prefixes of its known Go bindings.
	Bindings []string
	// HintKeywords are identifiers in source code that are weak evidence of use.
	HintKeywords []string
	// HintImports are lowercase substrings of import paths that are weak evidence of use.
	HintImports []string

	// StickyErrors are the errors that corrupt a device context until the process exits, as runtime messages or
	// constant names. StickyCodePattern matches their numeric codes, which some bindings print instead.
	StickyErrors      []string
	StickyCodePattern string

	Capabilities CapabilityNames
	Mask         MaskVariables
	Toolkit      *Toolkit // nil if the backend has no toolkit to detect
}

// CapabilityNames are the names that a backend adds to requirement expressions, grouped by value type.
type CapabilityNames struct {
	Flags    []string // no value
	Versions []string // dotted version numbers
	Sizes    []string // byte counts
	Strings  []string // case-insensitive strings
}

// MaskVariables are the environment variables that control which of a backend's devices are visible to a process.
type MaskVariables struct {
	// DeviceLists each hold a list of devices. The driver applies them in this order.
	DeviceLists []string
	// TopologyVariables may be set together with a device list, to describe the topology of its devices.
	TopologyVariables []string

	// A backend without a device list can only be hidden entirely, by preventing its loader from finding any driver.

	// DriverDirectories set the directory that the loader searches for drivers.
	DriverDirectories []string
	// DriverManifests set the driver manifest files.
	DriverManifests []string
	// ExtraDrivers list additional drivers for the loader.
	ExtraDrivers []string

	// MaskBackends names the other backends whose device lists this backend's drivers apply.
	MaskBackends []string
}

// IsDriverVariable reports whether the environment variable selects the drivers that the loader uses.
func (m MaskVariables) IsDriverVariable(variable string) bool {
	return slices.Contains(slices.Concat(m.DriverDirectories, m.DriverManifests, m.ExtraDrivers), variable)
}

// A Toolkit specifies where to search for a backend's headers and link libraries, and how to identify them.
type Toolkit struct {
	// RootVariables are the environment variables that set its root directory, in order of precedence.
	RootVariables []string
	// Compiler is an executable in the root's bin directory. Its location on PATH identifies a candidate root.
	Compiler string
	// DefaultRoots are glob patterns for its default installation directories.
	DefaultRoots []string
	// PythonRoot is a glob pattern for its root inside a Python environment.
	PythonRoot string
	// Headers identify its include directory; one match is sufficient.
	Headers []string
	// Library is the linker name of its main library.
	Library string
	// VersionPattern matches its version in the header, with one capture group per component.
	VersionPattern string
	// Fix is the installation hint for a missing toolkit.
	Fix string
}

// ListAll returns every backend, with cpu first.
func ListAll() []Backend { return slices.Clone(backendTable) }

// ListNames returns the name of every backend, in the order of ListAll. Each name is also a built-in target.
func ListNames() []string {
	names := make([]string, len(backendTable))
	for i, row := range backendTable {
		names[i] = row.Name
	}
	return names
}

// ListMaskable returns the names of the backends whose devices an environment variable can hide.
func ListMaskable() []string {
	var names []string
	for _, row := range backendTable {
		if len(row.Mask.DeviceLists)+len(row.Mask.DriverDirectories)+len(row.Mask.DriverManifests) > 0 {
			names = append(names, row.Name)
		}
	}
	return names
}

// Lookup returns the backend called name, or the zero Backend.
func Lookup(name string) Backend {
	for _, row := range backendTable {
		if row.Name == name {
			return row
		}
	}
	return Backend{}
}

// FindByLibrary returns the name of the backend that provides library, a linker name such as "cudart".
func FindByLibrary(library string) (name string, found bool) {
	for _, row := range backendTable {
		if slices.Contains(row.Libraries, library) {
			return row.Name, true
		}
	}
	return "", false
}

// FindByToolkitFile returns the name of the backend whose toolkit provides file, which is an #include path such as
// "cublas_v2.h" or "CL/cl.h", or a linker name.
func FindByToolkitFile(file string) (name string, found bool) {
	for _, row := range backendTable {
		if row.Toolkit == nil {
			continue
		}
		stem, _, _ := strings.Cut(strings.TrimSuffix(file, ".h"), "_")
		isInHeaderDirectory := func(header string) bool {
			directory, _, hasDirectory := strings.Cut(header, "/")
			return hasDirectory && strings.HasPrefix(file, directory+"/")
		}
		if slices.Contains(row.Libraries, stem) || slices.ContainsFunc(row.Toolkit.Headers, isInHeaderDirectory) {
			return row.Name, true
		}
	}
	return "", false
}

// ListMaskVariables returns every environment variable that any mask sets or unsets.
func ListMaskVariables() []string {
	var names []string
	for _, row := range backendTable {
		mask := row.Mask
		names = slices.Concat(names, mask.DeviceLists, mask.TopologyVariables)
		names = slices.Concat(names, mask.DriverDirectories, mask.DriverManifests, mask.ExtraDrivers)
	}
	return names
}

// IsDeviceList reports whether variable holds the list of visible devices for any backend.
func IsDeviceList(variable string) bool {
	return slices.ContainsFunc(backendTable, func(row Backend) bool {
		return slices.Contains(row.Mask.DeviceLists, variable)
	})
}
