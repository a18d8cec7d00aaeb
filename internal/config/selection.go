package config

import (
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/lists"
)

// A Selection is a list of targets in the syntax of --targets: "cuda" is required, "cuda?" runs if it is available, and
// "-cuda" is excluded.
type Selection []string

// ParseTargetName returns the target name in entry, without its "-" prefix or "?" suffix.
func ParseTargetName(entry string) string {
	if name, isExcluded := strings.CutPrefix(entry, "-"); isExcluded {
		return name
	}
	return strings.TrimSuffix(entry, "?")
}

func isExclusion(entry string) bool { return strings.HasPrefix(entry, "-") }

// ListExclusions returns the entries that exclude a target.
func (s Selection) ListExclusions() Selection { return lists.Filter(s, isExclusion) }

// IsAutomatic reports whether s requests no target, so that gpurun selects them.
func (s Selection) IsAutomatic() bool { return len(s.ListExclusions()) == len(s) }

// Override returns s if it requests a target, and otherwise base followed by the exclusions in s.
func (s Selection) Override(base Selection) Selection {
	if s.IsAutomatic() {
		return slices.Concat(base, s)
	}
	return s
}

// ListNames returns the targets that s requests and does not exclude.
func (s Selection) ListNames() []string {
	names := lists.RemoveDuplicates(lists.Map(s, ParseTargetName))
	return slices.DeleteFunc(names, s.IsExcluded)
}

// IsExcluded reports whether s excludes the target name.
func (s Selection) IsExcluded(name string) bool { return slices.Contains(s, "-"+name) }

// IsRequired reports whether a run is incomplete without the target name.
func (s Selection) IsRequired(name string) bool {
	return slices.Contains(s, name) && !s.IsExcluded(name)
}

// IsAllowed reports whether s permits the target name to run.
func (s Selection) IsAllowed(name string) bool {
	return !s.IsExcluded(name) && (s.IsAutomatic() || slices.Contains(s.ListNames(), name))
}

// CheckSelection returns an error if s has an unknown target name.
func (c *Config) CheckSelection(s Selection) error {
	for _, entry := range s {
		if _, err := c.LookupTarget(ParseTargetName(entry)); err != nil {
			return err
		}
	}
	return nil
}
