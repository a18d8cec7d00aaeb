package environ

import (
	"os"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
)

func TestParseAndListEntries(t *testing.T) {
	for name, c := range map[string]struct{ entries, want []string }{
		"entries are sorted by name":         {[]string{"B=1", "A1=2", "A=3"}, []string{"A=3", "A1=2", "B=1"}},
		"the last value takes precedence":    {[]string{"A=1", "A=2"}, []string{"A=2"}},
		"a value may contain an equals sign": {[]string{"A=b=c"}, []string{"A=b=c"}},
		"an empty value is preserved":        {[]string{"A="}, []string{"A="}},
		"an entry with no name is dropped":   {[]string{"=x", ""}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			if got := Parse(c.entries).ListEntries(); !slices.Equal(got, c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

// An exec.Cmd whose Env is nil inherits the whole environment.
func TestListEntriesNeverReturnsNil(t *testing.T) {
	if Variables(nil).ListEntries() == nil {
		t.Error("got nil")
	}
}

func TestNamesAreCaseInsensitiveOnlyOnWindows(t *testing.T) {
	isCaseInsensitive := len(Parse([]string{"Path=a", "PATH=b"})) == 1
	if isCaseInsensitive != (runtime.GOOS == "windows") {
		t.Errorf("Path and PATH are one variable: %v", isCaseInsensitive)
	}
}

func TestAppend(t *testing.T) {
	for name, c := range map[string]struct {
		initialVariables Variables
		items            []string
		want             Variables
	}{
		"items follow the old value":       {Variables{"A": "x"}, []string{"y", "z"}, Variables{"A": "x,y,z"}},
		"an empty value gets no separator": {Variables{"A": ""}, []string{"y"}, Variables{"A": "y"}},
		"no items, variable stays unset":   {Variables{}, nil, Variables{}},
	} {
		t.Run(name, func(t *testing.T) {
			c.initialVariables.Append("A", ",", c.items...)
			if !reflect.DeepEqual(c.initialVariables, c.want) {
				t.Errorf("got %v, want %v", c.initialVariables, c.want)
			}
		})
	}
}

func TestAppendDirs(t *testing.T) {
	formatSearchPath := strings.NewReplacer(" ", string(os.PathListSeparator)).Replace
	for name, c := range map[string]struct{ initialPath, dirs, want string }{
		"new directories are appended":       {"/a", "/b /c", "/a /b /c"},
		"a listed directory keeps its index": {"/a /b", "/a", "/a /b"},
		"a prefix of an entry is distinct":   {"/lib64", "/lib", "/lib64 /lib"},
		"an empty path gets no empty entry":  {"", "/a", "/a"},
		"a duplicate is appended once":       {"/a", "/b /b", "/a /b"},
	} {
		t.Run(name, func(t *testing.T) {
			v := Variables{"PATH": formatSearchPath(c.initialPath)}
			v.AppendDirs("PATH", strings.Fields(c.dirs))
			if v["PATH"] != formatSearchPath(c.want) {
				t.Errorf("got %q, want %q", v["PATH"], formatSearchPath(c.want))
			}
		})
	}
}

func TestDiffFrom(t *testing.T) {
	for name, c := range map[string]struct{ oldEntries, newEntries, wantSet, wantUnset string }{
		"an equal value is no change":        {"A=1", "A=1", "", ""},
		"new and modified variables are set": {"A=1", "A=2 B=3", "A=2 B=3", ""},
		"a new empty variable is set":        {"", "A=", "A=", ""},
		"an emptied variable is not unset":   {"A=1", "A=", "A=", ""},
		"removed variables are sorted":       {"E=1 D= C=1 B=1 A=1", "", "", "A B C D E"},
	} {
		t.Run(name, func(t *testing.T) {
			got := Parse(strings.Fields(c.newEntries)).DiffFrom(Parse(strings.Fields(c.oldEntries)))
			gotSet := strings.Join(Variables(got.Set).ListEntries(), " ")
			if gotSet != c.wantSet || strings.Join(got.Unset, " ") != c.wantUnset {
				t.Errorf("got %+v, want %q set and %q unset", got, c.wantSet, c.wantUnset)
			}
		})
	}
}
