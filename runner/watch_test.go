package runner

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/gpurun/gpurun/internal/pipeline/plan"
	"github.com/gpurun/gpurun/runner/internal/watch"
)

// newRunningWatchLoop returns a loop that is in its first run, and that run's inputs. The only input is gpurun.toml in
// a new working directory, and the only output is report.json.
func newRunningWatchLoop(t *testing.T) (*watchLoop, watch.Inputs) {
	dir := t.TempDir()
	w := &watchLoop{
		options:       Options{WorkDir: dir, OutputPaths: []string{filepath.Join(dir, "report.json")}},
		outputTracker: watch.NewOutputTracker(), createdPaths: map[string]string{}, canRenewSession: true,
	}
	w.outputTracker.BeginRun()
	return w, watch.CollectInputs(&plan.Plan{}, filepath.Join(dir, "gpurun.toml"))
}

func TestRecordEditDuringRun(t *testing.T) {
	for _, c := range []struct {
		fileName       string
		wantSuperseded bool
		wantRequest    watchRequest
	}{
		{"gpurun.toml", true, requestChangedRun},
		{"kernel.cl", false, requestChangedRun},
		{"report.json", false, noRequest},
	} {
		w, inputs := newRunningWatchLoop(t)
		edit := watch.Edit{Paths: []string{filepath.Join(w.options.WorkDir, c.fileName)}, ChangesPackageGraph: true}
		if got := w.recordEditDuringRun(edit, inputs); got != c.wantSuperseded || w.nextRequest != c.wantRequest {
			t.Errorf("%s: got superseded = %v and request %d, want %v and %d",
				c.fileName, got, w.nextRequest, c.wantSuperseded, c.wantRequest)
		}
		if want := c.wantRequest == noRequest; w.canRenewSession != want {
			t.Errorf("%s: canRenewSession = %v, want %v", c.fileName, w.canRenewSession, want)
		}
	}
}

func TestRecordEditPreservesKeyRequest(t *testing.T) {
	w := &watchLoop{nextRequest: requestQuit}
	w.recordEdit(watch.Edit{}, []string{"a.go"})
	if w.nextRequest != requestQuit || !slices.Equal(w.editedPaths, []string{"a.go"}) {
		t.Errorf("got request %d and editedPaths %q, want %d and a.go", w.nextRequest, w.editedPaths, requestQuit)
	}
}

func TestDiscardTemporaryFileEdits(t *testing.T) {
	for _, c := range []struct {
		name, fileName    string
		isCreated, exists bool
		want              watchRequest
	}{
		{"created and deleted", "data", true, false, noRequest},
		{"created", "data", true, true, requestChangedRun},
		{"deleted", "data", false, false, requestChangedRun},
		{"temporary file that superseded the run", "gpurun.toml", true, false, requestChangedRun},
	} {
		w, inputs := newRunningWatchLoop(t)
		path := filepath.Join(w.options.WorkDir, c.fileName)
		edit := watch.Edit{Paths: []string{path}}
		if c.isCreated {
			edit.CreatedPaths = map[string]string{path: w.options.WorkDir}
		}
		if c.exists {
			if err := os.WriteFile(path, nil, 0o600); err != nil {
				t.Fatal(err)
			}
		}
		w.recordEditDuringRun(edit, inputs)
		if w.discardTemporaryFileEdits(); w.nextRequest != c.want {
			t.Errorf("%s: got request %d, want %d", c.name, w.nextRequest, c.want)
		}
	}
}
