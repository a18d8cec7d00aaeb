package catalog

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gpurun/gpurun/internal/base/environ"
	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/gotool/cgodeps"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/pipeline/project"
	"github.com/gpurun/gpurun/internal/pipeline/target"
)

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	requireNoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	requireNoError(t, os.WriteFile(path, []byte(text), 0o600))
}

// A fixture has all the inputs of the fingerprints of one package on one target. It runs no go command.
type fixture struct {
	t   *testing.T
	dir string
	// testedPackage imports the other three: a package of its module, one from the module cache and a standard one.
	testedPackage, importedPackage, cachedPackage, standardPackage *gocmd.Package

	spec            config.Target
	flags           []gocmd.Flag
	settings        gocmd.Settings
	overlay         map[string]string
	queryDir        string
	nativeInputs    cgodeps.Inputs
	comparesTargets bool
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	f := &fixture{t: t, dir: t.TempDir(), spec: config.Target{Name: "cpu", Backend: "cpu"}, comparesTargets: true}
	f.settings = gocmd.Settings{"GOVERSION": "go1.24.0", "GOMODCACHE": f.resolvePath("cached")}
	newPackage := func(name string) *gocmd.Package {
		f.writeFile(name+"/a.go", "package a\n")
		return &gocmd.Package{ImportPath: name, Dir: f.resolvePath(name), GoFiles: []string{"a.go"}}
	}
	f.testedPackage = newPackage("tested")
	f.testedPackage.Module = &gocmd.Module{GoMod: f.resolvePath("go.mod")}
	f.importedPackage = newPackage("imported")
	f.importedPackage.EmbedFiles = []string{"kernel.ptx"}
	f.cachedPackage = newPackage("cached")
	f.standardPackage = newPackage("standard")
	f.standardPackage.Standard = true
	return f
}

func (f *fixture) resolvePath(name string) string { return filepath.Join(f.dir, name) }

func (f *fixture) writeFile(name, text string) { writeFile(f.t, f.resolvePath(name), text) }

// newReader returns a reader with empty caches, as in a separate run.
func (f *fixture) newReader() targetReader {
	cfg := &config.Config{Targets: []config.Target{f.spec}}
	scanner := cgodeps.NewScanner(f.resolvePath("cache"))
	checkout := &Checkout{Project: project.New(f.dir, cfg), Config: cfg, Scanner: scanner}
	options := target.Options{Source: checkout, Config: cfg, Env: environ.Variables{"GOAMD64": "v1"}}
	t, err := target.NewUnprobed(f.t.Context(), options, f.spec.Name)
	requireNoError(f.t, err)
	t.GoSettings = f.settings
	t.Args = gocmd.Args{Flags: f.flags}
	files := checkout.Project.Files.WithOverlay(project.Overlay{Replace: f.overlay})
	return targetReader{checkout: checkout, target: t, files: files, comparesTargets: f.comparesTargets}
}

func (f *fixture) newBuildSpec() *BuildSpec {
	// As in go list's output, the binary depends on a test variant of the package, which has no InvalidGoFiles.
	variant := *f.testedPackage
	variant.ImportPath += " [tested.test]"
	variant.InvalidGoFiles = nil
	dependencies := []*gocmd.Package{&variant, f.importedPackage, f.cachedPackage, f.standardPackage}
	return &BuildSpec{
		Query: &project.Query{Dir: f.queryDir}, ListedPackage: f.testedPackage,
		Dependencies: dependencies, NativeInputs: f.nativeInputs,
	}
}

func (f *fixture) computeFingerprints() *Package {
	pkg := &Package{Path: f.testedPackage.ImportPath, Dir: f.testedPackage.Dir, BuildSpec: f.newBuildSpec()}
	f.newReader().setFingerprints(pkg)
	return pkg
}

type mutation = func(*fixture)

func editFile(name, text string) mutation { return func(f *fixture) { f.writeFile(name, text) } }

func addFlag(name, value string) mutation {
	return func(f *fixture) { f.flags = append(f.flags, gocmd.Flag{Name: name, Value: value}) }
}

func setVariable(name string) mutation {
	return func(f *fixture) { f.spec.Env = []config.Variable{{Name: name, Value: "other"}} }
}

func switchToCUDA(f *fixture) { f.spec = config.Target{Name: "cuda", Backend: "cuda"} }

func enableCgo(f *fixture) { f.importedPackage.CgoFiles = []string{"c.go"} }

