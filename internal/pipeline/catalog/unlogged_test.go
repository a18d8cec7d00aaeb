package catalog

import "testing"

func TestHasStartupCode(t *testing.T) {
	for declarations, want := range map[string]bool{
		"func TestMain(m *testing.M) {}":           true,
		"func init() {}":                           true,
		"var kernel = load()":                      true,
		"var kernels = []Kernel{{Source: load()}}": true,
		"func {":                                     true,
		"func Test(t *testing.T) { load() }":         false,
		"func (k Kernel) init() {}":                  false,
		"var sizes = []int{1}; const n = len(\"a\")": false,
	} {
		if got := hasStartupCode([]byte("package p\n" + declarations)); got != want {
			t.Errorf("%s: got %t", declarations, got)
		}
	}
}
