package bundle

import (
	"archive/zip"
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/gotool/testsource"
	"github.com/gpurun/gpurun/internal/pipeline/build"
	"github.com/gpurun/gpurun/internal/pipeline/catalog"
	"github.com/gpurun/gpurun/internal/pipeline/plan"
	"github.com/gpurun/gpurun/internal/pipeline/project"
	"github.com/gpurun/gpurun/internal/pipeline/target"
)

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func createFile(t *testing.T, path, text string) {
	t.Helper()
	requireNoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	requireNoError(t, os.WriteFile(path, []byte(text), 0o600))
}

func assertFileContent(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("%s contains %q (%v), want %q", path, got, err, want)
	}
}

// newContents returns the contents of a project with one package, m/a, that was built for the target cpu with -race.
func newContents(t *testing.T) Contents {
	t.Helper()
	root := t.TempDir()
	binaryPath := filepath.Join(t.TempDir(), "a.test")
	createFile(t, binaryPath, "binary")
	createFile(t, filepath.Join(root, "a", "testdata", "input.txt"), "input")
	createFile(t, filepath.Join(root, "kernels", "add.cl"), "kernel")
	cfg, err := config.Parse(filepath.Join(root, config.FileName), root, []byte(`bundle_files = ["kernels/*.cl"]`))
	requireNoError(t, err)
	args, err := gocmd.ParseArgs([]string{"-race"})
	requireNoError(t, err)
	cpuTarget := &target.Target{Name: "cpu", GoSettings: gocmd.Settings{"GOOS": runtime.GOOS, "GOARCH": runtime.GOARCH}}
	pkg := &catalog.Package{
		Path: "m/a", Dir: filepath.Join(root, "a"), Tests: []testsource.Func{{Name: "TestA"}},
		HasTestFiles: true, HasTestMain: true, UsesSeed: true, MayCallAgree: true, Backends: []string{"cuda"},
		UnlinkableReason: "reason", IsTargetIndependent: true, IgnoresTargetName: true,
		CodeDigest: "code", BinaryKey: "key", ContentDigest: "content", BuildSpec: &catalog.BuildSpec{},
	}
	return Contents{
		Checkout: &catalog.Checkout{Project: project.New(root, cfg), Config: cfg, Args: args},
		Catalog: &catalog.Catalog{
			Sources:  []catalog.Source{{Path: pkg.Path, Dir: pkg.Dir}},
			Packages: map[string][]*catalog.Package{"cpu": {pkg}},
		},
		Targets:      []*target.Target{cpuTarget},
		BuildResults: []build.Result{{Build: &plan.Build{Target: cpuTarget, Package: pkg}, BinaryPath: binaryPath}},
	}
}

// writeAndOpen writes contents to a file, and opens it for a run with commandLine.
func writeAndOpen(t *testing.T, contents Contents, commandLine ...string) *Bundle {
	t.Helper()
	var buffer bytes.Buffer
	requireNoError(t, Write(t.Context(), &buffer, contents))
	path := filepath.Join(t.TempDir(), "bundle.zip")
	createFile(t, path, buffer.String())
	args, err := gocmd.ParseArgs(commandLine)
	requireNoError(t, err)
	b, err := Open(Options{Path: path, Dir: t.TempDir(), Args: args})
	requireNoError(t, err)
	t.Cleanup(b.Release)
	return b
}

func supplyPackage(ctx context.Context, b *Bundle, pkg *catalog.Package) build.Result {
	results := make(chan build.Result, 1)
	b.Supply(ctx, []*plan.Build{{Package: pkg}}, results)
	return <-results
}

func TestRoundTripPreservesPackageAndFiles(t *testing.T) {
	contents := newContents(t)
	b := writeAndOpen(t, contents)
	got := b.decodePackage(b.manifest.Targets[0].Packages[0], "")
	want := *contents.Catalog.Packages["cpu"][0]
	want.Dir, want.BuildSpec = filepath.Join(b.dir, "files", "a"), nil
	if !reflect.DeepEqual(*got, want) {
		t.Errorf("got %+v, want %+v", *got, want)
	}
	result := supplyPackage(t.Context(), b, got)
	if result.Status != build.Built {
		t.Fatalf("result = %+v, want Built", result)
	}
	assertFileContent(t, result.BinaryPath, "binary")
	assertFileContent(t, filepath.Join(got.Dir, "testdata", "input.txt"), "input")
	assertFileContent(t, filepath.Join(got.Dir, "..", "kernels", "add.cl"), "kernel")
	if _, err := exec.LookPath(result.BinaryPath); err != nil && runtime.GOOS != "windows" {
		t.Errorf("the extracted binary is not executable: %v", err)
	}
}

