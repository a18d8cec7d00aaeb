package verdict

// This file finds the test whose kernel faulted. A kernel is asynchronous, so the test that launched it may pass, and a
// later test may observe the fault. Each trial of the bisection runs a suffix of a list of candidates. The faulting
// test is the last candidate whose suffix reproduces the fault.

import (
	"slices"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/gotool/testoutput"
)

// A candidate is a test or subtest that may have caused the fault.
type candidate struct {
	record *record
	name   string
}

// A faultBisection defers the classification of a process in which the device faulted.
type faultBisection struct {
	process         *process
	unfinishedRoots []*testoutput.Test
	// firstFailingTest is the first test that printed the fault's error, or nil if only the driver reported the fault.
	firstFailingTest *testoutput.Test
	// laterSubtests are the subtests of the same top-level test that had not started when firstFailingTest ended.
	laterSubtests []string
	// candidates has each name after the names that extend it, because -skip cannot skip a name and run its
	// extensions. If there is a firstFailingTest, it is the last.
	candidates []candidate

	// faultingStartIndex is the greatest index from which a trial reproduced the fault, or -1. cleanStartIndex is the
	// least index from which a trial did not, or one more than the greatest possible index.
	faultingStartIndex, cleanStartIndex int
	// startIndex belongs to the current trial. stride limits how far below cleanStartIndex the next trial starts.
	startIndex, stride int
	// repeatCount counts the repetitions of the two deciding trials. isInconsistent is true if one differed.
	repeatCount    int
	isInconsistent bool
}

// canBisect reports whether the tests of p may be rerun in another order, and would not time out again.
func (p *process) canBisect() bool {
	timedOut := p.timedOutTest != nil || p.exceededProcessTimeout || p.hasTimeoutPanic()
	return p.purpose == purposeClassify && p.placement.HasDevice && !p.job.spec.IsGrouped &&
		!p.isBenchmarkOrFuzz && !timedOut
}

// startBisection returns nil if there was no fault, or if trials cannot change its attribution.
func (p *process) startBisection(unfinishedRoots []*testoutput.Test) *faultBisection {
	if !p.canBisect() || !p.hasFaultOutput(unfinishedRoots, p.isUnconditionalSkip) && p.exit.Fault == "" {
		return nil
	}
	firstFailingTest := p.findFirstFailingTest(unfinishedRoots)
	if firstFailingTest != nil && firstFailingTest.Root.Overlapped && firstFailingTest.Status != testoutput.Skipped {
		// Each of the parallel tests will be rerun in a separate process.
		return nil
	}
	b := &faultBisection{
		process: p, unfinishedRoots: unfinishedRoots, firstFailingTest: firstFailingTest, faultingStartIndex: -1,
		stride: 1,
	}
	b.listCandidates()
	b.cleanStartIndex = len(b.candidates)
	switch {
	case len(b.candidates) == 0,
		len(b.candidates) == 1 && firstFailingTest != nil && firstFailingTest.Status != testoutput.Skipped:
		return nil
	case firstFailingTest != nil:
		b.startIndex = len(b.candidates) - 1
	default:
		// An additional trial runs no test, to detect a fault in init or TestMain. The first trial runs all the tests,
		// because another process may have caused the fault.
		b.cleanStartIndex++
	}
	return b
}

// maxFaultLatency is the maximum delay between the driver's report of a fault and the reading of the first line of the
// faulting test.
const maxFaultLatency = 250 * time.Millisecond

func (b *faultBisection) listCandidates() {
	p, firstFailingTest := b.process, b.firstFailingTest
	unclassifiedRoots := map[string]*testoutput.Test{}
	for _, root := range slices.Backward(p.listUnclassified(b.unfinishedRoots)) {
		unclassifiedRoots[root.Name] = root
	}
	tests := p.job.truncateToArgumentLimit(lists.Filter(p.startedTests, func(r *record) bool { return p.testSet[r] }))
	if firstFailingTest != nil {
		index := slices.Index(tests, p.job.recordsByName[firstFailingTest.Root.Name])
		if index < 0 {
			// The names of the tests up to firstFailingTest exceed the argument size limit.
			return
		}
		tests = tests[:index+1]
	}
	for _, r := range tests {
		var names []string
		switch root := unclassifiedRoots[r.Name]; {
		case firstFailingTest == nil && p.exit.Fault != "" &&
			p.startTimes[r].After(p.exit.FaultTime.Add(maxFaultLatency)):
			continue
		case firstFailingTest != nil && r.matchesTest(firstFailingTest.Root):
			names = b.listNamesUpToFirstFailure()
		case root != nil:
			names = sortExtensionsFirst(lists.Map(flattenTestTree(root), getName))
		default:
			names = sortExtensionsFirst(lists.Map(r.results, func(result Result) string { return result.Test }))
		}
		// An alphabetical range of names always has a short pattern. The last orderedCount candidates are the most
		// likely, so they remain in execution order.
		const orderedCount = 64
		slices.SortFunc(names[:max(0, len(names)-orderedCount)], func(a, b string) int { return strings.Compare(b, a) })
		for _, name := range names {
			b.candidates = append(b.candidates, candidate{record: r, name: name})
		}
	}
}

