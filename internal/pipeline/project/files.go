package project

import (
	"encoding/json"
	"fmt"
	"go/build/constraint"
	"go/scanner"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/gpurun/gpurun/internal/base/digest"
	"github.com/gpurun/gpurun/internal/base/fsutil"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/parallel"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/gotool/testsource"
)

// A FileCache reads source files through an overlay, as the go command does, and caches their digests and parse
// results.
type FileCache struct {
	workDir string
	overlay Overlay
	// IsTestOutput, if not nil, identifies the testdata files that tests wrote. They do not count as inputs.
	IsTestOutput func(path string) bool

	digests        parallel.Memo[string, string]
	testFiles      parallel.Memo[string, testsource.File]
	testdataStamps parallel.Memo[string, string]

	// mu guards stampedFiles, which has the stamp of each file at the time that HashFile or ParseTestFile read it.
	mu           sync.Mutex
	stampedFiles []stampedFile
}

type stampedFile struct {
	path  string
	stamp digest.FileStamp
}

// An Overlay is the content of the file that go's -overlay flag names. A path that Replace maps to "" is deleted.
type Overlay struct{ Replace map[string]string }

// ReadOverlay reads overlayPath and resolves its paths against workDir. An empty overlayPath gives an empty overlay.
func ReadOverlay(overlayPath, workDir string) (Overlay, error) {
	overlay := Overlay{Replace: map[string]string{}}
	if overlayPath == "" {
		return overlay, nil
	}
	var rawOverlay Overlay
	text, err := os.ReadFile(fsutil.JoinIfRelative(workDir, overlayPath))
	if err == nil {
		err = json.Unmarshal(text, &rawOverlay)
	}
	if err != nil {
		return overlay, fmt.Errorf("-overlay: %w", err)
	}
	for originalPath, replacementPath := range rawOverlay.Replace {
		if replacementPath != "" {
			replacementPath = fsutil.JoinIfRelative(workDir, replacementPath)
		}
		overlay.Replace[fsutil.JoinIfRelative(workDir, originalPath)] = replacementPath
	}
	return overlay, nil
}

// WithOverlay returns a cache that reads files through overlay. It returns f if overlay is empty.
func (f *FileCache) WithOverlay(overlay Overlay) *FileCache {
	if len(overlay.Replace) == 0 {
		return f
	}
	overlay.Replace = maps.Clone(overlay.Replace)
	return &FileCache{workDir: f.workDir, overlay: overlay, IsTestOutput: f.IsTestOutput}
}

// ResolveOverlay returns the overlay's replacement for path, or path if there is none.
func (f *FileCache) ResolveOverlay(path string) string {
	if replacement, isReplaced := f.overlay.Replace[path]; isReplaced {
		return replacement
	}
	return path
}

// Read returns the content of path, or nil if it is unreadable. The go command reports that error.
func (f *FileCache) Read(path string) []byte {
	text, _ := os.ReadFile(f.ResolveOverlay(path))
	return text
}

// HashFile returns the content digest of path.
func (f *FileCache) HashFile(path string) string {
	return f.digests.Get(path, func() string {
		return digest.HashBytes(f.readAndStamp(path))
	})
}

func (f *FileCache) readAndStamp(path string) []byte {
	stamp := readFileStamp(f.ResolveOverlay(path))
	f.mu.Lock()
	f.stampedFiles = append(f.stampedFiles, stampedFile{path: f.ResolveOverlay(path), stamp: stamp})
	f.mu.Unlock()
	return f.Read(path)
}

// readFileStamp returns the zero stamp if path does not exist.
func readFileStamp(path string) digest.FileStamp {
	info, err := os.Stat(path)
	if err != nil {
		return digest.FileStamp{}
	}
	return digest.NewFileStamp(info)
}

// HasEdits reports whether any file has changed since it was read.
func (f *FileCache) HasEdits() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.ContainsFunc(f.stampedFiles, stampedFile.isEdited)
}

func (file stampedFile) isEdited() bool { return readFileStamp(file.path) != file.stamp }

