package gocmd

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"go/version"
	"io"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"
)

// minGoVersion is the first release whose go test -c reports failures as JSON.
const minGoVersion = "go1.24"

// A Tool is the go command with a fixed working directory and environment.
type Tool struct {
	Path string
	Dir  string
	Env  []string
}

// FindTool locates the go command on PATH.
func FindTool(dir string, env []string) (Tool, error) {
	path, err := exec.LookPath("go")
	if err != nil {
		return Tool{}, errors.New("the go command is not on PATH; " +
			"install Go from https://go.dev/dl, or run a prebuilt bundle with --bundle")
	}
	return Tool{Path: path, Dir: dir, Env: env}, nil
}

// Settings holds the parts of go env that gpurun needs.
type Settings map[string]string

var settingNames = []string{
	"GOVERSION", "GOROOT", "GOOS", "GOARCH", "GOHOSTOS", "GOHOSTARCH", "GOEXE", "GOFLAGS", "GOMOD", "GOWORK",
	"GOCACHE", "GOMODCACHE", "GOENV", "CC", "CXX", "PKG_CONFIG", "GOGCCFLAGS",
	"CGO_ENABLED", "CGO_CPPFLAGS", "CGO_CFLAGS", "CGO_CXXFLAGS", "CGO_LDFLAGS",
}

// prefixMapRegexp matches the flag in GOGCCFLAGS that names a different temporary directory in every invocation.
var prefixMapRegexp = regexp.MustCompile(`'-f(file|debug)-prefix-map=[^']*'|-f(file|debug)-prefix-map=\S*`)

// ReadSettings runs go env, whose output includes the defaults and the values stored by go env -w.
func (t Tool) ReadSettings(ctx context.Context) (Settings, error) {
	output, err := t.runCommand(ctx, append([]string{"env", "-json"}, settingNames...))
	if err != nil {
		return nil, err
	}
	var settings Settings
	if err := json.Unmarshal(output, &settings); err != nil {
		return nil, fmt.Errorf("reading go env: %w", err)
	}
	settings["GOGCCFLAGS"] = prefixMapRegexp.ReplaceAllString(settings["GOGCCFLAGS"], "")
	goVersion := settings.Version()
	if version.IsValid(goVersion) && version.Compare(version.Lang(goVersion), minGoVersion) < 0 {
		return nil, fmt.Errorf("%s is %s, and gpurun needs %s or later", t.Path, goVersion, minGoVersion)
	}
	return settings, nil
}

// Version returns the release, such as "go1.27.5", without experiments.
func (s Settings) Version() string {
	release, _, _ := strings.Cut(strings.TrimPrefix(s["GOVERSION"], "devel "), " ")
	return release
}

// A Module is a main module or one that it depends on.
type Module struct {
	Path    string
	Version string
	Dir     string
	GoMod   string
	Main    bool
}

// ListModules runs go list -m for modulePaths, or for the main modules if modulePaths is empty.
func (t Tool) ListModules(ctx context.Context, modulePaths ...string) ([]Module, error) {
	command := []string{"list", "-m", "-e", "-json=Path,Version,Dir,GoMod,Main", "--"}
	output, err := t.runCommand(ctx, append(command, modulePaths...))
	if err != nil {
		return nil, err
	}
	return decodeJSONStream[Module](output)
}

// CheckBuild runs go build -n for importPath. That fails if the package's #cgo directives have a flag that go rejects
// as unsafe.
func (t Tool) CheckBuild(ctx context.Context, loadFlags []string, importPath string) error {
	_, err := t.runCommand(ctx, slices.Concat([]string{"build", "-n"}, loadFlags, []string{"--", importPath}))
	return err
}

func decodeJSONStream[T Module | *Package](output []byte) ([]T, error) {
	var values []T
	for decoder := json.NewDecoder(bytes.NewReader(output)); ; {
		var value T
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
			return values, nil
		} else if err != nil {
			return nil, fmt.Errorf("reading go list: %w", err)
		}
		values = append(values, value)
	}
}

// BuildEnvironment returns t.Env with PWD set to t.Dir, which prevents go from resolving symbolic links in t.Dir.
func (t Tool) BuildEnvironment() []string { return append(slices.Clip(t.Env), "PWD="+t.Dir) }

func (t Tool) runCommand(ctx context.Context, args []string) ([]byte, error) {
	command := exec.CommandContext(ctx, t.Path, overrideGOFLAGS(args)...)
	var stderr strings.Builder
	// go list is short-lived and retains most of its allocations, so garbage collection only slows it.
	command.Env = append([]string{"GOGC=400"}, t.BuildEnvironment()...)
	command.Dir = t.Dir
	command.Stderr = &stderr
	command.WaitDelay = time.Second
	stdout, err := command.Output()
	if err != nil {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		return nil, fmt.Errorf("go %s: %s", args[0], cmp.Or(strings.TrimSpace(stderr.String()), err.Error()))
	}
	return stdout, nil
}
