package config

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/suggest"
	"github.com/gpurun/gpurun/internal/config/expr"
	"github.com/gpurun/gpurun/internal/device/backend"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
)

// A Target is a backend plus the tags, variables and flags to test it with.
type Target struct {
	Name           string
	Backend        string
	Source         string   // file:line, or "" if the config has no table for it
	Tags           []string // nil means Name and Backend
	Env            []Variable
	UnsetVariables []string
	Flags          []string
	Packages       []string
	Wrapper        []string
	HiddenBackends []string // hidden from the target's processes
	Requirement    expr.Expr
	IsSimulator    bool
	// AllowFailure means that the target's failures are reported but do not fail the run.
	AllowFailure bool
	// SpecificVariables are the names in Env that the target sets itself, as opposed to those from Config.Env.
	SpecificVariables []string
}

// MaxTargets limits the number of targets that a config may define. Each one adds a go list call and a report column.
const MaxTargets = 256

// inheritEnv prepends commonVariables to t.Env, except those in t.UnsetVariables.
func (t *Target) inheritEnv(commonVariables []Variable) {
	t.SpecificVariables = lists.Map(t.Env, func(v Variable) string { return v.Name })
	inheritedVariables := lists.Filter(commonVariables, func(v Variable) bool {
		return !slices.Contains(t.UnsetVariables, v.Name)
	})
	t.Env = slices.Concat(inheritedVariables, t.Env)
}

// MatchesAny reports whether names contains t.Name or t.Backend.
func (t Target) MatchesAny(names []string) bool {
	return slices.Contains(names, t.Name) || slices.Contains(names, t.Backend)
}

// ListTargetNames returns the names of the built-in and configured targets.
func (c *Config) ListTargetNames() []string {
	var names []string
	for _, target := range c.Targets {
		names = append(names, target.Name)
	}
	return names
}

// LookupTarget returns the target called name, or an error that suggests the nearest name.
func (c *Config) LookupTarget(name string) (Target, error) {
	index := slices.Index(c.ListTargetNames(), name)
	if index < 0 {
		return Target{}, suggest.NewUnknownNameError("target", name, c.ListTargetNames())
	}
	return c.Targets[index], nil
}

func (c *Config) readTargetNames(n *node) ([]string, error) {
	names, err := n.readNames()
	if err == nil && len(names) == 0 {
		err = fmt.Errorf("%s must name a target", n.name)
	}
	for _, name := range names {
		if _, err := c.LookupTarget(name); err != nil {
			return nil, err
		}
	}
	return names, err
}

func (c *Config) readSelection(n *node) (Selection, error) {
	entries, err := n.readNames()
	if err == nil && len(entries) == 0 {
		err = fmt.Errorf("%s must name a target", n.name)
	}
	return entries, cmp.Or(err, c.CheckSelection(entries))
}

func (c *Config) readTarget(n *node) error {
	name := strings.ToLower(n.name)
	if err := validateName("target", name); err != nil {
		return err
	}
	index := slices.Index(c.ListTargetNames(), name)
	if index < 0 && len(c.Targets) == len(backend.ListNames())+MaxTargets {
		return fmt.Errorf("a config may define at most %d custom targets", MaxTargets)
	}
	if index < 0 {
		index = len(c.Targets)
		c.Targets = append(c.Targets, Target{Name: name})
	}
	t := &c.Targets[index]
	if t.Source != "" {
		return fmt.Errorf("target %s is already defined at %s", name, t.Source)
	}
	t.Source = n.source
	err := n.decode(keyReaders{
		"backend":       t.readBackend,
		"tags":          storeResult(&t.Tags, (*node).readTags),
		"env":           storeResult(&t.Env, c.readEnv),
		"unset":         storeResult(&t.UnsetVariables, (*node).readVariableNames),
		"flags":         storeResult(&t.Flags, c.readGoTestFlags),
		"packages":      storeResult(&t.Packages, (*node).readPaths),
		"wrapper":       storeResult(&t.Wrapper, c.readCommand),
		"hide":          storeResult(&t.HiddenBackends, (*node).readMaskableBackends),
		"requires":      storeResult(&t.Requirement, c.readRequirement),
		"simulator":     storeResult(&t.IsSimulator, (*node).readBoolean),
		"allow_failure": storeResult(&t.AllowFailure, (*node).readBoolean),
	})
	if err == nil && t.Backend == "" {
		unknownErr := suggest.NewUnknownNameError("built-in target", name, backend.ListNames())
		return fmt.Errorf("%w (a custom target needs a backend key)", unknownErr)
	}
	if err == nil && slices.Contains(t.HiddenBackends, t.Backend) && !t.IsSimulator {
		return fmt.Errorf("target %s cannot hide %s, its own backend", name, t.Backend)
	}
	return err
}

func (n *node) readMaskableBackends() ([]string, error) {
	names, err := n.readNames()
	for _, name := range names {
		if slices.Contains(backend.ListMaskable(), name) {
			continue
		}
		if slices.Contains(backend.ListNames(), name) {
			return nil, fmt.Errorf("no environment variable can hide the backend %s", name)
		}
		return nil, suggest.NewUnknownNameError("backend", name, backend.ListMaskable())
	}
	return names, err
}

func (t *Target) readBackend(n *node) error {
	name, err := n.readScalar()
	if err != nil {
		return err
	}
	name = strings.ToLower(strings.TrimSpace(name))
	if t.Backend != "" && t.Backend != name {
		return fmt.Errorf("the built-in target %s cannot change its backend; choose another name", t.Name)
	}
	t.Backend = name
	return suggest.CheckName("backend", name, backend.ListNames())
}

var validTagPattern = regexp.MustCompile(`^[\pL\pN_.]+$`)

func (n *node) readTags() ([]string, error) {
	values, err := n.readList()
	// The list is never nil, because nil selects the default tags.
	tags := append([]string{}, splitList(strings.Join(values, ","))...)
	for _, tag := range tags {
		if !validTagPattern.MatchString(tag) {
			return nil, fmt.Errorf("%q is not a build tag: use letters, digits, _ and .", tag)
		}
	}
	return tags, err
}

func (c *Config) readGoTestFlags(n *node) ([]string, error) {
	flags, err := c.readCommand(n)
	if err != nil {
		return nil, err
	}
	args, err := gocmd.ParseArgs(flags)
	if err == nil && len(args.Packages) > 0 {
		err = fmt.Errorf("%q is not a flag; name packages with the packages key", args.Packages[0])
	}
	return flags, err
}