func TestFingerprintInvalidation(t *testing.T) {
	const allFingerprints = "Code Binary Content"
	for name, c := range map[string]struct {
		setup, mutate mutation
		want          string
	}{
		"different target with the same files": {mutate: switchToCUDA},
		"run-time flag":                        {mutate: addFlag("run", "X")},
		"edit to non-source file":              {mutate: editFile("tested/notes.txt", "x")},
		"edit in module cache":                 {mutate: editFile("cached/a.go", "package b")},
		"edit in standard library":             {mutate: editFile("standard/a.go", "package b")},
		"variable that go ignores":             {mutate: setVariable("MODE")},
		"file excluded by tags": {
			mutate: func(f *fixture) { f.testedPackage.IgnoredGoFiles = []string{"cuda.go"} },
		},
		"variable with cgo only in standard library": {
			setup: func(f *fixture) { f.standardPackage.CgoFiles = []string{"c.go"} }, mutate: setVariable("MODE"),
		},

		"edit to tested package": {mutate: editFile("tested/a.go", "package b"), want: "Content"},
		"edit to import":         {mutate: editFile("imported/a.go", "package b"), want: "Content"},
		"edit to embedded file":  {mutate: editFile("imported/kernel.ptx", "x"), want: "Content"},
		"edit to go.mod":         {mutate: editFile("go.mod", "go 1.25"), want: "Content"},
		"edit to file embedded by a test": {
			setup:  func(f *fixture) { f.testedPackage.XTestEmbedFiles = []string{"golden"} },
			mutate: editFile("tested/golden", "x"), want: "Content",
		},
		"edit to invalid Go file": {
			setup:  func(f *fixture) { f.testedPackage.InvalidGoFiles = []string{"bad.go"} },
			mutate: editFile("tested/bad.go", "x"), want: "Content",
		},
		"edit to standard package under test": {
			setup:  func(f *fixture) { f.testedPackage.Standard = true },
			mutate: editFile("tested/a.go", "package b"), want: "Content",
		},
		"overlay": {
			setup: editFile("other.go", "package b"),
			mutate: func(f *fixture) {
				f.overlay = map[string]string{f.resolvePath("tested/a.go"): f.resolvePath("other.go")}
			},
			want: "Content",
		},
		"different go list error": {
			setup:  func(f *fixture) { f.importedPackage.Error = &struct{ Err string }{"one"} },
			mutate: func(f *fixture) { f.importedPackage.Error.Err = "other" }, want: "Content",
		},

		"build flag":             {mutate: addFlag("gcflags", "-N"), want: "Binary"},
		"race detector":          {mutate: addFlag("race", "true"), want: "Binary"},
		"variable that go reads": {mutate: setVariable("GOAMD64"), want: "Binary"},
		"any variable with cgo":  {setup: enableCgo, mutate: setVariable("MODE"), want: "Binary"},
		"unset variable that go reads": {
			mutate: func(f *fixture) { f.spec.UnsetVariables = []string{"GOAMD64"} }, want: "Binary",
		},
		"different build directory": {mutate: func(f *fixture) { f.queryDir = f.dir }, want: "Binary"},
		"different target with ReadBuildInfo": {
			setup: editFile("imported/a.go", "debug.ReadBuildInfo()"), mutate: switchToCUDA, want: "Binary",
		},
		"different target with ReadBuildInfo in cgo file": {
			setup: func(f *fixture) {
				enableCgo(f)
				f.importedPackage.Imports = []string{"runtime/debug"}
				f.writeFile("imported/c.go", "debug.ReadBuildInfo()")
			},
			mutate: switchToCUDA, want: "Binary",
		},
		"different target without comparesTargets": {
			setup: func(f *fixture) { f.comparesTargets = false }, mutate: switchToCUDA, want: "Binary",
		},
		"different target with os.Environ": {
			setup: editFile("tested/a.go", "os.Environ()"), mutate: switchToCUDA,
		},
		"different target with ReadBuildInfo only in gputest": {
			setup: func(f *fixture) {
				f.importedPackage.ImportPath = gputestPath
				f.writeFile("imported/a.go", "debug.ReadBuildInfo()")
			},
			mutate: switchToCUDA,
		},

		"different Go version": {
			mutate: func(f *fixture) { f.settings["GOVERSION"] = "go1.25.0" }, want: "Binary Content",
		},
		"different linked library": {
			mutate: func(f *fixture) { f.nativeInputs.LinkDigest = "other" }, want: "Binary Content",
		},
		"different header": {
			setup: func(f *fixture) {
				f.nativeInputs.PackageDigests = []cgodeps.PackageDigest{{Package: f.importedPackage, Digest: "one"}}
			},
			mutate: func(f *fixture) { f.nativeInputs.PackageDigests[0].Digest = "other" }, want: "Binary Content",
		},

		"different file name in import": {
			mutate: func(f *fixture) { f.importedPackage.GoFiles[0] = "b.go" }, want: allFingerprints,
		},
		"different module version": {
			mutate: func(f *fixture) { f.cachedPackage.Dir += "/v2" }, want: allFingerprints,
		},
		"added #cgo flag": {
			mutate: func(f *fixture) { f.importedPackage.CgoLDFLAGS = []string{"-lm"} }, want: allFingerprints,
		},
		"#cgo flag moved from CFLAGS to CXXFLAGS": {
			setup: func(f *fixture) { f.importedPackage.CgoCFLAGS = []string{"-DGPU"} },
			mutate: func(f *fixture) {
				f.importedPackage.CgoCFLAGS = nil
				f.importedPackage.CgoCXXFLAGS = []string{"-DGPU"}
			},
			want: allFingerprints,
		},
		"different file name in standard library": {
			mutate: func(f *fixture) { f.standardPackage.GoFiles[0] = "purego.go" }, want: "Code Binary",
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			if c.setup != nil {
				c.setup(f)
			}
			oldPackage := f.computeFingerprints()
			c.mutate(f)
			if got := listChangedFingerprints(oldPackage, f.computeFingerprints()); got != c.want {
				t.Errorf("changed fingerprints = %q, want %q", got, c.want)
			}
		})
	}
}

