package vendorname

import "testing"

func TestIdentifyPrefersIDToDescription(t *testing.T) {
	for _, c := range []struct {
		id                    uint32
		description, expected string
	}{
		{0x10de, "", "nvidia"},
		{0x8086, "AMD Ryzen", "intel"},
		{0x1027f00, "Apple", "apple"},
		{0xffffffff, "Mesa/X.org", "mesa"},
		{0, "Intel(R) UHD Graphics 630", "intel"},
		{0, "Radeon Pro 560X", "amd"},
		{0x42, "Harmony", "0x42"},
		{0, "Harmony", ""},
	} {
		actual := Identify(c.id, c.description)
		if actual != c.expected || actual != "" && Check(actual) != nil {
			t.Errorf("%+v: got %q, for which Check returns %v", c, actual, Check(actual))
		}
	}
}
