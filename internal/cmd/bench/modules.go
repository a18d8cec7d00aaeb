//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// newModule writes files, which maps paths to contents, into a new module, and returns a shell in its directory.
func newModule(name string, files map[string]string) shell {
	files["go.mod"] = "module example.com/" + name + "\n\ngo 1.27.0\n"
	for path, text := range files {
		panicOnError(os.MkdirAll(filepath.Dir(joinTempPath(name, path)), 0o777))
		panicOnError(os.WriteFile(joinTempPath(name, path), []byte(text), 0o777))
	}
	return shell{dir: joinTempPath(name)}
}

const baseSource = `package base

import "encoding/json"

func Size(n int) int { text, _ := json.Marshal(n); return len(text) }
`

const plainSource = `import "example.com/%s/base"

func Size(n int) int { return base.Size(n) }
`

const testSource = `
func Test%d(t *testing.T) {
	if Size(%[1]d) == 0 {
		t.Fail()
	}
}
`

// generateTestFile returns the source of testCount tests that each call the package's Size function.
func generateTestFile(packageClause string, testCount int) string {
	var source strings.Builder
	source.WriteString(packageClause + "import \"testing\"\n")
	for i := range testCount {
		fmt.Fprintf(&source, testSource, i)
	}
	return source.String()
}

// generateModule writes a module that resembles a GPU library: a fifth of its packages have a file with the cuda tag, a
// fifth read GPURUN_TARGET, and the others are plain Go.
func generateModule(name string, packageCount, testCount int) shell {
	files := map[string]string{"base/base.go": baseSource}
	for i := range packageCount {
		pkg := fmt.Sprintf("p%03d", i)
		clause := "package " + pkg + "\n\n"
		files[pkg+"/p.go"] = clause + fmt.Sprintf(plainSource, name)
		files[pkg+"/p_test.go"] = generateTestFile(clause, testCount)
		switch i % 5 {
		case 1:
			files[pkg+"/cuda.go"] = "//go:build cuda\n\n" + clause + "const OnGPU = true\n"
		case 2:
			files[pkg+"/target.go"] = clause + "import \"os\"\n\nvar Target = os.Getenv(\"GPURUN_TARGET\")\n"
		}
	}
	return newModule(name, files)
}

const cgoSource = `// #cgo CFLAGS: -I${SRCDIR}/../include
// #cgo LDFLAGS: -L${SRCDIR}/../lib -lsize
// #include "size.h"
import "C"

func Size(n int) int { return int(C.size_of(C.int(n))) }
`

// generateCgoModule writes a module whose packages all include a header outside their directory and link a static
// library. Go's build cache tracks neither, so gpurun must check both before it reuses a binary.
func generateCgoModule(name string, packageCount, testCount int) shell {
	files := map[string]string{
		"include/size.h": "int size_of(int n);\n",
		"lib/size.c":     "#include \"size.h\"\n\nint size_of(int n) { return n + 1; }\n",
	}
	for i := range packageCount {
		pkg := fmt.Sprintf("p%03d", i)
		clause := "package " + pkg + "\n\n"
		files[pkg+"/p.go"] = clause + cgoSource
		files[pkg+"/p_test.go"] = generateTestFile(clause, testCount)
	}
	module := newModule(name, files)
	module.env = []string{"CGO_ENABLED=1"}
	module.run("cc -c -fPIC -Iinclude -o lib/size.o lib/size.c")
	module.run("ar rcs lib/libsize.a lib/size.o")
	return module
}
