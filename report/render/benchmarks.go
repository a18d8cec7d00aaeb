package render

// This file formats the benchmarks of all targets as one table.

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"golang.org/x/perf/benchfmt"
	"golang.org/x/perf/benchmath"
	"golang.org/x/perf/benchunit"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/textfmt"
	"github.com/gpurun/gpurun/report"
)

// A textTable is a table of plain-text cells. Row 0 is the header.
type textTable [][]string

// A benchmarkColumn is a target on one host, because samples from different hosts must not be pooled.
type benchmarkColumn struct{ target, host string }

// A metric identifies a benchmark and a unit of measurement.
type metric struct{ pkg, name, unit string }

// buildBenchmarkTable returns a table with one row per metric, or nil if no benchmark ran.
func (r *View) buildBenchmarkTable() textTable {
	var columns []benchmarkColumn
	var metrics []metric
	samples := map[metric]map[benchmarkColumn][]float64{}
	names := r.normalizeBenchmarkNames()
	for i, benchmark := range r.Benchmarks {
		column := r.getBenchmarkColumn(benchmark)
		columns = lists.AppendUnique(columns, column)
		m := metric{pkg: benchmark.Package, name: names[i], unit: benchmark.Unit}
		if samples[m] == nil {
			samples[m] = map[benchmarkColumn][]float64{}
			metrics = append(metrics, m)
		}
		samples[m][column] = append(samples[m][column], benchmark.Samples...)
	}
	if len(metrics) == 0 {
		return nil
	}
	// The first column is the baseline for the others.
	isBaseline := func(c benchmarkColumn) bool { return c.target == cmp.Or(r.ReferenceTarget, "cpu") }
	columns = lists.MoveMatchesToFront(columns, isBaseline)
	slices.SortStableFunc(metrics, func(a, b metric) int { return strings.Compare(a.pkg, b.pkg) })

	table := textTable{append([]string{"Benchmarks", ""}, formatColumnTitles(columns)...)}
	for i, m := range metrics {
		name := r.formatTestLabel(m.pkg, m.name)
		if i > 0 && m.pkg == metrics[i-1].pkg && m.name == metrics[i-1].name {
			name = ""
		}
		columnSamples := lists.Map(columns, func(c benchmarkColumn) []float64 { return samples[m][c] })
		cells := formatBenchmarkCells(m.unit, columnSamples)
		table = append(table, append([]string{name, textfmt.SanitizeLine(m.unit, textfmt.MaxTargetWidth)}, cells...))
	}
	return table
}

func (r *View) getBenchmarkColumn(benchmark report.Benchmark) benchmarkColumn {
	return benchmarkColumn{target: benchmark.Target, host: r.Host(benchmark.HostIndex).Name}
}

// normalizeBenchmarkNames returns the names of r.Benchmarks without the GOMAXPROCS suffix, so that hosts with different
// CPU counts share a row. It keeps the suffix if one column has several, as under -cpu.
func (r *View) normalizeBenchmarkNames() []string {
	type benchmarkKey struct {
		benchmarkColumn
		pkg, baseName string
	}
	keys := make([]benchmarkKey, len(r.Benchmarks))
	variants := map[benchmarkKey][]string{}
	for i, benchmark := range r.Benchmarks {
		keys[i] = benchmarkKey{
			benchmarkColumn: r.getBenchmarkColumn(benchmark), pkg: benchmark.Package, baseName: benchmark.Name,
		}
		if _, parts := benchfmt.Name(benchmark.Name).Parts(); len(parts) > 0 && parts[len(parts)-1][0] == '-' {
			keys[i].baseName = strings.TrimSuffix(benchmark.Name, string(parts[len(parts)-1]))
		}
		variants[keys[i]] = lists.AppendUnique(variants[keys[i]], benchmark.Name)
	}
	names := make([]string, len(keys))
	for i, key := range keys {
		names[i] = key.baseName
		if len(variants[key]) > 1 {
			names[i] = r.Benchmarks[i].Name
		}
	}
	return names
}

func formatColumnTitles(columns []benchmarkColumn) []string {
	return lists.Map(columns, func(column benchmarkColumn) string {
		title := column.target
		if len(lists.Filter(columns, func(other benchmarkColumn) bool { return other.target == column.target })) > 1 {
			title += " on " + column.host
		}
		return textfmt.SanitizeLine(title, textfmt.MaxTargetWidth)
	})
}

// formatBenchmarkCells formats the median of each column, with its 95% confidence interval if there are enough samples.
func formatBenchmarkCells(unit string, columns [][]float64) []string {
	cells := make([]string, len(columns))
	var baseline *benchmath.Sample
	var baselineMedian float64
	for i, values := range columns {
		if len(values) == 0 {
			continue
		}
		sample := benchmath.NewSample(values, &benchmath.DefaultThresholds)
		summary := benchmath.AssumeNothing.Summary(sample, 0.95)
		cells[i] = benchunit.Scale(summary.Center, benchunit.ClassOf(unit))
		if !math.IsInf(summary.Hi, 0) {
			cells[i] += " ±" + summary.PctRangeString()
		}
		if i == 0 {
			baseline, baselineMedian = sample, summary.Center
		} else if unit == "sec/op" && baselineMedian > 0 && summary.Center > 0 {
			comparison := benchmath.AssumeNothing.Compare(baseline, sample)
			cells[i] += "  " + describeSpeedup(baselineMedian/summary.Center, comparison)
		}
	}
	return cells
}

// describeSpeedup returns "~" if the difference is not statistically significant. With fewer than minSampleCount
// samples, it skips the significance test.
func describeSpeedup(speedup float64, comparison benchmath.Comparison) string {
	const minSampleCount = 4
	switch {
	case comparison.P > comparison.Alpha && min(comparison.N1, comparison.N2) >= minSampleCount:
		return "~"
	case speedup >= 1:
		return fmt.Sprintf("%.2fx faster", speedup)
	}
	return fmt.Sprintf("%.2fx slower", 1/speedup)
}
