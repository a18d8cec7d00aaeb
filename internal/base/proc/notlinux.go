//go:build !linux

package proc

import (
	"os"
	"os/exec"
)

// SetParentDeathSignal does nothing, since only Linux supports it.
func SetParentDeathSignal(*exec.Cmd) {}

// enlargePipe does nothing, since only Linux supports it.
func enlargePipe(*os.File, int) (capacityBytes int) { return 0 }

// killPipeWriters does nothing. Without /proc the writers of a pipe cannot be listed, and on Windows none outlives its
// job object.
func killPipeWriters(*os.File) {}

// listDescriptorTargets and listMappedFiles return nil, since they need /proc.

func listDescriptorTargets(int) []string { return nil }

func listMappedFiles(int) []string { return nil }
