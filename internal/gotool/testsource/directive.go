package testsource

import (
	"fmt"
	"go/ast"
	"go/token"
	"regexp"
	"strings"

	"github.com/gpurun/gpurun/internal/config/expr"
)

type directiveReader struct {
	fileName      string
	fileSet       *token.FileSet
	visitedGroups map[*ast.CommentGroup]bool
}

// gofmt inserts a space after the slashes of any comment that is not a lowercase directive, so directivePattern accepts
// that form too. An ordinary comment has a space after the colon, or a version, as in a container image reference.
// The groups are the key, the value and the reason, which cannot start inside the quoted operand of a comparison.
var directivePattern = regexp.MustCompile(
	`^//\s*(?i:gpurun):(\S+)((?:[=~]\s*(?:` + expr.QuotedValuePattern + `)|.)*?)(?:\s//(.*))?$`)

var imageReferencePattern = regexp.MustCompile(`^//\s+(?i:gpurun):(latest|v?\d)`)

func (r directiveReader) getLineNumber(pos token.Pos) int {
	return r.fileSet.PositionFor(pos, false).Line
}

func (r directiveReader) formatLocation(comment *ast.Comment) string {
	return fmt.Sprintf("%s:%d", r.fileName, r.getLineNumber(comment.Pos()))
}

func (r directiveReader) readDirectives(group *ast.CommentGroup) []Directive {
	if group == nil {
		return nil
	}
	r.visitedGroups[group] = true
	var directives []Directive
	for _, comment := range group.List {
		text := comment.Text
		if suffix, hasSpace := strings.CutPrefix(text, "//gpurun: "); hasSpace {
			text = "//gpurun:" + strings.TrimSpace(suffix)
		}
		match := directivePattern.FindStringSubmatch(text)
		if match != nil && !imageReferencePattern.MatchString(text) {
			directives = append(directives, Directive{
				Source: r.formatLocation(comment), Key: match[1],
				Value: strings.TrimSpace(match[2]), Reason: strings.TrimSpace(match[3]),
			})
		}
	}
	return directives
}

func (r directiveReader) checkUnused(groups []*ast.CommentGroup) error {
	for _, group := range groups {
		for _, comment := range group.List {
			if !r.visitedGroups[group] && strings.HasPrefix(comment.Text, "//gpurun:") {
				return fmt.Errorf("%s: this directive applies to nothing; "+
					"put it directly above a test function, or above the package clause", r.formatLocation(comment))
			}
		}
	}
	return nil
}
