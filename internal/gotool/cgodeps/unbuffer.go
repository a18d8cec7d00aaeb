package cgodeps

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/base/atomicfile"
	"github.com/gpurun/gpurun/internal/base/digest"
	"github.com/gpurun/gpurun/internal/base/fsutil"
	"github.com/gpurun/gpurun/internal/base/proc"
)

// unbufferSource disables the buffering of C's stdout. Go never flushes that buffer, so the output of printf would
// otherwise be lost or attributed to a later test. Preloading a library for this would interfere with AddressSanitizer
// and with the tests' child processes.
const unbufferSource = `#include <stdio.h>
__attribute__((constructor)) static void gpurun_unbuffer(void) { setvbuf(stdout, NULL, _IONBF, 0); }
`

// BuildUnbufferObject returns the path of an object file that unbuffers C's stdout in any program that it is linked
// into. It returns "" if the compiler fails, since the actual build then reports the error.
func (s *Scanner) BuildUnbufferObject(ctx context.Context, toolchain Toolchain) string {
	command := slices.Concat(toolchain.getCompilerCommand("CC"),
		toolchain.splitSetting("CGO_CPPFLAGS"), toolchain.splitSetting("CGO_CFLAGS"))
	platform := toolchain.Settings["GOOS"] + "/" + toolchain.Settings["GOARCH"]
	key := digest.HashStrings(append([]string{unbufferSource, platform}, command...)...)
	return s.objectPathCache.Get(key, func() string {
		path := filepath.Join(s.dir, key+".o")
		if strings.ContainsAny(path, `'"`) && strings.Contains(path, " ") {
			// path is embedded in two levels of go's quoting, which has only these two quote characters and no escapes.
			return ""
		}
		// The checksum in sumPath detects a corrupt object file.
		sumPath := path + ".sum"
		now := time.Now()
		hexDigest, err := digest.HashFile(path)
		if err == nil && hexDigest == fsutil.ReadTrimmedText(sumPath) && os.Chtimes(path, now, now) == nil {
			return path
		}
		object := compileObject(ctx, toolchain, command)
		if object == nil || writeFile(path, object) != nil {
			return ""
		}
		_ = writeFile(sumPath, []byte(digest.HashBytes(object)))
		return path
	})
}

func writeFile(path string, content []byte) error {
	return atomicfile.WriteFile(path, func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	})
}

func compileObject(ctx context.Context, toolchain Toolchain, command []string) []byte {
	tempDir, err := atomicfile.MkdirTemp("")
	if err != nil {
		return nil
	}
	defer proc.RemoveTree(tempDir)
	if os.WriteFile(filepath.Join(tempDir, "unbuffer.c"), []byte(unbufferSource), 0o600) != nil {
		return nil
	}
	command = append(slices.Clip(command), "-g0", "-w", "-c", "unbuffer.c")
	if runTool(ctx, tempDir, toolchain.Go.Env, command).failed {
		return nil
	}
	object, _ := os.ReadFile(filepath.Join(tempDir, "unbuffer.o"))
	return object
}
