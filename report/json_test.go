package report

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/gpurun/gpurun/internal/compare/values"
)

func assertNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func createTempFile(t *testing.T) *os.File {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "file"))
	assertNoError(t, err)
	t.Cleanup(func() { _ = file.Close() })
	return file
}

func readFixture(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("../testdata/formats", name))
	assertNoError(t, err)
	return strings.ReplaceAll(string(data), "\r", "")
}

func encodeReport(t *testing.T, r *Report) string {
	t.Helper()
	var text strings.Builder
	assertNoError(t, r.WriteJSON(&text))
	return text.String()
}

func TestJSONRoundTripIsByteIdentical(t *testing.T) {
	for _, name := range []string{"report-1.json", "report-1-values-cpu.json", "report-1-values-cuda.json"} {
		want := readFixture(t, name)
		for _, in := range []io.Reader{strings.NewReader(want), iotest.OneByteReader(strings.NewReader(want))} {
			r, err := Read(in, createTempFile(t))
			assertNoError(t, err)
			assertEqual(t, name, encodeReport(t, r), want)
		}
	}
}

func TestWriteJSONReplacesInvalidUTF8AndKeepsHTML(t *testing.T) {
	result := newResult("cpu", "TestA", Fail)
	result.Attempts[0].Output = "<a>\xff"
	r := newNamedReport("host", result).Report
	r.Notes = []string{"\xff"}
	r.Finalize()
	text := encodeReport(t, r)
	assertEqual(t, "contains unescaped HTML", strings.Contains(text, `"output":"<a>`), true)
	decodedReport, err := Read(strings.NewReader(text), nil)
	assertNoError(t, err)
	assertEqual(t, "output", decodedReport.Results[0].Attempts[0].Output, "<a>\ufffd")
	assertEqual(t, "notes", decodedReport.Notes, []string{"\ufffd"})
}

func TestReadAcceptsRewrittenJSON(t *testing.T) {
	fixture := readFixture(t, "report-1-values-cuda.json")
	prefix, packedMember, _ := strings.Cut(fixture, ",\n  \"packed_values\"")
	packedMember = `"packed_values"` + strings.TrimSuffix(packedMember, "}\n")
	for name, text := range map[string]string{
		"uppercase name":       strings.Replace(fixture, `"schema"`, `"SCHEMA"`, 1),
		"duplicate name":       `{"ok":true,` + fixture[1:],
		"invalid UTF-8":        "{\"notes\":[\"\xff\"]," + fixture[1:],
		"nested packed_values": `{"unknown":{"packed_values":["!"]},` + fixture[1:],
		"packed_values first":  "{" + packedMember + "," + prefix[1:] + "}",
	} {
		r, err := Read(strings.NewReader(text), createTempFile(t))
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if !strings.Contains(encodeReport(t, r), packedMember) {
			t.Errorf("%s: packed_values changed", name)
		}
	}
}

func TestReadDetectsTruncationAtEveryOffset(t *testing.T) {
	fixture := strings.TrimSpace(readFixture(t, "report-1-values-cuda.json"))
	for size := range len(fixture) {
		// Input that ends inside a number, such as "0.", gives this message without errTruncated.
		const want = "unexpected end of JSON input"
		if _, err := Read(strings.NewReader(fixture[:size]), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Fatalf("first %d bytes: got %v, want %q", size, err, want)
		}
	}
}

func TestReadRejectsInvalidInput(t *testing.T) {
	fixture := readFixture(t, "report-1-values-cuda.json")
	for text, want := range map[string]string{
		"plain text":                     "is not a gpurun report",
		`{"schema":1,`:                   "is truncated",
		"[1]":                            "is not a gpurun report",
		fixture + fixture:                "is not a gpurun report",
		`{"results":"other","schema":2}`: "has schema 2",
		strings.Replace(fixture, `"AQD-`, `"!!!!`, 1): "cannot decode packed_values",
		strings.Replace(fixture, `"AQD-`, `"`, 1):     "not within packed_values",
	} {
		if _, err := Read(strings.NewReader(text), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30q: got %v, want %q", text, err, want)
		}
	}
	_, err := Read(iotest.TimeoutReader(strings.NewReader(fixture)), nil)
	assertEqual(t, "read error is returned", errors.Is(err, iotest.ErrTimeout), true)
}

func TestPackedValuesAreStreamed(t *testing.T) {
	const dataBytes, maxAllocatedBytes = 16<<20 + 1, 4 << 20
	data := make([]byte, dataBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	sourceFile, reportFile, valuesFile := createTempFile(t), createTempFile(t), createTempFile(t)
	_, err := sourceFile.Write(data)
	assertNoError(t, err)
	result := newResult("cpu", "TestA", Pass)
	result.Attempts[0].Values = []*ValueSet{{
		Name: "data", Type: "uint8", ElementBytes: 1, Count: dataBytes,
		DataLocation: values.Location{File: sourceFile.Name()},
	}}
	r := newNamedReport("host", result).Report
	r.Finalize()

	var startStats, endStats runtime.MemStats
	runtime.ReadMemStats(&startStats)
	assertNoError(t, r.WriteJSON(reportFile))
	_, err = reportFile.Seek(0, io.SeekStart)
	assertNoError(t, err)
	_, err = Read(reportFile, valuesFile)
	assertNoError(t, err)
	runtime.ReadMemStats(&endStats)

	if allocatedBytes := endStats.TotalAlloc - startStats.TotalAlloc; allocatedBytes > maxAllocatedBytes {
		t.Errorf("allocated %d bytes, want at most %d", allocatedBytes, maxAllocatedBytes)
	}
	decodedData, err := os.ReadFile(valuesFile.Name())
	assertNoError(t, err)
	assertEqual(t, "decoded values equal the source", bytes.Equal(decodedData, data), true)
}
