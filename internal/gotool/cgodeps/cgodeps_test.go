//go:build linux || darwin

package cgodeps

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
)

// A fixture is a cgo package in the directory pkg, with a header in the directory include that go does not track.
type fixture struct {
	*testing.T
	dir, cacheDir string
	pkg           *gocmd.Package
	toolchain     Toolchain
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	f := &fixture{T: t, dir: filepath.Join(t.TempDir(), "with space"), cacheDir: t.TempDir()}
	f.pkg = &gocmd.Package{ImportPath: "m/pkg", Dir: f.joinPath("pkg"), CgoFiles: []string{"a.go"}}
	f.toolchain = Toolchain{
		Go:             gocmd.Tool{Dir: f.dir, Env: []string{"PATH=" + os.Getenv("PATH")}},
		Settings:       gocmd.Settings{"CC": "cc"},
		ResolveOverlay: func(path string) string { return path },
	}
	f.writeFile("pkg/a.go", "package a\n\n// #cgo CFLAGS: -O2\n// #include <outer.h>\nimport \"C\"\n")
	f.writeFile("include/outer.h", "#include <sub/inner.h>\n")
	f.writeFile("include/sub/inner.h", "int one;\n")
	return f
}

func (f *fixture) joinPath(name string) string { return filepath.Join(f.dir, name) }

func (f *fixture) writeFile(name, text string) { writeTestFile(f.T, f.joinPath(name), text) }

// writeScript writes a fake tool, and returns its path. The tool creates NAME.ran when it runs.
func (f *fixture) writeScript(name, body string) string {
	f.writeFile(name, "#!/bin/sh\n: >\"$0.ran\"\n"+body+"\n")
	return f.joinPath(name)
}

func (f *fixture) hasRun(name string) bool {
	_, err := os.Stat(f.joinPath(name + ".ran"))
	return err == nil
}

func (f *fixture) installFakePkgConfig(body string) {
	f.pkg.CgoPkgConfig = []string{"thing"}
	f.toolchain.Settings["PKG_CONFIG"] = gocmd.QuoteField(f.writeScript("pkg-config", body))
}

// scanInputs uses a new Scanner, as a new run of gpurun does.
func (f *fixture) scanInputs() Inputs {
	return NewScanner(f.cacheDir).Scan(f.Context(), f.toolchain, f.pkg, []*gocmd.Package{f.pkg})
}

func newRealCompilerFixture(t *testing.T) *fixture {
	t.Helper()
	if _, err := exec.LookPath("cc"); err != nil || runtime.GOOS != "linux" {
		t.Skip("this needs a C compiler, and a linker that lists its inputs")
	}
	f := newFixture(t)
	f.pkg.CgoCFLAGS = []string{"-I" + f.joinPath("first"), "-I" + f.joinPath("include")}
	f.pkg.CgoLDFLAGS = []string{"-L" + f.joinPath("first"), "-L" + f.joinPath("lib"), "-lthing"}
	// The linker treats a text file as a linker script, so the test needs no archiver.
	f.writeFile("lib/libthing.a", "/* one */\n")
	return f
}

func TestScanTracksCompilerAndLinkerInputs(t *testing.T) {
	f := newRealCompilerFixture(t)
	f.pkg.CFiles = []string{"b.c"}
	f.writeFile("pkg/b.c", "#include \"_cgo_export.h\"\n#include <of_c.h>\n")
	f.writeFile("include/of_c.h", "")
	previousInputs := f.scanInputs()
	if previousInputs.IsIncomplete || len(previousInputs.PackageDigests) != 1 ||
		!slices.Contains(previousInputs.LibraryPaths, f.joinPath("lib/libthing.a")) {
		t.Fatalf("incomplete: %v, digests: %v, libraries: %q",
			previousInputs.IsIncomplete, previousInputs.PackageDigests, previousInputs.LibraryPaths)
	}
	for i, watchedDir := range []string{f.joinPath("first") + "/sub/", f.joinPath("first")} {
		if _, found := previousInputs.scans[i].DirectoryDigests[watchedDir]; !found {
			t.Errorf("the directory %s is not tracked", watchedDir)
		}
	}
	// Each step is compared with the previous one, which halves the number of compiler runs.
	for _, step := range []struct {
		name, file, text                  string
		wantPackageChange, wantLinkChange bool
	}{
		{"unused header", "include/unused.h", "int a;", false, false},
		{"nested header", "include/sub/inner.h", "int other;", true, false},
		{"header of a C file", "include/of_c.h", "int c;", true, false},
		{"shadowing header", "first/sub/inner.h", "int shadows;", true, false},
		{"library", "lib/libthing.a", "/* other */", false, true},
		{"shadowing library", "first/libthing.a", "/* shadows */", false, true},
	} {
		f.writeFile(step.file, step.text)
		currentInputs := f.scanInputs()
		packageChanged := currentInputs.PackageDigests[0] != previousInputs.PackageDigests[0]
		linkChanged := currentInputs.LinkDigest != previousInputs.LinkDigest
		digestChanged := currentInputs.ComputeDigest() != previousInputs.ComputeDigest()
		if packageChanged != step.wantPackageChange || linkChanged != step.wantLinkChange ||
			digestChanged != (packageChanged || linkChanged) {
			t.Errorf("%s: package digest changed: %v, link digest changed: %v", step.name, packageChanged, linkChanged)
		}
		previousInputs = currentInputs
	}
}

