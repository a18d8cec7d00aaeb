// Package testsource finds tests and their //gpurun: directives in source files. Querying a test binary instead would
// run its init functions and TestMain, which may open the device.
package testsource

import (
	"go/ast"
	"go/doc"
	"go/parser"
	"go/token"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A Kind is one of the four kinds of function that package testing runs. A binary runs them in ascending order.
type Kind int

// Bundles store these values, so they must not change.
const (
	Test      Kind = 0
	Fuzz      Kind = 1
	Example   Kind = 2
	Benchmark Kind = 3
)

// A Directive is one //gpurun:KEY VALUE // REASON comment.
type Directive struct {
	Source string `json:"source"` // file:line
	Key    string `json:"key"`
	Value  string `json:"value"`
	Reason string `json:"reason,omitempty"`
	// IsFileWide marks a directive above the package clause.
	IsFileWide bool `json:"file_wide,omitempty"`
}

// A Func is a function that go test runs.
type Func struct {
	Name             string      `json:"name"`
	Kind             Kind        `json:"kind,omitempty"`
	File             string      `json:"file"`
	Line             int         `json:"line"`
	MayCallParallel  bool        `json:"parallel,omitempty"`   // may call t.Parallel
	HasDuplicateName bool        `json:"twice,omitempty"`      // also in the external test package
	Directives       []Directive `json:"directives,omitempty"` // file-wide directives first
}

// A File is the declarations of one _test.go file.
type File struct {
	Funcs       []Func
	Directives  []Directive // the file-wide directives
	HasTestMain bool
	// Calls maps each function to the names of the functions that it calls or passes to t.Run.
	Calls map[string][]string
}

// Parse parses source as one test file. fileName is used in source locations. A syntax error gives a partial result and
// no error, since the compiler reports it.
func Parse(fileName string, source []byte) (file File, err error) {
	fileSet := token.NewFileSet()
	mode := parser.ParseComments | parser.SkipObjectResolution
	syntaxTree, syntaxErr := parser.ParseFile(fileSet, fileName, source, mode)
	reader := directiveReader{fileName: fileName, fileSet: fileSet, visitedGroups: map[*ast.CommentGroup]bool{}}
	var fileDirectives []Directive
	for _, group := range syntaxTree.Comments {
		if group.End() < syntaxTree.Package {
			fileDirectives = append(fileDirectives, reader.readDirectives(group)...)
		}
	}
	for i := range fileDirectives {
		fileDirectives[i].IsFileWide = true
	}

	file = File{Directives: fileDirectives, Calls: map[string][]string{}}
	examples := listRunnableExamples(syntaxTree)
	for _, declaration := range syntaxTree.Decls {
		function, isFunction := declaration.(*ast.FuncDecl)
		if !isFunction {
			file.Calls[packageScopeKey] = append(file.Calls[packageScopeKey], listCalledNames(declaration)...)
			continue
		}
		file.Calls[function.Name.Name] = append(file.Calls[function.Name.Name], listCalledNames(function)...)
		kind, isTest := classifyFunction(function, examples)
		switch {
		case function.Recv != nil:
		case function.Name.Name == "TestMain" && !hasTestingTParameter(function):
			file.HasTestMain = true
		case isTest:
			file.Funcs = append(file.Funcs, Func{
				Name: function.Name.Name, Kind: kind, File: filepath.Base(fileName),
				Line:       reader.getLineNumber(function.Pos()),
				Directives: slices.Concat(fileDirectives, reader.readDirectives(function.Doc)),
			})
		}
	}
	if syntaxErr == nil {
		err = reader.checkUnused(syntaxTree.Comments)
	}
	return file, err
}

func listRunnableExamples(file *ast.File) []string {
	var names []string
	for _, example := range doc.Examples(file) {
		if example.Output != "" || example.EmptyOutput {
			names = append(names, "Example"+example.Name)
		}
	}
	return names
}

func classifyFunction(function *ast.FuncDecl, examples []string) (Kind, bool) {
	name := function.Name.Name
	for kind, prefix := range []string{Test: "Test", Fuzz: "Fuzz", Example: "Example", Benchmark: "Benchmark"} {
		if suffix, found := strings.CutPrefix(name, prefix); found {
			nextRune, _ := utf8.DecodeRuneInString(suffix)
			return Kind(kind), !unicode.IsLower(nextRune) && (Kind(kind) != Example || slices.Contains(examples, name))
		}
	}
	return 0, false
}

// hasTestingTParameter distinguishes TestMain(*testing.T), an ordinary test, from TestMain(*testing.M).
func hasTestingTParameter(function *ast.FuncDecl) (hasParameter bool) {
	ast.Inspect(function.Type.Params, func(n ast.Node) bool {
		if pointer, ok := n.(*ast.StarExpr); ok {
			hasParameter = getUnqualifiedName(pointer.X) == "T"
		}
		return true
	})
	return hasParameter
}

func getUnqualifiedName(expression ast.Expr) string {
	switch expression := expression.(type) {
	case *ast.Ident:
		return expression.Name
	case *ast.SelectorExpr:
		return expression.Sel.Name
	case *ast.IndexExpr:
		return getUnqualifiedName(expression.X)
	}
	return ""
}

// packageScopeKey is the key in File.Calls for the calls in package-level variable declarations.
const packageScopeKey = ""

// listCalledNames lists the functions that declaration calls or passes to t.Run.
func listCalledNames(declaration ast.Decl) []string {
	var names []string
	ast.Inspect(declaration, func(n ast.Node) bool {
		call, isCall := n.(*ast.CallExpr)
		if !isCall {
			return true
		}
		names = append(names, getUnqualifiedName(call.Fun))
		if len(call.Args) == 2 && getUnqualifiedName(call.Fun) == "Run" {
			names = append(names, getUnqualifiedName(call.Args[1]))
		}
		return true
	})
	slices.Sort(names)
	return slices.Compact(names)
}
