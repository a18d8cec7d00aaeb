// Package sharedlib finds libraries on disk without loading them.
package sharedlib

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// LoaderPathVariable returns the environment variable that holds the dynamic loader's search path.
func LoaderPathVariable() string {
	switch runtime.GOOS {
	case "darwin":
		return "DYLD_LIBRARY_PATH"
	case "windows":
		return "PATH"
	}
	return "LD_LIBRARY_PATH"
}

// FallbackPathVariable returns the environment variable for directories that must not shadow system libraries. On
// macOS, the directories in LoaderPathVariable take precedence over any library of the same name.
func FallbackPathVariable() string {
	if runtime.GOOS == "darwin" {
		return "DYLD_FALLBACK_LIBRARY_PATH"
	}
	return LoaderPathVariable()
}

// debianArchitectures maps GOARCH values to the architecture names in Debian's multiarch tuples.
var debianArchitectures = map[string]string{"amd64": "x86_64", "arm64": "aarch64", "ppc64le": "powerpc64le"}

// MultiarchTuple returns the Debian multiarch tuple of this host, such as x86_64-linux-gnu.
func MultiarchTuple() string {
	return debianArchitectures[runtime.GOARCH] + "-linux-gnu"
}

// ListSystemDirs returns the directories that the loader and linker search by default, on the file system mounted at
// root.
func ListSystemDirs(root string) []string {
	dirs := []string{
		"/usr/local/lib", "/usr/local/lib64", "/usr/lib/" + MultiarchTuple(), "/usr/lib64", "/usr/lib",
		"/usr/lib/wsl/lib", "/opt/homebrew/lib",
	}
	configPaths, _ := filepath.Glob(filepath.Join(root, "/etc/ld.so.conf.d/*.conf"))
	for _, configPath := range configPaths {
		text, _ := os.ReadFile(configPath)
		for line := range strings.Lines(string(text)) {
			if dir := strings.TrimSpace(line); strings.HasPrefix(dir, "/") && !slices.Contains(dirs, dir) {
				dirs = append(dirs, dir)
			}
		}
	}
	for i, dir := range dirs {
		dirs[i] = filepath.Join(root, dir)
	}
	return dirs
}

// ListSearchDirs returns the directories in LoaderPathVariable and LIBRARY_PATH, followed by ListSystemDirs.
func ListSearchDirs(root string, getenv func(string) string) []string {
	loaderDirs := filepath.SplitList(getenv(LoaderPathVariable()))
	linkerDirs := filepath.SplitList(getenv("LIBRARY_PATH"))
	return slices.Concat(loaderDirs, linkerDirs, ListSystemDirs(root))
}

// listLinkNames returns the file names that -lname can resolve to on any operating system.
func listLinkNames(name string) []string {
	return []string{"lib" + name + ".so", "lib" + name + ".dylib", "lib" + name + ".a", name + ".lib", name + ".dll"}
}

// FindLinkFile returns the file in dirs that -lname resolves to, or "".
func FindLinkFile(dirs []string, name string) string {
	if files := ListLinkFiles(dirs, name); len(files) > 0 {
		return files[0]
	}
	return ""
}

// ListLinkFiles returns every file in dirs that -lname can resolve to.
func ListLinkFiles(dirs []string, name string) []string {
	names := listLinkNames(name)
	if fileName, found := strings.CutPrefix(name, ":"); found {
		names = []string{fileName}
	}
	var files []string
	for _, dir := range dirs {
		for _, file := range names {
			if _, err := os.Stat(filepath.Join(dir, file)); err == nil {
				files = append(files, filepath.Join(dir, file))
			}
		}
	}
	return files
}
