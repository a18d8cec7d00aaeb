package expr

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/suggest"
	"github.com/gpurun/gpurun/internal/device/backend"
)

// A valueKind determines how a capability's value is compared.
type valueKind int

const (
	dynamicKind valueKind = iota // text for == and !=, otherwise a version
	flagKind                     // no value
	versionKind                  // dotted numbers; a count is a version with one component
	sizeKind                     // bytes
	stringKind                   // case-insensitive text
)

// commonCapabilities are the built-in names that belong to no single backend.
var commonCapabilities = backend.CapabilityNames{
	Flags: []string{
		"gpu", "integrated", "software", "simulator",
		"tensorcore", "fp16", "bf16", "fp8", "fp64",
		"cudadevrt", "nvptx", "hexagon", "ethosn", "corstone300",
		"avx2", "avx512", "neon",
	},
	Versions: []string{
		"devices", "go",
		"cudnn", "cublas", "nccl",
		"nvcc", "nvdisasm", "compute-sanitizer", "hipcc", "mpi", "llvm",
	},
	Strings: []string{"sanitizer", "target", "os", "arch", "vendor", "device.name"},
}

// builtInKinds maps every built-in name to its valueKind.
var builtInKinds = newBuiltInKinds()

func newBuiltInKinds() map[string]valueKind {
	kinds := map[string]valueKind{}
	addNames := func(names []string, k valueKind) {
		for _, name := range names {
			kinds[name] = k
		}
	}
	addNames(backend.ListNames(), flagKind)
	groups := []backend.CapabilityNames{commonCapabilities}
	for _, definition := range backend.ListAll() {
		groups = append(groups, definition.Capabilities)
	}
	for _, group := range groups {
		addNames(group.Flags, flagKind)
		addNames(group.Versions, versionKind)
		addNames(group.Sizes, sizeKind)
		addNames(group.Strings, stringKind)
	}
	return kinds
}

// A namespace is a prefix that accepts any name after it. Such names are dynamic: they are resolved on demand.
const (
	variableNamespace = "env."
	toolNamespace     = "tool."
	libraryNamespace  = "lib."
	moduleNamespace   = "module."
)

var namespaces = []string{variableNamespace, toolNamespace, libraryNamespace, moduleNamespace}

// findNamespace returns the namespace that name starts with, or "".
func findNamespace(name string) string {
	for _, namespace := range namespaces {
		if strings.HasPrefix(name, namespace) {
			return namespace
		}
	}
	return ""
}

// IsDynamicName reports whether name starts with env., tool., lib. or module., and so is looked up by a Resolver.
func IsDynamicName(name string) bool { return findNamespace(name) != "" }

// enumValues lists the valid values of enumerated capabilities, so that a misspelled value is an error instead of a
// comparison that is always false.
var enumValues = map[string][]string{
	"os": {
		"aix", "android", "darwin", "dragonfly", "freebsd", "illumos", "ios", "js", "linux", "netbsd",
		"openbsd", "plan9", "solaris", "wasip1", "windows",
	},
	"arch": {
		"386", "amd64", "arm", "arm64", "loong64", "mips", "mips64", "mips64le", "mipsle", "ppc64",
		"ppc64le", "riscv64", "s390x", "wasm",
	},
	"sanitizer": Sanitizers,
}

// Sanitizers lists the values of --sanitize and of the sanitizer capability.
var Sanitizers = []string{"memcheck", "racecheck", "initcheck", "synccheck", "junk"}

// extensionPrefix precedes the name of an OpenCL or Vulkan extension. Unlike a dynamic name, the result is a property
// of a device.
const extensionPrefix = "extension."

var extensionPattern = regexp.MustCompile(`^(?i:cl|cles|vk)_\w+$`)

// IsExtensionName reports whether name is a capability of the form extension.NAME.
func IsExtensionName(name string) bool {
	extension, hasPrefix := strings.CutPrefix(name, extensionPrefix)
	return hasPrefix && extensionPattern.MatchString(extension)
}

func lookupKind(name string) valueKind {
	if IsExtensionName(name) {
		return flagKind
	}
	return builtInKinds[name]
}

// IsBuiltIn reports whether name is a capability that is defined without any config.
func IsBuiltIn(name string) bool {
	_, found := builtInKinds[name]
	return found
}

// ListBuiltInNames returns the sorted built-in capability names, which exclude dynamic names.
func ListBuiltInNames() []string { return slices.Sorted(maps.Keys(builtInKinds)) }

// CanonicalizeName returns the canonical spelling of the capability name, or an error that suggests the nearest name.
func CanonicalizeName(name string, customNames []string) (string, error) {
	lowercaseName := strings.ToLower(name)
	if IsBuiltIn(lowercaseName) || slices.Contains(customNames, lowercaseName) {
		return lowercaseName, nil
	}
	_, memberName, _ := strings.Cut(name, ".")
	candidates := slices.Concat(ListBuiltInNames(), customNames)
	if strings.HasPrefix(lowercaseName, extensionPrefix) {
		if !extensionPattern.MatchString(memberName) {
			return "", fmt.Errorf("%q is not an extension name such as cl_khr_fp64 or VK_KHR_8bit_storage", memberName)
		}
		return extensionPrefix + memberName, nil
	}
	if extensionPattern.MatchString(name) {
		return "", fmt.Errorf("unknown capability %q; did you mean %q?", name, extensionPrefix+name)
	}
	if memberName != "" {
		if namespace := findNamespace(lowercaseName); namespace != "" {
			// Variable names, tool names and module paths are case-sensitive.
			return namespace + memberName, nil
		}
		for _, namespace := range append([]string{extensionPrefix}, namespaces...) {
			candidates = append(candidates, namespace+memberName)
		}
	}
	return "", suggest.NewUnknownNameError("capability", name, candidates)
}
