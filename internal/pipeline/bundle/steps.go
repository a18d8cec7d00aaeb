package bundle

// This file stores the outputs of setup steps. Their content is under setup/, named by its digest, because two targets
// can need different content at one path.

import (
	"archive/zip"
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/parallel"
	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/pipeline/setup"
	"github.com/gpurun/gpurun/internal/pipeline/target"
)

const setupDir = "setup"

// addSetupFiles adds the outputs of the steps that have any, and the inputs of the others, which run with the bundle.
func (c Contents) addSetupFiles(files fileSet) error {
	cfg := c.Checkout.Config
	configDir := c.getArchivePath(cfg.Dir, "")
	for _, result := range c.SetupResults {
		names := lists.Map(result.OutputFiles, func(output setup.File) string { return output.Path })
		for _, output := range result.OutputFiles {
			files[path.Join(setupDir, output.Digest)] = c.GetOutputContentPath(output)
		}
		if len(result.Outputs) == 0 {
			var err error
			if names, err = setup.ListFiles(cfg.Dir, result.Inputs); err != nil {
				return err
			}
			for _, name := range names {
				files[path.Join("files", configDir, name)] = filepath.Join(cfg.Dir, filepath.FromSlash(name))
			}
		}
		for _, name := range names {
			if !isLocalPath(path.Join(configDir, name)) {
				return fmt.Errorf("%s: a bundle cannot contain %s, which is outside the project", result.Source, name)
			}
		}
	}
	return nil
}

func (c Contents) mapSetupOutputs(targetName string) map[string][]setup.File {
	outputs := map[string][]setup.File{}
	for _, result := range c.SetupResults {
		if result.Target == targetName && len(result.OutputFiles) > 0 {
			outputs[result.Name] = result.OutputFiles
		}
	}
	return outputs
}

// listSetupPaths returns the paths of the setup outputs of t and of their content, which must all be local.
func (m manifest) listSetupPaths(t targetEntry) (paths []string) {
	for _, outputs := range t.SetupOutputs {
		for _, output := range outputs {
			paths = append(paths, path.Join(m.ConfigDir, output.Path), output.Digest)
		}
	}
	return paths
}

// ListNeededSteps returns the setup steps that the selected packages need on t.
func (b *Bundle) ListNeededSteps(_ context.Context, t *target.Target) []config.Step {
	entry, _ := b.findTarget(t.Name)
	sources, _ := b.selectSources()
	isSelected := map[string]bool{}
	for _, source := range sources {
		isSelected[source.Path] = true
	}
	return lists.Filter(b.Config.Steps, func(step config.Step) bool {
		return slices.ContainsFunc(entry.Packages, func(pkg packageEntry) bool {
			return isSelected[pkg.Path] && slices.Contains(pkg.SetupSteps, step.Name)
		})
	})
}

// LookupSetupOutputs returns the outputs that the bundle carries for a step, or nil.
func (b *Bundle) LookupSetupOutputs(targetName, stepName string) []setup.File {
	entry, _ := b.findTarget(targetName)
	return entry.SetupOutputs[stepName]
}

// SetupDir returns the directory into which ExtractFiles puts the content of the setup outputs.
func (b *Bundle) SetupDir() string { return filepath.Join(b.dir, setupDir) }

// ExtractFiles extracts the data files and the setup outputs. Later calls return the result of the first.
func (b *Bundle) ExtractFiles(ctx context.Context) error {
	return b.extractions.Get("", func() error {
		return parallel.ForEach(b.archive.File, func(entry *zip.File) error {
			if dir, _, _ := strings.Cut(entry.Name, "/"); ctx.Err() != nil || dir != "files" && dir != setupDir {
				return ctx.Err()
			}
			return b.unpackFile(entry)
		})
	})
}
