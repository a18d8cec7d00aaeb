package backend

import (
	"slices"
	"strings"
	"testing"
)

func TestLookupFunctions(t *testing.T) {
	if ListNames()[0] != CPU {
		t.Errorf("ListNames() = %v, want cpu first", ListNames())
	}
	if got := Lookup("metal").RequiredOS; got != "darwin" {
		t.Errorf("RequiredOS of metal = %q, want darwin", got)
	}
	if got := Lookup("abacus").Name; got != "" {
		t.Errorf("Lookup of an unknown name returned the backend %q", got)
	}
	if name, found := FindByLibrary("m"); found {
		t.Errorf("FindByLibrary(m) = %s, want no backend", name)
	}
	if !IsDeviceList(HIPVisibleDevices) || IsDeviceList("OCL_ICD_VENDORS") {
		t.Error("IsDeviceList must accept HIP_VISIBLE_DEVICES and reject OCL_ICD_VENDORS")
	}
}

func TestTableRowsAreConsistent(t *testing.T) {
	for _, row := range ListAll() {
		for _, library := range row.Libraries {
			if backendName, _ := FindByLibrary(library); backendName != row.Name {
				t.Errorf("FindByLibrary(%q) = %q, want %q", library, backendName, row.Name)
			}
		}
		names := row.Capabilities
		capabilities := slices.Concat(names.Flags, names.Versions, names.Sizes, names.Strings)
		for _, capability := range capabilities {
			if !strings.HasPrefix(capability, row.Name+".") {
				t.Errorf("the capability %s lacks the prefix of %s", capability, row.Name)
			}
		}
		if hasCapability := slices.Contains(capabilities, row.Name+".toolkit"); hasCapability != (row.Toolkit != nil) {
			t.Errorf("%s must have both a toolkit and a capability for it, or neither", row.Name)
		}
		for _, hint := range row.HintImports {
			if hint != strings.ToLower(hint) {
				t.Errorf("%s's import hint %s is not lowercase", row.Name, hint)
			}
		}
	}
}

func TestFindByToolkitFile(t *testing.T) {
	for file, want := range map[string]string{
		"cuda.h": CUDA, "cuda_runtime.h": CUDA, "cublas_v2.h": CUDA, "cudart": CUDA, "CL/opencl.h": OpenCL,
		"hip/hip_runtime.h": ROCm, "vulkan/vulkan.h": Vulkan, "clblast_c.h": "", "kernel.h": "", "Metal": "",
	} {
		if got, _ := FindByToolkitFile(file); got != want {
			t.Errorf("FindByToolkitFile(%q) = %q, want %q", file, got, want)
		}
	}
}
