// Package fx has helpers for the tests inside gpurun's end-to-end scripts. They verify mutual exclusion and overlap
// through files in $STATE, so that no result depends on timing.
package fx

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

func joinStatePath(name string) string { return filepath.Join(os.Getenv("STATE"), name) }

// ListDevices returns the indexes of the simulated GPUs that are visible to this process, the default device first.
// With no mask, every GPU in FAKE_GPUS is visible. An invalid entry ends a mask, as it does for CUDA.
func ListDevices() []string {
	var allDevices []string
	for index := range strings.FieldsFunc(os.Getenv("FAKE_GPUS"), func(r rune) bool { return r == ',' }) {
		allDevices = append(allDevices, strconv.Itoa(index))
	}
	mask, hasMask := os.LookupEnv("CUDA_VISIBLE_DEVICES")
	if !hasMask {
		return allDevices
	}
	var visibleDevices []string
	for entry := range strings.SplitSeq(mask, ",") {
		var index int
		if _, err := fmt.Sscanf(entry, "GPU-%8x", &index); err == nil {
			entry = strconv.Itoa(index)
		}
		if !slices.Contains(allDevices, entry) {
			break
		}
		visibleDevices = append(visibleDevices, entry)
	}
	return visibleDevices
}

// FormatVariable returns the quoted value of the environment variable name, or "unset".
func FormatVariable(name string) string {
	value, isSet := os.LookupEnv(name)
	if !isSet {
		return "unset"
	}
	return strconv.Quote(value)
}

// Target returns the name of the target that this process runs for.
func Target() string { return os.Getenv("GPURUN_TARGET") }

