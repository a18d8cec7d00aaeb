package amd

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
)

var (
	agentHeadingPattern = regexp.MustCompile(`(?m)^Agent \d+\s*$`)
	agentFieldPattern   = regexp.MustCompile(`(?m)^ *([A-Za-z ]+): +(\S.*?)\s*$`)
	gfxNamePattern      = regexp.MustCompile(`^gfx(\d+)([0-9a-f])([0-9a-f])$`)
)

// ParseROCmInfo returns the GPU agents in the output of rocminfo.
func ParseROCmInfo(output string) []GPU {
	var gpus []GPU
	for _, agent := range agentHeadingPattern.Split(output, -1)[1:] {
		// Field names repeat. The first Name is the agent's, and the first Size is that of its first memory pool.
		fields := map[string]string{}
		for _, match := range agentFieldPattern.FindAllStringSubmatch(agent, -1) {
			fields[match[1]] = cmp.Or(fields[match[1]], match[2])
		}
		nameMatch := gfxNamePattern.FindStringSubmatch(fields["Name"])
		if fields["Device Type"] != "GPU" || nameMatch == nil {
			continue
		}
		var gfx GFXVersion
		gfx.Major, _ = strconv.ParseUint(nameMatch[1], 10, 64)
		gfx.Minor, _ = strconv.ParseUint(nameMatch[2], 16, 64)
		gfx.Stepping, _ = strconv.ParseUint(nameMatch[3], 16, 64)
		sizeText, _, _ := strings.Cut(fields["Size"], "(")
		sizeKiB, _ := strconv.ParseInt(sizeText, 10, 64)
		gpus = append(gpus, GPU{GFX: gfx, MemoryBytes: sizeKiB << 10})
	}
	return gpus
}
