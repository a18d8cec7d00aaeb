package build

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/gotool/cgodeps"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/pipeline/catalog"
	"github.com/gpurun/gpurun/internal/pipeline/plan"
	"github.com/gpurun/gpurun/internal/pipeline/target"
)

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newBuild returns a build of a package that has test files, for a target named "cpu" with goFlags.
func newBuild(t *testing.T, importPath string, goFlags ...string) *plan.Build {
	t.Helper()
	args, err := gocmd.ParseArgs(goFlags)
	requireNoError(t, err)
	dir := filepath.Join("/src", importPath)
	spec := &catalog.BuildSpec{
		ListedPackage: &gocmd.Package{ImportPath: importPath, Dir: dir, TestGoFiles: []string{"a_test.go"}},
		Toolchain:     cgodeps.Toolchain{Go: gocmd.Tool{Path: "go", Dir: "/src"}, Args: args},
	}
	return &plan.Build{
		Target:  &target.Target{Name: "cpu", Args: args, GoSettings: gocmd.Settings{}},
		Package: &catalog.Package{Path: importPath, Dir: dir, HasTestFiles: true, BuildSpec: spec},
	}
}

// addNativeInputs gives the package of build C inputs with inputDigest.
func addNativeInputs(build *plan.Build, inputDigest string) {
	spec := build.Package.BuildSpec
	spec.NativeInputs.PackageDigests = []cgodeps.PackageDigest{{Package: spec.ListedPackage, Digest: inputDigest}}
}

// formatBatches returns text such as "compile m/a m/b; check m/c".
func formatBatches(batches []*batch) string {
	modeNames := map[buildMode]string{modeCompileTests: "compile", modeCheckOnly: "check", modeBaseline: "baseline"}
	return strings.Join(lists.Map(batches, func(b *batch) string {
		paths := lists.Map(b.builds, func(build *plan.Build) string { return build.Package.Path })
		return modeNames[b.key.mode] + " " + strings.Join(paths, " ")
	}), "; ")
}

func TestGroupIntoBatchesSeparatesIncompatibleBuilds(t *testing.T) {
	const separateBatches = "compile m/a; compile m/b"
	for name, c := range map[string]struct {
		goFlags []string
		modify  func(a, b *plan.Build)
		want    string
	}{
		"compatible":       {modify: func(_, _ *plan.Build) {}, want: "compile m/a m/b"},
		"different target": {modify: func(_, b *plan.Build) { b.Target.Name = "cuda" }, want: separateBatches},
		"native inputs":    {modify: func(_, b *plan.Build) { addNativeInputs(b, "1") }, want: separateBatches},
		"different working directory": {
			modify: func(_, b *plan.Build) { b.Package.BuildSpec.Toolchain.Go.Dir = "/other" }, want: separateBatches,
		},
		"different environment": {
			modify: func(_, b *plan.Build) { b.Package.BuildSpec.Toolchain.Go.Env = []string{"CC=clang"} },
			want:   separateBatches,
		},
		"binary names equal except for case": {
			modify: func(_, b *plan.Build) { b.Package.BuildSpec.ListedPackage.ImportPath = "m/other/A" },
			want:   separateBatches,
		},
		"coverage baseline": {
			modify: func(_, b *plan.Build) { b.IsCoverageBaseline = true }, want: "compile m/a; baseline m/b",
		},
		"one package without tests": {
			modify: func(a, _ *plan.Build) { a.Package.HasTestFiles = false }, want: "compile m/b m/a",
		},
		"one package without tests under -cover": {
			goFlags: []string{"-cover"},
			modify:  func(a, _ *plan.Build) { a.Package.HasTestFiles = false }, want: "compile m/b; check m/a",
		},
		"no package with tests": {
			modify: func(a, b *plan.Build) { a.Package.HasTestFiles, b.Package.HasTestFiles = false, false },
			want:   "check m/a m/b",
		},
	} {
		t.Run(name, func(t *testing.T) {
			a, b := newBuild(t, "m/a", c.goFlags...), newBuild(t, "m/b", c.goFlags...)
			c.modify(a, b)
			if got := formatBatches(groupIntoBatches([]*plan.Build{a, b})); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestGroupIntoBatchesLimitsCommandLineLength(t *testing.T) {
	prefix := strings.Repeat("x", gocmd.GetMaxArgBytes()/2)
	builds := []*plan.Build{newBuild(t, prefix+"/a"), newBuild(t, prefix+"/b"), newBuild(t, prefix+"/c")}
	got := lists.Map(groupIntoBatches(builds), func(b *batch) int { return len(b.builds) })
	if want := []int{2, 1}; !slices.Equal(got, want) {
		t.Errorf("batch sizes = %v, want %v", got, want)
	}
}
