package config

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/gpurun/gpurun/internal/device/backend"
)

// storedConfigPath is a config with every key. Later releases must parse it to the same values.
const storedConfigPath = "../../testdata/formats/gpurun-1.toml"

func TestFindReadsAllKeysInEachEncoding(t *testing.T) {
	text, err := os.ReadFile(storedConfigPath)
	if err != nil {
		t.Fatal(err)
	}
	utf16Text, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(text)
	for name, content := range map[string]string{
		"plain":        string(text),
		"BOM and CRLF": "\uFEFF" + strings.ReplaceAll(string(text), "\n", "\r\n"),
		"UTF-16":       string(utf16Text),
	} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, FileName), []byte(content), 0o666); err != nil {
			t.Fatal(err)
		}
		c, err := Find(filepath.Join(dir, "deep", "inside"))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		t.Run(name, func(t *testing.T) { checkStoredConfig(t, c) })
	}
}

func checkStoredConfig(t *testing.T, c *Config) {
	target, _ := c.LookupTarget("xla")
	rule := c.Rules[0]
	for _, field := range []struct {
		name string
		got  any
		want string
	}{
		{"targets", c.DefaultTargets, "[xla cpu]"},
		{"opt_in", c.OptInLabels, "[slow]"},
		{"modules", c.Modules, "[tools/*]"},
		{"bundle_files", c.BundleFiles, "[models]"},
		{"capability", c.Capabilities, "[{sdk SDK_ROOT   []} {fpga    [fpga-info --check]}]"},

		{"target.backend", target.Backend, "cuda"},
		{"target.tags is set", target.Tags != nil, "true"},
		{"target.env", target.Env, "[{BACKEND xla:cuda} {LIMIT ${cuda.memory}} {LEVEL 3}]"},
		{"target.unset", target.UnsetVariables, "[CI]"},
		{"target.flags", target.Flags, "[-race -plugin=cuda]"},
		{"target.packages", target.Packages, "[./gpu/...]"},
		{"target.wrapper", target.Wrapper, "[xvfb-run -a]"},
		{"target.requires", target.Requirement, "cudnn>=9, sdk"},
		{"target.simulator", target.IsSimulator, "true"},

		{"rule.packages", rule.Packages, "[./driver/...]"},
		{"rule.tests", rule.Tests.RestrictToTests([]string{"TestContextA", "TestAContext"}), "^(TestContextA)$"},
		{"rule.on", rule.OnTargets, "[xla]"},
		{"rule.requires", rule.Requirement, "cuda.cc>=8.0, fpga|nccl"},
		{"rule.targets", rule.Targets, "[cuda]"},
		{"rule.exclude", rule.ExcludedTargets, "[rocm]"},
		{"rule.xfail", rule.XFailTargets, "[cpu]"},
		{"rule.must_run", rule.MustRunTargets, fmt.Sprint(backend.ListNames())},
		{"rule.label", rule.Labels, "[slow]"},
		{"rule.env", rule.Env, "[{DEBUG 1}]"},
		{"rule.args", rule.Args, "[-size 3]"},
		{"rule.group", rule.Group, "driver"},
		{"rule.isolate", *rule.Isolate, "true"},
		{"rule.split", *rule.Split, "false"},
		{"rule.devices", *rule.DeviceCount, "-1"},
		{"rule.memory", rule.MemoryBytes, "4294967296"},
		{"rule.threads", *rule.ThreadCount, "2"},
		{"rule.retries", *rule.MaxRetryCount, "1"},
		{"rule.timeout", *rule.Timeout, "1m30s"},
	} {
		if got := fmt.Sprint(field.got); got != field.want {
			t.Errorf("%s: got %s, want %s", field.name, got, field.want)
		}
	}
}

func TestListReferences(t *testing.T) {
	variable := Variable{Name: "A", Value: "${project}/$${escaped}/$plain/${env.HOME}"}
	if got := variable.ListReferences(); !slices.Equal(got, []string{"project", "env.HOME"}) {
		t.Errorf("got %q", got)
	}
}

func TestParseErrorsIncludeLineNumber(t *testing.T) {
	for text, want := range map[string]string{
		"\ntarget = ['cpu']":                              "f:2: target must be a table",
		"[target.cuda]\nhide = ['vulcan']":                `f:2: unknown backend "vulcan"; did you mean "vulkan"?`,
		"[target.cuda]\nhide = ['metal']":                 `f:2: no environment variable can hide the backend metal`,
		"[target.cuda]\nhide = ['cuda']":                  `f:1: target cuda cannot hide cuda, its own backend`,
		"targets = ['cpu', 'cdua']":                       `f:1: unknown target "cdua"; did you mean "cuda"?`,
		"targets = []":                                    "f:1: targets must name a target",
		"targets = 'cpu'\ntargets = 'cuda'":               "targets",
		"[rule]\ngroup = 'a'":                             "f:1: write each rule as [[rule]]",
		"[[rule]]\n[[rule]]\n\ntests = '('":               "f:4: error parsing regexp",
		"[[rule]]\nmemory = 4":                            `f:2: "4" is not a size with a unit`,
		"[[rule]]\ntimeout = 30":                          "f:2: timeout must be a duration",
		"[[rule]]\ndevices = -1":                          "f:2: devices must be a number or all",
		"[[rule]]\nisolate = 'yes'":                       "f:2: isolate must be true or false",
		"[[rule]]\ngroup = ['a']":                         "f:2: group must be a single value",
		"[[rule]]\nrequires = 'target==cdua'":             `f:2: unknown target "cdua"`,
		"[[rule]]\n[rule.env]\nA = '${HOME}'":             "f:3: ${HOME}: unknown capability",
		"[target.cuda]\ntags = ['a-b']":                   `f:2: "a-b" is not a build tag`,
		"[target.cuda]\nbackend = 'rocm'":                 "f:2: the built-in target cuda cannot change its backend",
		"[target.cuda]\nenv.CUDA_VISIBLE_DEVICES = '1'":   "f:2: gpurun sets CUDA_VISIBLE_DEVICES",
		"[target.cuda]\nflags = ['-count=x']":             `f:2: invalid value "x" for -count`,
		"[target.cuda]\n[target.CUDA]":                    "f:2: target cuda is already defined at f:1",
		"[target.'a b']\nbackend = 'cpu'":                 `f:1: target name "a b" must be`,
		"[capability.x]\nenv = 'A'\ntool = 'b'":           "f:1: capability x needs exactly one of",
		"rule = [{ group = 'a' }, { labels = ['slow'] }]": `f:1: unknown key "labels"; did you mean "label"?`,
	} {
		if _, err := Parse("f", "", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}