func listChangedFingerprints(oldPackage, newPackage *Package) string {
	var names []string
	if oldPackage.CodeDigest != newPackage.CodeDigest {
		names = append(names, "Code")
	}
	if oldPackage.BinaryKey != newPackage.BinaryKey {
		names = append(names, "Binary")
	}
	if oldPackage.ContentDigest != newPackage.ContentDigest {
		names = append(names, "Content")
	}
	return strings.Join(names, " ")
}

func assertTargetIndependent(t *testing.T, want bool, mutations map[string]mutation) {
	t.Helper()
	for name, mutate := range mutations {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			mutate(f)
			if got := f.computeFingerprints().IsTargetIndependent; got != want {
				t.Errorf("IsTargetIndependent = %t, want %t", got, want)
			}
		})
	}
}

func TestTargetIndependentPackages(t *testing.T) {
	assertTargetIndependent(t, true, map[string]mutation{
		"pure Go":                        func(f *fixture) { f.testedPackage.Imports = []string{"os", "testing"} },
		"variable with literal name":     editFile("tested/a.go", `os.Getenv("HOME"); os.LookupEnv("CI")`),
		"os.Environ in excluded file":    editFile("tested/cuda.go", "os.Environ()"),
		"os.Environ in standard library": editFile("standard/a.go", "os.Environ()"),
		"standard package with assembly": func(f *fixture) {
			f.testedPackage.Standard = true
			f.testedPackage.SFiles = []string{"a.s"}
		},
	})
}

func TestTargetDependentPackages(t *testing.T) {
	assertTargetIndependent(t, false, map[string]mutation{
		"comparesTargets is false": func(f *fixture) { f.comparesTargets = false },
		"import uses cgo":          enableCgo,
		"import has assembly":      func(f *fixture) { f.importedPackage.SFiles = []string{"a.s"} },
		"import has a go list error": func(f *fixture) {
			f.importedPackage.Error = &struct{ Err string }{"broken"}
		},
		"import uses os/exec": func(f *fixture) { f.importedPackage.Imports = []string{"os/exec"} },
		"imports test variant of gputest": func(f *fixture) {
			f.testedPackage.Imports = []string{gputestPath + " [tested.test]"}
		},
		"os.Environ in module cache":      editFile("cached/a.go", "os.Environ()"),
		"reads GPURUN_TARGET":             editFile("tested/a.go", `os.Getenv("GPURUN_TARGET")`),
		"concatenated mask variable name": editFile("tested/a.go", `"CUDA_VIS" + "IBLE"+"_DEVICES"`),
		"computed variable name":          editFile("tested/a.go", `os.Getenv("HOME"); os.Getenv("A" + b)`),
		"LookupEnv as function value":     editFile("tested/a.go", "lookup := os.LookupEnv"),
		"opens device file":               editFile("tested/a.go", `os.Open("/dev/nvidia0")`),
		"reads build info":                editFile("tested/a.go", "debug.ReadBuildInfo()"),
		"os.Environ in standard package under test": func(f *fixture) {
			f.testedPackage.Standard = true
			f.writeFile("tested/a.go", "os.Environ()")
		},
		"os.Environ in overlay": func(f *fixture) {
			f.writeFile("other.go", "os.Environ()")
			f.overlay = map[string]string{f.resolvePath("tested/a.go"): f.resolvePath("other.go")}
		},
	})
}
