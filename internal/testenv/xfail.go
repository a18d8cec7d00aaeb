package testenv

// XFailMarker follows the test name in the line that gputest.XFail logs to declare an expected failure to gpurun.
const XFailMarker = " is known to fail here (gputest.XFail)"

// FormatXFailSkipPattern returns an alternative for -skip that matches no subtest. If -skip has it, gputest.XFail skips
// the subtests of topLevelTest that call it. That replaces a list of their names, which can be very long.
func FormatXFailSkipPattern(topLevelTest string) string {
	return "^" + topLevelTest + "$/^gpurun_skips_known_failures$"
}
