package build

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/base/environ"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/parallel"
	"github.com/gpurun/gpurun/internal/base/proc"
	"github.com/gpurun/gpurun/internal/base/textfmt"
	"github.com/gpurun/gpurun/internal/gotool/cgodeps"
	"github.com/gpurun/gpurun/internal/gotool/coverage"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/pipeline/plan"
)

// A command is the go command that builds one batch.
type command struct {
	options    Options
	batch      *batch
	dir        string
	sendResult func(Result)

	// toolchain is the same for every build of the batch.
	toolchain cgodeps.Toolchain
	binaries  []*binary
	// pendingBuilds lists the builds whose Result has not been sent.
	pendingBuilds []*plan.Build
}

func (c *command) prepare() {
	c.toolchain = c.batch.builds[0].Package.BuildSpec.Toolchain
	c.pendingBuilds = slices.Clone(c.batch.builds)
	for _, build := range c.batch.builds {
		if c.batch.key.mode == modeCompileTests && build.Package.HasTestFiles {
			name := build.Package.BuildSpec.ListedPackage.BinaryName() + c.toolchain.Settings["GOEXE"]
			c.binaries = append(c.binaries, &binary{
				build: build, cacheKey: computeCacheKey(build), path: filepath.Join(c.dir, name),
			})
		}
	}
}

func (c *command) run(ctx context.Context) {
	if ctx.Err() != nil {
		c.finishPendingBuilds(Canceled, "")
		return
	}
	var output bytes.Buffer
	process, err := c.start(ctx, &output)
	if err != nil {
		c.finishPendingBuilds(Failed, err.Error())
		return
	}
	c.waitForExit(ctx, process)
	for _, build := range c.batch.builds {
		if !c.options.Scanner.VerifyUnchanged(build.Package.BuildSpec.NativeInputs) {
			c.markStale(build)
		}
	}
	if ctx.Err() != nil {
		c.finishPendingBuilds(Canceled, "")
		return
	}
	c.sendReadyBinaries()
	c.sendRemainingResults(gocmd.ParseBuildOutput(output.Bytes()), process.ExitStatus())
}

func (c *command) markStale(build *plan.Build) {
	for _, bin := range c.binaries {
		bin.isStale = bin.isStale || bin.build == build
	}
}

func (c *command) finishPendingBuilds(status Status, errorOutput string) {
	for _, build := range c.pendingBuilds {
		c.sendResult(Result{Build: build, Status: status, ErrorOutput: errorOutput})
	}
}

func (c *command) start(ctx context.Context, output *bytes.Buffer) (*proc.Process, error) {
	// Chmod clears an inherited setgid bit, under which go would copy binaries into the directory instead of renaming
	// them.
	if err := cmp.Or(os.Mkdir(c.dir, 0o700), os.Chmod(c.dir, 0o700)); err != nil {
		return nil, err
	}
	args, err := c.prepareArgs(ctx)
	if err != nil {
		return nil, err
	}
	_ = parallel.ForEach(c.binaries, func(bin *binary) error {
		bin.restoreFromCache(c.options.BinaryCache)
		return nil
	})
	return c.options.Supervisor.Start(proc.Command{
		Args: args, Dir: c.toolchain.Go.Dir, Env: c.buildEnvironment(),
	}, output)
}

func (c *command) prepareArgs(ctx context.Context) ([]string, error) {
	flags := c.toolchain.Args
	args := []string{c.toolchain.Go.Path, "test", "-json"}
	if c.batch.key.hasNativeInputs {
		args = append(args, c.listNativeFlags(ctx)...)
	} else {
		args = append(args, flags.FormatBuildFlags(c.toolchain.Tags)...)
	}
	if jobCount := flags.GetInt("p", 0); jobCount > 0 {
		// A large -p is intended for tests that wait on a device. Running more compilers than cores only slows the
		// build.
		args = append(args, fmt.Sprint("-p=", min(jobCount, runtime.NumCPU())))
	}
	if c.batch.key.mode == modeCompileTests {
		args = append(args, "-c", "-o", c.dir+string(filepath.Separator))
	} else if flags.IsCoverageEnabled() {
		args = append(args, "-coverprofile="+c.getCoverProfilePath())
	}
	if c.batch.key.mode == modeBaseline {
		baselineArgs, err := c.prepareBaselineArgs()
		if err != nil {
			return nil, err
		}
		args = append(args, baselineArgs...)
	}
	for _, build := range c.batch.builds {
		args = append(args, c.listPatterns(build)...)
	}
	return args, nil
}

// listNativeFlags returns the build flags, plus the flags that force recompilation of a package whose headers changed,
// and the object file that disables buffering of C's stdout.
func (c *command) listNativeFlags(ctx context.Context) []string {
	var objects []string
	if c.batch.key.usesCgo {
		if object := c.options.Scanner.BuildUnbufferObject(ctx, c.toolchain); object != "" {
			objects = append(objects, object)
		}
	}
	flags := c.toolchain.Args.FormatBuildFlags(c.toolchain.Tags, objects...)
	hasRecompileFlags := map[string]bool{}
	for _, build := range c.batch.builds {
		for _, entry := range build.Package.BuildSpec.NativeInputs.PackageDigests {
			if !hasRecompileFlags[entry.Package.Path()] {
				recompileFlags := c.toolchain.Args.FormatRecompileFlags(entry.Package, c.toolchain.Go.Dir, entry.Digest)
				flags = append(flags, recompileFlags...)
				hasRecompileFlags[entry.Package.Path()] = true
			}
		}
	}
	return append(flags, gocmd.RecompileFlagsTerminator...)
}

