package amd

import (
	"fmt"
	"slices"
)

// A GFXVersion identifies the architecture of an AMD GPU.
type GFXVersion struct{ Major, Minor, Stepping uint64 }

func (v GFXVersion) String() string { return fmt.Sprintf("gfx%d%x%x", v.Major, v.Minor, v.Stepping) }

// integratedArchitectures are the architectures of the GPUs in AMD's desktop and laptop processors.
var integratedArchitectures = []string{
	"gfx902", "gfx909", "gfx90c", "gfx1013", "gfx1033", "gfx1035", "gfx1036", "gfx1037", "gfx1103",
	"gfx1150", "gfx1151", "gfx1152", "gfx1153",
}

// IsIntegrated reports whether v is the architecture of an integrated GPU.
func (v GFXVersion) IsIntegrated() bool { return slices.Contains(integratedArchitectures, v.String()) }

// ListFeatures maps each numeric format and instruction capability to whether v supports it.
func (v GFXVersion) ListFeatures() map[string]bool {
	isCDNA3OrLater := v.Major == 9 && v.Minor >= 4
	isEarlierCDNA := v.Major == 9 && (v.Stepping == 8 || v.Stepping == 10) // gfx908 and gfx90a
	hasMatrixCores := isCDNA3OrLater || isEarlierCDNA || v.Major >= 11
	return map[string]bool{
		"fp16":       v.Major >= 8,
		"tensorcore": hasMatrixCores,
		"bf16":       hasMatrixCores,
		"fp8":        isCDNA3OrLater || v.Major >= 12,
	}
}
