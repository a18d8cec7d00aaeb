package project

import (
	"fmt"
	"strings"

	"github.com/gpurun/gpurun/internal/device/backend"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
)

// An EvidenceKind is a kind of evidence that a project uses a backend. A greater value takes precedence in messages.
type EvidenceKind int

// Bundles store these values, so they must not change. Those below GenericGPUTag are heuristics, and the others are
// explicit declarations by the project.
const (
	NoEvidence      EvidenceKind = 0
	ImportPathMatch EvidenceKind = 1
	KeywordMatch    EvidenceKind = 2
	// GenericGPUTag is the build tag gpu, which specifies no backend. It is attributed to cuda.
	GenericGPUTag       EvidenceKind = 3
	DriverFileReference EvidenceKind = 4
	BindingImport       EvidenceKind = 5
	LibraryLink         EvidenceKind = 6
	DirectiveReference  EvidenceKind = 7
	BackendTag          EvidenceKind = 8
	ConfigReference     EvidenceKind = 9
)

// Evidence is the strongest indication that a project uses one backend.
type Evidence struct {
	Kind       EvidenceKind `json:"sign"`
	Identifier string       `json:"what,omitempty"`  // the tag, library, keyword or import path
	Location   string       `json:"where,omitempty"` // the file or package
}

// Exists reports whether Kind is other than NoEvidence.
func (u Evidence) Exists() bool { return u.Kind != NoEvidence }

// IsDeclared reports whether the evidence is explicit, not heuristic. Only then may an unavailable backend fail a run.
func (u Evidence) IsDeclared() bool { return u.Kind >= GenericGPUTag }

func (u Evidence) String() string {
	switch u.Kind {
	case ImportPathMatch, BindingImport:
		return "the project imports " + u.Identifier
	case KeywordMatch, DriverFileReference, DirectiveReference, ConfigReference:
		return fmt.Sprintf("%s names %s", u.Location, u.Identifier)
	case LibraryLink:
		return fmt.Sprintf("%s links -l%s", u.Location, u.Identifier)
	case BackendTag, GenericGPUTag:
		return fmt.Sprintf("%s has the build tag %s", u.Location, u.Identifier)
	}
	return "not used by this project"
}

// BackendUsage maps each backend name to the evidence that the project uses it.
type BackendUsage map[string]Evidence

// Add records evidence for backendName, unless the existing entry has an equal or greater Kind.
func (u BackendUsage) Add(backendName string, evidence Evidence) {
	if evidence.Kind > u[backendName].Kind {
		u[backendName] = evidence
	}
}

// Merge calls Add for each entry of other.
func (u BackendUsage) Merge(other BackendUsage) {
	for name, evidence := range other {
		u.Add(name, evidence)
	}
}

// FindImportedUsage returns the evidence in the import paths and #cgo LDFLAGS of the packages in listing.
func FindImportedUsage(listing *gocmd.Listing) BackendUsage {
	usage := BackendUsage{}
	for _, pkg := range listing.Packages {
		if pkg.Standard {
			continue
		}
		for _, link := range ParseLinkFlags(pkg.CgoLDFLAGS) {
			usage.Add(link.Backend, Evidence{Kind: LibraryLink, Identifier: link.Library, Location: pkg.Path()})
		}
		for _, b := range backend.ListAll() {
			usage.Add(b.Name, findImportEvidence(b, pkg.Path()))
		}
	}
	return usage
}

func findImportEvidence(b backend.Backend, importPath string) Evidence {
	for _, binding := range b.Bindings {
		if strings.HasPrefix(importPath+"/", binding+"/") {
			return Evidence{Kind: BindingImport, Identifier: importPath}
		}
	}
	for _, substring := range b.HintImports {
		if strings.Contains(strings.ToLower(importPath), substring) {
			return Evidence{Kind: ImportPathMatch, Identifier: importPath}
		}
	}
	return Evidence{}
}

// A Link is a backend's library in a package's linker flags.
type Link struct{ Backend, Library string }

// ParseLinkFlags returns the backend libraries that the C linker flags name.
func ParseLinkFlags(flags []string) []Link {
	var links []Link
	for i, flag := range flags {
		library, isLibraryFlag := strings.CutPrefix(flag, "-l")
		if i > 0 && (flags[i-1] == "-l" || flags[i-1] == "-framework") {
			library = flag
			isLibraryFlag = true
		}
		if backendName, isBackendLibrary := backend.FindByLibrary(library); isLibraryFlag && isBackendLibrary {
			links = append(links, Link{Backend: backendName, Library: library})
		}
	}
	return links
}
