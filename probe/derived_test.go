package probe

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/gpurun/gpurun/internal/base/lists"
)

func TestAddDerivedCapabilitiesCompletesSavedProbe(t *testing.T) {
	var host Host
	err := json.Unmarshal([]byte(`{"devices": [
		{"backend": "cuda", "name": "T4", "capabilities": {"cuda.cc": "7.5"}},
		{"backend": "rocm", "name": "gfx90a"},
		{"backend": "metal", "name": "Apple M2", "integrated": true},
		{"backend": "tpu", "name": "v5e"},
		{"backend": "vulkan", "name": "llvmpipe", "model_id": "10005:0"},
		{"backend": "opencl", "name": "pthread-AMD"}]}`), &host)
	if err != nil {
		t.Fatal(err)
	}
	host.AddDerivedCapabilities()
	actual := lists.Map(host.Devices, func(d Device) string { return d.Capabilities.Encode(nil) })
	expected := []string{
		"cuda.cc=7.5,cuda.sm=75,device.name=T4,fp64,vendor=nvidia",
		"device.name=gfx90a,fp64,vendor=amd",
		"device.name=Apple%20M2,integrated,vendor=apple",
		"device.name=v5e,vendor=google",
		"device.name=llvmpipe,vendor=mesa",
		"device.name=pthread-AMD",
	}
	if !slices.Equal(actual, expected) {
		t.Errorf("got      %q\nexpected %q", actual, expected)
	}
}
