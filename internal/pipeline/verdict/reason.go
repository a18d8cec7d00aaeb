package verdict

import (
	"cmp"
	"fmt"
	"time"
)

// A Kind is the category of a Reason.
type Kind int

// The kinds of reason. The comment on each lists the fields of Reason that it uses.
const (
	// Verbatim has external text, such as a test's skip message, in Detail.
	Verbatim Kind = iota

	// Process termination.

	Crashed                // Detail is the runtime's crash message, the signal or the exit status.
	Exited                 // Detail is the exit status.
	TimeoutNotEnforced     // Duration.
	TestTimeoutExceeded    // Duration.
	PackageTimeoutExceeded // Duration.

	// Package failures.

	BeforeFirstTest                  // Cause.
	BetweenTests                     // Cause.
	AfterTests                       // Cause.
	NoProgress                       // Cause.
	CrashedOnlyInParallel            // Cause, and the names in Test.
	CumulativeTimeoutExceeded        // Duration, and the names of any running tests in Test.
	UnselectedTestFailed             // Test, and Cause if it terminated the process.
	SanitizerDidNotRun               // Detail is the exit status.
	SanitizerOutsideTests            // Test is the tool, and Detail its summary.
	UnattributedFailureAfterRedirect // The names of the running tests in Test.
	ExitedBeforeTests
	RaceOutsideTests
	MissingSharedLibrary  // Detail.
	StartFailed           // Detail, if the cause is known.
	GroupOverlapped       // Test.
	OrderDependentFailure // Test.
	VerificationFailed    // Cause.
	DependsOnXFailTest    // Test.
	VerificationNotRun    // Cause.
	UnattributedFault     // Detail.
	BuildFailed

	// Failed or ignored attempts.

	FailedAfterStdoutRedirect
	Leaked
	StickyError
	SanitizerFinding    // Test is the tool, and Detail its finding.
	AfterLeak           // Test.
	AfterStickyError    // Test, or "" if the cause was a parallel test.
	StoppedAfterFailure // Test.
	OverlappedOtherTests
	FailsOnlyInParallel
	HasKnownFailingSubtest
	ReplacedByRerun
	OutOfMemoryWhileSharing
	MemoryShortage // Detail has the sizes.
	OutsideTests   // Cause.
	FaultNotReproduced
	CausedAsyncFault // Test observed the fault, or Detail is the driver's report.
	ProcessExitedEarly
	HardwareFailed // Detail.

	// Final results.

	PassedOnRetry      // RetryIndex, and Cause if any.
	FlakyNotAllowed    // Cause.
	SubtestNeverPassed // Test.
	RetryUnfinished    // Cause.
	MissingFromRerun
	KnownFailure // For this kind and the next three, Detail is the rule's reason, if any.
	UnexpectedPass
	MustRunWasSkipped     // Cause, if any.
	RequiredSubtestNotRun // Test, and Cause if any.
	ResultUnknownAfterRedirect
	TestMainSkippedAll
	NotRunByBinary

	// Tests that did not run.

	Interrupted
	StoppedByFailFast
	PackageFailedFirst
	TestFailedFirst
	NoUsableDevice
	MissingTest

	// Notes.

	PassedOnlyInRerun // Test.
	RepeatFailed      // Test.
)

// A Reason explains an outcome. It is formatted only when it is printed.
type Reason struct {
	Kind         Kind
	Test, Detail string
	Duration     time.Duration
	RetryIndex   int
	Cause        *Reason
}

// NewReason returns a reason that has only a kind.
func NewReason(kind Kind) *Reason { return &Reason{Kind: kind} }

// newVerbatimReason returns a Verbatim reason, or nil if message is empty.
func newVerbatimReason(message string) *Reason {
	if message == "" {
		return nil
	}
	return &Reason{Kind: Verbatim, Detail: message}
}

// Is reports whether r is non-nil and has the given kind.
func (r *Reason) Is(kind Kind) bool { return r != nil && r.Kind == kind }

