package expr

import (
	"maps"
	"slices"
	"strings"
	"testing"
)

func TestFindUnmetClauses(t *testing.T) {
	capabilities := Capabilities{
		"cuda":                   "",
		"cuda.cc":                "8.6",
		"cuda.memory":            "17179869184",
		"cuda.toolkit":           "12.4.1",
		"go":                     "1.26rc1",
		"os":                     "linux",
		"cudnn":                  "",
		"rocm.memory":            AnyValue,
		"env.MODE":               "1.0",
		"env.STAR":               "*",
		"module.gorgonia.org/cu": "v0.9.7-0.20240623-abc",
		"sdk":                    "2.1",
	}
	for text, want := range map[string]string{
		"cuda, !simulator, cuda|rocm":                             "",
		" CUDA , Cuda.CC >= 8.0,os = Linux":                       "",
		"cuda.cc>=8.10, cuda.cc<10, rocm|tpu, rocm|tpu":           "requires: [cuda.cc>=8.10 + rocm|tpu]",
		"cuda.toolkit<=12.4, cuda.toolkit==12, cuda.toolkit>12.4": "requires: [cuda.toolkit>12.4]",
		"cuda.memory>=16GiB, cuda.memory>16 GB, cuda.memory>16g":  "requires: [cuda.memory>16g]",
		"go>=1.25, go<1.27, module.gorgonia.org/cu<v0.10, sdk>=2": "",
		"cudnn, cudnn>=9, nccl<3, nccl!=2":                        "requires: [cudnn>=9 + nccl<3]",
		"rocm.memory>=80GiB, rocm.memory<1MiB":                    "",
		"env.MODE==1, env.MODE>=1, env.mode, env.STAR==x":         "requires: [env.MODE==1 + env.mode + env.STAR==x]",
		"devices==0, devices<1, !devices, devices, devices>=1":    "requires: [devices + devices>=1]",
		"env.UNSET!=pool, arch!=arm64":                            "",
	} {
		requirement, err := Parse(text, []string{"sdk"})
		got := ""
		if unmetClauses := requirement.FindUnmetClauses(capabilities); len(unmetClauses) > 0 {
			got = unmetClauses.FormatSkipReason()
		}
		if err != nil || got != want {
			t.Errorf("%s: got %q, want %q (%v)", text, got, want, err)
		}
	}
}

func TestParseRejectsInvalidExpressions(t *testing.T) {
	for text, want := range map[string]string{
		"cdua":             `did you mean "cuda"`,
		"tol.nvcc":         `did you mean "tool.nvcc"`,
		"env.":             "unknown capability",
		"cuda,":            "no name",
		"cuda ||| rocm":    "no name",
		"cuda & gpu":       "join terms with",
		"(cuda":            "no matching )",
		"cuda)":            "no matching (",
		"!!cuda":           "double negation",
		"vendor==nvida":    `did you mean "nvidia"`,
		"vendor==0x10de":   `as "nvidia"`,
		"extension.fp64":   "not an extension name",
		"cl_khr_fp64":      `did you mean "extension.cl_khr_fp64"`,
		"extension.cl_a>1": "no value to compare",
		"device.name=~T4":  "quoted regular expression",
		"device.name=~'T4": "no closing '",
		"device.name=~'('": "missing closing )",
		"device.name!~'a'": "not an operator",
		"cuda.memory=~'1'": "is a size",
		"gpu>=1":           "no value to compare",
		"cuda.cc=>8":       "not an operator",
		"cuda.cc>=":        "missing a value",
		"cuda.cc>=sm80":    "not a version",
		"cuda.memory>16":   "with a unit",
		"os!=widnows":      `did you mean "windows"`,
		"os<linux":         "== or !=",
		"!go>1":            "opposite operator",
	} {
		if _, err := Parse(text, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

func TestResolverReturnsPresentDynamicNames(t *testing.T) {
	text := "cuda, env.SET|env.EMPTY, tool.bare, tool.compared, tool.compared>=2, !lib.none, lib.z, module.a.org/b"
	requirement, err := Parse(text, nil)
	if err != nil {
		t.Fatal(err)
	}
	variables := map[string]string{"SET": "yes", "EMPTY": ""}
	var queriedTools []string
	resolver := Resolver{
		LookupVariable: func(name string) string { return variables[name] },
		LookupTool: func(name string, needsVersion bool) (string, bool) {
			queriedTools = append(queriedTools, name)
			if needsVersion {
				return "2.1", true
			}
			return "", true
		},
		LookupLibrary: func(name string) (string, bool) { return "1.3", name == "z" },
		LookupModule:  func(path string) (string, bool) { return "v1.0.0", path == "a.org/b" },
	}
	want := Capabilities{
		"env.SET": "yes", "tool.bare": "", "tool.compared": "2.1", "lib.z": "1.3", "module.a.org/b": "v1.0.0",
	}
	if got := resolver.Resolve(requirement); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if !slices.Equal(queriedTools, []string{"bare", "compared"}) {
		t.Errorf("queried tools %v, want [bare compared]", queriedTools)
	}
	if got := (Resolver{}).Resolve(requirement); len(got) > 0 {
		t.Errorf("with an empty Resolver, got %v", got)
	}
}

func TestCapabilitiesEncodingRoundTrip(t *testing.T) {
	capabilities := Capabilities{"cuda": "", "cuda.cc": AnyValue, "target": "a,b=c%", "sdk": "1"}
	capabilities.AddExtensions([]string{"cl_khr_fp64", "VK_KHR_8bit_storage", "cl_invalid,name"})
	decodedCapabilities, customNames := DecodeCapabilities(capabilities.Encode([]string{"sdk", "absent"}))
	if !maps.Equal(decodedCapabilities, capabilities) || !slices.Equal(customNames, []string{"sdk", "absent"}) {
		t.Errorf("got %v and %v", decodedCapabilities, customNames)
	}
}
