package expr

import (
	"go/build/constraint"
	"math/rand/v2"
	"strings"
	"testing"
)

var constraintTags = []string{"cuda", "rocm", "gpu", "fp64"}

// generateConstraint returns a valid //go:build expression of at most depth nested operators.
func generateConstraint(random *rand.Rand, depth int) string {
	space := []string{"", " ", "\t"}[random.IntN(3)]
	negation := []string{"", "", "!"}[random.IntN(3)]
	switch choice := random.IntN(6); {
	case depth == 0 || choice == 0:
		return negation + space + constraintTags[random.IntN(len(constraintTags))]
	case choice <= 2:
		return negation + "(" + space + generateConstraint(random, depth-1) + ")"
	}
	binaryOperator := []string{"&&", "||"}[random.IntN(2)]
	return generateConstraint(random, depth-1) + space + binaryOperator + space + generateConstraint(random, depth-1)
}

// compareWithConstraint checks that Parse and go/build/constraint both reject text, or both accept it with the same
// truth table. It reports whether text is valid.
func compareWithConstraint(t *testing.T, text string) bool {
	t.Helper()
	expectedExpr, expectedErr := constraint.Parse("//go:build " + text)
	actualExpr, err := Parse(text, nil)
	if (err == nil) != (expectedErr == nil) {
		t.Fatalf("%q: got the error %v, and go/build/constraint returns %v", text, err, expectedErr)
	}
	if err != nil {
		return false
	}
	reparsedExpr, err := Parse(actualExpr.String(), nil)
	if err != nil {
		t.Fatalf("%q is formatted as %q: %v", text, actualExpr, err)
	}
	for assignment := range 1 << len(constraintTags) {
		capabilities := Capabilities{}
		for i, tag := range constraintTags {
			if assignment>>i&1 != 0 {
				capabilities[tag] = ""
			}
		}
		expected := expectedExpr.Eval(func(tag string) bool {
			_, isPresent := capabilities[tag]
			return isPresent
		})
		for _, e := range []Expr{actualExpr, reparsedExpr} {
			if actual := len(e.FindUnmetClauses(capabilities)) == 0; actual != expected {
				t.Fatalf("%q, parsed as %q, is %t for %v", text, e, actual, capabilities)
			}
		}
	}
	return true
}

func TestParseMatchesBuildConstraintOnValidExpressions(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		if text := generateConstraint(random, 6); !compareWithConstraint(t, text) {
			t.Fatalf("the generated expression %q is invalid", text)
		}
	}
}

func TestParseMatchesBuildConstraintOnTokenSequences(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	tokens := append([]string{"&&", "||", "!", "(", ")", "&"}, constraintTags...)
	validCount := 0
	for range 30000 {
		sequence := make([]string, random.IntN(8))
		for i := range sequence {
			sequence[i] = tokens[random.IntN(len(tokens))]
		}
		if compareWithConstraint(t, strings.Join(sequence, " ")) {
			validCount++
		}
	}
	if validCount < 1000 {
		t.Errorf("only %d sequences are valid", validCount)
	}
}

func TestEvaluateOperatorsAndDeviceTerms(t *testing.T) {
	capabilities := Capabilities{
		"vulkan": "", "fp64": "", "vendor": "mesa", "vulkan.version": "1.3.230", "env.CALL": "f(a&b)",
		"device.name": `llvmpipe (LLVM 15.0.6, 256 bits) "a//b"`, "extension.VK_KHR_8bit_storage": "",
	}
	for text, expected := range map[string]string{
		// From the loosest to the tightest, the operators are , || && | and !.
		"vulkan || cuda, rocm":            "rocm",
		"vulkan|cuda && rocm":             "rocm",
		"vulkan || cuda && rocm":          "",
		"(cuda, fp64)|rocm, !(gpu|fp64)":  "(cuda, fp64)|rocm, !(gpu|fp64)",
		"cuda && (fp64 && (gpu || rocm))": "cuda, gpu || rocm",

		"!(cuda.cc>=8) && !(vulkan.version>=1.3)":     "!(vulkan.version>=1.3)",
		"(vendor==Mesa)&&vendor!=0x42&&vendor==pocl":  "vendor==pocl",
		"env.CALL==f(a&b) && (env.CALL==f(a&b))":      "",
		"extension.vk_khr_8bit_storage":               "",
		"extension.VK_KHR_8bit || extension.cl_khr_x": "extension.VK_KHR_8bit || extension.cl_khr_x",

		`device.name =~ "\(LLVM \d+.*, (128|256) bits\)" && fp64`: "",
		`device.name=~"\\d \\w+\\) \"a//b\"$"`:                    "",
		"device.name=~'^llvm' && device.name=~`(?i)PIPE\\b`":      "",
		`device.name=~"^LLVM|&&", rocm.gfx=~".*"`:                 `device.name=~"^LLVM|&&", rocm.gfx=~".*"`,
		`device.name=='LLVMpipe (LLVM 15.0.6, 256 bits) "a//b"'`:  "",
	} {
		requirement, err := Parse(text, nil)
		if actual := requirement.FindUnmetClauses(capabilities).String(); err != nil || actual != expected {
			t.Errorf("%s: got the unmet clauses %q, expected %q (%v)", text, actual, expected, err)
		}
	}
}

func TestParseLimitsNestingDepth(t *testing.T) {
	nestTerm := func(depth int) string { return strings.Repeat("!(", depth) + "cuda" + strings.Repeat(")", depth) }
	if _, err := Parse(nestTerm(maxNestingDepth)+" && "+nestTerm(maxNestingDepth), nil); err != nil {
		t.Error(err)
	}
	for _, depth := range []int{maxNestingDepth + 1, 1 << 20} {
		_, err := Parse(nestTerm(depth), nil)
		if err == nil || !strings.HasSuffix(err.Error(), "nested more than 100 deep") || len(err.Error()) > 500 {
			t.Errorf("depth %d: got %.600v", depth, err)
		}
	}
}