func (c *command) getCoverProfilePath() string { return filepath.Join(c.dir, "cover.out") }

// listPatterns returns the go command's arguments for the package of build: its import path, unless it is outside any
// module.
func (c *command) listPatterns(build *plan.Build) []string {
	pkg := build.Package
	switch {
	case pkg.Path == "command-line-arguments":
		return pkg.BuildSpec.Query.Patterns
	case strings.HasPrefix(pkg.Path, "_/"):
		return []string{gocmd.FormatLocalPattern(c.toolchain.Go.Dir, pkg.Dir)}
	}
	return []string{pkg.Path}
}

func (c *command) buildEnvironment() []string {
	env := environ.Parse(c.toolchain.Go.BuildEnvironment())
	// A higher GOGC speeds up linking. It is applied only to programs small enough that the extra memory is acceptable.
	const maxImportCount = 400
	isLarge := func(build *plan.Build) bool { return len(build.Package.BuildSpec.Dependencies) > maxImportCount }
	if env["GOGC"] == "" && env["GOMEMLIMIT"] == "" && !slices.ContainsFunc(c.batch.builds, isLarge) {
		env["GOGC"] = "600"
	}
	if !c.toolchain.Args.GetBool("work") {
		env["GOTMPDIR"] = c.options.Dir
	}
	return env.ListEntries()
}

// installsByRename reports whether a binary is complete as soon as it exists. The go command renames it from its
// temporary directory, except on Windows, across file systems, and from within GOCACHE.
func (c *command) installsByRename() bool {
	isUnderGoCache := strings.HasPrefix(c.options.Dir, filepath.Clean(c.toolchain.Settings["GOCACHE"]))
	return runtime.GOOS != "windows" && !c.toolchain.Args.GetBool("work") && !isUnderGoCache
}

// waitForExit waits for process to exit, and meanwhile sends the Result of each binary that becomes ready.
func (c *command) waitForExit(ctx context.Context, process *proc.Process) {
	var pollTicks <-chan time.Time
	if c.installsByRename() {
		ticker := time.NewTicker(3*time.Millisecond + time.Duration(len(c.binaries))*50*time.Microsecond)
		defer ticker.Stop()
		pollTicks = ticker.C
	}
	cancelSignal := ctx.Done()
	for {
		select {
		case <-pollTicks:
			c.sendReadyBinaries()
		case <-cancelSignal:
			cancelSignal = nil
			process.Interrupt()
		case <-process.Done():
			return
		}
	}
}

func (c *command) sendReadyBinaries() {
	for _, bin := range c.binaries {
		if !bin.isSent && bin.checkReady(!c.installsByRename()) {
			bin.isSent = true
			c.pendingBuilds = slices.DeleteFunc(c.pendingBuilds, func(build *plan.Build) bool {
				return build == bin.build
			})
			c.sendResult(Result{Build: bin.build, BinaryPath: bin.path, Checksum: bin.checksum})
		}
	}
}

// sendRemainingResults sends a Result for each build that produced no binary. Only a build that needs no binary can
// succeed.
func (c *command) sendRemainingResults(output gocmd.BuildOutput, exit proc.ExitStatus) {
	warnings := output.FormatWarnings()
	profile := coverage.Read(c.getCoverProfilePath())
	for _, build := range c.pendingBuilds {
		pkg := build.Package
		packageStatus := output.FinalActions[pkg.Path]
		needsBinary := c.batch.key.mode == modeCompileTests && pkg.HasTestFiles
		if !needsBinary && packageStatus != "fail" && (packageStatus != "" || exit.Code == 0) {
			result := Result{Build: build, Coverage: profile}
			if c.toolchain.Args.Get("coverpkg") == "" {
				result.Coverage = profile.FilterByPackage(pkg.Path)
			}
			c.sendResult(result)
			continue
		}
		importPaths := lists.Map(pkg.BuildSpec.Dependencies, func(p *gocmd.Package) string { return p.ImportPath })
		isDependency := func(path string) bool { return slices.Contains(importPaths, path) }
		failures := output.ListFailures(pkg.Path, isDependency)
		errorOutput := joinFailureText(failures)
		if errorOutput == "" {
			// The go command attributed no failure to a dependency of this package, so any of its output may be the
			// cause.
			failures = output.ListFailures(pkg.Path, func(string) bool { return true })
			errorOutput = joinFailureText(failures) + output.FormatWarnings()
			warnings = ""
		}
		errorOutput = cmp.Or(errorOutput, "go test -c: "+exit.String())
		errorOutput += pkg.BuildSpec.ExplainBuildFailure(build.Target)
		c.sendResult(Result{Build: build, Status: Failed, ErrorOutput: errorOutput, Failures: failures})
	}
	if !c.toolchain.Args.GetBool("x") {
		warnings = textfmt.TruncateMiddle(warnings, 2000)
	}
	if warnings != "" && c.batch.key.mode != modeBaseline {
		c.options.OnWarning(c.batch.key.target, warnings)
	}
}

func joinFailureText(failures []gocmd.BuildFailure) string {
	return strings.Join(lists.Map(failures, func(failure gocmd.BuildFailure) string { return failure.Text }), "")
}
