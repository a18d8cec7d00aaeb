// Package hardware checks gpurun against a real NVIDIA GPU. It runs from a bundle, on Linux.
//
//gpurun:targets cuda
package hardware

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/saxpy/cuda"
)

// runGpurun runs the gpurun binary that started this process, inside this process's lease, and returns its stdout.
func runGpurun(t *testing.T, args ...string) []byte {
	command := exec.Command(fmt.Sprintf("/proc/%d/exe", os.Getppid()), args...)
	command.Dir = fmt.Sprintf("/proc/%d/cwd", os.Getppid())
	output, _ := command.Output()
	t.Logf("gpurun %s\n%s", strings.Join(args, " "), output)
	return output
}

type result struct{ Test, Outcome, Reason string }

type report struct {
	OK      bool
	Results []result
	Targets []struct {
		DeviceUse string `json:"device_use"`
	}
	Processes []struct {
		Devices []struct {
			PeakBytes int64 `json:"peak_bytes"`
		}
	}
}

// runPlanted runs the tests in package planted that have label, from the bundle that contains this test.
func runPlanted(t *testing.T, label string, flags ...string) (r report) {
	commandLine, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", os.Getppid()))
	parentArgs := strings.Split(strings.Replace(string(commandLine), "--bundle=", "--bundle\x00", 1), "\x00")
	flagIndex := slices.Index(parentArgs, "--bundle")
	if flagIndex < 0 {
		t.Fatal("run this check from its bundle")
	}
	path := filepath.Join(t.TempDir(), "report.json")
	args := []string{"--bundle", parentArgs[flagIndex+1], "--targets=cuda", "--only", label, "--report", path}
	runGpurun(t, append(args, flags...)...)
	text, _ := os.ReadFile(path)
	if err := json.Unmarshal(text, &r); err != nil {
		t.Fatal("no report:", err)
	}
	return r
}

func (r report) formatOutcomes() (outcomes string) {
	for _, result := range r.Results {
		outcomes += result.Test + ":" + result.Outcome + " "
	}
	return strings.TrimSpace(outcomes)
}

//gpurun:devices 1
func TestProbeMatchesNvidiaSMI(t *testing.T) {
	var host struct {
		Backends []struct {
			Name         string
			Capabilities map[string]string
		}
		Devices []struct {
			ID, Backend, Name string
			MemoryBytes       int64  `json:"memory_bytes"`
			MIGParent         string `json:"mig_parent"`
			Capabilities      map[string]string
		}
	}
	if err := json.Unmarshal(runGpurun(t, "probe", "--format", "json"), &host); err != nil {
		t.Fatal(err)
	}
	const query = "--query-gpu=uuid,name,memory.total,compute_cap,driver_version"
	listing, err := exec.Command("nvidia-smi", query, "--format=csv,noheader,nounits").Output()
	if err != nil {
		t.Fatal("nvidia-smi:", err)
	}
	device := host.Devices[0]
	memory := strings.Replace(fmt.Sprint(", ", device.MemoryBytes>>20, ", "), ", 0, ", ", [N/A], ", 1)
	driver := host.Backends[1].Capabilities["cuda.driver"]
	want := device.ID + ", " + device.Name + memory + device.Capabilities["cuda.cc"] + ", " + driver
	if device.MIGParent != "" {
		want = device.MIGParent
	}
	leasedID := os.Getenv("GPURUN_DEVICES")
	if device.ID != leasedID || !strings.Contains(string(listing), want) {
		t.Errorf("under a lease of %s the probe reports\n%s\nand nvidia-smi reports\n%s", leasedID, want, listing)
	}
}

// With no rule, every GPU is visible to a process. CUDA exposes only one MIG instance, however many the mask lists.
func TestKernelRunsOnLeasedDevice(t *testing.T) {
	deviceList := os.Getenv("GPURUN_DEVICES")
	want := len(strings.Split(deviceList, ","))
	if strings.Contains(deviceList, "MIG-") {
		want = 1
	}
	if count, err := cuda.DeviceCount(); count != want {
		t.Fatalf("the driver reports %d GPUs, want %d (%v)", count, want, err)
	}
	y := []float32{10, 20, 30}
	if err := cuda.Saxpy(2, []float32{1, 2, 3}, y); err != nil || !slices.Equal(y, []float32{12, 24, 36}) {
		t.Errorf("got %v, %v", y, err)
	}
}

