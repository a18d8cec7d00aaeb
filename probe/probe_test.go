package probe

import (
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gpurun/gpurun/internal/device/backend"
)

// writeFiles creates files under root. Each element is "path" or "path=content".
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

func TestEveryBackendHasProbeFunction(t *testing.T) {
	got := slices.Sorted(maps.Keys(backendProbes))
	want := slices.Sorted(slices.Values(backend.ListNames()))
	if !slices.Equal(got, want) {
		t.Errorf("backendProbes has the keys %v, want %v", got, want)
	}
}

func TestCallTimesOutOnUnresponsiveHelper(t *testing.T) {
	reader, writer := io.Pipe()
	defer func() { _ = reader.Close() }()
	blockedHelper := &helperProcess{requests: writer, responses: make(chan []byte)}
	if _, err := blockedHelper.call(t.Context(), time.Millisecond, request{Kind: requestNVIDIA}); err == nil {
		t.Error("call returned no error, want a timeout")
	}
}

func TestDescribeDeviceLossIgnoresNonFatalXids(t *testing.T) {
	for want, usage := range map[string]Usage{
		"":        {Xids: []int{13, 31}},
		"Xid 79":  {Xids: []int{13, 79, 48}},
		"Xid 109": {Xids: []int{45, 109}},
		"gone":    {Xids: []int{79}, LostReason: "gone"},
	} {
		if got := describeDeviceLoss(usage); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestRunCheckReportsEmptyCheckAsAbsent(t *testing.T) {
	got := new(Prober).runCheck(t.Context(), Check{Name: "empty"}, searchPaths{})
	if got.IsPresent || got.Evidence == "" {
		t.Errorf("runCheck = %+v, want an absent capability with Evidence", got)
	}
}
