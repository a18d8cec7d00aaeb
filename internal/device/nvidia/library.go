package nvidia

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
)

// A Library is the file that the dynamic loader resolved for NVML or libcuda.
type Library struct {
	Path string
	// IsStub reports that the file is a toolkit's link-time stub, which fails every call whether or not a driver is
	// installed.
	IsStub bool
}

// describeLibrary identifies the library that this process loaded as name. reportsStub is true if the library's error
// identifies it as a stub. A file in a directory named stubs is also treated as one.
func describeLibrary(name string, reportsStub bool) Library {
	mappings, _ := os.ReadFile("/proc/self/maps")
	path := cmp.Or(findMappedFile(string(mappings), name), name)
	return Library{Path: path, IsStub: reportsStub || filepath.Base(filepath.Dir(path)) == "stubs"}
}

// findMappedFile returns the path of any version of the library name in mappings, the text of /proc/PID/maps, or "".
func findMappedFile(mappings, name string) string {
	stem, _, _ := strings.Cut(filepath.Base(name), ".")
	for line := range strings.Lines(mappings) {
		_, path, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " /")
		if strings.HasPrefix(filepath.Base(path), stem+".so") {
			return "/" + path
		}
	}
	return ""
}
