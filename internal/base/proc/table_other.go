//go:build unix && !linux && !darwin

package proc

// On these systems only the root of a tree is tracked.

func listProcesses(int) []processEntry { return nil }

func hasMarker(int, string) bool { return false }
