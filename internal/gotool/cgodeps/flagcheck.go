package cgodeps

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gpurun/gpurun/internal/base/atomicfile"
	"github.com/gpurun/gpurun/internal/base/digest"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/proc"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
)

// safeFlagRegexp matches the most common #cgo flags, which name only directories, macros and libraries.
var safeFlagRegexp = regexp.MustCompile(`^(-[IDLl][^@\-][^@]*|-O\d|-g|-Wall|-pthread|-fPIC|-std=[\w+]+)$`)

// needsCheck reports whether flag must be validated by the go command. -lto_library has the syntax of a library flag,
// but makes Apple's linker load and run the next argument.
func needsCheck(flag string) bool { return !safeFlagRegexp.MatchString(flag) || flag == "-lto_library" }

// areFlagsAllowed reports whether go accepts the #cgo flags of pkg, and the flags that pkg-config adds. Go rejects
// flags that could make the compiler execute arbitrary code, and gpurun must not pass those to the compiler either.
func (s *Scanner) areFlagsAllowed(ctx context.Context, toolchain Toolchain, pkg *gocmd.Package) bool {
	packageFlags := [][]string{pkg.CgoCPPFLAGS, pkg.CgoCFLAGS, pkg.CgoCXXFLAGS, pkg.CgoLDFLAGS}
	checkPackageFlags := func() bool {
		return toolchain.Go.CheckBuild(ctx, toolchain.Args.FormatLoadFlags(toolchain.Tags), pkg.Path()) == nil
	}
	addedFlags := s.queryPkgConfig(ctx, toolchain, pkg)
	checkAddedFlags := func() bool { return checkPkgConfigFlags(ctx, toolchain, addedFlags) }
	return s.checkFlagsOnce(toolchain, packageFlags, checkPackageFlags) &&
		s.checkFlagsOnce(toolchain, [][]string{addedFlags.compileFlags, addedFlags.linkFlags}, checkAddedFlags)
}

// checkFlagsOnce calls runCheck at most once for each value of flagLists. The lists are not merged in the cache key,
// since go accepts some flags for the compiler that it rejects for the linker.
func (s *Scanner) checkFlagsOnce(toolchain Toolchain, flagLists [][]string, runCheck func() bool) bool {
	if !slices.ContainsFunc(slices.Concat(flagLists...), needsCheck) {
		return true
	}
	return s.flagCheckCache.Get(digest.HashValue(flagLists)+digest.HashStrings(toolchain.Go.Env...), runCheck)
}

// checkPkgConfigFlags reports whether go accepts addedFlags. Go does not run pkg-config in a dry run, but it validates
// #cgo directives by the same rules, so the flags are written to a temporary source file as directives.
func checkPkgConfigFlags(ctx context.Context, toolchain Toolchain, addedFlags pkgConfigResult) bool {
	tempDir, err := atomicfile.MkdirTemp("")
	if err != nil {
		return false
	}
	defer proc.RemoveTree(tempDir)
	quoteFlags := func(flags []string) string { return strings.Join(lists.Map(flags, strconv.Quote), " ") }
	source := fmt.Sprintf("package flags\n\n// #cgo CFLAGS: %s\n// #cgo LDFLAGS: %s\nimport \"C\"\n",
		quoteFlags(addedFlags.compileFlags), quoteFlags(addedFlags.linkFlags))
	path := filepath.Join(tempDir, "flags.go")
	if err := os.WriteFile(path, []byte(source), 0o600); err != nil {
		return false
	}
	return toolchain.Go.CheckBuild(ctx, toolchain.Args.FormatLoadFlags(toolchain.Tags), path) == nil
}
