package execute

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/bytesize"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/device/monitor"
	"github.com/gpurun/gpurun/probe"
	"github.com/gpurun/gpurun/report"
)

// A MemoryShortage describes device memory that a job requires and that external processes hold.
type MemoryShortage struct {
	RequiredBytes int64
	// BestReading is the reading of the eligible device with the most free memory.
	BestReading monitor.Reading
}

func newMemoryShortage(requiredBytes int64, eligibleDevices []probe.Device, readings []monitor.Reading) MemoryShortage {
	shortage := MemoryShortage{RequiredBytes: requiredBytes}
	for _, reading := range readings {
		isSameDevice := func(d probe.Device) bool { return d.ResourceID() == reading.Device.ResourceID() }
		hasMoreFreeMemory := shortage.BestReading.Device.ID == "" ||
			reading.Usage.FreeBytes > shortage.BestReading.Usage.FreeBytes
		if hasMoreFreeMemory && slices.ContainsFunc(eligibleDevices, isSameDevice) {
			shortage.BestReading = reading
		}
	}
	return shortage
}

func (s MemoryShortage) String() string {
	text := fmt.Sprintf("needs %s of device memory, and %s has only %s free",
		bytesize.Format(s.RequiredBytes), report.AbbreviateDeviceID(s.BestReading.Device.ID),
		bytesize.Format(s.BestReading.Usage.FreeBytes))
	holders := lists.Map(s.BestReading.Usage.Processes, func(process probe.ProcessUsage) string {
		return fmt.Sprintf("process %d holds %s", process.PID, bytesize.Format(process.Bytes))
	})
	if len(holders) == 0 {
		return text
	}
	return text + " (" + strings.Join(holders, ", ") + ")"
}