//gpurun:targets cpu
func TestCPUTargetHidesDevices(t *testing.T) {
	if count, err := cuda.DeviceCount(); count != 0 || err != nil {
		t.Errorf("the driver reports %d GPUs, want none (%v)", count, err)
	}
}

// The last two cases need the driver to report the fault as an Xid, because no test prints the error.
//
//gpurun:may_fault
//gpurun:devices 1
func TestFaultIsAttributedToFaultingTest(t *testing.T) {
	for _, labels := range []string{"fault,after", "async,after", "ignored", "unobserved"} {
		t.Run(labels, func(t *testing.T) {
			r := runPlanted(t, "before,"+labels)
			for _, result := range r.Results {
				if (result.Outcome == "pass") == strings.HasPrefix(result.Test, "TestFault") {
					t.Errorf("got %s", r.formatOutcomes())
				}
			}
			if r.OK {
				t.Error("the run passed")
			}
		})
	}
}

//gpurun:isolate
//gpurun:devices 1
func TestSmallProcessesShareDevice(t *testing.T) {
	t.Setenv("BARRIER_DIR", t.TempDir())
	if r := runPlanted(t, "small", "-p=3"); !r.OK || len(r.Processes) != 3 {
		t.Errorf("got %s, in %d processes", r.formatOutcomes(), len(r.Processes))
	}
}

//gpurun:isolate
//gpurun:devices 1
func TestLargeAllocationsPassUnderContention(t *testing.T) {
	// An empty cache has no history of their peak memory.
	t.Setenv("GPURUN_CACHE", t.TempDir())
	if r := runPlanted(t, "large", "-p=3"); !r.OK {
		t.Errorf("got %s", r.formatOutcomes())
	}
	if r := runPlanted(t, "large", "-p=3"); !r.OK || len(r.Processes) != 3 {
		t.Errorf("with peak memory history, got %s, in %d processes", r.formatOutcomes(), len(r.Processes))
	}
}

//gpurun:isolate
//gpurun:devices 1
func TestDeviceUseIsDetected(t *testing.T) {
	// Whether a query opens the device depends on the driver, but a query must never count as use.
	for label, want := range map[string]string{"brief": "used", "fallback": "unused", "query": "unused unknown"} {
		if got := runPlanted(t, label).Targets[0].DeviceUse; !slices.Contains(strings.Fields(want), got) {
			t.Errorf("%s: the device is %q, want one of: %s", label, got, want)
		}
	}
}

//gpurun:isolate
//gpurun:devices 1
func TestPeakMemoryIsMeasured(t *testing.T) {
	r := runPlanted(t, "memory")
	if r.formatOutcomes() != "TestHolds256MiB:pass" {
		t.Fatalf("got %s", r.formatOutcomes())
	}
	// The context uses several hundred MiB in addition to the buffer.
	if peakMiB := r.Processes[0].Devices[0].PeakBytes >> 20; peakMiB < 256 || peakMiB > 2048 {
		t.Errorf("the peak is %d MiB, want 256 and a context", peakMiB)
	}
}

//gpurun:isolate
//gpurun:devices 1
//gpurun:requires compute-sanitizer
//gpurun:must_run false
func TestSanitizerDetectsOverrun(t *testing.T) {
	if got := runPlanted(t, "overrun").formatOutcomes(); got != "TestOverruns:pass" {
		t.Errorf("without the sanitizer, got %s; the overrun should not be detected", got)
	}
	r := runPlanted(t, "overrun", "--sanitize", "memcheck")
	if !slices.ContainsFunc(r.Results, func(result result) bool {
		return result.Outcome == "fail" && strings.HasPrefix(result.Reason, "memcheck")
	}) {
		t.Errorf("got %+v, want a memcheck finding", r.Results)
	}
}
