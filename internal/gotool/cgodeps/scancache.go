package cgodeps

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/base/atomicfile"
	"github.com/gpurun/gpurun/internal/base/digest"
	"github.com/gpurun/gpurun/internal/base/environ"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/parallel"
)

// A dependencyScan is a tool's list of the files that it reads. Listing them can take as long as compiling, so a scan
// is cached with everything that it depends on, and is reused until any of that changes.
type dependencyScan struct {
	ScanTime          time.Time `json:"Asked"`
	EnvironmentDigest string    `json:"Environment"` // a compiler wrapper may read any variable
	Files             []inputFile
	// DirectoryDigests maps each directory that the tool searches to a digest of its entry names, since a new file can
	// shadow an existing one.
	DirectoryDigests map[string]string `json:"Folders"`
	// Digest covers the content of Files, but not their paths or timestamps.
	Digest string

	missingDependencies []MissingDependency
	isIncomplete        bool
}

// An inputFile is the state of one input at the time of the scan.
type inputFile struct {
	Path          string
	Stamp         digest.FileStamp
	ContentDigest string `json:"Content"`
}

func (f inputFile) hasChanged() bool {
	info, err := os.Stat(f.Path)
	return err != nil || digest.NewFileStamp(info) != f.Stamp
}

// A toolListing is the result of running a tool to list its inputs.
type toolListing struct {
	files, directories []string
	// extraInputs are the other values that affect the build output and that go does not track.
	extraInputs         []string
	missingDependencies []MissingDependency
	failed              bool
}

// loadOrScan returns the cached scan for cacheKey, which is a digest of the tool's command and input. It calls
// listInputs if that scan is missing or stale.
func (s *Scanner) loadOrScan(cacheKey string, env []string, listInputs func() toolListing) dependencyScan {
	environmentDigest := digest.HashStrings(lists.Filter(env, affectsTools)...)
	return s.scanCache.Get(cacheKey+environmentDigest, func() dependencyScan {
		path := filepath.Join(s.dir, cacheKey+".json")
		var cachedScan dependencyScan
		if text, err := os.ReadFile(path); err != nil || json.Unmarshal(text, &cachedScan) != nil {
			cachedScan = dependencyScan{}
		}
		currentScan := cachedScan
		if cachedScan.EnvironmentDigest != environmentDigest || !s.isUpToDate(cachedScan) {
			scanTime := time.Now()
			currentScan = s.hashListing(listInputs(), cachedScan)
			currentScan.ScanTime = scanTime
			currentScan.EnvironmentDigest = environmentDigest
			if !currentScan.isIncomplete {
				// If the write fails, the next run only has to scan again.
				_ = atomicfile.WriteFile(path, func(w io.Writer) error {
					return json.NewEncoder(w).Encode(currentScan)
				})
			}
		}
		currentScan.Digest = s.resolveDigest(currentScan.Digest)
		return currentScan
	})
}

// affectsTools is false for the variables that a shell or gpurun changes between commands.
func affectsTools(entry string) bool {
	name, _, _ := strings.Cut(entry, "=")
	return !slices.Contains([]string{"_", "PWD", "OLDPWD", "SHLVL"}, name) && !strings.HasPrefix(name, "GPURUN_")
}

func (s *Scanner) isUpToDate(cachedScan dependencyScan) bool {
	for _, f := range cachedScan.Files {
		if !f.Stamp.IsReliable(cachedScan.ScanTime) || f.hasChanged() {
			return false
		}
	}
	for dir, namesDigest := range cachedScan.DirectoryDigests {
		if s.hashDirectoryNames(dir) != namesDigest {
			return false
		}
	}
	return true
}

// hashDirectoryNames returns a digest of the entry names in dir. It excludes Go files and hidden files, which are
// created and deleted during editing and which no C tool searches for.
func (s *Scanner) hashDirectoryNames(dir string) string {
	return s.directoryDigestCache.Get(dir, func() string {
		entries, _ := os.ReadDir(dir)
		var names []string
		for _, entry := range entries {
			if name := entry.Name(); name[0] != '.' && filepath.Ext(name) != ".go" {
				names = append(names, name)
			}
		}
		return digest.HashStrings(names...)
	})
}

