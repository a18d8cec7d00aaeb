package execute

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/gpurun/gpurun/internal/base/proc"
	"github.com/gpurun/gpurun/internal/compare/values"
	"github.com/gpurun/gpurun/internal/gotool/coverage"
	"github.com/gpurun/gpurun/internal/gotool/testlog"
	"github.com/gpurun/gpurun/internal/pipeline/verdict"
)

// A processHook integrates one feature, such as coverage, with one test process.
type processHook interface {
	// prepare adds the feature's flags, environment variables or wrapper to setup before the process starts.
	prepare(setup *processSetup) error
	// collect reads the feature's output into event and exit after the process has exited.
	collect(event *ProcessEnded, exit *verdict.Exit) error
}

// listHooks returns the hooks that apply to the process, in the order in which they are called.
func (s processSpec) listHooks() (hooks []processHook) {
	if s.target().Sanitizer != nil && len(s.lease.Devices) > 0 {
		hooks = append(hooks, &sanitizerHook{})
	}
	if s.target().Args.IsCoverageEnabled() {
		hooks = append(hooks, &coverageHook{})
	}
	if s.target().WritesTestLog() {
		hooks = append(hooks, &testLogHook{})
	}
	// valuesHook must follow testLogHook, because it filters event.Reads.
	if s.job.Unit.RecordsValues {
		hooks = append(hooks, &valuesHook{})
	}
	return hooks
}

// A sanitizerHook runs the binary under compute-sanitizer.
type sanitizerHook struct{ exitStatusPath string }

func (h *sanitizerHook) prepare(setup *processSetup) error {
	h.exitStatusPath = setup.addTempPath("exit")
	sanitizer := setup.target().Sanitizer
	gpurunPath, _ := os.Executable()
	setup.wrapper = append(setup.wrapper,
		sanitizer.Path, "--tool", sanitizer.Tool, "--error-exitcode", strconv.Itoa(verdict.SanitizerExitCode),
		"--target-processes", "all",
		// The default limit of 100 findings would omit those of later tests.
		"--print-limit", "0",
		// By default the tool times out if the program makes no CUDA call within a minute.
		"--launch-timeout", "0",
		// A package need not use CUDA. The tool then exits 0 regardless of the binary's exit status, so gpurun
		// records that status in exitStatusPath.
		"--require-cuda-init", "no", gpurunPath, proc.ExitRecorderCommand, h.exitStatusPath,
	)
	return nil
}

func (h *sanitizerHook) collect(event *ProcessEnded, exit *verdict.Exit) error {
	exit.SanitizerFailed = event.Exit.Code == verdict.SanitizerExitCode
	if status, found := proc.ReadExitStatus(h.exitStatusPath); found {
		event.Exit, exit.HasRecordedStatus = status, true
	}
	return nil
}

// A coverageHook collects the process's coverage profile.
type coverageHook struct{ profilePath string }

func (h *coverageHook) prepare(setup *processSetup) error {
	dir := setup.addTempPath("cover")
	h.profilePath = setup.addTempPath("coverprofile")
	setup.flags.set("gocoverdir", dir)
	setup.flags.set("coverprofile", h.profilePath)
	setup.env["GOCOVERDIR"] = dir
	return os.Mkdir(dir, 0o700)
}

func (h *coverageHook) collect(event *ProcessEnded, exit *verdict.Exit) error {
	event.Coverage = coverage.Read(h.profilePath)
	exit.WroteCoverage = !event.Coverage.IsEmpty()
	return nil
}

// A testLogHook collects the environment variables and files that the tests accessed.
type testLogHook struct{ path string }

func (h *testLogHook) prepare(setup *processSetup) error {
	h.path = setup.addTempPath("testlog")
	setup.flags.set("testlogfile", h.path)
	return nil
}

func (h *testLogHook) collect(event *ProcessEnded, exit *verdict.Exit) error {
	if file, err := os.Open(h.path); err == nil {
		event.Reads, exit.RanAllTests = testlog.Parse(file, event.Unit.Package.Dir)
		_ = file.Close()
	}
	return nil
}

// A valuesHook collects the values that the tests passed to gputest.Agree. dir persists until the report is written.
type valuesHook struct{ dir string }

func (h *valuesHook) prepare(setup *processSetup) error {
	name := fmt.Sprint(setup.directories.LogPrefix, "-", setup.processIndex)
	h.dir = filepath.Join(setup.directories.ValuesDir, name)
	setup.env[values.DirectoryVariable] = h.dir
	return os.Mkdir(h.dir, 0o700)
}

func (h *valuesHook) collect(event *ProcessEnded, _ *verdict.Exit) (err error) {
	// The cache may be inside the project, and the value files are not inputs for --changed.
	isValueFile := func(path string) bool { return filepath.Dir(path) == h.dir }
	event.Reads.OpenedPaths = slices.DeleteFunc(event.Reads.OpenedPaths, isValueFile)
	if event.Values, err = values.ReadEntries(h.dir); err != nil {
		return fmt.Errorf("reading the values of %s: %w", event.Unit.Package.Path, err)
	}
	return nil
}
