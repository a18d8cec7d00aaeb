package nvidia

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// newFakeSMI returns an smiRunner whose output is looked up by the arguments before the first "=".
func newFakeSMI(outputByArgument map[string]string) smiRunner {
	return func(args ...string) (string, int) {
		prefix, _, _ := strings.Cut(strings.Join(args, " "), "=")
		return outputByArgument[prefix], 0
	}
}

// The sizes and the layout are those of an H200 under driver 590, with two compute instances in one GPU instance.
func TestQuerySMIReadsMIGInstanceSizes(t *testing.T) {
	driver := querySMI(newFakeSMI(map[string]string{
		"--query-gpu": "GPU-a, 00000000:83:00.0, 143771, 9.0, Default, Enabled, 590.48.01, NVIDIA H200\n",
		"-L": "GPU 0: NVIDIA H200 (UUID: GPU-a)\n" +
			"  MIG 1c.3g.71gb  Device  0: (UUID: MIG-x)\n" +
			"  MIG 2c.3g.71gb  Device  1: (UUID: MIG-y)\n" +
			"  MIG 1g.18gb     Device  2: (UUID: MIG-z)\n",
		"": "| NVIDIA-SMI 590.48.01   Driver Version: 590.48.01   CUDA Version: 13.1 |\n" +
			"|  0    2   0   0  |   22MiB / 71424MiB    | 16      0 |\n" +
			"|                  |    0MiB / 59237MiB    |           |\n" +
			"|  0    2   1   1  |   22MiB / 71424MiB    | 32      0 |\n" +
			"|  0   10   0   2  |    9MiB / 16384MiB    | 16      0 |\n",
	}))
	var got []string
	for _, instance := range driver.GPUs[0].Instances {
		got = append(got, fmt.Sprint(instance.UUID, " ", instance.GPUInstance, " ", instance.MemoryBytes>>20))
	}
	if want := []string{"MIG-x 2 71424", "MIG-y 2 71424", "MIG-z 10 16384"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// Driver 610 uses different labels in its summary. On Windows, lines end in CRLF and per-process memory is not
// reported.
func TestSMIParsesWindowsOutput(t *testing.T) {
	const row = "GPU-a, 00000000:0C:00.0, 8192, 7.5, Default, [N/A], 610.62, NVIDIA GeForce RTX 2080 SUPER\r\n"
	driver := querySMI(newFakeSMI(map[string]string{
		"--query-gpu": row, "": "| NVIDIA-SMI 610.62   KMD Version: 610.62   CUDA UMD Version: 13.3 |\r\n",
	}))
	gpu := driver.GPUs[0]
	if driver.CUDAVersion != "13.3" || gpu.Name != "NVIDIA GeForce RTX 2080 SUPER" || gpu.PCI != "0000:0c:00.0" {
		t.Errorf("got %+v", driver)
	}
	usage := sampleSMI(newFakeSMI(map[string]string{
		"--query-gpu": "GPU-a, 8192, 7000\r\n", "--query-compute-apps": "GPU-a, 4120, [N/A]\r\n",
	}), []string{"GPU-a"})[0]
	if usage.FreeBytes != 7000<<20 || !slices.Equal(usage.Processes, []ProcessUsage{{PID: 4120}}) {
		t.Errorf("got %+v", usage)
	}
}
