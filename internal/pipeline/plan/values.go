package plan

// This file plans the comparison of gputest.Agree's values.

// markValueRecordingUnits sets RecordsValues on every unit of a package that may call gputest.Agree on any target, so
// that a target that records no values is detected too.
func (p *Plan) markValueRecordingUnits(referenceTarget string) {
	mayCallAgree := map[string]bool{}
	for _, u := range p.Units {
		mayCallAgree[u.Package.Path] = mayCallAgree[u.Package.Path] || u.Package.MayCallAgree
	}
	for _, u := range p.Units {
		// Fuzzing generates different inputs on each target.
		if mayCallAgree[u.Package.Path] && u.Target.Args.Get("fuzz") == "" {
			u.RecordsValues = true
			u.IsCompared = u.Target.Name != referenceTarget
			p.ReferenceTarget = referenceTarget
		}
	}
}

// linkReferenceUnits sets each unit's ReferenceUnit. It must be called after all filters have been applied.
func (p *Plan) linkReferenceUnits() {
	referenceUnits := map[string]*Unit{}
	for _, u := range p.Units {
		if u.RecordsValues && !u.IsCompared {
			referenceUnits[u.Package.Path] = u
		}
	}
	for _, u := range p.Units {
		if u.RecordsValues {
			u.ReferenceUnit = referenceUnits[u.Package.Path]
		}
	}
}
