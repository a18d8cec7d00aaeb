package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/gpurun/gpurun/internal/base/bytesize"
)

func (a *app) newCleanCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "clean",
		Short: "Delete the cached binaries, logs and history",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := a.readEnvironment(command.Context()); err != nil {
				return err
			}
			freedBytes, err := a.options.Cache.Clean()
			if err != nil {
				return exitError{status: exitFailed, cause: err}
			}
			_, err = fmt.Fprintf(a.stdout, "freed %s in %s\n", bytesize.Format(freedBytes), a.options.Cache.Dir)
			return err
		},
	}
}
