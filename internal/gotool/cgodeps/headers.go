package cgodeps

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/atomicfile"
	"github.com/gpurun/gpurun/internal/base/digest"
	"github.com/gpurun/gpurun/internal/base/fsutil"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/parallel"
	"github.com/gpurun/gpurun/internal/base/proc"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
)

// A compileRequest is everything that determines which headers a package reads, except the environment and the file
// contents.
type compileRequest struct {
	dir string
	// cCommand and cxxCommand are the compiler commands, without source files.
	cCommand, cxxCommand []string
	cFiles, cxxFiles     []string
	preambles            []string
	// exportPreambles is the preambles that cgo copies into _cgo_export.h, which the package's C files may include.
	exportPreambles string
	// pkgConfigLinkFlags is included because go records it in the compiled package.
	pkgConfigCompileFlags, pkgConfigLinkFlags []string
}

var cgoDirectiveRegexp = regexp.MustCompile(`(?m)^\s*#cgo[ \t].*$`)

// scanHeaders finds the headers that a cgo package reads.
func (s *Scanner) scanHeaders(ctx context.Context, toolchain Toolchain, pkg *gocmd.Package) dependencyScan {
	// Several test binaries import the same package, so the construction of the request is memoized too.
	key := digest.HashStrings(slices.Concat([]string{pkg.Dir}, pkg.ListNativeFiles(), pkg.CgoCPPFLAGS, pkg.CgoCFLAGS,
		pkg.CgoCXXFLAGS, pkg.CgoPkgConfig, toolchain.Args.FormatLoadFlags(nil), toolchain.Go.Env)...)
	return s.scanCache.Get(key, func() dependencyScan {
		pkgConfig := s.queryPkgConfig(ctx, toolchain, pkg)
		// SWIG and Fortran have includes of their own, which the C compiler does not list.
		usesOtherLanguages := len(pkg.SwigFiles)+len(pkg.SwigCXXFiles)+len(pkg.FFiles) > 0
		// Under -overlay, go compiles copies of the C files in a temporary directory, which changes how includes
		// resolve.
		usesOverlay := slices.ContainsFunc(pkg.ListNativeFiles(), func(name string) bool {
			return toolchain.ResolveOverlay(filepath.Join(pkg.Dir, name)) != filepath.Join(pkg.Dir, name)
		})
		if pkgConfig.failed || usesOtherLanguages || usesOverlay {
			listing := toolListing{failed: true, missingDependencies: pkgConfig.missingDependencies}
			return s.hashListing(listing, dependencyScan{})
		}
		request := newCompileRequest(toolchain, pkg, pkgConfig)
		return s.loadOrScan(digest.HashValue(request), toolchain.Go.Env, func() toolListing {
			if !s.areFlagsAllowed(ctx, toolchain, pkg) {
				return toolListing{failed: true}
			}
			return request.listInputs(ctx, toolchain)
		})
	})
}

func newCompileRequest(toolchain Toolchain, pkg *gocmd.Package, pkgConfig pkgConfigResult) compileRequest {
	joinPackageDir := func(name string) string { return filepath.Join(pkg.Dir, name) }
	// The flags are in the order in which go passes them.
	preprocessorFlags := slices.Concat([]string{"-I", pkg.Dir}, toolchain.splitSetting("CGO_CPPFLAGS"), pkg.CgoCPPFLAGS,
		pkgConfig.compileFlags, getSanitizerFlags(toolchain.Args))
	request := compileRequest{
		dir:                   pkg.Dir,
		cFiles:                lists.Map(slices.Concat(pkg.CFiles, pkg.MFiles, pkg.SFiles), joinPackageDir),
		cxxFiles:              lists.Map(pkg.CXXFiles, joinPackageDir),
		pkgConfigCompileFlags: pkgConfig.compileFlags,
		pkgConfigLinkFlags:    pkgConfig.linkFlags,
	}
	request.cCommand = slices.Concat(toolchain.getCompilerCommand("CC"), preprocessorFlags,
		toolchain.splitSetting("CGO_CFLAGS"), pkg.CgoCFLAGS)
	request.cxxCommand = slices.Concat(toolchain.getCompilerCommand("CXX"), preprocessorFlags,
		toolchain.splitSetting("CGO_CXXFLAGS"), pkg.CgoCXXFLAGS)
	request.cCommand = removeDependencyFlags(request.cCommand)
	request.cxxCommand = removeDependencyFlags(request.cxxCommand)
	for _, name := range pkg.CgoFiles {
		source, _ := os.ReadFile(joinPackageDir(name))
		preamble := cgoDirectiveRegexp.ReplaceAllString(ExtractPreamble(source), "") + "\n"
		request.preambles = append(request.preambles, preamble)
		if bytes.Contains(source, []byte("//export ")) {
			request.exportPreambles += preamble
		}
	}
	request.preambles = lists.SortUnique(request.preambles)
	return request
}

// getSanitizerFlags returns the sanitizer flags that go adds, which define macros.
func getSanitizerFlags(args gocmd.Args) []string {
	switch {
	case args.GetBool("asan"):
		return []string{"-fsanitize=address"}
	case args.GetBool("msan"):
		return []string{"-fsanitize=memory"}
	}
	return nil
}