// InvalidateEdited clears the testdata stamps and the cache entries of files that changed after they were read. It
// returns the paths of those files.
func (f *FileCache) InvalidateEdited() (editedPaths []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.testdataStamps.Clear()
	f.stampedFiles = slices.DeleteFunc(f.stampedFiles, func(file stampedFile) bool {
		isEdited := file.isEdited()
		if isEdited {
			f.digests.Delete(file.path)
			f.testFiles.Delete(file.path)
			editedPaths = append(editedPaths, file.path)
		}
		return isEdited
	})
	return editedPaths
}

// ParseTestFile returns the declarations of the _test.go file at path.
func (f *FileCache) ParseTestFile(path string) (testsource.File, error) {
	return f.testFiles.TryGet(path, func() (testsource.File, error) {
		name := strings.TrimPrefix(gocmd.FormatLocalPattern(f.workDir, path), "./")
		return testsource.Parse(name, f.readAndStamp(path))
	})
}

// ListAllTests returns the tests in packageDir, regardless of build constraints.
func (f *FileCache) ListAllTests(packageDir PackageDir) []testsource.Func {
	var tests []testsource.Func
	for _, name := range packageDir.GoFiles {
		if strings.HasSuffix(name, "_test.go") {
			file, _ := f.ParseTestFile(filepath.Join(packageDir.Dir, name))
			tests = append(tests, file.Funcs...)
		}
	}
	return tests
}

// StampTestdata returns a digest that changes with any file in the testdata directory of dir, or of its ancestors up to
// rootDir. It uses only file metadata, because testdata can be large.
func (f *FileCache) StampTestdata(dir, rootDir string) string {
	return f.testdataStamps.Get(dir, func() string {
		var parts []string
		if parentDir := filepath.Dir(dir); dir != rootDir && fsutil.IsWithin(rootDir, dir) && parentDir != dir {
			parts = append(parts, f.StampTestdata(parentDir, rootDir))
		}
		_ = WalkFiles(filepath.Join(dir, "testdata"), func(path string, info fs.FileInfo) {
			isOutput := f.IsTestOutput != nil && f.IsTestOutput(path)
			if !info.IsDir() && !isOutput {
				parts = append(parts, path, fmt.Sprint(digest.NewFileStamp(info)))
			}
		})
		return digest.HashStrings(parts...)
	})
}

// A Constraint is a file's //go:build line, or its legacy // +build lines.
type Constraint struct {
	Text string // the first line's expression, or "" if there is none
	Tags []string
}

var tagNamePattern = regexp.MustCompile(`[\pL\pN_.]+`)

// ParseConstraint extracts the build constraint from the text of a Go file.
func ParseConstraint(text []byte) Constraint {
	var result Constraint
	var tokenScanner scanner.Scanner
	tokenScanner.Init(token.NewFileSet().AddFile("", -1, len(text)), text, nil, scanner.ScanComments)
	for {
		_, kind, comment := tokenScanner.Scan()
		if kind != token.COMMENT {
			return result
		}
		expression, err := constraint.Parse(strings.TrimSpace(comment))
		if err != nil {
			continue
		}
		result.Tags = append(result.Tags, tagNamePattern.FindAllString(expression.String(), -1)...)
		if result.Text == "" {
			result.Text = expression.String()
		}
	}
}

// ComputeRevision returns a content digest of the project's Go and native files, testdata, go.mod, go.sum and
// extraPaths. It is independent of the project's location and of build tags, so it is comparable between hosts.
func (p *Project) ComputeRevision(extraPaths []string) string {
	tree := p.Tree()
	var paths []string
	for _, module := range p.Modules {
		paths = append(paths, filepath.Join(module.Dir, "go.mod"), filepath.Join(module.Dir, "go.sum"))
	}
	for _, packageDir := range tree.Packages {
		for _, name := range packageDir.GoFiles {
			paths = append(paths, filepath.Join(packageDir.Dir, name))
		}
	}
	for _, dir := range tree.TestdataDirs {
		_ = WalkFiles(dir, func(path string, info fs.FileInfo) {
			if !info.IsDir() {
				paths = append(paths, path)
			}
		})
	}
	entries := parallel.Map(lists.SortUnique(paths, tree.NativeFiles, extraPaths), func(path string) string {
		contentDigest, _ := digest.HashFile(path)
		return gocmd.FormatLocalPattern(p.Root, path) + " " + contentDigest
	})
	return digest.HashStrings(lists.SortUnique(entries)...)
}
