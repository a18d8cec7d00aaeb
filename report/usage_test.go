package report

import "testing"

func TestUnusedDeviceFailsStrictRunUnlessAllowFailure(t *testing.T) {
	target := Target{Name: "cuda", IsSelected: true, IsAvailable: true, UsageStatus: DeviceUnused}
	r := &Report{IsStrict: true, Targets: []Target{target}}
	assertEqual(t, "verdict", r.Verdict(), Failed)
	r.Targets[0].AllowFailure = true
	assertEqual(t, "verdict under allow_failure", r.Verdict(), Passed)
}
