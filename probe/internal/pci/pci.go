// Package pci formats PCI addresses and reads PCI devices from sysfs.
package pci

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/base/fsutil"
)

// Vendor IDs, in the format of sysfs.
const (
	NVIDIAVendorID = "0x10de"
	GoogleVendorID = "0x1ae0"
)

const wildcardDomain = "*"

// FormatAddress returns an address in sysfs format, such as 0000:3b:00.0.
func FormatAddress(domain, bus, device, function uint32) string {
	return fmt.Sprintf("%04x:%02x:%02x.%x", domain, bus, device, function)
}

// WithWildcardDomain converts an address in domain 0 to a pattern for Bus.ResolveDomain. It is for drivers that do not
// report the domain.
func WithWildcardDomain(address string) string {
	return wildcardDomain + strings.TrimPrefix(address, "0000")
}

// A Bus is the PCI device tree in sysfs.
type Bus struct {
	// Root is the directory that contains /sys, or "" for the real root.
	Root string
}

// GetDeviceDir returns the sysfs directory of the device at address.
func (b Bus) GetDeviceDir(address string) string {
	return filepath.Join(b.Root, "/sys/bus/pci/devices", address)
}

// ReadVendorID returns the vendor ID of the device at address, or "" if there is no such device.
func (b Bus) ReadVendorID(address string) string {
	if address == "" {
		return ""
	}
	return fsutil.ReadTrimmedText(filepath.Join(b.GetDeviceDir(address), "vendor"))
}

// ListDeviceDirs returns the sysfs directories of the devices with vendorID, sorted by address.
func (b Bus) ListDeviceDirs(vendorID string) []string {
	return slices.DeleteFunc(fsutil.Glob(b.GetDeviceDir(""), "*"), func(dir string) bool {
		return b.ReadVendorID(filepath.Base(dir)) != vendorID
	})
}

// ResolveDomain replaces a wildcard domain in address with the domain of the matching device, or with 0 if none
// matches. It returns "" if several devices match, as on some large hosts.
func (b Bus) ResolveDomain(address string) string {
	suffix, isPattern := strings.CutPrefix(address, wildcardDomain)
	if !isPattern {
		return address
	}
	switch matches := fsutil.Glob(b.GetDeviceDir(""), address); len(matches) {
	case 0:
		return "0000" + suffix
	case 1:
		return filepath.Base(matches[0])
	}
	return ""
}
