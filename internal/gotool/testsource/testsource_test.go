package testsource

import (
	"fmt"
	"strings"
	"testing"
)

func TestParseFindsTestsAndDirectives(t *testing.T) {
	source := "\uFEFF" + strings.ReplaceAll(`//gpurun:devices 2
package p

func BenchmarkB(b *testing.B) {}

// gpurun: a sentence, and no directive.
//
//gpurun:requires cuda, gpu // why
// GPUrun:Isolate
func TestA(t *testing.T) { t.Run("x", helper) }

func helper(t *testing.T)   { t.Parallel() }
func TestMain(m *testing.M) {}
func Testable()             {}
func (s) TestMethod()       {}
func ExampleSilent()        {}
func ExampleE() {
	// Output:
}
func FuzzF(f *testing.F) {}
`, "\n", "\r\n")
	file, err := Parse("p_test.go", []byte(source))
	if err != nil {
		t.Fatal(err)
	}
	funcs, err := MergeTests([]File{file}, nil)
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprint(file.HasTestMain, funcs[0].Directives)
	for _, function := range funcs {
		got += fmt.Sprint(" ", function.Name, ":", function.MayCallParallel)
	}
	want := "true [{p_test.go:1 devices 2  true} {p_test.go:8 requires cuda, gpu why false}" +
		" {p_test.go:9 Isolate   false}] TestA:true FuzzF:false ExampleE:false BenchmarkB:false"
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestParseSeparatesReasonFromValue(t *testing.T) {
	for text, expected := range map[string][2]string{
		`xfail // it's "known" // twice`:               {"", `it's "known" // twice`},
		`xfail_if device.name =~ "a \" // b" // c="d"`: {`device.name =~ "a \" // b"`, `c="d"`},
		`requires env.URL==http://a`:                   {"env.URL==http://a", ""},
		`requires env.NAME==it's // it's`:              {"env.NAME==it's", "it's"},
	} {
		file, err := Parse("a_test.go", []byte("//gpurun:"+text+"\npackage p\n"))
		if err != nil {
			t.Fatal(err)
		}
		if directive := file.Directives[0]; [2]string{directive.Value, directive.Reason} != expected {
			t.Errorf("%s: got %+v, expected %q", text, directive, expected)
		}
	}
}

func TestParseIgnoresImageReferenceInComment(t *testing.T) {
	source := "package p\n\nimport \"testing\"\n\n// gpurun:v2, the image, has this.\nfunc TestA(t *testing.T) {}\n"
	file, err := Parse("a_test.go", []byte(source))
	if err != nil || len(file.Funcs) != 1 || len(file.Funcs[0].Directives) > 0 {
		t.Errorf("got %+v (%v)", file.Funcs, err)
	}
}
