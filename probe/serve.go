package probe

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/gpurun/gpurun/internal/device/nvidia"
	"github.com/gpurun/gpurun/probe/internal/metal"
)

// A process is a helper if helperArgument is its only argument and helperVariable is set. Requiring both prevents a
// user's command line or a leaked environment from replacing the importing program's main function.
const (
	helperArgument = "__probe"
	helperVariable = "_GPURUN_PROBE_HELPER"
)

// init runs a helper process to completion, before the importing program's own init and main functions. It runs on the
// main thread, after all variables of this package are initialized.
//
// The runtime blocks a callback from a C thread into Go until every init function has returned, so a request handler
// must not register such a callback with a driver.
func init() {
	if len(os.Args) != 2 || os.Args[1] != helperArgument || os.Getenv(helperVariable) == "" {
		return
	}
	// Child processes, such as nvidia-smi, must not inherit the variable.
	_ = os.Unsetenv(helperVariable)
	if err := serveRequests(os.Stdin, os.Stdout); err != nil {
		_, _ = fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// responsePrefix distinguishes a response from the output of a vendor library.
const responsePrefix = "gpurun-response "

// A requestKind selects the operation that a helper process performs.
type requestKind string

const (
	requestNVIDIA      requestKind = "nvidia"
	requestCUDAVisible requestKind = "cuda-visible"
	requestUsage       requestKind = "usage"
	requestOpenCL      requestKind = "opencl"
	requestVulkan      requestKind = "vulkan"
	requestMetal       requestKind = "metal"
)

type request struct {
	Kind requestKind
	// DriverInterface is the NVIDIA interface to query, and DeviceIDs are the devices to sample.
	DriverInterface nvidia.DriverInterface
	DeviceIDs       []string
	// LoaderPaths are the candidate names and paths of the Vulkan loader.
	LoaderPaths []string
	// Variables are environment variables to set before any library is loaded.
	Variables map[string]string
}

// A response has only the field set that corresponds to the request's Kind.
type response struct {
	NVIDIADriver nvidia.Driver
	CUDADevices  nvidia.VisibleDevices
	Result       backendResult
	Usages       []Usage
}

// serveRequests reads requests from input until EOF and writes each response to output. Vendor libraries are loaded
// only here, because they can hang or crash the calling process.
func serveRequests(input io.Reader, output io.Writer) error {
	var sampler nvidia.Sampler
	decoder := json.NewDecoder(input)
	for {
		var req request
		err := decoder.Decode(&req)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		for name, value := range req.Variables {
			_ = os.Setenv(name, value)
		}
		if req.Kind == requestUsage && sampler == nil {
			sampler = req.DriverInterface.NewSampler()
		}
		text, err := json.Marshal(handleRequest(req, sampler))
		if err != nil {
			return err
		}
		// The first newline terminates any incomplete line that a library printed.
		if _, err := fmt.Fprintf(output, "\n%s%s\n", responsePrefix, text); err != nil {
			return err
		}
	}
}

func handleRequest(req request, sampler nvidia.Sampler) response {
	switch req.Kind {
	case requestNVIDIA:
		return response{NVIDIADriver: req.DriverInterface.Query()}
	case requestCUDAVisible:
		return response{CUDADevices: nvidia.QueryVisibleDevices(req.DriverInterface.Path)}
	case requestUsage:
		if sampler != nil {
			return response{Usages: sampler(req.DeviceIDs)}
		}
	case requestOpenCL:
		return response{Result: queryOpenCL()}
	case requestVulkan:
		return response{Result: queryVulkan(req.LoaderPaths)}
	case requestMetal:
		return response{Result: queryMetal(metal.FrameworkPath)}
	}
	return response{}
}
