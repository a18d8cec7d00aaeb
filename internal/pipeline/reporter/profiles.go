package reporter

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/gpurun/gpurun/internal/base/atomicfile"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/pipeline/plan"
	"github.com/gpurun/gpurun/internal/pipeline/target"
)

// WriteProfiles writes the merged coverage to each of coverProfiles and, like go test, copies each profiled binary to
// workDir for pprof. It returns one message per error.
func (o Outcome) WriteProfiles(p *plan.Plan, coverProfiles []string, workDir string) (errorMessages []string) {
	recordError := func(path string, err error) {
		if err != nil {
			errorMessages = append(errorMessages, fmt.Sprintf("writing %s: %v", path, err))
		}
	}
	for _, path := range coverProfiles {
		recordError(path, atomicfile.WriteFile(path, o.Coverage.Write))
	}
	profiledUnits := lists.Filter(p.Units, func(u *plan.Unit) bool {
		return u.Target.Args.WithoutFlags("trace").FindProfileFlag() != "" && o.Units[u].BinaryPath != ""
	})
	for _, u := range profiledUnits {
		binaryPath := o.Units[u].BinaryPath
		name := filepath.Base(binaryPath)
		if len(target.FilterActive(p.Targets)) > 1 {
			name = u.Target.Name + "." + name
		}
		path := filepath.Join(workDir, name)
		recordError(path, copyExecutable(binaryPath, path))
	}
	return errorMessages
}

func copyExecutable(sourcePath, destinationPath string) error {
	file, err := os.Open(sourcePath)
	if err != nil {
		return err
	}
	err = atomicfile.WriteFile(destinationPath, func(w io.Writer) error {
		_, err := io.Copy(w, file)
		return err
	})
	return cmp.Or(err, file.Close(), os.Chmod(destinationPath, 0o755))
}
