package watch

import (
	"bytes"
	"fmt"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/atomicfile"
	"github.com/gpurun/gpurun/internal/base/digest"
	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/pipeline/project"
)

// A fileState is compared with its previous value to detect an edit. The zero value represents a missing file.
type fileState struct {
	// contentKey changes with the file's content. graphKey changes if the output of go list or the config might change.
	contentKey, graphKey string
}

// temporaryFilePattern matches the swap and backup files of Vim, Emacs and JetBrains editors.
var temporaryFilePattern = regexp.MustCompile(`~$|^\..*\.sw[a-px]$|^\.#|^#.*#$|___jb_\w+___$`)

func readFileState(path string) (state fileState, exists bool) {
	info, err := os.Stat(path)
	if target, linkErr := os.Readlink(path); linkErr == nil && err == nil && info.IsDir() {
		return fileState{contentKey: target, graphKey: target}, true
	}
	isTemporary := temporaryFilePattern.MatchString(filepath.Base(path)) || atomicfile.IsTempFile(path)
	if err != nil || !info.Mode().IsRegular() || isTemporary {
		return fileState{}, false
	}
	stamp := fmt.Sprint(digest.NewFileStamp(info))
	switch {
	case IsTestdata(path):
		return fileState{contentKey: stamp}, true
	case filepath.Ext(path) != ".go":
		return fileState{contentKey: stamp, graphKey: stamp}, true
	}
	source, _ := os.ReadFile(path)
	return fileState{contentKey: digest.HashBytes(source), graphKey: hashGraphInputs(source)}, true
}

// IsTestdata reports whether path is a non-Go file under a directory named testdata, where go list finds no package.
func IsTestdata(path string) bool {
	return filepath.Ext(path) != ".go" && slices.Contains(strings.Split(filepath.ToSlash(path), "/"), "testdata")
}

// IsSource reports whether path is a Go or native source file, a module or workspace file, or the config.
func IsSource(path string) bool {
	return filepath.Ext(path) == ".go" || project.IsNativeSource(path) ||
		slices.Contains([]string{"go.mod", "go.sum", "go.work", config.FileName}, filepath.Base(path))
}

// hashGraphInputs returns a digest of the parts of a Go file that go list reads: the text up to the end of the imports,
// and the go:embed lines.
func hashGraphInputs(source []byte) string {
	fileSet := token.NewFileSet()
	file, err := parser.ParseFile(fileSet, "", source, parser.ImportsOnly)
	if err != nil {
		return digest.HashBytes(source)
	}
	parts := []string{string(source[:fileSet.Position(file.End()).Offset])}
	for line := range bytes.Lines(source) {
		if bytes.Contains(line, []byte("//go:embed")) {
			parts = append(parts, string(line))
		}
	}
	return digest.HashStrings(parts...)
}
