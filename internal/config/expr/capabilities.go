package expr

import (
	"maps"
	"net/url"
	"slices"
	"strings"
)

// AnyValue satisfies every comparison. It is the value of a simulator's device capabilities, and is also used for
// devices that share the host's memory.
const AnyValue = "*"

// Capabilities maps the name of each present capability to its value, which may be empty.
type Capabilities map[string]string

// Lookup returns the value of the capability name. The name of an extension is case-insensitive.
func (f Capabilities) Lookup(name string) (value string, isPresent bool) {
	if value, isPresent = f[name]; isPresent || !IsExtensionName(name) {
		return value, isPresent
	}
	for otherName := range f {
		if strings.EqualFold(otherName, name) {
			return "", true
		}
	}
	return "", false
}

// AddExtensions adds extension.NAME for each of extensions that an expression can name.
func (f Capabilities) AddExtensions(extensions []string) {
	for _, extension := range extensions {
		if extensionPattern.MatchString(extension) {
			f[extensionPrefix+extension] = ""
		}
	}
}

// A Vulkan device has hundreds of extensions, so they are encoded as one item, without the prefix of each name.
const (
	extensionListName  = extensionPrefix + "*"
	extensionSeparator = ":"
)

// Encode returns a string such as "opencl,opencl.version=3.0,!sdk,extension.*=cl_khr_fp16:cl_khr_fp64". It also lists
// the absent customNames, so that the caller of DecodeCapabilities can distinguish them from misspelled names.
func (f Capabilities) Encode(customNames []string) string {
	var items, extensions []string
	for _, name := range slices.Sorted(maps.Keys(f)) {
		switch value := f[name]; {
		case IsExtensionName(name):
			extensions = append(extensions, strings.TrimPrefix(name, extensionPrefix))
		case value == "":
			items = append(items, name)
		case value == AnyValue:
			items = append(items, name+"="+AnyValue)
		default:
			items = append(items, name+"="+url.PathEscape(value))
		}
	}
	for _, name := range customNames {
		if _, isPresent := f[name]; !isPresent {
			items = append(items, "!"+name)
		}
	}
	if len(extensions) > 0 {
		items = append(items, extensionListName+"="+strings.Join(extensions, extensionSeparator))
	}
	return strings.Join(items, ",")
}

// DecodeCapabilities is the inverse of Capabilities.Encode.
func DecodeCapabilities(text string) (capabilities Capabilities, customNames []string) {
	capabilities = Capabilities{}
	for item := range strings.SplitSeq(text, ",") {
		item, isAbsent := strings.CutPrefix(item, "!")
		name, value, _ := strings.Cut(item, "=")
		if name == "" {
			continue
		}
		if name == extensionListName {
			capabilities.AddExtensions(strings.Split(value, extensionSeparator))
			continue
		}
		if !isAbsent {
			capabilities[name], _ = url.PathUnescape(value)
		}
		if !IsBuiltIn(name) {
			customNames = append(customNames, name)
		}
	}
	return capabilities, customNames
}
