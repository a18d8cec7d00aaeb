//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
)

// scaleCommands run in this order, because later commands read the output files of earlier ones.
var scaleCommands = []string{
	"gpurun",
	"gpurun --report=r.json",
	"gpurun --changed",
	"gpurun list",
	"gpurun probe",
	"gpurun exec -- true",
	"gpurun build",
	"gpurun build -o b.zip",
	"gpurun --bundle=b.zip",
	"gpurun merge r.json",
	"gpurun merge r.json --report=m.json",
	"gpurun merge r.json --junitfile=m.xml",
	"gpurun merge r.json --jsonfile=e.json",
	"gpurun merge r.json --html=m.html",
}

const variantConfig = `[target.%s]
backend = "cuda"
tags = ["cuda"]
env = { VARIANT = %[1]q }
`

// benchmarkScale times each of scaleCommands on 50 and on 500 packages, with six targets.
func benchmarkScale() {
	config := `targets = ["cpu", "cuda", "a", "b", "c", "d"]` + "\n"
	for _, name := range []string{"a", "b", "c", "d"} {
		config += fmt.Sprintf(variantConfig, name)
	}
	smallModule := generateModule("small", 50, 200)
	largeModule := generateModule("large", 500, 200)
	for _, module := range []shell{smallModule, largeModule} {
		panicOnError(os.WriteFile(filepath.Join(module.dir, "gpurun.toml"), []byte(config), 0o666))
	}
	printHeader("Command", "50 packages, 10,000 tests, 6 targets", "500 packages, 100,000 tests, 6 targets")
	for _, line := range scaleCommands {
		printRow("`"+line+"`", smallModule.measureTableCell(line), largeModule.measureTableCell(line))
	}
}
