//go:build !unix

package atomicfile

import (
	"errors"
	"os"
)

// On these systems no path refers to a file descriptor, and FindAbandonedPaths yields nothing.

func findDescriptor(string) (descriptor int, found bool) { return 0, false }

func duplicateDescriptor(int, string) (*os.File, error) { return nil, errors.ErrUnsupported }

func lockFile(string, lockMode) (*os.File, error) { return nil, errors.ErrUnsupported }
