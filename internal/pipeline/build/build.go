// Package build compiles the test binaries of a plan with go test -c, and sends each result as soon as it is ready.
package build

import (
	"context"
	"path/filepath"
	"slices"
	"strconv"
	"sync"

	"github.com/gpurun/gpurun/internal/base/proc"
	"github.com/gpurun/gpurun/internal/gotool/cgodeps"
	"github.com/gpurun/gpurun/internal/gotool/coverage"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/pipeline/plan"
	"github.com/gpurun/gpurun/internal/store/cache"
)

// A Supplier provides the binaries for a plan's builds. A Builder compiles them, and a bundle extracts them.
type Supplier interface {
	// Supply sends one Result per build and then returns. The capacity of results must be at least len(builds).
	Supply(ctx context.Context, builds []*plan.Build, results chan<- Result)
	// Close is called once the binaries are no longer needed. It reports whether the cache grew.
	Close() (cacheGrew bool)
}

// A Status is the outcome of a build.
type Status int

// The values of Status.
const (
	Built Status = iota
	Failed
	Canceled
)

// A Result is the result of one build.
type Result struct {
	Build  *plan.Build
	Status Status
	// BinaryPath is the path of the test binary, or "" for a package without test files.
	BinaryPath string
	// Checksum is the binary's checksum, if it was compiled from a checkout.
	Checksum cache.Checksum
	// ErrorOutput is the output of the compiler, the linker or vet for a failed build.
	ErrorOutput string
	// Failures holds the leading part of ErrorOutput, split by failed package.
	Failures []gocmd.BuildFailure
	// Coverage holds the blocks of a package that has no binary, if coverage is enabled.
	Coverage *coverage.Profile
}

// Options configures a Builder.
type Options struct {
	// Dir is the run's private directory, on the same file system as the cache.
	Dir         string
	BinaryCache *cache.BinaryCache
	Scanner     *cgodeps.Scanner
	Supervisor  *proc.Supervisor
	// MaxConcurrentCommands limits the number of concurrent go commands.
	MaxConcurrentCommands int
	// OnWarning receives the go command's output for builds that succeeded. It may be called from any goroutine.
	OnWarning func(target, text string)
}

// A Builder is the Supplier for a checkout.
type Builder struct {
	options  Options
	binaries []*binary
	// commandCount numbers the commands of all calls of Supply.
	commandCount int
}

// New returns a Builder.
func New(options Options) *Builder { return &Builder{options: options} }

// Supply implements Supplier.
func (b *Builder) Supply(ctx context.Context, builds []*plan.Build, results chan<- Result) {
	var waitGroup sync.WaitGroup
	defer waitGroup.Wait()
	// A go command uses all cores while it compiles but only one while it loads packages, so up to 4 run concurrently.
	semaphore := make(chan struct{}, min(4, b.options.MaxConcurrentCommands))
	for i, buildBatch := range groupIntoBatches(builds) {
		dir := filepath.Join(b.options.Dir, "build"+strconv.Itoa(b.commandCount))
		c := &command{options: b.options, batch: buildBatch, dir: dir}
		b.commandCount++
		c.prepare()
		b.binaries = append(b.binaries, c.binaries...)
		hasCacheMiss := slices.ContainsFunc(c.binaries, func(bin *binary) bool {
			return !b.options.BinaryCache.Has(bin.cacheKey)
		})

		firstResult := make(chan struct{})
		signalFirstResult := sync.OnceFunc(func() { close(firstResult) })
		c.sendResult = func(result Result) {
			results <- result
			signalFirstResult()
		}
		semaphore <- struct{}{}
		waitGroup.Go(func() {
			c.run(ctx)
			<-semaphore
		})
		if i == 0 && hasCacheMiss {
			// If go's build cache is also empty, a concurrent command would compile the same dependencies again.
			<-firstResult
		}
	}
}

// Close implements Supplier. It moves the binaries back into the cache.
func (b *Builder) Close() (cacheGrew bool) {
	for _, bin := range b.binaries {
		if bin.isCacheable() {
			b.options.BinaryCache.Store(bin.cacheKey, bin.path, bin.checksum)
			cacheGrew = cacheGrew || bin.wasLinked
		}
	}
	return cacheGrew
}
