package report

// A Target is a backend with its build tags and environment variables. A report lists both the targets that ran and
// those that were considered but not run.
type Target struct {
	Name        string   `json:"name"`
	Backend     string   `json:"backend"`
	IsAvailable bool     `json:"available"`
	IsSelected  bool     `json:"selected"`
	IsMissing   bool     `json:"missing,omitempty"` // required, but unavailable on some host
	IsUsed      bool     `json:"used,omitempty"`    // the project uses its backend
	IsSimulator bool     `json:"simulator,omitempty"`
	Reason      string   `json:"reason"`
	Fix         string   `json:"fix,omitempty"`
	Tags        []string `json:"tags"`
	Devices     []string `json:"devices,omitempty"`

	SelectionReason string   `json:"why,omitempty"`       // why it was or was not selected
	IsAutomatic     bool     `json:"automatic,omitempty"` // not requested explicitly
	HiddenBackends  []string `json:"hides,omitempty"`     // backends whose devices are masked
	// AllowFailure is true if failures on the target do not fail the run.
	AllowFailure bool `json:"allow_failure,omitempty"`
	// IsDropped marks an automatic target whose build lacks a C header or library, which Reason names. For such a
	// target IsUsed is true, IsAvailable is false, and IsSelected is true only if IsMissing is.
	IsDropped bool `json:"dropped,omitempty"`
	// UsageStatus specifies whether any process of the target used a device. It is "" if the target needs no device, or
	// if not all of its tests could run.
	UsageStatus UsageStatus `json:"device_use,omitempty"`
}

// IsActive reports whether tests ran on the target.
func (t Target) IsActive() bool { return t.IsSelected && t.IsAvailable }