// removeDependencyFlags removes the flags that would redirect the compiler's list of headers to a file.
func removeDependencyFlags(command []string) []string {
	var filteredArgs []string
	for i := 0; i < len(command); i++ {
		switch flag := command[i]; {
		case flag == "-MF":
			i++
		case flag != "-MD" && flag != "-MMD" && !strings.HasPrefix(flag, "-MF"):
			filteredArgs = append(filteredArgs, flag)
		}
	}
	return filteredArgs
}

func (r compileRequest) listInputs(ctx context.Context, toolchain Toolchain) toolListing {
	tempDir, err := atomicfile.MkdirTemp("")
	if err != nil {
		return toolListing{failed: true}
	}
	defer proc.RemoveTree(tempDir)
	// generatedDir is deeply nested, so that an include such as "../x.h" does not resolve against it, as under go.
	generatedDir := filepath.Join(tempDir, "1", "2", "3", "4", "5", "6")
	preambleFiles, err := r.writePreambles(generatedDir)
	if err != nil {
		return toolListing{failed: true}
	}

	commands := [][]string{slices.Concat(r.cCommand, []string{"-I", generatedDir}, preambleFiles, r.cFiles)}
	listing := toolListing{
		files: slices.Concat(findExecutables(toolchain.splitSetting("CC"), toolchain.Go.Env),
			r.cFiles, r.cxxFiles),
		extraInputs: slices.Concat(r.pkgConfigCompileFlags, r.pkgConfigLinkFlags),
	}
	for _, source := range r.cxxFiles {
		// C++ headers are slow to preprocess, so each file gets its own process.
		commands = append(commands, slices.Concat(r.cxxCommand, []string{"-I", generatedDir, source}))
	}
	if len(r.cxxFiles) > 0 {
		listing.files = append(listing.files, findExecutables(toolchain.splitSetting("CXX"), toolchain.Go.Env)...)
	}
	// -M lists the headers without compiling, and -v lists the search directories.
	dependencyRun := r.runCommands(ctx, toolchain, commands, "-M", "-MP", "-v")
	if dependencyRun.failed {
		return toolListing{failed: true, missingDependencies: parseMissingDependencies(dependencyRun.stderr)}
	}
	// The preprocessed text and its macros reflect inputs that are in no file: a wrapper's own flags, and the results
	// of __has_include.
	preprocessRun := r.runCommands(ctx, toolchain, commands, "-E", "-P", "-dD")
	preprocessedText := strings.ReplaceAll(preprocessRun.stdout, tempDir, "")
	listing.extraInputs = append(listing.extraInputs, digest.HashStrings(preprocessedText))

	isPersistent := func(path string) bool { return !strings.HasPrefix(path, tempDir) }
	headers := lists.Filter(parsePrerequisites(dependencyRun.stdout, r.dir), isPersistent)
	listing.files = slices.Concat(listing.files, headers, findPrecompiledHeaders(headers))
	probedSubdirs := findProbedSubdirectories(r.preambles, slices.Concat(r.cFiles, r.cxxFiles, headers))
	includePath := lists.Filter(parseIncludePath(dependencyRun.stderr, r.dir), isPersistent)
	listing.directories = listSearchDirectories(includePath, headers, probedSubdirs...)
	// Every preamble includes a header, so an empty list means that the compiler's list was redirected.
	listing.failed = preprocessRun.failed || len(headers) == 0 ||
		hasUnlistedInclude([]byte(strings.Join(r.preambles, "")))
	return listing
}

// runCommands runs each of commands with flags appended, and concatenates their output.
func (r compileRequest) runCommands(
	ctx context.Context, toolchain Toolchain, commands [][]string, flags ...string,
) toolResult {
	runCommand := func(command []string) toolResult {
		return runTool(ctx, r.dir, toolchain.Go.Env, slices.Concat(command, flags))
	}
	var combinedResult toolResult
	for _, result := range parallel.Map(commands, runCommand) {
		combinedResult.stdout += result.stdout
		combinedResult.stderr += result.stderr
		combinedResult.failed = combinedResult.failed || result.failed
	}
	return combinedResult
}

// findPrecompiledHeaders returns the .gch files that GCC would read instead of headers.
func findPrecompiledHeaders(headers []string) []string {
	return lists.Filter(lists.Map(headers, func(header string) string { return header + ".gch" }), fsutil.Exists)
}

// cgoProlog is what cgo includes before every preamble.
const cgoProlog = "#include <stddef.h>\n"

// exportGuards are the macros that only _cgo_export.h defines.
const exportGuards = "#define GO_CGO_EXPORT_PROLOGUE_H\n#define GO_CGO_PROLOGUE_H\n"

func (r compileRequest) writePreambles(dir string) ([]string, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	var paths []string
	for i, preamble := range r.preambles {
		path := filepath.Join(dir, fmt.Sprintf("preamble%d.c", i))
		if err := os.WriteFile(path, []byte(cgoProlog+preamble), 0o600); err != nil {
			return nil, err
		}
		paths = append(paths, path)
	}
	exportHeader := cgoProlog + r.exportPreambles + exportGuards
	return paths, os.WriteFile(filepath.Join(dir, "_cgo_export.h"), []byte(exportHeader), 0o600)
}
