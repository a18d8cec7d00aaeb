package gocmd

import (
	"fmt"
	"reflect"
	"testing"
)

func TestParseBuildOutput(t *testing.T) {
	got := ParseBuildOutput([]byte(`go: downloading x.org/c v1.0.0
{"ImportPath":"m/b","Action":"build-output","Output":"# m/b\n"}
{"ImportPath":"m/a","Action":"build-output","Output":"warning\n"}
{"ImportPath":"m/b","Action":"build-output","Output":"error\n"}
{"ImportPath":"m/b","Action":"build-fail"}
{"Action":"start","Package":"m/b"}
{"Action":"output","Package":"m/b","Output":"FAIL m/b [build failed]\n"}
{"Action":"fail","Package":"m/b"}
{"Action":"skip","Package":"m/c"}
{"Action":"pass","Package":"m/a"}
{"Action":"cut sh`))
	want := BuildOutput{
		TextByImportPath: map[string]string{
			"": "go: downloading x.org/c v1.0.0\n" + `{"Action":"cut sh`, "m/a": "warning\n", "m/b": "# m/b\nerror\n",
		},
		ImportPaths:       []string{"", "m/b", "m/a"},
		FailedImportPaths: map[string]bool{"m/b": true},
		FinalActions:      map[string]string{"m/a": "pass", "m/b": "fail", "m/c": "skip"},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %#v\nwant %#v", got, want)
	}
	if got.FormatWarnings() != want.TextByImportPath[""]+"warning\n" {
		t.Errorf("the warnings are %q", got.FormatWarnings())
	}
}

func TestListFailuresIncludesOnlyDependencies(t *testing.T) {
	for name, c := range map[string]struct {
		importPath   string
		failed, want bool
	}{
		"the package itself":           {"m/a", true, true},
		"its test main package":        {"m/a.test", true, true},
		"its external test package":    {"m/a_test [m/a.test]", true, true},
		"an imported package":          {"m/imported", true, true},
		"an unrelated package":         {"m/ab", true, false},
		"a path with the same suffix":  {"x/m/a [x/m/a.test]", true, false},
		"its variant for another test": {"m/a [m/b.test]", true, false},
		"a warning":                    {"m/a", false, false},
	} {
		t.Run(name, func(t *testing.T) {
			events := fmt.Sprintf(`{"ImportPath":%q,"Action":"build-output","Output":"text"}`+"\n", c.importPath)
			if c.failed {
				events += fmt.Sprintf(`{"ImportPath":%q,"Action":"build-fail"}`, c.importPath)
			}
			isImported := func(importPath string) bool { return importPath == "m/imported" }
			got := ""
			for _, failure := range ParseBuildOutput([]byte(events)).ListFailures("m/a", isImported) {
				got += failure.Text
			}
			if (got == "text") != c.want {
				t.Errorf("got %q", got)
			}
		})
	}
}