// NeedsOtherTests reports whether a failure with reason r may not reproduce in isolation. r may be nil.
func (r *Reason) NeedsOtherTests() bool {
	return r.Is(FailsOnlyInParallel) || r.Is(CausedAsyncFault) || r.Is(FaultNotReproduced)
}

var staticMessages = map[Kind]string{
	FailedAfterStdoutRedirect:  "it failed after it had redirected standard output",
	ResultUnknownAfterRedirect: "it redirected standard output, so it is unknown whether it passed or skipped",
	ExitedBeforeTests:          "the process ended before its first test, with exit status 0",
	RaceOutsideTests:           "a data race outside any test",
	BuildFailed:                "build failed",
	Leaked:                     "it leaked, so later tests run in a new process",
	OverlappedOtherTests:       "it overlapped other tests, any of which may be the cause",
	FailsOnlyInParallel:        "it passes in isolation, and fails when run with the package's other parallel tests",
	ReplacedByRerun:            "its process ran again with exclusive access to the device",
	HasKnownFailingSubtest:     "a subtest failed as expected, so the test is rerun without that subtest",
	ProcessExitedEarly:         "its process exited before it finished",
	MissingFromRerun:           "it was interrupted, and did not start in the rerun of its top-level test",
	TestMainSkippedAll:         "TestMain did not run the tests, or hid their output",
	NotRunByBinary:             "the test binary did not run it; TestMain may have changed the flags",
	Interrupted:                "interrupted",
	StoppedByFailFast:          "an earlier test failed, under -failfast",
	PackageFailedFirst:         "the package failed first",
	TestFailedFirst:            "a test of the package failed first",
	NoUsableDevice:             "the hardware failed, and no other device meets the test's requirements",

	StickyError: "a sticky device error, which corrupts the context; later failures are rerun in a new process",
	MissingTest: "it failed in an earlier run, and is no longer built; if that is intended, run without --failed",

	OutOfMemoryWhileSharing: "the device ran out of memory while other processes used it",
	FaultNotReproduced:      "a sticky device error, which reruns did not reproduce",
}

