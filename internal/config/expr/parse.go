package expr

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// maxNestingDepth limits nested parentheses, and so the recursion of every function on a Clause.
const maxNestingDepth = 100

// maxQuotedRunes limits the part of an expression that an error message quotes.
const maxQuotedRunes = 300

// QuotedValuePattern is the regular expression for a quoted value. Only a double-quoted value has escapes: \" and \\.
const QuotedValuePattern = `"(?:[^"\\]|\\.)*"|'[^']*'|` + "`[^`]*`"

var (
	quotedValueRegexp     = regexp.MustCompile(`^(?:` + QuotedValuePattern + `)`)
	logicalOperatorRegexp = regexp.MustCompile(`^(?:,|\|\|?|&&)`)
	nameRegexp            = regexp.MustCompile("^[^\\s,|&()<>=!\"'`]+")
	comparisonOpRegexp    = regexp.MustCompile(`^(?:[=!]~|[<>=!]+)`)

	escapeReplacer = strings.NewReplacer(`\"`, `"`, `\\`, `\`)
	comparisonOps  = []string{"=", "==", "!=", "<", "<=", ">", ">=", MatchOp}
)

// Parse parses text as an expression. customNames lists the project-defined capabilities.
func Parse(text string, customNames []string) (Expr, error) {
	text = strings.TrimSpace(text)
	p := parser{remainingText: text, customNames: customNames}
	clause, err := p.parseBinary(commaOperator)
	if err == nil && p.remainingText != "" {
		err = p.newTrailingTextError()
	}
	if err != nil {
		return nil, fmt.Errorf("requirement %.*q: %w", maxQuotedRunes, text, err)
	}
	if !clause.isTerm() && clause.operator == commaOperator {
		return clause.operands, nil
	}
	return Expr{clause}, nil
}

// A parser is a recursive descent parser.
type parser struct {
	// remainingText never starts with white space.
	remainingText string
	customNames   []string
	nestingDepth  int
}

// consumePrefix removes prefix from p.remainingText, and reports whether it was there.
func (p *parser) consumePrefix(prefix string) bool {
	text, hasPrefix := strings.CutPrefix(p.remainingText, prefix)
	p.remainingText = strings.TrimSpace(text)
	return hasPrefix
}

// consumeMatch removes and returns the match of the anchored pattern, or "".
func (p *parser) consumeMatch(pattern *regexp.Regexp) string {
	match := pattern.FindString(p.remainingText)
	p.consumePrefix(match)
	return match
}

// newTrailingTextError returns the error for text that cannot follow a complete clause.
func (p *parser) newTrailingTextError() error {
	switch {
	case p.remainingText == "":
		return errors.New("a ( has no matching )")
	case p.remainingText[0] == ')':
		return errors.New("a ) has no matching (")
	}
	return fmt.Errorf("unexpected %.*q; join terms with && (all) or || (any)", maxQuotedRunes, p.remainingText)
}

// parseBinary parses operands that are joined by o, each of which has only operators that bind tighter.
func (p *parser) parseBinary(o operator) (Clause, error) {
	if o == notOperator {
		return p.parseUnary()
	}
	clause := Clause{operator: o}
	token := strings.TrimSpace(operatorTexts[o])
	for {
		operand, err := p.parseBinary(o + 1)
		if err != nil {
			return Clause{}, err
		}
		clause.operands = append(clause.operands, operand)
		if logicalOperatorRegexp.FindString(p.remainingText) != token {
			break
		}
		p.consumePrefix(token)
	}
	if len(clause.operands) == 1 {
		return clause.operands[0], nil
	}
	return clause, nil
}

func (p *parser) parseUnary() (Clause, error) {
	if !p.consumePrefix("!") {
		return p.parsePrimary()
	}
	if strings.HasPrefix(p.remainingText, "!") {
		return Clause{}, errors.New("double negation is not allowed")
	}
	isParenthesized := strings.HasPrefix(p.remainingText, "(")
	operand, err := p.parsePrimary()
	if err == nil && operand.term.Op != "" && !isParenthesized {
		err = fmt.Errorf("a comparison cannot start with !; write !(%s), or use the opposite operator", operand)
	}
	return Clause{operator: notOperator, operands: []Clause{operand}}, err
}

func (p *parser) parsePrimary() (Clause, error) {
	if !p.consumePrefix("(") {
		term, err := p.parseTerm()
		return Clause{term: term}, err
	}
	if p.nestingDepth == maxNestingDepth {
		return Clause{}, fmt.Errorf("parentheses are nested more than %d deep", maxNestingDepth)
	}
	p.nestingDepth++
	clause, err := p.parseBinary(commaOperator)
	p.nestingDepth--
	if err == nil && !p.consumePrefix(")") {
		err = p.newTrailingTextError()
	}
	return clause, err
}

func (p *parser) parseTerm() (term Term, err error) {
	name := p.consumeMatch(nameRegexp)
	if name == "" {
		return Term{}, errors.New("a term has no name")
	}
	if term.Name, err = CanonicalizeName(name, p.customNames); err != nil {
		return Term{}, err
	}
	if term.Op = p.consumeMatch(comparisonOpRegexp); term.Op == "" {
		return term, nil
	}
	if !slices.Contains(comparisonOps, term.Op) {
		return Term{}, fmt.Errorf("%q is not an operator; use ==, !=, <, <=, >, >= or =~", term.Op)
	}
	switch term.quotedValue = p.consumeMatch(quotedValueRegexp); {
	case term.quotedValue != "":
		term.Value = unquoteValue(term.quotedValue)
	case strings.IndexAny(p.remainingText, "\"'`") == 0:
		return Term{}, fmt.Errorf("the value of %s has no closing %c", term.Name, p.remainingText[0])
	case term.Op == MatchOp:
		return Term{}, fmt.Errorf(`=~ needs a quoted regular expression, as in %s=~"A100|H100"`, term.Name)
	default:
		term.Value = p.consumeUnquotedValue()
	}
	if term.Value == "" {
		return Term{}, fmt.Errorf("%s%s is missing a value", term.Name, term.Op)
	}
	if term.Op == MatchOp {
		if term.pattern, err = regexp.Compile(term.Value); err != nil {
			return Term{}, err
		}
	}
	return term, term.checkValue()
}

func unquoteValue(quotedValue string) string {
	value := quotedValue[1 : len(quotedValue)-1]
	if quotedValue[0] == '"' {
		return escapeReplacer.Replace(value)
	}
	return value
}

// consumeUnquotedValue removes and returns the text before the next binary operator or unmatched closing parenthesis.
// The value may contain spaces, as in "16 GB".
func (p *parser) consumeUnquotedValue() string {
	text := p.remainingText
	end := 0
	for openCount := 0; end < len(text) && !logicalOperatorRegexp.MatchString(text[end:]); end++ {
		switch text[end] {
		case '(':
			openCount++
		case ')':
			openCount--
		}
		if openCount < 0 {
			break
		}
	}
	p.consumePrefix(text[:end])
	return strings.TrimSpace(text[:end])
}
