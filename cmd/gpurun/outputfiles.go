package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/atomicfile"
	"github.com/gpurun/gpurun/internal/base/fsutil"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/proc"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/pipeline/target"
	"github.com/gpurun/gpurun/internal/store/cache"
	"github.com/gpurun/gpurun/runner"
)

// This file validates a command's output files, and removes their previous versions. A previous version must not
// outlive a killed run, or it would be read as that run's result; but a rejected command must change no file. So the
// previous version is renamed to a backup before planning, and is later deleted or restored.

// An outputFile is an output path specified by a flag.
type outputFile struct {
	flag, path string
	format     *outputFormat
}

// outputFlagFormats lists the gpurun output flags of all commands.
var outputFlagFormats = []struct {
	name   string
	format *outputFormat
}{
	{"report", reportFormat}, {"junitfile", junitFormat}, {"jsonfile", eventsFormat}, {"html", htmlFormat},
	{"output", bundleFormat},
}

// listGpurunOutputs returns the output files specified by gpurun flags.
func (a *app) listGpurunOutputs() []outputFile {
	var files []outputFile
	for _, flagFormat := range outputFlagFormats {
		if flag := a.command.Flags().Lookup(flagFormat.name); flag != nil && flag.Value.String() != "" {
			files = append(files, outputFile{
				flag: "--" + flagFormat.name, path: flag.Value.String(), format: flagFormat.format,
			})
		}
	}
	return files
}

// listProfiles returns the profile files specified by the go test flags in args.
func (a *app) listProfiles(args gocmd.Args) []outputFile {
	var files []outputFile
	addProfile := func(flag string, format *outputFormat) {
		if name := args.Get(flag); name != "" {
			path := args.ResolveOutputPath(a.options.WorkDir, name)
			files = append(files, outputFile{flag: "-" + flag, path: path, format: format})
		}
	}
	addProfile("coverprofile", coverageFormat)
	for _, flag := range gocmd.ProfileFlags {
		addProfile(flag, profileFormat)
	}
	return files
}

// listTargetProfiles is like listProfiles for each active target. A target's flags include those from GOFLAGS and the
// config.
func (a *app) listTargetProfiles(targets []*target.Target) []outputFile {
	var files []outputFile
	for _, t := range target.FilterActive(targets) {
		files = append(files, a.listProfiles(t.Args)...)
	}
	return lists.RemoveDuplicates(files)
}

// checkOutputs returns an error if any of files cannot or must not be written. It modifies no file. inputs are files
// that the command reads, in addition to those specified by flags.
func (a *app) checkOutputs(files []outputFile, inputs ...string) error {
	options := a.options
	inputs = append(inputs, options.BundlePath, options.ConfigPath, a.selection.timingsPath,
		options.Plan.Args.Get("overlay"))
	var resolvedPaths []string
	for _, file := range files {
		resolvedPath, err := file.check(inputs)
		overlapsOutput := func(otherPath string) bool {
			return fsutil.IsWithin(otherPath, resolvedPath) || fsutil.IsWithin(resolvedPath, otherPath)
		}
		switch {
		case err != nil:
			return fmt.Errorf("%s %s cannot be written: %w", file.flag, file.path, err)
		case resolvedPath == "":
		case slices.ContainsFunc(resolvedPaths, overlapsOutput):
			return fmt.Errorf("%s is named for two different outputs", file.path)
		default:
			resolvedPaths = append(resolvedPaths, resolvedPath)
		}
	}
	return nil
}

// check returns the file's absolute path without symbolic links, or "" if it is a stream, which outputs may share.
func (f outputFile) check(inputs []string) (resolvedPath string, err error) {
	switch {
	case f.path == "-":
		return "", errors.New("standard output is /dev/stdout")
	case strings.HasPrefix(f.path, "-"), filepath.Base(f.path) == "...":
		return "", errors.New("it is a flag or a package pattern, so the flag's value seems to be missing")
	}
	if err := atomicfile.CheckWritable(f.path); err != nil || atomicfile.IsStream(f.path) {
		return "", err
	}
	if resolvedPath, err = resolveOutputPath(f.path); err != nil {
		return "", err
	}
	if hasSourceName(f.path) {
		// A symbolic link with a source file name is also a source file.
		return "", errSourceName
	}
	return resolvedPath, f.format.checkReplaceable(resolvedPath, f.matchesAnyPath(inputs))
}