func TestScanReportsMissingHeaderAndLibrary(t *testing.T) {
	f := newRealCompilerFixture(t)
	f.writeFile("include/outer.h", "#include <absent.h>\n")
	f.pkg.CgoLDFLAGS = []string{"-labsent"}
	inputs := f.scanInputs()
	want := []MissingDependency{{Header, "absent.h"}, {Library, "absent"}}
	if !inputs.IsIncomplete || !slices.Equal(inputs.MissingDependencies, want) {
		t.Errorf("incomplete: %v, missing: %v", inputs.IsIncomplete, inputs.MissingDependencies)
	}
}

func TestBuildUnbufferObjectRebuildsOnlyCorruptObject(t *testing.T) {
	f := newFixture(t)
	f.toolchain.Settings["CC"] = gocmd.QuoteField(f.writeScript("cc", "printf object >unbuffer.o"))
	path := NewScanner(f.cacheDir).BuildUnbufferObject(t.Context(), f.toolchain)
	f.writeScript("cc", "printf rebuilt >unbuffer.o")
	for _, step := range [][2]string{{"object", "object"}, {"obj", "rebuilt"}, {"", "rebuilt"}} {
		cachedContent := step[0]
		want := step[1]
		writeTestFile(t, path, cachedContent)
		got, err := os.ReadFile(NewScanner(f.cacheDir).BuildUnbufferObject(t.Context(), f.toolchain))
		if string(got) != want {
			t.Errorf("after %q, got %q (%v)", cachedContent, got, err)
		}
	}
	f.toolchain.Settings["CC"] = "false"
	if got := NewScanner(f.cacheDir).BuildUnbufferObject(t.Context(), f.toolchain); got != "" {
		t.Errorf("got %s after a compiler failure", got)
	}
}

func TestScanIgnoresPureGoAndStandardPackages(t *testing.T) {
	f := newFixture(t)
	dependencies := []*gocmd.Package{
		{ImportPath: "m/pure"}, {ImportPath: "net", Standard: true, CgoFiles: []string{"a.go"}},
	}
	inputs := NewScanner(f.cacheDir).Scan(t.Context(), f.toolchain, dependencies[0], dependencies)
	if inputs.IsIncomplete || inputs.LinkDigest != "" || inputs.PackageDigests != nil {
		t.Errorf("got %+v", inputs)
	}
}

func TestScanHashesUntrackedAssemblyIncludes(t *testing.T) {
	f := newFixture(t)
	f.pkg = &gocmd.Package{
		ImportPath: "m/pkg", Dir: f.joinPath("pkg"), SFiles: []string{"a.s"}, HFiles: []string{"own.h"},
	}
	f.writeFile("pkg/a.s", "#include \"textflag.h\"\n#include \"own.h\"\n")
	f.writeFile("pkg/own.h", "")
	if inputs := f.scanInputs(); inputs.PackageDigests != nil || inputs.IsIncomplete {
		t.Errorf("got %+v for files that go tracks", inputs)
	}
	f.writeFile("pkg/own.h", "#include \"../include/loop.h\"\n")
	f.writeFile("include/loop.h", "#include \"../include/loop.h\"\n  # include \"../include/last.h\"\n")
	f.writeFile("include/last.h", "one")
	initialDigest := f.scanInputs().ComputeDigest()
	if f.scanInputs().ComputeDigest() != initialDigest {
		t.Error("the digest changed with unchanged inputs")
	}
	f.writeFile("include/last.h", "other")
	if f.scanInputs().ComputeDigest() == initialDigest {
		t.Error("a nested include does not affect the digest")
	}
}

