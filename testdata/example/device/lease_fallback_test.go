//go:build !cuda

package device

import (
	"strings"
	"testing"
)

//gpurun:targets cpu
func TestSeesNoGPU(t *testing.T) {
	if mask := ListVisibleDevices(); len(mask) > 0 && strings.HasPrefix(mask[0], "GPU-") {
		t.Errorf("the mask is %q, want none", mask)
	}
}
