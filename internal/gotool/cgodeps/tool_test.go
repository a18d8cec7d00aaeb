package cgodeps

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func writeTestFile(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o700); err != nil {
		t.Fatal(err)
	}
}

func assertStrings(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestParseMissingDependencies(t *testing.T) {
	for name, c := range map[string]struct{ stderr, want string }{
		"GCC, header": {
			"a.c:1:10: fatal error: CL/cl.h: No such file or directory", "the header CL/cl.h",
		},
		"Clang, header":           {"a.c:1:10: fatal error: 'cuda.h' file not found", "the header cuda.h"},
		"GNU ld, library":         {"ld: cannot find -lcuda: No such file or directory", "the library cuda"},
		"GNU ld, file name":       {"ld: cannot find -l:libx.so.1: No such file", "the library libx.so.1"},
		"lld, library":            {"ld.lld: error: unable to find library -lcuda", "the library cuda"},
		"Apple's old ld, library": {"ld: library not found for -lcuda", "the library cuda"},
		"Apple's new ld, library": {"ld: library 'cuda' not found", "the library cuda"},
		"GNU ld, path": {
			"ld: cannot find /x/a.so.1: No such file or directory", "the library /x/a.so.1",
		},
		"Clang, path":          {"clang: error: no such file or directory: '/x/a.a'", "the library /x/a.a"},
		"pkg-config, package":  {"Package vk was not found in the search path", "the pkg-config package vk"},
		"pkgconf, requirement": {"Package 'vk', required by 'a', not found", "the pkg-config package vk"},
		"duplicate message":    {"cannot find -lcuda\ncannot find -lcuda\n", "the library cuda"},
		"missing source file":  {"cc1: fatal error: a.c: No such file or directory", ""},
		"syntax error":         {"a.c:3:1: error: expected ';'", ""},
	} {
		t.Run(name, func(t *testing.T) {
			got := ""
			for _, dependency := range parseMissingDependencies(c.stderr) {
				got += dependency.String()
			}
			if got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestParsePrerequisites(t *testing.T) {
	for name, c := range map[string]struct{ makefile, want string }{
		"only empty rules are parsed":      {"a.o: a.c \\\n b.h\n\nb.h:\n", "b.h"},
		"duplicates are removed":           {"b.h:\nb.h:\r\n", "b.h"},
		"a compiler's escapes are decoded": {`a\ b\#$$.h:`, "a b#$.h"},
		"unescaped spaces are preserved":   {"my lib.a:\n", "my lib.a"},
		"dot-dot elements are preserved":   {"link/../b.h:\n", "link/../b.h"},
	} {
		t.Run(name, func(t *testing.T) {
			assertStrings(t, parsePrerequisites(c.makefile, "dir"), "dir"+string(filepath.Separator)+c.want)
		})
	}
}

func TestSplitShellWordsHandlesQuotesAndEscapes(t *testing.T) {
	got := splitShellWords(`-I/a\ b  -DX='c d' "-L/e f" -lm` + "\n")
	assertStrings(t, got, "-I/a b", "-DX=c d", "-L/e f", "-lm")
}

func TestExtractPreamble(t *testing.T) {
	for name, c := range map[string]struct{ source, want string }{
		"line comments":                 {"// one\n// two\nimport \"C\"", "one|two"},
		"block comment":                 {"/*\none\ntwo\n*/\nimport \"C\"", "one|two"},
		"comment inside a group":        {"import (\n\"os\"\n// one\n\"C\"\n)", "one"},
		"comment on a one-import group": {"// one\nimport (\n\"C\"\n)", "one"},
		"comment on a larger group":     {"// one\nimport (\n\"C\"\n\"os\"\n)", ""},
		"detached comment":              {"// one\n\nimport \"C\"", ""},
		"comment on another import":     {"// one\nimport \"os\"", ""},
		"two imports of C":              {"/* one */\nimport \"C\"\n/* two */\nimport \"C\"", "one|two"},
		"syntax error":                  {"import (", ""},
	} {
		t.Run(name, func(t *testing.T) {
			var lines []string
			for line := range strings.Lines(strings.TrimSpace(ExtractPreamble([]byte("package p\n" + c.source)))) {
				lines = append(lines, strings.TrimSpace(line))
			}
			if got := strings.Join(lines, "|"); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
