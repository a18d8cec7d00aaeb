// Package coverage merges the coverage profiles of any number of processes.
package coverage

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"golang.org/x/tools/cover"
)

// A Profile is a set of blocks with their execution counts. The zero Profile is empty and ready for use.
type Profile struct {
	// Mode is "set", "count" or "atomic", or "" while the profile is empty.
	Mode   string
	counts map[block]int
}

type block struct {
	file                string
	startLine, startCol int
	endLine, endCol     int
	statementCount      int
}

// Read parses the profile at path. It returns an empty profile if the file is missing or malformed, as after a crash.
func Read(path string) *Profile {
	text, _ := os.ReadFile(path)
	return Parse(text)
}

// Parse parses text. It returns an empty profile if text is malformed.
func Parse(text []byte) *Profile {
	p, _ := Decode(bytes.NewReader(text))
	return p
}

// HeaderPrefix is the start of a profile's first line.
const HeaderPrefix = "mode:"

// Decode reads a profile from reader. On error it also returns an empty profile.
func Decode(reader io.Reader) (*Profile, error) {
	files, err := cover.ParseProfilesFromReader(reader)
	p := &Profile{counts: map[block]int{}}
	for _, file := range files {
		p.Mode = file.Mode
		for _, b := range file.Blocks {
			p.counts[block{file.FileName, b.StartLine, b.StartCol, b.EndLine, b.EndCol, b.NumStmt}] += b.Count
		}
	}
	return p, err
}

// IsEmpty reports whether the profile has no blocks.
func (p *Profile) IsEmpty() bool { return len(p.counts) == 0 }

// Add adds the counts of other to p.
func (p *Profile) Add(other *Profile) {
	if p.counts == nil {
		p.counts = map[block]int{}
	}
	// -race on one target makes its mode atomic. If the modes differ, only "set" is valid for all counts.
	if p.Mode == "" || other.Mode == "set" {
		p.Mode = other.Mode
	}
	for b, count := range other.counts {
		p.counts[b] += count
	}
}

// FindConflictingFile returns a file that p and other divide into different blocks, or "". Merging such profiles would
// count its statements twice.
func (p *Profile) FindConflictingFile(other *Profile) string {
	files := map[string]bool{}
	for b := range p.counts {
		files[b.file] = true
	}
	var conflictingFiles []string
	for b := range other.counts {
		if _, found := p.counts[b]; files[b.file] && !found {
			conflictingFiles = append(conflictingFiles, b.file)
		}
	}
	if len(conflictingFiles) == 0 {
		return ""
	}
	return slices.Min(conflictingFiles)
}

// FilterByPackage returns the blocks of the package importPath, excluding its subpackages.
func (p *Profile) FilterByPackage(importPath string) *Profile {
	packageProfile := &Profile{Mode: p.Mode, counts: map[block]int{}}
	for b, count := range p.counts {
		if name, hasPrefix := strings.CutPrefix(b.file, importPath+"/"); hasPrefix && !strings.Contains(name, "/") {
			packageProfile.counts[b] = count
		}
	}
	return packageProfile
}

// CountStatements returns the number of statements and the number that were executed.
func (p *Profile) CountStatements() (statementCount, coveredCount int) {
	for b, count := range p.counts {
		statementCount += b.statementCount
		if count > 0 {
			coveredCount += b.statementCount
		}
	}
	return statementCount, coveredCount
}

// FormatSummary returns the line that go test prints for a package, or "" if there are no statements.
func (p *Profile) FormatSummary() string {
	statementCount, coveredCount := p.CountStatements()
	if statementCount == 0 {
		return ""
	}
	return fmt.Sprintf("coverage: %.1f%% of statements", 100*float64(coveredCount)/float64(statementCount))
}

// Write writes the profile in go's format.
func (p *Profile) Write(w io.Writer) error {
	if _, err := fmt.Fprintln(w, "mode:", cmp.Or(p.Mode, "set")); err != nil {
		return err
	}
	for _, b := range slices.SortedFunc(maps.Keys(p.counts), compareBlocks) {
		count := p.counts[b]
		if p.Mode == "set" {
			count = min(count, 1)
		}
		_, err := fmt.Fprintf(w, "%s:%d.%d,%d.%d %d %d\n",
			b.file, b.startLine, b.startCol, b.endLine, b.endCol, b.statementCount, count)
		if err != nil {
			return err
		}
	}
	return nil
}

func compareBlocks(a, b block) int {
	return cmp.Or(strings.Compare(a.file, b.file),
		a.startLine-b.startLine, a.startCol-b.startCol, a.endLine-b.endLine, a.endCol-b.endCol)
}
