package catalog

import (
	"bytes"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/gpurun/gpurun/internal/device/backend"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
)

// A targetAccess records how code might distinguish one target from another. The detection is conservative: any match,
// even in a comment, makes the package run on every target.
type targetAccess struct {
	// readsEnvironment means that the code might access the variables or devices that differ between targets.
	readsEnvironment bool
	// readsBuildInfo means that the code can read the tags that it was linked with.
	readsBuildInfo bool
}

func (r targetAccess) merge(other targetAccess) targetAccess {
	return targetAccess{
		readsEnvironment: r.readsEnvironment || other.readsEnvironment,
		readsBuildInfo:   r.readsBuildInfo || other.readsBuildInfo,
	}
}

// environmentAccessImports give direct access to other programs, libraries or the kernel.
var environmentAccessImports = []string{
	"os/exec", "syscall", "plugin", "net/http/cgi", "go/build", "go/importer", "internal/testenv", gputestPath,
}

// environmentAccessKeywords are the APIs that read the whole environment, and the variables and files that differ
// between targets.
var environmentAccessKeywords = append([]string{
	"Environ", "ExpandEnv", "StartProcess", "linkname", `environ"`, "environ`", "/proc", `"proc"`, "/sys/",
	"/dev/nv", "/dev/dri", "/dev/kfd", "/dev/accel", "/dev/vfio",
	"GPURUN_", "_VISIBLE_", "OCL_ICD", "VK_", "TPU_", "CGO_", "LIBRARY_PATH",
}, backend.ListMaskVariables()...)

func (r targetReader) findTargetAccess(pkg *gocmd.Package) targetAccess {
	importsAny := func(paths ...string) bool {
		return slices.ContainsFunc(pkg.Imports, func(path string) bool {
			return slices.Contains(paths, gocmd.TrimVariantSuffix(path))
		})
	}
	// Outside the packages in environmentAccessImports, the standard library's assembly does only arithmetic.
	hasNativeCode := len(pkg.CgoFiles) > 0 || !pkg.Standard && len(pkg.ListNativeFiles()) > 0
	access := targetAccess{
		readsEnvironment: hasNativeCode || pkg.Error != nil || importsAny(environmentAccessImports...),
	}
	if access.readsEnvironment && !importsAny("runtime/debug", "debug/buildinfo") {
		return access
	}
	for _, name := range slices.Concat(pkg.GoFiles, pkg.CgoFiles) {
		path := r.files.ResolveOverlay(filepath.Join(pkg.Dir, name))
		scanFile := func() targetAccess { return scanTargetAccess(r.files.Read(path)) }
		access = access.merge(r.checkout.targetAccessCache.Get(path, scanFile))
	}
	if pkg.ImportPath == gputestPath {
		// gputest reads only the module list, which does not depend on the tags.
		access.readsBuildInfo = false
	}
	return access
}

func scanTargetAccess(text []byte) targetAccess {
	// Joining concatenated literals exposes a name that is split across several of them.
	text = bytes.ReplaceAll(text, []byte(`" + "`), nil)
	text = bytes.ReplaceAll(text, []byte(`"+"`), nil)
	hasKeyword := func(keyword string) bool { return bytes.Contains(text, []byte(keyword)) }
	return targetAccess{
		readsEnvironment: slices.ContainsFunc(environmentAccessKeywords, hasKeyword) || readsComputedVariable(text),
		readsBuildInfo:   hasKeyword("ReadBuildInfo") || hasKeyword("debug/buildinfo"),
	}
}

var literalArgumentPattern = regexp.MustCompile(`^\("\w+"\)`)

// readsComputedVariable reports whether text uses Getenv or LookupEnv other than in a call with a literal name.
func readsComputedVariable(text []byte) bool {
	for _, function := range []string{"Getenv", "LookupEnv"} {
		for _, suffix := range bytes.Split(text, []byte(function))[1:] {
			if !literalArgumentPattern.Match(suffix) {
				return true
			}
		}
	}
	return false
}
