package config

import (
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/pelletier/go-toml/v2/unstable"
)

// A Step is a [[setup]] table: a command that prepares a target's tests.
type Step struct {
	Source string // file:line
	Name   string

	// OnTargets and Packages are nil if the step applies to all targets or all packages.
	OnTargets, Packages []string
	// Command and Teardown may contain ${capability} references. Teardown is nil if the step has none.
	Command, Teardown []string
	Inputs, Outputs   []Glob
	// Timeout limits Command and Teardown separately. Zero means no limit.
	Timeout time.Duration
}

// A Glob is a slash-separated pattern relative to the config's directory. It also matches all files below a directory
// that it matches.
type Glob struct {
	Source  string // file:line
	Pattern string
}

// Matches reports whether the pattern matches name, a slash-separated path, or one of its parent directories.
func (g Glob) Matches(name string) bool {
	return doublestar.MatchUnvalidated(g.Pattern, name) || doublestar.MatchUnvalidated(path.Join(g.Pattern, "**"), name)
}

// MatchesAnyGlob reports whether one of globs matches name.
func MatchesAnyGlob(globs []Glob, name string) bool {
	return slices.ContainsFunc(globs, func(g Glob) bool { return g.Matches(name) })
}

// AppliesTo reports whether the step's on key includes t.
func (s Step) AppliesTo(t Target) bool { return s.OnTargets == nil || t.MatchesAny(s.OnTargets) }

// ListArguments returns the arguments of Command and Teardown as variables, whose references can be listed.
func (s Step) ListArguments() []Variable {
	var arguments []Variable
	for _, argument := range slices.Concat(s.Command, s.Teardown) {
		arguments = append(arguments, Variable{Value: argument})
	}
	return arguments
}

func (c *Config) readSteps(n *node) error {
	if n.kind != unstable.Array {
		return errors.New("write each step as [[setup]], with two brackets")
	}
	for _, table := range n.items {
		step := Step{Source: table.source}
		err := table.decode(keyReaders{
			"name":     storeResult(&step.Name, c.readStepName),
			"on":       storeResult(&step.OnTargets, c.readTargetNames),
			"packages": storeResult(&step.Packages, (*node).readPaths),
			"command":  storeResult(&step.Command, c.readStepCommand),
			"teardown": storeResult(&step.Teardown, c.readStepCommand),
			"inputs":   storeResult(&step.Inputs, c.readGlobs),
			"outputs":  storeResult(&step.Outputs, c.readGlobs),
			"timeout": func(n *node) error {
				timeout, err := n.readTimeout()
				if err == nil {
					step.Timeout = *timeout
				}
				return err
			},
		})
		if err == nil {
			err = table.addLocation(step.validate())
		}
		if err != nil {
			return err
		}
		c.Steps = append(c.Steps, step)
	}
	return nil
}

func (s Step) validate() error {
	switch {
	case s.Name == "":
		return errors.New("a setup step needs a name")
	case s.Command == nil:
		return fmt.Errorf("setup step %s needs a command", s.Name)
	}
	const format = "%s: output %q includes %s; list only the files that the step writes"
	for _, output := range s.Outputs {
		// The files that match an output are not inputs, so such a step would never rerun.
		if index := slices.IndexFunc(s.Inputs, func(g Glob) bool { return output.Matches(g.Pattern) }); index >= 0 {
			return locatedError{fmt.Errorf(format, output.Source, output.Pattern, "the input "+s.Inputs[index].Pattern)}
		}
		if output.Matches(FileName) {
			return locatedError{fmt.Errorf(format, output.Source, output.Pattern, FileName)}
		}
	}
	return nil
}

func (c *Config) readStepName(n *node) (string, error) {
	name, err := n.readScalar()
	if err != nil {
		return "", err
	}
	name = strings.ToLower(strings.TrimSpace(name))
	if index := slices.IndexFunc(c.Steps, func(s Step) bool { return s.Name == name }); index >= 0 {
		return "", fmt.Errorf("setup step %s is already defined at %s", name, c.Steps[index].Source)
	}
	return name, validateName("setup step", name)
}

// readStepCommand reads a command line, whose references are expanded later for each target.
func (c *Config) readStepCommand(n *node) ([]string, error) {
	args, err := n.readArguments()
	if err != nil {
		return nil, err
	}
	if len(args) == 0 || args[0] == "" {
		return nil, fmt.Errorf("%s must name a program", n.name)
	}
	for _, arg := range args {
		if n.kind == unstable.String && slices.Contains([]string{"&&", "||", "|", ">", ">>", "<", "&"}, arg) {
			return nil, fmt.Errorf(`%s does not run in a shell; for %s, write ["sh", "-c", "..."]`, n.name, arg)
		}
		if err := c.checkReferences(Variable{Value: arg}); err != nil {
			return nil, err
		}
	}
	return args, nil
}

func (c *Config) readGlobs(n *node) ([]Glob, error) {
	patterns, err := n.readPaths()
	var globs []Glob
	for _, pattern := range patterns {
		if pattern == "" || filepath.IsAbs(pattern) || !doublestar.ValidatePattern(filepath.ToSlash(pattern)) {
			return nil, fmt.Errorf("%s: %q must be a path or a glob pattern, relative to this file", n.name, pattern)
		}
		globs = append(globs, Glob{Source: n.source, Pattern: path.Clean(filepath.ToSlash(pattern))})
	}
	return globs, err
}