func TestSupplyFailsForMissingBinary(t *testing.T) {
	b := writeAndOpen(t, newContents(t))
	result := supplyPackage(t.Context(), b, &catalog.Package{Path: "m/b", BinaryKey: "other", HasTestFiles: true})
	if result.Status != build.Failed || !strings.Contains(result.ErrorOutput, "not in the bundle") {
		t.Errorf("result = %+v, want Failed for a missing package", result)
	}
}

func TestSupplyReportsCancellation(t *testing.T) {
	contents := newContents(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	result := supplyPackage(ctx, writeAndOpen(t, contents), contents.Catalog.Packages["cpu"][0])
	if result.Status != build.Canceled {
		t.Errorf("result = %+v, want Canceled", result)
	}
}

func TestWriteRejectsUnmatchedFilePattern(t *testing.T) {
	contents := newContents(t)
	contents.Checkout.Config.BundleFiles = []string{"*.missing"}
	if err := Write(t.Context(), io.Discard, contents); err == nil || !strings.Contains(err.Error(), "*.missing") {
		t.Errorf("err = %v, want an error that names the pattern", err)
	}
}

func TestReadCatalogValidatesCommandLine(t *testing.T) {
	contents := newContents(t)
	for commandLine, wantError := range map[string]string{
		"./a -race -run=TestA": "",
		"-cover":               "already compiled",
		"-tags=other":          "already compiled",
		"./b":                  "has no package ./b",
	} {
		_, err := writeAndOpen(t, contents, strings.Fields(commandLine)...).ReadCatalog(t.Context(), catalog.Request{})
		if (err == nil) != (wantError == "") || !strings.Contains(fmt.Sprint(err), wantError) {
			t.Errorf("%s: err = %v, want %q", commandLine, err, wantError)
		}
	}
}

// formatArchive returns a zip file with manifestText, unless that is "", and an empty extraEntry, unless that is nil.
func formatArchive(t *testing.T, manifestText string, extraEntry *zip.FileHeader) string {
	t.Helper()
	var buffer bytes.Buffer
	archive := zip.NewWriter(&buffer)
	if manifestText != "" {
		entry, err := archive.Create(manifestName)
		requireNoError(t, err)
		_, err = io.WriteString(entry, manifestText)
		requireNoError(t, err)
	}
	if extraEntry != nil {
		_, err := archive.CreateRaw(extraEntry)
		requireNoError(t, err)
	}
	requireNoError(t, archive.Close())
	return buffer.String()
}

func TestOpenRejectsInvalidArchive(t *testing.T) {
	validManifest := fmt.Sprintf(`{"schema":1,"config_dir":".","work_dir":".","targets":[{"os":%q,"arch":%q,`+
		`"packages":[{"path":"m/a","dir":"a","build":"key"}]}]}`, runtime.GOOS, runtime.GOARCH)
	editManifest := func(oldText, newText string) string {
		return formatArchive(t, strings.Replace(validManifest, oldText, newText, 1), nil)
	}
	addEntry := func(name string, mode fs.FileMode, sizeBytes uint64) string {
		header := &zip.FileHeader{Name: name, UncompressedSize64: sizeBytes}
		header.SetMode(mode)
		return formatArchive(t, validManifest, header)
	}
	validArchive := addEntry("files/a", 0o600, 0)
	for name, c := range map[string]struct{ archive, wantError string }{
		"valid":                 {validArchive, ""},
		"truncated":             {validArchive[:len(validArchive)/2], "is truncated"},
		"no manifest":           {formatArchive(t, "", nil), "is not a bundle"},
		"malformed manifest":    {editManifest("{", "["), "is corrupt"},
		"no schema":             {editManifest(`"schema":1,`, ""), "has no schema"},
		"newer schema":          {editManifest(`"schema":1`, `"schema":2`), "upgrade gpurun"},
		"other platform":        {editManifest(runtime.GOOS, "plan9"), "is built for plan9/"},
		"empty import path":     {editManifest(`"m/a"`, `""`), "has no import path"},
		"nonlocal package path": {editManifest(`"dir":"a"`, `"dir":"../a"`), "outside the extraction directory"},
		"nonlocal binary key":   {editManifest(`"key"`, `"../../key"`), "outside the extraction directory"},
		"nonlocal entry":        {addEntry("../a", 0o600, 0), `entry "../a"`},
		"symbolic link":         {addEntry("files/a", fs.ModeSymlink, 0), `entry "files/a"`},
		"oversized entry":       {addEntry("files/a", 0o600, maxUnpackedBytes+1), "uncompressed size exceeds"},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "bundle.zip")
			createFile(t, path, c.archive)
			b, err := Open(Options{Path: path, Dir: t.TempDir()})
			if err == nil {
				b.Release()
			}
			if (err == nil) != (c.wantError == "") || !strings.Contains(fmt.Sprint(err), c.wantError) {
				t.Errorf("err = %v, want %q", err, c.wantError)
			}
		})
	}
}