func resolveOutputPath(path string) (string, error) {
	resolvedPath, err := atomicfile.ResolvePath(path)
	if err != nil {
		return "", err
	}
	workDir, err := os.Getwd()
	return fsutil.JoinIfRelative(fsutil.ResolveSymlinks(workDir), resolvedPath), err
}

func (f outputFile) matchesAnyPath(paths []string) bool {
	info, err := os.Stat(f.path)
	return err == nil && slices.ContainsFunc(paths, func(path string) bool {
		otherInfo, err := os.Stat(path)
		return err == nil && os.SameFile(info, otherInfo)
	})
}

// previousOutputs holds the previous versions of the output files until the command is accepted or rejected.
type previousOutputs struct {
	backups []*atomicfile.Backup
	// dirs are the directories of the output files. journalDir is the cache journal that lists them, or "".
	dirs       []string
	journalDir string
}

// reserveOutputs validates files, and moves their previous versions to backups, except for those that are also in
// inputs.
func (a *app) reserveOutputs(files []outputFile, inputs ...string) error {
	if err := a.checkOutputs(files, inputs...); err != nil {
		return err
	}
	// A profile is written by a test binary, as under go test, and may be the input of -pgo.
	files = lists.Filter(files, func(file outputFile) bool {
		return file.format != profileFormat && !atomicfile.IsStream(file.path)
	})
	a.previousOutputs.recordDirs(a.options.Cache, files)
	for _, file := range files {
		if file.matchesAnyPath(inputs) {
			continue
		}
		backup, err := atomicfile.MoveToBackup(file.path)
		if err != nil {
			return fmt.Errorf("%s %s cannot be replaced: %w", file.flag, file.path, err)
		}
		if backup != nil {
			a.previousOutputs.backups = append(a.previousOutputs.backups, backup)
		}
	}
	return nil
}

// acceptPlan reserves all the outputs of a run that is about to start, and deletes their previous versions.
func (a *app) acceptPlan(planned *runner.PlannedRun) error {
	profiles := a.listTargetProfiles(planned.Plan.Targets)
	if len(profiles) == 0 {
		profiles = a.listProfiles(planned.GoFlags)
	}
	files := append(a.listGpurunOutputs(), profiles...)
	// An -outputdir in GOFLAGS or the config changes the profile paths that were derived from the command line.
	if err := cmp.Or(a.previousOutputs.restoreExcept(files), a.reserveOutputs(files)); err != nil {
		return err
	}
	a.previousOutputs.discard()
	return nil
}

// recordDirs journals the directories of files, so that a later run can remove the temporary files of a killed run.
func (p *previousOutputs) recordDirs(c cache.Cache, files []outputFile) {
	recordedCount := len(p.dirs)
	for _, file := range files {
		if resolvedPath, err := resolveOutputPath(file.path); err == nil {
			p.dirs = lists.RemoveDuplicates(append(p.dirs, filepath.Dir(resolvedPath)))
		}
	}
	if len(p.dirs) > recordedCount {
		defer proc.RemoveTree(p.journalDir)
		p.journalDir = c.WriteJournal(cache.Journal{OutputDirs: p.dirs})
	}
}

// discard deletes the backups, and the temporary files of killed runs in p.dirs.
func (p *previousOutputs) discard() {
	for _, backup := range p.backups {
		backup.Discard()
	}
	p.backups = nil
	cache.RemoveAbandonedIn(p.dirs...)
}

// restoreExcept restores every backup whose path is not in files.
func (p *previousOutputs) restoreExcept(files []outputFile) (err error) {
	p.backups = slices.DeleteFunc(p.backups, func(backup *atomicfile.Backup) bool {
		isOutput := slices.ContainsFunc(files, func(file outputFile) bool {
			resolvedPath, _ := atomicfile.ResolvePath(file.path)
			return resolvedPath == backup.Path()
		})
		if !isOutput {
			err = errors.Join(err, backup.Restore())
		}
		return !isOutput
	})
	return err
}

// close restores the remaining backups if isRejected is true, and otherwise deletes them.
func (p *previousOutputs) close(isRejected bool) error {
	defer proc.RemoveTree(p.journalDir)
	if isRejected {
		return p.restoreExcept(nil)
	}
	p.discard()
	return nil
}