func getName(test *testoutput.Test) string { return test.Name }

// listNamesUpToFirstFailure returns the candidates under the top-level test of firstFailingTest, and sets
// laterSubtests. A prefix of the name of firstFailingTest is in neither list, since every trial must run it.
func (b *faultBisection) listNamesUpToFirstFailure() []string {
	firstFailingTest := b.firstFailingTest
	requiredNames := listNamePrefixes(firstFailingTest.Name)
	var earlierNames []string
	for _, test := range firstFailingTest.Root.Subtests {
		switch {
		case slices.Contains(requiredNames, test.Name):
		case firstFailingTest.EndedBefore(test):
			b.laterSubtests = append(b.laterSubtests, test.Name)
		default:
			earlierNames = append(earlierNames, test.Name)
		}
	}
	return append(sortExtensionsFirst(earlierNames), firstFailingTest.Name)
}

// sortExtensionsFirst returns the names in their order, except that each comes after the names that extend it.
func sortExtensionsFirst(names []string) []string {
	lastExtensionIndex := map[string]int{}
	for i, name := range names {
		for _, prefix := range listNamePrefixes(name) {
			lastExtensionIndex[prefix] = i
		}
	}
	sortedNames := slices.Clone(names)
	slices.SortStableFunc(sortedNames, func(a, b string) int {
		if order := lastExtensionIndex[a] - lastExtensionIndex[b]; order != 0 {
			return order
		}
		return len(b) - len(a)
	})
	return sortedNames
}

// listNamePrefixes returns name, followed by each prefix of it that ends before a slash, longest first.
func listNamePrefixes(name string) []string {
	prefixes := []string{name}
	for i := strings.LastIndexByte(name, '/'); i >= 0; i = strings.LastIndexByte(name[:i], '/') {
		prefixes = append(prefixes, name[:i])
	}
	return prefixes
}

// assignTrial returns the assignment of the next trial.
func (b *faultBisection) assignTrial() assignment {
	includedCandidates := b.candidates[b.startIndex:]
	a := assignment{purpose: purposeBisect}
	records := lists.Map(includedCandidates, func(c candidate) *record { return c.record })
	a.repeatedTests = lists.RemoveDuplicates(records)
	selectedNames := lists.Map(includedCandidates, func(c candidate) string { return c.name })
	var skippedNames []string
	for _, excludedCandidate := range b.candidates[:b.startIndex] {
		if len(includedCandidates) > 0 && excludedCandidate.record == includedCandidates[0].record {
			skippedNames = append(skippedNames, excludedCandidate.name)
		}
	}
	// Subtests that the process did not run are not candidates, so a trial may run or skip any unlisted name.
	a.subtestFilter = gocmd.SubtestFilter{
		SkippedNames:  slices.Concat(b.process.batch.SubtestFilter.SkippedNames, skippedNames),
		ExtraPatterns: b.process.batch.SubtestFilter.ExtraPatterns,
		RequiredNames: append(selectedNames, lists.Map(a.repeatedTests, func(r *record) string { return r.Name })...),
	}
	// Skipping laterSubtests saves time only if the pattern, which is compiled for each t.Run, is short.
	const maxPatternBytes = 2 << 10
	extendedFilter := a.subtestFilter
	skippableNames := removeRequiredPrefixes(selectedNames, b.laterSubtests)
	extendedFilter.SkippedNames = slices.Concat(a.subtestFilter.SkippedNames, skippableNames)
	if extendedFilter.IsWithinLimit(maxPatternBytes) {
		a.subtestFilter = extendedFilter
	}
	return a
}

