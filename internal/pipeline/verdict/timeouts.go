package verdict

import (
	"cmp"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/gotool/testoutput"
)

// timeoutState tracks the running time of a process and of its top-level tests.
type timeoutState struct {
	tickInterval time.Duration
	lastTickTime time.Time
	// processDuration excludes any time during which the process was suspended.
	processDuration time.Duration
	testDurations   map[*testoutput.Test]time.Duration
	// slowWarningCounts has the number of SlowTest events emitted for each test.
	slowWarningCounts map[*testoutput.Test]int

	// timedOutTest is the test that exceeded its Test.Timeout, or nil.
	timedOutTest *testoutput.Test
	// exceededProcessTimeout is true if the process ran past -timeout without enforcing it.
	exceededProcessTimeout bool
}

func newTimeoutState(startTime time.Time, tickInterval time.Duration) timeoutState {
	return timeoutState{
		tickInterval: tickInterval, lastTickTime: startTime,
		testDurations: map[*testoutput.Test]time.Duration{}, slowWarningCounts: map[*testoutput.Test]int{},
	}
}

// minTimeoutGracePeriod is the minimum time that a binary has to enforce -timeout itself, as under go test.
const minTimeoutGracePeriod = time.Minute

// TickInterval returns the interval at which Tick must be called.
func (j *Job) TickInterval() time.Duration {
	interval := min(time.Second, cmp.Or(j.spec.SlowThreshold, time.Minute)/4)
	for _, r := range j.records {
		if r.Timeout > 0 {
			interval = min(interval, r.Timeout/20)
		}
	}
	return max(interval, 5*time.Millisecond)
}

// Tick advances the timers to now. It reports whether a timeout has expired, so that the process must be killed.
func (j *Job) Tick(now time.Time) (mustKill bool) {
	p := j.process
	// A gap much longer than tickInterval means that gpurun and the tests were suspended.
	elapsed := min(now.Sub(p.lastTickTime), 4*p.tickInterval)
	p.lastTickTime = now
	p.processDuration += elapsed

	runningRoots := p.transcript.RunningRoots()
	hasActiveTest := slices.ContainsFunc(runningRoots, func(test *testoutput.Test) bool {
		return !test.IsWaitingForSubtests()
	})
	for _, test := range runningRoots {
		r := j.recordsByName[test.Name]
		// A test whose subtests are all paused is idle while another test is active.
		if r == nil || r.IsBenchmarkOrFuzz || hasActiveTest && test.IsWaitingForSubtests() {
			continue
		}
		p.testDurations[test] += min(elapsed, now.Sub(test.StartTime))
		if r.Timeout > 0 && p.testDurations[test] >= r.Timeout {
			p.timedOutTest = test
			return true
		}
		threshold := j.spec.SlowThreshold << p.slowWarningCounts[test]
		if threshold > 0 && p.testDurations[test] >= threshold {
			p.slowWarningCounts[test]++
			j.emitEvent(Event{Kind: SlowTest, Test: test.Name, Reason: &Reason{Duration: threshold}})
		}
	}
	timeout := j.spec.Timeout
	p.exceededProcessTimeout = timeout > 0 && !p.isBenchmarkOrFuzz &&
		p.processDuration > timeout+max(minTimeoutGracePeriod, timeout/10)
	return p.exceededProcessTimeout
}
