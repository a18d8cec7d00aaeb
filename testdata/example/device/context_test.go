package device

import "testing"

func TestContextOpensOnce(t *testing.T) {
	if err := Open(); err != nil {
		t.Fatal(err)
	}
	defer Close()
	if Open() == nil {
		t.Error("a second context was opened")
	}
}

func TestContextClosesOnce(t *testing.T) {
	if err := Open(); err != nil {
		t.Fatal(err)
	}
	if !Close() || Close() {
		t.Error("Close should succeed exactly once")
	}
}
