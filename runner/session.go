// Package runner is the wiring of the gpurun command. It is not a supported API, and may change in any release. The
// supported packages are gputest, gputest/stdout, report and probe.
//
// A Session connects the stages of one run. Each stage is a package under internal/pipeline that passes a value to the
// next: project, target, setup, catalog, plan, build (or bundle), execute with verdict, and reporter. Watch and Bisect
// run a sequence of sessions.
package runner

import (
	"cmp"
	"context"
	"crypto/rand"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/mod/modfile"

	"github.com/gpurun/gpurun/internal/base/fsutil"
	"github.com/gpurun/gpurun/internal/base/proc"
	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/gotool/cgodeps"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/pipeline/bundle"
	"github.com/gpurun/gpurun/internal/pipeline/catalog"
	"github.com/gpurun/gpurun/internal/pipeline/plan"
	"github.com/gpurun/gpurun/internal/pipeline/project"
	"github.com/gpurun/gpurun/internal/pipeline/reporter"
	"github.com/gpurun/gpurun/internal/pipeline/target"
	"github.com/gpurun/gpurun/internal/store/cache"
	"github.com/gpurun/gpurun/internal/store/history"
	"github.com/gpurun/gpurun/probe"
)

// Options configures a Session.
type Options struct {
	// Version is gpurun's version.
	Version string
	WorkDir string
	// Env is the caller's environment.
	Env        []string
	ConfigPath string
	Cache      cache.Cache
	LockDir    string
	Prober     probe.Prober

	// Targets is the user's target selection.
	Targets config.Selection
	// HasProfile is true if an invocation with the same config and environment would apply a profile.
	HasProfile bool
	// BundlePath is the bundle to run the tests from, or "" for the source in WorkDir.
	BundlePath string
	// DeviceHost is a saved probe of the host that binaries are being built for, or nil.
	DeviceHost *probe.Host
	// Plan has the planner's options. Its SlotCount is derived from MaxJobs.
	Plan plan.Options
	// MaxJobs limits the number of concurrent processes. Zero means one per CPU, and one per device.
	MaxJobs int

	// OutputPaths are the absolute paths of the files that the caller writes. They never count as test inputs.
	OutputPaths []string

	Stress reporter.Stress
	// WritesReport is true if the caller writes a JSON report, which needs the gputest.Agree values of every round.
	WritesReport bool
	// SkipsHistory prevents the run from being recorded in the history.
	SkipsHistory bool
	// LastRuns, if not nil, records each unit that runs to completion. Plan.ChangedOnly then compares a unit with that
	// record, whether or not the unit passed.
	LastRuns *LastRuns

	SlowThreshold, DeviceWaitTimeout time.Duration
	// IsLive is true if progress is displayed on a terminal.
	IsLive bool
	// PrintNotice prints a message that is not part of a run's events. It may be called from any goroutine.
	PrintNotice func(string)
	// Seed seeds -shuffle=on. If HasExplicitSeed is true, it is from the user, and also seeds gputest's random data.
	Seed            uint64
	HasExplicitSeed bool
	// dataSeed seeds gputest's random data in the first round. Opening a session sets it.
	dataSeed uint64
}

// A source provides the tests: it is a checkout or a bundle.
type source interface {
	target.Source
	ReadCatalog(context.Context, catalog.Request) (*catalog.Catalog, error)
	ListNeededSteps(context.Context, *target.Target) []config.Step
}

// A Session holds the state of one run or query. It must be closed.
type Session struct {
	Config *config.Config

	// options include the values that --failed has restored from earlier runs.
	options   Options
	startTime time.Time
	// source is whichever of checkout and bundle is not nil.
	source   source
	checkout *catalog.Checkout
	bundle   *bundle.Bundle

	// selection is nil until Plan has selected the targets.
	selection *TargetSelection

	// isRenewed is true if renew has been called, and the checkout has not been reloaded since.
	isRenewed bool

	// setup is nil until the steps have started.
	setup   *setupRun
	notices noticeRouter
	// isNestedRun is true if an enclosing run of the same project started this one.
	isNestedRun bool

	// runID identifies the run in the history.
	runID       string
	store       history.Store
	loadHistory func() history.History
	// tempDirs are the directories that Close removes.
	tempDirs        []string
	closeSupervisor func()
}

// Open reads the config and finds the project, or opens the bundle.
func Open(ctx context.Context, options Options) (*Session, error) {
	s := &Session{options: options, startTime: time.Now()}
	var err error
	if options.BundlePath != "" {
		err = s.openBundle()
	} else {
		err = s.openCheckout(ctx, true)
	}
	return s.finishOpening(err)
}

// OpenHost is like Open, but requires neither a Go toolchain nor a project.
func OpenHost(ctx context.Context, options Options) (*Session, error) {
	s := &Session{options: options, startTime: time.Now()}
	if _, err := s.finishOpening(s.openCheckout(ctx, false)); err != nil {
		return nil, err
	}
	// A foreground command receives Seed through its target's environment.
	s.options.Seed = s.options.dataSeed
	return s, nil
}

