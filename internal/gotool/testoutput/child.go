package testoutput

// This file recognizes the frames of a child process: another test binary that a test started, and that writes to the
// same output stream.

import (
	"slices"
	"strings"
)

// childState tracks the tests of such child processes.
type childState struct {
	unfinishedCounts map[string]int  // number of unfinished child tests, by name
	results          map[*Test]frame // results attributed to a child although the parent has a test of that name
	trailer          Trailer         // a child's trailer, while it is the latest frame
}

// consumeChildFrame reports whether f came from a child process, and if so records it.
func (t *Transcript) consumeChildFrame(f frame) bool {
	switch {
	case f.trailer != NoTrailer:
		// Benchmarks print no result, so they are still unfinished at the parent's trailer.
		if len(t.child.unfinishedCounts) == 0 && (t.currentBenchmark != nil || len(t.unfinishedTests) == 0) {
			return false
		}
		clear(t.child.unfinishedCounts)
		t.child.trailer = f.trailer
		return true
	case f.verb == verbRun:
		if t.canStartTest(f.name) {
			if !strings.Contains(f.name, "/") {
				clear(t.child.unfinishedCounts)
			}
			return false
		}
		t.child.unfinishedCounts[f.name]++
	case t.child.unfinishedCounts[f.name] == 0:
		// The parent prints a NAME line without a name only between top-level tests.
		isInsideTest := len(t.runningRoots) > 0 && t.currentBenchmark == nil && t.lastEndedTest == nil
		return f.verb == verbName && f.name == "" && isInsideTest
	case f.isResult():
		t.child.unfinishedCounts[f.name]--
		if t.child.unfinishedCounts[f.name] == 0 {
			delete(t.child.unfinishedCounts, f.name)
		}
		if test := t.unfinishedTests[f.name]; test != nil {
			t.child.results[test] = f
		}
	}
	t.child.trailer = NoTrailer
	return true
}

// canStartTest reports whether the parent process could start the named test now. It never starts a top-level test
// while another is running.
func (t *Transcript) canStartTest(name string) bool {
	rootName, _, isSubtest := strings.Cut(name, "/")
	if isSubtest {
		return t.child.unfinishedCounts[rootName] == 0
	}
	// Only the start of the next benchmark indicates the end of the previous one.
	isNextBenchmark := t.currentBenchmark != nil && strings.HasPrefix(rootName, "Benchmark")
	return (len(t.runningRoots) == 0 || isNextBenchmark) && t.hasTest(rootName)
}

// reattributeChildResults handles a child that reran its parent's test and crashed. The test remained unfinished in the
// child, so the parent's result and trailer were attributed to the child. This is detected by an exitCode that matches
// the trailer.
func (t *Transcript) reattributeChildResults(exitCode int) {
	passed := t.child.trailer == TrailerPass && exitCode == 0
	failed := t.child.trailer == TrailerFail && exitCode == 1
	if !passed && !failed {
		return
	}
	for _, test := range slices.Backward(t.ListUnfinishedTests()) {
		result, found := t.child.results[test]
		if found && test.runningSubtestCount+test.pausedSubtestCount == 0 {
			t.endTest(test, statusByVerb[result.verb], result.elapsed)
		}
	}
}
