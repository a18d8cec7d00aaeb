package bundle

import (
	"archive/zip"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/gpurun/gpurun/internal/base/digest"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/config/expr"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/pipeline/build"
	"github.com/gpurun/gpurun/internal/pipeline/catalog"
	"github.com/gpurun/gpurun/internal/pipeline/project"
	"github.com/gpurun/gpurun/internal/pipeline/setup"
	"github.com/gpurun/gpurun/internal/pipeline/target"
)

// Contents holds the inputs of Write.
type Contents struct {
	// Version is gpurun's version.
	Version  string
	Checkout *catalog.Checkout
	Catalog  *catalog.Catalog
	// Targets lists the targets that were built. It must not be empty.
	Targets      []*target.Target
	BuildResults []build.Result
	// SetupResults are those of the setup steps. GetOutputContentPath returns a file with the content of an output.
	SetupResults         []setup.Result
	GetOutputContentPath func(setup.File) string
}

// Write writes a bundle of c to w.
func Write(ctx context.Context, w io.Writer, c Contents) error {
	files, err := c.collectFiles()
	if err != nil {
		return err
	}
	archive := zip.NewWriter(w)
	entry, err := archive.Create(manifestName)
	if err == nil {
		err = json.NewEncoder(entry).Encode(c.buildManifest())
	}
	if err == nil {
		err = c.writeCoverage(archive)
	}
	if err == nil {
		err = writeFiles(ctx, archive, files)
	}
	return cmp.Or(err, archive.Close())
}

// getArchivePath returns dir relative to the project root, or _imports/IMPORT_PATH if dir is outside the project.
func (c Contents) getArchivePath(dir, importPath string) string {
	if relativePath, err := filepath.Rel(c.Checkout.Project.Root, dir); err == nil && filepath.IsLocal(relativePath) {
		return filepath.ToSlash(relativePath)
	}
	return path.Join("_imports", importPath)
}

// A fileSet maps archive entry names to paths on disk.
type fileSet map[string]string

// addTree adds the file or directory root under name. It follows symbolic links, because their targets do not exist on
// the host that runs the bundle.
func (f fileSet) addTree(root, name string) error {
	return project.WalkFiles(root, func(file string, _ fs.FileInfo) {
		f[path.Join("files", name, filepath.ToSlash(strings.TrimPrefix(file, root)))] = file
	})
}

func (c Contents) collectFiles() (fileSet, error) {
	files := fileSet{}
	// A test may read any testdata directory of its module, and a package may be outside the project.
	trees := map[string]string{}
	for _, dir := range c.Checkout.Project.Tree().TestdataDirs {
		trees[dir] = c.getArchivePath(dir, "")
	}
	for _, result := range c.BuildResults {
		if pkg := result.Build.Package; result.BinaryPath != "" {
			files[formatBinaryEntryName(pkg.Path, pkg.BinaryKey)] = result.BinaryPath
			trees[filepath.Join(pkg.Dir, "testdata")] = path.Join(c.getArchivePath(pkg.Dir, pkg.Path), "testdata")
		}
	}
	cfg := c.Checkout.Config
	for _, pattern := range cfg.BundleFiles {
		matches, _ := fs.Glob(os.DirFS(cfg.Dir), path.Clean(filepath.ToSlash(pattern)))
		if len(matches) == 0 {
			return nil, fmt.Errorf("%s: bundle_files: %s matches nothing in the config's directory", cfg.Path, pattern)
		}
		for _, match := range matches {
			trees[filepath.Join(cfg.Dir, match)] = path.Join(c.getArchivePath(cfg.Dir, ""), match)
		}
	}
	for root, name := range trees {
		if err := files.addTree(root, name); err != nil {
			return nil, err
		}
	}
	return files, c.addSetupFiles(files)
}

