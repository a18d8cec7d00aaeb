package config

import (
	"slices"

	"github.com/gpurun/gpurun/internal/gotool/gocmd"
)

// CompilePackagePatterns compiles package patterns from the config. A nil list matches every package.
func (c *Config) CompilePackagePatterns(patterns []string) gocmd.PackageMatcher {
	if patterns == nil {
		return func(string, string) bool { return true }
	}
	expandedPatterns := slices.Clone(patterns)
	for _, pattern := range patterns {
		// Accept "driver/..." for "./driver/...", since the prefix is easy to omit.
		if !gocmd.IsLocalPattern(pattern) {
			expandedPatterns = append(expandedPatterns, "./"+pattern)
		}
	}
	return gocmd.CompilePackagePatterns(expandedPatterns, c.Dir)
}