func TestResolveLinkFlagsQueriesPkgConfig(t *testing.T) {
	for name, c := range map[string]struct {
		args, want []string
	}{
		"output follows the package's flags": {[]string{"a", "b"}, []string{"-lown", "--libs", "--", "a", "b"}},
		"safe options precede the names": {
			[]string{"a", "--static", "--"}, []string{"-lown", "--libs", "--static", "--", "a"},
		},
		"not run with an unsafe option": {[]string{"--log-file=x", "a"}, []string{"-lown"}},
		"not run without a directive":   {nil, []string{"-lown"}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.installFakePkgConfig(`echo "$@"`)
			f.pkg.CgoPkgConfig = c.args
			f.pkg.CgoLDFLAGS = []string{"-lown"}
			assertStrings(t, NewScanner(f.cacheDir).ResolveLinkFlags(t.Context(), f.toolchain, f.pkg), c.want...)
		})
	}
}

func TestScanReportsMissingPkgConfigPackage(t *testing.T) {
	f := newFixture(t)
	f.toolchain.Settings["CC"] = "false"
	f.installFakePkgConfig("echo Package thing was not found >&2; exit 1")
	want := []MissingDependency{{PkgConfigPackage, "thing"}}
	if inputs := f.scanInputs(); !inputs.IsIncomplete || !slices.Equal(inputs.MissingDependencies, want) {
		t.Errorf("incomplete: %v, missing: %v", inputs.IsIncomplete, inputs.MissingDependencies)
	}
}

func TestScanRunsCompilerOnlyWithAllowedFlags(t *testing.T) {
	for name, c := range map[string]struct {
		compileFlags, linkFlags     []string
		pkgConfigOutput             string
		isAcceptedByGo, wantGoCheck bool
	}{
		"common flags need no check": {
			compileFlags: []string{"-I/a", "-DX=1", "-O2"}, linkFlags: []string{"-L/a", "-lm"},
		},
		"common pkg-config flags need no check": {pkgConfigOutput: "-I/a"},
		"an uncommon flag is checked by go": {
			compileFlags: []string{"-mavx2"}, isAcceptedByGo: true, wantGoCheck: true,
		},
		"a plugin is rejected":                 {compileFlags: []string{"-fplugin=a.so"}, wantGoCheck: true},
		"a response file is rejected":          {linkFlags: []string{"-L@flags"}, wantGoCheck: true},
		"Apple's linker plugin is rejected":    {linkFlags: []string{"-lto_library", "-la.dylib"}, wantGoCheck: true},
		"a plugin from pkg-config is rejected": {pkgConfigOutput: "-fplugin=a.so", wantGoCheck: true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.pkg.CgoCFLAGS = c.compileFlags
			f.pkg.CgoLDFLAGS = c.linkFlags
			f.installFakePkgConfig("echo " + c.pkgConfigOutput)
			f.toolchain.Settings["CC"] = gocmd.QuoteField(f.writeScript("cc", ""))
			f.toolchain.Go.Path = f.writeScript("go", "exit 1")
			if c.isAcceptedByGo {
				f.writeScript("go", "")
			}
			f.scanInputs()
			if f.hasRun("go") != c.wantGoCheck || f.hasRun("cc") != (c.isAcceptedByGo || !c.wantGoCheck) {
				t.Errorf("go ran: %v, the compiler ran: %v", f.hasRun("go"), f.hasRun("cc"))
			}
		})
	}
}

func TestFlagCheckDistinguishesCompileAndLinkFlags(t *testing.T) {
	f := newFixture(t)
	f.toolchain.Go.Path = f.writeScript("go", `case "$*" in *m/rejected) exit 1;; esac`)
	s := NewScanner(f.cacheDir)
	acceptedPackage := &gocmd.Package{ImportPath: "m/accepted", CgoCFLAGS: []string{"-fno-common"}}
	rejectedPackage := &gocmd.Package{ImportPath: "m/rejected", CgoLDFLAGS: []string{"-fno-common"}}
	if !s.areFlagsAllowed(t.Context(), f.toolchain, acceptedPackage) ||
		s.areFlagsAllowed(t.Context(), f.toolchain, rejectedPackage) {
		t.Error("the results differ from those of go build -n")
	}
}

