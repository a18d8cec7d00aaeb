// Package vendorname defines the values of the capability vendor.
package vendorname

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/suggest"
)

// The vendors that a probe identifies without an ID.
const (
	AMD    = "amd"
	Google = "google"
	NVIDIA = "nvidia"
	PoCL   = "pocl"
)

type vendor struct {
	name string
	// ids are PCI vendor IDs or, above 0xffff, values of Khronos's VkVendorId.
	ids []uint32
	// brand is a lowercase word other than name that identifies the vendor in a product name, or "".
	brand string
}

var vendors = []vendor{
	{name: AMD, ids: []uint32{0x1002, 0x1022}, brand: "radeon"},
	{name: "apple", ids: []uint32{0x106b}},
	{name: "arm", ids: []uint32{0x13b5}},
	{name: "broadcom", ids: []uint32{0x14e4}},
	{name: Google, ids: []uint32{0x1ae0}},
	{name: "imagination", ids: []uint32{0x1010}},
	{name: "intel", ids: []uint32{0x8086}},
	{name: "mesa", ids: []uint32{0x10005}},
	{name: "microsoft", ids: []uint32{0x1414}},
	{name: NVIDIA, ids: []uint32{0x10de}, brand: "geforce"},
	{name: PoCL, ids: []uint32{0x10006}},
	{name: "qualcomm", ids: []uint32{0x5143}},
	{name: "samsung", ids: []uint32{0x144d}},
}

// Identify returns the vendor that has id, or else the first one that description names, or else id in hexadecimal. It
// returns "" instead if id is 0, which means unknown.
func Identify(id uint32, description string) string {
	if v, found := lists.Find(vendors, func(v vendor) bool { return slices.Contains(v.ids, id) }); found {
		return v.name
	}
	isSeparator := func(r rune) bool { return !unicode.IsLetter(r) }
	for word := range strings.FieldsFuncSeq(strings.ToLower(description), isSeparator) {
		if v, found := lists.Find(vendors, func(v vendor) bool { return word == v.name || word == v.brand }); found {
			return v.name
		}
	}
	if id == 0 {
		return ""
	}
	return fmt.Sprintf("%#x", id)
}

var idPattern = regexp.MustCompile(`^0x[0-9a-f]{1,8}$`)

// Check returns an error unless Identify can return name.
func Check(name string) error {
	if !idPattern.MatchString(name) {
		return suggest.CheckName("vendor", name, lists.Map(vendors, func(v vendor) string { return v.name }))
	}
	var id uint32
	_, _ = fmt.Sscan(name, &id)
	if canonicalName := Identify(id, ""); canonicalName != name {
		return fmt.Errorf("write the vendor %s as %q", name, canonicalName)
	}
	return nil
}
