package cgodeps

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/atomicfile"
	"github.com/gpurun/gpurun/internal/base/digest"
	"github.com/gpurun/gpurun/internal/base/environ"
	"github.com/gpurun/gpurun/internal/base/fsutil"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/proc"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
)

// A linkRequest is everything that determines which files a link reads, except the environment and the file contents.
type linkRequest struct {
	dir           string
	linker, flags []string
}

// scanLibraries finds the files that the linker reads for the test binary of pkg, whose cgo packages are cgoPackages.
// It links an empty program with the same flags, so that the result is known before anything is built.
func (s *Scanner) scanLibraries(
	ctx context.Context, toolchain Toolchain, pkg *gocmd.Package, cgoPackages []*gocmd.Package,
) dependencyScan {
	linker, flags := toolchain.Args.GetExternalLinker(pkg, toolchain.Go.Dir)
	if len(cgoPackages) == 0 && len(flags) == 0 || toolchain.Settings["CGO_ENABLED"] == "0" {
		return dependencyScan{}
	}
	request := linkRequest{
		dir: toolchain.Go.Dir, linker: toolchain.getCompilerCommand("CC"), flags: toolchain.splitSetting("CGO_LDFLAGS"),
	}
	for _, dependency := range cgoPackages {
		request.flags = append(request.flags, s.ResolveLinkFlags(ctx, toolchain, dependency)...)
		if len(dependency.CXXFiles)+len(dependency.SwigCXXFiles) > 0 {
			request.linker = toolchain.getCompilerCommand("CXX")
		}
	}
	request.flags = append(request.flags, flags...)
	if len(linker) > 0 {
		request.linker = linker
	}
	return s.loadOrScan(digest.HashValue(request), toolchain.Go.Env, func() toolListing {
		isRejected := func(dependency *gocmd.Package) bool { return !s.areFlagsAllowed(ctx, toolchain, dependency) }
		if slices.ContainsFunc(cgoPackages, isRejected) {
			return toolListing{failed: true}
		}
		return request.listInputs(ctx, toolchain.Go.Env)
	})
}

var libraryDirRegexp = regexp.MustCompile(`(?:^|\s)"?-L([^\s"]+)`)

func (r linkRequest) listInputs(ctx context.Context, env []string) toolListing {
	tempDir, err := atomicfile.MkdirTemp("")
	if err != nil {
		return toolListing{failed: true}
	}
	defer proc.RemoveTree(tempDir)
	source := filepath.Join(tempDir, "empty.c")
	if err := os.WriteFile(source, []byte("int main(void) { return 0; }\n"), 0o600); err != nil {
		return toolListing{failed: true}
	}
	// The compiler's temporary object file is an input too, and is identified by its directory.
	env = append(slices.Clip(env), "TMPDIR="+tempDir, "TMP="+tempDir, "TEMP="+tempDir)
	baseCommand := slices.Concat(r.linker, []string{"-o", filepath.Join(tempDir, "empty"), source})
	plainLinkCommand := slices.Concat(baseCommand, r.flags)
	inputsFile := filepath.Join(tempDir, "inputs")
	// A library may refer to functions of the real program, which the empty one lacks.
	dependencyFlags := []string{"-v", "-Wl,--warn-unresolved-symbols", "-Xlinker", "--dependency-file=" + inputsFile}
	// The empty program uses no library, so without this flag the linker would not read their transitive dependencies.
	noAsNeededFlags := []string{"-Wl,--no-as-needed"}
	linkRun := runTool(ctx, r.dir, env, slices.Concat(baseCommand, noAsNeededFlags, r.flags, dependencyFlags))
	makefile, err := os.ReadFile(inputsFile)
	if linkRun.failed || err != nil {
		missingDependencies := parseMissingDependencies(linkRun.stderr)
		if len(missingDependencies) == 0 {
			// Apple's linker and old GNU linkers cannot list their inputs, but still report missing ones.
			missingDependencies = parseMissingDependencies(runTool(ctx, r.dir, env, plainLinkCommand).stderr)
		}
		return toolListing{failed: true, missingDependencies: missingDependencies}
	}

	isPersistent := func(path string) bool { return !strings.HasPrefix(path, tempDir) }
	libraries := lists.Filter(parsePrerequisites(string(makefile), r.dir), isPersistent)
	directories := filepath.SplitList(environ.Parse(env)["LIBRARY_PATH"])
	for _, match := range libraryDirRegexp.FindAllStringSubmatch(linkRun.stderr, -1) {
		directories = append(directories, match[1])
	}
	// The output of -v is ambiguous for a path with spaces, so the flags are parsed as well.
	for i, flag := range r.flags {
		if flag == "-L" && i+1 < len(r.flags) {
			directories = append(directories, r.flags[i+1])
		} else if dir, isDirFlag := strings.CutPrefix(flag, "-L"); isDirFlag {
			directories = append(directories, dir)
		}
	}
	directories = lists.Map(directories, func(dir string) string { return fsutil.JoinIfRelative(r.dir, dir) })
	return toolListing{
		files:       slices.Concat(findExecutables(r.linker[:1], env), libraries),
		directories: lists.SortUnique(directories),
	}
}
