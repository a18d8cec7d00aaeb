package probe_test

import (
	"context"
	"fmt"
	"os"

	"github.com/gpurun/gpurun/probe"
)

// This example lists every device of the host, and the reason for each unavailable backend. That listing depends on the
// host, so it goes to stderr.
func Example() {
	var prober probe.Prober
	host := prober.Probe(context.Background(), probe.ListBackendNames())

	for _, device := range host.Devices {
		fmt.Fprintf(os.Stderr, "%s: %s, %d MiB\n", device.Backend, device.Name, device.MemoryBytes>>20)
	}
	for _, backend := range host.Backends {
		if backend.State != probe.Ready {
			fmt.Fprintf(os.Stderr, "%s is %s: %s\n", backend.Name, backend.State, backend.Reason)
		}
	}
	fmt.Println("cpu is", host.LookupBackend("cpu").State)
	// Output: cpu is ready
}

func ExampleCheck() {
	prober := probe.Prober{
		Env:    []string{"MODEL_DIR=/data/models"},
		Checks: []probe.Check{{Name: "models", Env: "MODEL_DIR"}},
	}
	capability := prober.Probe(context.Background(), nil).LookupCapability("models")
	fmt.Println(capability.IsPresent, capability.Evidence)
	// Output: true MODEL_DIR is set
}
