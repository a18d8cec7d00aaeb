package main

import (
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/suggest"
	"github.com/gpurun/gpurun/report/console"
)

type outputFlags struct {
	format                                      string
	reportPath, junitPath, eventsPath, htmlPath string
	isStrict                                    bool
}

func (a *app) addOutputFlags(command *cobra.Command) {
	flagValues := &a.outputs
	addFlagGroup(command, outputGroup, func(flags *pflag.FlagSet) {
		flags.BoolVar(&flagValues.isStrict, "strict", false,
			"fail if a selected test ran on no target, if values of gputest.Agree were not compared, "+
				"or if no process of a device target used a device")
		flags.StringVar(&flagValues.format, "format", "",
			"use the console format `NAME`: "+strings.Join(console.Formats, ", ")+
				" (default: pkgname, or brief for many packages)")
		flags.StringVar(&flagValues.reportPath, "report", "", "write the JSON report to `FILE`")
		flags.StringVar(&flagValues.junitPath, "junitfile", "", "write JUnit XML to `FILE`")
		flags.StringVar(&flagValues.eventsPath, "jsonfile", "", "write go test -json events to `FILE`")
		flags.StringVar(&flagValues.htmlPath, "html", "", "write a self-contained HTML report to `FILE`")
	})
	registerCompletions(command, "format", console.Formats)
}

func (o outputFlags) listPaths() []string {
	paths := []string{o.reportPath, o.junitPath, o.eventsPath, o.htmlPath}
	return lists.Filter(paths, func(path string) bool { return path != "" })
}

func (o outputFlags) check() error {
	if o.format == "" {
		return nil
	}
	return suggest.CheckName("format", o.format, console.Formats)
}
