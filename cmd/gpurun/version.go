package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// stampedVersion is set by the release build.
var stampedVersion string

func getVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return cmp.Or(stampedVersion, info.Main.Version, "(devel)")
	}
	return cmp.Or(stampedVersion, "(devel)")
}

func (a *app) newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print gpurun's version",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, err := fmt.Fprintf(a.stdout, "gpurun %s %s/%s, built with %s\n",
				getVersion(), runtime.GOOS, runtime.GOARCH, runtime.Version())
			return err
		},
	}
}