// A fake go command cannot test this, since the result depends on what go validates in a dry run.
func TestGoCommandValidatesPkgConfigFlags(t *testing.T) {
	for name, c := range map[string]struct {
		compileFlags, linkFlags string
		want                    bool
	}{
		"uncommon safe flags are accepted": {`-isystem '/a b' -mavx2`, "-Wl,-rpath,/a", true},
		"one list may be empty":            {"", "-Wl,--as-needed", true},
		"a compiler's plugin is rejected":  {"-fplugin=absent.so", "-lm", false},
		"a linker's plugin is rejected":    {"-I/a", "-Wl,-plugin,absent.so", false},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.writeFile("go.mod", "module m\n")
			f.toolchain.Go = gocmd.Tool{Path: "go", Dir: f.dir, Env: append(os.Environ(), "CGO_ENABLED=1", "GOFLAGS=")}
			f.installFakePkgConfig(`if [ "$1" = --cflags ]; then echo "` + c.compileFlags + `"; else echo "` +
				c.linkFlags + `"; fi`)
			if got := NewScanner(f.cacheDir).areFlagsAllowed(t.Context(), f.toolchain, f.pkg); got != c.want {
				t.Errorf("allowed: %v", got)
			}
		})
	}
}

func TestPackageDigestIncludesPkgConfigFlags(t *testing.T) {
	f := newFixture(t)
	f.writeFile("listed.h", "")
	f.toolchain.Settings["CC"] = gocmd.QuoteField(f.writeScript("cc", "echo "+filepath.Join(f.dir, "listed.h")+":"))
	f.installFakePkgConfig("echo -DVERSION=1")
	initialDigest := f.scanInputs().PackageDigests[0]
	if f.scanInputs().PackageDigests[0] != initialDigest {
		t.Error("the digest changed with unchanged inputs")
	}
	f.installFakePkgConfig("echo -DVERSION=2")
	if f.scanInputs().PackageDigests[0] == initialDigest {
		t.Error("the digest is unchanged for different pkg-config flags")
	}
}

func TestIncompleteScanHasUniqueDigest(t *testing.T) {
	for name, modifyFixture := range map[string]func(*fixture){
		"a preamble has an .incbin": func(f *fixture) {
			f.writeFile("pkg/a.go", "package a\n// asm(\".incbin \\\"kernel\\\"\");\nimport \"C\"\n")
		},
		"the package has Fortran": func(f *fixture) { f.pkg.FFiles = []string{"a.f90"} },
		"the package uses SWIG":   func(f *fixture) { f.pkg.SwigFiles = []string{"a.swig"} },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.toolchain.Settings["CC"] = "true"
			modifyFixture(f)
			firstDigest := f.scanInputs().PackageDigests[0]
			if f.scanInputs().PackageDigests[0] == firstDigest {
				t.Error("two runs have the same digest")
			}
		})
	}
}

func TestScanLibrariesSelectsLinker(t *testing.T) {
	for name, c := range map[string]struct {
		cxxFiles  []string
		usesExtld bool
		want      string
	}{
		"C is linked by the C compiler":     {want: "cc"},
		"C++ is linked by the C++ compiler": {cxxFiles: []string{"a.cc"}, want: "c++"},
		"-extld takes precedence":           {cxxFiles: []string{"a.cc"}, usesExtld: true, want: "extld"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.pkg.CXXFiles = c.cxxFiles
			f.toolchain.Settings["CC"] = gocmd.QuoteField(f.writeScript("cc", ""))
			f.toolchain.Settings["CXX"] = gocmd.QuoteField(f.writeScript("c++", ""))
			if c.usesExtld {
				option := gocmd.QuoteField("-extld=" + gocmd.QuoteField(f.writeScript("extld", "")))
				f.toolchain.Args.Flags = []gocmd.Flag{{Name: "ldflags", Value: "all=" + option}}
			}
			NewScanner(f.cacheDir).scanLibraries(t.Context(), f.toolchain, f.pkg, []*gocmd.Package{f.pkg})
			assertStrings(t, lists.Filter([]string{"cc", "c++", "extld"}, f.hasRun), c.want)
		})
	}
}
