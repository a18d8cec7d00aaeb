package gocmd

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/gpurun/gpurun/internal/base/lists"
)

// compileSkipPattern returns a predicate that matches names as package testing does, which stops at the first partially
// matching alternative.
func compileSkipPattern(t *testing.T, text string) func(name string) bool {
	t.Helper()
	pattern, err := ParseTestPattern(text)
	if err != nil {
		t.Fatalf("pattern %q: %v", text, err)
	}
	return func(name string) bool {
		topLevelName, _, _ := strings.Cut(name, "/")
		for _, a := range pattern {
			if a.topLevel.MatchString(topLevelName) && a.subtests.matchesCommonLevels(name) {
				return a.subtests.Matches(name)
			}
		}
		return false
	}
}

func TestSubtestFilterSkipsOnlyListedNames(t *testing.T) {
	alphabet := []rune(`aab01/|()[]^$-\.*_é世`)
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		var names []string
		for range 1 + random.IntN(200) {
			name := fmt.Sprint("Test", random.IntN(3), "/")
			for range 1 + random.IntN(5) {
				name += string(alphabet[random.IntN(len(alphabet))])
			}
			names = append(names, name)
		}
		filter := SubtestFilter{SkippedNames: lists.Filter(names, func(string) bool { return random.IntN(2) == 0 })}
		// Only the subtests of Test0 are listed in full.
		filter.RequiredNames = lists.Filter(append(names, "Test0"), func(name string) bool {
			return strings.HasPrefix(name, "Test0") && !slices.Contains(filter.SkippedNames, name)
		})
		isSkipped := compileSkipPattern(t, filter.FormatPattern())
		for _, name := range append(names, "Test0", "Test1", "Test2") {
			isPrefix := func(skippedName string) bool { return strings.HasPrefix(name+"/", skippedName+"/") }
			if want := slices.ContainsFunc(filter.SkippedNames, isPrefix); isSkipped(name) != want {
				t.Fatalf("seed %d: skipped(%q) = %t under %s", seed, name, !want, filter.FormatPattern())
			}
		}
	}
}

func TestSubtestFilterBoundsPatternLength(t *testing.T) {
	formatHash := func(index int) string { return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, index))) }
	formatSize := func(index int) string { return fmt.Sprint("reduce_sum_float16_n=", index) }
	formatPath := func(index int) string { return fmt.Sprint("op", index/2, "/f", 16<<(index%2)) }
	for name, c := range map[string]struct {
		formatName func(index int) string
		isSkipped  func(index int) bool
		maxBytes   int
	}{
		"range":            {formatSize, func(i int) bool { return i < 7654 }, 256},
		"one inner name":   {formatPath, func(i int) bool { return i%2 == 0 }, 256},
		"all hashes":       {formatHash, func(int) bool { return true }, 32},
		"all but one hash": {formatHash, func(i int) bool { return i != 77 }, 256},
		"half the hashes":  {formatHash, func(i int) bool { return i%2 == 0 }, 24 << 10},
	} {
		filter := SubtestFilter{RequiredNames: []string{"TestTable"}}
		for index := range 10_000 {
			if subtest := "TestTable/" + c.formatName(index); c.isSkipped(index) {
				filter.SkippedNames = append(filter.SkippedNames, subtest)
			} else {
				filter.RequiredNames = append(filter.RequiredNames, subtest)
			}
		}
		if !filter.IsWithinLimit(c.maxBytes) {
			t.Errorf("%s: the pattern has %d bytes, want at most %d", name, len(filter.FormatPattern()), c.maxBytes)
		}
		isSkipped := compileSkipPattern(t, filter.FormatPattern())
		for index := range 10_000 {
			if isSkipped("TestTable/"+c.formatName(index)) != c.isSkipped(index) {
				t.Fatalf("%s: wrong decision for subtest %d", name, index)
			}
		}
	}
}
