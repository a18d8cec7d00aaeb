package expr

import (
	"slices"
	"strings"
)

// A Resolver looks up dynamic names, which cannot be enumerated in advance. If a function is nil, every name in its
// namespace is absent.
type Resolver struct {
	// LookupVariable resolves env.NAME. An empty variable counts as absent.
	LookupVariable func(name string) string
	// LookupTool resolves tool.NAME. Reading a version requires running the tool, so needsVersion is true only if a
	// term compares it.
	LookupTool func(name string, needsVersion bool) (version string, isPresent bool)
	// LookupLibrary resolves lib.NAME.
	LookupLibrary func(name string) (version string, isPresent bool)
	// LookupModule resolves module.PATH.
	LookupModule func(path string) (version string, isPresent bool)
}

// Resolve returns the dynamic names in e that are present, with their values. It looks up each name once.
func (s Resolver) Resolve(e Expr) Capabilities {
	capabilities := Capabilities{}
	names := e.ListNames()
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if value, isPresent := s.lookupName(name, e.hasComparison(name)); isPresent {
			capabilities[name] = value
		}
	}
	return capabilities
}

func (s Resolver) lookupName(name string, needsVersion bool) (value string, isPresent bool) {
	namespace := findNamespace(name)
	memberName := strings.TrimPrefix(name, namespace)
	switch {
	case namespace == variableNamespace && s.LookupVariable != nil:
		value = s.LookupVariable(memberName)
		return value, value != ""
	case namespace == toolNamespace && s.LookupTool != nil:
		return s.LookupTool(memberName, needsVersion)
	case namespace == libraryNamespace && s.LookupLibrary != nil:
		return s.LookupLibrary(memberName)
	case namespace == moduleNamespace && s.LookupModule != nil:
		return s.LookupModule(memberName)
	}
	return "", false
}

// hasComparison reports whether a term of e compares the value of the capability name.
func (e Expr) hasComparison(name string) bool {
	return slices.ContainsFunc(e.ListTerms(), func(term Term) bool {
		return term.Name == name && term.Op != ""
	})
}
