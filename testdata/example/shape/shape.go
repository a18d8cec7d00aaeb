// Package shape is plain Go that no target can affect, so gpurun runs its tests once for all of them.
package shape

// CountBlocks returns the number of blocks of blockSize threads that cover threadCount threads.
func CountBlocks(threadCount, blockSize int) int { return (threadCount + blockSize - 1) / blockSize }
