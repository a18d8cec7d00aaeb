package toolkit

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strconv"

	"github.com/gpurun/gpurun/internal/base/fsutil"
	"github.com/gpurun/gpurun/internal/base/toolversion"
	"github.com/gpurun/gpurun/internal/device/backend"
)

// readToolkitVersion reads a toolkit's version from its files, or returns "".
func readToolkitVersion(toolkit Toolkit, spec *backend.Toolkit) string {
	switch {
	case spec.VersionPattern != "":
		return toolversion.MatchVersion(spec.VersionPattern, fsutil.ReadTrimmedText(toolkit.Header))
	case toolkit.Backend == backend.CUDA:
		return readCUDAVersion(toolkit)
	case toolkit.Backend == backend.ROCm:
		return readROCmVersion(toolkit)
	}
	return ""
}

// FormatCUDAVersion formats CUDA's integer encoding of a version: 13020 is "13.2".
func FormatCUDAVersion(encodedVersion int) string {
	return fmt.Sprintf("%d.%d", encodedVersion/1000, encodedVersion%1000/10)
}

func readCUDAVersion(toolkit Toolkit) string {
	macroValue := toolversion.MatchVersion(`#define CUDA(?:RT)?_VERSION +(\d+)`, fsutil.ReadTrimmedText(toolkit.Header))
	if encodedVersion, err := strconv.Atoi(macroValue); err == nil {
		return FormatCUDAVersion(encodedVersion)
	}
	var manifest struct{ CUDA struct{ Version string } }
	_ = json.Unmarshal([]byte(fsutil.ReadTrimmedText(filepath.Join(toolkit.Root, "version.json"))), &manifest)
	// The manifest's third component may be a date, so it is omitted.
	return toolversion.MatchVersion(`^(\d+)\.(\d+)`, manifest.CUDA.Version)
}

func readROCmVersion(toolkit Toolkit) string {
	versionText := fsutil.ReadTrimmedText(filepath.Join(toolkit.Root, ".info/version"))
	if version := toolversion.ExtractVersion(versionText); version != "" {
		return version
	}
	header := fsutil.ReadTrimmedText(fsutil.FindFile(toolkit.IncludeDirs, "hip/hip_version.h"))
	return toolversion.MatchVersion(`(?s)HIP_VERSION_MAJOR +(\d+).*?HIP_VERSION_MINOR +(\d+)`, header)
}
