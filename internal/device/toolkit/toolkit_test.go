//go:build linux && amd64

package toolkit

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gpurun/gpurun/internal/device/backend"
)

func TestFindToolkitDetectsCUDALayouts(t *testing.T) {
	const (
		headerContent  = "=#define CUDA_VERSION 12040"
		newestRoot     = "/usr/local/cuda-12.4"
		condaTargetDir = "/env/targets/x86_64-linux"
		wheelsDir      = "/venv/lib/python3.12/site-packages/nvidia"
		cudartDir      = wheelsDir + "/cuda_runtime"
	)
	// A summary holds a toolkit's layout and version, and its paths relative to the test's root.
	type summary struct{ layout, version, includeDirs, libraryDirs, stubDirs, linkLibrary string }
	for _, c := range []struct {
		name  string
		files []string
		env   map[string]string
		want  summary
	}{
		{
			name: "the newest of two installations",
			files: []string{
				"/usr/local/cuda-9.2/include/cuda.h",
				newestRoot + "/include/cuda.h" + headerContent,
				newestRoot + "/lib64/stubs/libcuda.so",
			},
			want: summary{
				layout:      "installer",
				version:     "12.4",
				includeDirs: newestRoot + "/include",
				libraryDirs: newestRoot + "/lib64",
				stubDirs:    newestRoot + "/lib64/stubs",
			},
		},
		{
			name: "only the run-time library",
			files: []string{
				"/usr/local/cuda/lib64/libcudart.so.12",
				`/usr/local/cuda/version.json={"cuda":{"version":"12.2.20230823"}}`,
			},
			want: summary{layout: "installer", version: "12.2", libraryDirs: "/usr/local/cuda/lib64"},
		},
		{
			name: "conda",
			files: []string{
				"/env/conda-meta/history",
				"/env/bin/nvcc",
				"/env/lib/libz.so",
				condaTargetDir + "/include/cuda.h" + headerContent,
				condaTargetDir + "/lib/libcudart.so",
			},
			env: map[string]string{"PATH": "/env/bin"},
			want: summary{
				layout:      "conda",
				version:     "12.4",
				includeDirs: condaTargetDir + "/include",
				libraryDirs: condaTargetDir + "/lib",
				linkLibrary: condaTargetDir + "/lib/libcudart.so",
			},
		},
		{
			name: "Debian",
			files: []string{
				"/usr/bin/nvcc", "/usr/include/cuda.h" + headerContent, "/usr/lib/x86_64-linux-gnu/libcudart.so",
			},
			want: summary{layout: "system", version: "12.4", linkLibrary: "/usr/lib/x86_64-linux-gnu/libcudart.so"},
		},
		{
			name:  "wheels of CUDA 12",
			files: []string{cudartDir + "/include/cuda.h" + headerContent, wheelsDir + "/cudnn/lib/libcudnn.so.9"},
			env:   map[string]string{"VIRTUAL_ENV": "/venv"},
			want: summary{
				layout:      "wheel",
				version:     "12.4",
				includeDirs: cudartDir + "/include",
				libraryDirs: wheelsDir + "/cudnn/lib",
			},
		},
		{
			name: "wheels add only missing libraries for the same CUDA major version",
			files: []string{
				newestRoot + "/include/cuda.h" + headerContent, newestRoot + "/lib64/libcublas.so.12",
				wheelsDir + "/cublas/lib/libcublas.so.12", wheelsDir + "/cudnn/lib/libcudnn.so.9",
				wheelsDir + "/nccl/lib/libnccl.so.2", wheelsDir + "_nccl_cu13-2.27.7.dist-info/RECORD",
			},
			env: map[string]string{"VIRTUAL_ENV": "/venv"},
			want: summary{
				layout: "installer", version: "12.4", includeDirs: newestRoot + "/include",
				libraryDirs: newestRoot + "/lib64 " + wheelsDir + "/cudnn/lib",
			},
		},
		{
			name: "the HPC SDK, from its launcher",
			files: []string{
				"/sdk/compilers/bin/nvcc", "/sdk/cuda/11.8/include/cuda.h",
				"/sdk/cuda/12.4/include/cuda.h" + headerContent,
				"/sdk/cuda/12.4/bin/nvcc", "/sdk/math_libs/12.4/lib64/libcublas.so",
				"/sdk/math_libs/12.4/include/cublas.h",
			},
			env: map[string]string{"PATH": "/sdk/compilers/bin"},
			want: summary{
				layout: "installer", version: "12.4",
				includeDirs: "/sdk/cuda/12.4/include /sdk/math_libs/12.4/include",
				libraryDirs: "/sdk/math_libs/12.4/lib64",
			},
		},
		{
			name:  "wheels of CUDA 13",
			files: []string{wheelsDir + "/cu13/include/cuda.h=#define CUDA_VERSION 13000"},
			env:   map[string]string{"VIRTUAL_ENV": "/venv"},
			want:  summary{layout: "wheel", version: "13.0", includeDirs: wheelsDir + "/cu13/include"},
		},
		{
			name:  "a driver and a conda environment are not a toolkit",
			files: []string{"/env/conda-meta/history", "/env/lib/libz.so", "/usr/lib/x86_64-linux-gnu/libcuda.so.1"},
			env:   map[string]string{"CONDA_PREFIX": "/env"},
		},
	} {
		root := filepath.Join(t.TempDir(), "[odd] name")
		writeFiles(t, root, c.files)
		env := map[string]string{}
		for name, path := range c.env {
			env[name] = filepath.Join(root, path)
		}
		finder := Finder{Root: root, Getenv: func(name string) string { return env[name] }}
		toolkit, _ := finder.findToolkit(backend.Lookup(backend.CUDA))
		joinRelativePaths := func(paths ...string) string {
			return strings.ReplaceAll(strings.Join(paths, " "), root, "")
		}
		got := summary{
			layout:      toolkit.Layout,
			version:     toolkit.Version,
			includeDirs: joinRelativePaths(toolkit.IncludeDirs...),
			libraryDirs: joinRelativePaths(toolkit.LibraryDirs...),
			stubDirs:    joinRelativePaths(toolkit.StubDirs...),
			linkLibrary: joinRelativePaths(toolkit.LinkLibrary),
		}
		if got != c.want {
			t.Errorf("%s:\n got %+v\nwant %+v", c.name, got, c.want)
		}
	}
}

// writeFiles creates files under root. Each element is NAME or NAME=CONTENT.
func writeFiles(t *testing.T, root string, files []string) {
	t.Helper()
	for _, file := range files {
		name, content, _ := strings.Cut(file, "=")
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o777); err != nil {
			t.Fatal(err)
		}
	}
}
