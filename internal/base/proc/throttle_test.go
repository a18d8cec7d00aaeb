package proc

import (
	"errors"
	"testing"
	"time"
)

func TestReadThrottleAdaptsToWriteRate(t *testing.T) {
	reader, writer, err := newPipe()
	requireNoError(t, err)
	t.Cleanup(func() { requireNoError(t, errors.Join(reader.Close(), writer.Close())) })
	var throttle readThrottle
	for range unthrottledReadCount - 1 {
		if delay := throttle.computeDelay(reader, 40, false); delay != 0 {
			t.Fatal("an initial read is delayed by", delay)
		}
	}
	for _, bytesPerSecond := range []float64{1e3, 2e8, 1e7, 1e3} {
		var delay time.Duration
		var batchBytes int
		for range 20 {
			delay = throttle.computeDelay(reader, batchBytes+1, false)
			batchBytes = min(throttle.capacityBytes, int(bytesPerSecond*delay.Seconds()))
		}
		if batchBytes == throttle.capacityBytes || bytesPerSecond == 1e3 && delay != maxReadDelay {
			t.Errorf("at %g bytes per second, the delay is %s", bytesPerSecond, delay)
		}
	}
}
