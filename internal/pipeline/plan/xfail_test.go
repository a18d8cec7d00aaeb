package plan

import (
	"fmt"
	"testing"

	"github.com/gpurun/gpurun/internal/config/expr"
	"github.com/gpurun/gpurun/internal/pipeline/catalog"
	"github.com/gpurun/gpurun/internal/pipeline/target"
)

// planTestOnMixedHost returns TestA, with directives, on a cuda target whose devices are A100, T4 and A100.
func planTestOnMixedHost(t *testing.T, directives, configText string) *Test {
	t.Helper()
	devices := newGPUs(40, 16, 40)
	for i, name := range []string{"A100", "T4", "A100"} {
		devices[i].Name = name
		devices[i].Capabilities = expr.Capabilities{"device.name": name, "fp64": ""}
	}
	packages := []catalog.Package{newPackage("a", "TestA: "+directives)}
	f := fixture{configText: configText, devices: devices, packages: packages, hasExplicitTargets: true}
	return makePlan(t, f.newInput(t, Options{NoShare: true})).Units[0].Tests[0]
}

func TestXFailConditionIsEvaluatedForLeasableDevices(t *testing.T) {
	for directives, expected := range map[string]string{
		"xfail_if device.name==T4":                           "false [GPU-0 GPU-2]",
		"xfail_if device.name==A100":                         "true [GPU-0 GPU-2]",
		"xfail_if device.name==T4; requires fp64":            "false [GPU-0 GPU-2]",
		"xfail_if device.name==T4; requires device.name==T4": "true [GPU-1]",
		"xfail_if device.name==A100; memory 1GiB":            "true [GPU-0 GPU-2]",
		"xfail_if fp64; memory 1GiB":                         "true [GPU-0 GPU-1 GPU-2]",
		"xfail_if device.name==T4; devices 3":                "false [GPU-0 GPU-1 GPU-2]",
		"xfail_if devices==3":                                "true [GPU-0 GPU-2]",
		"xfail_if devices==3; devices 2":                     "false [GPU-0 GPU-2]",
		"xfail_if fp64; devices 0":                           "false []",
		"xfail_if fp64; xfail_if rocm; xfail cpu":            "true [GPU-0 GPU-2]",
		"xfail_if fp64; xfail false":                         "false [GPU-0 GPU-2]",
	} {
		test := planTestOnMixedHost(t, directives, "")
		actual := fmt.Sprint(test.XFail, target.ListDeviceIDs(test.Process.ListLeasableDevices()))
		if actual != expected {
			t.Errorf("%s: got %s, expected %s", directives, actual, expected)
		}
	}
}

func TestSubtestXFailConditionUsesDeviceOfLaterRule(t *testing.T) {
	test := planTestOnMixedHost(t, "", `rule = [
		{tests = "TestA/a", xfail_if = "device.name==T4", reason = "no bf16"},
		{tests = "TestA/b", requires = "device.name==T4"},
	]`)
	if test.XFail || !test.Subtests[0].XFail || test.Subtests[0].XFailReason != "no bf16" || test.Subtests[1].XFail {
		t.Errorf("got %q and the reason %q", test.FormatSettings(), test.Subtests[0].XFailReason)
	}
}

func TestSkipHasReasonsOfCausingRulesOnly(t *testing.T) {
	for keys, expected := range map[string]string{
		`requires = "fp64 && rocm"`: "requires: [rocm]: cause",
		`devices = 4`:               "requires: [devices>=4]: cause",
		`exclude = "cuda"`:          "excluded on cuda: cause",
		`targets = "cpu"`:           "runs only on cpu: cause",
		`label = "flaky"`:           "flaky tests are off (--include flaky): cause",
		`memory = "80GiB"`:          "needs 80GiB of device memory, and the largest device has 40GiB: cause",
	} {
		configText := `rule = [{requires = "fp64", reason = "unrelated"}, {` + keys + `, reason = "cause"}]`
		if actual := planTestOnMixedHost(t, "", configText).Skip.String(); actual != expected {
			t.Errorf("%s: got %q, expected %q", keys, actual, expected)
		}
	}
}
