package watch

import (
	"path/filepath"
	"testing"
)

func TestInputsContainBuildInputsAndReachableTestdata(t *testing.T) {
	root := filepath.FromSlash("/project")
	inputs := Inputs{
		files:      map[string]bool{filepath.Join(root, "lib", "lib.go"): true},
		testedDirs: map[string]bool{filepath.Join(root, "blas"): true},
	}
	for name, want := range map[string]bool{
		"lib/lib.go": true, "blas/testdata/deep/input": true, "testdata/input": true,
		"lib/testdata/input": false, "blas/notes.txt": false,
	} {
		if got := inputs.Contains(filepath.Join(root, name)); got != want {
			t.Errorf("Contains(%s) = %v, want %v", name, got, want)
		}
	}
}
