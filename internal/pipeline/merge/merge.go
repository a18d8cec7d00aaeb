// Package merge reads the input files of gpurun merge, and combines them into one report.
package merge

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/gpurun/gpurun/internal/base/atomicfile"
	"github.com/gpurun/gpurun/internal/base/fsutil"
	"github.com/gpurun/gpurun/internal/base/parallel"
	"github.com/gpurun/gpurun/internal/compare/agree"
	"github.com/gpurun/gpurun/internal/gotool/coverage"
	"github.com/gpurun/gpurun/report"
)

// An input is a report or a coverage profile.
type input struct {
	report  *report.Report
	profile *coverage.Profile
}

// LoadFiles reads and merges the reports and coverage profiles at paths. reportCount is the number of reports. Their
// values are unpacked into tempDir, which must exist for as long as mergedReport is used.
func LoadFiles(paths []string, tempDir string) (mergedReport *report.Report, reportCount int, err error) {
	inputs, err := parallel.TryMap(paths, func(path string) (input, error) { return readInput(path, tempDir) })
	if err != nil {
		return nil, 0, err
	}
	var parts, profiles []report.NamedReport
	for i, loadedInput := range inputs {
		if loadedInput.report != nil {
			parts = append(parts, report.NamedReport{Name: paths[i], Report: loadedInput.report})
		} else {
			coverageReport := &report.Report{Coverage: report.NewCoverage(loadedInput.profile, false)}
			profiles = append(profiles, report.NamedReport{Name: paths[i], Report: coverageReport})
		}
	}
	if len(profiles) > 0 {
		// The profiles most likely come from the same runs, so they replace the reports' coverage instead of adding to
		// it.
		for _, part := range parts {
			part.Coverage = nil
		}
	}
	mergedReport = report.Merge(parts)
	if len(profiles) > 0 {
		mergedReport.MergeCoverage(profiles)
	}
	// An input may be the result of an earlier merge, whose missing seed another input supplies.
	mergedReport.Errors = slices.DeleteFunc(mergedReport.Errors, agree.IsSeedError)
	if _, err := agree.CompareResults(mergedReport, mergedReport.Results); err != nil {
		mergedReport.Errors = append(mergedReport.Errors, err.Error())
	}
	return mergedReport, len(parts), nil
}

func readInput(path, tempDir string) (loadedInput input, err error) {
	file, err := fsutil.OpenTextFile(path)
	if err != nil {
		return loadedInput, err
	}
	defer file.Close()
	if prefix, _ := file.Peek(len(coverage.HeaderPrefix)); string(prefix) == coverage.HeaderPrefix {
		loadedInput.profile, err = coverage.Decode(file)
		if err != nil {
			return loadedInput, fmt.Errorf("%s is a damaged coverage profile: %w", path, err)
		}
		return loadedInput, nil
	}
	valuesFile, err := os.CreateTemp(tempDir, "")
	if err != nil {
		return loadedInput, err
	}
	loadedInput.report, err = report.Read(file, valuesFile)
	if err := cmp.Or(err, valuesFile.Close()); err != nil {
		return loadedInput, fmt.Errorf("%s %w", path, err)
	}
	return loadedInput, nil
}

// ReadShard returns the shard whose report is in the regular file at path, or nil if it is any other file.
func ReadShard(path string) *report.Shard {
	if atomicfile.IsStream(path) {
		return nil
	}
	if r, err := report.Load(path); err == nil && len(r.Hosts) == 1 {
		return r.Hosts[0].Shard
	}
	return nil
}

// IsShardMissing reports whether mergedReport has other shards of the same plan as shard, but not shard itself. shard
// may be nil.
func IsShardMissing(mergedReport *report.Report, shard *report.Shard) bool {
	hasSibling := false
	for _, host := range mergedReport.Hosts {
		if shard != nil && host.Shard != nil && host.Shard.PlanDigest == shard.PlanDigest {
			if host.Shard.Index == shard.Index {
				return false
			}
			hasSibling = true
		}
	}
	return hasSibling
}

// WriteProfile writes the coverage of mergedReport to path, in the format of go test -coverprofile.
func WriteProfile(mergedReport *report.Report, path string) error {
	if mergedReport.Coverage == nil || mergedReport.Coverage.Profile == "" {
		return errors.New("-coverprofile: no report has a coverage profile; run with -cover, or name the profiles too")
	}
	err := atomicfile.WriteFile(path, func(w io.Writer) error {
		_, err := io.WriteString(w, mergedReport.Coverage.Profile)
		return err
	})
	if err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return nil
}
