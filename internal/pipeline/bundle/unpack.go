package bundle

import (
	"archive/zip"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/gpurun/gpurun/internal/base/parallel"
	"github.com/gpurun/gpurun/internal/gotool/coverage"
	"github.com/gpurun/gpurun/internal/pipeline/build"
	"github.com/gpurun/gpurun/internal/pipeline/plan"
)

// Supply implements build.Supplier by extracting the binaries and the data files.
func (b *Bundle) Supply(ctx context.Context, builds []*plan.Build, results chan<- build.Result) {
	filesErr := b.ExtractFiles(ctx)
	_ = parallel.ForEach(builds, func(requestedBuild *plan.Build) error {
		result := build.Result{Build: requestedBuild}
		err := cmp.Or(ctx.Err(), filesErr)
		if err == nil {
			result, err = b.unpackBuild(requestedBuild)
		}
		switch {
		case ctx.Err() != nil:
			result.Status = build.Canceled
		case errors.Is(err, fs.ErrNotExist):
			result.Status = build.Failed
			result.ErrorOutput = "this package is not in the bundle: on the build host, a requirement was unmet, " +
				"or its build failed under allow_failure\n"
		case err != nil:
			result.Status = build.Failed
			result.ErrorOutput = fmt.Sprintf("unpacking %s: %v\n", b.path, err)
		}
		results <- result
		return nil
	})
}

// Close implements build.Supplier. A bundle's binaries are not cached.
func (b *Bundle) Close() (cacheGrew bool) { return false }

func (b *Bundle) unpackBuild(requestedBuild *plan.Build) (build.Result, error) {
	pkg := requestedBuild.Package
	result := build.Result{Build: requestedBuild}
	if requestedBuild.IsCoverageBaseline || !pkg.HasTestFiles {
		// A bundle that was built without -cover has no coverage entry.
		text, err := fs.ReadFile(b.archive, formatCoverEntryName(pkg.CodeDigest))
		result.Coverage = coverage.Parse(text)
		if !requestedBuild.IsCoverageBaseline {
			return result, nil
		}
		return result, err
	}
	entryName := formatBinaryEntryName(pkg.Path, pkg.BinaryKey)
	result.BinaryPath = filepath.Join(b.dir, filepath.FromSlash(entryName)+b.manifest.GoSettings["GOEXE"])
	return result, b.extractions.Get(entryName, func() error {
		reader, err := b.archive.Open(entryName)
		if err != nil {
			return err
		}
		return cmp.Or(os.MkdirAll(pkg.Dir, 0o755), extractFile(reader, result.BinaryPath, 0o755), reader.Close())
	})
}

func (b *Bundle) unpackFile(entry *zip.File) error {
	destination := filepath.Join(b.dir, filepath.FromSlash(entry.Name))
	if entry.Mode().IsDir() {
		return os.MkdirAll(destination, 0o755)
	}
	reader, err := entry.Open()
	if err != nil {
		return err
	}
	return cmp.Or(extractFile(reader, destination, entry.Mode().Perm()|0o600), reader.Close())
}

func extractFile(reader io.Reader, destination string, mode fs.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(destination), 0o755); err != nil {
		return err
	}
	// If a process forks while a binary is open for writing, executing that binary fails with ETXTBSY.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	file, err := os.OpenFile(destination, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, reader)
	return cmp.Or(err, file.Close())
}
