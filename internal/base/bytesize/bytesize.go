// Package bytesize parses and formats sizes such as 16GiB.
package bytesize

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

var sizeRegexp = regexp.MustCompile(`^(\d+(?:\.\d+)?) *(b|[kmgt](?:i?b?))$`)

// Parse converts text such as "16GiB" or "500 MB" to bytes. KB, MB, GB and TB are decimal, and the other units are
// binary. A number without a unit is rejected as ambiguous.
func Parse(text string) (int64, error) {
	match := sizeRegexp.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if match == nil {
		return 0, fmt.Errorf("%q is not a size with a unit, such as 512MiB or 4GiB", text)
	}
	number, _ := strconv.ParseFloat(match[1], 64)
	unit := match[2]
	base := 1024.0
	if unit[1:] == "b" {
		base = 1000
	}
	exponent := strings.IndexByte("bkmgt", unit[0])
	sizeBytes := number * math.Pow(base, float64(exponent))
	if sizeBytes > 1<<60 {
		return 0, fmt.Errorf("size %q is too large", text)
	}
	return int64(sizeBytes), nil
}

// Format formats sizeBytes with a binary unit and at most one decimal digit, in a form that Parse accepts.
func Format(sizeBytes int64) string {
	value := float64(sizeBytes)
	units := []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for value >= 1024 && len(units) > 1 {
		value /= 1024
		units = units[1:]
	}
	return strings.TrimSuffix(strconv.FormatFloat(value, 'f', 1, 64), ".0") + units[0]
}
