package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/bytesize"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/config/expr"
	"github.com/gpurun/gpurun/internal/pipeline/target"
)

// A SkipKind classifies a Skip.
type SkipKind int

// Values of SkipKind.
const (
	OnlyOnOtherTargets SkipKind = iota
	ExcludedOnTarget
	LabelDisabled
	CannotLink
	RequirementUnmet
	NeedsSeveralMIGInstances
	NeedsMoreMemory
)

// A Skip is the reason that a test does not run on a target.
type Skip struct {
	Kind SkipKind
	// Names are the target names in the rule, or the disabled label for LabelDisabled.
	Names        []string
	UnmetClauses expr.Expr
	// RequiredBytes is the test's declared memory, and LargestDeviceBytes is the memory of the largest device.
	RequiredBytes, LargestDeviceBytes int64
	// UnlinkableReason is the package's UnlinkableReason, for CannotLink.
	UnlinkableReason string
	// RuleReason has the reasons of the rules that caused the skip.
	RuleReason string
}

// withRuleReasons returns a copy of s with the reasons of those of rules that caused it. s may be nil.
func (s *Skip) withRuleReasons(rules []*config.Rule) *Skip {
	if s == nil {
		return nil
	}
	causingRules := lists.Filter(rules, s.isCausedBy)
	if len(causingRules) == 0 {
		return s
	}
	skip := *s
	skip.RuleReason = joinReasons(lists.Map(causingRules, func(rule *config.Rule) string { return rule.Reason }))
	return &skip
}

// isCausedBy is false for the keys targets and exclude, whose Skip gets its RuleReason when the rule is applied.
func (s *Skip) isCausedBy(rule *config.Rule) bool {
	switch s.Kind {
	case LabelDisabled:
		return slices.Contains(rule.Labels, s.Names[0])
	case NeedsMoreMemory:
		return rule.MemoryBytes == s.RequiredBytes
	}
	unmetTexts := lists.Map(s.UnmetClauses, expr.Clause.String)
	clauses := rule.Requirement.SplitConjunctions()
	if rule.DeviceCount != nil {
		clauses = append(clauses, target.RequireDeviceCount(*rule.DeviceCount)...)
	}
	return slices.ContainsFunc(clauses, func(c expr.Clause) bool { return slices.Contains(unmetTexts, c.String()) })
}

// joinReasons joins the distinct nonempty reasons.
func joinReasons(reasons []string) string {
	isNonEmpty := func(reason string) bool { return reason != "" }
	return strings.Join(lists.RemoveDuplicates(lists.Filter(reasons, isNonEmpty)), "; ")
}

// String returns the skip message, or "" if s is nil.
func (s *Skip) String() string {
	switch {
	case s == nil:
		return ""
	case s.RuleReason != "":
		return s.formatCause() + ": " + s.RuleReason
	}
	return s.formatCause()
}

func (s *Skip) formatCause() string {
	switch s.Kind {
	case OnlyOnOtherTargets:
		return "runs only on " + strings.Join(s.Names, ", ")
	case ExcludedOnTarget:
		return "excluded on " + strings.Join(s.Names, ", ")
	case LabelDisabled:
		return fmt.Sprintf("%s tests are off (--include %[1]s)", s.Names[0])
	case CannotLink:
		return s.UnlinkableReason
	case NeedsSeveralMIGInstances:
		return s.UnmetClauses.FormatSkipReason() + ": a process can use only one MIG instance"
	case NeedsMoreMemory:
		return fmt.Sprintf("needs %s of device memory, and the largest device has %s",
			bytesize.Format(s.RequiredBytes), bytesize.Format(s.LargestDeviceBytes))
	}
	return s.UnmetClauses.FormatSkipReason()
}

// An ExcludedPackage is a package that has no unit on Target.
type ExcludedPackage struct {
	Target, Package, Reason string
	// RunsOnOtherTarget means that the unit was removed as redundant. It would run if Target were requested by name.
	RunsOnOtherTarget bool
}

// A NoteKind classifies a Note.
type NoteKind int

// Values of NoteKind.
const (
	UnmatchedRule NoteKind = iota
	UnknownLabel
	NoEarlierFailures
	NotCompiled
	// NoMatch is for a -run pattern that matches no test, and NoSubtestMatch for one that matched no subtest.
	NoMatch
	NoSubtestMatch
	// RunsOnce reports the number of packages that an automatic run schedules on only one device target.
	RunsOnce
)

// A Note is an informational message about a plan. It does not fail the run.
type Note struct {
	Kind NoteKind
	// Subject is the rule's location, the label, the pattern, the package with its UnlinkableReason, or a list of
	// targets. Suggestion is the most similar label or test name.
	Subject, Suggestion string
	PackageCount        int
}

func (n Note) String() string {
	var text string
	switch n.Kind {
	case UnmatchedRule:
		text = fmt.Sprintf("the rule at %s matches no test", n.Subject)
	case UnknownLabel:
		text = "no selected test has the label " + n.Subject
	case NoEarlierFailures:
		text = "there are no failures to run again"
	case NotCompiled:
		text = "not compiled: " + n.Subject
	case NoMatch:
		text = "no test matches -run " + n.Subject
	case NoSubtestMatch:
		text = "no subtest matches -run " + n.Subject
	case RunsOnce:
		text = fmt.Sprintf("packages that do not depend on the target (%d) run once, with a device; "+
			"--targets=%s runs them on each", n.PackageCount, n.Subject)
	}
	if n.Suggestion != "" {
		text += "; did you mean " + n.Suggestion + "?"
	}
	return text
}