func (c Contents) writeCoverage(archive *zip.Writer) error {
	isWritten := map[string]bool{}
	for _, result := range c.BuildResults {
		name := formatCoverEntryName(result.Build.Package.CodeDigest)
		if result.Coverage == nil || !result.Build.Target.Args.IsCoverageEnabled() || isWritten[name] {
			continue
		}
		isWritten[name] = true
		entry, err := archive.Create(name)
		if err == nil {
			err = result.Coverage.Write(entry)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c Contents) buildManifest() manifest {
	cfg := c.Checkout.Config
	inheritedFlags, _ := gocmd.ParseGOFLAGS(c.Checkout.Settings["GOFLAGS"])
	// Of GOFLAGS, only the flags that affect how a binary runs are relevant on the host that runs the bundle.
	flags := inheritedFlags.WithOnlyFlags("race", "msan", "asan", "cover", "covermode", "coverpkg").
		Append(c.Checkout.Args)
	m := manifest{
		Schema: schemaVersion, Version: c.Version, GoSettings: gocmd.Settings{},
		GoFlags:    flags.WithoutFlags("ldflags", "C", "o").FormatFlags(),
		ConfigName: filepath.Base(cmp.Or(cfg.Path, config.FileName)), ConfigDir: c.getArchivePath(cfg.Dir, ""),
		ConfigText: cfg.Text, WorkDir: c.getArchivePath(c.Checkout.Project.WorkDir, ""),
		ModuleVersions: map[string]string{}, Revision: c.computeRevision(),
		IsAutomatic: c.Targets[0].IsInAutomaticRun(),
	}
	for _, module := range c.Checkout.Project.Modules {
		m.ModulePaths = append(m.ModulePaths, module.Path)
	}
	for _, name := range []string{"GOVERSION", "GOOS", "GOARCH", "GOEXE"} {
		m.GoSettings[name] = c.Targets[0].GoSettings[name]
	}
	for _, source := range c.Catalog.Sources {
		entry := sourceEntry{Path: source.Path, Dir: c.getArchivePath(source.Dir, source.Path), Tests: source.Tests}
		m.Sources = append(m.Sources, entry)
	}
	for _, t := range c.Targets {
		packages := c.Catalog.Packages[t.Name]
		m.Targets = append(m.Targets, targetEntry{
			Name: t.Name, OS: t.GoSettings["GOOS"], Arch: t.GoSettings["GOARCH"], Tags: t.Tags,
			DeviceTags: t.DeviceTags, Evidence: t.Evidence, IsOptional: t.IsOptional,
			Packages: lists.Map(packages, c.encodePackage), SetupOutputs: c.mapSetupOutputs(t.Name),
		})
		m.UnbuiltTests = append(m.UnbuiltTests, c.Catalog.UnbuiltTests[t.Name]...)
		m.addModules("", t.DynamicCapabilities)
		for _, pkg := range packages {
			m.addModules(pkg.Path, pkg.DynamicCapabilities)
		}
	}
	return m
}

// computeRevision returns a digest of the catalog's revision and of the external headers and libraries that the
// binaries were built from.
func (c Contents) computeRevision() string {
	parts := []string{c.Catalog.Revision}
	for _, t := range c.Targets {
		for _, pkg := range c.Catalog.Packages[t.Name] {
			parts = append(parts, pkg.BuildSpec.NativeInputs.ComputeDigest())
		}
	}
	for _, result := range c.SetupResults {
		parts = append(parts, digest.HashValue(result.OutputFiles))
	}
	return digest.HashStrings(parts...)
}

// addModules stores the Go module versions in capabilities, which a host without the source cannot look up.
func (m manifest) addModules(importPath string, capabilities expr.Capabilities) {
	for name, version := range capabilities {
		if module, isModule := strings.CutPrefix(name, "module."); isModule {
			m.ModuleVersions[formatModuleKey(importPath, module)] = version
		}
	}
}

func (c Contents) encodePackage(pkg *catalog.Package) packageEntry {
	return packageEntry{
		Path: pkg.Path, Dir: c.getArchivePath(pkg.Dir, pkg.Path), Tests: pkg.Tests, FileDirectives: pkg.FileDirectives,
		HasTestFiles: pkg.HasTestFiles, HasTestMain: pkg.HasTestMain, UsesSeed: pkg.UsesSeed,
		MayCallAgree: pkg.MayCallAgree, Backends: pkg.Backends, UnlinkableReason: pkg.UnlinkableReason,
		IsTargetIndependent: pkg.IsTargetIndependent, IgnoresTargetName: pkg.IgnoresTargetName,
		CodeDigest: pkg.CodeDigest, BinaryKey: pkg.BinaryKey, ContentDigest: pkg.ContentDigest,
		SetupSteps: pkg.SetupSteps,
	}
}
