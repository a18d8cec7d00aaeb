package toolversion

import (
	"context"
	"errors"
	"testing"
	"time"
)

func TestRunWithKillTimeoutReturnsForUnkillableProcess(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	runBlocked := func() ([]byte, error) {
		<-t.Context().Done()
		return nil, nil
	}
	if _, err := runWithKillTimeout(ctx, time.Millisecond, runBlocked); !errors.Is(err, errKillTimeout) {
		t.Errorf("got %v", err)
	}
}

func TestRunWithKillTimeoutPreservesOutputAndError(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	errKilled := errors.New("killed")
	runKilled := func() ([]byte, error) {
		time.Sleep(10 * time.Millisecond)
		return []byte("partial"), errKilled
	}
	output, err := runWithKillTimeout(ctx, time.Minute, runKilled)
	if output != "partial" || !errors.Is(err, errKilled) {
		t.Errorf("got %q and %v", output, err)
	}
}

func TestExtractVersion(t *testing.T) {
	if got := ExtractVersion("mpiexec 2 (OpenRTE) 4.1.4, built with 12.2"); got != "4.1.4" {
		t.Errorf("got %q", got)
	}
}
