package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/base/atomicfile"
	"github.com/gpurun/gpurun/internal/base/bytesize"
	"github.com/gpurun/gpurun/internal/base/fsutil"
	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/device/lease"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
)

// readEnvironment applies -C, and sets the options that come from the working directory and environment variables.
func (a *app) readEnvironment(ctx context.Context) (err error) {
	options := &a.options
	if err := changeDirectory(cmp.Or(a.selection.dir, options.Plan.Args.Get("C"))); err != nil {
		return err
	}
	options.WorkDir, err = os.Getwd()
	if err != nil {
		return err
	}
	options.Env = os.Environ()
	options.Version = getVersion()
	options.PrintNotice = a.printNotice
	options.LockDir = cmp.Or(os.Getenv("GPURUN_LOCK_DIR"), lease.DefaultDir())
	cacheParentDir := findCacheParentDir(ctx)
	if cacheParentDir == "" {
		// Other users could tamper with a temporary directory that has a predictable name, so this one is removed on
		// exit.
		if cacheParentDir, err = atomicfile.MkdirTemp(""); err != nil {
			return fmt.Errorf("cannot create a temporary cache (set GPURUN_CACHE to choose a directory): %w", err)
		}
		a.tempCacheDir = cacheParentDir
	}
	// gpurun deletes files in its cache, so it uses a dedicated subdirectory of the directory that the user specifies.
	options.Cache.Dir = filepath.Join(fsutil.JoinIfRelative(options.WorkDir, cacheParentDir), "gpurun-1")
	if size := os.Getenv("GPURUN_CACHE_SIZE"); size != "" {
		options.Cache.MaxBytes, err = bytesize.Parse(size)
		if err != nil {
			return fmt.Errorf("GPURUN_CACHE_SIZE: %w", err)
		}
	}
	options.Prober.LookupEnv = os.LookupEnv
	options.Prober.Root = os.Getenv("GPURUN_SYSROOT")
	if timeout := os.Getenv("GPURUN_PROBE_TIMEOUT"); timeout != "" {
		options.Prober.Timeout, err = time.ParseDuration(timeout)
		if err != nil || options.Prober.Timeout <= 0 {
			return fmt.Errorf("GPURUN_PROBE_TIMEOUT must be a duration such as 30s, not %q", timeout)
		}
	}
	return nil
}

// findCacheParentDir returns the directory that contains the cache, or "". A container often has no writable home
// directory. The go command needs none if GOCACHE is set, so gpurun must not need one either.
func findCacheParentDir(ctx context.Context) string {
	if dir := os.Getenv("GPURUN_CACHE"); dir != "" {
		return dir
	}
	if userCacheDir, err := os.UserCacheDir(); err == nil && isWritableDir(filepath.Join(userCacheDir, "gpurun")) {
		return filepath.Join(userCacheDir, "gpurun")
	}
	if tool, err := gocmd.FindTool("", os.Environ()); err == nil {
		settings, _ := tool.ReadSettings(ctx)
		if dir := filepath.Join(settings["GOCACHE"], "gpurun"); filepath.IsAbs(dir) && isWritableDir(dir) {
			return dir
		}
	}
	return ""
}

func isWritableDir(dir string) bool {
	if os.MkdirAll(dir, 0o700) != nil {
		return false
	}
	tempDir, err := os.MkdirTemp(dir, "")
	return err == nil && os.Remove(tempDir) == nil
}

func changeDirectory(dir string) error {
	if dir == "" {
		return nil
	}
	if err := os.Chdir(dir); err != nil {
		return fmt.Errorf("-C: %w", err)
	}
	return nil
}

// readTargets sets options.Targets from --targets, GPURUN_TARGETS and the profile, in that order of precedence.
func (a *app) readTargets() error {
	flagTargets := config.Selection(splitNames(a.selection.targets))
	if len(a.selection.targets) > 0 && len(flagTargets) == 0 {
		return errors.New("--targets must name a target")
	}
	envTargets := config.Selection(config.SplitNames(os.Getenv("GPURUN_TARGETS")))
	a.options.Targets = flagTargets.Override(envTargets).Override(splitNames(a.selection.profileTargets))
	return nil
}

// splitNames returns the names in the values of a repeatable, comma-separated flag.
func splitNames(values []string) []string { return config.SplitNames(strings.Join(values, ",")) }
