package verdict

// This file tests xfail, must_run and fault attribution on large tables, and on names with slashes.

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gpurun/gpurun/internal/gotool/gocmd"
	"github.com/gpurun/gpurun/internal/testenv"
	"github.com/gpurun/gpurun/report"
)

var nameFormats = map[string]func(index int) string{
	"numbers": func(index int) string { return fmt.Sprint("reduce_sum_negative_axes_keepdims_float16_", index) },
	"slashes": func(index int) string { return fmt.Sprintf("op%d/f%d", index/2, 16<<(index%2)) },
	"hashes":  func(index int) string { return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, index)))[:24] },
}

func markXFail(nextBody testBody) testBody {
	return func(p *fakeProcess, name string) {
		if slices.Contains(p.batch.SubtestFilter.ExtraPatterns, testenv.FormatXFailSkipPattern("A")) {
			skipTest(p, name)
			return
		}
		p.logMessage(name + testenv.XFailMarker)
		nextBody(p, name)
	}
}

func (r jobResult) listNames(outcome report.Outcome) []string {
	var names []string
	for name, result := range r.results {
		if result.Outcome == outcome {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// newNamedTable is newTable with the given space-separated subtest names.
func newNamedTable(names string, rows ...testBody) testBody {
	getName := func(i int) string { return strings.Fields(names)[i] }
	return generateTable(len(rows), getName, func(i int) testBody { return rows[i] })
}

func parseSubtestRule(t *testing.T, text string) []gocmd.SubtestPattern {
	t.Helper()
	pattern, err := gocmd.ParseRulePattern(text)
	if err != nil {
		t.Fatal(err)
	}
	return pattern.ListSubtestPatterns("A")
}

func TestKnownFailuresInLargeTableNeedOneRerun(t *testing.T) {
	const rowCount = 10_000
	getBody := func(index int) testBody { return []testBody{markXFail(failTest), passTest}[index%2] }
	for name, formatName := range nameFormats {
		for _, failsFast := range []bool{false, true} {
			binary := fakeBinary{failsFast: failsFast, tests: newTests(generateTable(rowCount, formatName, getBody))}
			result := binary.runJob(t)
			xfailCount, passCount := len(result.listNames(report.XFail)), len(result.listNames(report.Pass))
			if xfailCount != rowCount/2 || passCount != rowCount/2+1 || len(result.batches) > 3 {
				t.Errorf("%s, -failfast=%t: %d xfail and %d pass in %d processes",
					name, failsFast, xfailCount, passCount, len(result.batches))
			}
			if pattern := result.batches[len(result.batches)-1].SubtestFilter.FormatPattern(); len(pattern) > 512 {
				t.Errorf("%s: the -skip pattern has %d bytes", name, len(pattern))
			}
		}
	}
}

func TestKnownFailuresAreSkippedByNameWithOlderGputest(t *testing.T) {
	failIgnoringSkipPattern := func(p *fakeProcess, name string) {
		p.logMessage(name + testenv.XFailMarker)
		failTest(p, name)
	}
	getBody := func(index int) testBody { return []testBody{failIgnoringSkipPattern, passTest}[index%2] }
	result := fakeBinary{tests: newTests(generateTable(1000, nameFormats["hashes"], getBody))}.runJob(t)
	if result.results["A"].Outcome != report.Pass || len(result.listNames(report.XFail)) != 500 ||
		len(result.batches) != 3 {
		t.Errorf("A is %s after %d processes", result.results["A"].Outcome, len(result.batches))
	}
}

func TestLargeXFailTestDoesNotMaskLeak(t *testing.T) {
	getBody := func(index int) testBody { return []testBody{failTest, setState("leak", passTest)}[index/9_999] }
	xfailTest := newTest("A", generateTable(10_000, nameFormats["hashes"], getBody)).withXFail()
	result := fakeBinary{testMain: checkLeaks, tests: []fakeTest{xfailTest}}.runJob(t)
	if len(result.packageFailures) != 1 {
		t.Errorf("package failures: %v, want one", result.packageFailures)
	}
}

func TestSubtestRuleMatching(t *testing.T) {
	for name, c := range map[string]struct {
		xfail, mustRun string
		body           testBody
		want           string
	}{
		"XFail does not cover a sibling": {
			body: newNamedTable("f16 f16/batched", markXFail(failTest), failTest),
			want: "A/f16/batched=fail A/f16=xfail A=fail",
		},
		"XFail covers a child": {
			body: newNamedTable("f16", markXFail(newNamedTable("batched", failTest))),
			want: "A/f16/batched=xfail A/f16=xfail A=pass",
		},
		"a rule does not cover a sibling": {
			xfail: "A/^f16$", body: newNamedTable("f16/a f16 f16/b", passTest, failTest, failTest),
			want: "A/f16/a=pass A/f16/b=fail A/f16=xfail A=fail",
		},
		"a rule matches the first level of a name": {
			xfail: "A/^f16$", body: newNamedTable("f16/a f32/a", failTest, passTest),
			want: "A/f16/a=xfail A/f32/a=pass A=pass",
		},
		"an unexpected pass does not fail a sibling": {
			xfail: "A/f16/b", body: newNamedTable("f16 f16/b", passTest, passTest),
			want: "A/f16/b=fail A/f16=pass A=fail",
		},
		"must_run under a skipped test": {mustRun: "A/f32", body: skipTest, want: "A=fail"},
		"must_run under a skipped subtest": {
			mustRun: "A/^x$/f32", body: newNamedTable("x y", skipTest, skipTest), want: "A/x=fail A/y=skip A=fail",
		},
		"must_run with a skipped sibling": {
			mustRun: "A/^x$/f32", body: newNamedTable("x x/f32", skipTest, passTest),
			want: "A/x/f32=pass A/x=skip A=pass",
		},
		"must_run does not cover a sibling": {
			mustRun: "A/^x$", body: newNamedTable("x x/f32", passTest, skipTest), want: "A/x/f32=skip A/x=pass A=pass",
		},
		"must_run covers a child": {
			mustRun: "A/^x$", body: newNamedTable("x", newNamedTable("f32", skipTest)),
			want: "A/x/f32=fail A/x=fail A=fail",
		},
	} {
		test := newTest("A", c.body)
		test.XFailSubtests = parseSubtestRule(t, c.xfail)
		test.MustRunSubtests = parseSubtestRule(t, c.mustRun)
		test.RequiredSubtests = test.MustRunSubtests
		if got := (fakeBinary{tests: []fakeTest{test}}).runJob(t).formatOutcomes(); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestResultListsAncestorsOnlyIfAmbiguous(t *testing.T) {
	result := fakeBinary{tests: newTests(newNamedTable("x x/y z/y", passTest, newTable(passTest), passTest))}.runJob(t)
	for name, want := range map[string][]string{"A/x": nil, "A/z/y": nil, "A/x/y": {"A"}, "A/x/y/0": {"A/x/y", "A"}} {
		if got := result.results[name].Ancestors; !slices.Equal(got, want) {
			t.Errorf("ancestors of %s: %q, want %q", name, got, want)
		}
	}
}

func TestFaultAttributionInLargeTable(t *testing.T) {
	for name, c := range map[string]struct {
		format                  string
		rowCount, faultingIndex int
		// observerIndex is the first subtest that uses the device after the fault.
		observerIndex   int
		maxProcessCount int
	}{
		"observed immediately":   {"hashes", 10_000, 5000, 5001, 6},
		"observed much later":    {"slashes", 2000, 234, 1800, 28},
		"reported by the driver": {"hashes", 2000, 777, 2000, 28},
	} {
		getBody := func(index int) testBody {
			switch {
			case index == c.faultingIndex:
				return launchFaultingKernel
			case index >= c.observerIndex:
				return useDevice
			}
			return passTest
		}
		binary := fakeBinary{hasDevice: true, raisesXid: c.observerIndex == c.rowCount}
		binary.tests = newTests(generateTable(c.rowCount, nameFormats[c.format], getBody))
		result := binary.runJob(t)
		want := []string{"A", "A/" + nameFormats[c.format](c.faultingIndex)}
		failedNames, passCount := result.listNames(report.Fail), len(result.listNames(report.Pass))
		if !slices.Equal(failedNames, want) || passCount != c.rowCount-1 || len(result.batches) > c.maxProcessCount {
			t.Errorf("%s: %d failed and %d passed in %d processes",
				name, len(failedNames), passCount, len(result.batches))
		}
	}
}

func TestRepeatedFaultsNeedLinearExecutionCount(t *testing.T) {
	const testCount = 200
	faultImmediately := setState("corrupted", useDevice)
	launchIfUncorrupted := branchOnState("corrupted", useDevice, launchFaultingKernel)
	for name, c := range map[string]struct {
		period       int
		faultingBody testBody
	}{
		"every test":             {1, faultImmediately},
		"every seventh test":     {7, faultImmediately},
		"observed by later test": {4, launchIfUncorrupted},
	} {
		getBody := func(index int) testBody {
			if index%c.period == 0 {
				return c.faultingBody
			}
			return useDevice
		}
		formatName := func(index int) string { return fmt.Sprintf("T%03d", index) }
		topLevelBinary := fakeBinary{hasDevice: true}
		tableBinary := fakeBinary{hasDevice: true, tests: newTests(generateTable(testCount, formatName, getBody))}
		wantTopLevel, wantInTable := []string{}, []string{"A"}
		for index := range testCount {
			topLevelBinary.tests = append(topLevelBinary.tests, newTest(formatName(index), getBody(index)))
			if index%c.period == 0 {
				wantTopLevel = append(wantTopLevel, formatName(index))
				wantInTable = append(wantInTable, "A/"+formatName(index))
			}
		}
		checkJob := func(binary fakeBinary, want []string) {
			result := binary.runJob(t)
			failedNames, passCount := result.listNames(report.Fail), len(result.listNames(report.Pass))
			othersPassed := passCount+len(failedNames) == len(result.results)
			if !slices.Equal(failedNames, want) || !othersPassed || result.executionCount > 10*testCount {
				t.Errorf("%s: %v failed and %d passed in %d executions",
					name, failedNames, passCount, result.executionCount)
			}
		}
		checkJob(topLevelBinary, wantTopLevel)
		checkJob(tableBinary, wantInTable)
	}
}

func TestFaultAttribution(t *testing.T) {
	skipWithError := func(p *fakeProcess, name string) {
		p.logMessage(stickyErrorMessage)
		p.printResult("SKIP", name)
	}
	skipAfterFault := branchOnState("corrupted", skipWithError, passTest)
	newBinary := func(bodies ...testBody) fakeBinary { return fakeBinary{tests: newTests(bodies...)} }
	runDeviceCases(t, []deviceCase{
		{
			"a fault that occurs once fails the first test that skips with its error",
			newBinary(branchOnFirstProcess(launchFaultingKernel, passTest), skipAfterFault, skipAfterFault),
			"A=pass B=fail C=pass", "",
		},
		{
			"a fault that occurs once fails the only test", newBinary(branchOnFirstProcess(skipWithError, passTest)),
			"A=fail", "[A] [A]",
		},
		{
			"a constant skip message is not a fault",
			newBinary(skipWithError, passTest, skipWithError), "A=skip B=pass C=skip", "",
		},
		{
			"a constant skip message does not mask a fault", newBinary(skipWithError, launchFaultingKernel, useDevice),
			"A=skip B=fail C=pass", "",
		},
		{
			"a skip that makes later tests skip is a fault",
			newBinary(setState("corrupted", skipWithError), skipAfterFault), "A=fail B=pass", "",
		},
		{
			"a later fault in the table is another fault",
			newBinary(newTable(launchFaultingKernel, useDevice, launchFaultingKernel, useDevice)),
			"A/0=fail A/1=pass A/2=fail A/3=pass A=fail", "",
		},
		{
			"a failure before the fault is retained",
			newBinary(newTable(branchOnFirstProcess(failTest, passTest), launchFaultingKernel, useDevice)),
			"A/0=fail A/1=fail A/2=pass A=fail", "",
		},
		{
			"a subtest whose name extends a sibling's",
			newBinary(newNamedTable("x x/y z", passTest, launchFaultingKernel, useDevice)),
			"A/x/y=fail A/x=pass A/z=pass A=fail", "",
		},
		{
			"a subtest whose name is a prefix of a sibling's",
			newBinary(newNamedTable("x x/y z", launchFaultingKernel, passTest, useDevice)),
			"A/x/y=pass A/x=fail A/z=pass A=fail", "",
		},
		{
			"a kernel launched by the parent test",
			newBinary(newTable(setState("corrupted", newTable(passTest)), useDevice)),
			"A/0/0=pass A/0=fail A/1=pass A=fail", "",
		},
	})
}
