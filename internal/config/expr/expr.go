// Package expr parses and evaluates requirements such as "cuda.cc>=8.0 && (cudnn || nccl) && !simulator". It imports
// only the standard library, because users' tests link it through gputest.
package expr

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/gpurun/gpurun/internal/base/lists"
)

// An Expr is satisfied when all of its clauses are. The empty Expr is always satisfied.
type Expr []Clause

// A Clause is a node of the syntax tree: an operator with its operands or, if it has no operands, a term.
type Clause struct {
	term     Term
	operator operator
	operands []Clause
}

// A Term is "name" or "name OP value".
type Term struct {
	Name  string
	Op    string
	Value string

	// quotedValue is Value as it was written, if it was quoted.
	quotedValue string
	// pattern is the compiled Value, if Op is MatchOp.
	pattern *regexp.Regexp
}

// MatchOp is the Term.Op that matches a regular expression.
const MatchOp = "=~"

// An operator is a logical operator. A greater value binds tighter.
type operator int

const (
	commaOperator operator = iota
	orOperator
	andOperator
	barOperator
	notOperator
)

var operatorTexts = [...]string{
	commaOperator: ", ", orOperator: " || ", andOperator: " && ", barOperator: "|", notOperator: "!",
}

func (o operator) isConjunction() bool { return o == commaOperator || o == andOperator }

// NewComparison returns the clause "name op value", without validating it.
func NewComparison(name, op, value string) Clause {
	return Clause{term: Term{Name: name, Op: op, Value: value}}
}

func (c Clause) isTerm() bool { return len(c.operands) == 0 }

// SplitConjunctions returns an equivalent Expr in which no clause is a conjunction.
func (e Expr) SplitConjunctions() Expr {
	var clauses Expr
	for _, clause := range e {
		if !clause.isTerm() && clause.operator.isConjunction() {
			clauses = append(clauses, Expr(clause.operands).SplitConjunctions()...)
		} else {
			clauses = append(clauses, clause)
		}
	}
	return clauses
}

// ListTerms returns the terms of e, in order.
func (e Expr) ListTerms() []Term {
	var terms []Term
	for _, clause := range e {
		clause.VisitTerms(func(term Term, _ bool) { terms = append(terms, term) })
	}
	return terms
}

// VisitTerms calls visit for each term of c. isNegated is true under an odd number of ! operators.
func (c Clause) VisitTerms(visit func(term Term, isNegated bool)) {
	if c.isTerm() {
		visit(c.term, false)
	}
	for _, operand := range c.operands {
		operand.VisitTerms(func(term Term, isNegated bool) { visit(term, isNegated != (c.operator == notOperator)) })
	}
}

// ListNames returns the capability name of each term in e.
func (e Expr) ListNames() []string {
	return lists.Map(e.ListTerms(), func(term Term) string { return term.Name })
}

// FormatSkipReason formats e, a list of unmet clauses, as a skip message: "requires: [a + b]".
func (e Expr) FormatSkipReason() string {
	return "requires: [" + strings.Join(lists.RemoveDuplicates(lists.Map(e, Clause.String)), " + ") + "]"
}

func (e Expr) String() string {
	return strings.Join(lists.Map(e, Clause.String), operatorTexts[commaOperator])
}

// String returns c with the operators that it was written with, and with only the necessary parentheses.
func (c Clause) String() string {
	if c.isTerm() {
		return c.term.String()
	}
	texts := lists.Map(c.operands, func(operand Clause) string {
		isNegatedComparison := c.operator == notOperator && operand.term.Op != ""
		if isNegatedComparison || !operand.isTerm() && operand.operator <= c.operator {
			return "(" + operand.String() + ")"
		}
		return operand.String()
	})
	if c.operator == notOperator {
		return operatorTexts[notOperator] + texts[0]
	}
	return strings.Join(texts, operatorTexts[c.operator])
}

func (t Term) String() string { return t.Name + t.Op + cmp.Or(t.quotedValue, t.Value) }
