package testsource

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/lists"
)

// MergeTests returns a package's tests in the order that its binary runs them. files must be in go list's order, with
// the external test package last. helperFiles are other files through which a test might call t.Parallel.
func MergeTests(files, helperFiles []File) ([]Func, error) {
	var allTests []Func
	for _, file := range files {
		allTests = append(allTests, file.Funcs...)
	}
	slices.SortStableFunc(allTests, func(a, b Func) int { return cmp.Compare(a.Kind, b.Kind) })

	parallelCallers := findTransitiveCallers("Parallel", slices.Concat(files, helperFiles))
	var mergedTests []Func
	indexByName := map[string]int{}
	for _, function := range allTests {
		index, isDuplicate := indexByName[function.Name]
		if !isDuplicate {
			// Any test could call a function literal that is stored in a package-level variable.
			function.MayCallParallel = parallelCallers[function.Name] || parallelCallers[packageScopeKey]
			indexByName[function.Name] = len(mergedTests)
			mergedTests = append(mergedTests, function)
			continue
		}
		// A package and its external tests may both declare a name, and -run cannot distinguish the two.
		firstTest := &mergedTests[index]
		if !slices.Equal(listOutcomeOverrides(*firstTest), listOutcomeOverrides(function)) {
			return nil, fmt.Errorf("%s is in both %s:%d and %s:%d, and a directive that skips one or tolerates "+
				"its failure would apply to both; rename one, or give both the same directives",
				firstTest.Name, firstTest.File, firstTest.Line, function.File, function.Line)
		}
		firstTest.HasDuplicateName = true
		firstTest.Directives = slices.Concat(firstTest.Directives, function.Directives)
	}
	return mergedTests, nil
}

// outcomeOverrideKeys are the directives that can skip a test or tolerate its failure.
var outcomeOverrideKeys = []string{
	"requires", "targets", "exclude", "label", "devices", "memory", "xfail", "xfail_if", "retries", "may_fault",
}

func listOutcomeOverrides(function Func) []string {
	var overrides []string
	for _, directive := range function.Directives {
		key := strings.ToLower(directive.Key)
		if slices.Contains(outcomeOverrideKeys, key) {
			overrides = append(overrides, key+" "+directive.Value)
		}
	}
	slices.Sort(overrides)
	return overrides
}

// findTransitiveCallers returns the functions in files that call a function called name, directly or indirectly.
func findTransitiveCallers(name string, files []File) map[string]bool {
	directCallers := map[string][]string{}
	for _, file := range files {
		for caller, callees := range file.Calls {
			// An unnamed callee, such as a function literal, is part of its caller.
			for _, callee := range lists.Filter(callees, func(callee string) bool { return callee != "" }) {
				directCallers[callee] = append(directCallers[callee], caller)
			}
		}
	}
	callers := map[string]bool{}
	for queue := []string{name}; len(queue) > 0; queue = queue[1:] {
		for _, caller := range directCallers[queue[0]] {
			if !callers[caller] {
				callers[caller] = true
				queue = append(queue, caller)
			}
		}
	}
	return callers
}
