package project

import (
	"bytes"
	"go/scanner"
	"go/token"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/parallel"
	"github.com/gpurun/gpurun/internal/device/backend"
	"github.com/gpurun/gpurun/internal/gotool/cgodeps"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
)

// A SourceScan is the result of scanning all the project's source files, regardless of build constraints. Ordinary
// comments are ignored.
type SourceScan struct {
	Tags  []string
	Usage BackendUsage
	// AlwaysLinkedDirs maps a backend name to the directories that link its library in a file with no build constraint.
	AlwaysLinkedDirs map[string][]string
}

// ScanSources reads every source file of the project on the first call, and caches the result.
func (p *Project) ScanSources() SourceScan { return p.getSourceScan() }

// A fileScan is the result of scanning one file.
type fileScan struct {
	dir        string
	constraint Constraint
	links      []Link
	usage      BackendUsage
}

func (p *Project) scanAllFiles() SourceScan {
	tree := p.Tree()
	var paths []string
	for _, packageDir := range tree.Packages {
		for _, name := range packageDir.GoFiles {
			paths = append(paths, filepath.Join(packageDir.Dir, name))
		}
	}
	sourceScan := SourceScan{Usage: BackendUsage{}, AlwaysLinkedDirs: map[string][]string{}}
	for _, scan := range parallel.Map(slices.Concat(paths, tree.NativeFiles), p.scanFile) {
		sourceScan.Tags = append(sourceScan.Tags, scan.constraint.Tags...)
		sourceScan.Usage.Merge(scan.usage)
		for _, link := range scan.links {
			if scan.constraint.Text == "" {
				sourceScan.AlwaysLinkedDirs[link.Backend] = append(sourceScan.AlwaysLinkedDirs[link.Backend], scan.dir)
			}
		}
	}
	sourceScan.Tags = lists.SortUnique(sourceScan.Tags)
	return sourceScan
}

var cgoLinkerLinePattern = regexp.MustCompile(`(?m)^\s*#cgo .*LDFLAGS:(.*)`)

func (p *Project) scanFile(path string) fileScan {
	text := p.Files.Read(path)
	location := strings.TrimPrefix(gocmd.FormatLocalPattern(p.WorkDir, path), "./")
	scan := fileScan{dir: filepath.Dir(path), usage: BackendUsage{}}
	if filepath.Ext(path) == ".go" {
		scan.constraint = ParseConstraint(text)
		scan.links = findPreambleLinks(text)
		scan.usage.Merge(p.findDirectiveUsage(path, text))
	}
	for _, link := range scan.links {
		scan.usage.Add(link.Backend, Evidence{Kind: LibraryLink, Identifier: link.Library, Location: location})
	}
	if slices.Contains(scan.constraint.Tags, "gpu") {
		scan.usage.Add(backend.CUDA, Evidence{Kind: GenericGPUTag, Identifier: "gpu", Location: location})
	}
	for _, b := range backend.ListAll() {
		for _, tag := range scan.constraint.Tags {
			if strings.HasPrefix(tag+"_", b.Name+"_") || slices.Contains(b.Tags, tag) {
				scan.usage.Add(b.Name, Evidence{Kind: BackendTag, Identifier: tag, Location: location})
			}
		}
		// Few files contain a keyword, so comments are stripped only after a match in the raw text.
		if findKeywordEvidence(b, text, location).Exists() {
			scan.usage.Add(b.Name, findKeywordEvidence(b, stripComments(path, text), location))
		}
	}
	delete(scan.usage, backend.CPU)
	return scan
}

func findPreambleLinks(text []byte) []Link {
	if !bytes.Contains(text, []byte("#cgo")) {
		return nil
	}
	var links []Link
	for _, match := range cgoLinkerLinePattern.FindAllStringSubmatch(cgodeps.ExtractPreamble(text), -1) {
		links = append(links, ParseLinkFlags(strings.Fields(match[1]))...)
	}
	return links
}

var directiveTokenPattern = regexp.MustCompile(`!?\w+`)

// findDirectiveUsage returns the backends that the directives of a test file request.
func (p *Project) findDirectiveUsage(path string, text []byte) BackendUsage {
	usage := BackendUsage{}
	if !strings.HasSuffix(path, "_test.go") || !bytes.Contains(text, []byte("gpurun:")) {
		return usage
	}
	file, _ := p.Files.ParseTestFile(path)
	for _, test := range file.Funcs {
		for _, directive := range test.Directives {
			if !slices.Contains([]string{"requires", "targets", "must_run"}, strings.ToLower(directive.Key)) {
				continue
			}
			for _, backendName := range directiveTokenPattern.FindAllString(strings.ToLower(directive.Value), -1) {
				if slices.Contains(backend.ListNames(), backendName) {
					evidence := Evidence{Kind: DirectiveReference, Identifier: backendName, Location: directive.Source}
					usage.Add(backendName, evidence)
				}
			}
		}
	}
	return usage
}

func findKeywordEvidence(b backend.Backend, text []byte, location string) Evidence {
	isInText := func(keyword string) bool { return bytes.Contains(text, []byte(keyword)) }
	if file, found := lists.Find(b.DriverFiles, isInText); found {
		return Evidence{Kind: DriverFileReference, Identifier: file, Location: location}
	}
	if keyword, found := lists.Find(b.HintKeywords, isInText); found {
		return Evidence{Kind: KeywordMatch, Identifier: keyword, Location: location}
	}
	return Evidence{}
}

// HasKeywordInCode reports whether the source file at path contains any of keywords outside its comments.
func (f *FileCache) HasKeywordInCode(path string, keywords ...string) bool {
	hasKeyword := func(text []byte) bool {
		return slices.ContainsFunc(keywords, func(keyword string) bool { return bytes.Contains(text, []byte(keyword)) })
	}
	text := f.Read(path)
	return hasKeyword(text) && hasKeyword(stripComments(path, text))
}

func stripComments(path string, text []byte) []byte {
	if filepath.Ext(path) == ".go" {
		return stripGoComments(text)
	}
	return stripCComments(text)
}

// stripGoComments returns the identifiers and literals of a Go file, and the C code of its cgo preamble.
func stripGoComments(text []byte) []byte {
	code := stripCComments([]byte(cgodeps.ExtractPreamble(text)))
	var tokenScanner scanner.Scanner
	tokenScanner.Init(token.NewFileSet().AddFile("", -1, len(text)), text, nil, 0)
	for {
		_, kind, literal := tokenScanner.Scan()
		if kind == token.EOF {
			return code
		}
		code = append(append(code, ' '), literal...)
	}
}

// cCommentOrLiteralPattern also matches literals, so that slashes inside a literal do not start a comment.
var cCommentOrLiteralPattern = regexp.MustCompile(
	`("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')|//(?:\\\r?\n|[^\n])*|(?s:/\*.*?\*/)`)

// stripCComments returns C-family source text without its comments.
func stripCComments(text []byte) []byte {
	return cCommentOrLiteralPattern.ReplaceAll(text, []byte("$1 "))
}
