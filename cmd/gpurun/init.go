package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/gpurun/gpurun/internal/base/atomicfile"
	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/config/configtemplate"
)

func (a *app) newInitCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "init",
		Short: "Generate a " + config.FileName + " from the project's build tags, cgo directives and imports",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := a.readEnvironment(command.Context()); err != nil {
				return err
			}
			if _, err := os.Lstat(config.FileName); !errors.Is(err, fs.ErrNotExist) {
				return fmt.Errorf("%s already exists", config.FileName)
			}
			if err := a.openProject(command.Context()); err != nil {
				return err
			}
			text, err := configtemplate.Generate(a.session.Project(), a.session.DetectBackendUses(command.Context()))
			if err == nil {
				err = atomicfile.WriteFile(config.FileName, func(w io.Writer) error {
					_, err := io.WriteString(w, text)
					return err
				})
			}
			if err == nil {
				_, err = fmt.Fprintf(a.stdout, "wrote %s; gpurun list shows the plan\n", config.FileName)
			}
			return err
		},
	}
}
