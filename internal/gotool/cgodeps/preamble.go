package cgodeps

import (
	"go/ast"
	"go/parser"
	"go/token"
	"strings"
)

// ExtractPreamble returns the C code in the comment above a Go file's import "C", with its #cgo lines.
func ExtractPreamble(source []byte) string {
	file, _ := parser.ParseFile(token.NewFileSet(), "", source, parser.ImportsOnly|parser.ParseComments)
	var code strings.Builder
	for _, declaration := range file.Decls {
		imports, isImport := declaration.(*ast.GenDecl)
		if !isImport {
			continue
		}
		for _, spec := range imports.Specs {
			importSpec, isImport := spec.(*ast.ImportSpec)
			if !isImport || importSpec.Path.Value != `"C"` {
				continue
			}
			comments := importSpec.Doc
			if comments == nil && len(imports.Specs) == 1 {
				comments = imports.Doc
			}
			writeComments(&code, comments)
		}
	}
	return code.String()
}

func writeComments(code *strings.Builder, group *ast.CommentGroup) {
	if group == nil {
		return
	}
	for _, comment := range group.List {
		if text, isBlock := strings.CutPrefix(comment.Text, "/*"); isBlock {
			code.WriteString(strings.TrimSuffix(text, "*/"))
		} else {
			code.WriteString(strings.TrimPrefix(comment.Text, "//") + "\n")
		}
	}
	// As in cgo, the preamble of a second import "C" starts on a new line.
	if !strings.HasSuffix(code.String(), "\n") {
		code.WriteString("\n")
	}
}