// Log appends a line with values to $STATE/log.
func Log(values ...any) {
	file, err := os.OpenFile(joinStatePath("log"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	must(err)
	_, err = fmt.Fprintln(file, values...)
	must(errors.Join(err, file.Close()))
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

// LogTest logs the target name and the test name.
func LogTest(t *testing.T) { Log(Target(), t.Name()) }

// IsFirstCall reports whether this is the first call with key in any process.
func IsFirstCall(key string) bool { return os.Mkdir(joinStatePath("first-"+key), 0o777) == nil }

// AcquireSlot acquires one of the slotCount slots of the resource name until t ends, and fails t if none is free. It
// then sleeps, because no barrier can detect a process that must not be running: the delay makes an overlap likely.
func AcquireSlot(t testing.TB, name string, slotCount int) {
	for slot := range slotCount {
		if dir := joinStatePath(fmt.Sprint("slot-", name, "-", slot)); os.Mkdir(dir, 0o777) == nil {
			t.Cleanup(func() { must(os.Remove(dir)) })
			time.Sleep(40 * time.Millisecond)
			return
		}
	}
	t.Fatalf("more than %d tests hold %s", slotCount, name)
}

// AcquireDeviceSlot calls AcquireSlot for the default GPU, if there is one. Other GPUs are visible to a test with no
// rule, but are not leased to it.
func AcquireDeviceSlot(t *testing.T, slotCount int) {
	if devices := ListDevices(); len(devices) > 0 {
		AcquireSlot(t, "gpu"+devices[0], slotCount)
	}
}

// AcquireDeviceSlots calls AcquireSlot for each visible GPU. It is for tests whose rule sets an exact mask.
func AcquireDeviceSlots(t *testing.T, slotCount int) {
	for _, device := range ListDevices() {
		AcquireSlot(t, "gpu"+device, slotCount)
	}
}

// Barrier waits until testCount tests have reached the barrier name, which proves that they overlap.
func Barrier(t *testing.T, name string, testCount int) {
	CreateMarker(fmt.Sprint("barrier-", name, "-", os.Getpid(), "-", strings.ReplaceAll(t.Name(), "/", "_")))
	waitUntil(t, "barrier "+name, func() bool {
		markers, _ := filepath.Glob(joinStatePath("barrier-" + name + "-*"))
		return len(markers) >= testCount
	})
}

var pausedTestCount, resumedTestCount atomic.Int64

// StartParallel calls t.Parallel. If testCount tests of this process call it, and -test.parallel is not 1, it waits
// until all of them have resumed and returns true. In a rerun of fewer tests, or a serial one, it returns false.
func StartParallel(t *testing.T, testCount int64) bool {
	pausedTestCount.Add(1)
	t.Parallel()
	if pausedTestCount.Load() < testCount || flag.Lookup("test.parallel").Value.String() == "1" {
		return false
	}
	resumedTestCount.Add(1)
	waitUntil(t, "the parallel tests", func() bool { return resumedTestCount.Load() >= testCount })
	return true
}

// CreateMarker creates the empty file $STATE/name.
func CreateMarker(name string) { WriteState(name, "") }

// WriteState atomically writes value to $STATE/name.
func WriteState(name string, value any) {
	temporaryPath := joinStatePath(fmt.Sprint(".new-", os.Getpid(), name))
	must(os.WriteFile(temporaryPath, fmt.Append(nil, value), 0o666))
	must(os.Rename(temporaryPath, joinStatePath(name)))
}

// WaitForFile waits until $STATE/name exists.
func WaitForFile(t *testing.T, name string) {
	waitUntil(t, name, func() bool { return hasStateFile(name) })
}

// WaitForRemoval waits until $STATE/name does not exist.
func WaitForRemoval(t *testing.T, name string) {
	waitUntil(t, "the removal of "+name, func() bool { return !hasStateFile(name) })
}

// RecordProcess registers this process under name, for WaitForClassification.
func RecordProcess(name string) { WriteState("process-"+name, flag.Lookup("test.testlogfile").Value) }

// WaitForClassification waits until the process that called RecordProcess has exited, and gpurun has taken its last
// sample for it. gpurun removes the process's test log after that.
func WaitForClassification(t *testing.T, name string) {
	testLog, err := os.ReadFile(joinStatePath("process-" + name))
	must(err)
	waitUntil(t, "the exit of "+name, func() bool {
		_, err := os.Stat(string(testLog))
		return err != nil
	})
}

func hasStateFile(name string) bool {
	_, err := os.Stat(joinStatePath(name))
	return err == nil
}

func waitUntil(t *testing.T, description string, isDone func() bool) {
	for deadline := time.Now().Add(time.Minute); !isDone(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting for", description)
		}
	}
}

// UseMemory sets this process's simulated memory use on its default GPU to mib.
func UseMemory(mib int) { WriteState(fmt.Sprint("use.", ListDevices()[0], ".", os.Getpid()), mib) }

// TryAllocateMemory calls UseMemory if the default GPU has mib free, and reports whether it did.
func TryAllocateMemory(mib int) bool {
	lock, err := os.Create(joinStatePath("memory-lock"))
	must(err)
	defer func() { _ = lock.Close() }()
	must(syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))
	var freeMiB int
	_, _ = fmt.Sscan(strings.Split(os.Getenv("FAKE_GPUS"), ":")[0], &freeMiB)
	usageFiles, _ := filepath.Glob(joinStatePath("use." + ListDevices()[0] + ".*"))
	for _, path := range usageFiles {
		if pid, _ := strconv.Atoi(filepath.Ext(path)[1:]); syscall.Kill(pid, 0) == nil {
			text, _ := os.ReadFile(path)
			usedMiB, _ := strconv.Atoi(string(text))
			freeMiB -= usedMiB
		}
	}
	if mib <= freeMiB {
		UseMemory(mib)
	}
	return mib <= freeMiB
}

// RaiseXid makes the default GPU report xid, and waits until gpurun has received the event.
func RaiseXid(t *testing.T, xid int) {
	name := "xid." + ListDevices()[0]
	WriteState(name, xid)
	WaitForRemoval(t, name)
}

// WaitForSample waits until gpurun has sampled the default GPU twice, so that one sample started after this call.
func WaitForSample(t *testing.T) {
	for range 2 {
		name := fmt.Sprint("sample.", ListDevices()[0], ".", GpurunPID(), ".", os.Getpid())
		CreateMarker(name)
		WaitForRemoval(t, name)
	}
}

// GpurunPID returns the PID of the gpurun that runs this test. A test's child process must receive it as GPURUN_PID.
func GpurunPID() string { return cmp.Or(os.Getenv("GPURUN_PID"), strconv.Itoa(os.Getppid())) }
