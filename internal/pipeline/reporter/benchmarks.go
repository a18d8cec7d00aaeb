package reporter

import (
	"bytes"
	"math"

	"golang.org/x/perf/benchfmt"

	"github.com/gpurun/gpurun/report"
)

// A benchmarkOutput collects the result lines of a unit's benchmarks.
type benchmarkOutput struct {
	lines []byte
	// isMidLine is true if the latest text did not end in a newline. isBenchmarkLine is true if the current line starts
	// with "Benchmark".
	isMidLine, isBenchmarkLine bool
}

func (m *benchmarkOutput) add(text []byte) {
	if len(text) == 0 {
		return
	}
	if !m.isMidLine {
		m.isBenchmarkLine = bytes.HasPrefix(text, []byte("Benchmark"))
	}
	m.isMidLine = !bytes.HasSuffix(text, []byte("\n"))
	if m.isBenchmarkLine {
		m.lines = append(m.lines, text...)
	}
}

// parseBenchmarks returns the samples for each pair of benchmark name and measurement unit, in order of first
// appearance.
func (m *benchmarkOutput) parseBenchmarks(unit report.UnitKey) []report.Benchmark {
	type metric struct{ name, unit string }
	var benchmarks []report.Benchmark
	indexes := map[metric]int{}
	for reader := benchfmt.NewReader(bytes.NewReader(m.lines), ""); reader.Scan(); {
		result, isResult := reader.Result().(*benchfmt.Result)
		if !isResult {
			continue
		}
		for _, value := range result.Values {
			// JSON cannot encode NaN or infinity.
			if math.IsNaN(value.Value) || math.IsInf(value.Value, 0) {
				continue
			}
			key := metric{name: result.Name.String(), unit: value.Unit}
			if _, found := indexes[key]; !found {
				indexes[key] = len(benchmarks)
				benchmarks = append(benchmarks, report.Benchmark{
					Target: unit.Target, Package: unit.Package, Name: key.name, Unit: key.unit,
				})
			}
			benchmarks[indexes[key]].Samples = append(benchmarks[indexes[key]].Samples, value.Value)
		}
	}
	return benchmarks
}
