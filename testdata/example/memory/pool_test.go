package memory

import "testing"

//gpurun:memory 512MiB
func TestContextPoolRejectsOverallocation(t *testing.T) {
	pool, err := Open(100)
	if err != nil {
		t.Fatal(err)
	}
	defer pool.Close()
	if !pool.Reserve(60) || pool.Reserve(60) {
		t.Error("Reserve(60) should succeed exactly once in a pool of 100 bytes")
	}
}