// String returns the message for r, or "" if r is nil.
func (r *Reason) String() string {
	if r == nil {
		return ""
	}
	if message, found := staticMessages[r.Kind]; found {
		return message
	}
	switch r.Kind {
	case Crashed:
		return "crashed: " + r.Detail
	case UnattributedFailureAfterRedirect:
		return fmt.Sprintf("a test failed after %s had redirected standard output", r.Test)
	case DependsOnXFailTest:
		return r.Test + " fails without the failing xfail tests, so TestMain cannot be verified; " +
			"make it independent of them, or exclude them"
	case Exited:
		return "ended with " + r.Detail
	case TimeoutNotEnforced:
		return fmt.Sprintf("timed out: the process did not exit after -timeout %s and a grace period", r.Duration)
	case TestTimeoutExceeded:
		return fmt.Sprintf("timed out: it has a limit of %s", r.Duration)
	case PackageTimeoutExceeded:
		return fmt.Sprintf("timed out: the package has -timeout %s", r.Duration)
	case BeforeFirstTest:
		return r.Cause.String() + " before its first test"
	case BetweenTests:
		return r.Cause.String() + " between tests"
	case AfterTests:
		return r.Cause.String() + " after its tests"
	case NoProgress:
		return r.Cause.String() + ", and a new process made no progress"
	case CrashedOnlyInParallel:
		return fmt.Sprintf("%s while %s ran, and no test reproduces that in isolation", r.Cause, r.Test)
	case CumulativeTimeoutExceeded:
		return fmt.Sprintf("timed out: its tests together took over -timeout %s", r.Duration) +
			formatIfNonEmpty("; %s had not hung", r.Test)
	case UnselectedTestFailed:
		return r.Test + " failed, though it was not selected; TestMain may have changed the flags" +
			formatIfNonEmpty(" (%s)", r.Cause.String())
	case SanitizerDidNotRun:
		return fmt.Sprintf("compute-sanitizer did not run the tests (%s)", r.Detail)
	case SanitizerOutsideTests:
		return fmt.Sprintf("%s found errors outside any test: %s", r.Test, r.Detail)
	case MissingSharedLibrary:
		return fmt.Sprintf("it needs the shared library %s, which this host lacks", r.Detail)
	case StartFailed:
		return "the test binary could not start" + formatIfNonEmpty(": %s", r.Detail)
	case GroupOverlapped:
		return r.Test + " overlapped another member of its group, " +
			"through an indirect call of t.Parallel; add an isolate rule for it"
	case OrderDependentFailure:
		return r.Test + " is order-dependent: it passed in a new process, and fails after the preceding tests"
	case VerificationFailed:
		return r.Cause.String() + ", in a run with no failing test"
	case VerificationNotRun:
		return "cannot verify the package after a tolerated failure: the verification run did not complete: " +
			r.Cause.String()
	case SanitizerFinding:
		return r.Test + ": " + r.Detail
	case AfterLeak:
		return fmt.Sprintf("it ran after %s had leaked", r.Test)
	case AfterStickyError:
		return fmt.Sprintf("it ran after %s had corrupted the device context", cmp.Or(r.Test, "a parallel test"))
	case MemoryShortage:
		return "memory ran out: " + r.Detail
	case OutsideTests:
		return "outside any test, " + r.Cause.String()
	case RequiredSubtestNotRun:
		return fmt.Sprintf("must_run%s applies to %s, which did not run because this test was skipped: %s",
			formatIfNonEmpty(" (%s)", r.Detail), r.Test, cmp.Or(r.Cause.String(), "no reason given"))
	case PassedOnlyInRerun:
		return r.Test + " passed in a rerun with exclusive access to the device, " +
			"but there is no evidence that memory had run out, so its first result is retained"
	case CausedAsyncFault:
		if r.Test != "" {
			return fmt.Sprintf("it causes a device fault, which %s observes only when it runs after this test", r.Test)
		}
		return "it causes a device fault" + formatIfNonEmpty(" (%s)", r.Detail) +
			", which occurs only when this test runs"
	case UnattributedFault:
		return fmt.Sprintf("the driver reported a fault (%s) that could not be attributed to one test", r.Detail)
	case StoppedAfterFailure:
		return fmt.Sprintf("it was stopped early after %s failed", r.Test)
	case HardwareFailed:
		return "the hardware failed: " + r.Detail
	case PassedOnRetry:
		return fmt.Sprintf("passed on retry %d", r.RetryIndex) + formatIfNonEmpty(": %s", r.Cause.String())
	case FlakyNotAllowed:
		return "flaky, which this run does not allow; it " + r.Cause.String()
	case SubtestNeverPassed:
		return r.Test + " failed, and did not pass in a retry"
	case RetryUnfinished:
		return "its retry did not finish: " + r.Cause.String()
	case KnownFailure:
		return "known to fail (xfail)" + formatIfNonEmpty(": %s", r.Detail)
	case UnexpectedPass:
		return fmt.Sprintf("it is marked xfail%s, and passed; remove the mark", formatIfNonEmpty(" (%s)", r.Detail))
	case MustRunWasSkipped:
		return fmt.Sprintf("must_run%s, and it was skipped: %s",
			formatIfNonEmpty(" (%s)", r.Detail), cmp.Or(r.Cause.String(), "no reason given"))
	case RepeatFailed:
		return r.Test + " already had a result, and then failed in an auxiliary rerun"
	}
	return r.Detail
}

// formatIfNonEmpty applies format to text, or returns "" if text is empty.
func formatIfNonEmpty(format, text string) string {
	if text == "" {
		return ""
	}
	return fmt.Sprintf(format, text)
}
