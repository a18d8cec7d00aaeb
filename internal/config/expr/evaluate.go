package expr

import (
	"slices"

	"github.com/gpurun/gpurun/internal/base/lists"
)

// A truthValue is a value of three-valued logic, ordered so that && is a minimum and || a maximum.
type truthValue int

const (
	falseValue truthValue = iota - 1
	unknownValue
	trueValue
)

// FindUnmetClauses returns the clauses of e.SplitConjunctions that capabilities does not satisfy. capabilities must
// include the dynamic names in e, which Resolver.Resolve provides.
func (e Expr) FindUnmetClauses(capabilities Capabilities) Expr {
	unmetClauses, _ := e.EvaluatePartially(capabilities, func(string) bool { return false })
	return unmetClauses
}

// EvaluatePartially is FindUnmetClauses for capabilities that do not cover the names for which isUnknown is true.
// unknownClauses are those whose value depends on such a name.
func (e Expr) EvaluatePartially(
	capabilities Capabilities, isUnknown func(name string) bool,
) (unmetClauses, unknownClauses Expr) {
	for _, clause := range e.SplitConjunctions() {
		switch clause.evaluate(capabilities, isUnknown) {
		case falseValue:
			unmetClauses = append(unmetClauses, clause)
		case unknownValue:
			unknownClauses = append(unknownClauses, clause)
		case trueValue:
		}
	}
	return unmetClauses, unknownClauses
}

func (c Clause) evaluate(capabilities Capabilities, isUnknown func(name string) bool) truthValue {
	if c.isTerm() {
		switch {
		case isUnknown(c.term.Name):
			return unknownValue
		case c.term.isSatisfied(capabilities):
			return trueValue
		}
		return falseValue
	}
	values := lists.Map(c.operands, func(operand Clause) truthValue {
		return operand.evaluate(capabilities, isUnknown)
	})
	switch {
	case c.operator == notOperator:
		return -values[0]
	case c.operator.isConjunction():
		return slices.Min(values)
	}
	return slices.Max(values)
}

func (t Term) isSatisfied(capabilities Capabilities) bool {
	value, isPresent := capabilities.Lookup(t.Name)
	if t.Op == "" {
		return isPresent
	}
	if !isPresent && t.Name == "devices" {
		// The capability devices is absent for a process with no device, but compares as a count of 0.
		value = "0"
		isPresent = true
	}
	if value == AnyValue && lookupKind(t.Name) != dynamicKind {
		return true
	}
	if t.Op == MatchOp {
		return isPresent && t.pattern.MatchString(value)
	}
	order, canCompare := t.compareValue(value)
	if !isPresent || !canCompare {
		return t.Op == "!="
	}
	switch t.Op {
	case "<":
		return order < 0
	case "<=":
		return order <= 0
	case ">":
		return order > 0
	case ">=":
		return order >= 0
	case "!=":
		return order != 0
	}
	return order == 0
}
