//go:build !linux && !darwin

package watch

import "os"

// disableLineBuffering is a no-op on this platform, so each key must be followed by Enter.
func disableLineBuffering(*os.File) (restore func()) { return func() {} }
