//go:build cgo

package stdout

// #include <stdio.h>
import "C"

func flushCStreams() { C.fflush(nil) }
