package proc

import (
	"os"
	"time"
)

// A readThrottle delays reads so that output accumulates in the pipe. A test binary writes each line separately, and
// waking the reader for every line can double its run time. The zero value is ready for use.
type readThrottle struct {
	// emptyingReadCount counts the reads that emptied the pipe. pendingBytes counts the bytes read since the latest
	// one.
	emptyingReadCount, pendingBytes int
	capacityBytes                   int
	delay                           time.Duration
}

const (
	// The first unthrottledReadCount reads are not delayed, so that most processes are never throttled.
	unthrottledReadCount = 64
	minReadDelay         = 250 * time.Microsecond
	maxReadDelay         = 16 * time.Millisecond

	defaultPipeBytes  = 64 << 10
	enlargedPipeBytes = 512 << 10
)

// computeDelay records a read of readBytes, and returns the delay before the next read. The delay adapts to the write
// rate, so that the pipe seldom fills and blocks the writer.
func (p *readThrottle) computeDelay(pipe *os.File, readBytes int, isBufferFull bool) time.Duration {
	p.pendingBytes += readBytes
	if readBytes == 0 || isBufferFull {
		return 0
	}
	batchBytes := p.pendingBytes
	p.pendingBytes = 0
	p.emptyingReadCount++
	if p.emptyingReadCount == unthrottledReadCount {
		p.capacityBytes = max(defaultPipeBytes, enlargePipe(pipe, enlargedPipeBytes))
	}
	switch {
	case p.emptyingReadCount < unthrottledReadCount:
	case batchBytes > p.capacityBytes*3/4:
		p.delay /= 4
	case batchBytes < p.capacityBytes/3:
		p.delay = min(maxReadDelay, max(minReadDelay, 2*p.delay))
	}
	return p.delay
}
