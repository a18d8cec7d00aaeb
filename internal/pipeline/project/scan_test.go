package project

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/gpurun/gpurun/internal/gotool/gocmd"
)

// formatUsage formats each backend's evidence, with a question mark after heuristic evidence.
func formatUsage(usage BackendUsage) string {
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(usage)) {
		line := fmt.Sprint(name, ": ", usage[name])
		if !usage[name].IsDeclared() {
			line += "?"
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "; ")
}

const cudaLinkSource = "package a\n// #cgo LDFLAGS: -lm -lcudart\nimport \"C\"\n"

func TestScanSourcesFindsBackendEvidence(t *testing.T) {
	makeTaggedSource := func(tags string) string { return "//go:build " + tags + "\n\npackage a\n" }
	makeDirectiveSource := func(directive string) string {
		return "package a\nimport \"testing\"\n//gpurun:" + directive + "\nfunc TestA(t *testing.T) {}\n"
	}
	for name, c := range map[string]struct{ file, text, want string }{
		"backend tag": {"a.go", makeTaggedSource("!cuda"), "cuda: a.go has the build tag cuda"},
		"capability tag": {
			"a.go", makeTaggedSource("cuda_sm80"), "cuda: a.go has the build tag cuda_sm80",
		},
		"conventional tag":                {"a.go", makeTaggedSource("hip"), "rocm: a.go has the build tag hip"},
		"tag with backend name as prefix": {"a.go", makeTaggedSource("metallic"), ""},
		"cpu tag is ignored":              {"a.go", makeTaggedSource("cpu"), ""},
		"library in cgo preamble":         {"a.go", cudaLinkSource, "cuda: a.go links -lcudart"},
		"strongest evidence takes precedence": {
			"a.go", "//go:build cuda\n\n" + cudaLinkSource, "cuda: a.go has the build tag cuda",
		},
		"gpu tag is attributed to cuda": {"a.go", "//go:build gpu\n\npackage a", "cuda: a.go has the build tag gpu"},
		"driver file in string literal": {"a.go", `package a; var s = "libcuda.so.1"`, "cuda: a.go names libcuda.so"},
		"function name is heuristic":    {"a.go", "package a; func cuInit()", "cuda: a.go names cuInit?"},
		"cgo preamble is scanned": {
			"a.go", "package a\n// int cuInit();\nimport \"C\"", "cuda: a.go names cuInit?",
		},
		"Go comment is ignored":       {"a.go", "package a\n// libcuda.so\n// #cgo LDFLAGS: -lcuda\n", ""},
		"C comment is ignored":        {"a.c", "// libcuda.so\n/*\ncuInit */", ""},
		"slashes in C string literal": {"a.c", `f("//", "libcuda.so");`, "cuda: a.c names libcuda.so"},
		"directive requires a backend": {
			"a_test.go", makeDirectiveSource("requires cuda.cc>=8"), "cuda: a_test.go:3 names cuda",
		},
		"negated term is ignored":      {"a_test.go", makeDirectiveSource("requires !cuda"), ""},
		"exclude directive is ignored": {"a_test.go", makeDirectiveSource("exclude cuda"), ""},
	} {
		t.Run(name, func(t *testing.T) {
			p := newTestProject(t, fileContents{c.file: c.text})
			assertFormatted(t, p.Root, formatUsage(p.ScanSources().Usage), c.want)
		})
	}
}

func TestAlwaysLinkedDirsOmitsConstrainedFiles(t *testing.T) {
	p := newTestProject(t, fileContents{
		"always/a.go": cudaLinkSource, "tagged/a.go": "//go:build z && b\n\n" + cudaLinkSource,
		"b.go": "//go:build b\n",
	})
	assertFormatted(t, p.Root, p.ScanSources().AlwaysLinkedDirs, "map[cuda:[~/always]]")
	assertFormatted(t, p.Root, p.ScanSources().Tags, "[b z]")
}

func TestFindImportedUsage(t *testing.T) {
	for name, c := range map[string]struct {
		pkg  gocmd.Package
		want string
	}{
		"known binding is declared evidence": {
			gocmd.Package{ImportPath: "gorgonia.org/cu/blas"}, "cuda: the project imports gorgonia.org/cu/blas",
		},
		"binding name prefix is heuristic": {
			gocmd.Package{ImportPath: "gorgonia.org/cube"}, "cuda: the project imports gorgonia.org/cube?",
		},
		"heuristic is case-insensitive": {
			gocmd.Package{ImportPath: "x/OpenCL"}, "opencl: the project imports x/OpenCL?",
		},
		"linked library overrides heuristic": {
			gocmd.Package{ImportPath: "x/cuda [x.test]", CgoLDFLAGS: []string{"-lcuda"}}, "cuda: x/cuda links -lcuda",
		},
		"standard library is ignored": {gocmd.Package{ImportPath: "cuda", Standard: true}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			assertFormatted(t, "~", formatUsage(FindImportedUsage(gocmd.NewListing([]*gocmd.Package{&c.pkg}))), c.want)
		})
	}
}

func TestParseLinkFlags(t *testing.T) {
	for name, c := range map[string]struct{ flags, want string }{
		"unrelated libraries are ignored": {"-lm -lcuda -lcudafoo -lOpenCL", "[{cuda cuda} {opencl OpenCL}]"},
		"name in separate argument":       {"-l vulkan -framework Metal", "[{vulkan vulkan} {metal Metal}]"},
		"search directory is ignored":     {"-L cuda -Lcuda", "[]"},
	} {
		t.Run(name, func(t *testing.T) { assertFormatted(t, "~", ParseLinkFlags(strings.Fields(c.flags)), c.want) })
	}
}