// finishOpening returns s, or closes it if err is not nil or options.Targets has an unknown name. The names are checked
// here so that the error does not wait for the probe.
func (s *Session) finishOpening(err error) (*Session, error) {
	if err == nil {
		err = s.Config.CheckSelection(s.options.Targets)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	s.notices.printNotice = s.options.PrintNotice
	s.resolveDataSeed()
	s.markEnclosingRun()
	return s, nil
}

func (s *Session) openCheckout(ctx context.Context, needsGo bool) (err error) {
	options := s.options
	checkout := &catalog.Checkout{Scanner: cgodeps.NewScanner(options.Cache.Dir)}
	checkout.GoTool, err = gocmd.FindTool(options.WorkDir, options.Env)
	if err == nil {
		checkout.Settings, err = checkout.GoTool.ReadSettings(ctx)
	}
	if err != nil && needsGo {
		return err
	}
	historyRoot := findHistoryRoot(options.WorkDir, checkout.Settings)
	goMod, _ := os.ReadFile(checkout.Settings["GOMOD"])
	if err := s.openHistory(historyRoot, cmp.Or(modfile.ModulePath(goMod), historyRoot)); err != nil {
		return err
	}
	if path := s.options.ConfigPath; path != "" {
		s.Config, err = config.Load(path, options.WorkDir)
	} else {
		s.Config, err = config.Find(options.WorkDir)
	}
	if err != nil {
		return err
	}
	checkout.Config = s.Config
	checkout.Args = s.options.Plan.Args
	checkout.Project, err = project.Find(ctx, checkout.GoTool, checkout.Settings, s.Config)
	if err != nil && needsGo {
		return err
	}
	if err != nil || checkout.Settings == nil {
		checkout.Project = project.New(options.WorkDir, s.Config)
	}
	s.checkout = checkout
	s.source = checkout
	return nil
}

// findHistoryRoot returns the directory of the Go workspace, or else of the module, or else workDir. All invocations
// below that directory share one history.
func findHistoryRoot(workDir string, settings gocmd.Settings) string {
	for _, file := range []string{settings["GOWORK"], settings["GOMOD"]} {
		if filepath.IsAbs(file) && file != os.DevNull {
			return filepath.Dir(file)
		}
	}
	return workDir
}

func (s *Session) openBundle() (err error) {
	bundleOptions := bundle.Options{Path: fsutil.JoinIfRelative(s.options.WorkDir, s.options.BundlePath)}
	if err := s.openHistory(bundleOptions.Path, bundleOptions.Path); err != nil {
		return err
	}
	bundleOptions.Args = s.options.Plan.Args
	if path := s.options.ConfigPath; path != "" {
		bundleOptions.Config, err = config.Load(path, s.options.WorkDir)
	}
	if err == nil {
		bundleOptions.Dir, err = s.newRunDir()
	}
	if err == nil {
		s.bundle, err = bundle.Open(bundleOptions)
	}
	if err != nil {
		return err
	}
	s.Config = s.bundle.Config
	s.source = s.bundle
	return nil
}

// openHistory opens the project's history store. Under --failed it also restores the options of the earlier runs.
func (s *Session) openHistory(projectPath, projectName string) (err error) {
	s.store = history.Open(s.options.Cache.Dir, projectPath, projectName)
	s.runID = rand.Text()
	s.loadHistory = sync.OnceValue(s.store.Load)
	if s.options.Plan.FailedOnly {
		s.options, err = restoreOptions(s.options, s.loadHistory().Outcomes)
	}
	return err
}

func (s *Session) newRunDir() (string, error) {
	dir, err := s.options.Cache.NewRunDir()
	if err == nil {
		s.tempDirs = append(s.tempDirs, dir)
	}
	return dir, err
}

// renew resets the session to plan a run of the changed units, without repeating the probe or go list. It is valid only
// after edits that changed no package's file list or imports. If it returns false, the caller must open a new session.
func (s *Session) renew() bool {
	s.Close()
	s.tempDirs, s.setup = nil, nil
	s.startTime = time.Now()
	s.options.Plan.ChangedOnly = true
	s.isRenewed = true
	s.runID = rand.Text()
	s.loadHistory = sync.OnceValue(s.store.Load)
	return s.checkout.InvalidateEdited(cgodeps.NewScanner(s.options.Cache.Dir))
}

// Project returns the session's project. The session must not be for a bundle.
func (s *Session) Project() *project.Project { return s.checkout.Project }

// Close runs any pending teardown, and removes the session's temporary files. s may be nil.
func (s *Session) Close() {
	if s == nil {
		return
	}
	s.closeSetupWithNotice()
	if s.closeSupervisor != nil {
		s.closeSupervisor()
	}
	if s.bundle != nil {
		s.bundle.Release()
	}
	for _, dir := range s.tempDirs {
		proc.RemoveTree(dir)
	}
}
