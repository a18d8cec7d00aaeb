package probe

import (
	"strings"
	"testing"

	"github.com/gpurun/gpurun/internal/device/nvidia"
)

func TestDiagnoseNVIDIASeparatesBrokenFromAbsent(t *testing.T) {
	stubLibrary := nvidia.Library{Path: "/stubs/libcuda.so", IsStub: true}
	stubDriver := nvidia.Driver{Code: nvidia.NotLoaded, Library: stubLibrary}
	unloadedDriver := nvidia.Driver{Code: nvidia.NotLoaded, Library: nvidia.Library{Path: "/lib/libnvidia-ml.so.1"}}
	smiFailure := nvidia.Driver{Code: nvidia.NotLoaded, Interface: nvidia.DriverInterface{Path: "/bin/nvidia-smi"}}
	missingDriver := nvidia.Driver{Code: nvidia.NoLibrary, Message: "NVML cannot be loaded"}
	for _, c := range []struct {
		file       string
		driver     nvidia.Driver
		wantState  State
		wantReason string
	}{
		{"dev/nvidiactl", stubDriver, Broken, "the stub library /stubs/libcuda.so"},
		{"dev/nvhost-ctrl-gpu", stubDriver, Broken, "the stub library /stubs/libcuda.so"},
		{"dev/nvidiactl", unloadedDriver, Broken, "/dev/nvidiactl exists, but /lib/libnvidia-ml.so.1 cannot reach"},
		{"dev/nvidia-uvm", smiFailure, Broken, "/dev/nvidia-uvm exists, but /bin/nvidia-smi cannot reach"},
		{"dev/nvidia3", missingDriver, Broken, "/dev/nvidia3 exists, but NVML cannot be loaded"},
		{"proc/driver/nvidia/version", stubDriver, Absent, "not passed into this container"},
		{"dev/null", stubDriver, Absent, "no NVIDIA driver"},
		{"dev/null", unloadedDriver, Absent, "no NVIDIA GPU"},
	} {
		prober := &Prober{Root: t.TempDir()}
		writeFiles(t, prober.Root, []string{c.file})
		got := prober.diagnoseNVIDIA(c.driver)
		if got.State != c.wantState || !strings.Contains(got.Reason, c.wantReason) {
			t.Errorf("with %s and %+v: got %s (%s), want %s (%s)",
				c.file, c.driver, got.State, got.Reason, c.wantState, c.wantReason)
		}
	}
}
