package plan

import (
	"slices"

	"github.com/gpurun/gpurun/internal/base/digest"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/device/backend"
)

// unitSettings is the settings of a unit's run that come from the config, the rules and the command line.
type unitSettings struct {
	env                            []config.Variable
	unsetVariables, flags, wrapper []string
	testsDigest                    string
	needsBuild, isBuildOnly        bool
}

// hashSettings returns a digest that is equal for two units of a package if their unitSettings are equal.
func (u *Unit) hashSettings() string {
	spec := u.Target.Spec
	tests := lists.Map(u.listTestsAndDefaults(), (*Test).formatSignature)
	return digest.HashValue(unitSettings{
		env: spec.Env, unsetVariables: spec.UnsetVariables, flags: u.Target.Args.FormatFlags(), wrapper: spec.Wrapper,
		testsDigest: digest.HashStrings(tests...), needsBuild: u.NeedsBuild, isBuildOnly: u.IsBuildOnly,
	})
}

func (u *Unit) listTestsAndDefaults() []*Test { return append([]*Test{u.defaults}, u.Tests...) }

// shareRuns sets Leader and Followers, so that a package runs once for all targets that it provably cannot distinguish.
func (p *Plan) shareRuns(o Options) {
	leaders := map[string]*Unit{}
	for _, u := range lists.Filter(p.listUnitsCPUFirst(), o.mayShareRun) {
		key := u.Package.BinaryKey + u.hashSettings()
		if leader := leaders[key]; leader != nil {
			u.Leader = leader
			leader.Followers = append(leader.Followers, u)
		} else {
			leaders[key] = u
		}
	}
}

// listUnitsCPUFirst puts the cpu units first, so that they become leaders and builders. The cached cpu binary is then
// reusable for any later target selection.
func (p *Plan) listUnitsCPUFirst() []*Unit {
	return lists.MoveMatchesToFront(p.Units, func(u *Unit) bool { return u.Target.Name == backend.CPU })
}

func (o Options) mayShareRun(u *Unit) bool {
	t := u.Target
	isWrapped := t.Args.Get("exec") != "" || len(t.Spec.Wrapper) > 0 || o.Sanitize != ""
	if o.NoShare || !u.Package.IsTargetIndependent || isWrapped ||
		t.Args.FindProfileFlag() != "" || t.Args.IsBenchmarkOrFuzz() {
		return false
	}
	// A step can give each target its own files or server, which the package could read.
	if len(u.Package.SetupSteps) > 0 {
		return false
	}
	// A device rule declares that the test uses a device, regardless of the source scan.
	usesDevice := func(test *Test) bool {
		return test.hasExplicitDeviceCount || test.Process.MemoryBytes > 0 || test.Process.DeviceCount > 1
	}
	return len(u.MissingTests) == 0 && !u.RecordsValues && !u.hasCapabilityInEnv() &&
		!slices.ContainsFunc(u.listTestsAndDefaults(), usesDevice)
}

// hasCapabilityInEnv reports whether a configured variable refers to a capability, whose value can differ between
// targets.
func (u *Unit) hasCapabilityInEnv() bool {
	hasCapabilityInRuleEnv := func(test *Test) bool { return referencesCapability(test.Process.Env) }
	return referencesCapability(u.Target.Spec.Env) ||
		slices.ContainsFunc(u.listTestsAndDefaults(), hasCapabilityInRuleEnv)
}

func referencesCapability(variables []config.Variable) bool {
	isCapability := func(name string) bool { return name != config.ProjectReference }
	hasCapability := func(v config.Variable) bool { return slices.ContainsFunc(v.ListReferences(), isCapability) }
	return slices.ContainsFunc(variables, hasCapability)
}
