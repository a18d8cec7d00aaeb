//go:build !cgo

package stdout

// flushCStreams cannot access C's stdio buffers without cgo. gpurun disables the buffering of stdout.
func flushCStreams() {}
