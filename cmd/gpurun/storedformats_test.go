//go:build linux

package main

import (
	"archive/zip"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/gpurun/gpurun/report"
)

func TestInvalidBundlesAreRejected(t *testing.T) {
	t.Parallel()
	p := newProject(t, "-- m_test.go --\npackage m\nimport \"testing\"\nfunc Test(*testing.T) {}")
	if output, status := p.run("gpurun", "build", "-o", "good.zip"); status != 0 {
		t.Fatal(output)
	}
	validBundle, err := zip.OpenReader(p.joinPath("good.zip"))
	p.must(err)
	defer func() { _ = validBundle.Close() }()
	for _, c := range []struct{ old, new, extraEntry, want string }{
		{extraEntry: "../escaped", want: "outside the extraction directory"},
		{extraEntry: "/tmp/escaped", want: "outside the extraction directory"},
		{old: `"dir":"."`, new: `"dir":"../.."`, want: "outside the extraction directory"},
		{old: `"build":"`, new: `"build":"../../`, want: "outside the extraction directory"},
		{old: `"schema":1`, new: `"schema":2`, want: "has schema 2"},
		{old: `"os":"linux"`, new: `"os":"darwin"`, want: "is built for darwin/"},
		{old: `"targets":[`, new: `"targets":`, want: "is corrupt"},
	} {
		manifest, err := fs.ReadFile(validBundle, validBundle.File[0].Name)
		p.must(err)
		p.writeZip("bad.zip", validBundle.File[1:], map[string]string{
			validBundle.File[0].Name:            strings.ReplaceAll(string(manifest), c.old, c.new),
			cmp.Or(c.extraEntry, "files/valid"): "",
		})
		command := p.newCommand("gpurun", "--bundle=bad.zip")
		output, _ := command.CombinedOutput()
		if command.ProcessState.ExitCode() != 2 || !strings.Contains(string(output), c.want) {
			t.Errorf("%+v: %s", c, output)
		}
	}
}

func TestMissingSharedLibraryIsReported(t *testing.T) {
	t.Parallel()
	p := newProject(t, `
-- _lib/kernels.c --
int kernel(void) { return 1; }
-- m.go --
package m

// #cgo LDFLAGS: -L${SRCDIR}/_lib -lkernels
// int kernel(void);
import "C"

var Answer = C.kernel()
-- m_test.go --
package m

import "testing"

func Test(*testing.T) {}`, "GOFLAGS=")
	p.run("cc", "-shared", "-fPIC", "-o", "_lib/libkernels.so", "_lib/kernels.c")
	p.run("gpurun", "build", "-o", "tests.zip")
	output, status := p.run("gpurun", "--bundle=tests.zip")
	if status != 1 || !strings.Contains(output, "it needs the shared library libkernels.so") {
		t.Errorf("exit status %d, with\n%s", status, output)
	}
}

// The files in testdata/formats were written by releases, and must remain readable.
func TestReleasedFormatsAreReadable(t *testing.T) {
	t.Parallel()
	p := newProject(t, "-- m_test.go --\n//go:build cuda_sm90\n\npackage m")
	joinFormatPath := func(name string) string { return joinRepoPath("testdata/formats", name) }
	expectOutput := func(want string, args ...string) {
		t.Helper()
		if output, _ := p.run("gpurun", args...); !strings.Contains(output, want) {
			t.Errorf("gpurun %s lacks %q:\n%s", args, want, output)
		}
	}
	expectOutput("FAIL 16 passed, 2 failed, 1 flaky, 1 xfail, 2 skipped, 2 ran on no target",
		"merge", "--report=r.json", joinFormatPath("report-1.json"))
	// The merge preserves every field except the version and the total time.
	_, want, _ := strings.Cut(readFile(t, joinFormatPath("report-1.json")), `"coverage"`)
	if _, got, _ := strings.Cut(p.read("r.json"), `"coverage"`); got != want || want == "" {
		t.Errorf("the merge changed the report:\n%s", got)
	}

	expectOutput("sums[1] is 2.5 on cuda, and 2 on cpu",
		"merge", joinFormatPath("report-1-values-cpu.json"), joinFormatPath("report-1-values-cuda.json"))

	expectOutput("-tags cuda,cuda_sm90", "build", "--targets=cuda", "--probe", joinFormatPath("probe-1.json"))

	manifest := readFile(t, joinFormatPath("bundle-1.json"))
	buildID := regexp.MustCompile(`"build": "(\w+)"`).FindStringSubmatch(manifest)[1]
	const binary = `#!/bin/sh
printf '\026=== RUN   TestOld\n\026--- PASS: TestOld (0.00s)\n\026PASS\n'
`
	p.writeZip("old.zip", nil, map[string]string{
		"gpurun-bundle.json":         strings.ReplaceAll(manifest, "amd64", runtime.GOARCH),
		"bin/" + buildID + "/m.test": binary,
	})
	expectOutput("PASS 1 passed, 1 skipped", "--bundle=old.zip")
}