// removeRequiredPrefixes returns the names that can be skipped without skipping any of selectedNames.
func removeRequiredPrefixes(selectedNames, names []string) []string {
	isRequired := map[string]bool{}
	for _, name := range selectedNames {
		for _, prefix := range listNamePrefixes(name) {
			isRequired[prefix] = true
		}
	}
	return lists.Filter(names, func(name string) bool { return !isRequired[name] })
}

// classifyTrial handles the exit of a bisection trial.
func (p *process) classifyTrial(unfinishedRoots []*testoutput.Test) {
	b := p.job.bisection
	isLater := map[string]bool{}
	for _, name := range b.laterSubtests {
		isLater[name] = true
	}
	isIgnored := func(test *testoutput.Test) bool { return isLater[test.Name] || b.process.isUnconditionalSkip(test) }
	// A fault that only a later subtest observed is a different fault, and the Xid belongs to it.
	reproduced := p.hasFaultOutput(unfinishedRoots, isIgnored) ||
		p.exit.Fault != "" && !p.hasFaultOutput(unfinishedRoots, b.process.isUnconditionalSkip)
	if b.recordTrial(reproduced) {
		p.job.finishBisection(true)
	}
}

// recordTrial updates the search range with the result of a trial, and reports whether the bisection is finished.
func (b *faultBisection) recordTrial(reproduced bool) (isFinished bool) {
	switch isNarrowed := b.cleanStartIndex-b.faultingStartIndex == 1; {
	case isNarrowed:
		b.repeatCount++
		b.isInconsistent = reproduced != (b.startIndex == b.faultingStartIndex)
	case reproduced:
		b.faultingStartIndex = b.startIndex
	default:
		b.cleanStartIndex = b.startIndex
	}
	if b.cleanStartIndex-b.faultingStartIndex > 1 {
		// The faulting test is usually just before firstFailingTest, and short trials are cheap.
		b.startIndex = max(b.cleanStartIndex-b.stride, 0)
		if b.faultingStartIndex >= 0 {
			b.startIndex = max(b.startIndex, (b.faultingStartIndex+b.cleanStartIndex)/2)
		}
		b.stride = min(2*b.stride, len(b.candidates))
		return false
	}
	// An intermittent fault would select an arbitrary test. So a fault is attributed to a test that did not observe it
	// only after both of the deciding trials have been repeated.
	selectsAnotherTest := b.faultingStartIndex >= 0 && b.faultingStartIndex < len(b.candidates)-1
	if !selectsAnotherTest || b.isInconsistent || b.repeatCount == 2 {
		return true
	}
	b.startIndex = b.faultingStartIndex + b.repeatCount
	return false
}

// finishBisection classifies the deferred process, or starts its next bisection. isComplete is false if the job was
// aborted before the last trial.
func (j *Job) finishBisection(isComplete bool) {
	b := j.bisection
	j.bisection = nil
	p, firstFailingTest := b.process, b.firstFailingTest
	p.faultReproduced = b.faultingStartIndex >= 0
	lastIndex := len(b.candidates) - 1
	isFound := p.faultReproduced && b.faultingStartIndex <= lastIndex && !b.isInconsistent &&
		b.cleanStartIndex-b.faultingStartIndex == 1
	switch {
	case isFound && (firstFailingTest == nil || b.faultingStartIndex < lastIndex):
		b.attributeFault(b.candidates[b.faultingStartIndex], b.describeAsyncFault())
	case firstFailingTest == nil || !isFound && !isComplete:
	case firstFailingTest.Status != testoutput.Skipped:
		// firstFailingTest has failed, and is classified by the error that it printed.
		p.faultNeedsOtherTests = !isFound
	case !isFound:
		b.attributeFault(b.candidates[lastIndex], NewReason(FaultNotReproduced))
	case p.exit.Fault != "":
		b.attributeFault(b.candidates[lastIndex], &Reason{Kind: CausedAsyncFault, Detail: p.exit.Fault})
	default:
		// The message may be a constant, such as a note about a known bug. Only an effect on a later test indicates a
		// fault.
		p.unconditionalSkips = append(p.unconditionalSkips, firstFailingTest.Name)
		p.faultReproduced = false
		if j.bisection = p.startBisection(b.unfinishedRoots); j.bisection != nil {
			return
		}
	}
	p.classifyResults(b.unfinishedRoots)
}

func (b *faultBisection) describeAsyncFault() *Reason {
	reason := &Reason{Kind: CausedAsyncFault, Detail: b.process.exit.Fault}
	if b.firstFailingTest != nil {
		reason.Test = b.firstFailingTest.Name
	}
	return reason
}
