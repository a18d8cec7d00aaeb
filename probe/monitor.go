package probe

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/device/backend"
	"github.com/gpurun/gpurun/internal/device/nvidia"
	"github.com/gpurun/gpurun/probe/internal/amd"
	"github.com/gpurun/gpurun/probe/internal/pci"
)

// Usage is one sample of a device's state, and ProcessUsage is the memory of one process in that sample. The types are
// shared by all vendors.
type (
	Usage        = nvidia.Usage
	ProcessUsage = nvidia.ProcessUsage
)

// describeDeviceLoss returns usage.LostReason if it is set, otherwise the first fatal Xid, otherwise "".
func describeDeviceLoss(usage Usage) string {
	if xid, found := lists.Find(usage.Xids, nvidia.IsFatalXid); found && usage.LostReason == "" {
		return fmt.Sprint("Xid ", xid)
	}
	return usage.LostReason
}

// A Monitor samples the memory, processes and errors of devices. It is safe for concurrent use.
type Monitor struct {
	prober *Prober

	mu     sync.Mutex
	helper *helperProcess
	err    error
}

// NewMonitor returns a Monitor. Its helper process starts on the first sample of an NVIDIA device, and runs until
// Close.
func (p *Prober) NewMonitor() *Monitor { return &Monitor{prober: p} }

// A Meter specifies how to sample one device. The zero Meter yields an empty Usage.
type Meter struct {
	// nvidiaID is the UUID or PCI address that is passed to the NVIDIA driver.
	nvidiaID        string
	driverInterface nvidia.DriverInterface
	amdMeter        *amd.Meter
}

// NewMeter returns the Meter for device, regardless of the backend that reported it.
func (m *Monitor) NewMeter(device Device) Meter {
	switch {
	case device.IsSoftware:
		return Meter{}
	case device.Backend == backend.CUDA:
		return Meter{nvidiaID: device.ID, driverInterface: device.driverInterface}
	case m.prober.pciBus().ReadVendorID(device.PCI) == pci.NVIDIAVendorID:
		nvmlInterface := nvidia.DriverInterface{Kind: nvidia.NVML, Path: nvmlFileName}
		return Meter{nvidiaID: device.PCI, driverInterface: nvmlInterface}
	}
	gpu := amd.GPU{MemoryBytes: device.MemoryBytes, PCI: device.PCI, Node: device.kfdNode}
	return Meter{amdMeter: amd.NewMeter(m.prober.Root, gpu)}
}

// Sample returns the current Usage for each of meters. After one request to the NVIDIA driver fails, every call that
// includes an NVIDIA device returns that error and an empty Usage for each such device.
func (m *Monitor) Sample(ctx context.Context, meters []Meter) ([]Usage, error) {
	usages := make([]Usage, len(meters))
	var ids []string
	var driverInterface nvidia.DriverInterface
	for i, meter := range meters {
		if meter.amdMeter != nil {
			usages[i] = meter.amdMeter.ReadUsage()
		} else if meter.nvidiaID != "" {
			ids = append(ids, meter.nvidiaID)
			driverInterface = cmp.Or(driverInterface, meter.driverInterface)
		}
	}
	if len(ids) == 0 {
		return usages, nil
	}
	nvidiaUsages, err := m.sampleNVIDIA(ctx, driverInterface, ids)
	for _, usage := range nvidiaUsages {
		usage.LostReason = describeDeviceLoss(usage)
		usages[slices.IndexFunc(meters, func(meter Meter) bool { return meter.nvidiaID == usage.ID })] = usage
	}
	return usages, err
}

func (m *Monitor) sampleNVIDIA(
	ctx context.Context, driverInterface nvidia.DriverInterface, ids []string,
) ([]Usage, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.helper == nil && m.err == nil {
		m.helper, m.err = startHelper(m.prober.Env)
	}
	if m.err != nil {
		return nil, m.err
	}
	req := request{Kind: requestUsage, DriverInterface: driverInterface, DeviceIDs: ids}
	resp, err := m.helper.call(ctx, m.prober.timeout(), req)
	if err != nil {
		m.err = fmt.Errorf("the NVIDIA driver %w", err)
		m.helper.stop()
	}
	return resp.Usages, m.err
}

// Close stops the helper process.
func (m *Monitor) Close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.helper.stop()
	m.err = cmp.Or(m.err, context.Canceled)
}
