// Package history stores the measurements and outcomes of a project's earlier runs on this host. They determine the
// scheduling order and the selection of --failed and --changed, and never replace a test result.
//
// The JSON keys of the stored types must not change.
package history

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/rogpeppe/go-internal/lockedfile"

	"github.com/gpurun/gpurun/internal/base/atomicfile"
	"github.com/gpurun/gpurun/internal/base/digest"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/gotool/testlog"
)

// DirName is the name of the history's subdirectory in the cache.
const DirName = "history"

// FormatUnitKey returns the key of a unit in the history.
func FormatUnitKey(target, importPath string) string { return target + " " + importPath }

// A History holds all stored data of earlier runs.
type History struct {
	// Measurements is keyed by FormatUnitKey.
	Measurements map[string]Measurements
	Outcomes
}

// Measurements holds the durations and the device usage of one unit.
type Measurements struct {
	// TestSeconds maps each top-level test to its duration.
	TestSeconds map[string]float64 `json:"Seconds,omitempty"`
	// StartupSeconds is the time that a process spends outside tests.
	StartupSeconds float64      `json:"Startup,omitempty"`
	Device         DeviceRecord `json:",omitzero"`
	// ContentDigest is a digest of the code with which Device was recorded.
	ContentDigest string `json:"Content,omitempty"`
}

// Outcomes is the part of the history that determines which tests run. It is stored in a separate small file, because
// it is written before and after every run.
type Outcomes struct {
	// Passes holds each unit's last pass, keyed by FormatUnitKey.
	Passes map[string]Pass `json:"Passed"`
	// Runs lists the runs that have unresolved failures, oldest first.
	Runs []Run
	// HasFinishedRun distinguishes a project without unresolved failures from one that has never run.
	HasFinishedRun bool
}

// A Pass records the inputs with which a unit passed.
type Pass struct {
	// InputDigest is a digest of the inputs that are known before the build.
	InputDigest string `json:"Inputs"`
	// BinaryChecksum is the checksum of the test binary, or 0 if the unit has none.
	BinaryChecksum uint32 `json:"Binary"`
	// Reads holds the inputs in the test log, and UnloggedInputs those that the process may have read without logging
	// them.
	Reads          testlog.Snapshot
	UnloggedInputs UnloggedInputs `json:"Unlogged"`
}

// UnloggedInputs holds digests of the inputs that a process can read without an entry in the test log. An empty digest
// means unknown, and matches no digest.
type UnloggedInputs struct {
	// Environment covers the caller's environment variables, GoFiles the project's Go source, and DataFiles its other
	// files.
	Environment, DataFiles, GoFiles string
}

// A Store is one project's history on disk.
type Store struct{ measurementsPath, outcomesPath string }

// Open returns the store of the project at projectPath. Outcomes are specific to that checkout. Measurements are keyed
// by projectName, so that they also apply to a checkout in another directory, as is common in CI.
func Open(cacheDir, projectPath, projectName string) Store {
	return Store{
		measurementsPath: filepath.Join(cacheDir, DirName, digest.HashStrings(projectName)+"-measured.json"),
		outcomesPath:     filepath.Join(cacheDir, DirName, digest.HashStrings(projectPath)+"-runs.json"),
	}
}

// Load reads the history. A missing or corrupt file is treated as empty.
func (s Store) Load() History {
	return History{Measurements: loadJSON[map[string]Measurements](s.measurementsPath), Outcomes: s.loadOutcomes()}
}

func (s Store) loadOutcomes() Outcomes {
	outcomes := loadJSON[Outcomes](s.outcomesPath)
	if outcomes.Passes == nil {
		outcomes.Passes = map[string]Pass{}
	}
	return outcomes
}

// CountFailures counts the unresolved failures. A test that fails on several targets counts once.
func (s Store) CountFailures() int {
	distinctFailures := map[Failure]bool{}
	for _, failure := range MergeRuns(s.loadOutcomes().Runs).Failures {
		failure.Target = ""
		distinctFailures[failure.TopLevel()] = true
	}
	return len(distinctFailures)
}

// updateOutcomes applies modify under a file lock, because several runs of one project can be concurrent.
func (s Store) updateOutcomes(modify func(*Outcomes)) error {
	if err := os.MkdirAll(filepath.Dir(s.outcomesPath), 0o700); err != nil {
		return err
	}
	unlock, err := lockedfile.MutexAt(s.outcomesPath + ".lock").Lock()
	if err == nil {
		defer unlock()
		outcomes := s.loadOutcomes()
		modify(&outcomes)
		outcomes.Runs = slices.DeleteFunc(outcomes.Runs, func(run Run) bool { return len(run.Failures) == 0 })
		err = saveJSON(s.outcomesPath, outcomes)
	}
	if err != nil {
		// Remove the stale file, so that it is not mistaken for this run's outcome.
		return errors.Join(err, os.Remove(s.outcomesPath))
	}
	return nil
}

