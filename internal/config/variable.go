package config

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/gpurun/gpurun/internal/config/expr"
	"github.com/gpurun/gpurun/internal/device/backend"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
)

// A Variable is an environment variable whose Value may contain ${capability} references.
type Variable struct{ Name, Value string }

// ProjectReference is the reference name that expands to the directory of the config file.
const ProjectReference = "project"

var referencePattern = regexp.MustCompile(`\$?\$\{([^}]*)\}`)

// Expand returns v.Value with each ${name} replaced by lookupValue(name). $${name} is an escape for a literal ${name}.
func (v Variable) Expand(lookupValue func(name string) string) string {
	return referencePattern.ReplaceAllStringFunc(v.Value, func(match string) string {
		if strings.HasPrefix(match, "$$") {
			return match[1:]
		}
		return lookupValue(match[len("${") : len(match)-len("}")])
	})
}

// ListReferences returns the names that Expand looks up, in order and with their original spelling. They may include
// ProjectReference.
func (v Variable) ListReferences() []string {
	var names []string
	v.Expand(func(name string) string {
		names = append(names, name)
		return ""
	})
	return names
}

func checkVariableName(name string) error {
	switch {
	case backend.IsDeviceList(name):
		// A configured value could expose devices outside the caller's mask.
		const hint = "to limit devices, set it when you call gpurun, or use requires"
		return fmt.Errorf("gpurun sets %s for each process; %s", name, hint)
	case name == "" || strings.ContainsAny(name, "= \t\n\x00"):
		return fmt.Errorf("%q is not a variable name", name)
	}
	return nil
}

func (n *node) readVariableNames() ([]string, error) {
	names, err := n.readList()
	for _, name := range names {
		if err := checkVariableName(name); err != nil {
			return nil, err
		}
	}
	return names, err
}

func (c *Config) readEnv(table *node) ([]Variable, error) {
	var variables []Variable
	err := table.forEachField(func(n *node) error {
		value, err := n.readScalar()
		if err != nil {
			return err
		}
		variable := Variable{Name: n.name, Value: value}
		variables = append(variables, variable)
		return cmp.Or(c.checkReferences(variable), checkVariableName(variable.Name))
	})
	return variables, err
}

// checkReferences returns an error if variable refers to an unknown capability.
func (c *Config) checkReferences(variable Variable) error {
	customNames := append(c.ListCapabilityNames(), ProjectReference)
	for _, name := range variable.ListReferences() {
		if _, err := expr.CanonicalizeName(name, customNames); err != nil {
			return fmt.Errorf("${%s}: %w (for a variable, write ${env.NAME})", name, err)
		}
	}
	return nil
}

var projectReferencePattern = regexp.MustCompile(`\$?\$\{` + ProjectReference + `\}`)

// expandProjectDir replaces ${project} in text with dir. Any other ${name} is unchanged, since it may be for a shell.
func expandProjectDir(text, dir string) string {
	return projectReferencePattern.ReplaceAllStringFunc(text, func(match string) string {
		return Variable{Value: match}.Expand(func(string) string { return dir })
	})
}

func (c *Config) readPath(n *node) (string, error) {
	path, err := n.readScalar()
	return expandProjectDir(path, c.Dir), err
}

// readArguments reads a command line, as a list or as one string that is split at spaces.
func (n *node) readArguments() ([]string, error) {
	if n.kind == unstable.String {
		return gocmd.SplitQuoted(n.text)
	}
	return n.readList()
}

// readCommand reads a command line. Splitting precedes the expansion of ${project}, since the project directory may
// contain spaces.
func (c *Config) readCommand(n *node) ([]string, error) {
	args, err := n.readArguments()
	for i, arg := range args {
		args[i] = expandProjectDir(arg, c.Dir)
	}
	return args, err
}

// readPaths reads a list of paths or patterns that are relative to the config file's directory.
func (n *node) readPaths() ([]string, error) {
	paths, err := n.readList()
	for i, path := range paths {
		paths[i] = expandProjectDir(path, ".")
	}
	return paths, err
}
