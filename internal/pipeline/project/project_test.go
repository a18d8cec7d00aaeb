package project

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
)

// fileContents maps relative file paths to their content.
type fileContents map[string]string

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeFiles(t *testing.T, dir string, files fileContents) {
	t.Helper()
	for name, text := range files {
		path := filepath.Join(dir, name)
		requireNoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		requireNoError(t, os.WriteFile(path, []byte(text), 0o600))
	}
}

// newTestProject returns a project of one module, whose path is m unless files has a go.mod.
func newTestProject(t *testing.T, files fileContents) *Project {
	t.Helper()
	dir := t.TempDir()
	writeFiles(t, dir, fileContents{"go.mod": "module m\n"})
	writeFiles(t, dir, files)
	return New(dir, &config.Config{}, readModule(dir))
}

// assertFormatted compares fmt.Sprint(value) with want, after replacing dir with "~".
func assertFormatted(t *testing.T, dir string, value any, want string) {
	t.Helper()
	if got := filepath.ToSlash(strings.ReplaceAll(fmt.Sprint(value), dir, "~")); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestFindLocatesRootAndModules(t *testing.T) {
	dir := t.TempDir()
	writeFiles(t, dir, fileContents{
		"app/go.mod": "module app", "app/x/a/go.mod": "module a", "lib/go.mod": "module lib",
	})
	appDir := filepath.Join(dir, "app")
	goMod := filepath.Join(appDir, "go.mod")
	for name, c := range map[string]struct{ goMod, modules, want string }{
		"main module only":                  {goMod, "", "~/app app"},
		"no module":                         {os.DevNull, "", "~/app"},
		"configured modules are standalone": {goMod, "x/*", "~/app app a(standalone)"},
		"duplicate modules are merged":      {goMod, ". x/a x/*", "~/app app a(standalone)"},
		"sibling module extends Root":       {goMod, "../lib", "~ app lib(standalone)"},
		"unmatched pattern is an error":     {goMod, "y/*", "gpurun.toml: modules: there is no y/*/go.mod"},
	} {
		t.Run(name, func(t *testing.T) {
			cfg := &config.Config{Path: "gpurun.toml", Dir: appDir, Modules: strings.Fields(c.modules)}
			p, err := Find(t.Context(), gocmd.Tool{Dir: appDir}, gocmd.Settings{"GOMOD": c.goMod, "GOWORK": "off"}, cfg)
			if err != nil {
				assertFormatted(t, dir, err, c.want)
				return
			}
			got := p.Root
			for _, module := range p.Modules {
				got += " " + module.Path
				if module.IsStandalone {
					got += "(standalone)"
				}
			}
			assertFormatted(t, dir, got, c.want)
		})
	}
}

func TestRootIsAncestorConfigDirectory(t *testing.T) {
	dir := t.TempDir()
	workDir := filepath.Join(dir, "a")
	assertFormatted(t, dir, New(workDir, &config.Config{Path: "gpurun.toml", Dir: dir}).Root, "~")
	assertFormatted(t, dir, New(workDir, &config.Config{Path: "gpurun.toml", Dir: filepath.Join(dir, "b")}).Root, "~/a")
}

func TestFormatLocalPatternIsEmptyOutsideProject(t *testing.T) {
	p := newTestProject(t, nil)
	got := []string{p.FormatLocalPattern(filepath.Join(p.Root, "a")), p.FormatLocalPattern(p.Root + "2")}
	assertFormatted(t, p.Root, got, "[./a ]")
}

func TestRoutePatterns(t *testing.T) {
	dir := t.TempDir()
	p := New(dir, &config.Config{},
		Module{Path: "m/gpu", Dir: filepath.Join(dir, "gpu"), IsStandalone: true},
		Module{Path: "m", Dir: dir},
		Module{Path: "member", Dir: filepath.Join(dir, "x", "member")})
	for name, c := range map[string]struct{ patterns, want string }{
		"patterns of one module share a query":     {"./a m/b", "[~ ./a<./a m/b<m/b]"},
		"external package is passed through":       {"fmt", "[~ fmt<fmt]"},
		"directory resolves to innermost module":   {"./gpu/k", "[~/gpu standalone ./k<./gpu/k]"},
		"import path resolves to innermost module": {"m/gpu/k", "[~/gpu standalone m/gpu/k<m/gpu/k]"},
		"prefix must end at a path separator":      {"m/gpus", "[~ m/gpus<m/gpus]"},
		"wildcard covers only subdirectories":      {"./a/...", "[~ ./a/...<./a/...]"},
		"wildcard in a module is not duplicated":   {"./gpu/...", "[~/gpu standalone ./...<./gpu/...]"},
		"wildcard includes nested modules": {
			"./...", "[~ ./...<./... ./x/member/...<./...][~/gpu standalone ./...<./...]",
		},
	} {
		t.Run(name, func(t *testing.T) {
			got := ""
			for _, query := range p.RoutePatterns(strings.Fields(c.patterns)) {
				fields := []string{query.Dir}
				if query.IsStandalone {
					fields = append(fields, "standalone")
				}
				for _, pattern := range query.Patterns {
					fields = append(fields, pattern+"<"+query.OriginalPatterns[pattern])
				}
				got += fmt.Sprint(fields)
			}
			assertFormatted(t, dir, got, c.want)
		})
	}
}

func TestRoutePatternsExpandsWildcardAboveModules(t *testing.T) {
	dir := t.TempDir()
	p := New(dir, &config.Config{}, Module{Path: "a", Dir: filepath.Join(dir, "a")})
	queries := p.RoutePatterns([]string{"./..."})
	assertFormatted(t, dir, queries[0].Patterns, "[./a/...]")
}
