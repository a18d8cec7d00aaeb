package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/suggest"
)

// DefaultProfile applies when no profile is selected. NoProfile disables profiles.
const (
	DefaultProfile = "default"
	NoProfile      = "none"
)

// A Profile is a stored command line.
type Profile struct {
	Name   string
	Source string // file:line
	Args   []string
}

func (c *Config) readProfile(n *node) error {
	profile := Profile{Name: strings.ToLower(n.name), Source: n.source}
	if err := validateName("profile", profile.Name); err != nil {
		return err
	}
	if profile.Name == NoProfile {
		return fmt.Errorf("--profile=%s turns profiles off; choose another name", NoProfile)
	}
	if existingProfile, err := c.LookupProfile(profile.Name); err == nil {
		return fmt.Errorf("profile %s is already defined at %s", profile.Name, existingProfile.Source)
	}
	err := n.decode(keyReaders{"args": storeResult(&profile.Args, c.readCommand)})
	c.Profiles = append(c.Profiles, profile)
	return err
}

// LookupProfile returns the profile called name, or an error that suggests the nearest name.
func (c *Config) LookupProfile(name string) (Profile, error) {
	names := lists.Map(c.Profiles, func(p Profile) string { return p.Name })
	index := slices.Index(names, name)
	if index < 0 {
		return Profile{}, suggest.NewUnknownNameError("profile", name, append(names, NoProfile))
	}
	return c.Profiles[index], nil
}
