package execute

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/base/environ"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/textfmt"
	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/device/lease"
	"github.com/gpurun/gpurun/internal/pipeline/plan"
	"github.com/gpurun/gpurun/probe"
)

// LeaseOptions describes the leasable resources and the coordination with other runs on the host.
type LeaseOptions struct {
	// Devices lists all probed devices, in each backend's enumeration order. A physical device may appear several
	// times.
	Devices []probe.Device
	// LockDir is the lock directory that all runs on the host share.
	LockDir string
	// Env is the caller's environment. It supplies the user name and the IDs of any enclosing leases.
	Env environ.Variables
	// SlotCount is the maximum number of concurrent processes. The first process on a device needs no slot, unless
	// LimitsAllProcesses is true.
	SlotCount          int
	LimitsAllProcesses bool
	// JobsPerDevice is the maximum number of processes per device. If it is 0, only slots and memory limit sharing.
	JobsPerDevice int
}

// A Lease is the set of devices that is granted to a job's processes.
type Lease struct {
	// ID is "" if the lease is not visible to other runs.
	ID      string
	Devices []probe.Device
	// SpareDevices lists the other eligible devices that are not retired.
	SpareDevices []probe.Device
	// IsShared is true if concurrent processes may use the leased devices.
	IsShared bool
	// ReservedBytes maps each device ID to the memory that is reserved on it.
	ReservedBytes map[string]int64
}

// ExportID appends the lease's ID to env, so that a nested gpurun can identify its enclosing lease.
func (l Lease) ExportID(env environ.Variables) {
	if l.ID != "" {
		env.Append(lease.EnvVar, ",", l.ID)
	}
}

// A leaseManager maps the host's devices to broker devices. A GPU that two backends expose is one broker device.
type leaseManager struct {
	options LeaseOptions
	broker  *lease.Broker
	// deviceIndexes maps each Device.Resource to the broker's device index.
	deviceIndexes map[string]int
	isRetired     map[int]bool
	// lastWaitNoticeTime is when checkLongWait last returned an event.
	lastWaitNoticeTime time.Time
}

// openLeaseManager coordinates with other runs through options.LockDir only if isHostWide is true.
func openLeaseManager(options LeaseOptions, isHostWide bool) (*leaseManager, error) {
	m := &leaseManager{options: options, deviceIndexes: map[string]int{}, isRetired: map[int]bool{}}
	var devices []lease.Device
	// The broker selects the first idle device, so this order makes it select the device that go test would use.
	for _, device := range options.Devices {
		key := device.ResourceID()
		if _, found := m.deviceIndexes[key]; !found {
			m.deviceIndexes[key] = len(devices)
			devices = append(devices, lease.Device{
				Key: key, MemoryBytes: device.MemoryBytes, IsExclusive: device.IsExclusive(),
				IsSoftware: device.IsSoftware,
			})
		}
	}
	var lockTable *lease.LockTable
	if isHostWide {
		var err error
		lockTable, err = lease.OpenLockTable(options.LockDir, strings.Split(options.Env[lease.EnvVar], ","))
		if err != nil {
			return nil, fmt.Errorf("cannot use lock directory %q (set GPURUN_LOCK_DIR to override): %w",
				options.LockDir, err)
		}
	}
	m.broker = lease.NewBroker(lease.NewPool(devices, options.SlotCount, options.JobsPerDevice), lockTable)
	return m, nil
}

func (m *leaseManager) listDeviceIndexes(devices []probe.Device) []int {
	indexes := lists.Map(devices, func(d probe.Device) int { return m.deviceIndexes[d.ResourceID()] })
	slices.Sort(indexes)
	return slices.Compact(indexes)
}

// describeHolder appends the PID and the user name to description, for display by other runs on the host.
func (m *leaseManager) describeHolder(description string) string {
	user := cmp.Or(m.options.Env["USER"], m.options.Env["USERNAME"], fmt.Sprint("user ", os.Getuid()))
	return fmt.Sprintf("%s (gpurun process %d of %s)", description, os.Getpid(), user)
}

func (m *leaseManager) newRequest(job *plan.Job, needsExclusiveDevice bool) *lease.Request {
	u := job.Unit
	process := job.Process
	r := &lease.Request{
		Description: m.describeHolder(u.Target.Name + " " + u.Package.Path), Priority: job.Priority,
		SlotCount: process.ThreadCount, EligibleDevices: m.listDeviceIndexes(process.ListLeasableDevices()),
		MemoryBytes: process.MemoryBytes, ExpectedBytes: job.MemoryEstimate.Bytes,
		PrefersExclusive:      job.MemoryEstimate.PrefersExclusive,
		NeedsExclusiveDevices: needsExclusiveDevice || process.NeedsExclusiveDevices(),
		NeedsExclusivePool:    job.IsBenchmarkOrFuzz,
	}
	// Two drivers can list the same GPU, so there may be fewer eligible devices than requested.
	r.DeviceCount = min(process.DeviceCount, len(r.EligibleDevices))
	// The first process on a device needs no CPU slot, unless the user limits all processes.
	if r.DeviceCount == 0 || m.options.LimitsAllProcesses || u.Target.Args.Get("p") != "" {
		r.SlotCount = max(r.SlotCount, 1)
	}
	if process.Group != "" {
		r.Locks = append(r.Locks, "group "+process.Group)
	}
	// go test never runs two processes of one package concurrently, and tests may rely on that for files and ports.
	if !process.Split {
		r.Locks = append(r.Locks, lease.LocalLockPrefix+u.Package.Path)
	}
	return r
}

