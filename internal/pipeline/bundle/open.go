package bundle

import (
	"archive/zip"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"runtime"

	"github.com/gpurun/gpurun/internal/base/bytesize"
	"github.com/gpurun/gpurun/internal/base/parallel"
	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
)

const (
	maxManifestBytes = 1 << 30
	maxUnpackedBytes = 256 << 30
)

// A Bundle is an open bundle file.
type Bundle struct {
	// Config is Options.Config if that is set, and otherwise the config with which the bundle was built.
	Config *config.Config

	path     string
	archive  *zip.ReadCloser
	manifest manifest
	// dir is the extraction directory.
	dir string
	// args is the command line of the run.
	args gocmd.Args
	// extractions has the result of extracting each binary by entry name, and that of ExtractFiles under "".
	extractions parallel.Memo[string, error]
}

// Options configures Open.
type Options struct {
	Path string
	// Dir is an empty directory into which the bundle is extracted.
	Dir  string
	Args gocmd.Args
	// Config replaces the bundle's config, if it is not nil.
	Config *config.Config
}

// Open reads the manifest of the bundle at o.Path, and rejects a bundle that cannot be run safely on this host.
func Open(o Options) (*Bundle, error) {
	archive, err := zip.OpenReader(o.Path)
	if errors.Is(err, zip.ErrFormat) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, fmt.Errorf("%s is truncated, or is not a bundle from gpurun build -o", o.Path)
	}
	// validateEntries reports an insecure path with a more specific message.
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return nil, fmt.Errorf("reading the bundle: %w", err)
	}
	b := &Bundle{Config: o.Config, path: o.Path, archive: archive, dir: o.Dir, args: o.Args}
	if err := b.readManifest(); err != nil {
		return nil, errors.Join(fmt.Errorf("%s %w", o.Path, err), archive.Close())
	}
	if b.Config == nil {
		m := b.manifest
		b.Config, err = config.Parse(m.ConfigName, b.resolvePath(m.ConfigDir), []byte(m.ConfigText))
	}
	if err != nil {
		return nil, errors.Join(err, archive.Close())
	}
	return b, nil
}

// ListModulePaths returns the paths of the project's modules, or nil if the manifest predates that field.
func (b *Bundle) ListModulePaths() []string { return b.manifest.ModulePaths }

// Release closes the bundle file. It does not remove the extracted files.
func (b *Bundle) Release() { _ = b.archive.Close() }

// readManifest decodes and validates the manifest. The caller prefixes its errors with the bundle's path.
func (b *Bundle) readManifest() error {
	if err := b.validateEntries(); err != nil {
		return err
	}
	file, err := b.archive.Open(manifestName)
	if err != nil {
		return errors.New("is not a bundle from gpurun build -o")
	}
	text, err := io.ReadAll(io.LimitReader(file, maxManifestBytes))
	err = cmp.Or(err, file.Close(), json.Unmarshal(text, &b.manifest))
	switch m := b.manifest; {
	case m.Schema > schemaVersion:
		return fmt.Errorf("has schema %d, and this gpurun reads up to %d; upgrade gpurun", m.Schema, schemaVersion)
	case err != nil:
		return fmt.Errorf("is corrupt: %w", err)
	case m.Schema < 1 || len(m.Targets) == 0:
		return errors.New("is corrupt: the manifest has no schema or no targets")
	}
	return b.manifest.validate()
}

func (b *Bundle) validateEntries() error {
	var totalBytes uint64
	for _, entry := range b.archive.File {
		if !isLocalPath(entry.Name) || !entry.Mode().IsRegular() && !entry.Mode().IsDir() {
			return fmt.Errorf("is invalid: entry %q is a link, or a path outside the extraction directory", entry.Name)
		}
		totalBytes += min(entry.UncompressedSize64, maxUnpackedBytes+1)
		if totalBytes > maxUnpackedBytes {
			return fmt.Errorf("is invalid: its uncompressed size exceeds %s", bytesize.Format(maxUnpackedBytes))
		}
	}
	return nil
}

func (m manifest) validate() error {
	paths := []string{m.ConfigDir, m.WorkDir}
	for _, t := range m.Targets {
		if t.OS != runtime.GOOS || t.Arch != runtime.GOARCH {
			return fmt.Errorf("is built for %s/%s, and this host is %s/%s", t.OS, t.Arch, runtime.GOOS, runtime.GOARCH)
		}
		paths = append(paths, m.listSetupPaths(t)...)
		for _, pkg := range t.Packages {
			if pkg.Path == "" {
				return errors.New("is corrupt: a package in the manifest has no import path")
			}
			paths = append(paths, pkg.Dir, formatBinaryEntryName(pkg.Path, pkg.BinaryKey))
		}
	}
	for _, name := range paths {
		if !isLocalPath(name) {
			return fmt.Errorf("is invalid: manifest path %q is outside the extraction directory", name)
		}
	}
	return nil
}

func isLocalPath(name string) bool {
	return filepath.IsLocal(filepath.FromSlash(name))
}

// resolvePath returns the extracted location of the manifest directory name.
func (b *Bundle) resolvePath(name string) string {
	return filepath.Join(b.dir, "files", filepath.FromSlash(name))
}
