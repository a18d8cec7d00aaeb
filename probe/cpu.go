package probe

import (
	"bufio"
	"context"
	"os"
	"runtime"
	"strings"

	"golang.org/x/sys/cpu"
)

// probeCPU returns the result for the cpu backend, which is always ready and has no devices.
func (*Prober) probeCPU(context.Context) backendResult { return backendResult{} }

func listCPUFeatures() []Capability {
	newFeature := func(name string, isPresent bool) Capability {
		return Capability{Name: name, IsPresent: isPresent, Evidence: "a CPU feature", IsVerboseOnly: !isPresent}
	}
	return []Capability{
		newFeature("avx2", cpu.X86.HasAVX2),
		newFeature("avx512", cpu.X86.HasAVX512F),
		newFeature("neon", runtime.GOARCH == "arm64" || cpu.ARM.HasNEON),
	}
}

// readCPUName reads only the first entry of /proc/cpuinfo, because the kernel is slow to generate all of them.
func (p *Prober) readCPUName() string {
	file, err := os.Open(p.resolvePath("/proc/cpuinfo"))
	if err != nil {
		return ""
	}
	defer func() { _ = file.Close() }()
	scanner := bufio.NewScanner(file)
	for scanner.Scan() && scanner.Text() != "" {
		key, value, _ := strings.Cut(scanner.Text(), ":")
		if strings.TrimSpace(key) == "model name" {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
