// Package testenv defines the environment variables and output markers that gpurun shares with test processes.
package testenv

// Environment variables that gpurun sets for a test process.
const (
	TargetVariable       = "GPURUN_TARGET"
	DevicesVariable      = "GPURUN_DEVICES"
	CapabilitiesVariable = "GPURUN_CAPABILITIES"
	SeedVariable         = "GPURUN_SEED"
	// RunnerVariable is set if gpurun itself reads the process's output, which it does not under gpurun exec.
	RunnerVariable = "GPURUN_RUNNER"
)