// replaceRun replaces the run whose ID is id with run, and deletes the Pass of each unit that has a failure in run.
func (o *Outcomes) replaceRun(id string, run Run) {
	o.Runs = append(slices.DeleteFunc(o.Runs, func(other Run) bool { return other.ID == id }), run)
	for _, failure := range run.Failures {
		delete(o.Passes, FormatUnitKey(failure.Target, failure.Package))
	}
}

// BeginRun records the pending work of run as failures, so that a killed run is not treated as a success. A later call
// with the same ID replaces them.
func (s Store) BeginRun(run Run) error {
	return s.updateOutcomes(func(o *Outcomes) { o.replaceRun(run.ID, run) })
}

// A Result holds the data that a finished run adds to the history.
type Result struct {
	Run Run
	// FailuresBySeed holds the failures of the --stress rounds whose seed is not Run.Seed. Each entry is stored as a
	// separate run.
	FailuresBySeed map[uint64][]Failure
	// ResolvedFailures maps the ID of each run that was stored when this run started to the failures that this run
	// resolves.
	ResolvedFailures map[string][]Failure
	// AddedFailures maps the same IDs to failures to add.
	AddedFailures map[string][]Failure
	// Passes and Measurements need entries only for the units that ran.
	Passes       map[string]Pass
	Measurements map[string]Measurements
}

// FinishRun records the final result of a run. It preserves the failures that other runs recorded after this run
// started.
func (s Store) FinishRun(result Result) error {
	err := s.updateOutcomes(func(o *Outcomes) {
		o.HasFinishedRun = true
		finishedRun := result.Run
		finishedRun.ID += " finished"
		o.Runs = slices.DeleteFunc(o.Runs, func(run Run) bool { return run.ID == result.Run.ID })
		passes := maps.Clone(result.Passes)
		for i, run := range o.Runs {
			resolvedFailures, isKnown := result.ResolvedFailures[run.ID]
			isResolved := map[Failure]bool{}
			for _, failure := range resolvedFailures {
				isResolved[failure] = true
			}
			o.Runs[i].Failures = slices.DeleteFunc(run.Failures, func(failure Failure) bool {
				if !isKnown {
					delete(passes, FormatUnitKey(failure.Target, failure.Package))
				}
				return isResolved[failure]
			})
			o.Runs[i].Failures = lists.AppendUnique(o.Runs[i].Failures, result.AddedFailures[run.ID]...)
		}
		for _, seed := range slices.Sorted(maps.Keys(result.FailuresBySeed)) {
			roundRun := finishedRun
			roundRun.ID += fmt.Sprint(" ", seed)
			roundRun.Seed, roundRun.ShuffleSeed = seed, finishedRun.GetShuffleSeed()
			roundRun.Failures = result.FailuresBySeed[seed]
			o.replaceRun(roundRun.ID, roundRun)
		}
		// --failed repeats the last run first.
		o.replaceRun(finishedRun.ID, finishedRun)
		maps.Copy(o.Passes, passes)
	})
	newMeasurements := result.Measurements
	if err != nil || len(newMeasurements) == 0 {
		return err
	}
	allMeasurements := map[string]Measurements{}
	maps.Copy(allMeasurements, loadJSON[map[string]Measurements](s.measurementsPath))
	for key, unitMeasurements := range newMeasurements {
		allMeasurements[key] = allMeasurements[key].merge(unitMeasurements)
	}
	return saveJSON(s.measurementsPath, allMeasurements)
}

// merge returns m with update applied. update may cover only some of the tests.
func (m Measurements) merge(update Measurements) Measurements {
	seconds := map[string]float64{}
	maps.Copy(seconds, m.TestSeconds)
	maps.Copy(seconds, update.TestSeconds)
	return Measurements{
		TestSeconds:    seconds,
		StartupSeconds: cmp.Or(update.StartupSeconds, m.StartupSeconds),
		Device:         update.Device,
		ContentDigest:  update.ContentDigest,
	}
}

type storedValue interface {
	Outcomes | map[string]Measurements
}

func loadJSON[T storedValue](path string) T {
	var value, zeroValue T
	text, err := os.ReadFile(path)
	if err != nil || json.Unmarshal(text, &value) != nil {
		return zeroValue
	}
	return value
}

func saveJSON[T storedValue](path string, value T) error {
	return atomicfile.WriteFile(path, func(w io.Writer) error { return json.NewEncoder(w).Encode(value) })
}
