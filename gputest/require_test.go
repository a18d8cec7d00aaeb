package gputest

import (
	"os"
	"runtime"
	"testing"

	"github.com/gpurun/gpurun/internal/testenv"
)

func assertSkipReasons(t *testing.T, expectedReasons map[string]string) {
	t.Helper()
	for text, expected := range expectedReasons {
		if actual, err := evaluateRequirement(text); err != nil || actual != expected {
			t.Errorf("%s: got %q, expected %q (%v)", text, actual, expected, err)
		}
	}
}

func TestRequirementUsesDeviceCapabilities(t *testing.T) {
	t.Setenv(testenv.CapabilitiesVariable, "device.name=a%2C%20b,fp64,vendor=pocl,extension.*=cl_khr_fp64:cl_khr_spir")
	assertSkipReasons(t, map[string]string{
		`vendor==pocl && device.name=~"^a, (b|c)$"`:      "",
		"!(cuda || !fp64) && extension.cl_khr_spir":      "",
		"fp64 && (extension.cl_khr_fp16 || vendor==amd)": "requires: [extension.cl_khr_fp16 || vendor==amd]",
	})
}

func TestRequirementWithoutProbeIsMetOnlyIfCertain(t *testing.T) {
	t.Setenv(testenv.CapabilitiesVariable, "")
	if err := os.Unsetenv(testenv.CapabilitiesVariable); err != nil {
		t.Fatal(err)
	}
	assertSkipReasons(t, map[string]string{
		"fp64 || os==" + runtime.GOOS: "",
		"!(simulator && fp64)":        "",
		"fp64 && simulator":           "requires: [simulator]",
		"!(vendor==pocl)":             "requires: [!(vendor==pocl)]" + probeHint,
		"!extension.cl_khr_fp64":      "requires: [!extension.cl_khr_fp64]" + probeHint,
	})
}
