package gocmd

import (
	"go/build"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/gpurun/gpurun/internal/base/fsutil"
)

// IsLocalPattern reports whether pattern matches directories rather than import paths.
func IsLocalPattern(pattern string) bool {
	return build.IsLocalImport(filepath.ToSlash(pattern)) || filepath.IsAbs(pattern)
}

// A PackageMatcher reports whether a package matches a set of patterns.
type PackageMatcher func(importPath, dir string) bool

// CompilePackagePatterns compiles the go command's package patterns. Relative directories are resolved against baseDir.
func CompilePackagePatterns(patterns []string, baseDir string) PackageMatcher {
	var dirExpressions, pathExpressions []string
	for _, pattern := range patterns {
		if IsLocalPattern(pattern) {
			dirPattern := filepath.ToSlash(fsutil.JoinIfRelative(baseDir, pattern))
			dirExpressions = append(dirExpressions, convertWildcards(dirPattern))
		} else {
			pathExpressions = append(pathExpressions, convertWildcards(path.Clean(pattern)))
		}
	}
	dirRegexp := regexp.MustCompile("^(" + strings.Join(dirExpressions, "|") + ")$")
	pathRegexp := regexp.MustCompile("^(" + strings.Join(pathExpressions, "|") + ")$")
	return func(importPath, dir string) bool {
		if pathExpressions != nil && pathRegexp.MatchString(importPath) {
			return true
		}
		return dirExpressions != nil && dirRegexp.MatchString(filepath.ToSlash(dir))
	}
}

func convertWildcards(pattern string) string {
	pattern, isRecursive := strings.CutSuffix(strings.ToValidUTF8(pattern, "\uFFFD"), "/...")
	expression := strings.ReplaceAll(regexp.QuoteMeta(pattern), `\.\.\.`, ".*")
	if isRecursive {
		expression += "(/.*)?"
	}
	return expression
}

// FormatLocalPattern formats path as a pattern relative to dir, such as "./a/...".
func FormatLocalPattern(dir, path string) string {
	relativePath, err := filepath.Rel(dir, path)
	if err != nil {
		return path
	}
	relativePath = filepath.ToSlash(relativePath)
	if build.IsLocalImport(relativePath) {
		return relativePath
	}
	return "./" + relativePath
}
