package config

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/gpurun/gpurun/internal/base/bytesize"
	"github.com/gpurun/gpurun/internal/base/textfmt"
	"github.com/gpurun/gpurun/internal/config/expr"
	"github.com/gpurun/gpurun/internal/device/backend"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
)

// AllDevices is the value of Rule.DeviceCount for "all".
const AllDevices = -1

// A Rule is a [[rule]] table or one directive. Nil and zero fields are unset.
type Rule struct {
	Source string // file:line
	// Reason is the user's explanation of the rule, on one line.
	Reason string

	Packages  []string
	Tests     gocmd.TestPattern
	OnTargets []string

	Requirement     expr.Expr
	Targets         []string
	ExcludedTargets []string
	XFailTargets    []string
	XFailCondition  expr.Expr
	MustRunTargets  []string
	Labels          []string
	Group           string
	Isolate         *bool
	Split           *bool
	MayFault        *bool
	DeviceCount     *int
	MemoryBytes     int64
	ThreadCount     *int
	MaxRetryCount   *int
	Timeout         *time.Duration
	Env             []Variable
	Args            []string
}

// ParseDirective parses the parts of a "//gpurun:KEY VALUE // REASON" comment. source is its file:line.
func (c *Config) ParseDirective(source, key, value, reason string) (Rule, error) {
	rule := Rule{Source: source, Reason: normalizeReason(reason)}
	field := &node{name: key, source: source, text: strings.TrimSpace(value)}
	switch name := strings.ToLower(key); name {
	case "env", "args":
		return rule, field.addLocation(fmt.Errorf("%s can only be set in %s", name, FileName))
	case "reason":
		return rule, field.addLocation(errors.New("write a reason after its directive: //gpurun:KEY VALUE // REASON"))
	}
	table := &node{kind: unstable.Table, items: []*node{field}}
	return rule, table.decode(c.newRuleReaders(&rule))
}

func (c *Config) readRules(n *node) error {
	if n.kind != unstable.Array {
		return errors.New("write each rule as [[rule]], with two brackets")
	}
	for _, table := range n.items {
		rule := Rule{Source: table.source}
		readers := c.newRuleReaders(&rule)
		readers["packages"] = storeResult(&rule.Packages, (*node).readPaths)
		readers["tests"] = storeResult(&rule.Tests, (*node).readTestPattern)
		readers["on"] = storeResult(&rule.OnTargets, c.readTargetNames)
		readers["env"] = storeResult(&rule.Env, c.readEnv)
		readers["args"] = storeResult(&rule.Args, c.readCommand)
		readers["reason"] = storeResult(&rule.Reason, (*node).readReason)
		if err := table.decode(readers); err != nil {
			return err
		}
		c.Rules = append(c.Rules, rule)
	}
	return nil
}

// newRuleReaders returns readers that store into r the keys that are valid in both the config and directives.
func (c *Config) newRuleReaders(r *Rule) keyReaders {
	return keyReaders{
		"requires":  storeResult(&r.Requirement, c.readRequirement),
		"targets":   storeResult(&r.Targets, c.readTargetNames),
		"exclude":   storeResult(&r.ExcludedTargets, c.readTargetNames),
		"xfail":     storeResult(&r.XFailTargets, c.readTargetsOrAll),
		"xfail_if":  storeResult(&r.XFailCondition, c.readCondition),
		"must_run":  storeResult(&r.MustRunTargets, c.readTargetsOrAll),
		"label":     storeResult(&r.Labels, (*node).readLabels),
		"group":     storeResult(&r.Group, (*node).readGroupName),
		"isolate":   storeResult(&r.Isolate, (*node).readOptionalBoolean),
		"split":     storeResult(&r.Split, (*node).readOptionalBoolean),
		"may_fault": storeResult(&r.MayFault, (*node).readOptionalBoolean),
		"devices":   storeResult(&r.DeviceCount, (*node).readDeviceCount),
		"memory":    storeResult(&r.MemoryBytes, (*node).readMemoryBytes),
		"threads":   storeResult(&r.ThreadCount, newIntegerReader(1)),
		"retries":   storeResult(&r.MaxRetryCount, newIntegerReader(0)),
		"timeout":   storeResult(&r.Timeout, (*node).readTimeout),
	}
}

