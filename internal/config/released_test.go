package config

import (
	"fmt"
	"testing"
)

func TestLoadReadsAllReleasedKeys(t *testing.T) {
	c, err := Load("../../testdata/formats/gpurun-1-all-fields.toml", ".")
	if err != nil {
		t.Fatal(err)
	}
	target, err := c.LookupTarget("xla")
	if err != nil {
		t.Fatal(err)
	}
	rule := c.Rules[0]
	for _, field := range []struct {
		key  string
		got  any
		want string
	}{
		{"targets", c.DefaultTargets, "[xla rocm? cpu]"},
		{"reference", c.ReferenceTarget, "xla"},
		{"opt_in", c.OptInLabels, "[slow]"},
		{"modules", c.Modules, "[tools/*]"},
		{"bundle_files", c.BundleFiles, "[models]"},
		{"env", c.Env, "[{COMMON ${project}/data} {DROPPED 1}]"},
		{"capability", c.ListCapabilityNames(), "[sdk compiler runtime board]"},
		{"capability.env", c.Capabilities[0].Env, "SDK_ROOT"},
		{"capability.tool", c.Capabilities[1].Tool, "fpga-cc"},
		{"capability.library", c.Capabilities[2].Library, "fpga"},
		{"capability.command", c.Capabilities[3].Command, "[fpga-info --check]"},
		{"profile", c.Profiles[0].Name, "ci"},
		{"profile.args", c.Profiles[0].Args, "[--strict -count=2]"},

		{"target.backend", target.Backend, "cuda"},
		{"target.tags", target.Tags, "[xla cuda]"},
		{"target.env", target.Env, "[{COMMON ${project}/data} {LIMIT ${cuda.memory}}]"},
		{"target.unset", target.UnsetVariables, "[DROPPED]"},
		{"target.flags", target.Flags, "[-short -plugin=cuda]"},
		{"target.packages", target.Packages, "[./blas/...]"},
		{"target.wrapper", target.Wrapper, "[xvfb-run -a]"},
		{"target.requires", target.Requirement, "cudnn>=9, sdk"},
		{"target.simulator", target.IsSimulator, "true"},
		{"target.allow_failure", target.AllowFailure, "true"},

		{"rule.packages", rule.Packages, "[./blas]"},
		{
			"rule.tests",
			[]bool{rule.Tests.MatchesTopLevel("TestGemm"), rule.Tests.MatchesTopLevel("TestSum")},
			"[true false]",
		},
		{"rule.on", rule.OnTargets, "[xla]"},
		{"rule.requires", rule.Requirement, "cuda.cc>=8.0, board|nccl"},
		{"rule.targets", rule.Targets, "[cuda cpu]"},
		{"rule.exclude", rule.ExcludedTargets, "[rocm]"},
		{"rule.xfail", rule.XFailTargets, "[cpu]"},
		{"rule.must_run", rule.MustRunTargets, "[cuda]"},
		{"rule.label", rule.Labels, "[slow]"},
		{"rule.group", rule.Group, "driver"},
		{"rule.isolate", *rule.Isolate, "true"},
		{"rule.split", *rule.Split, "false"},
		{"rule.may_fault", *rule.MayFault, "true"},
		{"rule.devices", *rule.DeviceCount, "2"},
		{"rule.memory", rule.MemoryBytes, "4294967296"},
		{"rule.threads", *rule.ThreadCount, "3"},
		{"rule.retries", *rule.MaxRetryCount, "1"},
		{"rule.timeout", *rule.Timeout, "1m30s"},
		{"rule.env", rule.Env, "[{DEBUG 1}]"},
		{"rule.args", rule.Args, "[-size 3]"},
	} {
		if got := fmt.Sprint(field.got); got != field.want {
			t.Errorf("%s: got %s, want %s", field.key, got, field.want)
		}
	}
}
