package cgodeps

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/digest"
	"github.com/gpurun/gpurun/internal/base/parallel"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
)

// A pkgConfigResult is the flags that pkg-config adds to those of one package.
type pkgConfigResult struct {
	compileFlags, linkFlags []string
	missingDependencies     []MissingDependency
	failed                  bool
}

// ResolveLinkFlags returns the flags of pkg for the C linker, including those from pkg-config.
func (s *Scanner) ResolveLinkFlags(ctx context.Context, toolchain Toolchain, pkg *gocmd.Package) []string {
	return slices.Concat(pkg.CgoLDFLAGS, s.queryPkgConfig(ctx, toolchain, pkg).linkFlags)
}

// safeOptionRegexp matches the options of pkg-config that affect only its output.
var safeOptionRegexp = regexp.MustCompile(`^--(static|shared|(dont-)?define-prefix|define-variable=.*|with-path=.*)$`)

// queryPkgConfig is not cached between runs, since pkg-config is fast and cannot list the files that it reads.
func (s *Scanner) queryPkgConfig(ctx context.Context, toolchain Toolchain, pkg *gocmd.Package) pkgConfigResult {
	if len(pkg.CgoPkgConfig) == 0 {
		return pkgConfigResult{}
	}
	var options, names []string
	for _, arg := range pkg.CgoPkgConfig {
		switch {
		case arg == "--":
		case safeOptionRegexp.MatchString(arg):
			options = append(options, arg)
		case strings.HasPrefix(arg, "-"):
			return pkgConfigResult{failed: true}
		default:
			names = append(names, arg)
		}
	}
	cacheKey := digest.HashStrings(slices.Concat([]string{pkg.Dir}, pkg.CgoPkgConfig, toolchain.Go.Env)...)
	return s.pkgConfigCache.Get(cacheKey, func() pkgConfigResult {
		results := parallel.Map([]string{"--cflags", "--libs"}, func(queryOption string) toolResult {
			command := slices.Concat(toolchain.splitSetting("PKG_CONFIG"),
				[]string{queryOption}, options, []string{"--"}, names)
			return runTool(ctx, pkg.Dir, toolchain.Go.Env, command)
		})
		if results[0].failed || results[1].failed {
			stderr := results[0].stderr + results[1].stderr
			return pkgConfigResult{failed: true, missingDependencies: parseMissingDependencies(stderr)}
		}
		return pkgConfigResult{
			compileFlags: splitShellWords(results[0].stdout), linkFlags: splitShellWords(results[1].stdout),
		}
	})
}

var (
	shellWordRegexp   = regexp.MustCompile(`(?:\\.|'[^']*'|"[^"]*"|\S)+`)
	shellEscapeRegexp = regexp.MustCompile(`\\(.)|'([^']*)'|"([^"]*)"`)
)

// splitShellWords splits the output of pkg-config into arguments, as a shell would.
func splitShellWords(text string) []string {
	args := shellWordRegexp.FindAllString(text, -1)
	for i, arg := range args {
		args[i] = shellEscapeRegexp.ReplaceAllString(arg, "$1$2$3")
	}
	return args
}
