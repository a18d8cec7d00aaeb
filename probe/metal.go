package probe

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"runtime"
	"strings"

	"github.com/gpurun/gpurun/internal/base/bytesize"
	"github.com/gpurun/gpurun/internal/base/toolversion"
	"github.com/gpurun/gpurun/internal/config/expr"
	"github.com/gpurun/gpurun/probe/internal/metal"
)

func (p *Prober) probeMetal(ctx context.Context) backendResult {
	if runtime.GOOS != "darwin" {
		return newAbsentResult("not macOS", "")
	}
	// Metal is queried first because system_profiler lists only display adapters, and a virtual machine, such as a
	// GitHub runner, can have a Metal device without one.
	if resp, _ := p.callHelper(ctx, request{Kind: requestMetal}); len(resp.Result.Devices) > 0 {
		return resp.Result
	}
	args := []string{"-json", "-detailLevel", "mini", "SPDisplaysDataType"}
	output, err := toolversion.RunCommand(ctx, "", "/usr/sbin/system_profiler", args...)
	if err != nil {
		return newBrokenResult("system_profiler failed: "+err.Error(), "")
	}
	return parseSystemProfilerOutput(output)
}

// queryMetal lists the devices of the Metal framework at frameworkPath. The result has none if it cannot be loaded.
func queryMetal(frameworkPath string) backendResult {
	result := backendResult{Evidence: "Metal"}
	for i, handle := range metal.ListDevices(frameworkPath) {
		device := Device{
			ID:           fmt.Sprint("metal:", i),
			Name:         handle.Name(),
			IsIntegrated: handle.HasUnifiedMemory(),
			Capabilities: expr.Capabilities{"fp16": "", "metal.version": handle.Version()},
		}
		if !device.IsIntegrated {
			device.MemoryBytes = handle.MemoryBytes()
		}
		result.Devices = append(result.Devices, device)
	}
	return result
}

var metalVersionPattern = regexp.MustCompile(`_metal(\d+)$`)

func parseSystemProfilerOutput(output string) backendResult {
	var profile struct {
		GPUs []struct {
			Model         string `json:"sppci_model"`
			Memory        string `json:"spdisplays_vram"`
			FamilySupport string `json:"spdisplays_mtlgpufamilysupport"`
			Family        string `json:"spdisplays_metalfamily"`
			MetalSupport  string `json:"spdisplays_metal"`
		} `json:"SPDisplaysDataType"`
	}
	// Warnings may precede or follow the JSON.
	jsonOffset := max(0, strings.IndexByte(output, '{'))
	if err := json.NewDecoder(strings.NewReader(output[jsonOffset:])).Decode(&profile); err != nil {
		return newBrokenResult("system_profiler's output cannot be read: "+err.Error(), "")
	}
	result := backendResult{Evidence: "system_profiler"}
	for _, gpu := range profile.GPUs {
		supportLevel := cmp.Or(gpu.FamilySupport, gpu.Family, gpu.MetalSupport)
		if supportLevel == "" || strings.Contains(supportLevel, "not") {
			continue
		}
		device := Device{
			ID:           fmt.Sprint("metal:", len(result.Devices)),
			Name:         gpu.Model,
			Capabilities: expr.Capabilities{"fp16": "", "metal.version": ""},
		}
		// system_profiler writes GB for GiB. Apple GPUs have no dedicated memory.
		device.MemoryBytes, _ = bytesize.Parse(strings.TrimSuffix(gpu.Memory, "B"))
		device.IsIntegrated = device.MemoryBytes == 0
		if match := metalVersionPattern.FindStringSubmatch(supportLevel); match != nil {
			device.Capabilities["metal.version"] = match[1]
		}
		result.Devices = append(result.Devices, device)
	}
	if len(result.Devices) == 0 {
		return newAbsentResult("no GPU supports Metal", "a virtual machine may have none; use a physical Mac")
	}
	return result
}

func isAppleGPU(name string) bool { return strings.HasPrefix(name, "Apple M") }
