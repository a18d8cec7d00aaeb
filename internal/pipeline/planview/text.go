package planview

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/fatih/color"

	"github.com/gpurun/gpurun/internal/base/bytesize"
	"github.com/gpurun/gpurun/internal/base/lists"
	"github.com/gpurun/gpurun/internal/base/textfmt"
	"github.com/gpurun/gpurun/internal/testenv"
	"github.com/gpurun/gpurun/report"
)

type writer struct{ out io.Writer }

func (w writer) writeLine(parts ...string) {
	_, _ = io.WriteString(w.out, strings.TrimRight(strings.Join(parts, ""), " ")+"\n")
}

// WriteText writes the view as text, with one line for each package or, if includesTests is true, for each test on each
// target.
func (v View) WriteText(out io.Writer, includesTests bool) {
	w := writer{out}
	for _, t := range v.Targets {
		if !t.IsSelected && !t.IsDropped {
			continue
		}
		w.writeTarget(t)
		if includesTests {
			w.writeTests(t, v.OmittedPackages)
		}
		w.writeLine()
	}
	if !includesTests {
		w.writePackages(v)
	}
	w.writeExcludedTests(v.ExcludedTests, includesTests)
}

// writePackages writes one line for each package, and groups the targets on which it has the same description.
func (w writer) writePackages(view View) {
	type groupKey struct{ pkg, description string }
	displayNames := map[string]string{}
	descriptions := map[string][]string{}
	targetsByGroup := map[groupKey][]string{}
	addDescription := func(target, pkg, description string) {
		descriptions[pkg] = lists.AppendUnique(descriptions[pkg], description)
		targetsByGroup[groupKey{pkg, description}] = append(targetsByGroup[groupKey{pkg, description}], target)
	}
	for _, t := range view.Targets {
		for _, pkg := range t.Packages {
			displayNames[pkg.Path] = cmp.Or(pkg.Dir, pkg.Path)
			addDescription(t.Name, pkg.Path, describePackage(pkg))
		}
	}
	for _, pkg := range view.OmittedPackages {
		displayNames[pkg.Package] = cmp.Or(displayNames[pkg.Package], pkg.Package)
		addDescription(pkg.Target, pkg.Package, color.YellowString("excluded: ")+pkg.Reason)
	}
	if len(displayNames) == 0 {
		return
	}
	w.writeLine(textfmt.FormatBold("Packages"))
	width := min(40, textfmt.ComputeMaxWidth(slices.Collect(maps.Values(displayNames))))
	for _, path := range slices.Sorted(maps.Keys(displayNames)) {
		groupTexts := lists.Map(descriptions[path], func(description string) string {
			targetList := strings.Join(targetsByGroup[groupKey{path, description}], ", ")
			return textfmt.FormatFaint(targetList+": ") + description
		})
		w.writeLine(fmt.Sprintf("  %-*s  ", width, displayNames[path]), strings.Join(groupTexts, "; "))
	}
	w.writeLine()
}

// writeExcludedTests writes one line for each test if includesTests is true, and otherwise for each package and reason.
func (w writer) writeExcludedTests(excludedTests []report.ExcludedTest, includesTests bool) {
	if len(excludedTests) > 0 {
		w.writeLine(color.YellowString("On no target"))
	}
	var groups []report.ExcludedTest
	testsByGroup := map[report.ExcludedTest][]string{}
	for _, test := range excludedTests {
		group := test
		if !includesTests {
			group.Test = ""
		}
		if testsByGroup[group] == nil {
			groups = append(groups, group)
		}
		testsByGroup[group] = append(testsByGroup[group], test.Test)
	}
	for _, group := range groups {
		label := testsByGroup[group][0]
		if len(testsByGroup[group]) > 1 {
			label = textfmt.FormatCount(len(testsByGroup[group]), "test")
		}
		w.writeLine("  ", group.Package, " ", label, "  ", textfmt.FormatFaint(textfmt.SanitizeText(group.Reason)))
	}
}