func (m *leaseManager) newLease(request *lease.Request, eligibleDevices []probe.Device) Lease {
	grantedLease := Lease{ID: m.broker.LookupLeaseID(request), ReservedBytes: map[string]int64{}}
	shares := slices.Clone(request.GrantedShares)
	for _, device := range eligibleDevices {
		deviceIndex := m.deviceIndexes[device.ResourceID()]
		shareIndex := slices.IndexFunc(shares, func(share lease.Share) bool { return share.DeviceIndex == deviceIndex })
		if shareIndex >= 0 {
			grantedLease.Devices = append(grantedLease.Devices, device)
			grantedLease.IsShared = grantedLease.IsShared || !shares[shareIndex].IsExclusive
			grantedLease.ReservedBytes[device.ID] = shares[shareIndex].MemoryBytes
			shares = slices.Delete(shares, shareIndex, shareIndex+1)
		} else if !m.isRetired[deviceIndex] {
			grantedLease.SpareDevices = append(grantedLease.SpareDevices, device)
		}
	}
	return grantedLease
}

// waitNoticeDelay is the duration after which a wait for another program is first reported.
const waitNoticeDelay = 3 * time.Second

// checkLongWait returns an event that names the lease holders that block this run. It returns one after
// waitNoticeDelay, and then at most once a minute.
func (m *leaseManager) checkLongWait(now time.Time) (WaitingForLease, bool) {
	request, waitStart, holders := m.broker.BlockedRequest()
	if request == nil || len(holders) == 0 || now.Sub(waitStart) < waitNoticeDelay ||
		now.Sub(m.lastWaitNoticeTime) < time.Minute {
		return WaitingForLease{}, false
	}
	m.lastWaitNoticeTime = now
	lockName, _ := lists.Find(request.Locks, func(lockName string) bool {
		return !strings.HasPrefix(lockName, lease.LocalLockPrefix)
	})
	return WaitingForLease{
		LockName: lockName, NeedsDevice: request.DeviceCount > 0, Holders: slices.Clone(holders),
	}, true
}

func (w WaitingForLease) String() string {
	resource := cmp.Or(w.LockName, "a device")
	if w.LockName != "" && w.NeedsDevice {
		resource += " and a device"
	}
	return fmt.Sprintf("waiting for %s, held by %s", resource, strings.Join(w.Holders, " and "))
}

// ErrTooFewDevices means that a target has fewer devices than a CommandRequest needs.
var ErrTooFewDevices = errors.New("the target has too few devices")

// A CommandRequest is a lease request for a command that is not a test.
type CommandRequest struct {
	// Description identifies the command to other runs.
	Description string
	// DeviceCount is the number of EligibleDevices to lease, or config.AllDevices.
	DeviceCount     int
	EligibleDevices []probe.Device
	// OnLongWait is called when other runs have blocked the request for at least waitNoticeDelay.
	OnLongWait func(WaitingForLease)
}

// AcquireLease blocks until the lease for command is granted. The caller must call release.
func AcquireLease(
	ctx context.Context, options LeaseOptions, command CommandRequest,
) (grantedLease Lease, release func(), err error) {
	manager, err := openLeaseManager(options, len(command.EligibleDevices) > 0 && command.DeviceCount != 0)
	if err != nil {
		return Lease{}, nil, err
	}
	request := &lease.Request{
		Description: manager.describeHolder(command.Description), SlotCount: 1, DeviceCount: command.DeviceCount,
		NeedsExclusiveDevices: true,
	}
	request.EligibleDevices = manager.listDeviceIndexes(command.EligibleDevices)
	if command.DeviceCount == config.AllDevices || len(command.EligibleDevices) == 0 {
		request.DeviceCount = len(request.EligibleDevices)
	}
	if request.DeviceCount > len(request.EligibleDevices) {
		deviceCountText := textfmt.FormatCount(len(request.EligibleDevices), "device")
		err = fmt.Errorf("%w: it has %s, not %d", ErrTooFewDevices, deviceCountText, command.DeviceCount)
	} else {
		err = manager.waitForGrant(ctx, request, command.OnLongWait)
	}
	if err != nil {
		manager.broker.Close()
		return Lease{}, nil, err
	}
	return manager.newLease(request, command.EligibleDevices), manager.broker.Close, nil
}

func (m *leaseManager) waitForGrant(
	ctx context.Context, request *lease.Request, onLongWait func(WaitingForLease),
) error {
	m.broker.Submit(request)
	for {
		if grantedRequests, err := m.broker.Admit(); err != nil || len(grantedRequests) > 0 {
			return err
		}
		if event, isLongWait := m.checkLongWait(time.Now()); isLongWait {
			onLongWait(event)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(lease.PollInterval):
		}
	}
}