// readCondition rejects a list, which means all of its elements for requires but any of them for xfail.
func (c *Config) readCondition(n *node) (expr.Expr, error) {
	if _, err := n.readScalar(); err != nil {
		return nil, fmt.Errorf("%w; join expressions with && or ||", err)
	}
	return c.readRequirement(n)
}

func (n *node) readReason() (string, error) {
	if n.kind != unstable.String {
		return "", errors.New("reason must be a string")
	}
	return normalizeReason(n.text), nil
}

// normalizeReason returns text on one line, with its control characters escaped.
func normalizeReason(text string) string {
	return textfmt.EscapeUnsafeRunes(strings.Join(strings.Fields(text), " "))
}

// readTargetsOrAll reads target names. It also accepts true or an empty value for every target, and false for none.
func (c *Config) readTargetsOrAll(n *node) ([]string, error) {
	isAll, err := n.readBoolean()
	switch {
	case err != nil:
		return c.readTargetNames(n)
	case isAll:
		return backend.ListNames(), nil
	}
	return []string{}, nil
}

// readOptionalBoolean returns a pointer, so that a rule can distinguish false from unset.
func (n *node) readOptionalBoolean() (*bool, error) {
	value, err := n.readBoolean()
	return &value, err
}

func (n *node) readTestPattern() (gocmd.TestPattern, error) {
	text, err := n.readScalar()
	if err != nil {
		return nil, err
	}
	return gocmd.ParseRulePattern(text)
}

func (n *node) readDeviceCount() (*int, error) {
	if strings.EqualFold(n.text, "all") {
		allDevices := AllDevices
		return &allDevices, nil
	}
	deviceCount, err := n.readInteger(0)
	if err != nil {
		return nil, fmt.Errorf("devices must be a number or all, not %q", n.text)
	}
	return deviceCount, nil
}

func (n *node) readMemoryBytes() (int64, error) {
	sizeBytes, err := bytesize.Parse(n.text)
	if err == nil && sizeBytes == 0 {
		return 0, errors.New("memory must be positive; for a test that uses no device, set devices to 0")
	}
	return sizeBytes, err
}

func (n *node) readTimeout() (*time.Duration, error) {
	timeout, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(n.text, " ", "")))
	if err != nil || timeout < 0 {
		return nil, fmt.Errorf("timeout must be a duration such as 90s or 5m, not %q", n.text)
	}
	return &timeout, nil
}

// newIntegerReader returns a reader of integers that are at least minValue.
func newIntegerReader(minValue int) func(*node) (*int, error) {
	return func(n *node) (*int, error) { return n.readInteger(minValue) }
}

func (n *node) readInteger(minValue int) (*int, error) {
	const maxValue = 1 << 16
	number, err := strconv.Atoi(strings.TrimSpace(n.text))
	if err != nil || number < minValue || number > maxValue {
		return nil, fmt.Errorf("%s must be an integer from %d to %d, not %q", n.name, minValue, maxValue, n.text)
	}
	return &number, nil
}

func (n *node) readLabels() ([]string, error) {
	labels, err := n.readNames()
	if err == nil && len(labels) == 0 {
		err = errors.New("label needs a name")
	}
	for _, label := range labels {
		err = errors.Join(err, validateName("label", label))
	}
	return labels, err
}

func (n *node) readGroupName() (string, error) {
	name, err := n.readScalar()
	if err != nil {
		return "", err
	}
	name = strings.ToLower(strings.TrimSpace(name))
	return name, validateName("group", name)
}
