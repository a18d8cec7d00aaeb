package bundle

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"testing"

	"github.com/gpurun/gpurun/internal/gotool/testsource"
	"github.com/gpurun/gpurun/internal/pipeline/project"
)

// readReleasedManifest fails the test if the fixture has a key that manifest does not declare.
func readReleasedManifest(t *testing.T) (m manifest) {
	t.Helper()
	text, err := os.ReadFile("../../../testdata/formats/bundle-1-all-fields.json")
	if err != nil {
		t.Fatal(err)
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&m); err != nil {
		t.Fatal(err)
	}
	return m
}

func TestManifestEvidenceKindValuesAreStable(t *testing.T) {
	got := map[string]project.EvidenceKind{}
	for _, target := range readReleasedManifest(t).Targets {
		got[target.Name] = target.Evidence.Kind
	}
	want := map[string]project.EvidenceKind{
		"cpu": project.NoEvidence, "cuda": project.NoEvidence,
		"sign1": project.ImportPathMatch, "sign2": project.KeywordMatch, "sign3": project.GenericGPUTag,
		"sign4": project.DriverFileReference, "sign5": project.BindingImport, "sign6": project.LibraryLink,
		"sign7": project.DirectiveReference, "sign8": project.BackendTag, "sign9": project.ConfigReference,
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestManifestTestKindValuesAreStable(t *testing.T) {
	got := map[string]testsource.Kind{}
	for _, test := range readReleasedManifest(t).Sources[0].Tests {
		got[test.Name] = test.Kind
	}
	want := map[string]testsource.Kind{
		"TestOld": testsource.Test, "TestKernel": testsource.Test, "TestHIP": testsource.Test,
		"FuzzOld": testsource.Fuzz, "Example": testsource.Example, "BenchmarkOld": testsource.Benchmark,
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
