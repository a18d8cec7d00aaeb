package gputest

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
)

func TestFixtureBuildsOncePerKeyInParallelTests(t *testing.T) {
	var buildCount atomic.Int32
	fixture := NewFixture(2, func(n int) (int, error) {
		buildCount.Add(1)
		return n * n, nil
	})
	t.Run("parallel", func(t *testing.T) {
		for i := range 20 {
			t.Run(fmt.Sprint(i), func(t *testing.T) {
				t.Parallel()
				key := 2 + i%2
				if fixture.Get(t, key) != key*key {
					t.Error("wrong value")
				}
			})
		}
	})
	if buildCount.Load() != 2 {
		t.Errorf("%d builds for two keys", buildCount.Load())
	}
}

func TestFixtureRetainsReferencedAndRecentValues(t *testing.T) {
	builtKeys := ""
	fixture := NewFixture(1, func(key string) (string, error) {
		builtKeys += key
		return key, nil
	})
	fixture.Get(t, "h")
	for _, key := range []string{"a", "a", "b", "h", "a"} {
		t.Run(key, func(t *testing.T) { fixture.Get(t, key) })
	}
	if builtKeys != "haba" {
		t.Errorf("built %s", builtKeys)
	}
}

func TestRandDependsOnSeedAndName(t *testing.T) {
	generateFloats := func(t *testing.T, seed string) []float32 {
		t.Setenv("GPURUN_SEED", seed)
		return Floats[float32](Rand(t), 100)
	}
	firstValues := generateFloats(t, "1")
	if slices.Min(firstValues) < -1 || slices.Max(firstValues) > 1 {
		t.Error("the data is out of range")
	}
	if !slices.Equal(firstValues, generateFloats(t, "1")) || slices.Equal(firstValues, generateFloats(t, "2")) {
		t.Error("the data is not determined by the seed")
	}
	t.Run("other", func(t *testing.T) {
		if slices.Equal(firstValues, generateFloats(t, "1")) {
			t.Error("two tests have the same data")
		}
	})
}

func TestEvaluateRequirementRejectsMisspelledName(t *testing.T) {
	t.Setenv("GPURUN_CAPABILITIES", "cuda,cuda.cc=9.0,!dongle")
	if !Has("cuda.cc>=8, !dongle, devices<1") || Has("dongle") {
		t.Error("GPURUN_CAPABILITIES is evaluated incorrectly")
	}
	if _, err := evaluateRequirement("cdua"); err == nil || !strings.Contains(err.Error(), `did you mean "cuda"`) {
		t.Error(err)
	}
}
