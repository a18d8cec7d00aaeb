package project

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/fsutil"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
)

// A Query is the package patterns for one go command, which runs in Dir.
type Query struct {
	Dir string
	// IsStandalone means that Dir is a module outside the workspace, so the go command must ignore go.work.
	IsStandalone bool
	Patterns     []string
	// OriginalPatterns maps each entry of Patterns to the command-line argument that produced it.
	OriginalPatterns map[string]string
}

// RoutePatterns distributes patterns into queries, according to the modules that each pattern matches.
func (p *Project) RoutePatterns(patterns []string) []*Query {
	var queries []*Query
	for _, originalPattern := range patterns {
		baseModule, isInProject := p.findBaseModule(originalPattern)
		nestedModules := p.listCoveredModules(originalPattern, baseModule)
		if isInProject || len(nestedModules) == 0 {
			pattern := originalPattern
			if gocmd.IsLocalPattern(originalPattern) {
				pattern = fsutil.JoinIfRelative(p.WorkDir, originalPattern)
			}
			queries = p.addPattern(queries, baseModule, pattern, originalPattern)
		}
		for _, module := range nestedModules {
			queries = p.addPattern(queries, module, filepath.Join(module.Dir, "..."), originalPattern)
		}
	}
	return queries
}

// findBaseModule returns the module that contains the base path of pattern.
func (p *Project) findBaseModule(pattern string) (Module, bool) {
	if gocmd.IsLocalPattern(pattern) {
		return p.FindModule(fsutil.JoinIfRelative(p.WorkDir, pattern))
	}
	return p.findInnermostModule(func(module Module) bool { return strings.HasPrefix(pattern+"/", module.Path+"/") })
}

// listCoveredModules returns the modules other than baseModule that a pattern ending in "..." matches.
func (p *Project) listCoveredModules(pattern string, baseModule Module) []Module {
	if !strings.HasSuffix(pattern, "...") {
		return nil
	}
	isMatch := gocmd.CompilePackagePatterns([]string{pattern}, p.WorkDir)
	var nestedModules []Module
	for _, module := range p.Modules {
		if module.Dir != baseModule.Dir && isMatch(module.Path, module.Dir) {
			nestedModules = append(nestedModules, module)
		}
	}
	return nestedModules
}

func (p *Project) addPattern(queries []*Query, module Module, pattern, originalPattern string) []*Query {
	dir := p.WorkDir
	if module.IsStandalone {
		dir = module.Dir
	}
	index := slices.IndexFunc(queries, func(q *Query) bool {
		return q.Dir == dir && q.IsStandalone == module.IsStandalone
	})
	if index < 0 {
		index = len(queries)
		query := &Query{Dir: dir, IsStandalone: module.IsStandalone, OriginalPatterns: map[string]string{}}
		queries = append(queries, query)
	}
	if filepath.IsAbs(pattern) {
		pattern = gocmd.FormatLocalPattern(dir, pattern)
	}
	queries[index].Patterns = append(queries[index].Patterns, pattern)
	queries[index].OriginalPatterns[pattern] = originalPattern
	return queries
}
