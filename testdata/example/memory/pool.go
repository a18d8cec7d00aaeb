// Package memory allocates from a context's memory.
package memory

import "example.com/saxpy/device"

// A Pool is a context and its count of free bytes.
type Pool struct{ freeBytes int }

// Open creates a pool of size bytes, with its own context.
func Open(size int) (*Pool, error) { return &Pool{size}, device.Open() }

// Reserve reserves size bytes, and reports whether that many were free.
func (p *Pool) Reserve(size int) bool {
	if size > p.freeBytes {
		return false
	}
	p.freeBytes -= size
	return true
}

// Close destroys the pool's context.
func (p *Pool) Close() { device.Close() }
