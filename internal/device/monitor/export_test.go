package monitor

import "time"

// A SimulatedDevice exposes a simulation to the external tests.
type SimulatedDevice struct{ simulation *simulation }

// UnattributedPID represents memory that the driver attributes to no process.
const UnattributedPID = unattributedPID

func NewSimulatedDevice() SimulatedDevice { return SimulatedDevice{newSimulation(nil)} }

func (d SimulatedDevice) Now() time.Time                  { return d.simulation.now }
func (d SimulatedDevice) Sample(bytesByPID map[int]int64) { d.simulation.recordSample(bytesByPID) }
func (d SimulatedDevice) StartProcess(pid int) *ProcessTracker {
	return d.simulation.startProcess(pid, 0)
}

func (d SimulatedDevice) EndProcess(tracker *ProcessTracker, bytesByPID map[int]int64) UsageSummary {
	return d.simulation.endProcess(tracker, bytesByPID)
}
