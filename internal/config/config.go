// Package config reads gpurun.toml and //gpurun: directives.
package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/bytesize"
	"github.com/gpurun/gpurun/internal/base/fsutil"
	"github.com/gpurun/gpurun/internal/base/suggest"
	"github.com/gpurun/gpurun/internal/config/expr"
	"github.com/gpurun/gpurun/internal/device/backend"
)

// FileName is the name of the config file that Find searches for.
const FileName = "gpurun.toml"

const maxFileBytes = 1 << 20

// A Config is a validated gpurun.toml.
type Config struct {
	Path string // "" when there is no file
	Dir  string // the base directory of relative paths
	Text string

	DefaultTargets Selection
	// ReferenceTarget provides the values that gputest.Agree compares those of the other targets with.
	ReferenceTarget string
	OptInLabels     []string
	Modules         []string
	BundleFiles     []string
	Targets         []Target // the built-in targets first
	Capabilities    []Capability
	Rules           []Rule
	Profiles        []Profile
	Steps           []Step
	// Env is the variables for every target. Each Target's Env starts with them.
	Env []Variable
}

// A Capability is a project-defined capability. Exactly one of Env, Tool, Library and Command is set.
type Capability struct {
	Name    string
	Env     string
	Tool    string
	Library string
	Command []string
}

// Find loads the nearest gpurun.toml from dir upward, or else the defaults.
func Find(dir string) (*Config, error) {
	for currentDir := dir; ; currentDir = filepath.Dir(currentDir) {
		path := filepath.Join(currentDir, FileName)
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			return Load(path, dir)
		}
		if filepath.Dir(currentDir) == currentDir {
			return Parse("", dir, nil)
		}
	}
}

// Load reads the config file at path. Error messages show path relative to workDir.
func Load(path, workDir string) (*Config, error) {
	if !filepath.IsAbs(path) {
		path = filepath.Join(workDir, path)
	}
	if info, err := os.Stat(path); err == nil && info.Size() > maxFileBytes {
		return nil, fmt.Errorf("%s exceeds the size limit of %s", path, bytesize.Format(maxFileBytes))
	}
	data, err := fsutil.ReadTextFile(path)
	if err != nil {
		return nil, fmt.Errorf("reading the config: %w", err)
	}
	displayPath, err := filepath.Rel(workDir, path)
	if err != nil {
		displayPath = path
	}
	return Parse(displayPath, filepath.Dir(path), data)
}

// Parse parses data as a config. Error messages use name as the file name, and relative paths resolve against dir.
func Parse(name, dir string, data []byte) (*Config, error) {
	c := &Config{Path: name, Dir: dir, Text: string(data), OptInLabels: []string{"flaky", "integration", "special"}}
	c.ReferenceTarget = backend.CPU
	for _, backendName := range backend.ListNames() {
		c.Targets = append(c.Targets, Target{Name: backendName, Backend: backendName})
	}
	root, err := parseDocument(name, data)
	if err != nil {
		return nil, err
	}
	// Definitions are read before their uses, regardless of their order in the file.
	slices.SortStableFunc(root.items, func(a, b *node) int { return getReadOrder(a) - getReadOrder(b) })
	err = root.decode(keyReaders{
		"capability":   func(n *node) error { return n.forEachField(c.readCapability) },
		"target":       func(n *node) error { return n.forEachField(c.readTarget) },
		"rule":         c.readRules,
		"setup":        c.readSteps,
		"targets":      storeResult(&c.DefaultTargets, c.readSelection),
		"reference":    storeResult(&c.ReferenceTarget, c.readReference),
		"env":          storeResult(&c.Env, c.readEnv),
		"profile":      func(n *node) error { return n.forEachField(c.readProfile) },
		"opt_in":       storeResult(&c.OptInLabels, (*node).readNames),
		"modules":      storeResult(&c.Modules, c.readModules),
		"bundle_files": storeResult(&c.BundleFiles, (*node).readPaths),
	})
	if err != nil {
		return nil, err
	}
	for i := range c.Targets {
		c.Targets[i].inheritEnv(c.Env)
	}
	return c, nil
}

// getReadOrder returns the sort key of a top-level node. Targets may require capabilities, and the other keys may refer
// to both.
func getReadOrder(n *node) int {
	switch strings.ToLower(n.name) {
	case "capability":
		return 0
	case "target":
		return 1
	}
	return 2
}

var validNamePattern = regexp.MustCompile(`^[a-z0-9_][a-z0-9_.-]{0,63}$`)

func validateName(kind, name string) error {
	if !validNamePattern.MatchString(name) {
		return fmt.Errorf("%s name %q must be up to 64 letters, digits, and _ . -", kind, name)
	}
	return nil
}

func (c *Config) readCapability(n *node) error {
	capability := Capability{Name: strings.ToLower(n.name)}
	if err := validateName("capability", capability.Name); err != nil {
		return err
	}
	err := n.decode(keyReaders{
		"env":     storeResult(&capability.Env, (*node).readScalar),
		"tool":    storeResult(&capability.Tool, c.readPath),
		"library": storeResult(&capability.Library, c.readPath),
		"command": storeResult(&capability.Command, c.readCommand),
	})
	if err != nil {
		return err
	}
	checkText := capability.Env + capability.Tool + capability.Library + strings.Join(capability.Command, "")
	if len(n.items) != 1 || checkText == "" {
		return fmt.Errorf("capability %s needs exactly one of env, tool, library and command", capability.Name)
	}
	c.Capabilities = append(c.Capabilities, capability)
	return nil
}

// ListCapabilityNames returns the names of the project-defined capabilities.
func (c *Config) ListCapabilityNames() []string {
	var names []string
	for _, capability := range c.Capabilities {
		names = append(names, capability.Name)
	}
	return names
}

func (c *Config) readReference(n *node) (string, error) {
	name, err := n.readScalar()
	if err != nil {
		return "", err
	}
	name = strings.ToLower(strings.TrimSpace(name))
	return name, suggest.CheckName("target", name, c.ListTargetNames())
}

func (c *Config) readModules(n *node) ([]string, error) {
	patterns, err := n.readPaths()
	for _, pattern := range patterns {
		if _, matchErr := filepath.Match(pattern, ""); matchErr != nil || filepath.IsAbs(pattern) {
			return nil, fmt.Errorf("module %q must be a directory relative to this file, with * for any name", pattern)
		}
	}
	return patterns, err
}

// readRequirement reads an expression, or a list of expressions that must all be true.
func (c *Config) readRequirement(n *node) (expr.Expr, error) {
	texts, err := n.readList()
	if err != nil {
		return nil, err
	}
	if len(texts) == 0 {
		return nil, fmt.Errorf("%s needs an expression", n.name)
	}
	var requirement expr.Expr
	for _, text := range texts {
		clauses, err := expr.Parse(text, c.ListCapabilityNames())
		if err != nil {
			return nil, err
		}
		requirement = append(requirement, clauses...)
	}
	for _, term := range requirement.ListTerms() {
		if term.Name != "target" || term.Op == "" || term.Op == expr.MatchOp {
			continue
		}
		if err := suggest.CheckName("target", strings.ToLower(term.Value), c.ListTargetNames()); err != nil {
			return nil, err
		}
	}
	return requirement, nil
}
