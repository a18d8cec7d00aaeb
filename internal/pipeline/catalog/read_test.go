package catalog

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/gotool/cgodeps"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/pipeline/project"
)

// newTestCheckout returns a checkout of the module m with files, and its package m/kernels as go would list it.
func newTestCheckout(t *testing.T, configText string, files map[string]string) (*Checkout, []*Package) {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		writeFile(t, filepath.Join(dir, name), text)
	}
	cfg, err := config.Parse(config.FileName, dir, []byte(configText))
	requireNoError(t, err)
	listedPackage := &gocmd.Package{
		ImportPath: "m/kernels", Dir: filepath.Join(dir, "kernels"),
		GoFiles: []string{"a.go"}, TestGoFiles: []string{"a_test.go"},
	}
	buildSpec := &BuildSpec{ListedPackage: listedPackage, Dependencies: []*gocmd.Package{listedPackage}}
	checkout := &Checkout{Project: project.New(dir, cfg, project.Module{Path: "m", Dir: dir}), Config: cfg}
	return checkout, []*Package{{Path: listedPackage.ImportPath, Dir: listedPackage.Dir, BuildSpec: buildSpec}}
}

func makeTestSource(header, name string) string {
	return header + "\n\npackage a\nimport \"testing\"\nfunc " + name + "(t *testing.T) {}\n"
}

