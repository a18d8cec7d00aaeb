package gocmd

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// parseTestArgs parses arguments that are separated by "|", since many of them contain spaces.
func parseTestArgs(t *testing.T, argumentText string) Args {
	t.Helper()
	args, err := ParseArgs(strings.Split(argumentText, "|"))
	if err != nil {
		t.Fatal(err)
	}
	return args
}

func TestFormatLoadFlagsOmitsOtherStages(t *testing.T) {
	got := parseTestArgs(t, "-race|-trimpath|-mod=vendor|-short|-tags=merged").FormatLoadFlags([]string{"a", "b"})
	if want := []string{"-tags=a,b", "-race=true", "-mod=vendor"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestFormatBuildFlags(t *testing.T) {
	for name, c := range map[string]struct{ args, object, want string }{
		"run flags are omitted": {args: "-short|-run=X|-v", want: "-ldflags=-s -w"},
		"load and build flags are included": {
			args: "-trimpath|-race", want: "-race=true|-trimpath=true|-ldflags=-s -w",
		},
		"-covermode enables coverage":       {args: "-covermode=count", want: "-covermode=count|-cover|-ldflags=-s -w"},
		"-coverprofile enables coverage":    {args: "-coverprofile=c.out", want: "-cover|-ldflags=-s -w"},
		"fuzzing needs its own build":       {args: "-fuzz=FuzzX", want: "-fuzz=FuzzX|-ldflags=-s -w"},
		"profiling keeps debug information": {args: "-cpuprofile=cpu.out", want: "-ldflags="},
		"each -ldflags gets -s -w": {
			args: "-ldflags=-X=a.b=c|-ldflags=all=-linkmode=external",
			want: "-ldflags=-s -w|-ldflags=-s -w -X=a.b=c|-ldflags=all=-s -w -linkmode=external",
		},
		"an object follows the user's flags for the C linker": {
			args: "-ldflags=-extldflags -static", object: "u.o",
			want: "-ldflags=-s -w -extldflags=u.o|-ldflags=-s -w -extldflags -static '-extldflags=-static u.o'",
		},
		"an object's path may have spaces": {object: "a b.o", want: `-ldflags=-s -w "-extldflags='a b.o'"`},
	} {
		t.Run(name, func(t *testing.T) {
			var objects []string
			if c.object != "" {
				objects = []string{c.object}
			}
			got := strings.Join(parseTestArgs(t, c.args).FormatBuildFlags([]string{"a", "b"}, objects...), "|")
			got = strings.Join(strings.Fields(got), " ")
			if want := "-tags=a,b|" + c.want; got != want {
				t.Errorf("got  %s\nwant %s", got, want)
			}
		})
	}
}

func TestGetPerPackageValueMatchesPattern(t *testing.T) {
	dir := t.TempDir()
	mainModule := &Module{Main: true}
	packages := []*Package{
		{Name: "named", ImportPath: "m/a", Dir: filepath.Join(dir, "a"), Module: mainModule, Match: []string{"./a"}},
		{Name: "variant", ImportPath: "m/b [m/a.test]", Dir: filepath.Join(dir, "b"), Module: mainModule},
		{Name: "required", ImportPath: "x.org/c", Module: &Module{}},
		{Name: "standard", ImportPath: "fmt", Standard: true},
	}
	for name, c := range map[string]struct{ value, want string }{
		"no pattern matches command-line packages":  {"-N", "named"},
		"an equals sign in a flag is not a pattern": {" -d=checkptr", "named"},
		"all matches every package":                 {"all=-N", "named variant required standard"},
		"std matches the standard library":          {"std =-N", "standard"},
		"work matches the main modules":             {"work=-N", "named variant"},
		"an import path matches a test variant":     {"m/b=-N", "variant"},
		"a directory is relative to workDir":        {"./a/...=-N", "named"},
	} {
		t.Run(name, func(t *testing.T) {
			args := parseTestArgs(t, "-gcflags="+c.value)
			var matchedNames []string
			for _, pkg := range packages {
				if args.getPerPackageValue("gcflags", pkg, dir) != "" {
					matchedNames = append(matchedNames, pkg.Name)
				}
			}
			if got := strings.Join(matchedNames, " "); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestGetExternalLinker(t *testing.T) {
	pkg := &Package{ImportPath: "m/a", Match: []string{"./a"}}
	for name, c := range map[string]struct{ args, linker, flags string }{
		"other options are ignored":          {"-ldflags=-s -X a.b=c", "", ""},
		"a value may follow an equals sign":  {"-ldflags=-extld=clang --extldflags=-static", "clang", "-static"},
		"a value may be the next argument":   {"-ldflags=-extld 'zig cc' -extldflags '-la -lb'", "zig|cc", "-la|-lb"},
		"the last option takes effect":       {"-ldflags=-extld=gcc -extld=clang", "clang", ""},
		"an option with no value is ignored": {"-ldflags=-extld", "", ""},
		"the last matching -ldflags applies": {"-ldflags=-extld=a|-ldflags=-extld=b|-ldflags=m/c=-extld=c", "b", ""},
	} {
		t.Run(name, func(t *testing.T) {
			linker, flags := parseTestArgs(t, c.args).GetExternalLinker(pkg, t.TempDir())
			if strings.Join(linker, "|") != c.linker || strings.Join(flags, "|") != c.flags {
				t.Errorf("got %q and %q, want %q and %q", linker, flags, c.linker, c.flags)
			}
		})
	}
}

func TestFormatRecompileFlagsPreservesUserFlags(t *testing.T) {
	pkg := &Package{ImportPath: "m/b [m/a.test]"}
	got := parseTestArgs(t, "-gcflags=all=-N -l|-asmflags=-S").FormatRecompileFlags(pkg, t.TempDir(), "1f")
	want := []string{"-gcflags=m/b=-N -l -D=gpurun_1f", "-asmflags=m/b=-D=gpurun_1f"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
