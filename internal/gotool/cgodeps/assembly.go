package cgodeps

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/digest"
	"github.com/gpurun/gpurun/internal/base/fsutil"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
)

var goAssemblyIncludeRegexp = regexp.MustCompile(`(?m)^\s*#\s*include\s+"([^"]+)"`)

// scanAssembly finds the files that the Go assembly of pkg includes and go does not track. The assembler cannot list
// them, but it resolves every name against the package directory first, and a name cannot come from a macro.
func (s *Scanner) scanAssembly(toolchain Toolchain, pkg *gocmd.Package) dependencyScan {
	buildFlags := toolchain.Args.FormatBuildFlags(nil)
	key := digest.HashStrings(slices.Concat([]string{pkg.Dir}, pkg.ListNativeFiles(), buildFlags)...)
	return s.scanCache.Get(key, func() dependencyScan {
		var listing toolListing
		// The search below does not support additional include directories.
		listing.failed = strings.Contains(strings.Join(toolchain.Args.GetAll("asmflags"), " "), "-I")
		pendingFiles := slices.Concat(pkg.SFiles, pkg.HFiles)
		for ; len(pendingFiles) > 0; pendingFiles = pendingFiles[1:] {
			source, _ := os.ReadFile(toolchain.ResolveOverlay(fsutil.JoinIfRelative(pkg.Dir, pendingFiles[0])))
			for _, match := range goAssemblyIncludeRegexp.FindAllSubmatch(source, -1) {
				name := filepath.FromSlash(string(match[1]))
				path := fsutil.JoinIfRelative(pkg.Dir, name)
				// A file that does not exist at path is one of Go's own headers.
				if fsutil.Exists(path) && !slices.Contains(pkg.HFiles, name) && !slices.Contains(listing.files, path) {
					listing.files = append(listing.files, path)
					pendingFiles = append(pendingFiles, name)
				}
			}
		}
		if len(listing.files) == 0 && !listing.failed {
			return dependencyScan{}
		}
		scan := s.hashListing(listing, dependencyScan{})
		scan.Digest = s.resolveDigest(scan.Digest)
		return scan
	})
}