func TestCheckCommandLine(t *testing.T) {
	for name, c := range map[string]struct{ commandLine, want string }{
		"directory that no target builds is valid": {"./kernels", ""},
		"misspelled directory gets a suggestion": {
			"./kernals/...", "no package ./kernals/...; did you mean ./kernels/...?",
		},
		"pattern without suggestion reports the cause": {"x.org/...", "no package x.org/...: it matches no packages"},
		"flag defined in source is valid":              {"-update", ""},
		"flag with framework prefix is valid":          {"-suite.update", ""},
		"negative number is not a flag":                {"-update -3", ""},
		"undefined flag is rejected":                   {"-updat=1", "unknown flag -updat"},
	} {
		t.Run(name, func(t *testing.T) {
			checkout, packages := newTestCheckout(t, "", map[string]string{"kernels/a.go": `flag.Bool("update")`})
			args, err := gocmd.ParseArgs(strings.Fields(c.commandLine))
			requireNoError(t, err)
			checkout.Args = args
			got := ""
			if err := checkout.checkCommandLine(nil, packages); err != nil {
				got = err.Error()
			}
			if got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestFindUnmatchedRules(t *testing.T) {
	for name, c := range map[string]struct {
		rule          string
		wantUnmatched bool
	}{
		"test in a selected package":    {`tests = "TestNamed"`, false},
		"test in an unselected package": {`tests = "TestOther"`, false},
		"unselected package":            {`packages = ["./other"]`, false},
		"nonexistent test":              {`tests = "TestAbsent"`, true},
		"nonexistent package":           {`packages = ["./absent"]`, true},
		"test in a different package":   {"packages = [\"./other\"]\ntests = \"TestNamed\"", true},
	} {
		t.Run(name, func(t *testing.T) {
			checkout, packages := newTestCheckout(t, "[[rule]]\nisolate = true\n"+c.rule, map[string]string{
				"kernels/a_test.go": makeTestSource("", "TestNamed"),
				"other/a_test.go":   makeTestSource("//go:build never", "TestOther"),
			})
			checkout.Args.Packages = []string{"./kernels"}
			if got := checkout.findUnmatchedRules(checkout.listSources(packages)); (len(got) > 0) != c.wantUnmatched {
				t.Errorf("unmatched rules = %q, wantUnmatched = %t", got, c.wantUnmatched)
			}
		})
	}
}

func TestListUnbuiltTestsIncludesReason(t *testing.T) {
	checkout, packages := newTestCheckout(t, "", map[string]string{
		"kernels/a_test.go": makeTestSource("", "TestBuilt"),
		"kernels/b_test.go": makeTestSource("//go:build cuda", "TestTagged") +
			"func BenchmarkB(b *testing.B) {}\n",
		"kernels/c_plan9_test.go": makeTestSource("", "TestPlan9"),
		"kernels/d_test.go":       makeTestSource("//go:build ignore", "TestIgnored"),
	})
	unbuiltTests, err := targetReader{checkout: checkout, files: checkout.Project.Files}.listUnbuiltTests(packages)
	requireNoError(t, err)
	var got []string
	for _, test := range unbuiltTests {
		got = append(got, fmt.Sprint(test.Package, " ", test.Test, ": ", test.Reason))
	}
	want := []string{
		"m/kernels TestTagged: //go:build cuda", "m/kernels TestPlan9: c_plan9_test.go is for another platform",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestReadRulesRejectsInvalidDirectiveInUnbuiltFile(t *testing.T) {
	checkout, _ := newTestCheckout(t, "", map[string]string{
		"kernels/a_test.go": makeTestSource("//go:build never\n\n//gpurun:timeout soon", "TestA"),
	})
	catalog := &Catalog{Sources: checkout.listSources(nil)}
	err := catalog.ReadRules(t.Context(), checkout.Config, nil, nil)
	if err == nil || !strings.Contains(err.Error(), "kernels/a_test.go:3") {
		t.Errorf("got %v", err)
	}
}

func TestFormatLinkError(t *testing.T) {
	makeMissingInputs := func(kind cgodeps.DependencyKind, name string) cgodeps.Inputs {
		return cgodeps.Inputs{MissingDependencies: []cgodeps.MissingDependency{{Kind: kind, Name: name}}}
	}
	for name, c := range map[string]struct {
		inputs cgodeps.Inputs
		want   string
	}{
		"the backend's library is missing": {
			makeMissingInputs(cgodeps.Library, "cuda"), "links -lcuda, and there is no cuda toolkit that has it",
		},
		"another missing library is a build failure": {makeMissingInputs(cgodeps.Library, "m"), ""},
		"stub is accepted in a build-only run": {
			cgodeps.Inputs{LibraryPaths: []string{"/x/stubs/libcuda.so"}}, "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			link := project.Link{Backend: "cuda", Library: "cuda"}
			got := targetReader{isBuildOnly: true}.formatLinkError(link, c.inputs)
			if got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestReadPackageParsesAllTestFiles(t *testing.T) {
	f := newFixture(t)
	f.testedPackage.TestGoFiles = []string{"z_test.go"}
	f.testedPackage.XTestGoFiles = []string{"a_test.go"}
	f.writeFile("tested/z_test.go", makeTestSource("//gpurun:isolate", "TestInside")+"func TestMain(m *testing.M) {}\n")
	f.writeFile("tested/a_test.go", makeTestSource("", "TestOutside"))
	pkg, err := f.newReader().readPackage(t.Context(), f.newBuildSpec())
	requireNoError(t, err)
	if len(pkg.Tests) != 2 || pkg.Tests[0].Name != "TestInside" || len(pkg.FileDirectives) != 1 {
		t.Errorf("Tests = %+v, FileDirectives = %+v", pkg.Tests, pkg.FileDirectives)
	}
	if !pkg.HasTestFiles || !pkg.HasTestMain {
		t.Errorf("HasTestFiles = %t, HasTestMain = %t, want both true", pkg.HasTestFiles, pkg.HasTestMain)
	}
	hasTest := pkg.NewTestLookup()
	if !hasTest("TestOutside") || hasTest("TestMain") {
		t.Error("NewTestLookup must find TestOutside and must not find TestMain")
	}
}

func TestUsesSeedRequiresGputestImport(t *testing.T) {
	for importPath, want := range map[string]bool{gputestPath: true, "m/gputest": false} {
		f := newFixture(t)
		f.cachedPackage.ImportPath = importPath
		pkg, err := f.newReader().readPackage(t.Context(), f.newBuildSpec())
		requireNoError(t, err)
		if pkg.UsesSeed != want {
			t.Errorf("import %s: UsesSeed = %t, want %t", importPath, pkg.UsesSeed, want)
		}
	}
}
