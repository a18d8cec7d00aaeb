package bytesize

import (
	"strings"
	"testing"
)

func TestParseAcceptsBinaryAndDecimalUnits(t *testing.T) {
	for text, want := range map[string]int64{
		"0b": 0, "512B": 512, "1k": 1 << 10, "1KB": 1000, "500 MB": 500e6,
		"16GiB": 16 << 30, "16gi": 16 << 30, "16g": 16 << 30, "1.5GiB": 3 << 29, "2TB": 2e12,
	} {
		if got, err := Parse(text); err != nil || got != want {
			t.Errorf("Parse(%q) = %d, %v; want %d", text, got, err, want)
		}
	}
}

func TestParseRejectsInvalidSizes(t *testing.T) {
	for text, want := range map[string]string{
		"": "with a unit", "16": "with a unit", "GiB": "with a unit", "-1GiB": "with a unit", "1PiB": "with a unit",
		"9999999TiB": "too large",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Parse(%q) returned error %v, want one that contains %q", text, err, want)
		}
	}
}

func TestFormatUsesLargestBinaryUnit(t *testing.T) {
	for sizeBytes, want := range map[int64]string{
		0: "0B", 1023: "1023B", 1 << 10: "1KiB", 500e6: "476.8MiB", 3 << 29: "1.5GiB", 1 << 50: "1024TiB",
	} {
		if got := Format(sizeBytes); got != want {
			t.Errorf("Format(%d) = %q, want %q", sizeBytes, got, want)
		}
	}
}