func (w writer) writeTarget(t Target) {
	w.writeLine(textfmt.FormatBold(t.Name), "  ",
		textfmt.SanitizeText(strings.Join(slices.Concat(t.Wrapper, t.Flags), " ")))
	w.writeLine("  ", textfmt.FormatFaint(textfmt.SanitizeText(t.SelectionReason)))
	for _, name := range slices.Sorted(maps.Keys(t.Env.Set)) {
		entry := textfmt.SanitizeText(name + "=" + t.Env.Set[name])
		if name == testenv.CapabilitiesVariable {
			// The value ends with the device's extensions, of which there can be hundreds.
			entry = textfmt.SanitizeLine(entry, textfmt.MaxMessageWidth)
		}
		w.writeLine("  ", textfmt.FormatFaint(entry))
	}
	for _, name := range t.Env.Unset {
		w.writeLine("  ", textfmt.FormatFaint("unset "+name))
	}
	formatCommand := func(args []string) string {
		return textfmt.SanitizeText(strings.Join(lists.Map(args, textfmt.QuoteShellArg), " "))
	}
	for _, step := range t.Steps {
		w.writeLine("  setup ", step.Name, ": ", formatCommand(step.Command))
		if step.Error != "" {
			w.writeLine("    ", color.YellowString("cannot run: "), textfmt.SanitizeText(step.Error))
		}
		if len(step.Teardown) > 0 {
			w.writeLine("  teardown ", step.Name, ": ", formatCommand(step.Teardown))
		}
	}
}

func (w writer) writeTests(t Target, omittedPackages []OmittedPackage) {
	for _, pkg := range t.Packages {
		w.writeLine("  ", textfmt.FormatBold(cmp.Or(pkg.Dir, pkg.Path)), "  ",
			textfmt.FormatFaint(describePackage(pkg)))
		for _, test := range pkg.Tests {
			w.writeLine("    ", test.Name, "  ", describeTest(test))
		}
	}
	for _, pkg := range omittedPackages {
		if pkg.Target == t.Name {
			w.writeLine("  ", pkg.Package, "  ", color.YellowString("excluded: "), pkg.Reason)
		}
	}
}

func describePackage(pkg Package) string {
	parts := []string{textfmt.FormatCount(len(pkg.Tests), "test")}
	skippedTests := lists.Filter(pkg.Tests, func(test Test) bool { return !test.WillRun })
	if len(skippedTests) > 0 && pkg.IsBuilt {
		parts = append(parts, fmt.Sprint(len(skippedTests), " skipped"))
	}
	switch {
	case !pkg.IsBuilt:
		parts = append(parts, strings.TrimSuffix("not built: "+textfmt.SanitizeText(pkg.Reason), ": "))
	case pkg.SharedWith != "" && len(pkg.Tests) > 0:
		parts = append(parts, "shares the run on "+pkg.SharedWith)
	case pkg.ProcessCount > 0:
		parts = append(parts, textfmt.FormatCount(pkg.ProcessCount, "process"))
	}
	if pkg.SuggestedMemory != "" {
		peakSize := bytesize.Format(pkg.PeakMemoryBytes)
		parts = append(parts, fmt.Sprintf("peaked at %s on the device, so try memory = %q",
			peakSize, pkg.SuggestedMemory))
	}
	return strings.Join(parts, ", ")
}

func describeTest(test Test) string {
	detail := textfmt.SanitizeText(strings.Join(test.Settings, ", "))
	if !test.WillRun {
		detail = strings.TrimSuffix(color.YellowString("skipped: ")+textfmt.SanitizeText(test.Reason)+"; "+detail, "; ")
	}
	if len(test.Rules) > 0 {
		rules := lists.Map(test.Rules, func(source string) string {
			return strings.TrimSuffix(source+" // "+test.RuleReasons[source], " // ")
		})
		detail += "  " + textfmt.FormatFaint("("+textfmt.SanitizeText(strings.Join(rules, ", "))+")")
	}
	return strings.TrimSpace(detail)
}
