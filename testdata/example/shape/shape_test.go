package shape

import "testing"

func TestCountBlocks(t *testing.T) {
	for threadCount, want := range map[int]int{0: 0, 1: 1, 256: 1, 257: 2} {
		if got := CountBlocks(threadCount, 256); got != want {
			t.Errorf("CountBlocks(%d, 256) = %d, want %d", threadCount, got, want)
		}
	}
}
