package expr

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gpurun/gpurun/internal/base/bytesize"
	"github.com/gpurun/gpurun/internal/base/suggest"
	"github.com/gpurun/gpurun/internal/device/backend/vendorname"
)

// isOrderingComparison reports whether t.Op is one of <, <=, > and >=.
func (t Term) isOrderingComparison() bool { return t.Op[0] == '<' || t.Op[0] == '>' }

// checkValue rejects a comparison that is invalid for the capability's valueKind.
func (t Term) checkValue() error {
	switch kind := lookupKind(t.Name); {
	case kind == flagKind:
		return fmt.Errorf("%s has no value to compare; write %[1]s or !%[1]s", t.Name)
	case t.Op == MatchOp && kind != sizeKind:
	case t.Op == MatchOp:
		return fmt.Errorf("%s is a size, so it cannot be matched with =~", t.Name)
	case kind == sizeKind:
		_, err := bytesize.Parse(t.Value)
		return err
	case kind == stringKind && t.isOrderingComparison():
		return fmt.Errorf("%s can only be compared with =~, == or !=", t.Name)
	case t.Name == "vendor":
		return vendorname.Check(strings.ToLower(t.Value))
	case kind == stringKind && enumValues[t.Name] != nil:
		return suggest.CheckName(t.Name, strings.ToLower(t.Value), enumValues[t.Name])
	case kind == versionKind || t.isOrderingComparison():
		if !fullVersionPattern.MatchString(t.Value) {
			return fmt.Errorf("%q is not a version such as 12.4", t.Value)
		}
	}
	return nil
}

// compareValue compares a capability's value with t.Value.
func (t Term) compareValue(value string) (order int, canCompare bool) {
	switch kind := lookupKind(t.Name); {
	case kind == stringKind:
		return strings.Compare(strings.ToLower(value), strings.ToLower(t.Value)), true
	case kind == sizeKind:
		actualBytes, err := strconv.ParseInt(value, 10, 64)
		expectedBytes, _ := bytesize.Parse(t.Value)
		return cmp.Compare(actualBytes, expectedBytes), err == nil
	case !fullVersionPattern.MatchString(t.Value),
		strings.HasPrefix(t.Name, variableNamespace) && !t.isOrderingComparison():
		return strings.Compare(value, t.Value), true
	}
	return CompareVersions(value, t.Value), versionPrefixPattern.MatchString(value)
}

var (
	versionPrefixPattern = regexp.MustCompile(`^(?:v|go)?(\d+(?:\.\d+)*)`)
	fullVersionPattern   = regexp.MustCompile(versionPrefixPattern.String() + `(?:[-+][\w.+-]+)?$`)
)

// CompareVersions compares actualVersion with expectedVersion, to the precision of expectedVersion: 12.4.1 equals 12.4,
// so that "<=12.4" includes its patch releases.
func CompareVersions(actualVersion, expectedVersion string) int {
	expectedNumbers := parseVersionNumbers(expectedVersion)
	// Components that are missing from actualVersion count as zeros.
	actualNumbers := append(parseVersionNumbers(actualVersion), make([]int, len(expectedNumbers))...)
	return slices.Compare(actualNumbers[:len(expectedNumbers)], expectedNumbers)
}

func parseVersionNumbers(text string) []int {
	var numbers []int
	if match := versionPrefixPattern.FindStringSubmatch(text); match != nil {
		for part := range strings.SplitSeq(match[1], ".") {
			number, _ := strconv.Atoi(part)
			numbers = append(numbers, number)
		}
	}
	return numbers
}
