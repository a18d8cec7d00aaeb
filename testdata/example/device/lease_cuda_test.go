//go:build cuda

package device

import (
	"os"
	"strings"
	"testing"
)

// With no rule, every GPU is visible to a test, and the leased GPU is its default device.
func TestSeesItsLease(t *testing.T) {
	deviceList := os.Getenv("GPURUN_DEVICES")
	if deviceList == "" {
		t.Skip("only gpurun leases GPUs")
	}
	devices := strings.Split(deviceList, ",")
	mask := ListVisibleDevices()
	if len(mask) == 0 && len(devices) == 1 {
		return // A host with one GPU needs no mask.
	}
	if len(mask) != len(devices) {
		t.Fatalf("the mask is %q, want %q", mask, devices)
	}
	// An inherited mask keeps its original entries, which may be indexes.
	if strings.HasPrefix(mask[0], "GPU-") && !strings.HasPrefix(devices[0], mask[0]) {
		t.Errorf("the default GPU is %s, want %s", mask[0], devices[0])
	}
}

//gpurun:devices 2
func TestSeesTwoGPUs(t *testing.T) {
	if mask := ListVisibleDevices(); len(mask) != 2 {
		t.Errorf("the mask is %q, want two GPUs", mask)
	}
}
