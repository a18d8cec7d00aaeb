package catalog

import (
	"strings"
	"testing"

	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/pipeline/target"
)

func TestExplainBuildFailureReportsIgnoredCgoFile(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, dir+"/cuda.go", "//go:build cuda\n\npackage m\n\nimport \"C\"\n")
	writeFile(t, dir+"/rocm.go", "//go:build rocm\n\npackage m\n")
	buildSpec := &BuildSpec{
		ListedPackage: &gocmd.Package{ImportPath: "m", Dir: dir, IgnoredGoFiles: []string{"cuda.go", "rocm.go"}},
	}
	for _, c := range []struct{ tag, cgoEnabled, want string }{
		{"cuda", "0", "cgo is disabled, so go ignores m/cuda.go"},
		{"cpu", "0", ""},
		{"cuda", "1", ""},
	} {
		settings := gocmd.Settings{"GOOS": "linux", "GOARCH": "amd64", "CGO_ENABLED": c.cgoEnabled}
		got := buildSpec.ExplainBuildFailure(&target.Target{Tags: []string{c.tag}, GoSettings: settings})
		if got, _, _ = strings.Cut(got, ":"); got != c.want {
			t.Errorf("-tags %s with CGO_ENABLED=%s: got %q, want %q", c.tag, c.cgoEnabled, got, c.want)
		}
	}
}