// hashListing hashes the files in listing. It reuses the digests in cachedScan for unchanged files, which may be large.
func (s *Scanner) hashListing(listing toolListing, cachedScan dependencyScan) dependencyScan {
	scan := dependencyScan{
		DirectoryDigests:    map[string]string{},
		missingDependencies: listing.missingDependencies,
		isIncomplete:        listing.failed,
	}
	cachedDigests := map[inputFile]string{}
	for _, f := range cachedScan.Files {
		if f.Stamp.IsReliable(cachedScan.ScanTime) {
			cachedDigests[inputFile{Path: f.Path, Stamp: f.Stamp}] = f.ContentDigest
		}
	}
	scan.Files = parallel.Map(listing.files, func(path string) inputFile {
		return s.hashInputFile(path, cachedDigests)
	})
	parts := slices.Clone(listing.extraInputs)
	for _, f := range scan.Files {
		parts = append(parts, f.ContentDigest)
		scan.isIncomplete = scan.isIncomplete || f.ContentDigest == ""
	}
	for _, dir := range listing.directories {
		scan.DirectoryDigests[dir] = s.hashDirectoryNames(dir)
	}
	if scan.isIncomplete {
		parts = append(parts, s.nonce)
	}
	scan.Digest = digest.HashStrings(parts...)
	return scan
}

// A contentDigest is the digest of a file, or "" if the file includes other files that no tool lists.
type contentDigest string

func (s *Scanner) hashInputFile(path string, cachedDigests map[inputFile]string) inputFile {
	f := inputFile{Path: path}
	info, err := os.Stat(path)
	if err != nil {
		return f
	}
	f.Stamp = digest.NewFileStamp(info)
	if fileDigest, found := cachedDigests[f]; found {
		f.ContentDigest = fileDigest
		return f
	}
	computeDigest := func() contentDigest { return hashContent(path, info.Size()) }
	f.ContentDigest = string(s.contentDigestCache.Get(f, computeDigest))
	return f
}

func hashContent(path string, sizeBytes int64) contentDigest {
	// A header or a thin archive is never this large, and a larger library must not be read into memory.
	const maxTextBytes = 16 << 20
	if sizeBytes > maxTextBytes {
		hexDigest, err := digest.HashFile(path)
		if err != nil {
			return ""
		}
		return contentDigest(hexDigest)
	}
	data, err := os.ReadFile(path)
	// A thin archive refers to other files, which no tool lists.
	isText := !bytes.Contains(data, []byte{0})
	if err != nil || bytes.HasPrefix(data, []byte("!<thin>\n")) || isText && hasUnlistedInclude(data) {
		return ""
	}
	return contentDigest(digest.HashBytes(data))
}

var assemblerIncludeRegexp = regexp.MustCompile(`\.(incbin|INCBIN)\b|\.(include|INCLUDE)\s+\\?"`)

// hasUnlistedInclude reports whether source has an assembler directive that reads a file, which the compiler does not
// list.
func hasUnlistedInclude(source []byte) bool {
	// The regular expression is slow, and the substring check excludes almost all headers.
	mayMatch := bytes.Contains(source, []byte(".inc")) || bytes.Contains(source, []byte(".INC"))
	return mayMatch && assemblerIncludeRegexp.Match(source)
}

// invalidateDigest writes a tombstone file, so that resolveDigest never returns hexDigest again.
func (s *Scanner) invalidateDigest(hexDigest string) {
	_ = atomicfile.WriteFile(s.getTombstonePath(hexDigest), func(io.Writer) error { return nil })
}

// resolveDigest returns hexDigest, or a digest derived from it if it has been invalidated.
func (s *Scanner) resolveDigest(hexDigest string) string {
	for {
		// Updating the modification time prevents the cache from evicting a tombstone that is in use.
		now := time.Now()
		if os.Chtimes(s.getTombstonePath(hexDigest), now, now) != nil {
			return hexDigest
		}
		hexDigest = digest.HashStrings(hexDigest)
	}
}

func (s *Scanner) getTombstonePath(hexDigest string) string {
	return filepath.Join(s.dir, hexDigest+".retired")
}

// findExecutables returns the paths of all executables in command, such as "ccache gcc", since a wrapper can add its
// own flags.
func findExecutables(command, env []string) []string {
	var paths []string
	variables := environ.Parse(env)
	for _, arg := range command {
		if path, err := variables.LookPath(arg); err == nil {
			paths = append(paths, path)
		}
	}
	return paths
}