// flattenJSON adds the scalars in value to fields, by their paths.
func flattenJSON(fields map[string]any, path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for key, item := range value {
			flattenJSON(fields, path+"/"+key, item)
		}
	case []any:
		for index, item := range value {
			flattenJSON(fields, fmt.Sprint(path, "/", index), item)
		}
	default:
		fields[path] = value
	}
}

// expectFieldsPreserved checks that rewrittenJSON has each field of storedJSON. It may also have newer fields.
func (p *project) expectFieldsPreserved(storedJSON, rewrittenJSON string) {
	p.Helper()
	readFields := func(text string) map[string]any {
		var value any
		p.must(json.Unmarshal([]byte(text), &value))
		fields := map[string]any{}
		flattenJSON(fields, "", value)
		return fields
	}
	got := readFields(rewrittenJSON)
	for path, want := range readFields(storedJSON) {
		if got[path] != want {
			p.Errorf("%s: got %v, want %v", path, got[path], want)
		}
	}
}

func TestReleasedReportKeepsEveryField(t *testing.T) {
	t.Parallel()
	p := newProject(t, "")
	path := joinRepoPath("testdata/formats/report-1-all-fields.json")
	storedJSON := readFile(t, path)
	valuesFile, err := os.Create(p.joinPath("numbers"))
	p.must(err)
	r, err := report.Read(strings.NewReader(storedJSON), valuesFile)
	p.must(cmp.Or(err, valuesFile.Close()))
	var rewrittenJSON strings.Builder
	p.must(r.WriteJSON(&rewrittenJSON))
	p.expectFieldsPreserved(storedJSON, rewrittenJSON.String())

	output, status := p.run("gpurun", "merge", "--html=h", "--junitfile=j", "--jsonfile=e", "-coverprofile=c", path)
	if status != exitInterrupted || p.read("c") != r.Coverage.Profile {
		t.Errorf("exit status %d, with\n%s", status, output)
	}
}

func TestReleasedProbeKeepsEveryField(t *testing.T) {
	t.Parallel()
	p := newProject(t, "-- m_test.go --\n//go:build cuda_sm90\n\npackage m")
	path := joinRepoPath("testdata/formats/probe-1-all-fields.json")
	storedJSON := readFile(t, path)
	var decodedProbe savedProbe
	p.must(json.Unmarshal([]byte(storedJSON), &decodedProbe))
	rewrittenJSON, err := json.Marshal(decodedProbe)
	p.must(err)
	p.expectFieldsPreserved(storedJSON, string(rewrittenJSON))

	if output, status := p.run("gpurun", "build", "--targets=cuda", "--probe", path); status != 0 ||
		!strings.Contains(output, "-tags cuda,cuda_sm90") {
		t.Errorf("exit status %d, with\n%s", status, output)
	}
}

func TestReleasedBundleWithEveryFieldRuns(t *testing.T) {
	t.Parallel()
	p := newProject(t, "")
	manifest := readFile(t, joinRepoPath("testdata/formats/bundle-1-all-fields.json"))
	entries := map[string]string{"gpurun-bundle.json": strings.ReplaceAll(manifest, "amd64", runtime.GOARCH)}
	// The binary passes only if it is given the stored go test flag.
	const binary = `#!/bin/sh
case "$*" in *-test.short*) ;; *) exit 1 ;; esac
printf '\026=== RUN   TestOld\n\026--- PASS: TestOld (0.00s)\n\026PASS\n'
`
	for _, match := range regexp.MustCompile(`"build": "(\w+)"`).FindAllStringSubmatch(manifest, -1) {
		entries["bin/"+match[1]+"/blas.test"] = binary
	}
	p.writeZip("old.zip", nil, entries)
	output, status := p.run("gpurun", "--bundle=old.zip", "--targets=cpu", "-run=TestOld")
	if status != 0 || !strings.Contains(output, "PASS 1 passed") {
		t.Errorf("exit status %d, with\n%s", status, output)
	}
	output, _ = p.run("gpurun", "list", "--tests", "--bundle=old.zip", "--targets=cpu")
	for _, want := range []string{"group driver", "timeout 1m30s", "TestHIP  //go:build rocm && cuda_sm90"} {
		if !strings.Contains(output, want) {
			t.Errorf("the plan lacks %q:\n%s", want, output)
		}
	}
}

func (p *project) writeZip(name string, existingEntries []*zip.File, newEntries map[string]string) {
	file, err := os.Create(p.joinPath(name))
	p.must(err)
	archive := zip.NewWriter(file)
	for _, entry := range existingEntries {
		p.must(archive.Copy(entry))
	}
	for name, content := range newEntries {
		entry, err := archive.Create(name)
		p.must(err)
		_, err = io.WriteString(entry, content)
		p.must(err)
	}
	p.must(errors.Join(archive.Close(), file.Close()))
}
